"""Running the job from this process, as a Dagster run that the UI shows."""

import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import dagster as dg

from glassmind_platform.alerts.failures import cause_of, failed_run
from glassmind_platform.alerts.telling import tell, tell_failure
from glassmind_platform.custody.run_history import COMMAND_LINE_TAG, trim_when_due
from glassmind_platform.engine.last_runs import remembered
from glassmind_platform.engine.plan import blocked_by
from glassmind_platform.errors import GlassmindError, UsageError
from glassmind_platform.ingest.files import Source
from glassmind_platform.orchestration.instance import open_instance
from glassmind_platform.orchestration.jobs import JOB_NAME, pipeline
from glassmind_platform.runs import Run
from glassmind_platform.workspace import Workspace
from glassmind_platform.workspace.disk import full_disk, tells_of_a_full_disk


@contextmanager
def executed(
    workspace: Workspace, source: Source, *, snapshot: bool = False, snapshot_agent: str | None = None
) -> Iterator[Run]:
    """The finished run, with the lake still locked. A failure is alerted, and then raised."""
    run = None
    try:
        with workspace.writing():
            run = Run(workspace, source, snapshot, snapshot_agent)
            with remembered(run):
                _execute(run)
            tell(workspace, ended=[JOB_NAME], retry=False)
            yield run
    except UsageError:
        raise
    except Exception as error:
        told = tell_failure(workspace, failed_run(JOB_NAME, cause_of(error)))
        for line in (run.told + told if run else told).lines():
            workspace.watcher.notice(line)
        if not tells_of_a_full_disk(str(error)) and (no_room := full_disk(workspace.home)):
            raise no_room from error
        raise


def _execute(run: Run) -> None:
    """Dagster stores a run's config, so what was typed reaches the stages through `run` alone."""
    config = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        job = _job()
        try:
            with open_instance(run.workspace) as instance, _sigterm_kept():
                tags = {COMMAND_LINE_TAG: "true"}
                job.execute_in_process(config, instance=instance, resources={"run": run}, tags=tags)
                trim_when_due(instance, run.workspace)
        except dg.DagsterExecutionInterruptedError:
            raise KeyboardInterrupt from None
        except dg.DagsterError as error:
            raise blocked_by(run.checks) or GlassmindError(
                f"Dagster could not run the job: {error}"
            ) from error


@cache
def _job() -> dg.JobDefinition:
    return pipeline().resolve_job_def(JOB_NAME)


@contextmanager
def _sigterm_kept() -> Iterator[None]:
    """Dagster leaves SIGTERM with the handler of SIGINT, which a shell's background job ignores."""
    before = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGTERM) != before:
            signal.signal(signal.SIGTERM, before)
