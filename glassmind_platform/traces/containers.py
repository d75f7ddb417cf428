"""The containers that spans come in: OTLP as JSON and protobuf, Tempo, Jaeger and the dumps of SDKs."""

import base64
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from glassmind_platform.reading.fields import (
    as_count,
    as_flag,
    as_list,
    as_object,
    as_objects,
    as_text,
    as_time,
    dig,
)
from glassmind_platform.reading.input_file import InputFile
from glassmind_platform.reading.json_stream import CutOffError
from glassmind_platform.reading.limits import MAX_VALUE_BYTES, RefusedFileError, too_large
from glassmind_platform.traces.scores import EVALUATION_NAME
from glassmind_platform.traces.spans import TOOL_ARGUMENTS, TOOL_RESULTS, Delivery, Sent, Status

_RESOURCE_LISTS = ("resourceSpans", "resource_spans", "batches", "resourceLogs", "resource_logs")
_SCOPE_LISTS = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "scopeLogs", "scope_logs")
_HEX = re.compile(r"(?:0x)?([0-9a-f]{1,32})")
_INTEGER = re.compile(r"-?[0-9]{1,19}")
_PLAIN_ID = re.compile(r"[\w.:-]{1,128}", re.ASCII)
_PROTOBUF = re.compile(rb"(?s)(?:[\0-\x09]...)?\n[\x80-\xff]{0,4}[\x01-\x7f][\n\x12]")
"""Perhaps a length, then the first group of a request, which begins with its resource or its scopes."""
_CONTROL = re.compile(rb"[\x01-\x08\x10-\x1a]")
_STATUSES: dict[str, Status] = {"1": "ok", "OK": "ok", "2": "error", "ERROR": "error"}
_TRACE_DIGITS, _SPAN_DIGITS = 32, 16


class TornEndError(RefusedFileError):
    """What was read before it is sound."""


def is_protobuf(file: InputFile) -> bool:
    with suppress(RefusedFileError):
        start = next(file.chunks(report=False), b"")[:4096]
        return bool(_PROTOBUF.match(start) and _CONTROL.search(start)) and not any(file.preview)
    return False


def holds_spans(record: dict[str, Any]) -> bool:
    if any(_is_resource(each) for key in _RESOURCE_LISTS for each in as_objects(record.get(key))):
        return True
    if "resourceSpans" in record or "resourceSpans" in as_object(record.get("trace")):
        return True
    inner = [
        span for trace in [record, *as_objects(record.get("data"))] for span in as_objects(trace.get("spans"))
    ]
    return _is_plain_span(record) or any(_is_plain_span(span) or "operationName" in span for span in inner)


def read_spans(file: InputFile, delivery: Delivery) -> None:
    if is_protobuf(file):
        _read_protobuf(file, delivery)
        return
    readers: dict[tuple[str, ...], Callable[[Any], None]] = {
        **{(key,): partial(read_resource, delivery) for key in _RESOURCE_LISTS},
        ("trace", "resourceSpans"): partial(read_resource, delivery),
        ("data",): partial(_read_jaeger_trace, delivery),
    }
    for line, record in _whole_records(file.records(readers), delivery):
        if "processes" in record:
            _read_jaeger_trace(delivery, record)
        elif _is_plain_log(record):
            _read_log(delivery, record)
        else:
            own = [record] * (_is_plain_span(record) or "trace_id" in record)
            for span in [*as_objects(record.get("spans")), *own]:
                delivery.add_span(_plain_span(span, _attributes(dig(span, "resource", "attributes"))))
        _require_ids(delivery, line)


def _whole_records(
    records: Iterator[tuple[int, dict[str, Any]]], delivery: Delivery
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Where the file is cut off, `delivery` is left with the records before that."""
    spans = scores = 0
    try:
        for record in records:
            yield record
            spans, scores = len(delivery.spans), len(delivery.scores)
    except CutOffError as error:
        if not (spans or scores):
            raise
        del delivery.spans[spans:], delivery.scores[scores:]
        cause = (
            "its last record is cut off, so only those before it can count; give it again once it is whole"
        )
        raise TornEndError(cause, error.line) from None


def read_resource(delivery: Delivery, value: Any) -> None:
    """One item of `resourceSpans` or `resourceLogs`."""
    resource = _attributes(dig(value, "resource", "attributes"))
    for scope in as_objects(_first(as_object(value), *_SCOPE_LISTS)):
        name = as_text(dig(_first(scope, "scope", "instrumentationLibrary"), "name"))
        for span in as_objects(scope.get("spans")):
            delivery.add_span(_plain_span(span, resource, name, delivery.is_strict))
        for record in as_objects(_first(scope, "logRecords", "log_records")):
            _read_log(delivery, record)


def _read_protobuf(file: InputFile, delivery: Delivery) -> None:
    from google.protobuf.message import DecodeError

    from glassmind_platform.traces.protobuf import read_file

    data = bytearray()
    for chunk in file.chunks(report=True):
        data += chunk
        if len(data) > MAX_VALUE_BYTES:
            raise too_large("a protobuf file")
    try:
        read_file(bytes(data), delivery)
    except DecodeError:
        raise RefusedFileError("its protobuf data is cut off or damaged; export the traces again") from None
    _require_ids(delivery, None)


def _require_ids(delivery: Delivery, line: int | None) -> None:
    if delivery.rejected:
        raise RefusedFileError(
            "a span lacks its trace id or its span id, or an evaluation names neither a trace nor a "
            "response; export the traces again",
            line,
        )


def _is_resource(value: dict[str, Any]) -> bool:
    return not value.keys().isdisjoint(_SCOPE_LISTS)


def _is_plain_span(value: dict[str, Any]) -> bool:
    ids = as_object(value.get("context")) or value
    return "trace_id" in ids and "span_id" in ids and "attributes" in value


def _is_plain_log(value: dict[str, Any]) -> bool:
    return "severity_number" in value or "observed_timestamp" in value


def _first(value: dict[str, Any], *keys: str) -> Any:
    for key in keys:
        if (found := value.get(key)) is not None:
            return found
    return None


def _read_log(delivery: Delivery, record: dict[str, Any]) -> None:
    attributes = _attributes(record.get("attributes"))
    if EVALUATION_NAME in attributes:
        delivery.add_log(
            _identifier(_first(record, "traceId", "trace_id"), _TRACE_DIGITS, delivery.is_strict),
            _identifier(_first(record, "spanId", "span_id"), _SPAN_DIGITS),
            attributes,
            _time(_first(record, "timeUnixNano", "time_unix_nano", "timestamp"))
            or _time(_first(record, "observedTimeUnixNano", "observed_time_unix_nano", "observed_timestamp")),
        )


def _plain_span(
    span: dict[str, Any], resource: dict[str, Any], scope: str = "", is_strict: bool = False
) -> Sent:
    ids = as_object(span.get("context")) or span
    status = as_object(span.get("status"))
    attributes = _attributes(span.get("attributes"))
    if "span_kind" in span:
        attributes.setdefault("openinference.span.kind", span["span_kind"])
    parent = _first(span, "parentSpanId", "parent_span_id", "parent_id") or dig(span, "parent", "span_id")
    events = as_objects(_first(span, "events", "span_events"))
    return Sent(
        trace=_identifier(_first(ids, "traceId", "trace_id"), _TRACE_DIGITS, is_strict),
        id=_identifier(_first(ids, "spanId", "span_id"), _SPAN_DIGITS, is_strict),
        parent=_identifier(parent, _SPAN_DIGITS),
        name=as_text(span.get("name")),
        attributes=attributes,
        resource=resource,
        events=[(as_text(event.get("name")), _attributes(event.get("attributes"))) for event in events],
        status=_status(_first(status, "code", "status_code") or span.get("status_code")),
        message=as_text(_first(status, "message", "description") or span.get("status_message")),
        scope=scope,
        start=_time(_first(span, "startTimeUnixNano", "start_time_unix_nano", "start_time")),
        end=_time(_first(span, "endTimeUnixNano", "end_time_unix_nano", "end_time")),
        flags=as_count(span.get("flags", 0)) or 0,
    )


def _read_jaeger_trace(delivery: Delivery, value: Any) -> None:
    for span in as_objects(dig(value, "spans")):
        tags = _attributes(span.get("tags"))
        process = as_object(span.get("process") or dig(value, "processes", as_text(span.get("processID"))))
        parents = [each for each in as_objects(span.get("references")) if each.get("refType") == "CHILD_OF"]
        logs = [_attributes(log.get("fields")) for log in as_objects(span.get("logs"))]
        start, duration = _time(span.get("startTime")), as_count(span.get("duration"))
        delivery.add_span(
            Sent(
                trace=_identifier(span.get("traceID"), _TRACE_DIGITS),
                id=_identifier(span.get("spanID"), _SPAN_DIGITS),
                parent=_identifier(parents[0].get("spanID") if parents else None, _SPAN_DIGITS),
                name=as_text(span.get("operationName")),
                attributes=tags,
                resource=_attributes(process.get("tags")) | {"service.name": process.get("serviceName")},
                events=[(as_text(log.get("event")), log) for log in logs],
                status="error" if as_flag(tags.get("error")) else _status(tags.get("otel.status_code")),
                message=as_text(tags.get("otel.status_description")),
                scope=as_text(_first(tags, "otel.scope.name", "otel.library.name")),
                start=start,
                end=start + duration if start and duration is not None else 0,
            )
        )


def _status(code: Any) -> Status:
    return _STATUSES.get(as_text(code).upper().removeprefix("STATUS_CODE_"), "unset")


def _time(value: Any) -> int:
    """In microseconds, or 0. Nanoseconds are the common case, and too many digits for a float."""
    if isinstance(value, str | int) and len(text := str(value)) == 19 and _INTEGER.fullmatch(text):
        return min(max(0, int(text) // 1000), 2**53 - 1)
    moment = as_time(value)
    return min(max(0, round(moment.timestamp() * 1e6)), 2**53 - 1) if moment else 0


def _identifier(value: Any, digits: int, is_strict: bool = False) -> str:
    """Lower-case hex, from hex, base64 or an integer. All zeros means none."""
    text = f"{value:x}" if isinstance(value, int) else as_text(value)
    if text.endswith("="):
        with suppress(ValueError):
            text = base64.b64decode(text, altchars=b"-_").hex()
    plain = _HEX.fullmatch(text.lower())
    if is_strict and not (plain and len(plain[1]) == digits):
        return ""
    if plain:
        return plain[1].zfill(digits) if plain[1].strip("0") else ""
    return text if _PLAIN_ID.fullmatch(text) else ""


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
    if "intValue" in value and isinstance(inner, str) and _INTEGER.fullmatch(inner):
        return int(inner)
    if "arrayValue" in value:
        return [_any_value(item) for item in as_list(dig(inner, "values"))]
    return _attributes(dig(inner, "values")) if "kvlistValue" in value else inner
