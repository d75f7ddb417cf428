"""What one span shows of how it went. Its status alone is too little: a cancelled run often has none."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Final

from glassmind_platform.reading.fields import as_object, as_objects

Attributes = Mapping[str, Any]
Events = Sequence[tuple[str, Attributes]]

_STOCK_SCOPES: Final = ("pydantic-ai", "openinference.instrumentation.")
_OUTPUTS: Final = frozenset(
    {
        "output.value",
        "final_result",
        "gen_ai.output.messages",
        "gen_ai.response.id",
        "gen_ai.response.model",
        "gen_ai.response.finish_reasons",
        "llm.output_messages.0.message.role",
        "http.response.status_code",
        "http.status_code",
    }
)
_OUTPUTS_OF_A_MODEL: Final = _OUTPUTS | {
    "gen_ai.usage.output_tokens",
    "llm.token_count.completion",
    "llm.token_count.total",
}
_REQUESTS: Final = ("gen_ai.request.model", "llm.model_name", "input.value", "llm.invocation_parameters")
_CANCELLED = re.compile(r"CancelledError|AbortError|\bspan cancelled\b")
_MAY_SAY_ERROR = re.compile(r"""is_?[eE]rror\\*["']?\s*[:=]\s*[tT]rue|"status": ?"error\"""")
_AS_A_REPR = re.compile(r"""\bis_?[eE]rror'?[:=] ?True[)}]?\Z|\A\{'is_?[eE]rror': True""")
_CALLED_TOOL = re.compile(r"llm\.output_messages\.\d+\.message\.tool_calls\.\d+\.tool_call\.function\.name")


def is_stock(scope: str, attributes: Attributes) -> bool:
    """Of instrumentation that is known to record every answer, and to miss some errors."""
    return scope.startswith(_STOCK_SCOPES) or "model_request_parameters" in attributes


def shows_an_output(attributes: Attributes, *, is_a_model: bool) -> bool:
    return not attributes.keys().isdisjoint(_OUTPUTS_OF_A_MODEL if is_a_model else _OUTPUTS)


def shows_a_request(attributes: Attributes) -> bool:
    return not attributes.keys().isdisjoint(_REQUESTS)


def has_an_exception(events: Events) -> bool:
    return any(name == "exception" for name, _ in events)


def was_cancelled(message: str, attributes: Attributes, events: Events) -> bool:
    kinds = [attributes.get("error.type"), *(each.get("exception.type") for _, each in events)]
    return any(_CANCELLED.search(str(each)[:100]) for each in (message, *kinds) if each)


def says_error(result: Any, depth: int = 0) -> bool:
    """MCP's `isError`, or the status of LangChain's tool message. Data further in is the tool's own."""
    if isinstance(result, str):
        if not _MAY_SAY_ERROR.search(result):
            return False
        try:
            result = json.loads(result)
        except (ValueError, RecursionError):
            return _AS_A_REPR.search(result) is not None
    if not isinstance(result, dict):
        return False
    if result.get("isError") is True or result.get("is_error") is True:
        return True
    message = as_object(result.get("data", result)) if result.get("type") == "tool" and not depth else {}
    return bool(message) and (message.get("status") == "error" or says_error(message.get("content"), 1))


def tools_asked_for(attributes: Attributes) -> list[str]:
    """By a model's answer, less those that its provider runs, such as `web_search_call`."""
    messages = attributes.get("gen_ai.output.messages")
    if isinstance(messages, str) and "tool_call" in messages:
        with suppress(ValueError, RecursionError):
            messages = json.loads(messages)
    parts = (part for each in as_objects(messages) for part in as_objects(each.get("parts")))
    names = [
        each.get("name") for each in parts if each.get("type") == "tool_call" and not each.get("builtin")
    ]
    if "llm.output_messages.0.message.role" in attributes:
        names += [name for key, name in attributes.items() if _CALLED_TOOL.fullmatch(key)]
    return [name for name in names if isinstance(name, str) and name and not name.endswith("_call")]
