"""The sensors: `inbox` starts runs, `alerts` tells what no run would, and `status` keeps the UI true."""

import contextlib
import math
import time
from datetime import UTC, datetime
from typing import Final

import dagster as dg
import msgspec

from glassmind_platform.assets.claims import RECOVER_JOB, SNAPSHOT_JOB
from glassmind_platform.custody.run_history import COMMAND_LINE_TAG
from glassmind_platform.engine.pending import Work, is_busy, pending_work
from glassmind_platform.home import find_home
from glassmind_platform.orchestration.console import announce, open_for_daemon
from glassmind_platform.orchestration.instance import UNFINISHED, cause_of_failure
from glassmind_platform.orchestration.jobs import JOB_NAME
from glassmind_platform.orchestration.outline import Outline, outline_of, reload_location
from glassmind_platform.orchestration.pulse import note_a_tick
from glassmind_platform.orchestration.status import Status
from glassmind_platform.orchestration.watching import Cursor, Outcome, Tick
from glassmind_platform.receipts.canonical import digest
from glassmind_platform.redaction.showing import errors_shown, shown
from glassmind_platform.text import plural

_WORK_TAG: Final = ".dagster/glassmind_work"
"""The prefix hides it in the UI."""
_STARTUP_SECONDS: Final = 300
_LONGEST_PAUSE_SECONDS: Final = 600
_RUNS_RECALLED: Final = 12
_STATUS_EVERY: Final = 10
_JOBS_OF_THE_PLAN: Final = (JOB_NAME, SNAPSHOT_JOB, RECOVER_JOB, "__ASSET_JOB")
"""Dagster has a job of its own for assets that are materialized by hand."""
_NO_WORKSPACE: Final = "There is no workspace. Set GLASSMIND_HOME, or use `glassmind ui`."


def reasons_tag(work: list[Work]) -> dict[str, str]:
    return {"because": shown(", ".join(dict.fromkeys(each.what for each in work)))}


def is_run_under_way(instance: dg.DagsterInstance) -> bool:
    """Before it has the lake's lock. A run that has neither it nor news for minutes has died."""
    recently = datetime.fromtimestamp(time.time() - _STARTUP_SECONDS, UTC)
    runs = instance.get_runs(dg.RunsFilter(statuses=UNFINISHED, updated_after=recently))
    return any(run.job_name in (JOB_NAME, SNAPSHOT_JOB) and COMMAND_LINE_TAG not in run.tags for run in runs)


def build_sensors(loaded: Outline) -> list[dg.SensorDefinition]:
    every, shown_status = math.ceil(loaded.schedule.inbox), Status()

    @dg.sensor(
        description="Starts a run for new input, a changed config, a passed horizon or a session gone quiet.",
        job_name=JOB_NAME,
        minimum_interval_seconds=every,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def inbox(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        if find_home() is None:
            return dg.SkipReason(_NO_WORKSPACE)
        with errors_shown():
            workspace = open_for_daemon()
            if is_run_under_way(context.instance) or is_busy(workspace):
                return dg.SkipReason("A run is under way.")
            work = pending_work(workspace)
        if not work:
            return dg.SkipReason("Nothing is new.")
        key = digest([workspace.state.origin, *(each.key for each in work)])[:16]
        if hold := _why_not_again(context, key, every):
            return dg.SkipReason(hold)
        return dg.RunRequest(tags=reasons_tag(work) | {_WORK_TAG: key})

    @dg.sensor(
        description="Tells of silence and failures, retries delivery, and sends the heartbeat.",
        minimum_interval_seconds=every,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def alerts(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        home = find_home()
        if home is None:
            return dg.SkipReason(_NO_WORKSPACE)
        pace = Cursor()
        with contextlib.suppress(msgspec.MsgspecError):
            pace = msgspec.json.decode(context.cursor or "{}", type=Cursor)
        outcomes, seen_until = _outcomes_since(context.instance, pace.runs_seen_until)
        tick = Tick(home, pace, lambda: datetime.now(UTC))
        tick.run(outcomes)
        note_a_tick(home)
        if tick.has_told_outcomes:
            pace.runs_seen_until = seen_until
        context.update_cursor(msgspec.json.encode(pace).decode())
        announce(*tick.lines)
        return dg.SkipReason(shown(tick.lines[0]) if tick.lines else "Nothing to tell.")

    @dg.sensor(
        description="Shows each claim and table as it stands, whoever changed it, and loads new config.",
        minimum_interval_seconds=min(every, _STATUS_EVERY),
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def status(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        home = find_home()
        if home is None:
            return dg.SkipReason(_NO_WORKSPACE)
        changed = shown_status.show(home, context.instance)
        if outline_of(home, loaded) != loaded and reload_location(context):
            announce("The claims or times in glassmind.toml have changed, and are now in force.")
        return dg.SkipReason(f"Updated {plural(changed, 'asset')}." if changed else "Nothing has changed.")

    return [inbox, alerts, status]


def _why_not_again(context: dg.SensorEvaluationContext, key: str, every: int) -> str | None:
    """A run key would never retry a failure, so the last runs are asked instead."""
    mine = dg.RunsFilter(job_name=JOB_NAME, tags={"dagster/sensor_name": context.sensor_name})
    records = context.instance.get_run_records(mine, limit=_RUNS_RECALLED)
    if not records or records[0].dagster_run.tags.get(_WORK_TAG) != key:
        return None
    if records[0].dagster_run.is_success:
        return "The last run did all that can be done with what is here."
    failures = next(
        (count for count, each in enumerate(records) if each.dagster_run.is_success), len(records)
    )
    wait = records[0].update_timestamp.timestamp() + min(_LONGEST_PAUSE_SECONDS, every * 2 ** (failures - 1))
    return f"The last run failed. Trying again in {wait - time.time():.0f} s." if wait > time.time() else None


def _outcomes_since(instance: dg.DagsterInstance, since: float) -> tuple[list[Outcome], float]:
    """Of the runs that ended after `since`, and when the last one did. At first, only of the newest."""
    ended = dg.RunsFilter(
        statuses=[dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE],
        updated_after=datetime.fromtimestamp(since, UTC),
    )
    records = instance.get_run_records(ended, limit=None if since else 1, order_by="update_timestamp")
    outcomes = []
    for run in (each.dagster_run for each in reversed(records)):
        if COMMAND_LINE_TAG in run.tags:
            continue
        job = JOB_NAME if run.job_name.startswith(_JOBS_OF_THE_PLAN) else run.job_name
        is_by_hand = not run.tags.keys() & {"dagster/sensor_name", "dagster/schedule_name"}
        cause = None if run.is_success else cause_of_failure(instance, run.run_id, is_by_hand=is_by_hand)
        if job.startswith("glassmind_") and (cause or run.is_success):
            outcomes.append(Outcome(job, cause))
    return outcomes, max((each.update_timestamp.timestamp() for each in records), default=since or 1)
