"""Packets as OpenTelemetry spans: a trace for each episode, a span for each turn, an event for each receipt.

Ids are digests of the turn's key, so exporting twice gives the same spans.
"""

import base64
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from itertools import groupby
from typing import Any, Final

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, InstrumentationScope, KeyValue
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span, Status, TracesData

from glassmind_platform.extensions.diagnostics.rules.record import TurnRecord, findings_of
from glassmind_platform.receipts.canonical import digest
from glassmind_platform.rows import EPISODE_KEY
from glassmind_platform.turns.decision_graph import read_trace

_EPOCH: Final = datetime(1970, 1, 1, tzinfo=UTC)
_ID_FIELDS: Final = ("traceId", "spanId", "parentSpanId")
_TRACE_ID, _SPAN_ID = re.compile("[0-9a-fA-F]{32}"), re.compile("[0-9a-fA-F]{16}")


def spans_of(records: Iterable[TurnRecord], undated: datetime) -> TracesData:
    """`records` come episode by episode. An episode none of whose receipts has a time is put at `undated`."""
    by_agent: dict[str, list[Span]] = {}
    for key, turns in groupby(records, lambda each: [each.packet[name] for name in EPISODE_KEY]):
        by_agent.setdefault(key[0], []).extend(_episode_spans(key, list(turns), undated))
    return TracesData(
        resource_spans=[
            ResourceSpans(
                resource=Resource(attributes=_attributes({"service.name": agent})),
                scope_spans=[ScopeSpans(scope=InstrumentationScope(name="glassmind"), spans=spans)],
            )
            for agent, spans in by_agent.items()
        ]
    )


def as_otlp_json(traces: TracesData) -> dict[str, Any]:
    """OTLP's JSON differs from protobuf's own: ids are hexadecimal, and enums are numbers."""
    document: dict[str, Any] = MessageToDict(traces, use_integers_for_enums=True)
    for resource in document.setdefault("resourceSpans", []):
        for span in resource["scopeSpans"][0]["spans"]:
            for part in (span, *span.get("links", ())):
                part |= {name: base64.b64decode(part[name]).hex() for name in _ID_FIELDS if name in part}
    return document


def _episode_spans(key: list[str], turns: Sequence[TurnRecord], undated: datetime) -> list[Span]:
    agent, session, episode = key
    times = [time for turn in turns for time in _times(turn)] or [_nanoseconds(undated)]
    root = Span(
        trace_id=_id(key, 16),
        span_id=_id(key, 8),
        name=f"episode {episode}",
        kind=Span.SPAN_KIND_INTERNAL,
        start_time_unix_nano=min(times),
        end_time_unix_nano=max(times),
        attributes=_attributes(
            {"gen_ai.agent.name": agent, "glassmind.session": session, "glassmind.episode": episode}
        ),
    )
    spans, latest = [root], root.start_time_unix_nano
    for turn in turns:
        own = _times(turn) or [latest]
        latest = max(own)
        spans.append(
            Span(
                trace_id=root.trace_id,
                span_id=_id([*key, turn.packet["turn"]], 8),
                parent_span_id=root.span_id,
                name=f"turn {turn.packet['turn']}",
                kind=Span.SPAN_KIND_INTERNAL,
                start_time_unix_nano=min(own),
                end_time_unix_nano=latest,
                attributes=_attributes(
                    {f"glassmind.{name}": value for name, value in findings_of(turn).items()}
                ),
                events=_events(turn, min(own)),
                links=_links(turn),
                status=_status(turn.packet),
            )
        )
    return spans


def _events(turn: TurnRecord, start: int) -> list[Span.Event]:
    events = (
        Span.Event(
            name=kind,
            time_unix_nano=_nanoseconds(said.at) if said.at else start,
            attributes=_attributes({"glassmind.receipt_sha256": said.id, "glassmind.source": said.source}),
        )
        for kind, said in turn.receipts.items()
    )
    return sorted(events, key=lambda event: event.time_unix_nano)


def _links(turn: TurnRecord) -> list[Span.Link]:
    """To the planner's own spans, where its decision names them by OpenTelemetry's ids."""
    trace_id, selected, abandoned = read_trace(turn.body("decision"), [])
    if trace_id is None or not _TRACE_ID.fullmatch(trace_id):
        return []
    return [
        Span.Link(
            trace_id=bytes.fromhex(trace_id),
            span_id=bytes.fromhex(span_id),
            attributes=_attributes({"glassmind.branch": branch}),
        )
        for branch, ids in (("selected", selected), ("abandoned", abandoned))
        for span_id in filter(_SPAN_ID.fullmatch, ids)
    ]


def _status(packet: Mapping[str, Any]) -> Status | None:
    if packet["conflicts"]:
        return Status(
            code=Status.STATUS_CODE_ERROR, message=f"inconsistent: {', '.join(packet['conflicts'])}"
        )
    if packet["world_model_verdict"] == "contradicted":
        return Status(code=Status.STATUS_CODE_ERROR, message="the forecast was contradicted")
    return None


def _attributes(values: Mapping[str, Any]) -> list[KeyValue]:
    return [KeyValue(key=key, value=_any_value(value)) for key, value in values.items()]


def _any_value(value: Any) -> AnyValue:
    if isinstance(value, list):
        return AnyValue(array_value=ArrayValue(values=[_any_value(each) for each in value]))
    return AnyValue(int_value=value) if isinstance(value, int) else AnyValue(string_value=value)


def _id(key: Sequence[Any], size: int) -> bytes:
    return bytes.fromhex(digest([size, *key]))[:size]


def _times(turn: TurnRecord) -> list[int]:
    return [_nanoseconds(said.at) for said in turn.receipts.values() if said.at]


def _nanoseconds(time: datetime) -> int:
    """Held within what a span can say: the years 1970 to 2554."""
    return min(max((time - _EPOCH) // timedelta(microseconds=1) * 1000, 0), 2**64 - 1)
