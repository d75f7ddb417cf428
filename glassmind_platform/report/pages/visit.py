"""One look at one page."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Final

import polars as pl

from glassmind_platform.report.claims import ShownClaim, claim_named
from glassmind_platform.report.links import NotFoundError
from glassmind_platform.report.scope import Scope

ROWS_A_PAGE: Final = 50


@dataclass(frozen=True)
class Paged:
    rows: pl.DataFrame
    start: int
    total: int
    size: int

    @property
    def end(self) -> int:
        return self.start + self.rows.height


@dataclass(frozen=True)
class Visit:
    scope: Scope
    query: Mapping[str, str]

    def __getitem__(self, name: str) -> str:
        if name not in self.query:
            raise NotFoundError("The link is not whole", f"It lacks `{name}`. It may have been cut short.")
        return self.query[name]

    def number(self, name: str) -> int | None:
        if (given := self.query.get(name)) is None:
            return None
        if not (given.isascii() and given.isdigit() and len(given) < 16):
            raise NotFoundError("The link is not whole", f"Its `{name}` is no whole number.")
        return int(given)

    def claim(self) -> ShownClaim:
        return claim_named(self.scope, self["agent"], self["id"])

    def paged(self, rows: pl.DataFrame, size: int = ROWS_A_PAGE, around: int = 0) -> Paged:
        """From the row that the link's `start` names, or else the page that holds the row `around`."""
        asked = self.number("start")
        start = max(0, min(around if asked is None else asked, rows.height - 1)) // size * size
        return Paged(rows.slice(start, size), start, rows.height, size)
