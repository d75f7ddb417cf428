"""Figures for a session: the nine core metrics, and the calibration of its forecasts.

A core metric comes with the turns behind it. With no turn to count, there is no value.
"""

import math
from typing import Any, Final

import polars as pl

from glassmind_platform.receipts.receipt import PPM
from glassmind_platform.rows import SESSION_KEY, TURN_KEY
from glassmind_platform.turns.shares import CAUSAL_CLOSURE, OPTIONAL_SHARES

MOST_TURNS_LISTED: Final = 20
RESTART_LEARNING_DELTA: Final = "restart_learning_delta"
METRIC_MEANINGS: Final = {
    "causal_closure": "actions with a forecast before them and an afterstate after",
    "attribution_coverage": "actions with all seven links of the decision graph",
    "forecast_integrity": "forecasts that were neither changed nor left unbound",
    "self_report_grounding": "the agent's own statements that its packets bear out",
    "revision_yield": "contradictions that changed a belief or ended a plan",
    "planner_consumption": "options that changed the ranking and were selected",
    "goal_predicate_coverage": "option steps that said beforehand what progress would be",
    RESTART_LEARNING_DELTA: "turns on which kept memory acts otherwise than clean memory",
    "ood_behavior": "turns on new ground that reused rightly, probed or abstained",
}
"""What each counts. The restart's figure takes two sessions, so it comes from that control, not the table."""

_BREACHES: Final = ("forecast_mutated", "forecast_unbound", "chain_broken", "bad_signature")
"""The last two are how an edited forecast shows where no action cites it."""
_TURNS: Final = pl.List(pl.Struct({"episode": pl.String, "turn": pl.Int64}))
CORE_METRIC_COLUMNS: Final[dict[str, Any]] = {
    **dict.fromkeys(SESSION_KEY, pl.String),
    "metric": pl.String,
    "presence": pl.String,
    "value": pl.Float64,
    "numerator": pl.Int64,
    "denominator": pl.Int64,
    "turns_counted": _TURNS,
    "turns_short": _TURNS,
}
BINS: Final = 10
CALIBRATION_INPUT_COLUMNS: Final = [*SESSION_KEY, "predicted_ppm", "outcome_index"]
CALIBRATION_COLUMNS: Final[dict[str, Any]] = {
    **dict.fromkeys(SESSION_KEY, pl.String),
    "bin": pl.Int64,
    "forecasts": pl.Int64,
    "predicted_sum": pl.Float64,
    "happened": pl.Int64,
    "squared_error_sum": pl.Float64,
}


def measure_core(turns: pl.DataFrame, statements: pl.DataFrame) -> pl.DataFrame:
    """`turns` is as `join_reflections` gives it, with `conflicts`."""
    has = pl.col("conflicts").list.contains
    has_forecast = pl.col("forecast_presence") == "observed"
    shares = {"causal_closure": CAUSAL_CLOSURE, **OPTIONAL_SHARES}
    flags = {name: (share.numerator, share.denominator) for name, share in shares.items()}
    flags["forecast_integrity"] = (~pl.any_horizontal(map(has, _BREACHES)), has_forecast)
    turns = turns.sort(TURN_KEY)
    tallies = [_tally(turns, name, *pair) for name, pair in flags.items()]
    grounded = pl.col("grounding") == "grounded"
    tallies.append(_tally(statements.sort(TURN_KEY), "self_report_grounding", grounded, pl.lit(True)))
    names = pl.DataFrame({"metric": [name for name in METRIC_MEANINGS if name != RESTART_LEARNING_DELTA]})
    rows = (
        pl.concat([turns.select(SESSION_KEY), statements.select(SESSION_KEY)])
        .unique()
        .sort(SESSION_KEY)
        .join(names, how="cross", maintain_order="left_right")
        .join(pl.concat(tallies), on=[*SESSION_KEY, "metric"], how="left", maintain_order="left")
        .with_columns(pl.col("numerator", "denominator").fill_null(0), pl.col("^turns_.*$").fill_null([]))
    )
    is_observed = pl.col("denominator") > 0
    return rows.with_columns(
        presence=pl.when(is_observed).then(pl.lit("observed")).otherwise(pl.lit("not_observed")),
        value=pl.when(is_observed).then(pl.col("numerator") / pl.col("denominator")),
    ).select(pl.col(name).cast(dtype) for name, dtype in CORE_METRIC_COLUMNS.items())


def _tally(rows: pl.DataFrame, metric: str, counted: pl.Expr, among: pl.Expr) -> pl.DataFrame:
    def listed(which: pl.Expr) -> pl.Expr:
        return (
            pl.struct("episode", "turn").filter(which & pl.col("turn").is_not_null()).head(MOST_TURNS_LISTED)
        )

    counts = pl.col("counts")
    return (
        rows.select(*TURN_KEY, counts=counted, among=among)
        .filter("among")
        .group_by(SESSION_KEY)
        .agg(
            numerator=counts.sum(),
            denominator=pl.len(),
            turns_counted=listed(counts),
            turns_short=listed(~counts),
        )
        .with_columns(metric=pl.lit(metric))
    )


def calibrate(verdicts: pl.DataFrame) -> pl.DataFrame:
    """Bin 0 holds probabilities from 0 up to 0.1, and bin 9 those from 0.9 to 1. Empty bins have no row.

    Each outcome in `predicted_outcomes_ppm` is one forecast of a yes-or-no event: that it is the first to
    hold. Sums are taken in whole numbers, so they are the same in any order.
    """
    ppm, happened = pl.col("predicted_ppm").cast(pl.Int128), pl.col("place") == pl.col("outcome_index")
    error = ppm - happened.cast(pl.Int128) * PPM
    sums = (
        verdicts.drop_nulls("outcome_index")
        .with_columns(place=pl.int_ranges(pl.col("predicted_ppm").list.len()))
        .explode("predicted_ppm", "place")
        .group_by(*SESSION_KEY, bin=(pl.col("predicted_ppm") * BINS // PPM).clip(upper_bound=BINS - 1))
        .agg(forecasts=pl.len(), ppm=ppm.sum(), happened=happened.sum(), squared=(error * error).sum())
        .sort(*SESSION_KEY, "bin")
    )
    # Polars divides a long column by multiplying with the reciprocal, and a short one exactly.
    return sums.with_columns(
        predicted_sum=pl.Series([total / PPM for total in sums["ppm"]], dtype=pl.Float64),
        squared_error_sum=pl.Series([total / PPM**2 for total in sums["squared"]], dtype=pl.Float64),
    ).select(pl.col(name).cast(dtype) for name, dtype in CALIBRATION_COLUMNS.items())


def brier_score(bins: pl.DataFrame) -> float | None:
    """The mean squared error over some rows of the table: 0 is perfect, and always saying 50% gives 0.25."""
    forecasts = sum(bins["forecasts"])
    return math.fsum(bins["squared_error_sum"]) / int(forecasts) if forecasts else None
