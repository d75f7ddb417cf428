"""Reading turns with all their receipts, and writing them as the bytes of a file that another tool reads."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

import msgspec
import polars as pl

from glassmind_platform.errors import UsageError
from glassmind_platform.extensions.diagnostics.rules.record import (
    RECORD_RECEIPT_COLUMNS,
    TurnRecord,
    records_of,
)
from glassmind_platform.lake.parts import SessionKey
from glassmind_platform.lake.schema import RECEIPTS
from glassmind_platform.redaction.redactor import Redactor
from glassmind_platform.redaction.showing import shown_name
from glassmind_platform.rows import EPISODE_KEY, TURN_KEY
from glassmind_platform.turns.packets import TURN_KINDS
from glassmind_platform.views.evidence import EPISODES, PACKETS, VERDICTS
from glassmind_platform.workspace import Workspace

ExportFormat = Literal["prov", "otlp", "otlp-protobuf"]


def read_records(
    workspace: Workspace, session: SessionKey, where: pl.Expr | None = None
) -> Iterator[TurnRecord]:
    """In the order of play, and without secrets. `where` may look at `episode` and `turn`."""
    order = workspace.table(EPISODES.table).read([*EPISODE_KEY, "position"], sessions=[session])
    turns = (
        workspace.table(PACKETS.table)
        .read(sessions=[session], where=where)
        .join(workspace.table(VERDICTS.table).read(sessions=[session], where=where), on=TURN_KEY)
        .join(order, on=EPISODE_KEY, how="left")
        .sort("position", "episode", "turn", nulls_last=True)
    )
    of_turns = pl.col("kind").is_in(TURN_KINDS)
    receipts = workspace.table(RECEIPTS).read(
        RECORD_RECEIPT_COLUMNS, sessions=[session], where=of_turns if where is None else of_turns & where
    )
    return (_shown(record, workspace.redactor.outbound) for record in records_of(turns, receipts))


def _shown(record: TurnRecord, redactor: Redactor) -> TurnRecord:
    names = {key: shown_name(record.packet[key], redactor) for key in EPISODE_KEY}
    receipts = {
        kind: replace(said, source=shown_name(said.source, redactor), body=redactor.data(said.body))
        for kind, said in record.receipts.items()
    }
    named = {key: redactor.data(record.packet[key]) for key in ("option_id", "missing_producers")}
    return TurnRecord(record.packet | names | named, receipts)


def export_packets(
    workspace: Workspace, sessions: Sequence[SessionKey], form: ExportFormat, episode: str | None = None
) -> tuple[bytes, int]:
    """The content, and how many packets it holds."""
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
        from glassmind_platform.extensions.diagnostics.rules.provenance import provenance_of

        return str(provenance_of(records).serialize(format="json")).encode(), packets.height
    from glassmind_platform.extensions.diagnostics.rules.spans import as_otlp_json, spans_of

    traces = spans_of(records, undated=workspace.state.sessions[chosen[0]].first_arrived_at)
    is_binary = form == "otlp-protobuf"
    content = traces.SerializeToString() if is_binary else msgspec.json.encode(as_otlp_json(traces))
    return content, packets.height
