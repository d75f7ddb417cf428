"""A turn or an episode in words, with its attribution, its consensus and the agent's own statements."""

from dataclasses import dataclass
from typing import Any, Final

import polars as pl

from glassmind_platform.errors import UsageError
from glassmind_platform.extensions.diagnostics.queries.pathologies import Sighting, read_pathologies
from glassmind_platform.extensions.diagnostics.queries.records import read_records
from glassmind_platform.extensions.diagnostics.rules.grounding import shown_statements
from glassmind_platform.extensions.diagnostics.rules.sentences import Sentence, tell_turn
from glassmind_platform.extensions.diagnostics.views import CONSENSUS, STATEMENTS
from glassmind_platform.lake.parts import SessionKey
from glassmind_platform.lake.schema import TableSpec
from glassmind_platform.receipts.canonical import load_canonical
from glassmind_platform.rows import TURN_KEY
from glassmind_platform.text import nearest_names
from glassmind_platform.views.evidence import DECISION_GRAPH, EPISODES, PACKETS, VERDICTS
from glassmind_platform.workspace import Workspace

_VERDICTS: Final = (
    *("observation_integrity", "world_model_verdict", "goal_verdict"),
    *("terminal_verdict", "strategy_transition"),
)


@dataclass(frozen=True)
class TurnReport:
    turn: int
    observation_integrity: str
    world_model_verdict: str
    goal_verdict: str
    terminal_verdict: str
    strategy_transition: str
    sentences: list[Sentence]
    attribution: dict[str, Any] | None
    """Its row of `decision_graph`."""
    consensus: dict[str, Any] | None
    """Its row of `consensus`, with the envelope as data."""
    statements: list[dict[str, Any]]


@dataclass(frozen=True)
class EpisodeReport:
    agent: str
    session: str
    episode: str
    status: str | None
    scores: dict[str, float | None]
    pathologies: list[Sighting]
    turns: list[TurnReport]


def explain_episode(
    workspace: Workspace, session: SessionKey, episode: str | None = None, turn: int | None = None
) -> EpisodeReport:
    """Without `episode`, the first that holds a contradicted or flawed turn, or else the first."""
    episodes = workspace.table(EPISODES.table).read(sessions=[session]).sort("position")
    if episode is None:
        episode = _most_telling(workspace, session, episodes)
    where = pl.col("episode") == episode
    if turn is not None:
        where &= pl.col("turn") == turn
    records, row = list(read_records(workspace, session, where)), episodes.filter(episode=episode).to_dicts()
    if not records and (turn is not None or not row):
        raise _no_such_turn(session, episode, turn, episodes)

    def by_turn(table: TableSpec) -> dict[int, list[dict[str, Any]]]:
        rows = workspace.table(table).read(sessions=[session], where=where)
        if table is STATEMENTS.table:
            rows = shown_statements(rows.lazy(), workspace.redactor.outbound).collect()
        parts = rows.partition_by("turn", as_dict=True)
        return {key[0]: part.drop(TURN_KEY).to_dicts() for key, part in parts.items()}

    graph, consensus, statements = (by_turn(view.table) for view in (DECISION_GRAPH, CONSENSUS, STATEMENTS))
    return EpisodeReport(
        *session,
        episode,
        status=row[0]["status"] if row else None,
        scores={each["metric"]: each["value"] for each in row[0]["scores"]} if row else {},
        pathologies=[each for each in read_pathologies(workspace, [session]) if each.episode == episode],
        turns=[
            TurnReport(
                turn=(number := record.packet["turn"]),
                **{name: record.packet[name] for name in _VERDICTS},
                sentences=tell_turn(record),
                attribution=next(iter(graph.get(number, ())), None),
                consensus=next(map(with_envelope, consensus.get(number, ())), None),
                statements=statements.get(number, []),
            )
            for record in records
        ],
    )


def with_envelope(row: dict[str, Any]) -> dict[str, Any]:
    return row | {"envelope": row["envelope"] and load_canonical(row["envelope"])}


def _most_telling(workspace: Workspace, session: SessionKey, episodes: pl.DataFrame) -> str:
    if episodes.is_empty():
        raise UsageError(f'Session "{session[1]}" has no episode.\nName another session.')
    troubles = (
        (VERDICTS, pl.col("world_model_verdict") == "contradicted"),
        (PACKETS, pl.col("observation_integrity") != "complete"),
    )
    troubled = pl.concat(
        workspace.table(view.table).read(["episode"], sessions=[session], where=where)
        for view, where in troubles
    )
    telling = episodes.join(troubled, on="episode", how="semi", maintain_order="left")
    return str((episodes if telling.is_empty() else telling)["episode"][0])


def _no_such_turn(session: SessionKey, episode: str, turn: int | None, episodes: pl.DataFrame) -> UsageError:
    counts = dict(episodes.select("episode", "turns").iter_rows())
    if episode not in counts:
        known = nearest_names(episode, list(counts)) or "none"
        return UsageError(f'Session "{session[1]}" has no episode "{episode}".\nIts episodes are: {known}.')
    remedy = (
        f"Its turns are 0 to {counts[episode] - 1}." if counts[episode] else "It has an outcome and no turns."
    )
    return UsageError(f'Episode "{episode}" has no turn {turn}.\n{remedy}')
