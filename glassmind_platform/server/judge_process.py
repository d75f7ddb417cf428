"""Runs the plan whenever something is due in the waiting room. It ends when its input does."""

import gc
import os
import pickle
import signal
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path
from typing import IO, Final

from glassmind_platform.alerts.failures import cause_of, failed_run
from glassmind_platform.alerts.journal import Journal
from glassmind_platform.alerts.telling import tell, tell_failure
from glassmind_platform.engine.pending import is_busy, pending_work
from glassmind_platform.engine.plan import plan, run_plan
from glassmind_platform.ingest.files import Source
from glassmind_platform.quality.expectations import validator
from glassmind_platform.queries.standing import Standing, config_stamp, log_stamp, read_standing
from glassmind_platform.runs import Run
from glassmind_platform.server.judge import Report
from glassmind_platform.traces.waiting import FILE_NAME, WaitingRoom
from glassmind_platform.workspace import PRIVATE_FOLDER, Watcher, Workspace

_JOB: Final = "glassmind_service"
_LOOK_EVERY: Final = 0.1
_PAUSE_BETWEEN_RUNS: Final = 0.5
"""Lets commands have the lake."""
_LONGEST_PAUSE: Final = 60


class _Loop(Watcher):
    def __init__(self, home: Path, output: IO[bytes]) -> None:
        self._home, self._output = home, output
        self._room = WaitingRoom(home / PRIVATE_FOLDER / FILE_NAME)
        self._standing: Standing | None = None
        self._workspace: Workspace | None = None
        self._problem: str | None = None
        self._backlog, self._failures, self._next_run = 0, 0, 0.0
        self._is_owed = False
        self._waiting_since: float | None = None

    def notice(self, message: str) -> None:
        self._send(message)

    def look(self) -> None:
        try:
            backlog = self._room.backlog(time.time())
            self._waiting_since = (self._waiting_since or time.time()) if backlog else None
            if not (self._workspace and self._standing and self._standing.is_current):
                self._read()
            elif backlog != self._backlog:
                self._backlog = backlog
                self._report()
            assert self._workspace
            is_due = (backlog or self._is_owed) and time.monotonic() >= self._next_run
            if is_due and not is_busy(self._workspace):
                self._run()
        except Exception as error:
            # Dagster's sensor alerts on a workspace that cannot be read.
            self._standing, self._problem = None, cause_of(error)
            self._report()
            time.sleep(1)

    def _read(self) -> None:
        config = config_stamp(self._home)
        workspace = Workspace.open(self._home)
        self._is_owed |= self._workspace is None and _starts_with_a_run(workspace)
        self._workspace, self._standing = workspace, read_standing(workspace, config)
        self._problem = self._problem if self._failures else None
        self._report()

    def _run(self) -> None:
        config = config_stamp(self._home)
        workspace = Workspace.open(self._home)
        workspace.watcher, run, alerts = self, Run(workspace, Source()), plan()[-1]
        try:
            with workspace.writing():
                self._report(is_judging=True)
                run_plan(run, undecided=[alerts.table])
                # Whoever hears the alert and then asks must get the new answer.
                self._standing, self._problem = read_standing(workspace, config), None
                self._report(is_judging=True)
                alerts.run(run)
                run.told += tell(workspace, ended=[_JOB], retry=False)
                self._standing = replace(self._standing, stamps=config | log_stamp(workspace))
            self._failures, self._is_owed, self._waiting_since = 0, False, None
        except Exception as error:
            self._failures, self._is_owed, self._problem = self._failures + 1, True, cause_of(error)
            run.told += tell_failure(workspace, failed_run(_JOB, self._problem), retry=False)
        self._report()
        for line in run.told.lines():
            self._send(line)
        self._next_run = time.monotonic() + min(
            _LONGEST_PAUSE, _PAUSE_BETWEEN_RUNS * 2 ** min(self._failures, 8)
        )

    def _report(self, *, is_judging: bool = False) -> None:
        self._send(Report(self._standing, self._problem, self._backlog, is_judging, self._waiting_since))

    def _send(self, news: Report | str) -> None:
        pickle.dump(news, self._output)
        self._output.flush()


def _starts_with_a_run(workspace: Workspace) -> bool:
    """For a run that was killed, or a new config. Dagster's run would hold up the first traces for longer."""
    if any(each.trouble.scope == _JOB for each in Journal(workspace.home, workspace).history.open.values()):
        return True  # Until a run has ended that alert, the same failure would be no news.
    work = {each.what for each in pending_work(workspace)}
    return bool(work) and work <= {"an unfinished run", "a changed config"}


def serve() -> None:
    def end_with_the_input() -> None:
        os.read(sys.stdin.fileno(), 1)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=end_with_the_input, daemon=True).start()
    output = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    validator.warm_up()
    gc.set_threshold(200_000)  # A run makes millions of objects, and next to no cycles.
    loop = _Loop(Path(os.environ["GLASSMIND_HOME"]), output)
    while True:
        loop.look()
        time.sleep(_LOOK_EVERY)


if __name__ == "__main__":
    serve()
