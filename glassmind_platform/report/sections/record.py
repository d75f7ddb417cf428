"""Two questions that must not be confused: is the record whole, and were the forecasts right?"""

from dataclasses import dataclass
from typing import Final

import polars as pl

from glassmind_platform.report.scope import Capped, Scope
from glassmind_platform.rows import SESSION_KEY
from glassmind_platform.views.evidence import PACKETS, VERDICTS

MOST_SESSIONS: Final = 10
_INTEGRITY: Final = {
    "complete": ("good", "complete"),
    "partial": ("doubt", "partial"),
    "not_observed": ("absent", "not observed"),
    "inconsistent": ("bad", "inconsistent"),
}
_WORLD_MODEL: Final = {
    "supported": ("good", "supported"),
    "contradicted": ("bad", "contradicted"),
    "inconclusive": ("doubt", "inconclusive"),
    "parse_failure": ("doubt", "unreadable"),
    "not_evaluated": ("absent", "not evaluated"),
}


@dataclass(frozen=True)
class Share:
    """One part of a bar."""

    look: str
    word: str
    count: int


@dataclass(frozen=True)
class Turns:
    integrity: list[Share]
    world_model: list[Share]

    @property
    def count(self) -> int:
        return sum(share.count for share in self.integrity)


@dataclass(frozen=True)
class Record:
    total: Turns
    sessions: Capped[tuple[str, str, Turns]]


def gather(scope: Scope) -> Record | None:
    integrity = scope.count(PACKETS.table, [*SESSION_KEY, "observation_integrity"])
    if integrity.is_empty():
        return None
    verdicts = scope.count(VERDICTS.table, [*SESSION_KEY, "world_model_verdict"])

    def turns(where: pl.Expr) -> Turns:
        return Turns(
            _shares(integrity.filter(where), "observation_integrity", _INTEGRITY),
            _shares(verdicts.filter(where), "world_model_verdict", _WORLD_MODEL),
        )

    sessions = scope.newest_first(integrity.select(SESSION_KEY).unique())
    shown = [
        (agent, session, turns((pl.col("agent") == agent) & (pl.col("session") == session)))
        for agent, session in sessions.head(MOST_SESSIONS).iter_rows()
    ]
    return Record(turns(pl.lit(True)), Capped(shown, sessions.height - len(shown)))


def _shares(counts: pl.DataFrame, column: str, looks: dict[str, tuple[str, str]]) -> list[Share]:
    totals = dict(counts.group_by(column).agg(pl.col("count").sum()).iter_rows())
    return [Share(*look, totals[value]) for value, look in looks.items() if value in totals]
