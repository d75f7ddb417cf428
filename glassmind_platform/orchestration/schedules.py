"""The schedules. Each looks first, and starts no run that would do nothing."""

from collections.abc import Callable

import dagster as dg

from glassmind_platform.alerts.failures import cause_of
from glassmind_platform.assets.claims import SNAPSHOT_JOB
from glassmind_platform.config.operations import Schedule
from glassmind_platform.custody.run_history import expired_runs
from glassmind_platform.custody.upkeep import is_upkeep_due
from glassmind_platform.engine.pending import is_busy, pending_work, would_snapshot
from glassmind_platform.errors import GlassmindError
from glassmind_platform.ingest.suites import due_suites
from glassmind_platform.orchestration.chores import SUITES_JOB, UPKEEP_JOB, turn_at_suites
from glassmind_platform.orchestration.jobs import JOB_NAME
from glassmind_platform.orchestration.sensors import is_run_under_way, reasons_tag
from glassmind_platform.workspace import Workspace

Decision = dg.RunRequest | dg.SkipReason
Decide = Callable[[Workspace, dg.DagsterInstance], Decision]


def re_evaluate(workspace: Workspace, instance: dg.DagsterInstance) -> Decision:
    """Holds the claims against the clock, and tries again what the inbox sensor has given up on."""
    if is_run_under_way(instance) or is_busy(workspace):
        return dg.SkipReason("A run is under way.")
    work = pending_work(workspace)
    return dg.RunRequest(tags=reasons_tag(work)) if work else dg.SkipReason("Nothing is due.")


def suite_commands(workspace: Workspace, _: dg.DagsterInstance) -> Decision:
    """Runs the [suite.NAME] commands that are due, for fresh evidence."""
    if not due_suites(workspace):
        return dg.SkipReason("No command is due.")
    with turn_at_suites(workspace) as is_free:
        return dg.RunRequest() if is_free else dg.SkipReason("Commands are still running.")


def snapshot(workspace: Workspace, _: dg.DagsterInstance) -> Decision:
    """Lands a new checkpoint for each agent whose head is out of date."""
    if is_busy(workspace) or pending_work(workspace) or would_snapshot(workspace):
        return dg.RunRequest()
    return dg.SkipReason("Nothing has changed, so the heads stay.")


def upkeep(workspace: Workspace, instance: dg.DagsterInstance) -> Decision:
    """Compacts and vacuums the tables, and deletes old suite output and old runs."""
    is_due = is_upkeep_due(workspace) or expired_runs(instance, workspace)
    return dg.RunRequest() if is_due else dg.SkipReason("There is nothing to tidy.")


def build_schedules(times: Schedule) -> list[dg.ScheduleDefinition]:
    planned: list[tuple[Decide, str, str | None]] = [
        (re_evaluate, JOB_NAME, times.re_evaluate),
        (suite_commands, SUITES_JOB, times.re_evaluate),
        (snapshot, SNAPSHOT_JOB, times.snapshot),
        (upkeep, UPKEEP_JOB, times.upkeep),
    ]
    return [_schedule(decide, job, cron, times.timezone) for decide, job, cron in planned if cron]


def _schedule(decide: Decide, job: str, cron: str, timezone: str) -> dg.ScheduleDefinition:
    def tick(context: dg.ScheduleEvaluationContext) -> Decision:
        try:
            workspace = Workspace.open()
            _ = workspace.state
        except (GlassmindError, OSError) as error:
            return dg.SkipReason(cause_of(error))  # The `alerts` sensor meets the same, and tells.
        try:
            return decide(workspace, context.instance)
        except Exception:
            # A failed tick would tell nobody. The run meets the same fault, and its failure is alerted.
            context.log.exception("Could not tell whether there is work to do.")
            return dg.RunRequest()

    return dg.ScheduleDefinition(
        name=decide.__name__,
        description=decide.__doc__,
        job_name=job,
        cron_schedule=cron,
        execution_timezone=timezone,
        execution_fn=tick,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
