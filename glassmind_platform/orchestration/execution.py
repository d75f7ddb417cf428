"""Running the job from this process, as a Dagster run that the UI shows."""

import json
import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dagster as dg

from glassmind_platform.alerts.failures import cause_of, failed_run
from glassmind_platform.alerts.telling import tell, tell_failure
from glassmind_platform.checks.asset_checks import CHECKS_BEFORE_JUDGING
from glassmind_platform.custody.run_history import COMMAND_LINE_TAG
from glassmind_platform.errors import GlassmindError, UsageError
from glassmind_platform.ingest.files import Source
from glassmind_platform.orchestration.instance import open_instance
from glassmind_platform.orchestration.jobs import JOB_NAME, PIPELINE
from glassmind_platform.redaction.showing import shown
from glassmind_platform.runs import Run
from glassmind_platform.workspace import Workspace


def run_config(
    source: Source, *, snapshot: bool = False, snapshot_agent: str | None = None
) -> dict[str, Any]:
    """Dagster stores and shows this, so it holds no secret. `executed` hands over the source itself."""
    reading = {
        "paths": [str(path.absolute()) for path in source.paths],
        "agent": source.agent,
        "suite": source.suite,
        "history": source.is_history,
        "profile_json": json.dumps(shown(dict(source.profile))),
    }
    deciding = {"snapshot": snapshot, "agent": snapshot_agent}
    return {"ops": {"receipts": {"config": shown(reading)}, "claim_evaluations": {"config": shown(deciding)}}}


@contextmanager
def executed(
    workspace: Workspace, source: Source, *, snapshot: bool = False, snapshot_agent: str | None = None
) -> Iterator[Run]:
    """The finished run, with the lake still locked. A failure is alerted, and then raised."""
    config = run_config(source, snapshot=snapshot, snapshot_agent=snapshot_agent)
    config["loggers"] = {"console": {"config": {"log_level": "CRITICAL"}}}
    run = None
    try:
        with workspace.writing():
            run = Run(workspace, CHECKS_BEFORE_JUDGING, source=source)
            _execute(run, config)
            tell(workspace, ended=[JOB_NAME], retry=False)
            yield run
    except UsageError:
        raise
    except Exception as error:
        told = tell_failure(workspace, failed_run(JOB_NAME, cause_of(error)))
        for line in (run.told + told if run else told).lines():
            workspace.watcher.notice(line)
        raise


def _execute(run: Run, config: dict[str, Any]) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        job = PIPELINE.resolve_job_def(JOB_NAME)
        try:
            with open_instance(run.workspace) as instance, _sigterm_kept():
                job.execute_in_process(
                    config, instance=instance, resources={"run": run}, tags={COMMAND_LINE_TAG: "true"}
                )
        except dg.DagsterExecutionInterruptedError:
            raise KeyboardInterrupt from None
        except dg.DagsterError as error:
            raise _failure(run, error) from error


@contextmanager
def _sigterm_kept() -> Iterator[None]:
    """Dagster leaves SIGTERM with the handler of SIGINT, which a shell's background job ignores."""
    before = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGTERM) != before:
            signal.signal(signal.SIGTERM, before)


def _failure(run: Run, error: dg.DagsterError) -> GlassmindError:
    failed = [check for check in run.checks if check.blocking and not check.passed]
    if not failed:
        return GlassmindError(f"Dagster could not run the job: {error}")
    reports = (
        "\n  ".join([f"The check {each.name} failed. {each.message}", *each.offenders[:5]]) for each in failed
    )
    return GlassmindError("\n".join(reports))
