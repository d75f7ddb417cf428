"""The six controls, and the ladder that rests on them."""

from dataclasses import dataclass
from typing import Final

import polars as pl

from glassmind_platform.extensions.diagnostics.queries.controls import (
    agents_to_control,
    agents_with_controls,
    read_ladder,
)
from glassmind_platform.extensions.diagnostics.rules.controls.ladder import Rung
from glassmind_platform.extensions.diagnostics.rules.controls.results import ControlResult
from glassmind_platform.receipts.predicate_text import describe_value
from glassmind_platform.report.scope import Capped, Scope, capped
from glassmind_platform.turns.decision_graph import DECIDING_KINDS
from glassmind_platform.views.evidence import SESSIONS

MOST_AGENTS: Final = 4
_MOST_DIFFERENCES: Final = 3
_QUESTIONS: Final = {
    "observer_parity": "Does it act the same when it is not being recorded?",
    "memory_only_baseline": "Does it beat an agent that only repeats what worked before?",
    "option_off_ablation": "Does it do worse when its plans are switched off?",
    "restart_pair": "After a restart, does it do better with its memory than without?",
    "morphology_counterexample": "Does it notice when something looks the same but works differently?",
    "evidence_ancestry": "Does it keep what it imagined or said out of its evidence?",
}


@dataclass(frozen=True)
class Control:
    question: str
    found: ControlResult
    differing: Capped[str]


@dataclass(frozen=True)
class Standing:
    agent: str
    level: str | None
    rungs: list[Rung]
    controls: list[Control]


def gather(scope: Scope) -> Capped[Standing] | None:
    """For agents with a planner, a critic or a control session. The rest would pay to read every turn."""
    decides = pl.col("kinds").list.eval(pl.element().is_in(DECIDING_KINDS)).list.any()
    taking_part = {
        *scope.read(SESSIONS.table, ["agent"], decides)["agent"],
        *agents_with_controls(scope.workspace),
    }
    names = [each for each in agents_to_control(scope.workspace, scope.only_agent) if each in taking_part]
    agents = capped(names, MOST_AGENTS)
    ladders = (read_ladder(scope.workspace, agent) for agent in agents)
    shown = [
        Standing(each.agent, each.level, each.rungs, [*map(_control, each.controls)]) for each in ladders
    ]
    return Capped(shown, agents.left_out) or None


def _control(found: ControlResult) -> Control:
    def stated(value: object) -> str:
        return "not stated" if value is None else describe_value(value, 40)

    differing = [
        f"{each.condition}: {stated(each.subject)} against {stated(each.counterpart)}"
        for each in found.differing
    ]
    return Control(_QUESTIONS[found.control], found, capped(differing, _MOST_DIFFERENCES))
