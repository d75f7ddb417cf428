"""Where alert events are kept: the audit log, or while that cannot be written, a note beside it.

An unreadable lake must still alert, and only once. The note moves into the log when the log works again.
"""

import contextlib
import fcntl
import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Final, get_args

import msgspec

from glassmind_platform.audit.events import Event
from glassmind_platform.audit.events.alerts import (
    AlertCleared,
    AlertDelivered,
    AlertEvent,
    AlertRaised,
    AlertUndelivered,
    IncidentResolved,
    Trouble,
)
from glassmind_platform.errors import GlassmindError
from glassmind_platform.receipts.canonical import digest
from glassmind_platform.workspace import PRIVATE_FOLDER, Workspace

_NOTE_BYTES: Final = 64 * 1024
"""The note is padded to this size, so that it has its room before the disk is full."""
_unsaved: dict[Path, list[AlertEvent]] = {}
"""Where not even the note can be written, the daemon's memory has to do."""


class AlertHistory:
    """What the alert events add up to: which troubles are news, and which targets have yet to hear."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.alerts: dict[str, AlertRaised] = {}
        self.delivered: dict[str, set[str]] = {}
        self.failures: dict[str, set[AlertUndelivered]] = {}
        self.cleared: set[str] = set()
        self.open: dict[str, AlertRaised] = {}
        """By subject, the alerts whose trouble is not known to have ended."""
        self._incidents: set[tuple[str, str]] = set()
        """The alert and the pager of each that is unresolved."""
        self._latest: dict[str, AlertRaised] = {}
        self._times_told: Counter[str] = Counter()
        for event in events:
            self.apply(event)

    def apply(self, event: Event) -> None:
        if isinstance(event, AlertRaised):
            subject = event.trouble.subject
            self.alerts[event.alert_id] = self._latest[subject] = self.open[subject] = event
            self._times_told[subject] += 1
            if event.trouble.kind == "restored":
                del self.open[subject]
        elif isinstance(event, AlertDelivered):
            self.delivered.setdefault(event.alert_id, set()).add(event.target)
            if event.is_incident is True:
                self._incidents.add((event.alert_id, event.target))
        elif isinstance(event, IncidentResolved):
            self._incidents.discard((event.alert_id, event.target))
        elif isinstance(event, AlertUndelivered):
            self.failures.setdefault(event.alert_id, set()).add(event)
        elif isinstance(event, AlertCleared):
            self.cleared.add(event.alert_id)
            if (alert := self.alerts.get(event.alert_id)) and self.open.get(alert.trouble.subject) is alert:
                del self.open[alert.trouble.subject]

    def is_news(self, trouble: Trouble) -> bool:
        """A claim about which nothing was ever told counts as live, so its first adoption is quiet."""
        last = self._latest.get(trouble.subject)
        if last is None:
            return trouble.kind != "restored"
        has_returned = last.alert_id in self.cleared and not trouble.is_its_own_scope
        return has_returned or last.trouble.kind != trouble.kind

    def next_id(self, trouble: Trouble, origin: str) -> str:
        """The same for whoever raises this alert on this log, however often."""
        return digest([origin, trouble.subject, trouble.kind, self._times_told[trouble.subject]])[:16]

    def ended_by(self, scopes: Collection[str], found: Iterable[Trouble]) -> list[AlertCleared]:
        """A failed run is no finding: its job's success came after it."""
        lasting = {each.subject for each in found if each.kind != "run_failed" and not each.is_its_own_scope}
        looked_at = set(scopes)
        return [
            AlertCleared(alert_id=alert.alert_id)
            for subject, alert in self.open.items()
            if alert.trouble.scope in looked_at and subject not in lasting
        ]

    def owed(self, targets: Collection[str]) -> dict[str, list[AlertRaised]]:
        """By target, oldest first. Only targets that are owed something are listed.

        A new target gets no history, except what a target that has since gone never had: mending a URL
        makes it a new target. A pager is also owed the end of each incident that it has.
        """
        owed: dict[str, list[AlertRaised]] = {}
        for alert_id, alert in self.alerts.items():
            meant, delivered = set(alert.targets), self.delivered.get(alert_id, set())
            wants_stand_in = len(meant - delivered - set(targets)) > len(delivered - meant)
            for target in targets:
                is_unresolved = alert_id in self.cleared and (alert_id, target) in self._incidents
                if is_unresolved or (target not in delivered and (target in meant or wants_stand_in)):
                    owed.setdefault(target, []).append(alert)
        return owed

    def reached(self, alert_id: str, target: str, targets: Collection[str]) -> set[str]:
        """The recipients that have an alert from this target, or from one that it may stand in for."""
        return {
            recipient
            for attempt in self.failures.get(alert_id, ())
            if attempt.target == target or attempt.target not in targets
            for recipient in attempt.reached or ()
        }


class Journal:
    def __init__(self, home: Path, workspace: Workspace | None) -> None:
        """Without a workspace, it knows the note alone. To `record`, use `journal_to_write`."""
        self._workspace, self._note = workspace, home / PRIVATE_FOLDER / "unlogged-alerts.json"
        entries = workspace.state.entries_of(*get_args(AlertEvent)) if workspace else []
        logged = [entry.event for entry in entries]
        noted = self._read_note()
        # A crash may have left the note behind after its events were logged.
        known = set(logged) if noted else set()
        self.unlogged = [event for event in noted if event not in known]
        self.history = AlertHistory([*logged, *self.unlogged])
        self.has_logged = False

    @property
    def is_in_an_outage(self) -> bool:
        """A failure was told while the log could not be used, and has not reached it since."""
        return any(
            alert.trouble.kind == "run_failed" and alert in self.unlogged
            for alert in self.history.open.values()
        )

    def add(self, *events: AlertEvent) -> None:
        for event in events:
            self.history.apply(event)
        self.unlogged += events

    def record(self) -> None:
        if not self.unlogged and self._note.exists():
            return
        if self.unlogged and self._workspace is not None:
            with contextlib.suppress(GlassmindError, OSError):
                self._workspace.decide(self.unlogged)
                self.unlogged, self.has_logged = [], True
        try:
            self._write_note(self.unlogged)
            _unsaved.pop(self._note, None)
        except OSError:
            _unsaved[self._note] = list(self.unlogged)

    def _read_note(self) -> list[AlertEvent]:
        if self._note in _unsaved:
            return _unsaved[self._note]
        try:
            return msgspec.json.decode(self._note.read_bytes(), type=list[AlertEvent])
        except (OSError, msgspec.MsgspecError):
            return []

    def _write_note(self, events: Sequence[AlertEvent]) -> None:
        text, draft = msgspec.json.encode(events), self._note.with_suffix(".new")
        try:
            draft.parent.mkdir(exist_ok=True)
            draft.write_bytes(text.ljust(_NOTE_BYTES))
            draft.replace(self._note)
        except OSError:
            draft.unlink(missing_ok=True)
            old = self._note.read_bytes()
            if len(text) > len(old):
                raise
            with self._note.open("r+b") as note:
                note.write(text.ljust(len(old.rstrip())))


@contextlib.contextmanager
def journal_to_write(home: Path, workspace: Workspace | None) -> Iterator[Journal]:
    """One process at a time, also where the lake's lock is out of reach. Take that one first, if at all."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # An alert that comes twice is better than none.
            folder = os.open(home, os.O_RDONLY)
            stack.callback(os.close, folder)
            fcntl.flock(folder, fcntl.LOCK_EX)
        yield Journal(home, workspace)
