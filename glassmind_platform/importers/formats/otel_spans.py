"""Spans from OTLP, Tempo, Jaeger and SDK dumps, in one shape."""

import base64
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from glassmind_platform.reading.fields import (
    as_flag,
    as_list,
    as_object,
    as_objects,
    as_text,
    as_time,
    dig,
)
from glassmind_platform.reading.input_file import InputFile
from glassmind_platform.reading.limits import RefusedFileError

EVALUATION_NAME = "gen_ai.evaluation.name"
TOOL_ARGUMENTS = (
    "gen_ai.tool.call.arguments",
    "gen_ai.tool.args",
    "gcp.vertex.agent.tool_call_args",
    "input.value",
    "tool.parameters",
)
TOOL_RESULTS = ("gen_ai.tool.call.result", "gen_ai.output", "gcp.vertex.agent.tool_response", "output.value")

_RESOURCE_LISTS = ("resourceSpans", "resource_spans", "batches", "resourceLogs")
_SCOPE_LISTS = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "scopeLogs")
_MODEL_OPERATIONS = ("chat", "text_completion", "generate_content", "call_llm")
_GENAI_PREFIXES = ("gen_ai.", "llm.", "openinference.")
_KEPT_PREFIXES = ("gen_ai.agent.name", "gen_ai.evaluation.", "service.", "error.type", "agent.name")
_KEPT = frozenset(
    {"gen_ai.request.model", "gen_ai.response.model", "gen_ai.response.id", "llm.model_name"}
    | {"gen_ai.tool.name", "tool.name"}
)
_HEX = re.compile(r"(?:0x)?([0-9a-f]{1,32})")
_TRACE_DIGITS, _SPAN_DIGITS = 32, 16


@dataclass(frozen=True, slots=True)
class Span:
    """A span, or a log record that holds an evaluation. Prompts and completions are not kept."""

    trace: str
    id: str
    parent: str
    name: str
    role: str
    """`tool`, `model`, `genai` for other agent work, `log`, or `other`."""
    attributes: dict[str, Any]
    evaluations: list[dict[str, Any]]
    failed: bool
    at: datetime | None


def holds_spans(record: dict[str, Any]) -> bool:
    if any(_is_resource(each) for key in _RESOURCE_LISTS for each in as_objects(record.get(key))):
        return True
    if "resourceSpans" in record or "resourceSpans" in as_object(record.get("trace")):
        return True
    inner = [
        span for trace in [record, *as_objects(record.get("data"))] for span in as_objects(trace.get("spans"))
    ]
    return _is_plain_span(record) or any(_is_plain_span(span) or "operationName" in span for span in inner)


def read_spans(file: InputFile) -> Iterator[Span]:
    readers: dict[tuple[str, ...], Callable[[Any], list[Span]]] = {
        **{(key,): _otlp_resource for key in _RESOURCE_LISTS},
        ("trace", "resourceSpans"): _otlp_resource,
        ("data",): _jaeger_trace,
    }
    for line, record in file.records(readers):
        for path in readers:
            for spans in as_list(dig(record, *path)):
                yield from spans
        if "processes" in record:
            yield from _jaeger_trace(record)
        else:
            yield from (_plain_span(span, line) for span in as_objects(record.get("spans")))
        if _is_plain_span(record) or "trace_id" in record:
            yield _plain_span(record, line)


def _is_resource(value: dict[str, Any]) -> bool:
    return not value.keys().isdisjoint(_SCOPE_LISTS)


def _is_plain_span(value: dict[str, Any]) -> bool:
    ids = as_object(value.get("context")) or value
    return "trace_id" in ids and "span_id" in ids and "attributes" in value


def _first(value: dict[str, Any], *keys: str) -> Any:
    return next((value[key] for key in keys if value.get(key) is not None), None)


def _otlp_resource(value: Any) -> list[Span]:
    resource = _attributes(dig(value, "resource", "attributes"))
    spans = []
    for scope in as_objects(_first(as_object(value), *_SCOPE_LISTS)):
        spans += [_plain_span(span, None, resource) for span in as_objects(scope.get("spans"))]
        for record in as_objects(scope.get("logRecords")):
            attributes = _attributes(record.get("attributes"))
            if EVALUATION_NAME in attributes:
                spans.append(_evaluation_record(record, _kept(resource | attributes)))
    return spans


def _evaluation_record(record: dict[str, Any], attributes: dict[str, Any]) -> Span:
    time = as_text(_first(record, "timeUnixNano", "observedTimeUnixNano"))
    parent = _identifier(record.get("spanId"), _SPAN_DIGITS)
    name = as_text(attributes[EVALUATION_NAME])
    trace = _identifier(record.get("traceId"), _TRACE_DIGITS)
    # A record has no id, and a batch that is sent again must not count twice.
    key = f"{parent}/{name}/{time}/{as_text(attributes.get('gen_ai.response.id'))}"
    return Span(trace, key, parent, name, "log", attributes, [attributes], False, as_time(time))


def _plain_span(span: dict[str, Any], line: int | None, resource: dict[str, Any] | None = None) -> Span:
    ids = as_object(span.get("context")) or span
    status = _first(as_object(span.get("status")), "code", "status_code") or span.get("status_code")
    attributes = _attributes(span.get("attributes"))
    if "span_kind" in span:
        attributes.setdefault("openinference.span.kind", span["span_kind"])
    return _span(
        trace=_first(ids, "traceId", "trace_id"),
        span=_first(ids, "spanId", "span_id"),
        parent=_first(span, "parentSpanId", "parent_span_id", "parent_id") or dig(span, "parent", "span_id"),
        name=span.get("name"),
        attributes=(resource or _attributes(dig(span, "resource", "attributes"))) | attributes,
        events=[event.get("attributes") for event in as_objects(_first(span, "events", "span_events"))],
        failed=as_text(status).upper() in ("2", "ERROR", "STATUS_CODE_ERROR"),
        start=_first(span, "startTimeUnixNano", "start_time_unix_nano", "start_time"),
        line=line,
    )


def _jaeger_trace(value: Any) -> list[Span]:
    spans = []
    for span in as_objects(dig(value, "spans")):
        tags = _attributes(span.get("tags"))
        process = as_object(span.get("process") or dig(value, "processes", as_text(span.get("processID"))))
        parents = [each for each in as_objects(span.get("references")) if each.get("refType") == "CHILD_OF"]
        spans.append(
            _span(
                trace=span.get("traceID"),
                span=span.get("spanID"),
                parent=parents[0].get("spanID") if parents else None,
                name=span.get("operationName"),
                attributes=_attributes(process.get("tags"))
                | {"service.name": process.get("serviceName")}
                | tags,
                events=[log.get("fields") for log in as_objects(span.get("logs"))],
                failed=bool(as_flag(tags.get("error"))) or tags.get("otel.status_code") == "ERROR",
                start=span.get("startTime"),
                line=None,
            )
        )
    return spans


def _span(
    *,
    trace: Any,
    span: Any,
    parent: Any,
    name: Any,
    attributes: dict[str, Any],
    events: list[Any],
    failed: bool,
    start: Any,
    line: int | None,
) -> Span:
    trace_id, span_id = _identifier(trace, _TRACE_DIGITS), _identifier(span, _SPAN_DIGITS)
    if not trace_id or not span_id:
        raise RefusedFileError("a span lacks its trace id or its span id; export the traces again", line)
    role = _role(attributes)
    kept = _kept(attributes)
    if role == "tool":
        kept |= {key: attributes[key] for key in (*TOOL_ARGUMENTS, *TOOL_RESULTS) if key in attributes}
    evaluations = [_kept(each) for each in [attributes, *map(_attributes, events)] if EVALUATION_NAME in each]
    parent_id = _identifier(parent, _SPAN_DIGITS)
    return Span(trace_id, span_id, parent_id, as_text(name), role, kept, evaluations, failed, as_time(start))


def _kept(attributes: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in attributes.items() if key in _KEPT or key.startswith(_KEPT_PREFIXES)}


def _role(attributes: dict[str, Any]) -> str:
    operation = as_text(attributes.get("gen_ai.operation.name")).lower()
    kind = as_text(attributes.get("openinference.span.kind")).upper()
    if operation == "execute_tool" or kind == "TOOL":
        return "tool"
    requests_a_model = "gen_ai.request.model" in attributes or "llm.request.type" in attributes
    if operation in _MODEL_OPERATIONS or kind == "LLM" or (requests_a_model and not operation and not kind):
        return "model"
    return "genai" if any(key.startswith(_GENAI_PREFIXES) for key in attributes) else "other"


def _identifier(value: Any, digits: int) -> str:
    """Lower-case hex, from hex, base64 or an integer. All zeros means none."""
    text = f"{value:x}" if isinstance(value, int) else as_text(value)
    if text.endswith("="):
        with suppress(ValueError):
            text = base64.b64decode(text, altchars=b"-_").hex()
    plain = _HEX.fullmatch(text.lower())
    return (plain[1].zfill(digits) if plain[1].strip("0") else "") if plain else text


def _attributes(value: Any, prefix: str = "") -> dict[str, Any]:
    """One flat object, from a list of keys and values or from nested objects."""
    if isinstance(value, list):
        return {as_text(each.get("key")): _any_value(each.get("value")) for each in as_objects(value)}
    flat: dict[str, Any] = {}
    for key, item in as_object(value).items():
        if isinstance(item, dict) and prefix + key not in (*TOOL_ARGUMENTS, *TOOL_RESULTS):
            flat |= _attributes(item, f"{prefix}{key}.")
        else:
            flat[prefix + key] = item
    return flat


def _any_value(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    inner = next(iter(value.values()), None)
    if "arrayValue" in value:
        return [_any_value(item) for item in as_list(dig(inner, "values"))]
    return _attributes(dig(inner, "values")) if "kvlistValue" in value else inner
