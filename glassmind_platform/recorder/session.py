"""One process's session: its streams in one file, and what happens when a receipt cannot be written.

A receipt that is lost still takes its place in its stream, so the loss shows as a gap in `seq`.
"""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Final, NamedTuple

from ..errors import GlassmindError
from ..receipts.stream import Stream
from .inbox import SessionFile, log

MAIN_SOURCE: Final = "agent"

_MAX_WARNINGS = 100
_SHORTEST_PATIENCE = 60
_INTERRUPTED = b'{"scores":{},"status":"skipped","tags":{"interrupted":true}}'


class RecordingError(GlassmindError):
    """Something could not be recorded as it was given. Only a strict recorder raises this."""


class Alarm:
    """Makes a recorder's troubles loud: raised if it is strict, and otherwise logged, each cause once."""

    def __init__(self, *, strict: bool) -> None:
        self._strict = strict
        self._logged: set[str] = set()

    def sound(self, problem: str) -> None:
        if self._strict:
            raise RecordingError(problem)
        if problem not in self._logged and len(self._logged) < _MAX_WARNINGS:
            self._logged.add(problem)
            log.warning("%s", problem)


class Written(NamedTuple):
    receipt_id: str | None = None
    """Also given for a receipt that was lost, so that later receipts cite what is missing."""
    line: bytes | None = None
    """Only given for a receipt that is in the file."""


class Session:
    """Safe to share between threads. A forked child must make its own."""

    def __init__(
        self, folder: Path, agent: str, name: str, producers: Mapping[str, str], alarm: Alarm
    ) -> None:
        self._file = SessionFile(folder, agent, name)
        self.name = self._file.session
        self.lost = 0
        self.after_close: Callable[[str], None] | None = None
        """Called once, with the session's name."""
        self._closed = False
        self._folder, self._producers, self._alarm = folder, producers, alarm
        self._streams = {
            source: Stream(agent, self.name, source)
            for source in sorted({MAIN_SOURCE, *producers.values()}, key=lambda each: each == MAIN_SOURCE)
        }
        self._pid = os.getpid()
        self._lock = threading.RLock()
        self._writing = False
        self._after_writing: Callable[[], None] | None = None
        self._under_way: dict[str, float] = {}
        self._longest: float | None = None
        """Of the episodes that have ended, in seconds."""
        self._waiting: deque[tuple[Callable[..., Written | None], tuple[object, ...]]] = deque()

    @property
    def is_inherited(self) -> bool:
        """Whether this process is a fork of the one that writes the session."""
        return os.getpid() != self._pid

    def write(
        self, kind: str, body: bytes | str, episode: str | None = None, turn: int | None = None
    ) -> Written:
        """Append a canonical body, or count the receipt as lost if `body` is the reason why there is none."""
        source = self._producers.get(kind, MAIN_SOURCE)
        return self._alone(self._append, source, kind, body, episode, turn) or Written()

    def discard(self) -> None:
        """Give up a session in which nothing was written."""
        self._closed = True
        self._file.remove()

    def close(self, *, partial: bool) -> None:
        if not self.is_inherited:
            self._alone(self._close, b'{"partial":true}' if partial else b"{}")

    def interrupt(self) -> None:
        """Close for a deploy. An episode that is merely under way is skipped, and one that hangs is not."""
        with self._lock:
            patience = max(_SHORTEST_PATIENCE, 4 * self._longest) if self._longest is not None else -1
            for episode, began in list(self._under_way.items()):
                if not self._closed and time.monotonic() - began <= patience:
                    self.write("outcome", _INTERRUPTED, episode)
            self.close(partial=False)

    def if_in_a_write(self, later: Callable[[], None]) -> bool:
        """For a signal handler: whether it broke into a write. If so, `later` is called after that."""
        with self._lock:
            if self._writing:
                self._after_writing = later
            return self._writing

    def _alone(self, step: Callable[..., Written | None], *arguments: object) -> Written | None:
        """A signal handler can record in the middle of a write. It gets the lock, so it waits in line."""
        with self._lock:
            if self._writing:
                self._waiting.append((step, arguments))
                return None
            try:
                self._writing = True
                return step(*arguments)
            finally:
                self._writing = False
                while self._waiting:
                    step, arguments = self._waiting.popleft()
                    self._alone(step, *arguments)
                if later := self._after_writing:
                    self._after_writing = None
                    later()

    def _close(self, body: bytes) -> None:
        if self._closed:
            return
        try:
            for source in self._streams:
                self._append(source, "session_close", body, None, None)
        finally:
            self._closed = True
            self._close_file()
            if self.after_close:
                self.after_close(self.name)

    def _append(
        self, source: str, kind: str, body: bytes | str, episode: str | None, turn: int | None
    ) -> Written:
        if self._closed:
            self._lose(kind, "the recorder was already closed")
            return Written()
        if kind == "episode_open" and episode is not None:
            self._under_way[episode] = time.monotonic()
        elif kind == "outcome" and episode in self._under_way:
            self._longest = max(self._longest or 0, time.monotonic() - self._under_way.pop(episode))
        receipt_id, line = self._streams[source].append_canonical(
            kind, b"{}" if isinstance(body, str) else body, at=timestamp(), episode=episode, turn=turn
        )
        if isinstance(body, str):
            self._lose(kind, body)
            return Written(receipt_id)
        try:
            self._file.write(line)
        except OSError as error:
            self._lose(kind, f"{self._folder} cannot be written ({error.strerror})")
            return Written(receipt_id)
        return Written(receipt_id, line)

    def _lose(self, kind: str, cause: str) -> None:
        self.lost += 1
        self._alarm.sound(f"Session {self.name!r} lost a receipt of kind {kind}: {cause}.")

    def _close_file(self) -> None:
        try:
            self._file.close()
        except OSError as error:
            self.lost = sum(stream.seq for stream in self._streams.values())
            self._alarm.sound(f"Session {self.name!r} may be lost as a whole: {error}.")
        if self.lost:
            log.warning("Session %r closed without %d of its receipts.", self.name, self.lost)


def timestamp() -> str:
    second, nanoseconds = divmod(time.time_ns(), 10**9)
    return f"{_format_second(second)}.{nanoseconds // 1000:06d}Z"


@lru_cache(maxsize=1)
def _format_second(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(second))
