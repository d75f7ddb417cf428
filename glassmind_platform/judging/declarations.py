"""What a changed config does to the claims. No edit washes a fall away, and none that asks less is quiet."""

from collections.abc import Iterator, Mapping

import msgspec

from glassmind_platform.audit import events as ev
from glassmind_platform.audit.state import AgentState, ClaimRecord, State
from glassmind_platform.claims.changes import weakenings
from glassmind_platform.claims.claim import (
    JUDGING_RULES,
    TOLERANCE_SHARE,
    Claim,
    default_errors,
    default_tolerance,
)
from glassmind_platform.claims.governance import unbound_policy_hash
from glassmind_platform.judging.candidacy import record_of
from glassmind_platform.judging.staleness import mark_all, mark_stale
from glassmind_platform.receipts.canonical import canonical_json


def use_config(state: State, config: ev.ConfigUsed) -> Iterator[ev.AnyEvent]:
    """Log a config that differs from the last one, and mark what it outdates."""
    previous, declared = state.config, {(claim.agent, claim.claim_id): claim for claim in config.claims}
    if 0 < state.format_version < ev.FORMAT_VERSION:
        signed = (record.terms for agent in state.agents.values() for record in agent.records.values())
        claims = tuple(_upgraded(claim, declared) for claim in signed)
        yield ev.FormatUpgraded(format_version=ev.FORMAT_VERSION, claims=claims)
    if ev.same_event(config, previous):
        return
    yield config
    for agent in state.agents.values():
        if unbound_policy_hash(config.policy) != unbound_policy_hash(previous.policy):
            yield from mark_all(state, agent, "policy", "the governance policy changed")
        if config.verdict_rules != previous.verdict_rules:
            yield from mark_all(state, agent, "verdict_rules", "the platform's verdict rules changed")
        before = {
            each.claim_id: _upgraded(each, declared) for each in previous.claims if each.agent == agent.name
        }
        yield from _follow_edits(state, agent, before)


def _follow_edits(state: State, agent: AgentState, before: dict[str, Claim]) -> Iterator[ev.AnyEvent]:
    declared = {claim.claim_id: claim for claim in state.claims_of(agent.name)}
    changed = [claim for name, claim in declared.items() if claim != before.get(name)]
    subjects = {claim.subject for claim in changed}
    gone = {name: claim for name, claim in before.items() if name not in declared}
    for claim in changed:
        old, heir_of = before.get(claim.claim_id), _forebear(agent, claim, declared)
        if (
            old
            and old.subject != claim.subject
            and claim.claim_id in agent.records
            and old.subject not in subjects
        ):
            yield _weakened(claim, weakenings(old, claim))
        if heir_of:
            was = heir_of.terms.claim_id
            keeps_both = was in declared and record_of(agent, declared[was]) is heir_of
            old = None if keeps_both else before.get(was, heir_of.terms)
            gone.pop(was, None)
            yield ev.ClaimRenamed(
                agent=agent.name,
                claim_id=claim.claim_id,
                was=was,
                claim_hash=heir_of.added.claim_hash,
                keeps_both=keeps_both,
            )
        if record := agent.records.get(claim.claim_id):
            yield from _follow_edit(state, agent, record, old or record.terms, claim)
    for name, claim in gone.items():
        record, shown = agent.records.get(name), agent.evaluations.get(name)
        if record or (shown and shown.measurement and claim.subject not in subjects):
            said = f"it asserted {claim.describe_threshold()} on {claim.suite}"
            yield _weakened(
                claim, [f"{said}, and was {record.state if record else 'unsupported'}"], is_withdrawn=True
            )
        if record and not record.falsified:
            yield mark_stale(agent, record, "withdrawn", "the claim was withdrawn", state.size)


def _follow_edit(
    state: State, agent: AgentState, record: ClaimRecord, old: Claim, new: Claim
) -> Iterator[ev.AnyEvent]:
    if old.subject == new.subject and (changes := weakenings(old, new)):
        yield _weakened(new, changes)
    if old.claim_id != new.claim_id and not record.falsified:
        yield mark_stale(agent, record, "renamed", f"the claim was renamed from {old.claim_id}", state.size)
        old = msgspec.structs.replace(old, claim_id=new.claim_id, claim_text=new.claim_text)
    if old != new and not record.falsified:
        yield mark_stale(agent, record, "edited", "the claim was edited", state.size)


def _forebear(agent: AgentState, claim: Claim, declared: Mapping[str, Claim]) -> ClaimRecord | None:
    """The record whose history a new declaration takes on: one left behind, or a fallen twin."""
    if record_of(agent, claim):
        return None
    held = [record for each in declared.values() if (record := record_of(agent, each))]
    alike = [
        each for each in (*agent.retired, *agent.records.values()) if each.terms.subject == claim.subject
    ]
    left = [each for each in alike if each not in held]
    copied = [each for each in alike if each.falsified and not claim.asks_less_than(each.terms)]

    def likeness(record: ClaimRecord) -> tuple[bool, bool, int]:
        return claim.asserts_the_same_as(record.terms), record.falsified is not None, record.signed_at

    return max(left or copied, key=likeness, default=None)


def _weakened(claim: Claim, changes: list[str], *, is_withdrawn: bool = False) -> ev.ClaimWeakened:
    return ev.ClaimWeakened(
        agent=claim.agent, claim_id=claim.claim_id, is_withdrawn=is_withdrawn, changes=tuple(changes)
    )


def _upgraded(claim: Claim, declared: Mapping[tuple[str, str], Claim]) -> Claim:
    """One of format version 1, with the defaults that its block has now, so that an upgrade is no edit."""
    if claim.judging_rules:
        return claim
    now, (lowest, highest) = declared.get((claim.agent, claim.claim_id)), claim.range
    tolerance = default_tolerance(claim.direction, claim.threshold, claim.range)
    was_default = claim.tolerance == round(TOLERANCE_SHARE * (highest - lowest), 9)
    with_where = f"{claim.claim_text} where {canonical_json(claim.where).decode()}"
    return msgspec.structs.replace(
        claim,
        claim_text=with_where if now and now.claim_text == with_where else claim.claim_text,
        judging_rules=JUDGING_RULES,
        errors=default_errors(claim.metric, claim.direction, claim.range),
        tolerance=tolerance
        if was_default and not (now and now.tolerance == claim.tolerance)
        else claim.tolerance,
    )
