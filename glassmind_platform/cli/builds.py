"""`accept`, `check` and `compare`: the build gate, which needs no lake."""

from pathlib import Path
from typing import Annotated

import typer

from glassmind_platform.cli.options import Home, Json
from glassmind_platform.cli.output import print_json
from glassmind_platform.cli.run import Summary
from glassmind_platform.errors import UsageError

Paths = Annotated[list[Path], typer.Argument(help="Result files or folders.")]
AgentName = Annotated[str | None, typer.Option("--agent", help="The agent that result files are about.")]
SuiteName = Annotated[str | None, typer.Option("--suite", help="The suite that result files are about.")]
LockFile = Annotated[Path | None, typer.Option("--lock", help="The baseline. Default: glassmind.lock.")]
Junit = Annotated[Path | None, typer.Option("--junit", help="Write the verdict to this file as JUnit XML.")]


def accept(
    paths: Paths,
    reason: Annotated[str, typer.Option(help="Why this is the new baseline. The lock keeps it.")],
    agent: AgentName = None,
    suite: SuiteName = None,
    prune: Annotated[bool, typer.Option("--prune", help="Drop the suites that these results lack.")] = False,
    lock: LockFile = None,
    home: Home = None,
    as_json: Json = False,
) -> int:
    """Make these results the baseline in glassmind.lock. Give several runs, and it learns what is flaky."""
    from glassmind_platform.builds import accepting
    from glassmind_platform.cli.project import Project
    from glassmind_platform.cli.show_builds import show_acceptance

    if not reason.strip():
        raise UsageError('--reason is empty.\nSay why this is the new baseline, like --reason "new prompt".')
    project = Project.open(home, lock)
    last = project.read_lock()
    build = project.read_build(paths, project.options(agent, suite, last))
    new, acceptance = accepting.accept(last, build, project.scales(), project.redacted(reason), prune=prune)
    if new:
        project.write_lock(new)
    if as_json:
        print_json({"lock": project.lock if new else None, **vars(acceptance)})
    else:
        show_acceptance(acceptance, project.lock)
    return acceptance.exit_code


def check(
    paths: Paths,
    agent: AgentName = None,
    suite: SuiteName = None,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="SUITE", help="Expect only this suite of the lock. Repeatable."),
    ] = None,
    summary: Summary = None,
    junit: Junit = None,
    lock: LockFile = None,
    home: Home = None,
    as_json: Json = False,
) -> int:
    """Hold this build against glassmind.lock, sample by sample, and against the claims on fixed suites.

    Exit codes: 0 all well, 2 wrong usage or config, 3 a regression or a broken claim, 4 the two cannot be
    compared, 5 something has no results, 6 some input was refused or too thin to judge.
    """
    from glassmind_platform.builds import checking
    from glassmind_platform.cli.project import Project
    from glassmind_platform.cli.show_builds import outcome_of, tell

    project = Project.open(home, lock)
    baseline = project.read_lock()
    build = project.read_build(paths, project.options(agent, suite, baseline), summary, junit)
    verdict = checking.check(baseline, build, project.terms(agent, only or ()))
    return tell(verdict, outcome_of(verdict), summary, junit, as_json)


def compare(
    first: Annotated[
        Path, typer.Argument(metavar="A", help="The results to compare with: a file or folder.")
    ],
    second: Annotated[Path, typer.Argument(metavar="B", help="The other results.")],
    agent: AgentName = None,
    suite: SuiteName = None,
    summary: Summary = None,
    home: Home = None,
    as_json: Json = False,
) -> int:
    """Compare two sets of results, sample by sample. Needs no workspace, and exits 0 whichever is better."""
    from glassmind_platform.builds.contrasting import contrast
    from glassmind_platform.cli.project import Project
    from glassmind_platform.cli.show_builds import contrast_of, tell

    project = Project.open(home, None)
    options = project.options(agent, suite)
    a, b = (project.read_build([path], options, summary) for path in (first, second))
    verdict = contrast(a, b, project.scales())
    return tell(verdict, contrast_of(verdict), summary, None, as_json)
