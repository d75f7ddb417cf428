"""From the names that a user gives to the sessions that are meant."""

import polars as pl

from glassmind_platform.audit.state import agents_named
from glassmind_platform.errors import UsageError
from glassmind_platform.lake.parts import SessionKey
from glassmind_platform.rows import SESSION_KEY
from glassmind_platform.text import nearest_names
from glassmind_platform.turns.packets import TURN_KINDS
from glassmind_platform.views.evidence import SESSIONS
from glassmind_platform.workspace import Workspace


def choose_sessions(
    workspace: Workspace, agent: str | None = None, session: str | None = None
) -> list[SessionKey]:
    """Oldest first. `session` is a session's name, or `AGENT/SESSION`."""
    rows = workspace.table(SESSIONS.table).read([*SESSION_KEY, "started_at"])
    if agent is not None:
        rows = rows.filter(pl.col("agent").is_in(agents_named(workspace.state, agent)))
    keys = [(name, each) for name, each, _ in rows.sort("started_at", *SESSION_KEY).iter_rows()]
    if session is None:
        return keys
    named = [key for key in keys if key[1] == session] or [key for key in keys if "/".join(key) == session]
    if not named:
        known = nearest_names(session, list(dict.fromkeys(key[1] for key in keys)))
        remedy = f"The sessions here are: {known}." if known else "Take some in with `glassmind run`."
        raise UsageError(f'There is no session "{session}".\n{remedy}')
    return named


def choose_session(workspace: Workspace, agent: str | None, session: str) -> SessionKey:
    first, *others = choose_sessions(workspace, agent, session)
    if others:
        raise UsageError(f'Several agents have a session "{session}".\nWrite it as "{"/".join(first)}".')
    return first


def newest_with_turns(workspace: Workspace, agent: str | None = None) -> SessionKey:
    has_turns = pl.col("kinds").list.eval(pl.element().is_in(TURN_KINDS)).list.any()
    with_turns = set(workspace.table(SESSIONS.table).read(SESSION_KEY, where=has_turns).rows())
    for key in reversed(choose_sessions(workspace, agent)):
        if key in with_turns:
            return key
    raise UsageError(
        "No session here has turns.\nRecord an agent with the Recorder, then use `glassmind run`."
    )
