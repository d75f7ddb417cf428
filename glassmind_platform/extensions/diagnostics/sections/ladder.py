"""The six controls, and the ladder that rests on them."""

import polars as pl

from glassmind_platform.extensions.diagnostics.queries.controls import (
    Ladder,
    agents_to_control,
    agents_with_controls,
    read_ladder,
)
from glassmind_platform.report.scope import Capped, Scope, for_each_agent
from glassmind_platform.turns.decision_graph import DECIDING_KINDS
from glassmind_platform.views.evidence import SESSIONS


def gather(scope: Scope) -> Capped[Ladder] | None:
    """For agents with a planner, a critic or a control session. The rest would pay to read every turn."""
    decides = pl.col("kinds").list.eval(pl.element().is_in(DECIDING_KINDS)).list.any()
    taking_part = {
        *scope.read(SESSIONS.table, ["agent"], decides)["agent"],
        *agents_with_controls(scope.workspace),
    }
    names = [each for each in agents_to_control(scope.workspace, scope.only_agent) if each in taking_part]
    return for_each_agent(names, lambda agent: read_ladder(scope.workspace, agent))
