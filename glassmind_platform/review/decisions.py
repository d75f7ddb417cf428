"""The steps that decide. Each hands the lake's evidence to a rule, and commits what the rule yields."""

from collections.abc import Collection, Iterator
from datetime import datetime

import msgspec

from glassmind_platform.audit import events as ev
from glassmind_platform.audit.state import State, agents_named
from glassmind_platform.extensions.diagnostics.queries.pathologies import recurring_pathologies
from glassmind_platform.extensions.diagnostics.views import PATHOLOGIES
from glassmind_platform.judging import declarations, review, settling, snapshots
from glassmind_platform.lake.parts import SessionKey
from glassmind_platform.review.evidence import LakeEvidence
from glassmind_platform.views.evidence import EPISODES
from glassmind_platform.views.refresh import refresh
from glassmind_platform.workspace import Workspace, step


@step
def use_current_config(workspace: Workspace) -> list[ev.Entry]:
    return workspace.decide(declarations.use_config(workspace.state, workspace.settings()))


@step
def review_claims(workspace: Workspace, history: Collection[SessionKey] = ()) -> list[ev.Entry]:
    """Judge what has settled, let horizons pass, and adopt the claims that can be for the first time.

    `history` names the sessions that were given as the past.
    """
    use_current_config(workspace)
    refresh(workspace, EPISODES)
    refresh(workspace, PATHOLOGIES)
    state, evidence, now = workspace.state, LakeEvidence(workspace), workspace.clock()

    def events() -> Iterator[ev.AnyEvent]:
        settled = newly_settled(state, evidence, now, history)
        yield from review.review(state, settled, evidence, now, workspace.key)
        yield from recurring_pathologies(workspace)
        if state.touched_after(state.reviewed_through):
            yield ev.EvidenceReviewed(through_position=state.size - 1)

    return workspace.decide(events(), now)


@step
def take_snapshots(
    workspace: Workspace, agent: str | None = None, history: Collection[SessionKey] = ()
) -> list[ev.Entry]:
    """Of one agent, or of all. Evidence is reviewed first, so that no claim is carried past its failure."""
    reviewed = review_claims(workspace, history)
    state, evidence, now = workspace.state, LakeEvidence(workspace), workspace.clock()
    names = agents_named(state, agent)
    events = (
        event for name in names for event in snapshots.snapshot(state, name, evidence, now, workspace.key)
    )
    return reviewed + workspace.decide(events, now)


def newly_settled(
    state: State, evidence: LakeEvidence, now: datetime, history: Collection[SessionKey] = ()
) -> list[ev.EvidenceSettled]:
    pending = [key for key, progress in state.sessions.items() if not progress.is_done]
    evidence.load(pending)
    settled = ((key, settling.settle(state, key, evidence, now)) for key in pending)
    return [msgspec.structs.replace(each, is_history=key in history) for key, each in settled if each]
