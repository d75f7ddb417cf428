"""Judging and snapshots. Each hands the lake's evidence to a rule, and commits what the rule yields."""

from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

import msgspec

from glassmind_platform.audit import events as ev
from glassmind_platform.audit.state import State, agents_named
from glassmind_platform.extending import offered
from glassmind_platform.judging import review, settling, snapshots
from glassmind_platform.lake.parts import SessionKey
from glassmind_platform.review.evidence import LakeEvidence
from glassmind_platform.views.evidence import MEASUREMENTS
from glassmind_platform.views.inputs import SessionView
from glassmind_platform.views.refresh import refresh
from glassmind_platform.workspace import Workspace, as_writer


class Finder(NamedTuple):
    """What an extension brings in order to name failure modes."""

    reads: SessionView
    find: Callable[[Workspace], Iterable[ev.FailureModeFound]]


def views_judged() -> list[SessionView]:
    return [MEASUREMENTS, *(finder.reads for finder in offered("finders"))]


@as_writer
def review_claims(workspace: Workspace, history: Collection[SessionKey] = ()) -> list[ev.Entry]:
    """Judge what has settled, let horizons pass, and adopt the claims that can be for the first time.

    `history` names the sessions that were given as the past.
    """
    workspace.log_config()
    # The plan has done this already, unless a writer on another machine has committed since.
    for view in dict.fromkeys(each for last in views_judged() for each in last.with_upstream()):
        refresh(workspace, view)
    state, evidence, now = workspace.state, LakeEvidence(workspace), workspace.clock()

    def events() -> Iterator[ev.AnyEvent]:
        settled = newly_settled(state, evidence, now, history)
        yield from review.review(state, settled, evidence, now, workspace.key)
        for finder in offered("finders"):
            yield from finder.find(workspace)
        if state.touched_after(state.reviewed_through):
            yield ev.EvidenceReviewed(through_position=state.size - 1)

    return workspace.decide(events(), now)


@as_writer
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
