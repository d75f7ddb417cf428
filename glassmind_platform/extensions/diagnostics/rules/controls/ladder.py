"""The ladder, C0 to C5. Each rung cites the evidence for it, or names what is missing.

Only complete packets count, and only verdicts that the platform derived. A rung is reached when its
own evidence is there and so is that of every rung below. C6 is never claimed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Final

import polars as pl

from glassmind_platform.extensions.diagnostics.rules.controls.pairing import (
    ANCESTRY,
    CONTROLS,
    ControlResult,
    Place,
    Setup,
)
from glassmind_platform.turns.bodies import Body

RUNGS: Final = {
    "C0": "records its own action and what came of it",
    "C1": "makes forecasts that can be found wrong",
    "C2": "changes its belief and its plan when it is wrong",
    "C3": "acts on a goal-bound option of its own making",
    "C4": "keeps what it learned across a restart",
    "C5": "carries what it learned to new ground",
}
_GATES: Final = ("observer_parity", ANCESTRY)
"""When one of these fails, the record cannot vouch for the agent's own decisions."""


@dataclass(frozen=True)
class Evidence:
    text: str
    receipts: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Rung:
    rung: str
    meaning: str
    reached: bool
    evidence: list[Evidence]
    missing: list[str]


Need = Evidence | str
"""Evidence for a need, or the words for its lack."""


_wrong = (pl.col("world_model_verdict") == "contradicted") & (pl.col("world_model_basis") == "derived")
_progressed = (pl.col("goal_verdict") == "progress") & (pl.col("goal_basis") == "derived")
_SIGNS: Final = {
    "C0": pl.col("afterstate_sha256").is_not_null(),
    "C1": _wrong,
    "C2": _wrong & pl.col("belief_changed") & pl.col("plan_dropped"),
    "C3": pl.col("complete_attribution") & _progressed & pl.col("revision_sha256").is_not_null(),
    "learns": _wrong & pl.col("belief_changed"),
}


def witnesses(turns: pl.DataFrame) -> list[Body]:
    """For each session and `sign`, the first turn that shows it, and the `count` of them.

    `turns` holds the complete packets of some whole sessions, with verdicts, adaptations and attributions.
    """
    return [
        row
        for sign, shows in _SIGNS.items()
        for row in turns.filter(shows)
        .group_by("session")
        .agg(pl.all().sort_by("episode", "turn").first(), count=pl.len())
        .with_columns(sign=pl.lit(sign))
        .iter_rows(named=True)
    ]


def climb(seen: Sequence[Body], setups: Sequence[Setup], controls: Mapping[str, ControlResult]) -> list[Rung]:
    """`seen` holds the `witnesses` of one agent."""
    learned = {row["session"] for row in seen if row["sign"] == "learns"}
    hydrated = next((each for each in setups if [each.key] == controls["restart_pair"].sessions[:1]), None)
    learners = [each for each in setups if each.key[1] in learned and _may_be_remembered(each, hydrated)]
    teachers = [each for each in learners if hydrated and _taught(each, hydrated)]
    needs: dict[str, list[Need]] = {
        "C0": [_shown(seen, "C0", "a forecast, an action and an afterstate")],
        "C1": [_shown(seen, "C1", "a contradicted forecast")],
        "C2": [_shown(seen, "C2", "a contradiction that changes a belief and ends the plan")],
        "C3": [
            _shown(seen, "C3", "all seven links, the progress that it forecast, and a revision"),
            *(_passed(controls[name]) for name in _GATES if controls[name].result == "fail"),
        ],
        "C4": [_passed(controls["restart_pair"]), _lesson(teachers)],
        "C5": [
            *(_passed(controls[name]) for name in CONTROLS if name != "restart_pair"),
            _transfer(learners, hydrated),
        ],
    }
    rungs: list[Rung] = []
    for name, found in needs.items():
        missing = [each for each in found if isinstance(each, str)]
        if rungs and not rungs[-1].reached:
            missing.append(f"rung {rungs[-1].rung}")
        evidence = [each for each in found if isinstance(each, Evidence)]
        rungs.append(Rung(name, RUNGS[name], not missing, evidence, missing))
    return rungs


def _shown(seen: Sequence[Body], sign: str, what: str) -> Need:
    found = [row for row in seen if row["sign"] == sign]
    if not found:
        return f"a complete packet with {what}"
    turn, total = min(found, key=lambda row: row["session"]), sum(row["count"] for row in found)
    count = "1 complete packet has" if total == 1 else f"{total:,} complete packets have"
    ids = [value for name, value in turn.items() if name.endswith("_sha256") and value]
    return Evidence(f"{count} {what}: see {Place.of(turn)}", ids)


def _passed(control: ControlResult) -> Need:
    if control.result != "pass":
        return f"a pass of {control.control} ({control.result.replace('_', ' ')}: {control.reason})"
    names = (
        " against ".join(session for _, session in control.sessions) if control.control != ANCESTRY else ""
    )
    return Evidence(f"{control.control} passes{f' on {names}' if names else ''}: {control.reason}")


def _may_be_remembered(setup: Setup, hydrated: Setup | None) -> bool:
    """Memory outlives an edit of the source, and a session without dates may have come first."""
    if hydrated is None or setup is hydrated or setup.conditions.get("keeps_memory") is False:
        return False
    ended, started = setup.row["ended_at"], hydrated.row["started_at"]
    return not (ended and started) or bool(ended <= started)


def _taught(learner: Setup, hydrated: Setup) -> bool:
    return bool(learner.row["ended_at"] and hydrated.row["started_at"] and learner.source == hydrated.source)


def _lesson(teachers: Sequence[Setup]) -> Need:
    if not teachers:
        return "an earlier session, of the same source, in which a contradiction changed a belief"
    return Evidence(f"the same source learned from contradictions earlier, in {_names(teachers)}")


def _transfer(learners: Sequence[Setup], hydrated: Setup | None) -> Need:
    need = "a restart pair on a suite in which nothing was learned before"
    if hydrated is None or not learners:
        return need
    suite = hydrated.row["suite"]
    if here := [each for each in learners if each.row["suite"] == suite]:
        return f"{need} ({_names(here)} learned on {suite})"
    suites = ", ".join(sorted({each.row["suite"] for each in learners}))
    return Evidence(f"the restart pair ran on {suite}, and all that was kept was learned on {suites}")


def _names(setups: Sequence[Setup]) -> str:
    names = sorted(each.key[1] for each in setups)
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
