"""One tick of the `alerts` sensor: what no run would tell, retries, and the heartbeat.

It needs no run and never waits for the lake, so it still speaks when runs cannot.
"""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Final, NamedTuple

import msgspec

from glassmind_platform.alerts.failures import (
    FULL_DISK,
    JUDGING_JOBS,
    WORKSPACE_SCOPE,
    cannot_watch,
    cause_of,
    failed_run,
)
from glassmind_platform.alerts.journal import Journal
from glassmind_platform.alerts.sending import beat
from glassmind_platform.alerts.survey import Findings, Survey
from glassmind_platform.alerts.targets import name_targets, remember, salvage_settings
from glassmind_platform.alerts.telling import tell, tell_failure, tell_without_lake
from glassmind_platform.config.operations import Alerts
from glassmind_platform.engine.pending import is_busy, waiting_input
from glassmind_platform.errors import GlassmindError
from glassmind_platform.runs import Delivery
from glassmind_platform.workspace import Workspace

_LONGEST_PAUSE_SECONDS: Final = 300
_Teller = Callable[..., Delivery]


class Outcome(NamedTuple):
    job: str
    failure: str | None


class Cursor(msgspec.Struct):
    """The sensor's cursor, in seconds since 1970. Losing it costs no alert about a claim."""

    runs_seen_until: float = 0
    failing_since: float | None = None
    retry_at: float = 0
    beat_at: float = 0
    busy_since: float | None = None
    busy_at_version: int | None = None
    could_not_watch: bool = False


class Tick:
    def __init__(self, home: Path, pace: Cursor, clock: Callable[[], datetime]) -> None:
        self.lines: list[str] = []
        """For the terminal."""
        self.has_told_outcomes = False
        self._home, self._pace, self._clock, self._now = home, pace, clock, clock().timestamp()
        self._retry = self._now >= pace.retry_at

    def run(self, outcomes: Sequence[Outcome]) -> None:
        """`outcomes` are of the runs that have ended since they were last told, oldest first."""
        try:
            workspace = Workspace.open(self._home)
        except Exception as error:
            settings = salvage_settings(self._home)
            self._tell_of(error, partial(tell_without_lake, self._home, settings=settings))
        else:
            workspace.clock, settings = self._clock, workspace.config.alerts
            remember(self._home, settings)
            self._look_at(workspace, outcomes)
        self._beat(settings)

    def _look_at(self, workspace: Workspace, outcomes: Sequence[Outcome]) -> None:
        teller: _Teller = partial(tell_without_lake, self._home, settings=workspace.config.alerts)
        try:
            if is_busy(workspace):
                self._require_progress(workspace)
            else:
                # The log may know that a run has met the same fault, and has told of it.
                self._pace.busy_since, teller = None, partial(tell_failure, workspace)
                self._watch(workspace, outcomes)
        except Exception as error:
            self._tell_of(error, teller)

    def _tell_of(self, error: Exception, teller: _Teller) -> None:
        self._pace.could_not_watch = True
        self._note(teller(cannot_watch(cause_of(error)), retry=self._retry))

    def _watch(self, workspace: Workspace, outcomes: Sequence[Outcome]) -> None:
        history = (journal := Journal(self._home, workspace)).history
        last = {each.job: each.failure for each in outcomes}
        # Runs that failed in an outage are covered by its alert. One that fails after it is told.
        failed = [] if self._pace.could_not_watch else outcomes
        of_runs = Findings(
            [failed_run(each.job, each.failure) for each in failed if each.failure],
            [WORKSPACE_SCOPE, *(job for job, failure in last.items() if failure is None)],
        )
        troubles, scopes = of_runs.and_(_findings(workspace))
        if (
            journal.unlogged
            or history.ended_by(scopes, troubles)
            or (FULL_DISK in history.open and JUDGING_JOBS.intersection(scopes))
            or any(history.is_news(each) for each in troubles)
            or (self._retry and history.owed(name_targets(workspace.config.alerts.urls)))
        ):
            # Look again under the lock: what was seen without it may have been half of a run.
            with workspace.writing():
                self._note(tell(workspace, *of_runs.and_(_findings(workspace)), retry=self._retry))
        self.has_told_outcomes, self._pace.could_not_watch = True, False

    def _require_progress(self, workspace: Workspace) -> None:
        pace, version = self._pace, workspace.ledger.log.table.version
        if pace.busy_since is None or pace.busy_at_version != version:
            pace.busy_since, pace.busy_at_version = self._now, version
        if self._now - pace.busy_since >= workspace.config.schedule.stuck_after:
            raise GlassmindError(
                f"{workspace.store.root}: a process has held the lake for longer than [schedule] stuck_after "
                "without deciding anything.\nEnd that run. The next one completes whatever it began."
            )

    def _note(self, told: Delivery) -> None:
        """The pause between tries is a tenth of the outage so far."""
        pace = self._pace
        is_same_outage = told.undelivered and pace.failing_since is not None and not told.alerts
        self.lines += [] if is_same_outage else told.lines()
        if told.undelivered:
            pace.failing_since = pace.failing_since or self._now
            pace.retry_at = self._now + min(_LONGEST_PAUSE_SECONDS, (self._now - pace.failing_since) / 10)
        elif self._retry:
            pace.failing_since = None

    def _beat(self, settings: Alerts) -> None:
        if settings.heartbeat and self._now - self._pace.beat_at >= settings.heartbeat_every:
            self._pace.beat_at = self._now
            if failure := beat(settings.heartbeat, settings.timeout):
                self.lines.append(f"warning: the heartbeat failed: {failure}")


def _findings(workspace: Workspace) -> Findings:
    """Input that waits may be the very thing that seems absent. The run that reads it will tell."""
    survey = Survey(workspace)
    logged, absent = survey.logged(), survey.absences()
    return logged if absent.troubles and waiting_input(workspace) else logged.and_(absent)
