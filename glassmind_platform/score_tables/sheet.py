"""A table's rows, and changes to whole columns that leave the original as it was."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from msgspec import Struct

from glassmind_platform.reading.naming import Spellings
from glassmind_platform.score_tables.columns import Layout


class Row(Struct, frozen=True, gc=False):
    line: int
    cells: dict[str, str]
    """Without the empty ones."""
    number: int = 0
    """Its place in the file, since many rows of JSON may share a line."""

    def holding(self, cells: Mapping[str, str]) -> "Row":
        return Row(self.line, {key: cell for key, cell in cells.items() if key and cell}, self.number)


@dataclass(frozen=True)
class Sheet:
    rows: list[Row]
    name: str = ""
    """Set where a workbook has several tables."""

    @cached_property
    def values(self) -> dict[str, set[str]]:
        """The distinct cells of each column. Each is interpreted once."""
        values = defaultdict(set)
        for row in self.rows:
            for key, cell in row.cells.items():
                values[key].add(cell)
        return dict(values)

    @property
    def layout(self) -> Layout:
        return Layout.of(self.values)

    def first_of(self, keys: Iterable[str]) -> str:
        return next((key for key in keys if key in self.values), "")

    def holding(self, rows: Iterable[Row]) -> "Sheet":
        return Sheet([row for row in rows if row.cells], self.name)

    def renamed(self, names: Mapping[str, str]) -> "Sheet":
        """The empty name drops a column. Where nothing changes, the answer is this same sheet."""
        if all(new == old or old not in self.values for old, new in names.items()):
            return self
        return self.holding(
            row.holding({names.get(key, key): cell for key, cell in row.cells.items()}) for row in self.rows
        )

    def with_one_spelling(self, key: str, notice: Callable[[str], None]) -> "Sheet":
        """The shortest, and of those the first."""
        written = dict.fromkeys(row.cells[key] for row in self.rows if key in row.cells)
        spellings = Spellings()
        known = {cell: spellings.of(cell) for cell in sorted(written, key=len)}
        if len(set(known.values())) < len(known):
            notice(f"names in the column {key!r} that differ only in letter case or form are taken to be one")
        return self.respelled(key, known)

    def respelled(self, key: str, spellings: Mapping[str, str]) -> "Sheet":
        if all(spellings.get(cell, cell) == cell for cell in self.values.get(key, ())):
            return self
        return self.holding(
            row.holding(row.cells | {key: spellings[cell]})
            if (cell := row.cells.get(key, "")) in spellings
            else row
            for row in self.rows
        )
