"""The nine core metrics of each agent's newest sessions, side by side."""

from dataclasses import dataclass
from typing import Final

import polars as pl

from glassmind_platform.extensions.diagnostics.queries.figures import Metric, SessionMetrics, read_metrics
from glassmind_platform.extensions.diagnostics.views import CORE_METRICS
from glassmind_platform.report.scope import Capped, Scope, for_each_agent
from glassmind_platform.rows import SESSION_KEY

MOST_SESSIONS: Final = 3
_OF_ANY_RECORDING: Final = ("causal_closure", "forecast_integrity")
_WORDS: Final = {
    "causal_closure": "Actions with a forecast before them and a result after",
    "attribution_coverage": "Actions that can be traced to a plan of the agent's own",
    "forecast_integrity": "Forecasts that were not changed or added afterwards",
    "self_report_grounding": "Things the agent said that the record bears out",
    "revision_yield": "Wrong forecasts after which it changed a belief or a plan",
    "planner_consumption": "Plans that changed what it chose",
    "goal_predicate_coverage": "Steps of a plan that defined progress beforehand",
    "restart_learning_delta": "Turns on which it acts differently with its memory than without",
    "ood_behavior": "Turns on unfamiliar ground that it foresaw, called a test, or sat out",
}


@dataclass(frozen=True)
class Table:
    agent: str
    headings: list[str]
    rows: list[tuple[str, list[Metric]]]
    """In words, with the figure of each session."""
    not_observed: list[str]


def gather(scope: Scope) -> Capped[Table] | None:
    """An agent that only records its turns, and does that faultlessly, has nothing to show here."""
    counted = scope.read(CORE_METRICS.table, [*SESSION_KEY, "metric", "value"], pl.col("denominator") > 0)
    is_telling = ~pl.col("metric").is_in(_OF_ANY_RECORDING) | (pl.col("value") < 1)
    newest = scope.newest_sessions(counted.filter(is_telling.any().over("agent")), MOST_SESSIONS)
    return for_each_agent(list(newest.values()), lambda keys: _table(read_metrics(scope.workspace, keys)))


def _table(sessions: list[SessionMetrics]) -> Table:
    rows = {row[0].metric: list(row) for row in zip(*(each.metrics for each in sessions), strict=True)}
    unseen = [name for name, row in rows.items() if all(each.value is None for each in row)]
    return Table(
        sessions[0].agent,
        [f"Session {each.session}" for each in sessions],
        [(_WORDS[name], row) for name, row in rows.items() if name not in unseen],
        unseen,
    )
