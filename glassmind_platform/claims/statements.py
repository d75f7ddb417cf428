"""What gets hashed and signed: claim statements, failure modes, and the checkpoint that lists them."""

from datetime import datetime
from typing import Any, Final, Literal

import msgspec

from glassmind_platform.claims.claim import Claim, Rule
from glassmind_platform.claims.measuring import Measurement
from glassmind_platform.proof import dsse
from glassmind_platform.receipts.canonical import digest
from glassmind_platform.receipts.signing import SigningKey

CLAIM_PREDICATE_TYPE: Final = "urn:glassmind:capability-claim:v1"
FAILURE_MODE_PREDICATE_TYPE: Final = "urn:glassmind:failure-mode:v1"


class MeasuredSession(msgspec.Struct, frozen=True):
    session: str
    episodes: tuple[str, ...] | None = None
    """None means all of them."""
    lost: int | msgspec.UnsetType = msgspec.UNSET
    """Receipts lost among them. Each may have been an outcome, and counts as missing."""


class ClaimStatement(Claim, frozen=True, kw_only=True):
    """A declaration with the measurement that supports it, and enough to compute that again."""

    applied_rule: Rule
    verdict_rules: str
    """The version of the rules that turned receipts into values."""
    eval_digest: str
    profile_sha256: str
    evidence: tuple[MeasuredSession, ...]
    evidence_through_batch: int
    """Receipts that came in later batches were not measured."""
    evidence_digest: str
    measured_value: float
    n: int
    n_missing: int
    measured_at: datetime

    @property
    def declaration(self) -> Claim:
        return Claim(**{name: getattr(self, name) for name in Claim.__struct_fields__})

    def agrees_with(self, measured: Measurement) -> bool:
        return (self.measured_value, self.n, self.n_missing) == (
            measured.value,
            measured.n,
            measured.n_missing,
        )


class FailureMode(msgspec.Struct, frozen=True, kw_only=True):
    agent: str
    kind: str
    name: str
    text: str
    claim_hash: str | None
    found_at: datetime
    found_by_position: int
    found_by_sha256: str
    """The position and leaf hash of the audit event that found it."""


class CheckpointBody(msgspec.Struct, frozen=True, kw_only=True):
    schema_version: Literal["selfmodel-v1"] = "selfmodel-v1"
    agent: str
    model_profile_hash: str
    verifier_method_root: str
    governance_policy_hash: str
    """The unbound hash, since the bound one depends on this body."""
    canonicalization_version: Literal["rfc8785"] = "rfc8785"
    chunking_version: str
    capability_claims: tuple[str, ...]
    known_failure_modes: tuple[str, ...]
    accepted_patch_root: str
    rejected_patch_root: str
    parent_selfmodel_root: str | None
    timestamp: datetime


def as_json(value: msgspec.Struct) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(value))
    return fields


def hash_of(value: msgspec.Struct) -> str:
    """A statement's `claim_hash`, or a body's `selfmodel_root`."""
    return digest(as_json(value))


def sign_claim(statement: ClaimStatement, key: SigningKey) -> dsse.Envelope:
    return dsse.attest(
        f"{statement.agent}/{statement.claim_id}", CLAIM_PREDICATE_TYPE, as_json(statement), key
    )


def sign_failure_mode(mode: FailureMode, key: SigningKey) -> dsse.Envelope:
    return dsse.attest(f"{mode.agent}/{mode.name}", FAILURE_MODE_PREDICATE_TYPE, as_json(mode), key)
