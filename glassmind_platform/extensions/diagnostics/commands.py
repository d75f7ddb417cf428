"""The commands of the reflective plane. They only read the lake."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from glassmind_platform.cli.options import Agent, Home, Json, open_workspace
from glassmind_platform.cli.output import note, print_json
from glassmind_platform.errors import UsageError
from glassmind_platform.report.files import replace_file
from glassmind_platform.text import plural

Session = Annotated[str | None, typer.Option("--session", help="Only this session.")]
Episode = Annotated[str | None, typer.Option("--episode", help="Only this episode.")]
Turn = Annotated[int | None, typer.Option("--turn", min=0, max=2**53, help="Only this turn, from 0.")]


class Format(StrEnum):
    PROV = "prov"
    OTLP = "otlp"
    OTLP_PROTOBUF = "otlp-protobuf"


app = typer.Typer()
COMMANDS = [app]


@app.command()
def explain(
    session: Annotated[str | None, typer.Option(help="Default: the newest session with turns.")] = None,
    episode: Annotated[
        str | None, typer.Option(help="Default: the first in which something went wrong.")
    ] = None,
    turn: Turn = None,
    agent: Agent = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Tell an episode or a turn in the agent's voice, each sentence citing its receipts."""
    from glassmind_platform.extensions.diagnostics.queries.choosing import choose_session, newest_with_turns
    from glassmind_platform.extensions.diagnostics.queries.explaining import explain_episode
    from glassmind_platform.extensions.diagnostics.showing import show_episode

    workspace = open_workspace(home)
    key = (
        newest_with_turns(workspace, agent) if session is None else choose_session(workspace, agent, session)
    )
    (print_json if as_json else show_episode)(explain_episode(workspace, key, episode, turn))


@app.command()
def metrics(agent: Agent = None, session: Session = None, home: Home = None, as_json: Json = False) -> None:
    """Show each session's nine core metrics, and how well its probabilities are calibrated."""
    from glassmind_platform.extensions.diagnostics.queries.choosing import choose_sessions
    from glassmind_platform.extensions.diagnostics.queries.figures import read_metrics
    from glassmind_platform.extensions.diagnostics.showing import show_metrics

    workspace = open_workspace(home)
    found = read_metrics(workspace, choose_sessions(workspace, agent, session))
    if as_json:
        print_json({"sessions": found})
    else:
        show_metrics(found)


@app.command()
def pathologies(
    agent: Agent = None, session: Session = None, home: Home = None, as_json: Json = False
) -> None:
    """Show stalls, loops and other ills, with the turns that show them."""
    from glassmind_platform.extensions.diagnostics.queries.choosing import choose_sessions
    from glassmind_platform.extensions.diagnostics.queries.pathologies import examine
    from glassmind_platform.extensions.diagnostics.showing import show_pathologies

    workspace = open_workspace(home)
    found = examine(workspace, choose_sessions(workspace, agent, session))
    (print_json if as_json else show_pathologies)(found)


@app.command()
def consensus(
    agent: Agent = None,
    session: Session = None,
    episode: Episode = None,
    turn: Turn = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Show what the heads of an agent's reflections agree on."""
    from glassmind_platform.extensions.diagnostics.queries.choosing import choose_sessions
    from glassmind_platform.extensions.diagnostics.queries.figures import consensus_turns, read_consensus
    from glassmind_platform.extensions.diagnostics.showing import show_consensus

    workspace = open_workspace(home)
    sessions = choose_sessions(workspace, agent, session)
    summaries = read_consensus(workspace, sessions)
    turns = consensus_turns(workspace, sessions, episode, turn)
    if as_json:
        print_json({"sessions": summaries, "turns": turns})
    else:
        show_consensus(summaries, turns)


@app.command()
def controls(
    sessions: Annotated[
        list[str] | None,
        typer.Argument(help="Two sessions to compare, as SESSION or AGENT/SESSION. Default: find the pairs."),
    ] = None,
    control: Annotated[str | None, typer.Option(help="Only this control.")] = None,
    agent: Agent = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Run the six controls: each passes, fails, or is not comparable."""
    from glassmind_platform.extensions.diagnostics.queries import controls as queries
    from glassmind_platform.extensions.diagnostics.queries.choosing import choose_session
    from glassmind_platform.extensions.diagnostics.showing import show_controls

    workspace = open_workspace(home)
    only = [] if control is None else [queries.control_named(control)]
    if sessions:
        keys = [choose_session(workspace, agent, name) for name in sessions]
        names = only or queries.controls_between(workspace, keys)
        results = {keys[0][0]: [queries.run_control(workspace, name, keys) for name in names]}
    else:
        agents = queries.agents_to_control(workspace, agent)
        results = {name: queries.run_controls(workspace, name, only) for name in agents}
    if as_json:
        print_json({"agents": [{"agent": name, "controls": each} for name, each in results.items()]})
    else:
        show_controls(results)


@app.command()
def ladder(agent: Agent = None, home: Home = None, as_json: Json = False) -> None:
    """Show how far up the ladder, C0 to C5, the evidence takes each agent."""
    from glassmind_platform.extensions.diagnostics.queries.controls import agents_to_control, read_ladder
    from glassmind_platform.extensions.diagnostics.showing import show_ladders

    workspace = open_workspace(home)
    ladders = [read_ladder(workspace, name) for name in agents_to_control(workspace, agent)]
    if as_json:
        print_json({"agents": ladders})
    else:
        show_ladders(ladders)


@app.command()
def export(
    form: Annotated[Format, typer.Option("--format", help="PROV-JSON, OTLP as JSON, or OTLP as protobuf.")],
    output: Annotated[Path | None, typer.Option("--out", help="The file. Default: stdout.")] = None,
    agent: Agent = None,
    session: Session = None,
    episode: Episode = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Write packets as W3C PROV, or as OpenTelemetry spans."""
    from glassmind_platform.extensions.diagnostics.queries.choosing import choose_sessions
    from glassmind_platform.extensions.diagnostics.queries.records import export_packets

    if form is Format.OTLP_PROTOBUF and output is None and (as_json or sys.stdout.isatty()):
        raise UsageError("Protobuf is not text.\nName a file with --out.")
    workspace = open_workspace(home)
    sessions = choose_sessions(workspace, agent, session)
    content, packets = export_packets(workspace, sessions, form.value, episode)
    if output is None:
        sys.stdout.buffer.write(content + b"\n" * (form is not Format.OTLP_PROTOBUF))
        sys.stdout.buffer.flush()
        return
    replace_file(output, content)
    note(f"Wrote {plural(packets, 'packet')} to {output}.")
    if as_json:
        print_json({"format": form.value, "output": output, "packets": packets})
