"""One pass over the claims, in the order that makes a folder of results tell the same story as its files."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from glassmind_platform.proof.signing import SigningKey
from glassmind_platform.selfmodel import events as ev
from glassmind_platform.selfmodel.judging import judge, judge_missed
from glassmind_platform.selfmodel.readings import Evidence
from glassmind_platform.selfmodel.settling import in_replay_order
from glassmind_platform.selfmodel.snapshots import evaluate_unadopted, has_first_adoption, snapshot
from glassmind_platform.selfmodel.staleness import expire
from glassmind_platform.selfmodel.state import State


def review(
    state: State, settled: Iterable[ev.EvidenceSettled], evidence: Evidence, now: datetime, key: SigningKey
) -> Iterator[ev.AnyEvent]:
    """Let horizons pass, then judge each session. A claim's first adoption takes a snapshot by itself."""
    yield from judge_missed(state, evidence, now)
    yield from expire(state, now)
    for each in in_replay_order(state, settled):
        yield from judge(state, each, evidence)
        if has_first_adoption(state, each.agent, evidence, now):
            yield from snapshot(state, each.agent, evidence, now, key)
    yield from evaluate_unadopted(state, evidence, now)
    for name in state.agent_names():
        if has_first_adoption(state, name, evidence, now):
            yield from snapshot(state, name, evidence, now, key)
