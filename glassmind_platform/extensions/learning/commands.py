"""`glassmind capability`."""

from typing import Annotated

import typer

from glassmind_platform.cli.options import Agent, Home, Json, open_workspace
from glassmind_platform.cli.output import print_json
from glassmind_platform.errors import UsageError

app = typer.Typer()
COMMANDS = [app]


@app.command()
def capability(
    agent: Agent = None,
    suite: Annotated[str | None, typer.Option(help="Only this suite.")] = None,
    state: Annotated[str | None, typer.Option(help="Ask about this state, as JSON.")] = None,
    action: Annotated[str | None, typer.Option(help="Ask about this action, as JSON.")] = None,
    option: Annotated[str | None, typer.Option(help="Ask about the option with this id.")] = None,
    floor: Annotated[float, typer.Option(help="The share that counts as reliable.")] = 0.6,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Show where an agent is reliable, what tends to fail, and whether to reuse, probe or abstain."""
    from glassmind_platform.audit.state import agents_named
    from glassmind_platform.extensions.learning.queries.capability import assess, files_waiting, read_contexts
    from glassmind_platform.extensions.learning.show_capability import show_capabilities

    if not 0 < floor < 1:
        raise UsageError(f"--floor is {floor:g}, but a share lies between 0 and 1.\nWrite, say, --floor 0.9.")
    if option is not None and (state, action) != (None, None):
        raise UsageError("Options are counted apart from states and actions.\nGive --option alone.")
    asked = {name: _label(text) for name, text in (("state", state), ("action", action)) if text is not None}
    asked |= {} if option is None else {"option_id": option}
    workspace = open_workspace(home)
    contexts = read_contexts(workspace, agents_named(workspace.state, agent), suite)
    found = [assess(rows, asked, floor) for rows in contexts]
    waiting = files_waiting(workspace)
    if as_json:
        print_json({"floor": floor, "capabilities": found, "files_waiting": waiting})
    else:
        show_capabilities(found, was_asked=bool(asked), files_waiting=waiting)


def _label(text: str) -> str:
    """As the model's table has it. What is not JSON is taken as a string."""
    import json

    from glassmind_platform.extensions.learning.rules.capability import label_of
    from glassmind_platform.recorder.values import to_json_value
    from glassmind_platform.redaction.redactor import NO_REDACTION

    if text.startswith("sha256:"):
        return text
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        value = text
    return label_of(to_json_value(value, NO_REDACTION))
