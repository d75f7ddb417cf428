"""Reading the rows that a run wrote, a bounded group of sessions at a time."""

from collections.abc import Iterator, Sequence

import polars as pl

from glassmind_platform.lake.schema import TableSpec
from glassmind_platform.runs import Run
from glassmind_platform.views.refresh import groups_of

_RECEIPTS_AT_A_TIME = 400_000


def written(run: Run, table: TableSpec, columns: Sequence[str] | None = None) -> Iterator[pl.DataFrame]:
    for sessions in groups_of(run.workspace.state, run.sessions_to_check(), _RECEIPTS_AT_A_TIME):
        yield run.workspace.table(table).read(columns, sessions=sessions)


def count_written(run: Run, table: TableSpec) -> int:
    return sum(frame.height for frame in written(run, table, ["session"]))
