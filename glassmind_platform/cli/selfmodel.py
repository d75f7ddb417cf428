"""`glassmind selfmodel` and `glassmind patch`: the lifecycle by hand."""

from pathlib import Path
from typing import Annotated

import typer

from glassmind_platform.cli.options import Agent, Home, Json, open_workspace
from glassmind_platform.cli.output import print_json, say
from glassmind_platform.cli.run import Summary, finish, run_job, start_checks

selfmodel = typer.Typer(help="Take, list, show, compare and falsify checkpoints.", rich_markup_mode=None)
patch = typer.Typer(help="Record that a patch was accepted or rejected.", rich_markup_mode=None)

Root = Annotated[str, typer.Argument(help="A checkpoint's root, or its first characters.")]
PatchFile = Annotated[Path, typer.Argument(help="Any file. The ledger keeps its name and SHA-256.")]
PatchAgent = Annotated[str | None, typer.Option("--agent", help="The agent that it patches. Default: all.")]


@selfmodel.command()
def snapshot(agent: Agent = None, home: Home = None, as_json: Json = False) -> None:
    """Take in the inbox, and land a new checkpoint unless nothing has changed."""
    start_checks()
    from glassmind_platform.ingest.files import Source

    report = run_job(open_workspace(home), Source(), snapshot=True, snapshot_agent=agent)
    finish(report, None, as_json)
    if not report.checkpoints and not as_json:
        has_checkpoint = any(each.selfmodel_root for each in report.agents)
        say(
            "Nothing has changed, so the head stays."
            if has_checkpoint
            else "No checkpoint: a first one needs a claim that is met."
        )


@selfmodel.command("list")
def list_checkpoints(agent: Agent = None, home: Home = None, as_json: Json = False) -> None:
    """List the checkpoints, oldest first."""
    from glassmind_platform.cli.show_checkpoints import show_list
    from glassmind_platform.queries import checkpoints
    from glassmind_platform.queries.status import current_state

    found = checkpoints.list_checkpoints(current_state(open_workspace(home)), agent)
    if as_json:
        print_json({"checkpoints": found})
    else:
        show_list(found)


@selfmodel.command()
def show(
    root: Annotated[
        str | None, typer.Argument(help="A root, or its first characters. Default: the newest.")
    ] = None,
    agent: Agent = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Show one checkpoint: its body, claims and known failure modes."""
    from glassmind_platform.cli.show_checkpoints import show_checkpoint
    from glassmind_platform.queries import checkpoints
    from glassmind_platform.queries.status import current_state

    known = checkpoints.list_checkpoints(current_state(open_workspace(home)), agent)
    (print_json if as_json else show_checkpoint)(checkpoints.find_checkpoint(known, root))


@selfmodel.command()
def diff(parent: Root, child: Root, home: Home = None, as_json: Json = False) -> None:
    """Show what changed between two checkpoints."""
    from glassmind_platform.cli.show_checkpoints import show_diff
    from glassmind_platform.queries.checkpoints import diff_checkpoints

    (print_json if as_json else show_diff)(diff_checkpoints(open_workspace(home), parent, child))


@selfmodel.command()
def falsify(
    re_evaluate_claims: Annotated[
        bool,
        typer.Option("--re-evaluate-claims", help="First run each [suite.NAME] command, for fresh evidence."),
    ] = False,
    summary: Summary = None,
    home: Home = None,
    as_json: Json = False,
) -> int:
    """Hold the claims against the inbox, the config and the clock. Exits as `run` does."""
    start_checks()
    from glassmind_platform.ingest.files import Source
    from glassmind_platform.ingest.suites import run_suites

    workspace = open_workspace(home)
    ran = run_suites(workspace, list(workspace.config.suite)) if re_evaluate_claims else []
    return finish(run_job(workspace, Source(), commands=ran), summary, as_json)


@patch.command()
def accept(file: PatchFile, agent: PatchAgent = None, home: Home = None, as_json: Json = False) -> None:
    """Accept a patch. The claims that were measured without it go stale."""
    _decide(file, agent, home, as_json, accepted=True)


@patch.command()
def reject(file: PatchFile, agent: PatchAgent = None, home: Home = None, as_json: Json = False) -> None:
    """Reject a patch. The next checkpoint records that."""
    _decide(file, agent, home, as_json, accepted=False)


def _decide(file: Path, agent: str | None, home: Path | None, as_json: bool, *, accepted: bool) -> None:
    from glassmind_platform.cli.show_claims import show_status
    from glassmind_platform.custody.patches import decide_patch
    from glassmind_platform.queries.status import read_status

    workspace = open_workspace(home)
    decided, is_new = decide_patch(workspace, file, agent, accepted=accepted)
    agents = read_status(workspace)
    if as_json:
        print_json(
            {"patch_sha256": decided.patch_sha256, "accepted": accepted, "is_new": is_new, "agents": agents}
        )
        return
    decision = "accepted" if accepted else "rejected"
    say(f"Patch {decided.patch_sha256[:12]} {'is' if is_new else 'was already'} {decision}.")
    show_status(agents)
