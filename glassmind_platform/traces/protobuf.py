"""OTLP's binary requests, and files of them."""

from collections.abc import Iterable, Iterator
from typing import Any, Final

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from glassmind_platform.traces.scores import EVALUATION_NAME
from glassmind_platform.traces.spans import Delivery, Sent

_ERROR: Final = 2
_LENGTH_BYTES: Final = 4


def read_traces(data: bytes, delivery: Delivery) -> None:
    """Raises `DecodeError`."""
    for group in ExportTraceServiceRequest.FromString(data).resource_spans:
        resource = _attributes(group.resource.attributes)
        for span in (span for scope in group.scope_spans for span in scope.spans):
            delivery.add_span(
                Sent(
                    _id(span.trace_id, 16),
                    _id(span.span_id, 8),
                    _id(span.parent_span_id, 8),
                    span.name,
                    _attributes(span.attributes),
                    resource,
                    [(event.name, _attributes(event.attributes)) for event in span.events],
                    span.status.code == _ERROR,
                    _microseconds(span.start_time_unix_nano),
                    _microseconds(span.end_time_unix_nano),
                    span.flags,
                    span.status.message,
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
