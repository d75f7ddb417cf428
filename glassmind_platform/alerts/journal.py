"""Where alert events are kept: the audit log, or while that cannot be written, a note beside it.

An unreadable lake must still alert, and only once. The note moves into the log when the log works again.
"""

import contextlib
from collections.abc import Sequence
from pathlib import Path

import msgspec

from glassmind_platform.alerts.history import AlertHistory
from glassmind_platform.audit.events.alerts import AlertEvent
from glassmind_platform.errors import GlassmindError
from glassmind_platform.workspace import PRIVATE_FOLDER, Workspace

_unsaved: dict[Path, list[AlertEvent]] = {}
"""On a full disk not even the note can be written, and the daemon's memory has to do."""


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
