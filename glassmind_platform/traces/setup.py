"""The prompt and the tools that a model was given, as digests that change only when they do."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from hashlib import sha256
from itertools import count, takewhile
from typing import Any, Final

from glassmind_platform.reading.fields import as_list

_TEMPLATES: Final = ("llm.prompt_template.template", "gen_ai.system_instructions")
_SYSTEM_ROLES: Final = ("system", "developer")
_LONGEST_TOOL: Final = 64
_DAY: Final = r"\d\d?(?:st|nd|rd|th)?"
_MONTH: Final = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_FILLED_IN = re.compile(
    r"\b(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?:[A-Z][a-z]{2,5}day,? )?"
    rf"(?:\d{{4}}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{{4}}|(?:{_DAY} {_MONTH}|{_MONTH} {_DAY}),? \d{{4}})"
    r"(?:(?:T|,? (?:at )?)\d\d?:\d\d[\d:.+Z-]*(?: [AP]M)?)?)"
)
"""Ids and dates, which a template gets anew for each request."""


def prompt_of(attributes: Mapping[str, Any], events: Sequence[tuple[str, Mapping[str, Any]]]) -> str:
    """Of the template, else of the system prompt, else of the prompt's name. Empty where there is none."""
    prompt = (
        next(filter(None, map(attributes.get, _TEMPLATES)), None)
        or _system_messages(attributes)
        or [dict(found) for name, found in events if name == "gen_ai.system.message"]
        or [attributes[key] for key in ("gen_ai.prompt.name", "gen_ai.prompt.version") if key in attributes]
    )
    return _prompt_digest(_text(prompt)) if prompt else ""


def tools_of(attributes: Mapping[str, Any]) -> tuple[str, ...]:
    """The name and the digest of each tool on offer, whether or not it was called."""
    if definitions := attributes.get("gen_ai.tool.definitions"):
        return _named_digests(_text(definitions))
    listed = _listed(attributes, "llm.tools.", "tool.") or _listed(attributes, "llm.request.functions.")
    found = [_parsed(each.get("json_schema", each)) for each in listed]
    return _named_digests(_text(found)) if found else ()


def is_among(name: str, tools: Iterable[str]) -> bool:
    """`tools` are as `tools_of` gives them."""
    return any(each.rpartition(" (")[0] == name[:_LONGEST_TOOL] for each in tools)


def _system_messages(attributes: Mapping[str, Any]) -> list[Any]:
    """Only those at the start. A later one, such as a summary of the conversation, is not the agent's."""
    for prefix, inner in (("llm.input_messages.", "message."), ("gen_ai.prompt.", "")):
        if attributes.get(f"{prefix}0.{inner}role") in _SYSTEM_ROLES:
            return [*takewhile(_is_the_systems, _listed(attributes, prefix, inner))]
    messages = attributes.get("gen_ai.input.messages")
    if isinstance(messages, str) and not any(role in messages for role in _SYSTEM_ROLES):
        return []
    return [*takewhile(_is_the_systems, as_list(_parsed(messages)))]


def _is_the_systems(message: Any) -> bool:
    return isinstance(message, dict) and message.get("role") in _SYSTEM_ROLES


def _listed(attributes: Mapping[str, Any], prefix: str, inner: str = "") -> list[dict[str, Any]]:
    """The objects of a list that was flattened into attributes such as `llm.tools.0.tool.name`."""
    items: dict[str, dict[str, Any]] = {}
    for key in attributes:
        if key.startswith(prefix):
            number, _, field = key.removeprefix(prefix).partition(".")
            items.setdefault(number, {})[field.removeprefix(inner)] = attributes[key]
    return [items[number] for number in takewhile(items.__contains__, map(str, count()))]


@lru_cache(maxsize=32)
def _prompt_digest(text: str) -> str:
    return short_digest(_FILLED_IN.sub("", _text(_parsed(text))))


@lru_cache(maxsize=32)
def _named_digests(text: str) -> tuple[str, ...]:
    definitions = _parsed(text)
    named = set()
    for each in definitions if isinstance(definitions, list) else [definitions]:
        inner = each.get("function", each) if isinstance(each, dict) else None
        name = inner.get("name", "tool") if isinstance(inner, dict) else "tool"
        named.add(f"{str(name)[:_LONGEST_TOOL]} ({short_digest(each)})")
    return tuple(sorted(named))


def _parsed(value: Any) -> Any:
    """JSON may come as text or as structure, and means the same."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return value


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True, default=str)


def short_digest(value: Any) -> str:
    return sha256(_text(value).encode(errors="backslashreplace")).hexdigest()[:12]
