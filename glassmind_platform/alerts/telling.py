"""Raising alerts and delivering them.

An alert is recorded, then sent, then recorded as delivered, all under a lock. So two processes
never both send it, and a crash can repeat it, under the same id, but never lose it.
"""

import contextlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Final

import msgspec
from msgspec import UNSET

from glassmind_platform.alerts.claim_troubles import with_sessions_to_compare
from glassmind_platform.alerts.errands import Errand, for_a_pager, for_readers
from glassmind_platform.alerts.failures import DISK_SCOPE, FULL_DISK, JUDGING_JOBS, out_of_room
from glassmind_platform.alerts.journal import Journal, journal_to_write
from glassmind_platform.alerts.sending import Attempt, send
from glassmind_platform.alerts.survey import Survey
from glassmind_platform.alerts.targets import (
    is_pager,
    name_targets,
    salvage_address,
    salvage_settings,
    without_urls,
)
from glassmind_platform.audit.events.alerts import (
    AlertCleared,
    AlertDelivered,
    AlertRaised,
    AlertUndelivered,
    IncidentResolved,
    Trouble,
)
from glassmind_platform.claims.changes import Change
from glassmind_platform.config.operations import Alerts
from glassmind_platform.errors import GlassmindError
from glassmind_platform.queries.why import session_changes
from glassmind_platform.redaction.showing import shown
from glassmind_platform.review.evidence import LakeEvidence
from glassmind_platform.runs import Alert, Delivery, Run, Undelivered
from glassmind_platform.text import printable
from glassmind_platform.views.alerts import ALERTS
from glassmind_platform.views.refresh import refresh
from glassmind_platform.workspace import Workspace
from glassmind_platform.workspace.disk import FullDiskError, full_disk, tells_of_a_full_disk
from glassmind_platform.workspace.links import base_url, claim_url, page_url

_LONGEST_LINE: Final = 500
_MOST_CHANGES: Final = 10


def tell(
    workspace: Workspace, troubles: Iterable[Trouble] = (), ended: Collection[str] = (), *, retry: bool = True
) -> Delivery:
    """Raise what is news, clear what the scopes that have `ended` no longer show, and deliver.

    Without `retry`, targets are tried only if there is news.
    """
    with workspace.writing(), journal_to_write(workspace.home, workspace) as journal:
        teller = _Teller(workspace.home, workspace.config.alerts, journal, workspace)
        told = teller.tell(troubles, ended, retry)
        if journal.has_logged:
            with contextlib.suppress(GlassmindError):  # The next run meets the same fault, and fails.
                refresh(workspace, ALERTS)
        return told


def tell_of_run(run: Run) -> Delivery:
    survey = Survey(run.workspace)
    told = tell(run.workspace, *survey.after(run))
    if run.intake:
        survey.leave_bookmark()
    return told


def tell_failure(workspace: Workspace, failure: Trouble, *, retry: bool = True) -> Delivery:
    """Also tells what was decided before the failure. The lake may be what failed."""
    try:
        with workspace.writing():
            workspace.forget()
            return tell(workspace, [failure, *Survey(workspace).logged().troubles], retry=retry)
    except Exception:  # Whatever it is, it must not keep the failure untold.
        return tell_without_lake(workspace.home, failure, workspace.config.alerts, retry=retry)


def tell_without_lake(
    home: Path, failure: Trouble, settings: Alerts | None = None, *, retry: bool = True
) -> Delivery:
    with journal_to_write(home, None) as journal:
        return _Teller(home, settings or salvage_settings(home), journal, None).tell([failure], (), retry)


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

    @cached_property
    def _targets(self) -> dict[str, str]:
        return name_targets(self.settings.urls)

    def tell(self, troubles: Iterable[Trouble], ended: Collection[str], retry: bool) -> Delivery:
        journal, history, targets = self.journal, self.journal.history, self._targets
        found, news = [self._by_its_cause(each) for each in troubles], []
        # Each process meets an outage at another place, and words it differently.
        is_in_an_outage = journal.is_in_an_outage
        for trouble in found:
            if history.is_news(trouble) and not (is_in_an_outage and trouble.kind == "run_failed"):
                if overtaken := history.open.get(trouble.subject):
                    journal.add(AlertCleared(alert_id=overtaken.alert_id))
                news.append(self._raise(trouble, tuple(targets)))
                journal.add(news[-1])
        if FULL_DISK in history.open and JUDGING_JOBS.intersection(ended) and not self._full_disk():
            ended = [*ended, DISK_SCOPE]
        journal.add(*(cleared := history.ended_by(ended, found)))
        journal.record()
        owed = history.owed(targets) if retry or news or cleared else {}
        wanted = {each.alert_id: each for alerts in (news, *owed.values()) for each in alerts}
        described = {key: describe(self.workspace or self.home, each) for key, each in wanted.items()}
        kept = self._deliver(
            {name: [described[each.alert_id] for each in alerts] for name, alerts in owed.items()}
        )
        journal.record()
        return Delivery([described[each.alert_id] for each in news], kept)

    def _full_disk(self) -> FullDiskError | None:
        return full_disk(self.home, *([self.workspace.store.root] if self.workspace else []))

    def _by_its_cause(self, trouble: Trouble) -> Trouble:
        if trouble.kind != "run_failed":
            return trouble
        cause = str(self._full_disk() or "\n".join(trouble.details))
        return out_of_room(cause) if tells_of_a_full_disk(cause) else trouble

    def _raise(self, trouble: Trouble, targets: tuple[str, ...]) -> AlertRaised:
        workspace = self.workspace
        trouble = with_sessions_to_compare(workspace.state, trouble) if workspace else trouble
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

    def _deliver(self, owed: Mapping[str, list[Alert]]) -> list[Undelivered]:
        history, targets, errands = self.journal.history, self._targets, {}
        for name, alerts in owed.items():
            ids = [alert.id for alert in alerts]
            if is_pager(targets[name]):
                opened = {each for each in ids if name in history.delivered.get(each, ())}
                errands[name] = list(for_a_pager(alerts, opened, history.cleared, self.home.name))
            else:
                reached = {each: history.reached(each, name, targets) for each in ids}
                errands[name] = list(for_readers(alerts, reached, self.home.name))
        attempts = send({name: (targets[name], errands[name]) for name in owed}, self.settings.timeout)
        kept = []
        for name, alerts in owed.items():
            tries: dict[str, list[tuple[Errand, Attempt]]] = {alert.id: [] for alert in alerts}
            for errand, attempt in zip(errands[name], attempts[name], strict=True):
                for alert_id in errand.alert_ids:
                    tries[alert_id].append((errand, attempt))
            failures = [why for key, each in tries.items() if (why := self._note(key, name, each))]
            kept += [Undelivered(name, failures[0], len(failures))] if failures else []
        return kept

    def _note(self, alert_id: str, target: str, tries: list[tuple[Errand, Attempt]]) -> str | None:
        """Notes what became of one alert at one target. Returns why it is still owed there."""
        journal, history = self.journal, self.journal.history
        failure = next((attempt.failure for _, attempt in tries if attempt.failure), None)
        was_delivered = target in history.delivered.get(alert_id, ())
        if not was_delivered and not any(attempt.failure for errand, attempt in tries if not errand.resolves):
            is_incident = any(errand.incident for errand, _ in tries)
            journal.add(AlertDelivered(alert_id=alert_id, target=target, is_incident=is_incident or UNSET))
        if failure:
            earlier = history.reached(alert_id, target, self._targets)
            reached = tuple(sorted(earlier.union(*(attempt.reached for _, attempt in tries))))
            event = AlertUndelivered(
                alert_id=alert_id, target=target, reason=failure, reached=reached or UNSET
            )
            if event not in history.failures.get(alert_id, ()):
                journal.add(event)
        elif was_delivered or any(errand.resolves for errand, _ in tries):
            journal.add(IncidentResolved(alert_id=alert_id, target=target))
        return failure


def _link(place: Workspace | Path, trouble: Trouble) -> str:
    if isinstance(place, Path):
        return f"{base_url(place, salvage_address(place))}/health"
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
