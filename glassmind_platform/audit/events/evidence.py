"""Events about evidence: what came in, what was refused, and what has settled."""

from datetime import datetime
from typing import Any

import msgspec
from msgspec import UNSET, UnsetType

from glassmind_platform.audit.events.base import Event


class AdmittedSession(msgspec.Struct, frozen=True):
    agent: str
    session: str
    receipts: int
    is_evidence: bool
    """False where only dreams and projections came, which are no news of the session."""


class EvidenceAdmitted(Event, frozen=True, kw_only=True, tag="evidence_admitted"):
    batch: int
    arrived_at: datetime
    sessions: tuple[AdmittedSession, ...]
    """In natural file-name order, and by line within a file."""
    merkle_root: str
    """Over the batch's receipt ids, sorted, with 1,024 of them joined into each leaf."""
    delivery_sha256: str
    """Over each receipt's file, line and signature, which its id does not cover."""


class LateSignature(msgspec.Struct, frozen=True):
    agent: str
    session: str
    receipt_sha256: str
    sig_key: str
    sig_ed25519: str
    sig_valid: bool


class SignaturesAdmitted(Event, frozen=True, tag="signatures_admitted"):
    """Signatures on further copies of receipts that the lake already holds."""

    signatures: tuple[LateSignature, ...]


class Refusal(msgspec.Struct, frozen=True):
    file: str
    line: int | None
    """None where the whole file was refused."""
    reason: str
    content_sha256: str
    excerpt: str | None = None


class EvidenceRefused(Event, frozen=True, tag="evidence_refused"):
    refusals: tuple[Refusal, ...]


class EvidenceSettled(Event, frozen=True, kw_only=True, tag="evidence_settled"):
    """Episodes of one session that are now judged, once and for all."""

    agent: str
    session: str
    suite: str
    episodes: tuple[str, ...]
    overdue: tuple[str, ...] | UnsetType = UNSET
    """Those of `episodes` that should have ended by now. They count as missing, and may settle later."""
    scored: dict[str, tuple[str, ...]] | UnsetType = UNSET
    """For each metric, the episodes that settled earlier and have now got their first score in it."""
    corrected: dict[str, tuple[str, ...]] | UnsetType = UNSET
    """Likewise, those whose score was replaced."""
    lost_receipts: int | UnsetType = UNSET
    """How many more the session lacks than it did before."""
    is_history: bool | UnsetType = UNSET
    """It was given as the past, so its being older than a claim is no news."""
    closes_run: bool
    """The session has closed or gone quiet, and a fixture claim judges it as a run now."""
    is_final: bool
    """No episode of the session is left to wait for."""
    session_state: str = "whole"
    imported: bool
    profile_sha256: str
    eval_digest: str
    verifier_sha256: str | None
    started_at: datetime
    ended_at: datetime
    """Both are the earlier of the evidence's own time and its arrival."""
    arrived_at: datetime
    is_trial: bool = False
    """Too small to say what the suite's profile or eval is now."""
    first_at: datetime | UnsetType = UNSET
    """When the first of `episodes` ended."""

    def scored_in(self, metric: str) -> tuple[str, ...]:
        return self.scored.get(metric, ()) if self.scored else ()

    def corrected_in(self, metric: str) -> tuple[str, ...]:
        return self.corrected.get(metric, ()) if self.corrected else ()

    @property
    def finished(self) -> tuple[str, ...]:
        overdue = set(self.overdue or ())
        return tuple(name for name in self.episodes if name not in overdue) if overdue else self.episodes


class EvidenceReviewed(Event, frozen=True, tag="evidence_reviewed"):
    through_position: int
    """Evidence admitted up to here has passed the checks and been offered to the claims."""


class SuiteRan(Event, frozen=True, kw_only=True, tag="suite_command_ran"):
    run: str
    """Names the folder that holds its output."""
    suite: str
    agent: str | None
    profile: dict[str, Any]
    failure: str | None
    """A command that failed gives no evidence, for or against."""


class SuiteOutputRead(Event, frozen=True, tag="suite_output_read"):
    runs: tuple[str, ...]


class InputJudged(Event, frozen=True, kw_only=True, tag="input_judged"):
    """A command failed for what its input held. That input is judged once, and its exit code stands."""

    input_sha256: str
    exit_code: int
    reasons: tuple[str, ...]


class BaselineAccepted(Event, frozen=True, kw_only=True, tag="baseline_accepted"):
    """`glassmind.lock` as a snapshot found it."""

    lock_sha256: str
    reason: str


EvidenceEvent = (
    EvidenceAdmitted
    | SignaturesAdmitted
    | EvidenceRefused
    | EvidenceSettled
    | EvidenceReviewed
    | SuiteRan
    | SuiteOutputRead
    | InputJudged
    | BaselineAccepted
)
