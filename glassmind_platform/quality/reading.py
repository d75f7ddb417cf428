"""Reading the rows that a run wrote, a bounded group of sessions at a time."""

from collections.abc import Iterator, Sequence

import polars as pl

from glassmind_platform.lake.parts import in_sessions
from glassmind_platform.lake.schema import TableSpec
from glassmind_platform.runs import Run
from glassmind_platform.views.catalog import session_views
from glassmind_platform.views.growing import growth_since
from glassmind_platform.views.refresh import groups_of

_RECEIPTS_AT_A_TIME = 400_000


def written(run: Run, table: TableSpec, columns: Sequence[str] | None = None) -> Iterator[pl.DataFrame]:
    """Of a long session that has only grown, the earlier turns were checked when they were written."""
    workspace, state = run.workspace, run.workspace.state
    by_turn = any(view.table is table and view.unit == "turn" for view in session_views())
    for sessions in groups_of(state, run.sessions_to_check(), _RECEIPTS_AT_A_TIME):
        grown = ((key, growth_since(workspace, key, state.reviewed_through)) for key in sessions if by_turn)
        new = [~in_sessions([key]) | growth.turns.rows for key, growth in grown if growth]
        yield workspace.table(table).read(
            columns, sessions=sessions, where=pl.all_horizontal(new) if new else None
        )


def count_written(run: Run, table: TableSpec) -> int:
    return sum(frame.height for frame in written(run, table, ["session"]))
