"""What newly settled evidence does to the claims: renew, mark stale, falsify, or nothing."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

import msgspec

from glassmind_platform.selfmodel import events as ev
from glassmind_platform.selfmodel.candidacy import evaluate_candidate, evaluation_of, size_at_adoption
from glassmind_platform.selfmodel.claims import DEFAULT_MIN_N, Claim
from glassmind_platform.selfmodel.readings import (
    Cutoff,
    Evidence,
    Reading,
    assess,
    read_run,
    read_window,
    rule_for,
    run_breaks,
)
from glassmind_platform.selfmodel.sequential import Wealth, bet_against
from glassmind_platform.selfmodel.staleness import mark_stale, standing_records
from glassmind_platform.selfmodel.state import AgentState, ClaimRecord, State
from glassmind_platform.selfmodel.timeline import Step, Timeline

_EVAL_CHANGED = "the suite's definition or verifier changed, so the claim must be adopted anew"


def judge(state: State, settled: ev.EvidenceSettled, evidence: Evidence) -> Iterator[ev.AnyEvent]:
    """Log settled evidence, and judge the claims on its suite as if it had come alone."""
    position = state.size
    replaced = state.agent(settled.agent).timeline(settled.suite).current
    yield msgspec.structs.replace(settled, is_trial=_is_trial(state, Step(position, settled), evidence))
    agent, step = state.agents[settled.agent], state.steps[position]
    for claim in state.claims_of(agent.name):
        record = agent.records.get(claim.claim_id)
        if record is not None and record.state != "falsified" and record.statement.suite == settled.suite:
            yield from _judge_adopted(agent, record, step, evidence)
        elif claim.suite == settled.suite and _concerns(claim, rule_for(claim, step), step, evidence):
            yield evaluate_candidate(agent, claim, evidence, settled.arrived_at)
    is_current = agent.timeline(settled.suite).current is step
    if replaced and is_current and replaced.settled.profile_sha256 != settled.profile_sha256:
        yield from _outdate_profile(agent, replaced.settled.profile_sha256, step)
    if replaced and is_current and replaced.settled.eval_digest != settled.eval_digest:
        yield from _outdate_eval(agent, step)


def judge_missed(state: State, evidence: Evidence, now: datetime) -> Iterator[ev.AnyEvent]:
    """A claim that is declared again meets what came meanwhile, so a withdrawal dodges no failure."""
    for claim in state.config.claims:
        agent = state.agent(claim.agent)
        record = agent.records.get(claim.claim_id)
        if record is None or record.state == "falsified":
            continue
        signed = record.statement
        for step in [*record.missed]:
            if not _concerns(signed.declaration, signed.applied_rule, step, evidence):
                continue
            if record.falsified:
                yield evaluate_candidate(agent, claim, evidence, now)
                break
            yield from _judge_adopted(agent, record, step, evidence)


def _judge_adopted(
    agent: AgentState, record: ClaimRecord, step: Step, evidence: Evidence
) -> Iterator[ev.AnyEvent]:
    """Evidence is held against the statement that was signed, whatever has been edited since."""
    claim = record.statement.declaration
    reading = _read_step(agent, record, step, evidence)
    if reading is None:
        yield from _notice_spoiling(agent, record, step, evidence)
        return
    finding, reason = assess(claim, reading)
    evaluation = evaluation_of(agent, claim, reading, finding, reason)
    if reading.is_trial:
        yield evaluation
        return
    if step.is_older_than(record.adopted_on):
        reason = "this evidence is older than the claim, so it decides nothing"
        yield msgspec.structs.replace(evaluation, finding="older", reason=reason)
        return
    previous = record.current.settled
    is_current = not step.is_older_than(record.current)
    evaluation = msgspec.structs.replace(evaluation, is_current=is_current)
    if step.settled.eval_digest != record.statement.eval_digest:
        yield msgspec.structs.replace(evaluation, finding="other_eval", reason=f"on a changed eval, {reason}")
        if is_current and not record.is_stale_by("eval"):
            yield mark_stale(agent, record, "eval", _EVAL_CHANGED, step.position, reading.measurement)
        return
    wealth, falsified = _apply_rule(agent, record, reading, evidence)
    if falsified:
        yield msgspec.structs.replace(evaluation, finding="falsified", reason=falsified.reason, wealth=wealth)
        yield falsified
        return
    renews = is_current and finding in ("holds", "within_tolerance")
    yield msgspec.structs.replace(evaluation, renews=renews, wealth=wealth)
    if (
        is_current
        and step.settled.profile_sha256 != previous.profile_sha256
        and not record.is_stale_by("profile")
    ):
        reason = f"the profile changed on {step.settled.suite}"
        yield mark_stale(agent, record, "profile", reason, step.position, reading.measurement)


def _notice_spoiling(
    agent: AgentState, record: ClaimRecord, step: Step, evidence: Evidence
) -> Iterator[ev.AnyEvent]:
    """Late receipts can put the evidence that a claim rests on into conflict. That must be loud."""
    claim, shown = record.statement.declaration, agent.evaluations[record.added.claim_id]
    if step.settled.session != record.current.settled.session or shown.finding == "thin":
        return
    reading = _read_step(agent, record, record.current, evidence)
    if reading is not None and reading.thin:
        evaluation = evaluation_of(agent, claim, reading, *assess(claim, reading))
        yield msgspec.structs.replace(evaluation, is_current=True)


def _read_step(agent: AgentState, record: ClaimRecord, step: Step, evidence: Evidence) -> Reading | None:
    claim, rule = record.statement.declaration, record.statement.applied_rule
    if not _concerns(claim, rule, step, evidence):
        return None
    if rule == "fixture":
        return read_run(claim, step, evidence, size_at_adoption(record).get(step.settled.eval_digest, 0))
    timeline = agent.timeline(claim.suite)
    if timeline.steps[-1] is not step:
        timeline = Timeline(timeline.steps[: timeline.steps.index(step) + 1])
    window = read_window(claim, timeline, evidence, Cutoff())
    if window is None or window.thin:
        return window
    # Older episodes may fill the window, but only good new ones can renew the claim.
    flaw = evidence.facts(claim.agent, step.settled.session).flaw
    if not flaw and all(value is None for value in _values(claim, step, evidence)):
        flaw = f'none of the new episodes has a usable "{claim.metric}"'
    return replace(window, thin=flaw)


def _apply_rule(
    agent: AgentState, record: ClaimRecord, reading: Reading, evidence: Evidence
) -> tuple[Wealth | None, ev.Falsified | None]:
    claim, step = record.statement.declaration, reading.step
    wealth, spent = None, len(step.settled.episodes)
    if reading.rule == "fixture":
        if not run_breaks(claim, reading, evidence, record.statement.n + record.statement.n_missing):
            return None, None
        reason = assess(claim, replace(reading, thin=None))[1]
        if reading.thin:
            reason += ", even with every missing unit at its best"
    else:
        wealth, index = bet_against(claim, record.wealth, _values(claim, step, evidence))
        if index is None:
            return wealth, None
        spent = index + 1
        reason = _explain_lost_bet(claim, step.settled.episodes[index], step.settled.session)
    return wealth, ev.Falsified(
        agent=agent.name,
        claim_id=claim.claim_id,
        selfmodel_root=agent.checkpoints[-1].root,
        claim_hash=record.added.claim_hash,
        reason=reason,
        measurement=reading.measurement,
        evidence_position=step.position,
        episodes_spent=spent,
    )


def _explain_lost_bet(claim: Claim, episode: str, session: str) -> str:
    place = f"episode {episode} of {session}"
    if claim.scaled(claim.limit) == 1:
        return f"{claim.metric} is not {claim.limit:g} in {place}, and the claim allows no exception"
    side = "below" if claim.direction == "at_least" else "above"
    fall = f"{claim.metric} runs {side} {claim.limit:g}, the limit of its tolerance"
    return f"{fall}, by more than chance explains (clear by {place})"


def _values(claim: Claim, step: Step, evidence: Evidence) -> list[float | None]:
    units = evidence.units(claim, step.settled.session)
    return [units[name].value if name in units else None for name in step.settled.episodes]


def _concerns(claim: Claim, rule: str, step: Step, evidence: Evidence) -> bool:
    units = evidence.units(claim, step.settled.session)
    if rule == "fixture":
        return step.settled.closes_run and bool(units or not claim.where)
    return any(name in units for name in step.settled.episodes)


def _is_trial(state: State, step: Step, evidence: Evidence) -> bool:
    """Whether the evidence is too small for every claim that it concerns."""
    settled, agent = step.settled, state.agent(step.settled.agent)
    trials = []
    for claim in state.claims_of(agent.name):
        if claim.suite == settled.suite and rule_for(claim, step) == "fixture":
            size = size_at_adoption(agent.records.get(claim.claim_id), claim).get(settled.eval_digest, 0)
            run = read_run(claim, step, evidence, size)
            trials += [run.is_trial] if run else [True] * (not settled.closes_run)
        elif claim.suite == settled.suite:
            trials.append(not settled.episodes)
    if trials:
        return all(trials)
    if not settled.imported:
        return not settled.episodes
    return not settled.closes_run or evidence.facts(settled.agent, settled.session).units < DEFAULT_MIN_N


def _outdate_profile(agent: AgentState, replaced: str, step: Step) -> Iterator[ev.AnyEvent]:
    """The agent has moved on, so claims whose evidence bears the old profile speak of an agent that was."""
    for _, record in standing_records(agent):
        is_marked = any(
            change.cause == "profile" and change.since_position > record.current.position
            for change in record.changes
        )
        if record.current.settled.profile_sha256 == replaced and not is_marked:
            reason = f"the agent's profile changed, as first seen on {step.settled.suite}"
            yield mark_stale(agent, record, "profile", reason, step.position)


def _outdate_eval(agent: AgentState, step: Step) -> Iterator[ev.AnyEvent]:
    """The suite's other claims too, whose `where` passed over the session that shows the new eval."""
    for _, record in standing_records(agent):
        statement = record.statement
        is_outdated = (
            statement.suite == step.settled.suite and statement.eval_digest != step.settled.eval_digest
        )
        if is_outdated and not record.is_stale_by("eval"):
            yield mark_stale(agent, record, "eval", _EVAL_CHANGED, step.position)
