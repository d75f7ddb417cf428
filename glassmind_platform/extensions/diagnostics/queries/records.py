"""Reading turns with all their receipts."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from glassmind_platform.extensions.diagnostics.rules.self_report.record import (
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
