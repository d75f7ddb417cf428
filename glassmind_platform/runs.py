"""What one run of the plan has done so far."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Final

import polars as pl

from glassmind_platform.audit import events as ev
from glassmind_platform.audit.events.alerts import AlertKind
from glassmind_platform.ingest.files import Source
from glassmind_platform.ingest.intake import Intake
from glassmind_platform.lake.parts import SessionKey
from glassmind_platform.queries.status import ClaimState
from glassmind_platform.text import plural
from glassmind_platform.workspace import Workspace

_ALERTS_SHOWN: Final = 10


@dataclass(frozen=True)
class CheckOutcome:
    name: str
    passed: bool
    blocking: bool
    message: str
    offenders: list[str] = field(default_factory=list)
    """A line for each of the first offending rows."""


@dataclass(frozen=True, kw_only=True)
class Alert:
    """An alert as people get it."""

    id: str
    kind: AlertKind
    raised_at: datetime
    headline: str
    details: list[str]
    profile_changes: list[str]
    command: str
    url: str
    """The page of its claim, or else that of the workspace's health."""
    agent: str | None = None
    claim: str | None = None
    threshold: float | None = None
    value: float | None = None
    n: int | None = None

    def lines(self) -> list[str]:
        body = [
            f"See: {self.url}",  # First, since Slack folds a message away after a few lines.
            *self.details,
            *(f"Profile: {change}" for change in self.profile_changes),
            f"To learn more: {self.command}",
            f"Alert {self.id}, raised {self.raised_at:%Y-%m-%d %H:%M} UTC",
        ]
        return [self.headline, *(f"  {line}" for line in body)]


@dataclass(frozen=True)
class Undelivered:
    target: str
    reason: str
    alerts: int

    def __str__(self) -> str:
        return f"{plural(self.alerts, 'alert')} kept for another try at {self.target}: {self.reason}"


@dataclass(frozen=True)
class Delivery:
    alerts: list[Alert] = field(default_factory=list)
    """Those that were raised just now."""
    undelivered: list[Undelivered] = field(default_factory=list)

    def __add__(self, later: "Delivery") -> "Delivery":
        return Delivery(self.alerts + later.alerts, later.undelivered or self.undelivered)

    def lines(self) -> list[str]:
        """For a terminal or a log."""
        shown, lines = self.alerts[:_ALERTS_SHOWN], []
        for headline, *rest in (alert.lines() for alert in shown):
            lines += [f"alert: {headline}", *rest]
        if more := len(self.alerts) - len(shown):
            lines.append(f"alert: and {more:,} more; see `glassmind alerts list`")
        return lines + [f"warning: {each}" for each in self.undelivered]


@dataclass
class Run:
    workspace: Workspace
    source: Source = field(default_factory=Source)
    snapshot: bool = False
    """Without it, only a claim's first adoption takes one."""
    snapshot_agent: str | None = None
    unreviewed: list[SessionKey] = field(default_factory=list)
    """The sessions that the checks have looked at: all that changed since the claims last saw them."""
    intake: Intake | None = None
    stages_run: set[str] = field(default_factory=set)
    checks: list[CheckOutcome] = field(default_factory=list)
    decisions: list[ev.Entry] = field(default_factory=list)
    states_before: dict[tuple[str, str], ClaimState] = field(default_factory=dict)
    read_once: dict[str, pl.DataFrame] = field(default_factory=dict)
    """Rows that several checks on one table share."""
    told: Delivery = field(default_factory=Delivery)

    def __post_init__(self) -> None:
        agents = self.workspace.state.agents.values()
        self.states_before = {
            (each.name, name): record.state for each in agents for name, record in each.records.items()
        }

    def sessions_to_check(self) -> list[SessionKey]:
        """What a run wrote stays in scope until it is reviewed, so a failed check cannot be waited out."""
        state = self.workspace.state
        self.unreviewed = list(
            dict.fromkeys([*self.unreviewed, *state.touched_after(state.reviewed_through)])
        )
        return self.unreviewed
