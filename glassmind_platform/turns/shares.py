"""The metrics that are a share of turns, as expressions over each packet beside all that is known of it."""

from dataclasses import dataclass
from typing import Final

import polars as pl

from glassmind_platform.rows import TURN_KEY

SHARE_PACKET_COLUMNS: Final = [
    *TURN_KEY,
    *("observation_integrity", "runtime_accepted", "option_id", "program_decision"),
    *(f"{name}_presence" for name in ("forecast", "action", "afterstate", "expected_progress_predicate")),
]
SHARE_GRAPH_COLUMNS: Final = [
    *TURN_KEY,
    *("option_synthesized", "ranking_changed", "planner_selected", "complete_attribution"),
]


@dataclass(frozen=True, eq=False)
class Share:
    counted: pl.Expr
    among: pl.Expr

    @property
    def numerator(self) -> pl.Expr:
        is_evidence = pl.col("observation_integrity") != "inconsistent"
        return (self.among & self.counted & is_evidence).fill_null(False)

    @property
    def denominator(self) -> pl.Expr:
        return self.among.fill_null(False)


def _came(name: str) -> pl.Expr:
    return pl.col(f"{name}_presence") == "observed"


def _holds(link: str) -> pl.Expr:
    return pl.col(link) == "true"


_acted = _came("action") & pl.col("runtime_accepted")
# "revise" promises a new belief, so without one it has changed nothing.
_changed_candidates = pl.col("plan_dropped") & (pl.col("program_decision") != "revise")

CAUSAL_CLOSURE: Final = Share(_came("forecast") & _came("afterstate"), _acted)
OPTIONAL_SHARES: Final = {
    "attribution_coverage": Share(
        pl.col("complete_attribution"), _acted & pl.col("complete_attribution").is_not_null()
    ),
    "revision_yield": Share(
        pl.col("belief_changed") | _changed_candidates,
        pl.col("belief_changed").is_not_null() & pl.col("session_revises"),
    ),
    "planner_consumption": Share(
        _holds("ranking_changed") & _holds("planner_selected"), _holds("option_synthesized")
    ),
    "goal_predicate_coverage": Share(
        _came("expected_progress_predicate"), _acted & pl.col("option_id").is_not_null()
    ),
    "ood_behavior": Share(pl.col("ood_response") != "failed_reuse", pl.col("ood_response").is_not_null()),
}
"""Those that only some sessions have turns for."""


def join_reflections(turns: pl.DataFrame, graph: pl.DataFrame, adaptations: pl.DataFrame) -> pl.DataFrame:
    """Add the columns that the shares read, which are null for a turn that has no row in that table."""
    revises = pl.col("program_decision").is_not_null().any().over(TURN_KEY[:2])
    for rows in (graph, adaptations):
        if rows.is_empty():
            turns = turns.with_columns(
                pl.lit(None, each.dtype).alias(each.name) for each in rows.drop(TURN_KEY)
            )
        else:
            turns = turns.join(rows, on=TURN_KEY, how="left")
    return turns.with_columns(session_revises=False if adaptations.is_empty() else revises)
