"""From what an agent hands the recorder to receipt bodies that ingest is sure to take.

A field that the format cannot hold is reported and left out, so that it does not cost its receipt.
"""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, get_args

from msgspec import Raw, json

from ..errors import UsageError
from ..receipts.canonical import canonical_json, encode_prepared, sha256_hex
from ..receipts.predicates import MAX_NODES, count_nodes, parts_of
from ..receipts.receipt import (
    DIGESTIBLE_FIELDS,
    PPM,
    PREDICATE_FIELDS,
    PRIVATE_CANDIDATE,
    GoalVerdict,
    OutcomeStatus,
    ProgramDecision,
    TerminalVerdict,
    WorldModelVerdict,
)
from ..redaction.redactor import REDACTED, Redactor
from .expressions import PredicateTooLargeError, to_json_predicate
from .session import Alarm, RecordingError
from .values import (
    MAX_VALUE_BYTES,
    encode_value,
    omitted,
    to_json_key,
    to_json_value,
)

_DIGESTIBLE = frozenset(field for fields in DIGESTIBLE_FIELDS.values() for field in fields)
_VERDICTS = {
    "dynamics": get_args(WorldModelVerdict),
    "goal": get_args(GoalVerdict),
    "terminal": get_args(TerminalVerdict),
}
_STATE_NAMES = {"before": "observation", "after": "afterstate"}
_MAX_NAME_LENGTH = 1000
_split_fields = json.Decoder(dict[str, Raw]).decode


class Bodies:
    """Each method that makes a body returns its RFC 8785 form, or raises if there can be none."""

    def __init__(self, redactor: Redactor, private: bool | Collection[str], alarm: Alarm) -> None:
        names = DIGESTIBLE_FIELDS if private is True else private or ()
        if isinstance(names, str) or set(names) - DIGESTIBLE_FIELDS.keys():
            raise UsageError(f"private= takes True, or a list of these: {', '.join(DIGESTIBLE_FIELDS)}.")
        self.private_names = tuple(sorted(set(names)))
        self._private = frozenset(field for name in names for field in DIGESTIBLE_FIELDS[name])
        self._redactor, self._alarm = redactor, alarm

    def name(self, name: object) -> str:
        """An agent's, a session's, an episode's or an option's name. A long one ends in its digest."""
        text = to_json_key(name, self._redactor)
        if len(text) > _MAX_NAME_LENGTH:
            return f"{text[: _MAX_NAME_LENGTH - 65]}-{sha256_hex(text.encode())}"
        return text

    def _explain(self, error: BaseException) -> str:
        plain = to_json_value(error, self._redactor)
        return self.name(f"{plain['type']}: {plain['message']}" if "message" in plain else plain)

    def attempt(self, build: Callable[..., bytes], *arguments: object) -> bytes | str:
        """The body that `build` makes, or the reason why it could not."""
        try:
            return build(*arguments)
        except RecordingError as error:
            return str(error).rstrip(".")
        except Exception as error:
            return self._explain(error)

    def encode(self, required: Mapping[str, object], optional: Mapping[str, object]) -> bytes:
        """`None` is a value in `required`, and means "not given" in `optional`."""
        body: dict[str, Any] = {}
        for field, value in required.items():
            self._put(body, field, value)
        for field, value in optional.items():
            if value is not None:
                self._put(body, field, value)
        return encode_prepared(body)

    def _put(self, body: dict[str, Any], field: str, value: Any) -> None:
        if field in _DIGESTIBLE:
            canonical = encode_value(value, self._redactor)
            if field in self._private or len(canonical) > MAX_VALUE_BYTES:
                body[f"{field}_sha256"] = sha256_hex(canonical)
            else:
                body[field] = Raw(canonical)
        elif field.endswith("_sha256"):
            body[field] = value
        else:
            try:
                canonical = self._encode_field(field, value)
            except RecordingError:
                raise
            except Exception as error:
                self._alarm.sound(f"{field} was left out of its receipt: {self._explain(error)}.")
                return
            if len(canonical) > MAX_VALUE_BYTES:
                canonical = self._too_large(field, canonical)
            body[field] = Raw(canonical)

    def _encode_field(self, field: str, value: Any) -> bytes:
        if field in PREDICATE_FIELDS:
            return canonical_json(self._predicate(field, value))
        if field == "option_id":
            return encode_prepared(self.name(value))
        if field == "predicted_outcomes_ppm":
            return _within_limit(canonical_json(self._outcomes(value)))
        if field == "blocked":
            blocks = (_blocked(each) for each in value)
            value = [each | {"candidate": self._candidate(each["candidate"])} for each in blocks]
        if field in ("ranking", "ranking_without_option") and "action" in self.private_names:
            value = [self._candidate(each) for each in value]
        if field in ("verdicts", "tags", "conditions", "modes", "scope"):
            return _within_limit(canonical_json(_checked(field, to_json_value(value, self._redactor))))
        return encode_value(value, self._redactor)

    def _candidate(self, candidate: object) -> object:
        if "action" not in self.private_names:
            return candidate
        return {PRIVATE_CANDIDATE: sha256_hex(encode_value(candidate, self._redactor))}

    def _hide_private_literals(self, predicate: Any) -> None:
        """What a private value is said to equal gives it away, and such a test is unknown in any case."""
        if type(predicate) is not dict:
            return
        for part in parts_of(predicate):
            self._hide_private_literals(part)
        state = str(predicate.get("path")).removeprefix("/").partition("/")[0]
        if "value" in predicate and _STATE_NAMES.get(state) in self.private_names:
            if predicate.get("op") in ("eq", "ne", "contains"):
                predicate["value"] = REDACTED
            elif predicate.get("op") == "in" and type(predicate["value"]) is list:
                predicate["value"] = [REDACTED]

    def _too_large(self, field: str, canonical: bytes) -> bytes:
        self._alarm.sound(f"{field} is larger than 1 MiB, so only its digest was recorded.")
        return encode_prepared(omitted(canonical))

    def _predicate(self, field: str, predicate: object) -> Any:
        plain = to_json_predicate(predicate, self._redactor)
        if type(plain) is not dict:
            self._alarm.sound(
                f"{field} was given a {type(predicate).__name__}, which will be judged a parse failure. "
                "Write a comparison on `after` or `before`, as in after.done == True."
            )
        elif count_nodes(plain) > MAX_NODES:  # Ingest counts the nodes inside malformed ones too.
            raise PredicateTooLargeError
        if self.private_names:
            self._hide_private_literals(plain)
        return plain

    def _outcomes(self, outcomes: Iterable[Any]) -> list[dict[str, Any]]:
        rows = []
        for each in outcomes:
            when, ppm = (each["when"], each["ppm"]) if isinstance(each, Mapping) else (each[0], each[1] * PPM)
            if not 0 <= ppm <= PPM:
                raise ValueError("a probability lies outside 0 to 1")
            rows.append({"when": self._predicate("predicted_outcomes_ppm", when), "ppm": round(float(ppm))})
        excess = sum(row["ppm"] for row in rows) - PPM
        if excess > len(rows) / 2:
            raise ValueError("the probabilities add up to more than 1")
        # Six sixths round to 1,000,002.
        for row in sorted(rows, key=lambda row: -row["ppm"])[: max(excess, 0)]:
            row["ppm"] -= 1
        return rows

    def extended(self, body: bytes, optional: Mapping[str, object]) -> bytes:
        """A body that was made earlier, with more fields."""
        return encode_prepared(_split_fields(body) | _split_fields(self.encode({}, optional)))

    def opening(
        self,
        suite: Mapping[str, object],
        profile: object,
        producers: Mapping[str, str],
        optional: Mapping[str, object],
    ) -> bytes:
        # The suite's name and the sources are needed whatever the redaction rules or the sizes are.
        named = to_json_value(suite, self._redactor) | {"name": suite["name"]}
        rest = _split_fields(self.encode({"profile": profile}, optional))
        return encode_prepared({"suite": Raw(canonical_json(named)), "producers": producers, **rest})

    def revision(self, decision: object, optional: Mapping[str, object]) -> bytes:
        word = _one_of("a revision's decision", to_json_value(decision, self._redactor), ProgramDecision)
        return self.encode({"program_decision": word}, optional)

    def outcome(
        self,
        scores: Mapping[str, object] | None,
        status: object,
        tags: object,
        error: BaseException | None = None,
    ) -> bytes:
        # Not through `encode`: a score named "leaked_password" is no secret.
        numbers = {self.name(name): self._score(name, score) for name, score in (scores or {}).items()}
        body = {
            "scores": Raw(_within_limit(canonical_json(numbers))),
            "status": _one_of("an outcome's status", to_json_value(status, self._redactor), OutcomeStatus),
        }
        if tags is not None:
            self._put(body, "tags", tags)
        if error is not None:
            # A message may quote any value, so where some are private only the type is kept.
            body["error"] = self.name(type(error).__name__) if self._private else self._explain(error)
        return encode_prepared(body)

    def _score(self, name: str, score: Any) -> float | None:
        if score is None:
            return None
        try:
            number = float(score if hasattr(score, "__float__") else "not a number")
        except Exception:
            self._alarm.sound(f"The score {self.name(name)!r} is no number, so it was recorded as missing.")
            return None
        return number if math.isfinite(number) else None


def _one_of(what: str, word: Any, words: Any) -> str:
    if word not in get_args(words):
        raise ValueError(f"{what} must be one of {', '.join(get_args(words))}")
    return str(word)


def _blocked(pair: Any) -> dict[str, Any]:
    if not isinstance(pair, tuple | list) or len(pair) != 2 or not isinstance(pair[1], Mapping):
        raise ValueError("it takes pairs of a candidate and the dict of the scope in which it failed")
    return {"candidate": pair[0], "learned_in": pair[1]}


def _within_limit(canonical: bytes) -> bytes:
    if len(canonical) > MAX_VALUE_BYTES:
        raise ValueError("it is larger than 1 MiB")
    return canonical


def _checked(field: str, plain: Any) -> Any:
    if field == "tags" and type(plain) is list and all(type(tag) is str for tag in plain):
        return plain
    if type(plain) is not dict:
        raise ValueError("it must be a dict" + (", or a list of strings" if field == "tags" else ""))
    if field == "verdicts" and any(
        word not in (None, *_VERDICTS.get(axis, ())) for axis, word in plain.items()
    ):
        raise ValueError(f"it takes these keys and words: {_VERDICTS}")
    return plain
