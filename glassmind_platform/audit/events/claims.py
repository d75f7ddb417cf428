"""Events about claims and checkpoints."""

from typing import Any, Literal

import msgspec
from msgspec import UNSET, UnsetType

from glassmind_platform.audit.events.base import Event
from glassmind_platform.claims.claim import Claim, Rule
from glassmind_platform.claims.measuring import Measurement
from glassmind_platform.claims.sequential import Watch
from glassmind_platform.claims.statements import CheckpointBody, ClaimStatement, FailureMode
from glassmind_platform.proof.dsse import Envelope

StaleCause = Literal[
    "shortfall",
    "clock",
    "rollback",
    "partial",
    "coverage",
    "withdrawn",
    "eval",
    "profile",
    "patches",
    "policy",
    "verdict_rules",
    "horizon",
    "edited",
    "renamed",
]
"""The gravest first."""
Finding = Literal[
    "holds",  # Meets the threshold.
    "within_tolerance",
    "falls_short",  # Beyond the tolerance, and not falsified.
    "falsified",
    "too_soon",  # Meets the threshold, on too little to undo a falsification.
    "thin",
    "other_eval",
    "older",
    "backdated",  # Older than the claim, and failing.
    "expired",
    "no_evidence",
]


class Wealth(msgspec.Struct, frozen=True):
    """The bet as format version 1 logged it."""

    episodes: int
    accounts: tuple[float, ...]


class VersionRead(msgspec.Struct, frozen=True, omit_defaults=True):
    """The newest evidence of one serving version."""

    evidence_position: int
    measurement: Measurement
    since_position: int
    """The first `evidence_settled` event that the measurement draws on."""
    watch: Watch | None = None
    """Set where a claim enters a checkpoint, and this version is watched afresh."""


class WeakSlice(msgspec.Struct, frozen=True):
    where: dict[str, Any]
    measured_value: float | None
    n: int
    passed_before: float
    """The share of its earlier units that were within the tolerance."""


class FormatUpgraded(Event, frozen=True, kw_only=True, tag="format_upgraded"):
    format_version: int
    claims: tuple[Claim, ...]
    """What each signed claim is held to from here on: its statement, with this release's defaults."""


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
    watch: Watch | UnsetType = UNSET
    versions: tuple[VersionRead, ...] | UnsetType = UNSET
    """Every version that serves. `measurement` is that of the evidence's own."""

    @property
    def e_value(self) -> float | None:
        if old := self.wealth:
            return sum(old.accounts) / len(old.accounts) + 0.5 * 1000 / (1000 + old.episodes)
        return self.watch.e_value if self.watch else None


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
    evidence_position: int | UnsetType = UNSET
    episodes_spent: int | UnsetType = UNSET


class ClaimWeakened(Event, frozen=True, kw_only=True, tag="claim_weakened"):
    agent: str
    claim_id: str
    is_withdrawn: bool
    changes: tuple[str, ...]


class ClaimRenamed(Event, frozen=True, kw_only=True, tag="claim_renamed"):
    """A declaration takes over the record of an earlier one that is about the same thing."""

    agent: str
    claim_id: str
    was: str
    claim_hash: str
    keeps_both: bool


class SlicesWeighed(Event, frozen=True, kw_only=True, tag="slices_weighed"):
    agent: str
    claim_id: str
    weak: tuple[WeakSlice, ...]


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
    versions: tuple[VersionRead, ...] | UnsetType = UNSET
    """All that it is signed for. The statement holds the evidence of the weakest."""


class ClaimCarried(Event, frozen=True, kw_only=True, tag="selfmodel_capability_claim_carried"):
    """A stale claim is live again in a child, under the statement that it had."""

    agent: str
    claim_id: str
    selfmodel_root: str
    claim_hash: str
    measurement: Measurement
    evidence_position: int
    versions: tuple[VersionRead, ...] | UnsetType = UNSET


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
    | FormatUpgraded
    | ClaimWeakened
    | ClaimRenamed
    | SlicesWeighed
)
