"""The smallest table that has sessions."""

import polars as pl

from glassmind_platform.lake.schema import TableSpec

NOTES = TableSpec(
    "notes", "One row for each note.", {"agent": pl.String, "session": pl.String, "n": pl.Int64}
)


def note(table, session, n=0):
    return table.write(pl.DataFrame({"agent": ["a"], "session": [session], "n": [n]}))
