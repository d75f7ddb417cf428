"""The options that commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from glassmind_platform.errors import UsageError

if TYPE_CHECKING:
    from glassmind_platform.workspace import Workspace

Home = Annotated[
    Path | None,
    typer.Option(
        "--home", help="The workspace. Default: GLASSMIND_HOME, or the nearest glassmind.toml upward."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document on stdout.")]
Agent = Annotated[str | None, typer.Option("--agent", help="Only this agent.")]


def given_name(option: str, value: str | None) -> str | None:
    if value is not None and (not value.strip() or not value.isprintable()):
        raise UsageError(f"{option} is empty or holds unprintable characters.\nGive a name, or leave it out.")
    return value


def open_workspace(home: Path | None) -> "Workspace":
    from glassmind_platform.cli.progress import TerminalWatcher
    from glassmind_platform.workspace import Workspace

    workspace = Workspace.open(home)
    workspace.watcher = TerminalWatcher()
    return workspace
