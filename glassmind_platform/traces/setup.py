"""The prompt and the tools that a model was given, as digests that change only when they do."""

import json
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from hashlib import sha256
from typing import Any, Final

_TEMPLATES: Final = ("llm.prompt_template.template", "gen_ai.system_instructions")
_SYSTEM_ROLES: Final = ("system", "developer")
_NUMBERED_MESSAGES: Final = ("llm.input_messages.{}.message.", "gen_ai.prompt.{}.")
_FILLED_IN = re.compile(
    r"\b(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.+Z-]*)?)"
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
    found: list[Any] = []
    for prefix in ("llm.tools.{}.tool.", "llm.request.functions.{}."):
        while any(prefix.format(len(found)) + key in attributes for key in ("json_schema", "name")):
            fields = _under(prefix.format(len(found)), attributes)
            found.append(_parsed(fields.get("json_schema", fields)))
    return _named_digests(_text(found)) if found else ()


def _system_messages(attributes: Mapping[str, Any]) -> list[Any]:
    """Only those at the start. A later one, such as a summary of the conversation, is not the agent's."""
    found: list[Any] = []
    for prefix in _NUMBERED_MESSAGES:
        while attributes.get(prefix.format(len(found)) + "role") in _SYSTEM_ROLES:
            found.append(_under(prefix.format(len(found)), attributes))
    messages = attributes.get("gen_ai.input.messages")
    if found or (isinstance(messages, str) and not any(role in messages for role in _SYSTEM_ROLES)):
        return found
    for message in messages if isinstance(messages := _parsed(messages), list) else ():
        if not isinstance(message, dict) or message.get("role") not in _SYSTEM_ROLES:
            break
        found.append(message)
    return found


def _under(prefix: str, attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {key.removeprefix(prefix): value for key, value in attributes.items() if key.startswith(prefix)}


@lru_cache(maxsize=32)
def _prompt_digest(text: str) -> str:
    return _digest(_FILLED_IN.sub("", _text(_parsed(text))))


@lru_cache(maxsize=32)
def _named_digests(text: str) -> tuple[str, ...]:
    definitions = _parsed(text)
    named = set()
    for each in definitions if isinstance(definitions, list) else [definitions]:
        inner = each.get("function", each) if isinstance(each, dict) else None
        name = inner.get("name", "tool") if isinstance(inner, dict) else "tool"
        named.add(f"{str(name)[:64]} ({_digest(_text(each))})")
    return tuple(sorted(named))


def _parsed(value: Any) -> Any:
    """JSON may come as text or as structure, and means the same."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return value


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True, default=str)


def _digest(text: str) -> str:
    return sha256(text.encode(errors="backslashreplace")).hexdigest()[:12]
