"""The process that judges, as the service sees it: kept alive, and heard for how the claims stand."""

import asyncio
import contextlib
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Final, NamedTuple

from glassmind_platform.queries.standing import Standing
from glassmind_platform.server.answers import try_later

_SECONDS_FOR_NEWS: Final = 10
_SECONDS_BEFORE_A_RESTART: Final = 3
_SECONDS_BEHIND: Final = 300


class Report(NamedTuple):
    standing: Standing | None
    """None where the workspace cannot be read."""
    problem: str | None
    backlog: int
    is_judging: bool
    """It holds the lake, and will report when it has decided. Till then `standing` is the newest."""
    waiting_since: float | None = None
    """By the wall clock, for evidence that is due and has had no run yet."""

    def doubt(self, now: float) -> str | None:
        """Why the claims may hide a fall."""
        is_behind = self.waiting_since is not None and now - self.waiting_since > _SECONDS_BEHIND
        return "my newest work has not been judged" if self.problem or is_behind else None


class Judge:
    """A process of its own, so that a long run slows no answer, and takes its memory with it if it dies."""

    def __init__(self, home: Path, say: Callable[[str], None]) -> None:
        self.has_reported = threading.Event()
        self._home, self._say = home, say
        self._report = Report(None, "Judging has not begun yet.", 0, False)
        self._stop = threading.Event()
        self._process: subprocess.Popen[bytes] | None = None
        self._starting = threading.Lock()
        self._keeper = threading.Thread(target=self._keep_alive, daemon=True)
        self._keeper.start()

    @property
    def problem(self) -> str | None:
        return self._report.problem

    @property
    def doubt(self) -> str | None:
        return self._report.doubt(time.time())

    @property
    def agents(self) -> list[str]:
        """As last heard."""
        return [*standing.agents] if (standing := self._report.standing) else []

    @property
    def backlog(self) -> int:
        return self._report.backlog

    async def standing(self) -> Standing:
        """Waits where a command has changed the lake since. An answer that may be outdated is none."""
        deadline = time.monotonic() + _SECONDS_FOR_NEWS
        while (report := self._report).standing and time.monotonic() < deadline:
            if report.is_judging or report.standing.is_current:
                return report.standing
            await asyncio.sleep(0.01)
        raise try_later(503, report.problem or "The claims are being read again. Try again.", 1)

    def close(self) -> None:
        """A run that is cut short is completed by the next."""
        with self._starting:
            self._stop.set()
            if self._process and self._process.stdin:
                self._process.stdin.close()
        self._keeper.join()

    def _keep_alive(self) -> None:
        while process := self._start():
            assert process.stdout
            with process, contextlib.suppress(EOFError, pickle.UnpicklingError):
                while True:
                    self._hear(pickle.load(process.stdout))
            if not self._stop.is_set():
                problem = (
                    f"The process that judges ended with code {process.returncode}. It is started again."
                )
                self._hear(f"warning: {problem}")
                self._hear(Report(None, problem, 0, False))
                self._stop.wait(_SECONDS_BEFORE_A_RESTART)

    def _start(self) -> "subprocess.Popen[bytes] | None":
        with self._starting:
            if self._stop.is_set():
                return None
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.judge_process"],
                env=os.environ | {"GLASSMIND_HOME": str(self._home)},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                start_new_session=True,
            )
            return self._process

    def _hear(self, news: Report | str) -> None:
        if isinstance(news, str):
            with contextlib.suppress(OSError):  # The terminal may be gone.
                self._say(news)
        else:
            self._report = news
            self.has_reported.set()
