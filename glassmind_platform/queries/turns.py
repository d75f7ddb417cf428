"""One episode, turn by turn: what was expected, done and seen, and where it first went wrong."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Final

import polars as pl

from glassmind_platform.lake.parts import SessionKey
from glassmind_platform.lake.schema import RECEIPTS
from glassmind_platform.queries.contradictions import expected_and_observed
from glassmind_platform.receipts.canonical import load_canonical
from glassmind_platform.receipts.predicate_text import describe_value
from glassmind_platform.receipts.receipt import IMPORT_SOURCE_PREFIX
from glassmind_platform.rows import TURN_KEY
from glassmind_platform.views.evidence import PACKETS, VERDICTS
from glassmind_platform.workspace import Workspace

_KINDS: Final = ("forecast", "action", "afterstate", "revision")
_IS_CONTRADICTED: Final = pl.col("world_model_verdict") == "contradicted"


@dataclass(frozen=True)
class Turn:
    number: int
    row: dict[str, Any]
    """Of `packets` and `verdicts`, with `has_failed`."""
    bodies: dict[str, dict[str, Any] | None]
    """By kind, for the receipts that came, without secrets. None where one was erased."""
    expected: str
    observed: str


@dataclass(frozen=True)
class Fault:
    """What an episode's record shows to have gone wrong, without secrets."""

    turn: int | None = None
    """The first with a wrong forecast or a failed action."""
    at_turn: str = ""
    crash: str = ""
    """The error that ended the episode."""


def turns_of(workspace: Workspace, session: SessionKey, episode: str) -> pl.DataFrame:
    """In order."""
    own = pl.col("episode") == episode
    packets = workspace.table(PACKETS.table).read(
        [*TURN_KEY, "observation_integrity", "conflicts", "missing", "missing_producers", "action_altered"]
        + [f"{kind}_sha256" for kind in _KINDS],
        sessions=[session],
        where=own,
    )
    return packets.join(_verdicts(workspace, [session], own), on=TURN_KEY, how="left").sort("turn")


def first_failing(turns: pl.DataFrame) -> int | None:
    """The index of the first wrong forecast or failed call, or else of the first turn that conflicts."""
    failing = (_IS_CONTRADICTED | pl.col("has_failed"), pl.col("observation_integrity") == "inconsistent")
    found: int | None = turns.select(pl.coalesce(each.arg_true().first() for each in failing)).item()
    return found


def faults_of(workspace: Workspace, agent: str, episodes: pl.DataFrame) -> dict[tuple[str, str], Fault]:
    """For rows with a `session`, an `episode`, its `status` and its count of `turns`."""
    telling = episodes.filter((pl.col("turns") > 0) | (pl.col("status") == "errored"))
    if telling.is_empty():
        return {}
    sessions = {(agent, name) for name in telling["session"]}
    among = pl.col("episode").is_in(telling["episode"].implode())
    firsts = (
        _verdicts(workspace, sessions, among)
        .filter(_IS_CONTRADICTED | pl.col("has_failed"))
        .sort("turn")
        .unique(["session", "episode"], keep="first")
    )
    is_first = pl.col("turn").is_in(firsts["turn"].implode()) & pl.col("kind").is_in(_KINDS)
    texts = workspace.table(RECEIPTS).read(
        ["session", "episode", "turn", "kind", "canonical"],
        sessions=sessions,
        where=among & (is_first | (pl.col("kind") == "outcome")),
    )
    by_place = {tuple(place): text for *place, text in texts.iter_rows()}
    first_of = {(row["session"], row["episode"]): row for row in firsts.iter_rows(named=True)}

    def fault(session: str, episode: str) -> Fault:
        def body(turn: int | None, kind: str) -> dict[str, Any]:
            text = by_place.get((session, episode, turn, kind))
            return _body(workspace, text) if text else {}

        crash = error_in_words(body(None, "outcome").get("error"))
        if (first := first_of.get((session, episode))) is None:
            return Fault(crash=crash)
        forecast, action, afterstate = (body(first["turn"], kind) for kind in _KINDS[:3])
        if first["has_failed"]:
            return Fault(first["turn"], _failure_in_words(action, afterstate), crash)
        expected, observed = expected_and_observed(forecast, afterstate)
        words = f"expected {expected}, but {observed}" if expected else "its forecast was wrong"
        return Fault(first["turn"], words, crash)

    return {place: fault(*place) for place in telling.select("session", "episode").iter_rows()}


def error_in_words(error: Any) -> str:
    if isinstance(error, dict) and "type" in error:
        return ": ".join(str(error[part]) for part in ("type", "message") if error.get(part))
    return error if isinstance(error, str) else "" if error is None else describe_value(error)


def read_turns(workspace: Workspace, session: SessionKey, episode: str, rows: pl.DataFrame) -> list[Turn]:
    """With the content of their receipts, for some rows of `turns_of`."""
    ids = pl.concat(rows[f"{kind}_sha256"] for kind in _KINDS).drop_nulls()
    wanted = (pl.col("episode") == episode) & pl.col("receipt_sha256").is_in(ids.implode())
    texts = workspace.table(RECEIPTS).read(["receipt_sha256", "canonical"], sessions=[session], where=wanted)
    known = {receipt_id: _body(workspace, text) for receipt_id, text in texts.drop_nulls().iter_rows()}
    turns = []
    for row in rows.iter_rows(named=True):
        bodies = {kind: known.get(row[f"{kind}_sha256"]) for kind in _KINDS if row[f"{kind}_sha256"]}
        forecast, afterstate = (bodies.get(kind) or {} for kind in ("forecast", "afterstate"))
        turns.append(Turn(row["turn"], row, bodies, *expected_and_observed(forecast, afterstate)))
    return turns


def _body(workspace: Workspace, receipt: str) -> dict[str, Any]:
    body: dict[str, Any] = workspace.redactor.outbound.data(load_canonical(receipt)["body"])
    return body


def _failure_in_words(action: dict[str, Any], afterstate: dict[str, Any]) -> str:
    call, seen = action.get("requested_action"), afterstate.get("sealed_afterstate")
    what = call["tool"] if isinstance(call, dict) and "tool" in call else "the action"
    error = error_in_words(seen.get("error") or seen.get("result")) if isinstance(seen, dict) else ""
    return f"{what} failed with {error}" if error else f"{what} failed"


def _verdicts(workspace: Workspace, sessions: Collection[SessionKey], where: pl.Expr) -> pl.DataFrame:
    """`has_failed` marks a tool call that an importer saw fail, or an action that raised unforeseen."""
    verdicts = workspace.table(VERDICTS.table).read(
        [*TURN_KEY, "world_model_verdict", "goal_verdict"], sessions=sessions, where=where
    )
    text = pl.col("canonical")
    may_have_failed = (pl.col("kind") == "afterstate") & text.str.contains('"error":[{"]|"failed":true')
    results = workspace.table(RECEIPTS).read(
        [*TURN_KEY, "source", "canonical"], sessions=sessions, where=where & may_have_failed
    )
    # A recorded state may have fields of these names, so there only the recorder's own form counts.
    has_failed = (
        pl.when(pl.col("source").str.starts_with(IMPORT_SOURCE_PREFIX))
        .then((_after("failed") == "true") | (_after("error") != ""))
        .otherwise(_after("error.type").is_not_null() & _after("error.message").is_not_null())
    )
    failed = results.filter(has_failed).select(*TURN_KEY, has_failed=True).unique()
    return verdicts.join(failed, on=TURN_KEY, how="left").with_columns(
        pl.col("has_failed").fill_null(False) & pl.col("world_model_verdict").ne_missing("supported")
    )


def _after(field: str) -> pl.Expr:
    return pl.col("canonical").str.json_path_match(f"$.body.sealed_afterstate.{field}")
