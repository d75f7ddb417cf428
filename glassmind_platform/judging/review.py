"""One pass over the claims, in the order that makes a folder of results tell the same story as its files."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from glassmind_platform.audit import events as ev
from glassmind_platform.audit.state import State
from glassmind_platform.judging.evidence import Evidence
from glassmind_platform.judging.hearing import judge, judge_missed
from glassmind_platform.judging.settling import in_replay_order
from glassmind_platform.judging.slices import weigh_slices
from glassmind_platform.judging.snapshots import evaluate_unadopted, snapshot_if_due
from glassmind_platform.judging.staleness import expire
from glassmind_platform.receipts.signing import SigningKey


def review(
    state: State, settled: Iterable[ev.EvidenceSettled], evidence: Evidence, now: datetime, key: SigningKey
) -> Iterator[ev.AnyEvent]:
    """Let horizons pass, judge each session, sign what needs no decision, and look for weak slices."""
    yield from judge_missed(state, evidence, now)
    yield from expire(state, now)
    ordered = in_replay_order(state, settled)
    for each, follows in zip(ordered, _next_of_each_version(ordered), strict=True):
        yield from judge(state, each, evidence, follows)
        yield from snapshot_if_due(state, each.agent, evidence, now, key)
    yield from evaluate_unadopted(state, evidence, now)
    for name in state.agent_names():
        yield from snapshot_if_due(state, name, evidence, now, key)
    heard = {(each.agent, each.suite) for each in ordered}
    for claim in state.config.claims:
        agent = state.agent(claim.agent)
        record = agent.records.get(claim.claim_id)
        if record and not record.falsified and (claim.agent, record.terms.suite) in heard:
            yield from weigh_slices(record, agent.timeline(record.terms.suite), evidence)


def _next_of_each_version(ordered: Sequence[ev.EvidenceSettled]) -> list[ev.EvidenceSettled | None]:
    latest: dict[tuple[str, ...], ev.EvidenceSettled] = {}
    following = []
    for each in reversed(ordered):
        version = (each.agent, each.suite, each.profile_sha256, each.eval_digest)
        following.append(latest.get(version))
        latest[version] = each
    return following[::-1]
