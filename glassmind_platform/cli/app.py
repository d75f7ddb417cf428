"""The commands, in the order that `--help` lists them."""

from typing import Annotated

import typer

from glassmind_platform.cli import (
    builds,
    claims,
    custody,
    gate,
    init,
    operating,
    query,
    reporting,
    run,
    selfmodel,
)
from glassmind_platform.cli.options import Home, Json
from glassmind_platform.extending import offered

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


@app.callback(invoke_without_command=True)
def glassmind(
    context: typer.Context,
    home: Home = None,
    as_json: Json = False,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Keep statements about what an AI agent can do true. Start with `glassmind demo`."""
    if version:
        from importlib.metadata import version as version_of

        typer.echo(f"glassmind {version_of('glassmind-platform')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())
    context.default_map = _for_every_command(context.command, {"home": home, "as_json": as_json})


def _for_every_command(command: object, defaults: dict[str, object]) -> dict[str, object]:
    """So that `--home` and `--json` may stand before a command's name as well as after it."""
    given = {name: value for name, value in defaults.items() if value}
    return given | {
        name: _for_every_command(each, given) for name, each in getattr(command, "commands", {}).items()
    }


app.command()(init.init)
app.command()(builds.accept)
app.command()(builds.check)
app.command()(builds.compare)
app.command()(run.run)
app.command()(claims.status)
app.command()(claims.why)
app.command()(claims.can)
app.command()(claims.draft)
app.command()(claims.governance)
app.command()(query.query)
app.command()(gate.gate)
app.add_typer(selfmodel.selfmodel, name="selfmodel")
app.add_typer(selfmodel.patch, name="patch")
for area in (operating, reporting, custody):
    area.register(app)
for commands in offered("commands"):
    app.add_typer(commands)
