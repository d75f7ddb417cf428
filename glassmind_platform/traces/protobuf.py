"""OTLP's binary requests, and files of them."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, Final

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from glassmind_platform.traces.scores import EVALUATION_NAME
from glassmind_platform.traces.spans import Delivery, Sent, Status

_STATUSES: Final[dict[int, Status]] = {1: "ok", 2: "error"}
_LENGTH_BYTES: Final = 4


def holds_more_than(most: int, request: bytes) -> bool:
    """Spans or log records, or groups of them. Parsed, an empty one takes a hundred times its two bytes."""
    parts = [(0, len(request))]
    for field in (1, 2, 2):  # The resources, their scopes, and what is in those.
        inner = (each for start, end in parts for each in _fields(request, start, end))
        # Beside its groups or spans, a part has two fields at most.
        found = [*islice(inner, most + 2 * len(parts) + 1)]
        is_crowded = len(found) > most + 2 * len(parts)
        parts = [(start, end) for number, start, end in found if number == field and start <= end]
        if is_crowded or len(parts) > most:
            return True
    return False


def _fields(data: bytes, at: int, end: int) -> Iterator[tuple[int, int, int]]:
    """The number and extent of each field of a message. One that is damaged is left to the parser."""
    while at < end:
        tag, at = _varint(data, at)
        if tag & 7 == 2:
            size, at = _varint(data, at)
        else:
            size = _varint(data, at)[1] - at if tag & 7 == 0 else {1: 8, 5: 4}.get(tag & 7, 0)
        yield tag >> 3 if tag & 7 == 2 else 0, at, min(at + size, end)
        at += size


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, at + index + 1
    return value, at + 10


def read_traces(data: bytes, delivery: Delivery) -> None:
    """Raises `DecodeError`."""
    for group in ExportTraceServiceRequest.FromString(data).resource_spans:
        resource = _attributes(group.resource.attributes)
        for scope, span in ((each.scope.name, span) for each in group.scope_spans for span in each.spans):
            delivery.add_span(
                Sent(
                    _id(span.trace_id, 16),
                    _id(span.span_id, 8),
                    _id(span.parent_span_id, 8),
                    span.name,
                    _attributes(span.attributes),
                    resource,
                    [(event.name, _attributes(event.attributes)) for event in span.events],
                    _STATUSES.get(span.status.code, "unset"),
                    span.status.message,
                    scope,
                    _microseconds(span.start_time_unix_nano),
                    _microseconds(span.end_time_unix_nano),
                    span.flags,
                )
            )


def read_logs(data: bytes, delivery: Delivery) -> None:
    """Raises `DecodeError`."""
    for group in ExportLogsServiceRequest.FromString(data).resource_logs:
        for record in (record for scope in group.scope_logs for record in scope.log_records):
            if any(each.key == EVALUATION_NAME for each in record.attributes):
                at = _microseconds(record.time_unix_nano or record.observed_time_unix_nano)
                attributes = _attributes(record.attributes)
                delivery.add_log(_id(record.trace_id, 16), _id(record.span_id, 8), attributes, at)


def read_file(data: bytes, delivery: Delivery) -> None:
    """Requests end to end, or each after its length, as the Collector's file exporter writes them."""
    for request in _framed(data) if data[:1] != b"\n" else [data]:
        # The two kinds of request have one outline, and only a span has an id in its first field.
        try:
            groups = ExportTraceServiceRequest.FromString(request).resource_spans
            is_traces = any(
                span.trace_id for each in groups for part in each.scope_spans for span in part.spans
            )
        except DecodeError:
            is_traces = False
        (read_traces if is_traces else read_logs)(request, delivery)


def _framed(data: bytes) -> Iterator[bytes]:
    end = 0
    while end < len(data):
        start = end + _LENGTH_BYTES
        end = start + int.from_bytes(data[end:start])
        if end > len(data):
            raise DecodeError
        yield data[start:end]


def _id(raw: bytes, size: int) -> str:
    return raw.hex() if len(raw) == size and any(raw) else ""


def _microseconds(nanoseconds: int) -> int:
    return min(nanoseconds // 1000, 2**53 - 1)


def _attributes(pairs: Iterable[KeyValue]) -> dict[str, Any]:
    return {pair.key: (value := pair.value).string_value or _value(value) for pair in pairs}


def _value(value: AnyValue) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_value(each) for each in value.array_value.values]
    if kind == "kvlist_value":
        return _attributes(value.kvlist_value.values)
    return kind and getattr(value, kind)
