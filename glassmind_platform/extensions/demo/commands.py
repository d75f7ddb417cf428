"""`glassmind demo`."""

import contextlib
import itertools
import sys
from pathlib import Path
from typing import Annotated

import typer

from glassmind_platform.cli.options import Json
from glassmind_platform.cli.output import print_json
from glassmind_platform.cli.run import start_checks

_FOLDER = "glassmind-demo"


app = typer.Typer()
COMMANDS = [app]


@app.command()
def demo(
    home: Annotated[
        Path | None, typer.Option(help=f"Where to make the demo's own workspace. Default: ./{_FOLDER}.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31, help="Seeds the ice.")] = 0,
    as_json: Json = False,
) -> None:
    """Watch an agent earn claims on FrozenLake, lose them, and earn some back."""
    start_checks()
    from glassmind_platform.extensions.demo.story import tell_story

    with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
        story = tell_story(_unused_folder(home), seed)
    if as_json:
        print_json(story)


def _unused_folder(named: Path | None) -> Path:
    """The demo never writes among files that are there already."""
    if named is not None and not (named.is_dir() and any(named.iterdir())):
        return named.resolve()
    names = itertools.chain([_FOLDER], (f"{_FOLDER}-{number}" for number in itertools.count(2)))
    return next(path for name in names if not (path := Path(named or ".", name).resolve()).exists())
