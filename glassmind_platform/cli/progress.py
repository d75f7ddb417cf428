"""Progress on stderr, once work has taken long enough for someone to wonder."""

import sys
import time

from glassmind_platform.cli.output import note
from glassmind_platform.workspace import Watcher

_PATIENCE_SECONDS = 1.0
_LOG_EVERY_SECONDS = 5.0
_BAR_WIDTH = 24


class TerminalWatcher(Watcher):
    """A terminal gets one line that is redrawn. A log gets a new line now and then."""

    def __init__(self) -> None:
        self._task = ""
        self._next_at = 0.0
        self._is_drawn = False

    def progress(self, task: str, done: int, total: int) -> None:
        now, is_terminal = time.monotonic(), sys.stderr.isatty()
        if task != self._task:
            self._task, self._next_at = task, now + _PATIENCE_SECONDS
        if done >= total:
            self._clear()
        elif now >= self._next_at and is_terminal:
            bar = "#" * (_BAR_WIDTH * done // total)
            print(
                f"\r\x1b[K{task} [{bar:-<{_BAR_WIDTH}}] {done / total:.0%}",
                end="",
                file=sys.stderr,
                flush=True,
            )
            self._is_drawn, self._next_at = True, now + 0.1
        elif now >= self._next_at:
            note(f"{task}: {done / total:.0%}")
            self._next_at = now + _LOG_EVERY_SECONDS

    def notice(self, message: str) -> None:
        self._clear()
        note(message)

    def _clear(self) -> None:
        if self._is_drawn:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
            self._is_drawn = False
