"""When claims go stale through no fault of their evidence: the agent, the eval or the clock has moved on."""

from collections.abc import Iterator
from datetime import datetime
from typing import Final

import msgspec

from glassmind_platform.audit import events as ev
from glassmind_platform.audit.lot import Lot
from glassmind_platform.audit.state import AgentState, ClaimRecord, State
from glassmind_platform.audit.timeline import Timeline
from glassmind_platform.claims.measuring import Measurement

EVAL_CHANGED: Final = "the suite's definition or verifier changed, so the claim must be adopted anew"


def outdate(agent: AgentState, timeline: Timeline, replaced: Lot, lot: Lot) -> Iterator[ev.AnyEvent]:
    """The claims that a lot does not concern, where it shows that the agent or the eval has moved on."""
    suite = lot.suite
    earlier = (each for each in timeline.lots if each != lot and not each.is_trial)
    is_new_version = lot.profile != replaced.profile and all(each.profile != lot.profile for each in earlier)
    for _, record in standing_records(agent):
        is_marked = any(
            change.cause == "profile" and change.since_position > record.current.position
            for change in record.changes
        )
        is_left_behind = record.current.profile == replaced.profile and lot.profile not in record.versions
        if is_new_version and is_left_behind and not is_marked:
            reason = f"the agent's profile changed, as first seen on {suite}"
            marked = mark_stale(agent, record, "profile", reason, lot.position)
            yield msgspec.structs.replace(marked, evidence_position=lot.position)
        evals = {record.statement.eval_digest, replaced.eval_digest}
        if record.terms.suite == suite and lot.eval_digest not in evals and not record.is_stale_by("eval"):
            yield mark_stale(agent, record, "eval", EVAL_CHANGED, lot.position)


def decide_patch(state: State, patch: ev.PatchDecided) -> Iterator[ev.AnyEvent]:
    """Enter a decision in the ledger, unless it repeats the one that stands."""
    names = state.agent_names() if patch.agent is None else [patch.agent]
    decided = [each for each in state.patches if each.patch_sha256 == patch.patch_sha256]
    concerned = [each for each in decided if patch.agent is None or each.agent in (None, patch.agent)]
    if concerned and concerned[-1].agent in (None, patch.agent) and concerned[-1].accepted == patch.accepted:
        return
    before = {name: state.patch_root(name, accepted=True) for name in names}
    yield patch
    for name in names:
        if state.patch_root(name, accepted=True) != before[name]:
            yield from mark_all(state, state.agent(name), "patches", "the accepted patches changed")


def lose_history(state: State, lost: ev.HistoryLost) -> Iterator[ev.AnyEvent]:
    """An older copy of the lake makes no claim live again."""
    if lost in state.events_of(ev.HistoryLost):
        return
    yield lost
    for name, claim_id, standing in lost.not_live:
        agent = state.agent(name)
        if (record := agent.records.get(claim_id)) and not record.falsified:
            reason = (
                f"it was {standing} on {lost.signed_at:%Y-%m-%d %H:%M:%S} UTC, "
                "and the lake has since been replaced by an older copy"
            )
            yield mark_stale(agent, record, "rollback", reason, state.size)


def expire(state: State, now: datetime) -> Iterator[ev.AnyEvent]:
    for agent in state.agents.values():
        for _, record in standing_records(agent):
            is_overdue = record.expires_at is not None and now >= record.expires_at
            is_marked = any(
                change.cause == "horizon" and change.since_position > record.renewed_on.position
                for change in record.changes
            )
            if is_overdue and not is_marked and not record.is_stale_by("withdrawn"):
                reason = f"its horizon of {record.terms.validity_horizon} passed without new evidence"
                yield mark_stale(agent, record, "horizon", reason, state.size)


def standing_records(agent: AgentState) -> list[tuple[str, ClaimRecord]]:
    return [(claim_id, record) for claim_id, record in agent.records.items() if record.state != "falsified"]


def mark_stale(
    agent: AgentState,
    record: ClaimRecord,
    cause: ev.StaleCause,
    reason: str,
    since_position: int,
    measurement: Measurement | None = None,
) -> ev.MarkedStale:
    return ev.MarkedStale(
        agent=agent.name,
        claim_id=record.terms.claim_id,
        selfmodel_root=agent.checkpoints[-1].root,
        claim_hash=record.added.claim_hash,
        cause=cause,
        reason=reason,
        since_position=since_position,
        measurement=measurement,
    )


def mark_all(state: State, agent: AgentState, cause: ev.StaleCause, reason: str) -> Iterator[ev.AnyEvent]:
    for _, record in standing_records(agent):
        yield mark_stale(agent, record, cause, reason, state.size)
    if agent.newest_checkpoint is not None and agent.newest_checkpoint.state == "live":
        yield ev.MarkedStale(
            agent=agent.name,
            claim_id=None,
            selfmodel_root=agent.newest_checkpoint.root,
            claim_hash=None,
            cause=cause,
            reason=reason,
            since_position=state.size,
        )
