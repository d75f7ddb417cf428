"""The job that tries to bring claims back, and says why where it cannot."""

from collections.abc import Iterator

import dagster as dg

from glassmind_platform.assets.claims import RECOVER_JOB
from glassmind_platform.engine.plan import run_plan
from glassmind_platform.errors import UsageError
from glassmind_platform.ingest.suites import run_suites
from glassmind_platform.orchestration.chores import turn_at_suites
from glassmind_platform.orchestration.console import open_for_daemon
from glassmind_platform.orchestration.resource import PATHS, daemons_run, with_paths_found
from glassmind_platform.queries.status import ClaimStatus, read_status
from glassmind_platform.redaction.showing import errors_shown
from glassmind_platform.report.summary import headline
from glassmind_platform.workspace import Workspace


@dg.op(description="Without the lake's lock, so that other evidence is judged meanwhile.")
@errors_shown()
def measure_again(context: dg.OpExecutionContext) -> dg.Output[None]:
    workspace = open_for_daemon()
    suites = sorted({claim.suite for _, claim in _not_live(workspace)} & workspace.config.suite.keys())
    with turn_at_suites(workspace) as is_ours:
        if suites and not is_ours:
            raise UsageError("Suite commands are still running.\nLaunch this again when they have ended.")
        ran = run_suites(workspace, suites)
    for failure in (each.failure for each in ran if each.failure):
        context.log.warning(failure)
    return dg.Output(None, metadata={"run": len(ran), "failed": sum(bool(each.failure) for each in ran)})


@dg.op(config_schema={"paths": PATHS}, ins={"after": dg.In(dg.Nothing)})
@errors_shown()
def judge_and_snapshot(context: dg.OpExecutionContext) -> dg.Output[None]:
    with daemons_run(context.op_config["paths"], snapshot=True) as run:
        workspace = run_plan(run).workspace
        lines = [f"{agent}/{each.id} is {each.state}: {each.reason}." for agent, each in _not_live(workspace)]
        if lines:
            raise UsageError("\n".join([*lines, "Deliver evidence that meets each, and launch this again."]))
        return dg.Output(None, metadata={"claims": headline(read_status(workspace))})


@dg.job(
    name=RECOVER_JOB,
    description="Run the [suite.NAME] commands of the claims that are not live, take in what is new, and "
    "take a snapshot. Fails, with the reasons, unless every claim is then live.",
    config=dg.ConfigMapping(
        lambda asked: {"ops": {"judge_and_snapshot": {"config": with_paths_found(asked)}}}, {"paths": PATHS}
    ),
    executor_def=dg.in_process_executor,
    resource_defs={"io_manager": dg.mem_io_manager},
)
def recover_job() -> None:
    judge_and_snapshot(after=measure_again())


def _not_live(workspace: Workspace) -> Iterator[tuple[str, ClaimStatus]]:
    for agent in read_status(workspace):
        yield from ((agent.agent, claim) for claim in agent.claims if claim.state != "live")
