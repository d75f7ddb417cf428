"""The two jobs that materialize nothing: running suite commands, and upkeep."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Final

import dagster as dg
from filelock import lock_descriptor

from glassmind_platform.custody.run_history import trim_run_history
from glassmind_platform.custody.upkeep import keep_up
from glassmind_platform.ingest.suites import due_suites, run_suites
from glassmind_platform.orchestration.console import open_for_daemon
from glassmind_platform.orchestration.instance import forget_runless_events
from glassmind_platform.workspace import Workspace

SUITES_JOB: Final = "glassmind_suite_commands"
UPKEEP_JOB: Final = "glassmind_upkeep"


@contextmanager
def turn_at_suites(workspace: Workspace) -> Iterator[bool]:
    """False while another run has it. A command may outlast the hour, and is due until it ends."""
    with workspace.private("suites.lock").open("a") as lock:
        yield lock_descriptor(lock.fileno(), blocking=False)


@dg.op(description="Without the lake's lock, so that other evidence is judged meanwhile.")
def run_due_commands() -> dg.Output[None]:
    workspace = open_for_daemon()
    with turn_at_suites(workspace) as is_ours:
        ran = run_suites(workspace, due_suites(workspace)) if is_ours else []
    return dg.Output(None, metadata={"run": len(ran), "failed": sum(bool(each.failure) for each in ran)})


@dg.op
def tidy(context: dg.OpExecutionContext) -> dg.Output[None]:
    workspace = open_for_daemon()
    with workspace.writing():
        done, runs = keep_up(workspace), trim_run_history(context.instance, workspace)
    cutoff = workspace.clock() - timedelta(seconds=workspace.config.schedule.keep_runs)
    forget_runless_events(context.instance, cutoff)
    return dg.Output(None, metadata=vars(done) | {"runs_deleted": runs})


@dg.job(
    name=SUITES_JOB,
    description="Run the [suite.NAME] commands that are due. The inbox sensor takes in their output.",
    executor_def=dg.in_process_executor,
    resource_defs={"io_manager": dg.mem_io_manager},
)
def suite_commands_job() -> None:
    run_due_commands()


@dg.job(
    name=UPKEEP_JOB,
    description="Merge small files, and delete replaced ones, old suite output and old runs.",
    executor_def=dg.in_process_executor,
    resource_defs={"io_manager": dg.mem_io_manager},
)
def upkeep_job() -> None:
    tidy()
