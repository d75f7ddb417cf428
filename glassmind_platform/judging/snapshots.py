"""Taking a snapshot: which claims enter the child checkpoint, and what its body holds."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

import msgspec

from glassmind_platform.audit import events as ev
from glassmind_platform.audit.state import AgentState, Checkpoint, ClaimRecord, State
from glassmind_platform.claims.claim import Claim
from glassmind_platform.claims.fixture import chance_of_a_noise_trip
from glassmind_platform.claims.governance import unbound_policy_hash
from glassmind_platform.claims.sequential import Watch
from glassmind_platform.claims.statements import (
    CheckpointBody,
    ClaimStatement,
    hash_of,
    sign_claim,
    sign_failure_mode,
)
from glassmind_platform.judging.candidacy import (
    PASSING_CAUSES,
    Candidacy,
    candidacy,
    evaluate_candidate,
    evaluation_of,
    record_of,
)
from glassmind_platform.judging.evidence import Evidence
from glassmind_platform.judging.readings import Reading
from glassmind_platform.judging.staleness import mark_stale
from glassmind_platform.proof.merkle import root_of_digests
from glassmind_platform.receipts.canonical import digest
from glassmind_platform.receipts.signing import SigningKey


def evaluate_unadopted(state: State, evidence: Evidence, now: datetime) -> Iterator[ev.AnyEvent]:
    """Evaluate again the claims that were never adopted, where more than new evidence has changed that."""
    for claim in state.config.claims:
        agent = state.agent(claim.agent)
        if claim.claim_id not in agent.records:
            shown, found = (
                agent.evaluations.get(claim.claim_id),
                evaluate_candidate(agent, claim, evidence, now),
            )
            if shown is None or msgspec.structs.replace(shown, selfmodel_root=found.selfmodel_root) != found:
                yield found


def snapshot_if_due(
    state: State, name: str, evidence: Evidence, now: datetime, key: SigningKey
) -> Iterator[ev.AnyEvent]:
    """For the claims that need nobody's decision: a first adoption, and the end of a passing doubt."""
    agent = state.agent(name)
    due = [claim for claim in state.claims_of(name) if _may_enter_unasked(agent, claim)]
    if any(candidacy(agent, claim, evidence, now).entry for claim in due):
        yield from snapshot(state, name, evidence, now, key, due)


def snapshot(
    state: State, name: str, evidence: Evidence, now: datetime, key: SigningKey, only: Sequence[Claim] = ()
) -> Iterator[ev.AnyEvent]:
    """Land a child, unless the head is live and nothing has changed. A first checkpoint needs a claim."""
    agent, head = state.agent(name), state.agent(name).newest_checkpoint
    live = [record for record in agent.records.values() if record.state == "live"]
    candidates = [
        (claim, candidacy(agent, claim, evidence, now))
        for claim in only or state.claims_of(name)
        if claim.claim_id not in agent.records or agent.records[claim.claim_id].state != "live"
    ]
    entering = [
        (claim, found, _statement(state, agent, claim, found, evidence))
        for claim, found in candidates
        if found.entry
    ]
    if head is None and not entering:
        return
    entering_hashes = [hash_of(statement) for _, _, statement in entering]
    newest = newest_evidence(
        state, name, (found.reading.lot.position for _, found, _ in entering if found.reading)
    )
    body = _body(
        state, agent, newest, [record.added.claim_hash for record in live] + entering_hashes, evidence
    )
    if head is not None and head.state == "live" and _says_the_same(body, head.body, live):
        return
    lapsed = [record for record in live if head is not None and _ends_with(head, record)]
    for record in lapsed:
        reason = "it lasted until the next checkpoint, and no new evidence came"
        yield mark_stale(agent, record, "horizon", reason, state.size)
    kept = [record.added.claim_hash for record in live if record.state == "live"]
    body = msgspec.structs.replace(body, capability_claims=tuple(sorted(kept + entering_hashes)))
    root = hash_of(body)
    sessions = {each.suite: each.session for each in newest}
    yield ev.SnapshotLanded(agent=name, selfmodel_root=root, body=body, profile_sessions=sessions)
    for claim, found, statement in entering:
        yield from _enter(state, root, claim, found, statement, key)
    for mode in agent.failure_modes:
        if head is None or hash_of(mode) not in head.body.known_failure_modes:
            yield ev.FailureModeAdded(
                agent=name,
                selfmodel_root=root,
                failure_mode_hash=hash_of(mode),
                statement=mode,
                envelope=sign_failure_mode(mode, key),
            )


def newest_evidence(state: State, name: str, entering_on: Iterable[int]) -> list[ev.EvidenceSettled]:
    """Of each claimed suite. `entering_on` holds the positions of the evidence on which claims enter now.

    A run that came before its claim may have been logged as a trial. It counts once a claim rests on it.
    """
    agent = state.agent(name)
    accepted = {*entering_on, *(record.current.position for record in agent.records.values())}
    suites = sorted({claim.suite for claim in state.claims_of(name)})
    return [lot.settled for suite in suites if (lot := agent.timeline(suite).current_given(accepted))]


def verifier_method_root(verdict_rules: str, newest: Sequence[ev.EvidenceSettled]) -> str:
    verifiers = (digest({"suite": each.suite, "verifier_sha256": each.verifier_sha256}) for each in newest)
    return root_of_digests([digest(verdict_rules), *verifiers])


def _statement(
    state: State, agent: AgentState, claim: Claim, found: Candidacy, evidence: Evidence
) -> ClaimStatement:
    if found.entry == "carry":
        return agent.records[claim.claim_id].statement
    reading = found.reading
    assert reading is not None
    assert reading.measurement.value is not None
    return ClaimStatement(
        **msgspec.structs.asdict(claim),
        applied_rule=reading.rule,
        verdict_rules=state.config.verdict_rules,
        eval_digest=reading.lot.eval_digest,
        profile_sha256=reading.lot.profile,
        evidence=reading.measured,
        evidence_through_batch=state.last_batch,
        evidence_digest=evidence.digest(claim.agent, reading.measured),
        measured_value=reading.measurement.value,
        n=reading.measurement.n,
        n_missing=reading.measurement.n_missing,
        measured_at=reading.lot.ended_at,
    )


def _enter(
    state: State, root: str, claim: Claim, found: Candidacy, statement: ClaimStatement, key: SigningKey
) -> Iterator[ev.AnyEvent]:
    agent, reading = state.agents[claim.agent], found.reading
    assert reading is not None
    carried = ev.ClaimCarried(
        agent=agent.name,
        claim_id=claim.claim_id,
        selfmodel_root=root,
        claim_hash=hash_of(statement),
        measurement=reading.measurement,
        evidence_position=reading.lot.position,
        versions=_watched(agent.records.get(claim.claim_id), claim, found, state),
    )
    if found.entry == "carry":
        yield carried
    else:
        yield from _on_fewer_samples(record_of(agent, claim), statement)
        yield ev.ClaimAdded(
            **msgspec.structs.asdict(carried),
            statement=statement,
            envelope=sign_claim(statement, key),
            warning=_noise_warning(claim, reading),
        )
    evaluation = msgspec.structs.replace(
        evaluation_of(agent, claim, reading, found.finding, found.reason, found.versions), is_current=True
    )
    shown = agent.evaluations.get(claim.claim_id)
    if shown is None or (shown.versions, shown.reason) != (evaluation.versions, evaluation.reason):
        yield evaluation


def _on_fewer_samples(record: ClaimRecord | None, new: ClaimStatement) -> Iterator[ev.ClaimWeakened]:
    """An edit lets a suite shrink, which a run of its easy samples alone looks just like."""
    if record and new.applied_rule == "fixture" and (old := record.statement).eval_digest == new.eval_digest:
        before, after = old.n + old.n_missing, new.n + new.n_missing
        if after < before * record.terms.min_coverage:
            change = f"it is now signed on {after:,} samples, where it was on {before:,}"
            yield ev.ClaimWeakened(
                agent=new.agent, claim_id=new.claim_id, is_withdrawn=False, changes=(change,)
            )


def _noise_warning(claim: Claim, reading: Reading) -> str | None:
    chance = chance_of_a_noise_trip(claim, reading.measurement) if reading.rule == "fixture" else 0
    if chance <= claim.alpha:
        return None
    return (
        f"at n = {reading.measurement.n}, sampling noise alone would falsify this claim in about "
        f"{chance:.0%} of runs; widen its tolerance or use more samples"
    )


def _body(
    state: State,
    agent: AgentState,
    newest: Sequence[ev.EvidenceSettled],
    claim_hashes: Sequence[str],
    evidence: Evidence,
) -> CheckpointBody:
    times = [each.ended_at for each in newest] or [
        checkpoint.body.timestamp for checkpoint in agent.checkpoints
    ]
    return CheckpointBody(
        agent=agent.name,
        model_profile_hash=digest(
            {each.suite: evidence.facts(agent.name, each.session).profile for each in newest}
        ),
        verifier_method_root=verifier_method_root(state.config.verdict_rules, newest),
        governance_policy_hash=unbound_policy_hash(state.config.policy),
        chunking_version=state.config.chunking_version,
        capability_claims=tuple(sorted(claim_hashes)),
        known_failure_modes=tuple(sorted(hash_of(mode) for mode in agent.failure_modes)),
        accepted_patch_root=state.patch_root(agent.name, accepted=True),
        rejected_patch_root=state.patch_root(agent.name, accepted=False),
        parent_selfmodel_root=agent.newest_checkpoint.root if agent.newest_checkpoint else None,
        timestamp=max(times),
    )


def _says_the_same(child: CheckpointBody, parent: CheckpointBody, live: Sequence[ClaimRecord]) -> bool:
    """Where several versions are signed, it does not matter which of them was heard last."""
    ignored = ["parent_selfmodel_root", "timestamp"]
    ignored += ["model_profile_hash"] * any(len(record.versions) > 1 for record in live)
    return msgspec.structs.replace(child, **{name: getattr(parent, name) for name in ignored}) == parent


def _may_enter_unasked(agent: AgentState, claim: Claim) -> bool:
    record, shown = agent.records.get(claim.claim_id), agent.evaluations.get(claim.claim_id)
    if record is None:
        return shown is not None and shown.finding == "holds"
    return record.state == "stale" and all(change.cause in PASSING_CAUSES for change in record.changes)


def _watched(
    record: ClaimRecord | None, claim: Claim, found: Candidacy, state: State
) -> tuple[ev.VersionRead, ...]:
    """The bet goes on through checkpoints and edits, unless it has been lost or is about something else."""
    goes_on = (
        record is not None
        and not (record.falsified or record.is_stale_by("shortfall"))
        and claim.asserts_the_same_as(record.terms)
        and claim.limit == record.terms.limit
    )
    kept = record.watches if record and goes_on else {}
    is_stream = found.reading is not None and found.reading.rule == "sequential"
    return tuple(
        msgspec.structs.replace(each, watch=Watch(streak=streak))
        if is_stream and state.lots[each.evidence_position].profile not in kept
        else each
        for each, streak in zip(found.versions, found.streaks, strict=True)
    )


def _ends_with(head: Checkpoint, record: ClaimRecord) -> bool:
    return record.terms.horizon_seconds is None and record.renewed_on.position < head.position
