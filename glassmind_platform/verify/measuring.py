"""Proving a signed statement, and measuring a claim again from receipts alone.

It serves a lake and a bundle alike. No files, no clock.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from glassmind_platform.audit import events as ev
from glassmind_platform.claims.claim import Claim
from glassmind_platform.claims.measuring import Unit, measure
from glassmind_platform.claims.statements import (
    CLAIM_PREDICATE_TYPE,
    FAILURE_MODE_PREDICATE_TYPE,
    ClaimStatement,
    MeasuredSession,
)
from glassmind_platform.judging.evidence import SessionFacts, measured_units
from glassmind_platform.lake.parts import SessionKey
from glassmind_platform.lake.schema import RECEIPTS
from glassmind_platform.proof import dsse
from glassmind_platform.receipts.canonical import digest, load_canonical
from glassmind_platform.receipts.signing import SignatureError
from glassmind_platform.review.evidence import DIGEST_COLUMNS, evidence_digest, facts_of, units_of
from glassmind_platform.rows import SESSION_KEY
from glassmind_platform.text import figure
from glassmind_platform.views.evidence import EPISODES, SESSIONS
from glassmind_platform.views.inputs import MemoryInputs, derive_in_memory


def digest_as_logged(leaf: bytes, field: str) -> str | None:
    """From the leaf's own bytes, since a later release may give the struct further fields."""
    try:
        return digest(load_canonical(leaf)["event"][field])
    except (ValueError, OverflowError, RecursionError):
        return None


def signed_digest(envelope: dsse.Envelope, predicate_type: str, keys: Collection[str]) -> str:
    """Of the statement in an envelope. Raises `SignatureError`, whatever a trusted key put there."""
    return digest(dsse.attested_predicate(envelope, predicate_type, keys))


def why_unsigned(
    event: ev.ClaimAdded | ev.FailureModeAdded, leaf: bytes, keys: Collection[str]
) -> str | None:
    """Why the event's hash, statement and envelope are not one thing signed by one of the keys, or None."""
    if isinstance(event, ev.ClaimAdded):
        stated_hash, predicate_type = event.claim_hash, CLAIM_PREDICATE_TYPE
        if event.claim_id != event.statement.claim_id or not event.statement.agrees_with(event.measurement):
            return "its statement is of another claim or measurement"
    else:
        stated_hash, predicate_type = event.failure_mode_hash, FAILURE_MODE_PREDICATE_TYPE
    if event.agent != event.statement.agent or digest_as_logged(leaf, "statement") != stated_hash:
        return "its hash is not the digest of its statement"
    try:
        signed = signed_digest(event.envelope, predicate_type, keys)
    except SignatureError as error:
        return str(error)
    return None if signed == stated_hash else "its envelope holds another statement"


@dataclass(frozen=True)
class Derived:
    """All that claims need of one session."""

    session: dict[str, Any]
    episodes: pl.DataFrame
    receipt_ids: pl.DataFrame


def derive_sessions(
    receipts: pl.DataFrame, config: ev.ConfigUsed, late_signatures: Sequence[ev.LateSignature]
) -> dict[SessionKey, Derived]:
    inputs = MemoryInputs(config, late_signatures, {RECEIPTS.name: receipts})
    episodes = derive_in_memory(EPISODES, inputs).sort("position")
    by_session = episodes.partition_by(SESSION_KEY, as_dict=True)
    ids = receipts.select("agent", *DIGEST_COLUMNS).partition_by(SESSION_KEY, as_dict=True)
    return {
        (key := (row["agent"], row["session"])): Derived(row, by_session.get(key, episodes.clear()), ids[key])
        for row in derive_in_memory(SESSIONS, inputs).iter_rows(named=True)
    }


@dataclass
class DerivedEvidence:
    erasures: Mapping[SessionKey, Sequence[ev.ReceiptsErased]]
    sessions: dict[SessionKey, Derived] = field(default_factory=dict)

    def facts(self, agent: str, session: str) -> SessionFacts:
        derived = self.sessions[agent, session]
        return facts_of(derived.session, derived.episodes, self.erasures.get((agent, session), ()))

    def units(self, claim: Claim, session: str) -> Mapping[str, Unit]:
        key = (claim.agent, session)
        derived = self.sessions[key]
        return units_of(claim, derived.session, derived.episodes, self.erasures.get(key, ()))

    def digest(self, agent: str, measured: Sequence[MeasuredSession]) -> str:
        ids = pl.concat(self.sessions[agent, each.session].receipt_ids for each in measured)
        return evidence_digest(ids, measured)


def sessions_of(statement: ClaimStatement) -> list[SessionKey]:
    return [(statement.agent, each.session) for each in statement.evidence]


def why_other_evidence(statement: ClaimStatement, evidence: DerivedEvidence) -> str | None:
    """Why these are not the receipts that the statement was signed on, or None."""
    if not statement.evidence:
        return "it names no evidence"
    names = [
        [each.session for each in statement.evidence],
        *(each.episodes or () for each in statement.evidence),
    ]
    if any(len(set(each)) < len(each) for each in names):
        return "it counts a session or an episode twice"
    for key in sessions_of(statement):
        if key not in evidence.sessions:
            return f"its session {key[1][:80]} has no receipts"
        row = evidence.sessions[key].session
        # Rival openings make a session's episodes missing, whichever of them the row shows.
        if row["opening_conflicts"] or _lost_an_opening(key, evidence):
            continue
        for name in ("suite", "eval_digest", "profile_sha256"):
            if row[name] != getattr(statement, name):
                return f"its {name} is not that of session {key[1][:80]}"
    if evidence.digest(statement.agent, statement.evidence) != statement.evidence_digest:
        return "its evidence_digest is not that of the receipts"
    return None


def why_other_value(statement: ClaimStatement, evidence: DerivedEvidence) -> str | None:
    claim = statement.declaration
    try:
        units = measured_units(claim, statement.applied_rule, statement.evidence, evidence)
        found = measure(units, claim.range)
    except (ArithmeticError, ValueError):
        return "its range or its numbers allow no measurement"
    if not statement.agrees_with(found):
        return (
            f"it says {figure(statement.measured_value)} (n = {statement.n}, {statement.n_missing} missing), "
            f"and the receipts give {figure(found.value)} (n = {found.n}, {found.n_missing} missing)"
        )
    return None if claim.tolerates(statement.measured_value) else "its own value breaks it"


def _lost_an_opening(key: SessionKey, evidence: DerivedEvidence) -> bool:
    openings = evidence.sessions[key].receipt_ids.filter(kind="session_open")["receipt_sha256"]
    return any(name in each.receipts for each in evidence.erasures.get(key, ()) for name in openings)
