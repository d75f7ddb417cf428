"""`glassmind run`: the main job."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from glassmind_platform.cli.options import Home, Json, given_name, open_workspace
from glassmind_platform.errors import UsageError

if TYPE_CHECKING:
    from glassmind_platform.audit.events import SuiteRan
    from glassmind_platform.engine.outcome import RunReport
    from glassmind_platform.ingest.files import Source
    from glassmind_platform.workspace import Workspace

Summary = Annotated[
    Path | None,
    typer.Option("--summary", help="Append a Markdown summary, for a pull request, to this file."),
]


def run(
    paths: Annotated[list[Path] | None, typer.Argument(help="Files or folders. Default: the inbox.")] = None,
    agent: Annotated[str | None, typer.Option(help="The agent that result files are about.")] = None,
    suite: Annotated[str | None, typer.Option(help="The suite that result files are about.")] = None,
    profile: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="What else defines the agent. Repeatable.")
    ] = None,
    run_name: Annotated[
        str | None,
        typer.Option("--run", metavar="NAME", help="Tells a new run from a copy of one with equal results."),
    ] = None,
    snapshot: Annotated[
        bool, typer.Option("--snapshot", help="Take a snapshot afterwards. Fails if the paths miss a claim.")
    ] = False,
    history: Annotated[
        bool,
        typer.Option(
            "--history", help="The input is the past: its failures do not count against newer evidence."
        ),
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what would be read from each file, and write nothing.")
    ] = False,
    summary: Summary = None,
    home: Home = None,
    as_json: Json = False,
) -> int:
    """Take in receipts and result files, measure them, judge the claims, and alert.

    Exit codes: 0 all well, 1 the platform failed, 2 wrong usage or config, 3 a claim is falsified,
    4 stale, 5 unsupported, 6 some input was refused or too thin to judge.
    """
    if dry_run and (snapshot or summary):
        raise UsageError("--dry-run writes nothing.\nLeave out --snapshot and --summary.")
    if run_name is not None and not paths:
        raise UsageError("--run would make a new run of every file in the inbox.\nName the run's own files.")
    if not dry_run:
        start_checks()
    from glassmind_platform.ingest.files import Source, is_large, require_paths

    source = Source(
        paths or (),
        given_name("--agent", agent),
        given_name("--suite", suite),
        _profile(profile or []),
        given_name("--run", run_name),
        is_history=history,
    )
    if dry_run:
        from glassmind_platform.cli import dry_run as previewing

        return previewing.dry_run(source, home, as_json)
    workspace = open_workspace(home)
    require_paths(source.paths)
    if is_large(source.paths):
        workspace.workers.start()
    return finish(run_job(workspace, source, snapshot=snapshot), summary, as_json)


def start_checks() -> None:
    """Great Expectations takes longest to load, so it starts first."""
    from glassmind_platform.quality.expectations import validator

    validator.warm_up_if_needed()


def run_job(
    workspace: "Workspace",
    source: "Source",
    *,
    snapshot: bool = False,
    snapshot_agent: str | None = None,
    commands: Sequence["SuiteRan"] = (),
) -> "RunReport":
    from glassmind_platform.engine.outcome import report_on
    from glassmind_platform.orchestration.execution import executed

    with executed(workspace, source, snapshot=snapshot, snapshot_agent=snapshot_agent) as done:
        return report_on(done, commands, snapshot=snapshot)


def finish(report: "RunReport", summary: Path | None, as_json: bool) -> int:
    from glassmind_platform.cli.output import print_json, write_file
    from glassmind_platform.cli.show_run import show_run, show_trouble
    from glassmind_platform.report.summary import summary_markdown

    if not as_json:
        show_run(report)
    show_trouble(report)
    if summary is not None:
        markdown = summary_markdown(report.agents, report.trouble(), report.exit_code)
        write_file("--summary", summary, markdown.encode(), append=True)
    if as_json:
        print_json(report)
    return report.exit_code


def _profile(pairs: list[str]) -> dict[str, str]:
    profile = {}
    for pair in pairs:
        key, equals, value = pair.encode(errors="backslashreplace").decode().partition("=")
        if not key or not equals:
            raise UsageError("--profile needs KEY=VALUE.\nWrite, for example, --profile prompt=v7.")
        profile[key] = value
    return profile
