"""Proving what the log decided: lineage, roots, signed statements, and each claim's measurement."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import polars as pl

from glassmind_platform.audit import events as ev
from glassmind_platform.audit.state import State
from glassmind_platform.claims.governance import unbound_policy_hash
from glassmind_platform.claims.statements import hash_of
from glassmind_platform.judging.snapshots import newest_evidence, verifier_method_root
from glassmind_platform.lake.parts import SessionKey, in_sessions
from glassmind_platform.receipts.canonical import digest, load_canonical
from glassmind_platform.turns import VERDICT_RULES_VERSION
from glassmind_platform.verify.failures import ProofError
from glassmind_platform.verify.log_proof import Commit, ProvenLog
from glassmind_platform.verify.measuring import (
    Derived,
    DerivedEvidence,
    derive_sessions,
    digest_as_logged,
    sessions_of,
    why_other_evidence,
    why_other_value,
    why_unsigned,
)
from glassmind_platform.verify.outside import Files, Survey
from glassmind_platform.views.blanking import blanked
from glassmind_platform.views.refresh import groups_of
from glassmind_platform.workspace import Workspace

_SIGNED_WRONGLY = "A holder of the signing key wrote this. Trust nothing that the key has signed."
_CITE_A_CHECKPOINT = (ev.ClaimAdded, ev.ClaimCarried, ev.FailureModeAdded, ev.Falsified, ev.MarkedStale)


@dataclass
class _Moment:
    """What the platform knew when it signed some claims."""

    position: int
    through_batch: int
    config: ev.ConfigUsed
    late_signatures: list[ev.LateSignature]
    claims: list[ev.ClaimAdded] = field(default_factory=list)


def prove_decisions(workspace: Workspace, log: ProvenLog, receipts: Survey) -> list[str]:
    """Returns what could not be computed again, a line each."""
    state, moments = State(), list[_Moment]()
    for commit in log.commits:
        entries = log.state.entries[commit.start : commit.end]
        for entry in entries:
            if cause := _why_wrong(entry, state, log, receipts, commit):
                raise _wrong(entry, cause)
            if isinstance(entry.event, ev.ClaimAdded):
                if not moments or moments[-1].position < commit.start:
                    moments.append(
                        _Moment(entry.position, state.last_batch, state.config, [*state.late_signatures])
                    )
                moments[-1].claims.append(entry.event)
            state.apply(entry)
        _prove_listings(entries, state)
    notes: list[str] = []
    for done, moment in enumerate(moments, start=1):
        notes += _prove_measurements(workspace, log.state, receipts, moment)
        workspace.watcher.progress("Measuring claims", done, len(moments))
    return notes


def _wrong(entry: ev.Entry, cause: str) -> ProofError:
    return ProofError(
        "audit_events", f"event {entry.position} ({ev.event_type(entry.event)}): {cause}", _SIGNED_WRONGLY
    )


def _why_wrong(entry: ev.Entry, state: State, log: ProvenLog, receipts: Survey, commit: Commit) -> str | None:
    event, leaf = entry.event, log.leaves[entry.position]
    if isinstance(event, ev.EvidenceAdmitted) and event.batch <= state.last_batch:
        return "it admits a batch out of order"
    if isinstance(event, ev.SnapshotLanded):
        if digest_as_logged(leaf, "body") != event.selfmodel_root:
            return "its selfmodel_root is not the digest of its body"
        entering_on = (
            each.evidence_position
            for each in (later.event for later in log.state.entries[entry.position : commit.end])
            if isinstance(each, ev.ClaimAdded | ev.ClaimCarried)
            and each.selfmodel_root == event.selfmodel_root
        )
        newest = newest_evidence(state, event.agent, entering_on)
        if event.profile_sessions != {each.suite: each.session for each in newest}:
            return "its profile_sessions are not the newest evidence of its suites"
        return _why_other_body(event, newest, state, log.state, receipts)
    if isinstance(event, _CITE_A_CHECKPOINT):
        checkpoint = state.agent(event.agent).newest_checkpoint
        if checkpoint is None or checkpoint.root != event.selfmodel_root:
            return "it cites another checkpoint than the agent's newest"
    if isinstance(event, ev.ClaimAdded) and event.statement.evidence_through_batch != state.last_batch:
        return "its evidence_through_batch leaves out evidence that had come"
    if isinstance(event, ev.ClaimAdded) and event.statement.verdict_rules != state.config.verdict_rules:
        return "its verdict_rules are not those that were in use"
    if isinstance(event, ev.ClaimAdded | ev.FailureModeAdded):
        return why_unsigned(event, leaf, [commit.signer])
    return None


def _why_other_body(
    event: ev.SnapshotLanded,
    newest: Sequence[ev.EvidenceSettled],
    state: State,
    final: State,
    receipts: Survey,
) -> str | None:
    agent, config = state.agent(event.agent), state.config
    expected = {
        "agent": event.agent,
        "parent_selfmodel_root": agent.newest_checkpoint.root if agent.newest_checkpoint else None,
        "governance_policy_hash": unbound_policy_hash(config.policy),
        "chunking_version": config.chunking_version,
        "accepted_patch_root": state.patch_root(event.agent, accepted=True),
        "rejected_patch_root": state.patch_root(event.agent, accepted=False),
        "verifier_method_root": verifier_method_root(config.verdict_rules, newest),
        "known_failure_modes": tuple(sorted(hash_of(mode) for mode in agent.failure_modes)),
    }
    keys = [(each.agent, each.session) for each in newest]
    is_opening = (pl.col("kind") == "session_open") & (pl.col("batch") <= state.last_batch)
    openings = receipts.files_of(keys).read(where=is_opening & in_sessions(keys)).sort("receipt_sha256")
    if not any(receipt_id in final.erased for receipt_id in openings["receipt_sha256"]):
        texts = dict(openings.select("session", "canonical").reverse().rows())
        profiles = {
            each.suite: load_canonical(texts[each.session])["body"]["profile"]
            if each.session in texts
            else None
            for each in newest
        }
        expected["model_profile_hash"] = digest(profiles)
    differing = [name for name, value in expected.items() if getattr(event.body, name) != value]
    return f"its {differing[0]} does not follow from what came before" if differing else None


def _prove_listings(entries: Sequence[ev.Entry], state: State) -> None:
    """A checkpoint's claims are signed after it, in the same commit."""
    for entry in entries:
        event = entry.event
        if isinstance(event, ev.SnapshotLanded):
            signed = {each.claim_hash for each in state.events_of(ev.ClaimAdded) if each.agent == event.agent}
            if not signed.issuperset(event.body.capability_claims):
                raise _wrong(entry, "it lists a claim that was never signed")
        elif isinstance(event, ev.ClaimAdded | ev.ClaimCarried):
            bodies = {each.root: each.body for each in state.agent(event.agent).checkpoints}
            if event.claim_hash not in bodies[event.selfmodel_root].capability_claims:
                raise _wrong(entry, "its checkpoint does not list the claim")


def _prove_measurements(
    workspace: Workspace, state: State, receipts: Survey, moment: _Moment
) -> Iterator[str]:
    wanted = dict.fromkeys(key for event in moment.claims for key in sessions_of(event.statement))
    evidence = DerivedEvidence(state.erasures)
    tasks = (
        (receipts.files_of(group), group, moment, list(state.erased))
        for group in groups_of(state, [key for key in wanted if key in state.sessions])
    )
    for derived in workspace.workers.map(_derive, tasks):
        evidence.sessions |= derived
    for event in moment.claims:
        name, statement = f"claim {event.agent}/{event.claim_id} ({event.claim_hash[:12]})", event.statement
        cause = why_other_evidence(statement, evidence)
        if cause is None and (cause := why_other_value(statement, evidence)):
            excuse = _why_beyond_recall(state, moment, sessions_of(statement))
            if excuse:
                yield f"The value of {name} cannot be computed again: {excuse}."
                continue
        if cause:
            raise ProofError("audit_events", f"{name}: {cause}", _SIGNED_WRONGLY)
        if any(key in state.erasures for key in sessions_of(statement)):
            yield f"The value of {name} rests in part on numbers that were logged when receipts were erased."


def _derive(task: tuple[Files, list[SessionKey], _Moment, list[str]]) -> dict[SessionKey, Derived]:
    files, sessions, moment, erased = task
    rows = files.read(where=in_sessions(sessions) & (pl.col("batch") <= moment.through_batch))
    return derive_sessions(blanked(rows, erased), moment.config, moment.late_signatures)


def _why_beyond_recall(state: State, moment: _Moment, sessions: Sequence[SessionKey]) -> str | None:
    if moment.config.verdict_rules != VERDICT_RULES_VERSION:
        return f"it was measured under {moment.config.verdict_rules}"
    grown: set[SessionKey] = set()
    for entry in state.entries[moment.position :]:
        event = entry.event
        if isinstance(event, ev.EvidenceAdmitted):
            grown |= {(each.agent, each.session) for each in event.sessions}
        elif isinstance(event, ev.SignaturesAdmitted):
            grown |= {(each.agent, each.session) for each in event.signatures}
        elif isinstance(event, ev.ReceiptsErased) and (event.agent, event.session) in grown & {*sessions}:
            return f"session {event.session} grew after the claim was signed, and was then erased in part"
    return None
