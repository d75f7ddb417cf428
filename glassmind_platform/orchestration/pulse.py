"""Watching Dagster from outside. When it has died, or cannot store a tick, no sensor is left to say so."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Final

from glassmind_platform.alerts.failures import cannot_watch, cause_of
from glassmind_platform.alerts.journal import journal_to_write
from glassmind_platform.alerts.targets import remember
from glassmind_platform.alerts.telling import tell_failure, tell_without_lake
from glassmind_platform.custody.run_history import DAEMON_LOG
from glassmind_platform.engine.pending import is_busy
from glassmind_platform.errors import GlassmindError, UsageError
from glassmind_platform.orchestration.outline import outline_of
from glassmind_platform.queries.standing import stamp_of
from glassmind_platform.runs import Delivery
from glassmind_platform.workspace import PRIVATE_FOLDER, Workspace

_LAST_TICK: Final = Path(PRIVATE_FOLDER, "last-tick")
_GRACE_SECONDS: Final = 180
"""Dagster gives a tick a minute, and may be loading the code anew before it."""
_RETRY_SECONDS: Final = 60


def note_a_tick(home: Path) -> None:
    with suppress(OSError):
        (home / _LAST_TICK).touch()


class Pulse:
    """Its clock stands still while the machine sleeps."""

    def __init__(
        self, workspace: Workspace, say: Callable[[str], None], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._home, self._say, self._clock = workspace.home, say, clock
        self._stamp = stamp_of(self._home / _LAST_TICK)
        self._felt_at: float | None = None
        self._next_look, self._has_told = 0.0, False
        remember(self._home, workspace.config.alerts)

    def feel(self) -> None:
        """To be called often, once Dagster is up. The next tick ends the trouble."""
        now, stamp = self._clock(), stamp_of(self._home / _LAST_TICK)
        if self._felt_at is None or stamp != self._stamp:
            self._stamp, self._felt_at, self._next_look = stamp, now, now + _GRACE_SECONDS
            if self._has_told:  # What found no room is in this process's memory, where no tick can end it.
                with journal_to_write(self._home, None) as journal:
                    journal.record()
                self._has_told = False
        elif now >= self._next_look:
            self._next_look = now + _RETRY_SECONDS
            if now - self._felt_at >= outline_of(self._home).schedule.inbox + _GRACE_SECONDS:
                told = self._tell(
                    "Dagster has stopped running the sensor `alerts`.\nCheck that it is turned on, and that "
                    f"Dagster's storage works. See {self._home / PRIVATE_FOLDER / 'dagster' / DAEMON_LOG}."
                )
                self._has_told = True
                for line in told.lines() if told.alerts else ():
                    self._say(line)

    @contextmanager
    def telling_of_its_end(self) -> Iterator[None]:
        try:
            yield
        except UsageError:
            raise
        except (GlassmindError, OSError) as error:
            for each in self._tell(cause_of(error)).undelivered:
                self._say(f"warning: {each}")
            raise

    def _tell(self, cause: str) -> Delivery:
        with suppress(GlassmindError, OSError):
            workspace = Workspace.open(self._home)
            remember(self._home, workspace.config.alerts)
            if not is_busy(workspace):
                return tell_failure(workspace, cannot_watch(cause))
        return tell_without_lake(self._home, cannot_watch(cause))
