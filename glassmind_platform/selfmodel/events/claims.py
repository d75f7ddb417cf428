"""Events about claims and checkpoints."""

from typing import Any, Literal

import msgspec

from glassmind_platform.proof.dsse import Envelope
from glassmind_platform.selfmodel.claims import Claim, Rule
from glassmind_platform.selfmodel.events.base import Event
from glassmind_platform.selfmodel.measuring import Measurement
from glassmind_platform.selfmodel.sequential import Wealth
from glassmind_platform.selfmodel.statements import CheckpointBody, ClaimStatement, FailureMode

StaleCause = Literal[
    "profile", "verdict_rules", "patches", "policy", "eval", "horizon", "edited", "withdrawn"
]
Finding = Literal[
    "holds",  # Meets the threshold.
    "within_tolerance",
    "falls_short",  # Beyond the tolerance, and not falsified.
    "falsified",
    "too_soon",  # Meets the threshold, on too little to undo a falsification.
    "thin",
    "other_eval",
    "older",
    "expired",
    "no_evidence",
]


class ConfigUsed(Event, frozen=True, kw_only=True, tag="config_used"):
    """The settings that decisions and views depend on. Commands and alert targets stay out of the log."""

    claims: tuple[Claim, ...] = ()
    policy: Any = msgspec.field(default_factory=dict)
    selfmodel_binding: bool = False
    chunking_version: str = "not_applicable"
    verdict_rules: str = ""
    settle_seconds: float = 86_400
    trusted_gate_keys: tuple[str, ...] = ()
    reflection: dict[str, Any] = msgspec.field(default_factory=dict)


class ClaimEvaluated(Event, frozen=True, kw_only=True, tag="claim_evaluated"):
    agent: str
    claim_id: str
    declaration_sha256: str
    selfmodel_root: str | None = None
    claim_hash: str | None = None
    finding: Finding
    reason: str
    rule: Rule | None = None
    measurement: Measurement | None = None
    evidence_position: int | None = None
    """The `evidence_settled` event of the newest evidence in the measurement."""
    is_current: bool = False
    """This is the claim's newest evidence that is no trial, so its profile is the claim's."""
    renews: bool = False
    wealth: Wealth | None = None


class Falsified(Event, frozen=True, kw_only=True, tag="selfmodel_falsified"):
    agent: str
    claim_id: str
    selfmodel_root: str
    claim_hash: str
    reason: str
    measurement: Measurement
    evidence_position: int
    episodes_spent: int
    """How many of that event's episodes came up to the falsification. The rest came after it."""


class MarkedStale(Event, frozen=True, kw_only=True, tag="selfmodel_marked_stale"):
    agent: str
    claim_id: str | None
    """None where the change concerns a checkpoint that holds no claim."""
    selfmodel_root: str
    claim_hash: str | None
    cause: StaleCause
    reason: str
    since_position: int
    """Evidence that settled here or later came with the change or after it."""
    measurement: Measurement | None = None


class SnapshotLanded(Event, frozen=True, kw_only=True, tag="selfmodel_snapshot_landed"):
    agent: str
    selfmodel_root: str
    body: CheckpointBody
    profile_sessions: dict[str, str]
    """For each claimed suite, the session whose profile is in `model_profile_hash`."""


class ClaimAdded(Event, frozen=True, kw_only=True, tag="selfmodel_capability_claim_added"):
    agent: str
    claim_id: str
    selfmodel_root: str
    claim_hash: str
    statement: ClaimStatement
    envelope: Envelope
    measurement: Measurement
    evidence_position: int
    warning: str | None = None


class ClaimCarried(Event, frozen=True, kw_only=True, tag="selfmodel_capability_claim_carried"):
    """A stale claim is live again in a child, under the statement that it had."""

    agent: str
    claim_id: str
    selfmodel_root: str
    claim_hash: str
    measurement: Measurement
    evidence_position: int


class FailureModeFound(Event, frozen=True, kw_only=True, tag="failure_mode_found"):
    """A failure that is no claim's, such as a pathology that recurs. The next checkpoint lists it."""

    agent: str
    kind: str
    name: str
    text: str
    sessions: tuple[str, ...]


class FailureModeAdded(Event, frozen=True, kw_only=True, tag="selfmodel_failure_mode_added"):
    agent: str
    selfmodel_root: str
    failure_mode_hash: str
    statement: FailureMode
    envelope: Envelope


class PatchDecided(Event, frozen=True, kw_only=True, tag="patch_decided"):
    agent: str | None
    """None for a patch to every agent."""
    patch_sha256: str
    name: str
    accepted: bool


ClaimEvent = (
    ConfigUsed
    | ClaimEvaluated
    | Falsified
    | MarkedStale
    | SnapshotLanded
    | ClaimAdded
    | ClaimCarried
    | FailureModeFound
    | FailureModeAdded
    | PatchDecided
)
