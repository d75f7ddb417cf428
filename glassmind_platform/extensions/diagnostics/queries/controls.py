"""Running the six controls on the lake's sessions, and the ladder that rests on them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import polars as pl

from glassmind_platform.audit.state import agents_named
from glassmind_platform.errors import UsageError
from glassmind_platform.extensions.diagnostics.rules.controls import ancestry, comparisons
from glassmind_platform.extensions.diagnostics.rules.controls.comparisons import Trial
from glassmind_platform.extensions.diagnostics.rules.controls.ladder import Rung, climb, witnesses
from glassmind_platform.extensions.diagnostics.rules.controls.pairing import (
    ANCESTRY,
    CONTROLS,
    DESIGNS,
    ControlResult,
    Setup,
    find_pair,
)
from glassmind_platform.extensions.diagnostics.rules.metrics import brier_score
from glassmind_platform.extensions.diagnostics.views import CALIBRATION, PATHOLOGIES
from glassmind_platform.lake.parts import SessionKey
from glassmind_platform.lake.schema import RECEIPTS
from glassmind_platform.rows import TURN_KEY
from glassmind_platform.turns.bodies import with_texts
from glassmind_platform.turns.packets import TURN_KINDS
from glassmind_platform.turns.settings import settings_of
from glassmind_platform.turns.streams import IMAGINED_OR_COPIED
from glassmind_platform.views.evidence import (
    ADAPTATIONS,
    DECISION_GRAPH,
    EPISODES,
    PACKETS,
    SESSIONS,
    VERDICTS,
)
from glassmind_platform.views.refresh import groups_of
from glassmind_platform.workspace import Workspace


@dataclass(frozen=True)
class Ladder:
    agent: str
    level: str | None
    """The highest rung reached."""
    rungs: list[Rung]
    controls: list[ControlResult]


def run_controls(workspace: Workspace, agent: str, only: Sequence[str] = ()) -> list[ControlResult]:
    """Each on the agent's newest pair of sessions that can be compared."""
    setups = _setups(workspace)
    own = [each.key for each in setups if each.key[0] == agent]
    return [
        check_ancestry(workspace, own) if name == ANCESTRY else _on_found_pair(workspace, name, agent, setups)
        for name in only or CONTROLS
    ]


def run_control(workspace: Workspace, control: str, sessions: Sequence[SessionKey]) -> ControlResult:
    """On sessions that the caller names: two, in either order, or for evidence ancestry any number."""
    if control == ANCESTRY:
        return check_ancestry(workspace, sessions)
    setups = {each.key: each for each in _setups(workspace, sessions)}
    if len(sessions) != 2 or len(setups) != 2:
        raise UsageError(
            f"{control} compares two sessions.\nName two different ones, or none to have them found."
        )
    subject, counterpart = sorted((setups[key] for key in sessions), key=DESIGNS[control].is_counterpart)
    return _compare(workspace, control, subject, counterpart)


def controls_between(workspace: Workspace, sessions: Sequence[SessionKey]) -> list[str]:
    """The controls that these sessions were set up for, or all that could take so many."""
    setups = _setups(workspace, sessions)
    if len(setups) != 2:
        return [ANCESTRY]
    meant = [name for name, design in DESIGNS.items() if sum(map(design.is_counterpart, setups)) == 1]
    return [*(meant or DESIGNS), ANCESTRY]


def check_ancestry(workspace: Workspace, sessions: Sequence[SessionKey]) -> ControlResult:
    receipts, is_kind = workspace.table(RECEIPTS), pl.col("kind").is_in
    deriving = [
        each for each in _setups(workspace, sessions) if set(each.row["kinds"]) & set(IMAGINED_OR_COPIED)
    ]
    derived = receipts.read(
        ["receipt_sha256"], sessions=[each.key for each in deriving], where=is_kind(IMAGINED_OR_COPIED)
    )
    texts = (
        receipts.read(ancestry.ANCESTRY_COLUMNS, sessions=group, where=is_kind(ancestry.CITING_KINDS))
        for group in groups_of(workspace.state, sessions)
    )
    finding = ancestry.check_ancestry(derived["receipt_sha256"], texts)
    return ControlResult.of(ANCESTRY, sorted(each.key for each in deriving), finding)


def restart_results(
    workspace: Workspace, sessions: Collection[SessionKey]
) -> dict[SessionKey, ControlResult]:
    """For each of these sessions that started from kept memory, its comparison with a clean one."""
    design, setups, wanted = DESIGNS["restart_pair"], _setups(workspace), set(sessions)
    clean = [each for each in setups if design.is_counterpart(each)]
    return {
        each.key: _on_found_pair(workspace, "restart_pair", each.key[0], [each, *clean])
        for each in setups
        if clean and each.key in wanted and design.is_subject(each)
    }


def read_ladder(workspace: Workspace, agent: str) -> Ladder:
    controls = run_controls(workspace, agent)
    setups = [each for each in _setups(workspace) if each.key[0] == agent]
    seen = [
        row
        for group in groups_of(workspace.state, [each.key for each in setups])
        for row in witnesses(_turns(workspace, group, pl.col("observation_integrity") == "complete"))
    ]
    rungs = climb(seen, setups, {each.control: each for each in controls})
    return Ladder(agent, next((each.rung for each in reversed(rungs) if each.reached), None), rungs, controls)


def control_named(name: str) -> str:
    if (control := name.replace("-", "_")) not in CONTROLS:
        raise UsageError(f'There is no control "{name}".\nThe controls are: {", ".join(CONTROLS)}.')
    return control


def agents_to_control(workspace: Workspace, agent: str | None = None) -> list[str]:
    """The one agent, or else all but those that exist only as another's counterpart."""
    if agent is not None:
        return agents_named(workspace.state, agent)
    return sorted({each.key[0] for each in _setups(workspace) if each.control_for in (None, each.key[0])})


def agents_with_controls(workspace: Workspace) -> set[str]:
    """Those for which some session is marked as the counterpart in a control."""
    return {
        each.control_for if isinstance(each.control_for, str) else each.key[0]
        for each in _setups(workspace)
        if any(design.is_counterpart(each) for design in DESIGNS.values())
    }


def _on_found_pair(workspace: Workspace, control: str, agent: str, setups: Sequence[Setup]) -> ControlResult:
    design = DESIGNS[control]
    pair = find_pair(design, agent, setups)
    if pair is None:
        return ControlResult(
            control, "not_comparable", f"it needs one session with {design.mark}, and one without"
        )
    return _compare(workspace, control, *pair)


def _compare(workspace: Workspace, control: str, subject: Setup, counterpart: Setup) -> ControlResult:
    if refusal := comparisons.why_not_comparable(control, subject, counterpart):
        return refusal
    ours, theirs = (
        _trial(workspace, each, control == comparisons.NEEDS_STATES) for each in (subject, counterpart)
    )
    return comparisons.compare(control, ours, theirs, settings_of(workspace.settings().reflection).controls)


def _setups(workspace: Workspace, sessions: Collection[SessionKey] | None = None) -> list[Setup]:
    return [
        Setup(row) for row in workspace.table(SESSIONS.table).read(sessions=sessions).iter_rows(named=True)
    ]


def _trial(workspace: Workspace, setup: Setup, with_states: bool) -> Trial:
    only, receipts, is_kind = [setup.key], workspace.table(RECEIPTS), pl.col("kind").is_in
    choices = receipts.read(
        ["receipt_sha256", "choice_sha256"], sessions=only, where=is_kind(["forecast", "action"])
    )
    turns = _turns(workspace, only)
    for kind, name in (("forecast", "chosen"), ("action", "done")):
        choice = choices.rename({"receipt_sha256": f"{kind}_sha256", "choice_sha256": name})
        turns = turns.join(choice, on=f"{kind}_sha256", how="left")
    if with_states:
        texts = receipts.read(
            ["receipt_sha256", "canonical"], sessions=only, where=is_kind(["forecast", "afterstate"])
        )
        turns = with_texts(turns, texts, "forecast", "afterstate")
    return Trial(
        setup,
        workspace.table(EPISODES.table).read(sessions=only),
        turns,
        brier_score(workspace.table(CALIBRATION.table).read(sessions=only)),
        frozenset(workspace.table(PATHOLOGIES.table).read(["pathology"], sessions=only)["pathology"]),
    )


def _turns(
    workspace: Workspace, sessions: Sequence[SessionKey], where: pl.Expr | None = None
) -> pl.DataFrame:
    ids = [f"{kind}_sha256" for kind in TURN_KINDS]
    turns = workspace.table(PACKETS.table).read(
        [*TURN_KEY, "observation_integrity", "action_presence", "option_id", *ids],
        sessions=sessions,
        where=where,
    )
    verdicts = ["world_model_verdict", "world_model_basis", "goal_verdict", "goal_basis", "terminal_verdict"]
    for view, columns in (
        (VERDICTS, verdicts),
        (ADAPTATIONS, ["contradicted", "belief_changed", "plan_dropped"]),
        (DECISION_GRAPH, ["complete_attribution", "ranking_key"]),
    ):
        rows = workspace.table(view.table).read([*TURN_KEY, *columns], sessions=sessions)
        turns = turns.join(rows, on=TURN_KEY, how="left")
    return turns
