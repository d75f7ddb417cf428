"""`report`: the claims for people who do not have the lake."""

from pathlib import Path
from typing import Annotated

import typer

from glassmind_platform.cli.options import Agent, Home, Json, open_workspace
from glassmind_platform.cli.output import print_json, say
from glassmind_platform.home import find_home


def register(app: typer.Typer) -> None:
    app.command()(report)


def report(
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The HTML file. Default: report.html in the workspace."),
    ] = None,
    badge: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write a status badge as SVG.")
    ] = None,
    card: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write a capability card as Markdown.")
    ] = None,
    consensus_badge: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write a badge of how well reflections agree.")
    ] = None,
    agent: Agent = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Write the pages about the claims and their evidence to one HTML file."""
    from glassmind_platform.report.publishing import publish

    files = {"out": out, "badge": badge, "card": card, "consensus_badge": consensus_badge}
    published = publish(lambda: open_workspace(home), home=find_home(home), agent=agent, **files)
    if as_json:
        print_json(published)
        return
    say((f"{published.verdict}.", "bold"))
    for path in filter(None, (published.report, published.badge, published.card, published.consensus_badge)):
        say(f"Wrote {path}")
