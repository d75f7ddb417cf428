"""The first forecasts that the world contradicted, expected beside observed."""

from dataclasses import dataclass
from typing import Final

import polars as pl

from glassmind_platform.audit import events as ev
from glassmind_platform.queries.contradictions import Contradiction, first_contradictions
from glassmind_platform.report.scope import Capped, Scope
from glassmind_platform.rows import SESSION_KEY
from glassmind_platform.views.evidence import VERDICTS

MOST_SESSIONS: Final = 3
_MOST_EACH: Final = 3


@dataclass(frozen=True)
class ContradictedSession:
    agent: str
    session: str
    count: int
    falsified_a_claim: bool
    first: list[Contradiction]


def gather(scope: Scope) -> Capped[ContradictedSession] | None:
    """Sessions that falsified a claim come first, and then the newest."""
    counts = scope.count(VERDICTS.table, SESSION_KEY, pl.col("world_model_verdict") == "contradicted")
    if counts.is_empty():
        return None
    state = scope.state
    falls = {
        (each.agent, state.lots[each.evidence_position].session) for each in state.events_of(ev.Falsified)
    }
    rows = sorted(scope.newest_first(counts).iter_rows(), key=lambda row: row[:2] not in falls)
    shown = []
    for agent, session, count in rows[:MOST_SESSIONS]:
        first = first_contradictions(scope.workspace, (agent, session), _MOST_EACH)
        shown.append(ContradictedSession(agent, session, count, (agent, session) in falls, first))
    return Capped(shown, len(rows) - len(shown))
