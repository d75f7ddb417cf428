"""Packets as the bytes of a file that another tool reads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import msgspec
import polars as pl

from glassmind_platform.errors import UsageError
from glassmind_platform.extensions.diagnostics.queries.records import read_records
from glassmind_platform.extensions.diagnostics.rules.self_report.record import TurnRecord
from glassmind_platform.lake.parts import SessionKey
from glassmind_platform.views.evidence import PACKETS
from glassmind_platform.workspace import Workspace

ExportFormat = Literal["prov", "otlp", "otlp-protobuf"]


@dataclass(frozen=True)
class Export:
    content: bytes
    packets: int


def export_packets(
    workspace: Workspace, sessions: Sequence[SessionKey], form: ExportFormat, episode: str | None = None
) -> Export:
    where = None if episode is None else pl.col("episode") == episode
    packets = workspace.table(PACKETS.table).read(["agent", "session"], sessions=sessions, where=where)
    if packets.is_empty():
        raise UsageError(
            "There is no packet to export: packets come from turns, and this choice holds none.\n"
            "See which do: glassmind query 'SELECT DISTINCT session, episode FROM packets'"
        )
    with_turns = set(packets.unique().rows())
    chosen = [key for key in sessions if key in with_turns]
    records: Iterator[TurnRecord] = (each for key in chosen for each in read_records(workspace, key, where))
    # Each library is loaded only for its own format.
    if form == "prov":
        from glassmind_platform.extensions.diagnostics.rules.exports.provenance import provenance_of

        return Export(str(provenance_of(records).serialize(format="json")).encode(), packets.height)
    from glassmind_platform.extensions.diagnostics.rules.exports.spans import as_otlp_json, spans_of

    traces = spans_of(records, undated=workspace.state.sessions[chosen[0]].first_arrived_at)
    is_binary = form == "otlp-protobuf"
    return Export(
        traces.SerializeToString() if is_binary else msgspec.json.encode(as_otlp_json(traces)), packets.height
    )
