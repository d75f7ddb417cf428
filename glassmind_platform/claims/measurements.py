"""From the episodes table to the measurements table, which agrees with a harness's own figures."""

from typing import Any, Final

import polars as pl

from glassmind_platform.claims.measuring import summarize
from glassmind_platform.receipts.receipt import ABSTENTION
from glassmind_platform.rows import SESSION_KEY, TIME

MEASUREMENT_COLUMNS: Final[dict[str, Any]] = {
    "agent": pl.String,
    "session": pl.String,
    "suite": pl.String,
    "metric": pl.String,
    "value": pl.Float64,
    "n": pl.Int64,
    "n_missing": pl.Int64,
    "n_skipped": pl.Int64,
    "coverage": pl.Float64,
    "low": pl.Float64,
    "high": pl.Float64,
    "session_state": pl.String,
    "ended_at": TIME,
}
_is_skipped = pl.col("status") == "skipped"
_abstained = pl.col("ended_by") == ABSTENTION
_has_a_value = pl.col("value").is_not_null()
_handed_over = pl.col("declined") - pl.col("scored_anyway")


def measure_sessions(episodes: pl.DataFrame, sessions: pl.DataFrame) -> pl.DataFrame:
    """One row for each session and each metric that any of its episodes names."""
    totals = episodes.group_by(SESSION_KEY).agg(
        size=pl.col("units").filter(~_is_skipped).sum(),
        n_skipped=pl.col("units").filter(_is_skipped).sum(),
        declined=pl.col("units").filter(_abstained).sum(),
    )
    # Without turns, all that a session can lose between its opening and its close is outcomes.
    beginnings = ["episode_open", "forecast", "action", "afterstate"]
    has_turns = pl.col("kinds").list.eval(pl.element().is_in(beginnings)).list.any()
    lost = sessions.select(
        *SESSION_KEY, lost=pl.when(pl.col("opened") & ~has_turns).then("lost_receipts").otherwise(0)
    )
    totals = totals.join(lost, on=SESSION_KEY).with_columns(pl.col("size") + pl.col("lost"))
    scores = (
        episodes.select(*SESSION_KEY, "position", "units", "ended_by", "scores")
        .explode("scores")
        .drop_nulls("scores")
    )
    grouped = (
        scores.unnest("scores")
        .sort("position")
        .group_by(*SESSION_KEY, "metric")
        .agg(
            pl.col("value").drop_nulls(),
            pl.col("units").filter(_has_a_value),
            scored_anyway=pl.col("units").filter(_has_a_value & _abstained).sum(),
        )
        .join(totals, on=SESSION_KEY)
        .with_columns(pl.col("size") - _handed_over, pl.col("n_skipped") + _handed_over)
        .sort(*SESSION_KEY, "metric")
    )
    measured = [
        summarize(values, weights, size - sum(weights))
        for values, weights, size in grouped.select("value", "units", "size").iter_rows()
    ]
    figures = (
        pl.Series(name, [getattr(each, name) for each in measured], MEASUREMENT_COLUMNS[name])
        for name in ("value", "n", "n_missing", "coverage", "low", "high")
    )
    facts = sessions.select(*SESSION_KEY, "suite", "ended_at", session_state="state")
    return grouped.with_columns(figures).join(facts, on=SESSION_KEY).select(list(MEASUREMENT_COLUMNS))
