"""The current claims and governance hash, for programs. These calls only read."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path

from glassmind_platform.audit.state import agents_named
from glassmind_platform.home import find_home
from glassmind_platform.queries.can import TOOL_TAG, Ability, ability_of, case_of
from glassmind_platform.queries.standing import Standing, config_stamp, read_standing
from glassmind_platform.queries.status import AgentStatus, ClaimStatus, current_state, read_status
from glassmind_platform.redaction.redactor import Redactor
from glassmind_platform.redaction.showing import errors_shown, show_by, shown
from glassmind_platform.workspace import Workspace

__all__ = ["Ability", "AgentStatus", "ClaimStatus", "agent_status", "can", "governance_hash"]

_standings: dict[Path | None, tuple[Standing, Redactor]] = {}


@errors_shown()
def agent_status(agent: str, *, home: str | os.PathLike[str] | None = None) -> AgentStatus:
    """An agent's checkpoint and declared claims, as `glassmind status` shows them.

    Raises `GlassmindError` for an agent that neither the config nor the lake knows.
    """
    return shown(read_status(Workspace.open(home), agent)[0])


@errors_shown()
def can(
    agent: str,
    suite: str,
    *,
    tags: Mapping[str, object] | None = None,
    tool: str | Collection[str] | None = None,
    home: str | os.PathLike[str] | None = None,
) -> Ability:
    """Whether the agent can do a task of this suite, with these tags or tools. Only a `yes` is true.

    Only the first call, and one after the lake or the config has changed, reads the lake.
    """
    found = find_home(home)
    if found not in _standings or not _standings[found][0].is_current:
        config = config_stamp(found) if found else {}
        workspace = Workspace.open(home)
        _standings[found] = read_standing(workspace, config), workspace.redactor
    standing, redactor = _standings[found]
    show_by(redactor)
    case = case_of([*(tags or {}).items(), (TOOL_TAG, tool or None)])
    return ability_of(standing.agents.get(agent), *shown((agent, suite, case)))


@errors_shown()
def governance_hash(agent: str, *, home: str | os.PathLike[str] | None = None) -> str:
    """The hash to put in cache keys. With the binding on, a new checkpoint or a falsification moves it."""
    state = current_state(Workspace.open(home))
    return state.governance_hash(*agents_named(state, agent))
