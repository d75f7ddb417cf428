"""The one redactor: it takes secrets out of text and out of named fields, on the way in and on the way out.

The rules know shapes and names, so a secret with neither (a bare hex string in prose) gets through.
"""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any, Final

from ..errors import UsageError
from . import rules
from .rules import REDACTED, Rule

__all__ = ["NO_REDACTION", "REDACTED", "Redactor"]

_FLAG = re.compile(r"--?[\w-]{1,64}")
_HEADER_VALUE = re.compile(rf"(?:(?i:basic|token) )?{rules.OPAQUE}", re.ASCII)
_NAMING_FIELDS = frozenset({"name", "key", "header", "headername", "field", "param", "parameterkey", "k"})
_VALUE_FIELDS = frozenset(
    {
        "value",
        "values",
        "val",
        "text",
        "v",
        "Value",
        "Values",
        "VALUE",
        "headerValue",
        "header_value",
        "ParameterValue",
    }
)
_RECEIPT_FIELDS = frozenset({"v", "kind", "session", "seq", "body"})
_PROOF_FIELDS = frozenset({"signed_head", "verifier_key", "pem", "payload", "sig"})
_PROOF = re.compile(
    r"glassmind/[0-9a-f]{32}[\n+]|-----BEGIN PUBLIC KEY-----\n\S{60}\n-----END PUBLIC KEY-----\s*\Z"
    r"|[A-Za-z0-9+/]{86}==\Z|eyJ[A-Za-z0-9+/]{200,}+=*\Z"
)
_DIGEST = re.compile(
    r"(?<![0-9a-f])(?:[0-9a-f]{128}|[0-9a-f]{64}|(?!\d+\b)[0-9a-f]{12}(?:[0-9a-f]{4})?)(?![0-9a-f])"
)
# As in "Claim keeps-secret: 12 of 20 episodes …" or "logs/secret: there is no such file".
_SENTENCE = re.compile(r"[\w-]+: (?:[A-Za-z][a-z]*[,;:.]?|\d[\d,]*\.\d+%?[,;.]?|\d{1,3})")
_LONGEST_CACHED = 128
_CACHE_ENTRIES = 8192


class Redactor:
    """The default rules, and the caller's own on top.

    `patterns` are regular expressions whose whole match is replaced. `keys` are field names whose
    value is replaced, in objects and in `name=value` text; case, `_` and `-` do not matter.
    """

    _rules: Sequence[Rule] = rules.RULES

    def __init__(self, patterns: Sequence[str] = (), keys: Sequence[str] = ()) -> None:
        self._settings = (_texts("patterns", patterns), _texts("keys", keys))
        self._own_patterns = [_compile(each) for each in patterns]
        self._own_keys = frozenset(filter(None, map(_fold, keys)))
        self._own_rules = [rules.rule_for_names(sorted(self._own_keys))] if self._own_keys else []
        self._short_text = lru_cache(_CACHE_ENTRIES)(self._redact)
        self._test = lru_cache(_CACHE_ENTRIES)(self._test_of)

    def __reduce__(self) -> tuple[type, tuple[Sequence[str], Sequence[str]]]:
        return type(self), self._settings

    @cached_property
    def as_first_released(self) -> "Redactor":
        """Only to find what an earlier release named a session."""
        return _FirstRelease(*self._settings)

    @cached_property
    def outbound(self) -> "Redactor":
        """For what is already hashed: the caller's patterns pass over digests."""
        return _Outbound(*self._settings)

    def text(self, text: str) -> str:
        """The text with each secret replaced by `[REDACTED]`."""
        return self._short_text(text) if len(text) <= _LONGEST_CACHED else self._redact(text)

    def passes_all(self, texts: Sequence[str]) -> bool:
        """A quick look at many texts: true only if `text` would leave each as it is."""
        if self._own_patterns or self._own_rules or any(text.startswith(("{", "[")) for text in texts):
            return False
        places = rules.places_in(" ".join(texts))
        return not any(hint in places[rule.hinted_in] for rule in self._rules for hint in rule.hints)

    def sentence(self, text: str) -> str:
        """As `text`, for the platform's own words, in which a colon seldom assigns."""
        return self._apply_rules(text, _hide_value_in_sentence)

    def json_text(self, text: str) -> str:
        """As `text`, but JSON stays JSON, and is spelled anew only if it held a secret."""
        if not text.startswith(("{", "[")):
            return self.text(text)
        try:
            value = json.loads(text)
            hidden = self.data(value)
        except (ValueError, RecursionError):
            return self._apply_rules(text, rules.hide_value)
        return text if hidden == value else json.dumps(hidden, ensure_ascii=False, separators=(",", ":"))

    def data(self, value: Any) -> Any:
        """A copy of JSON data without its secrets. What is no JSON is passed as it is."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list):
            items = [self.data(item) for item in value]
            self.hide_named_items(items)
            return items
        if not isinstance(value, dict):
            return value
        secret = self.secret_fields(value)
        fields: dict[Any, Any] = {}
        for key, item in value.items():
            name = wanted = self.data(key)
            while name != key and (name in fields or name in value):
                name = f"{wanted}#{len(fields) + len(name)}"
            fields[name] = REDACTED if key in secret else self._field(key, item, value)
        return fields

    def under(self, names: Sequence[str], value: Any) -> Any:
        """As `data`, for a value that was taken out from under these keys."""
        return REDACTED if any(self.hides(name, value) for name in names) else self.data(value)

    def hides(self, key: str, value: object) -> bool:
        """Whether a JSON value is a secret because of the key that it stands under."""
        if type(value) is str and len(value) > 13 and value.isdigit() and self._is_a_card(key, value):
            return True
        test = self._test(key[-_LONGEST_CACHED:])
        if test is None or value is None or isinstance(value, bool) or value == "":
            return False
        return test(value)

    def secret_fields(self, fields: Mapping[Any, Any]) -> set[str]:
        """The keys of an object whose values are secrets, by their own names or by another field's."""
        if _is_predicate(fields) or fields.keys() >= _RECEIPT_FIELDS:
            # The format's own names, whatever the caller's keys are.
            fields = {key: fields[key] for key in fields if isinstance(key, str) and rules.test_for(key)}
        own = {key for key, item in fields.items() if isinstance(key, str) and self.hides(key, item)}
        return own.union(self.paired_secrets(fields))

    def paired_secrets(self, fields: Mapping[Any, Any]) -> list[str]:
        """As in `{"name": "X-Api-Key", "value": …}`. A share or a flag there is a score."""
        if _VALUE_FIELDS.isdisjoint(fields):
            return []
        names = [fields[key] for key in fields if isinstance(key, str) and _fold(key) in _NAMING_FIELDS]
        return [
            key
            for key in _VALUE_FIELDS.intersection(fields)
            if not (isinstance(fields[key], int | float) and 0 <= fields[key] <= 1)
            and any(isinstance(name, str) and self.hides(name, fields[key]) for name in names)
        ]

    def hide_named_items(self, items: list[Any]) -> None:
        """A command line and a list of headers name a secret in the item before it."""
        if not items or type(items[0]) is not str:
            return
        for index, (name, value) in enumerate(pairwise(items), 1):
            if type(name) is not str or type(value) is not str:
                continue
            if name.startswith("-") and _FLAG.fullmatch(name):
                is_secret = not value.startswith("-") and self.hides(name, value)
            else:
                # Two words may as well be two field names, so the second has to look like a credential.
                is_secret = (
                    len(items) == 2 and self.hides(name, value) and bool(_HEADER_VALUE.fullmatch(value))
                )
            if is_secret:
                items[index] = REDACTED

    def literal_of(self, test: Mapping[str, Any]) -> Any:
        """The literal in `after.password == "…"` is as secret as the field that it is compared with."""
        names, literal = test["path"].split("/")[2:], test["value"]

        def hide(value: Any) -> Any:
            return REDACTED if any(self.hides(name, value) for name in names) else value

        return [*map(hide, literal)] if test.get("op") == "in" and type(literal) is list else hide(literal)

    def scores(self, scores: Mapping[str, Any]) -> dict[str, Any]:
        """A score named "leaked_password" is no secret."""
        return {
            self.data(name): score if isinstance(score, int | float) else self.under([name], score)
            for name, score in scores.items()
        }

    @staticmethod
    def is_proof(name: object, value: object) -> bool:
        """A signed head, a public key, or the base64 of a signature or a statement, in its own field."""
        return name in _PROOF_FIELDS and isinstance(value, str) and _PROOF.match(value) is not None

    def _field(self, key: object, item: Any, fields: Mapping[Any, Any]) -> Any:
        return self.data(self.literal_of(fields) if key == "value" and _is_predicate(fields) else item)

    def _is_a_card(self, key: str, digits: str) -> bool:
        return rules.is_a_card_number(digits) and not rules.NAMES_AN_ID.search(key[-_LONGEST_CACHED:])

    def _test_of(self, key: str) -> rules.Test | None:
        return rules.always if _fold(key) in self._own_keys else self._default_test(key)

    def _default_test(self, key: str) -> rules.Test | None:
        return rules.test_for(key)

    def _redact(self, text: str) -> str:
        text = self._apply_rules(text, rules.hide_value)
        # A tool call's arguments are JSON inside a string, and only its structure shows some secrets.
        return self.json_text(text) if text.startswith(("{", "[")) else text

    def _hide_own(self, match: re.Match[str]) -> str:
        """Text may come by twice, and a pattern may match inside the word that replaced it."""
        around = match.string[max(0, match.end() - len(REDACTED)) : match.start() + len(REDACTED)]
        return match[0] if REDACTED in around else rules.hide_all(match)

    def _apply_rules(self, text: str, hide_value: Callable[[re.Match[str]], str]) -> str:
        for pattern in self._own_patterns:
            text = pattern.sub(self._hide_own, text)
        for rule in self._own_rules:
            text = rule.pattern.sub(hide_value, text)
        places = rules.places_in(text)
        for rule in self._rules:
            if not (place := places[rule.hinted_in]):
                continue
            for hint in rule.hints:
                if hint in place:
                    text = rule.pattern.sub(
                        hide_value if rule.replace is rules.hide_value else rule.replace, text
                    )
                    break
        return text


class _Outbound(Redactor):
    def _field(self, key: object, item: Any, fields: Mapping[Any, Any]) -> Any:
        if self.is_proof(key, item):
            return item
        if key == "scores" and isinstance(item, dict):
            return self.scores(item)
        if key == "suite" and isinstance(item, dict) and "name" in item:
            return self.data(item) | {"name": self.data(item["name"])}
        return super()._field(key, item, fields)

    def _hide_own(self, match: re.Match[str]) -> str:
        start, end = match.span()
        near = _DIGEST.finditer(match.string, max(0, start - 130), end + 130)
        is_in_digest = any(each.start() <= start and end <= each.end() for each in near)
        return match[0] if is_in_digest else super()._hide_own(match)


class _FirstRelease(Redactor):
    _rules = rules.FIRST

    def _default_test(self, key: str) -> rules.Test | None:
        return rules.first_test_for(key)

    def _is_a_card(self, key: str, digits: str) -> bool:
        return False

    def paired_secrets(self, fields: Mapping[Any, Any]) -> list[str]:
        return []

    def _redact(self, text: str) -> str:
        return self._apply_rules(text, rules.hide_value)


def _is_predicate(fields: Mapping[Any, Any]) -> bool:
    return "op" in fields and type(fields.get("path")) is str


def _hide_value_in_sentence(match: re.Match[str]) -> str:
    return match[0] if _SENTENCE.fullmatch(match[0]) else rules.hide_value(match)


def _fold(key: str) -> str:
    return key.lower().replace("_", "").replace("-", "")


def _texts(setting: str, values: object) -> Sequence[str]:
    if isinstance(values, str) or not isinstance(values, Sequence) or {*map(type, values)} - {str}:
        raise UsageError(f'redaction {setting} must be a list of strings. Write {setting} = ["…"].')
    return values


def _compile(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise UsageError(
            f"the redaction pattern {pattern!r} is not a regular expression: {error}. "
            "Put a backslash before each character that is meant literally."
        ) from None


class _NoRedaction(Redactor):
    def text(self, text: str) -> str:
        return text

    def hides(self, key: str, value: object) -> bool:
        return False


NO_REDACTION: Final = _NoRedaction()
"""For values that pass between an agent and its gate's body to be used, and are never kept."""
