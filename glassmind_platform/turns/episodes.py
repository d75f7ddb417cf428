"""One row for each episode, the unit of measurement, with a value for each metric that it has."""

from collections.abc import Mapping
from typing import Any, Final

import msgspec
import polars as pl

from glassmind_platform.receipts.assurance import ASSURANCES
from glassmind_platform.receipts.canonical import canonical_json, load_canonical, may_hold_large_float
from glassmind_platform.receipts.receipt import ABSTENTION, TRACE_SOURCE, OutcomeBody, Score
from glassmind_platform.rows import EPISODE_KEY, SESSION_KEY, TIME, TURN_KEY
from glassmind_platform.turns.packets import ALWAYS_EXPECTED
from glassmind_platform.turns.sessions import tags_as_object
from glassmind_platform.turns.shares import CAUSAL_CLOSURE, OPTIONAL_SHARES, SHARE_PACKET_COLUMNS, Share
from glassmind_platform.turns.streams import (
    CHAIN_COLUMNS,
    FROM_OUTSIDE,
    check_chains,
    check_signatures,
    check_sources,
    evidence_streams,
)

_Scores = dict[str, float | None]

_SCORES: Final = pl.List(pl.Struct({"metric": pl.String, "value": pl.Float64}))
_OUTCOME_COLUMNS: Final[dict[str, Any]] = {
    "reading": pl.Int64,
    "outcome_status": pl.String,
    "units": pl.Int64,
    "tags": pl.String,
    "says_nothing": pl.Boolean,
}
_SCORE_COLUMNS: Final[dict[str, Any]] = {
    "reading": pl.Int64,
    "metric": pl.String,
    "value": pl.Float64,
    "is_shown_by_spans": pl.Boolean,
}
EPISODE_INPUT_COLUMNS: Final = [*CHAIN_COLUMNS, "episode", "at"]
EPISODE_COLUMNS: Final[dict[str, Any]] = {
    **dict.fromkeys(EPISODE_KEY, pl.String),
    "position": pl.Int64,
    "status": pl.String,
    "units": pl.Int64,
    "scores": _SCORES,
    "tags": pl.String,
    "turns": pl.Int64,
    "assurance": pl.String,
    "whole": pl.Boolean,
    "ended_by": pl.String,
    "ended_at": TIME,
}

_world, _goal = pl.col("world_model_verdict"), pl.col("goal_verdict")

TURN_SHARES: Final[Mapping[str, Share]] = {
    "forecast_accuracy": Share(_world == "supported", _world.is_in(["supported", "contradicted"])),
    "progress_rate": Share(_goal == "progress", _goal != "unknown"),
    "causal_closure": CAUSAL_CLOSURE,
    **OPTIONAL_SHARES,
}
"""Built-in metrics. A session lists an optional one only if some episode has turns for it."""

PACKET_SHARE_COLUMNS: Final = [*SHARE_PACKET_COLUMNS, "assurance"]
VERDICT_SHARE_COLUMNS: Final = [*TURN_KEY, "world_model_verdict", "goal_verdict"]

_SETTLES_AFTER: Final = (pl.col("outcome_seq").is_null(), pl.coalesce("outcome_seq", "last_seq"), "episode")


class _Outcome(msgspec.Struct, gc=False):
    agent: str
    session: str
    source: str
    episode: str
    body: msgspec.Raw


_decode_outcome = msgspec.json.Decoder(_Outcome).decode
_decode_body = msgspec.json.Decoder(OutcomeBody).decode
_decode_score = msgspec.json.Decoder(Score).decode


def describe_episodes(
    receipts: pl.DataFrame,
    outcomes: pl.DataFrame,
    late_scores: pl.DataFrame,
    openings: pl.DataFrame,
    turns: pl.DataFrame,
    sessions: pl.DataFrame,
    signatures: pl.DataFrame,
) -> pl.DataFrame:
    """`outcomes`, `late_scores` and `openings` hold their `canonical` text.

    `status` is the outcome's own, or `no_outcome`, or `inconsistent`. Only a `scored` episode has
    scores. One that merely lacks its outcome still has the built-in shares, and a trace that crashed
    what its spans show. `turns` is from `join_reflections`.
    """
    chained = check_signatures(check_chains(evidence_streams(receipts)), signatures)
    of_episodes = chained.filter(pl.col("episode").is_not_null() & ~pl.col("kind").is_in(FROM_OUTSIDE))
    reported, scores = _read_outcomes(outcomes, _newest_scores(late_scores, signatures))
    session_facts = sessions.select(
        *SESSION_KEY, "imported", "opened", tainted=pl.col("opening_conflicts").list.len() > 0
    )
    episodes = (
        of_episodes.group_by(EPISODE_KEY)
        .agg(last_seq=pl.col("seq").max(), ended_at=pl.col("at").max())
        .join(_outcome_by_episode(of_episodes, sessions), on=EPISODE_KEY, how="left")
        .join(reported, on="receipt_sha256", how="left")
        .join(_turn_totals(turns), on=EPISODE_KEY, how="left")
        .join(session_facts, on=SESSION_KEY, how="left")
        .with_columns(status=_status(), ended_by=_ended_by())
    )
    episodes = episodes.with_row_index("row")
    unfinished = episodes.filter(pl.col("receipt_sha256").is_null())
    episodes = episodes.update(
        _tags_at_opening(openings.join(unfinished, on=EPISODE_KEY, how="semi")), on=EPISODE_KEY
    )
    # A gap just before an outcome may hide the episode's last turns, or all three receipts of its only one.
    has_turns = pl.col("turns").is_not_null().any().over(SESSION_KEY)
    may_lack_turns = pl.col("lost_before") >= pl.when(has_turns).then(1).otherwise(len(ALWAYS_EXPECTED))
    is_whole = pl.col("opened") & ~may_lack_turns & ~pl.col("lacks_receipts").fill_null(False)
    unvouched = pl.when("imported").then(pl.lit("imported")).otherwise(pl.lit("self_reported"))
    return (
        episodes.join(_scores_by_episode(episodes, scores), on="row", how="left")
        .sort(*SESSION_KEY, *_SETTLES_AFTER)
        .with_columns(
            pl.col("scores").fill_null([]),
            pl.col("units").fill_null(1),
            pl.col("turns").fill_null(0),
            position=pl.int_range(pl.len()).over(SESSION_KEY),
            whole=is_whole.fill_null(False),
            assurance=pl.col("assurance").cast(pl.String).fill_null(unvouched),
        )
        .select(list(EPISODE_COLUMNS))
        .cast(pl.Schema(EPISODE_COLUMNS))
    )


def witnesses_among(episodes: pl.DataFrame) -> list[str]:
    """A few rows that show what these episodes decide about the built-in metrics of their session."""
    newest = episodes.sort(
        "position", descending=True
    )  # Their receipts lie in the files that are read anyway.
    listed = newest.select("episode", "scores").explode("scores").unnest("scores")
    built_in = listed.filter(pl.col("metric").is_in(list(TURN_SHARES)))
    firsts = built_in.group_by("metric", pl.col("value").is_null()).agg(pl.col("episode").first())
    return [*firsts["episode"], *newest.filter(pl.col("turns") > 0)["episode"].head(1)]


def extend_episodes(
    stored: pl.DataFrame, derived: pl.DataFrame, is_grown: pl.Expr, order: pl.DataFrame
) -> pl.DataFrame | None:
    """The rows of one session that change: those that have grown, and those that this moves in the order.

    `derived` holds the grown episodes and the witnesses of the others. Where a witness now lists other
    metrics, or the session has its first turn, every row may change, and the answer is None.
    """

    def listing(rows: pl.DataFrame) -> set[tuple[str, ...]]:
        named = rows.filter(~is_grown).select("episode", "scores").iter_rows()
        return {(episode, *(each["metric"] for each in scores)) for episode, scores in named}

    rows = pl.concat([stored.filter(~is_grown), derived.filter(is_grown)])
    witnesses = stored.join(derived, on="episode", how="semi")
    if listing(witnesses) != listing(derived) or (stored["turns"] > 0).any() != (rows["turns"] > 0).any():
        return None
    place = pl.int_range(pl.len(), dtype=pl.Int64)
    return (
        rows.join(order, on="episode")
        .sort(_SETTLES_AFTER)
        .with_columns(position=place, has_moved=pl.col("position") != place)
        .filter(is_grown | pl.col("has_moved"))
        .select(list(EPISODE_COLUMNS))
    )


def _status() -> pl.Expr:
    in_conflict = pl.any_horizontal("tainted", "outcome_in_conflict", "holds_conflict")
    return (
        pl.when(in_conflict)
        .then(pl.lit("inconsistent"))
        .otherwise(pl.col("outcome_status").fill_null("no_outcome"))
    )


def _ended_by() -> pl.Expr:
    """The recorder writes an outcome with no scores for an episode that was left without one."""
    is_sound = _status().is_in(["scored", "no_outcome"])
    return (
        pl.when(is_sound & (pl.col("last_abstention") == pl.col("last_turn")))
        .then(pl.lit(ABSTENTION))
        .when(pl.col("receipt_sha256").is_not_null() & ~pl.col("says_nothing").fill_null(False))
        .then(pl.lit("outcome"))
        .when(pl.col("last_stop") == pl.col("last_turn"))
        .then(pl.lit("typed_stop"))
        .otherwise(pl.lit("nothing"))
    )


def _outcome_by_episode(receipts: pl.DataFrame, sessions: pl.DataFrame) -> pl.DataFrame:
    outcomes = check_sources(receipts.filter(kind="outcome"), sessions)
    is_spoiled = pl.any_horizontal("chain_broken", "bad_signature", "wrong_source")
    return outcomes.group_by(EPISODE_KEY).agg(
        pl.col("receipt_sha256").min(),
        pl.col("lost_before").max(),
        outcome_seq=pl.col("seq").min(),
        outcome_in_conflict=is_spoiled.any() | (pl.len() > 1),
    )


def _newest_scores(late_scores: pl.DataFrame, signatures: pl.DataFrame) -> dict[tuple[str, ...], _Scores]:
    newest: dict[tuple[str, ...], _Scores] = {}
    sound = late_scores.join(signatures.filter(~pl.col("sig_valid")), on="receipt_sha256", how="anti")
    for text in sound.drop_nulls("canonical").sort("at", "seq", "receipt_sha256")["canonical"]:
        score = _decode_score(text)
        newest.setdefault((score.agent, score.session, score.episode), {}).update(score.body.scores)
    return newest


def _read_outcomes(
    outcomes: pl.DataFrame, late_scores: Mapping[tuple[str, ...], _Scores]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Outcomes that say the same are read once."""
    texts = outcomes.select("receipt_sha256", "canonical").drop_nulls()
    numbers: dict[tuple[object, ...], int] = {}
    readings, reported, scores = [], [], []
    for outcome in map(_decode_outcome, texts["canonical"]):
        late = late_scores and late_scores.get((outcome.agent, outcome.session, outcome.episode))
        said = bytes(outcome.body), outcome.source == TRACE_SOURCE, id(late) if late else None
        if (number := numbers.get(said)) is None:
            number = numbers[said] = len(numbers)
            facts, values = _read_outcome(said[0], said[1], late or {})
            reported.append((number, *facts))
            scores += [(number, *value) for value in values]
        readings.append(number)
    read = texts.select("receipt_sha256", reading=pl.Series(readings, dtype=pl.Int64))
    return (
        read.join(pl.DataFrame(reported, _OUTCOME_COLUMNS, orient="row"), on="reading"),
        pl.DataFrame(scores, _SCORE_COLUMNS, orient="row"),
    )


def _read_outcome(
    text: bytes, is_a_trace: bool, late: _Scores
) -> tuple[tuple[Any, ...], list[tuple[Any, ...]]]:
    """Values for `_OUTCOME_COLUMNS`, and for `_SCORE_COLUMNS` of each metric."""
    body = _decode_body(text)
    tags = tags_as_object(body.tags)
    if tags and may_hold_large_float(text):
        tags = tags_as_object(load_canonical(text)["tags"])
    if late:
        tags = {f"has_{metric}": True for metric in late if metric not in body.scores} | tags
    tags_text = canonical_json(tags).decode() if tags else None
    says_nothing = not body.scores and body.status != "skipped"
    # The first release skipped the traces of a file without evaluations.
    is_scored_now = late and is_a_trace and body.status == "skipped"
    status = "scored" if is_scored_now or not body.status else body.status
    shown = body.scores if is_a_trace else ()
    scores = [(*score, score[0] in shown) for score in (body.scores | late).items()]
    return (status, body.n or 1, tags_text, says_nothing), scores


def _tags_at_opening(openings: pl.DataFrame) -> pl.DataFrame:
    first = openings.drop_nulls("canonical").sort("receipt_sha256").unique(EPISODE_KEY, keep="first")
    tags = (tags_as_object(load_canonical(text)["body"].get("tags")) for text in first["canonical"])
    texts = [canonical_json(each).decode() if each else None for each in tags]
    return first.select(EPISODE_KEY).with_columns(pl.Series("tags", texts, pl.String))


def _turn_totals(turns: pl.DataFrame) -> pl.DataFrame:
    integrity = pl.col("observation_integrity")
    # Only a turn with an action can be admitted, so abstaining does not weaken an episode.
    assurance = pl.col("assurance").cast(pl.Enum(ASSURANCES)).filter(action_presence="observed")
    applies = turns.select(**{metric: share.denominator.any() for metric, share in OPTIONAL_SHARES.items()})
    shares = {
        f"share.{metric}": (share.numerator.sum() / share.denominator.sum()).fill_nan(None)
        for metric, share in TURN_SHARES.items()
        if metric not in OPTIONAL_SHARES or applies[metric].item()
    }
    turn = pl.col("turn")
    return turns.group_by(EPISODE_KEY).agg(
        turns=pl.len(),
        last_turn=turn.max(),
        last_stop=pl.when(pl.col("program_decision").is_in(["abstain", "stop"])).then(turn).max(),
        last_abstention=pl.when(pl.col("program_decision") == "abstain").then(turn).max(),
        holds_conflict=(integrity == "inconsistent").any(),
        lacks_receipts=integrity.is_in(["partial", "not_observed"]).any(),
        assurance=assurance.min(),
        **shares,
    )


def _scores_by_episode(episodes: pl.DataFrame, scores: pl.DataFrame) -> pl.DataFrame:
    """A metric that an episode names but cannot vouch for stays listed, with no value."""
    status, metric, value = pl.col("status"), pl.col("metric"), pl.col("value")
    key = [*SESSION_KEY, "row"]
    own = (
        episodes.select(*key, "reading", status)
        .join(scores, on="reading")
        .select(
            *key,
            "metric",
            pl.when((status == "scored") | ((status == "errored") & pl.col("is_shown_by_spans"))).then(value),
        )
    )
    built_in = (
        episodes.drop_nulls("turns")
        .unpivot(pl.selectors.starts_with("share."), index=[*key, "status"])
        .with_columns(metric=pl.col("variable").str.strip_prefix("share."))
        .filter(~metric.is_in(list(OPTIONAL_SHARES)) | value.is_not_null().any().over(*SESSION_KEY, metric))
        .select(
            *key,
            metric,
            pl.when(status.is_in(["scored", "no_outcome"])).then(value),
        )
        .join(own.select(*SESSION_KEY, metric).unique(), on=[*SESSION_KEY, "metric"], how="anti")
    )
    return (
        pl.concat([own, built_in])
        .select("row", metric, value)
        .sort("metric")
        .group_by("row")
        .agg(scores=pl.struct("metric", "value"))
    )
