"""One episode, turn by turn: what was expected, done and seen, and where it first went wrong."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Final

import polars as pl

from glassmind_platform.lake.parts import SessionKey
from glassmind_platform.lake.schema import RECEIPTS
from glassmind_platform.queries.contradictions import expected_and_observed
from glassmind_platform.receipts.canonical import load_canonical
from glassmind_platform.rows import EPISODE_KEY, TURN_KEY
from glassmind_platform.views.evidence import PACKETS, VERDICTS
from glassmind_platform.workspace import Workspace

_KINDS: Final = ("forecast", "action", "afterstate", "revision")
_IS_CONTRADICTED: Final = pl.col("world_model_verdict") == "contradicted"
_AFTER: Final = "$.body.sealed_afterstate"


@dataclass(frozen=True)
class Turn:
    number: int
    row: dict[str, Any]
    """Of `packets` and `verdicts`, with `has_failed`."""
    bodies: dict[str, dict[str, Any] | None]
    """By kind, for the receipts that came, without secrets. None where one was erased."""
    expected: str
    observed: str


def turns_of(workspace: Workspace, session: SessionKey, episode: str, *, is_imported: bool) -> pl.DataFrame:
    """In order. `has_failed` marks a tool call that an importer saw fail."""
    own = pl.col("episode") == episode
    packets = workspace.table(PACKETS.table).read(
        [*TURN_KEY, "observation_integrity", "conflicts", "missing", "missing_producers", "action_altered"]
        + [f"{kind}_sha256" for kind in _KINDS],
        sessions=[session],
        where=own,
    )
    verdicts = workspace.table(VERDICTS.table).read(
        [*TURN_KEY, "world_model_verdict", "goal_verdict"], sessions=[session], where=own
    )
    failed = _failed_calls(workspace, [session], own)["turn"] if is_imported else pl.Series(dtype=pl.Int64)
    turns = packets.join(verdicts, on=TURN_KEY, how="left").sort("turn")
    return turns.with_columns(has_failed=pl.col("turn").is_in(failed.implode()))


def first_failing(turns: pl.DataFrame) -> int | None:
    """The index of the first wrong forecast or failed call, or else of the first turn that conflicts."""
    failing = (_IS_CONTRADICTED | pl.col("has_failed"), pl.col("observation_integrity") == "inconsistent")
    found: int | None = turns.select(pl.coalesce(each.arg_true().first() for each in failing)).item()
    return found


def first_wrong_forecasts(
    workspace: Workspace, agent: str, episodes: pl.DataFrame
) -> dict[tuple[str, str], int]:
    """For rows with a `session` and an `episode`, the turn."""
    sessions = {(agent, name) for name in episodes["session"]}
    among = pl.col("episode").is_in(episodes["episode"].implode())
    wrong = workspace.table(VERDICTS.table).read(TURN_KEY, sessions=sessions, where=among & _IS_CONTRADICTED)
    firsts = wrong.group_by(EPISODE_KEY).agg(pl.col("turn").min())
    return {(session, episode): turn for _, session, episode, turn in firsts.iter_rows()}


def read_turns(workspace: Workspace, session: SessionKey, episode: str, rows: pl.DataFrame) -> list[Turn]:
    """With the content of their receipts, for some rows of `turns_of`."""
    ids = pl.concat(rows[f"{kind}_sha256"] for kind in _KINDS).drop_nulls()
    wanted = (pl.col("episode") == episode) & pl.col("receipt_sha256").is_in(ids.implode())
    texts = workspace.table(RECEIPTS).read(["receipt_sha256", "canonical"], sessions=[session], where=wanted)
    known = {
        receipt_id: workspace.redactor.outbound.data(load_canonical(text)["body"])
        for receipt_id, text in texts.drop_nulls().iter_rows()
    }
    turns = []
    for row in rows.iter_rows(named=True):
        bodies = {kind: known.get(row[f"{kind}_sha256"]) for kind in _KINDS if row[f"{kind}_sha256"]}
        forecast, afterstate = (bodies.get(kind) or {} for kind in ("forecast", "afterstate"))
        turns.append(Turn(row["turn"], row, bodies, *expected_and_observed(forecast, afterstate)))
    return turns


def _failed_calls(workspace: Workspace, sessions: Sequence[SessionKey], where: pl.Expr) -> pl.DataFrame:
    results = workspace.table(RECEIPTS).read(
        ["turn", "canonical"], sessions=sessions, where=where & (pl.col("kind") == "afterstate")
    )
    field = pl.col("canonical").str.json_path_match
    return results.filter((field(f"{_AFTER}.failed") == "true") | (field(f"{_AFTER}.error") != ""))
