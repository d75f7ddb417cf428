"""Stalls, loops and the other ways in which an agent's loop goes wrong, with the turns that show them."""

from dataclasses import dataclass
from typing import Final

import polars as pl

from glassmind_platform.extensions.diagnostics.queries.pathologies import (
    Sighting,
    examine,
    still_being_written,
    turn_ranges,
)
from glassmind_platform.extensions.diagnostics.views import CORE_METRICS, PATHOLOGIES
from glassmind_platform.report.scope import Capped, Scope, capped
from glassmind_platform.rows import SESSION_KEY

MOST_SESSIONS: Final = 10
_MOST_ROWS: Final = 15


@dataclass(frozen=True)
class Row:
    first: Sighting
    turns: str
    episodes: int
    is_known: bool
    """It has recurred, and become a known failure mode."""


@dataclass(frozen=True)
class Findings:
    rows: Capped[Row]
    older_sessions: int
    """Those that show some too, and are not listed."""
    finished: int
    unfinished: int


def gather(scope: Scope) -> Findings | None:
    sick = scope.count(PATHOLOGIES.table, SESSION_KEY).select(SESSION_KEY)
    sessions = pl.concat([sick, scope.count(CORE_METRICS.table, SESSION_KEY).select(SESSION_KEY)]).unique()
    if sessions.is_empty():
        return None
    running = set(still_being_written(scope.workspace, sessions.rows()))
    newest = capped(
        [key for key in scope.newest_first(sick).iter_rows() if key not in running], MOST_SESSIONS
    )
    found = examine(scope.workspace, newest.shown)
    known = found.known_failure_modes
    rows = [
        Row(first, turn_ranges(first.turns), 1 + len(rest), first.pathology in known.get(first.agent, ()))
        for first, *rest in found.groups()
    ]
    return Findings(capped(rows, _MOST_ROWS), newest.left_out, sessions.height - len(running), len(running))
