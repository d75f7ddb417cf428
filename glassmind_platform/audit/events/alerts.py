"""Events about alerts: what people were told, and which targets have had it."""

from datetime import datetime
from typing import Literal

import msgspec

from glassmind_platform.audit.events.base import Event

AlertKind = Literal[
    "falsified",
    "run_failed",
    "key_lost",
    "stale",
    "unsupported",
    "withdrawn",
    "weakened",
    "silence",
    "suite_failed",
    "check_failed",
    "thin_evidence",
    "failure_mode",
    "restored",
]
"""The gravest first."""


class Trouble(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Something worth telling people once."""

    kind: AlertKind
    subject: str
    """Two troubles of one kind and subject are the same trouble."""
    headline: str
    details: tuple[str, ...] = ()
    command: str
    """Where to learn more."""
    scope: str | None = None
    """The job, check or survey that can show it to have ended. Without one, it is a single occasion."""
    agent: str | None = None
    claim_id: str | None = None
    threshold: float | None = None
    value: float | None = None
    n: int | None = None
    session: str | None = None
    compared_with: str | None = None
    """The earlier session, against whose profile that of `session` is shown."""

    @property
    def is_its_own_scope(self) -> bool:
        """Then it ends when that scope is named, though it may still be found, and is never news again."""
        return self.scope == self.subject


class AlertRaised(Event, frozen=True, kw_only=True, tag="alert_raised"):
    alert_id: str
    raised_at: datetime
    """Earlier than the entry's time where the log could not be written at first."""
    agent: str | None
    claim_id: str | None
    trouble: Trouble
    profile_fields: tuple[str, ...] = ()
    """The fields that changed. Their values are receipt content, and are looked up when sending."""
    targets: tuple[str, ...]


class AlertDelivered(Event, frozen=True, kw_only=True, tag="alert_delivered"):
    alert_id: str
    target: str
    """Names the target without its URL, which may hold a secret."""
    is_incident: bool | msgspec.UnsetType = msgspec.UNSET
    """The target is a pager, which must also be told when the trouble ends."""


class AlertUndelivered(Event, frozen=True, kw_only=True, tag="alert_undelivered"):
    """The first attempt that failed in this way. Retries that fail alike are not logged."""

    alert_id: str
    target: str
    reason: str
    reached: tuple[str, ...] | msgspec.UnsetType = msgspec.UNSET
    """Digests of the target's recipients that have the alert all the same."""


class AlertCleared(Event, frozen=True, kw_only=True, tag="alert_cleared"):
    """The trouble has ended, so its return will be news."""

    alert_id: str


class IncidentResolved(Event, frozen=True, kw_only=True, tag="alert_resolved"):
    alert_id: str
    target: str


AlertEvent = AlertRaised | AlertDelivered | AlertUndelivered | AlertCleared | IncidentResolved
