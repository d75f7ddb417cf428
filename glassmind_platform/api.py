"""The current claims and governance hash, for programs. These calls only read."""

import os

from glassmind_platform.audit.state import agents_named
from glassmind_platform.queries.status import AgentStatus, ClaimStatus, current_state, read_status
from glassmind_platform.redaction.showing import errors_shown, shown
from glassmind_platform.workspace import Workspace

__all__ = ["AgentStatus", "ClaimStatus", "agent_status", "governance_hash"]


@errors_shown()
def agent_status(agent: str, *, home: str | os.PathLike[str] | None = None) -> AgentStatus:
    """An agent's checkpoint and declared claims, as `glassmind status` shows them.

    Raises `GlassmindError` for an agent that neither the config nor the lake knows.
    """
    return shown(read_status(Workspace.open(home), agent)[0])


@errors_shown()
def governance_hash(agent: str, *, home: str | os.PathLike[str] | None = None) -> str:
    """The hash to put in cache keys. With the binding on, a new checkpoint or a falsification moves it."""
    state = current_state(Workspace.open(home))
    return state.governance_hash(*agents_named(state, agent))
