"""Where alert events are kept: the audit log, or while that cannot be written, a note beside it.

An unreadable lake must still alert, and only once. The note moves into the log when the log works again.
"""

import contextlib
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import msgspec

from glassmind_platform.audit.events import Event
from glassmind_platform.audit.events.alerts import (
    AlertCleared,
    AlertDelivered,
    AlertEvent,
    AlertRaised,
    AlertUndelivered,
    Trouble,
)
from glassmind_platform.errors import GlassmindError
from glassmind_platform.receipts.canonical import digest
from glassmind_platform.workspace import PRIVATE_FOLDER, Workspace

_unsaved: dict[Path, list[AlertEvent]] = {}
"""On a full disk not even the note can be written, and the daemon's memory has to do."""


class AlertHistory:
    """What the alert events add up to: which troubles are news, and which targets have yet to hear."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.alerts: dict[str, AlertRaised] = {}
        self.delivered: dict[str, set[str]] = {}
        self.failures: set[AlertUndelivered] = set()
        self._cleared: set[str] = set()
        self._latest: dict[str, AlertRaised] = {}
        self._times_told: Counter[str] = Counter()
        for event in events:
            self.apply(event)

    def apply(self, event: Event) -> None:
        if isinstance(event, AlertRaised):
            self.alerts[event.alert_id] = self._latest[event.trouble.subject] = event
            self._times_told[event.trouble.subject] += 1
        elif isinstance(event, AlertDelivered):
            self.delivered.setdefault(event.alert_id, set()).add(event.target)
        elif isinstance(event, AlertUndelivered):
            self.failures.add(event)
        elif isinstance(event, AlertCleared):
            self._cleared.add(event.alert_id)

    def is_news(self, trouble: Trouble) -> bool:
        """A claim about which nothing was ever told counts as live, so its first adoption is quiet."""
        last = self._latest.get(trouble.subject)
        if last is None:
            return trouble.kind != "restored"
        return last.trouble.kind != trouble.kind or last.alert_id in self._cleared

    def next_id(self, trouble: Trouble, origin: str) -> str:
        """The same for whoever raises this alert on this log, however often."""
        return digest([origin, trouble.subject, trouble.kind, self._times_told[trouble.subject]])[:16]

    def ended_by(self, scopes: Collection[str]) -> list[AlertCleared]:
        return [
            AlertCleared(alert_id=alert_id)
            for alert_id, alert in self.alerts.items()
            if alert.trouble.scope in scopes and alert_id not in self._cleared
        ]

    def owed(self, targets: Collection[str]) -> dict[str, list[AlertRaised]]:
        """By target, oldest first. Only targets that are owed something are listed.

        A new target gets no history, except what a target that has since gone never had: mending a URL
        makes it a new target.
        """
        owed: dict[str, list[AlertRaised]] = {}
        for alert_id, alert in self.alerts.items():
            meant, delivered = set(alert.targets), self.delivered.get(alert_id, set())
            wants_stand_in = len(meant - delivered - set(targets)) > len(delivered - meant)
            for target in targets:
                if target not in delivered and (target in meant or wants_stand_in):
                    owed.setdefault(target, []).append(alert)
        return owed


class Journal:
    def __init__(self, home: Path, workspace: Workspace | None) -> None:
        """Without a workspace, it knows the note alone. Hold the workspace's lock to `record`."""
        self._workspace, self._note = workspace, home / PRIVATE_FOLDER / "unlogged-alerts.json"
        entries = workspace.state.entries if workspace else []
        logged = [entry.event for entry in entries if isinstance(entry.event, AlertEvent)]
        noted = self._read_note()
        # A crash may have left the note behind after its events were logged.
        known = set(logged) if noted else set()
        self.unlogged = [event for event in noted if event not in known]
        self.history = AlertHistory([*logged, *self.unlogged])
        self.has_logged = False

    def add(self, *events: AlertEvent) -> None:
        for event in events:
            self.history.apply(event)
        self.unlogged += events

    def record(self) -> None:
        if not self.unlogged:
            return
        if self._workspace is not None:
            with contextlib.suppress(GlassmindError, OSError):
                self._workspace.decide(self.unlogged)
                self.unlogged, self.has_logged = [], True
        self._write_note(self.unlogged)

    def _read_note(self) -> list[AlertEvent]:
        if self._note in _unsaved:
            return _unsaved[self._note]
        try:
            return msgspec.json.decode(self._note.read_bytes(), type=list[AlertEvent])
        except (OSError, msgspec.MsgspecError):
            return []

    def _write_note(self, events: Sequence[AlertEvent]) -> None:
        try:
            if events:
                draft = self._note.with_suffix(".new")
                draft.parent.mkdir(exist_ok=True)
                draft.write_bytes(msgspec.json.encode(events))
                draft.replace(self._note)
            else:
                self._note.unlink(missing_ok=True)
            _unsaved.pop(self._note, None)
        except OSError:
            _unsaved[self._note] = list(events)
