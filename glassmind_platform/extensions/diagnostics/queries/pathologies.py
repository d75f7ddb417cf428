"""Pathologies as they stand: a session that is still being written is not yet sick."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Final

import polars as pl

from glassmind_platform.audit import events as ev
from glassmind_platform.audit.state import State
from glassmind_platform.extensions.diagnostics.views import PATHOLOGIES
from glassmind_platform.lake.parts import SessionKey
from glassmind_platform.rows import EPISODE_KEY, SESSION_KEY
from glassmind_platform.text import plural
from glassmind_platform.turns.settings import PLAIN_NAMES, settings_of
from glassmind_platform.views.evidence import EPISODES, SESSIONS
from glassmind_platform.workspace import Workspace

FAILURE_KIND: Final = "pathology"


@dataclass(frozen=True)
class Sighting:
    agent: str
    session: str
    episode: str
    pathology: str
    plain_name: str
    turns: list[int]
    detail: str


@dataclass(frozen=True)
class Examination:
    pathologies: list[Sighting]
    known_failure_modes: dict[str, list[str]]
    """By agent."""
    sessions_examined: int
    still_being_written: list[SessionKey]

    def groups(self) -> list[list[Sighting]]:
        """The sightings of each pathology in each session."""
        groups: dict[tuple[str, str, str], list[Sighting]] = {}
        for each in self.pathologies:
            groups.setdefault((each.agent, each.session, each.pathology), []).append(each)
        return list(groups.values())


def examine(workspace: Workspace, sessions: Sequence[SessionKey]) -> Examination:
    state, place = workspace.state, {key: number for number, key in enumerate(sessions)}
    running = still_being_written(workspace, sessions)
    agents = sorted({agent for agent, _ in sessions})
    return Examination(
        sorted(read_pathologies(workspace, sessions), key=lambda each: place[each.agent, each.session]),
        {agent: names for agent in agents if (names := known_pathologies(state, agent))},
        len(sessions) - len(running),
        running,
    )


def still_being_written(workspace: Workspace, sessions: Collection[SessionKey]) -> list[SessionKey]:
    unclosed = workspace.table(SESSIONS.table).read(SESSION_KEY, sessions=sessions, where=~pl.col("closed"))
    return sorted(key for key in unclosed.iter_rows() if not _is_settled(workspace.state, key))


def read_pathologies(workspace: Workspace, sessions: Collection[SessionKey]) -> list[Sighting]:
    """Of those among the sessions that have closed or gone quiet, each session's in the order of play."""
    rows = workspace.table(PATHOLOGIES.table).read(sessions=sessions)
    if rows.is_empty():
        return []
    order = workspace.table(EPISODES.table).read([*EPISODE_KEY, "position"], sessions=sessions)
    rows = rows.join(order, on=EPISODE_KEY, how="left").sort(*SESSION_KEY, "position", "episode", "pathology")
    return [
        Sighting(**row)
        for row in rows.drop("position").iter_rows(named=True)
        if not row.pop("provisional") or _is_settled(workspace.state, (row["agent"], row["session"]))
    ]


def recurring_pathologies(workspace: Workspace) -> Iterator[ev.FailureModeFound]:
    """Each pathology that enough sessions of an agent show, once for that agent.

    This cannot be taken back, so a session that closed with a gap waits for the receipts that it lacks.
    """
    state = workspace.state
    rows = workspace.table(PATHOLOGIES.table).read([*SESSION_KEY, "pathology"]).unique()
    showing: dict[tuple[str, str], list[str]] = {}
    for agent, session, pathology in rows.sort("agent", "pathology", "session").iter_rows():
        if _is_settled(state, (agent, session)):
            showing.setdefault((agent, pathology), []).append(session)
    enough = settings_of(state.config.reflection).pathologies.recurring_sessions
    for (agent, pathology), sessions in showing.items():
        if len(sessions) >= enough and pathology not in known_pathologies(state, agent):
            text = (
                f"{PLAIN_NAMES[pathology].capitalize()} ({pathology}), in {plural(len(sessions), 'session')}"
            )
            yield ev.FailureModeFound(
                agent=agent, kind=FAILURE_KIND, name=pathology, text=text, sessions=tuple(sessions)
            )


def known_pathologies(state: State, agent: str) -> list[str]:
    """Those that have become known failure modes."""
    return [mode.name for mode in state.agent(agent).failure_modes if mode.kind == FAILURE_KIND]


def turn_ranges(turns: Sequence[int], most: int = 4) -> str:
    runs = [[turn for _, turn in run] for _, run in groupby(enumerate(turns), lambda pair: pair[1] - pair[0])]
    words = [str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs]
    return ", ".join(words[:most]) + (", …" if len(words) > most else "") or "none"


def _is_settled(state: State, session: SessionKey) -> bool:
    """It has closed without a gap, or gone quiet."""
    return session in state.sessions and state.sessions[session].is_done
