"""The core metrics of each session, with the turns behind them. With no turn to count, there is no value."""

from typing import Any, Final

import polars as pl

from glassmind_platform.rows import SESSION_KEY, TURN_KEY
from glassmind_platform.turns.shares import CAUSAL_CLOSURE, OPTIONAL_SHARES

MOST_TURNS_LISTED: Final = 20
RESTART_LEARNING_DELTA: Final = "restart_learning_delta"
CORE_METRICS: Final = {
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
    "agent": pl.String,
    "session": pl.String,
    "metric": pl.String,
    "presence": pl.String,
    "value": pl.Float64,
    "numerator": pl.Int64,
    "denominator": pl.Int64,
    "turns_counted": _TURNS,
    "turns_short": _TURNS,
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
    names = pl.DataFrame({"metric": [name for name in CORE_METRICS if name != RESTART_LEARNING_DELTA]})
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
