"""Raising alerts and delivering them.

An alert is recorded, then sent, then recorded as delivered, all under the lake's lock. So two processes
never both send it, and a crash can repeat it, under the same id, but never lose it.
"""

import contextlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Final

import msgspec

from glassmind_platform.alerts.journal import Journal
from glassmind_platform.alerts.message import compose
from glassmind_platform.alerts.sending import send
from glassmind_platform.alerts.targets import name_targets, salvage_settings, without_urls
from glassmind_platform.alerts.troubles import logged_troubles
from glassmind_platform.audit.events.alerts import AlertDelivered, AlertRaised, AlertUndelivered, Trouble
from glassmind_platform.claims.changes import Change
from glassmind_platform.config.operations import Alerts
from glassmind_platform.errors import GlassmindError
from glassmind_platform.queries.why import session_changes
from glassmind_platform.redaction.showing import shown
from glassmind_platform.review.evidence import LakeEvidence
from glassmind_platform.runs import Alert, Delivery, Undelivered
from glassmind_platform.text import printable
from glassmind_platform.views.alerts import ALERTS
from glassmind_platform.views.refresh import refresh
from glassmind_platform.workspace import Workspace
from glassmind_platform.workspace.links import base_url, claim_url, page_url

_LONGEST_LINE: Final = 500
_MOST_CHANGES: Final = 10


def tell(
    workspace: Workspace, troubles: Iterable[Trouble] = (), ended: Collection[str] = (), *, retry: bool = True
) -> Delivery:
    """Raise what is news, then clear the scopes that have `ended`, and deliver.

    Without `retry`, a target is tried only if there is news for it.
    """
    with workspace.writing():
        teller = _Teller(
            workspace.home, workspace.config.alerts, Journal(workspace.home, workspace), workspace
        )
        told = teller.tell(troubles, ended, retry)
        if teller.journal.has_logged:
            with contextlib.suppress(GlassmindError):  # The next run meets the same fault, and fails.
                refresh(workspace, ALERTS)
        return told


def tell_failure(workspace: Workspace, failure: Trouble, *, retry: bool = True) -> Delivery:
    """Also tells what was decided before the failure. The lake may be what failed."""
    try:
        with workspace.writing():
            workspace.forget()
            return tell(workspace, [failure, *logged_troubles(workspace.state)], retry=retry)
    except (GlassmindError, OSError):
        return tell_without_lake(workspace.home, failure, workspace.config.alerts, retry=retry)


def tell_without_lake(
    home: Path, failure: Trouble, settings: Alerts | None = None, *, retry: bool = True
) -> Delivery:
    teller = _Teller(home, settings or salvage_settings(home), Journal(home, None), None)
    return teller.tell([failure], (), retry)


def describe(place: Workspace | Path, raised: AlertRaised) -> Alert:
    """`place` is the folder, where the workspace cannot be read."""
    trouble, workspace = raised.trouble, place if isinstance(place, Workspace) else None
    changes = [str(change) for change in _profile_changes(workspace, trouble)]
    return Alert(
        id=raised.alert_id,
        kind=trouble.kind,
        raised_at=raised.raised_at,
        headline=trouble.headline,
        details=list(trouble.details),
        profile_changes=changes or [f"{field} changed" for field in raised.profile_fields],
        command=trouble.command,
        url=_link(place, trouble),
        agent=trouble.agent,
        claim=trouble.claim_id,
        threshold=trouble.threshold,
        value=trouble.value,
        n=trouble.n,
    )


@dataclass
class _Teller:
    home: Path
    settings: Alerts
    journal: Journal
    workspace: Workspace | None

    def tell(self, troubles: Iterable[Trouble], ended: Collection[str], retry: bool) -> Delivery:
        journal, targets = self.journal, name_targets(self.settings.urls)
        news = []
        for trouble in troubles:
            if journal.history.is_news(trouble):
                news.append(self._raise(trouble, tuple(targets)))
                journal.add(news[-1])
        journal.add(*journal.history.ended_by(ended))
        journal.record()
        owed = journal.history.owed(targets) if retry or news else {}
        wanted = {each.alert_id: each for alerts in (news, *owed.values()) for each in alerts}
        described = {
            alert_id: describe(self.workspace or self.home, each) for alert_id, each in wanted.items()
        }
        errands = {
            name: (targets[name], compose([described[each.alert_id] for each in alerts], self.home.name))
            for name, alerts in owed.items()
        }
        failures = send(errands, self.settings.timeout)
        for name, alerts in owed.items():
            self._note_attempt(name, [each.alert_id for each in alerts], failures[name])
        journal.record()
        return Delivery(
            [described[each.alert_id] for each in news],
            [Undelivered(name, reason, len(owed[name])) for name, reason in failures.items() if reason],
        )

    def _raise(self, trouble: Trouble, targets: tuple[str, ...]) -> AlertRaised:
        workspace = self.workspace
        now = workspace.clock() if workspace else datetime.now(UTC)
        origin = (workspace.state.origin if workspace else None) or now.isoformat()
        details = (shown(without_urls(line, self.settings)) for line in trouble.details)
        return AlertRaised(
            alert_id=self.journal.history.next_id(trouble, origin),
            raised_at=now,
            agent=trouble.agent,
            claim_id=trouble.claim_id,
            trouble=msgspec.structs.replace(
                trouble, headline=shown(trouble.headline), details=tuple(_clip(line) for line in details)
            ),
            profile_fields=tuple(_clip(change.key) for change in _profile_changes(workspace, trouble)),
            targets=targets,
        )

    def _note_attempt(self, target: str, alert_ids: list[str], failure: str | None) -> None:
        if failure is None:
            self.journal.add(*(AlertDelivered(alert_id=each, target=target) for each in alert_ids))
        else:
            events = (AlertUndelivered(alert_id=each, target=target, reason=failure) for each in alert_ids)
            self.journal.add(*(event for event in events if event not in self.journal.history.failures))


def _link(place: Workspace | Path, trouble: Trouble) -> str:
    if isinstance(place, Path):
        return f"{base_url(place, None)}/health"
    if trouble.agent and trouble.claim_id:
        # Once it is percent-encoded, a secret could not be found any more.
        return claim_url(place, shown(trouble.agent), shown(trouble.claim_id))
    return page_url(place, "health")


def _profile_changes(workspace: Workspace | None, trouble: Trouble) -> list[Change]:
    if workspace and trouble.agent and trouble.session and trouble.compared_with:
        with contextlib.suppress(GlassmindError):  # The alert is worth more than this part of it.
            sessions = (trouble.compared_with, trouble.session)
            changes = session_changes(LakeEvidence(workspace), trouble.agent, *sessions, "profile")
            return changes[:_MOST_CHANGES]
    return []


def _clip(line: str) -> str:
    return printable(line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}…")
