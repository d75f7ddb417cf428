"""Do the things to which an agent gives 70% happen 70% of the time?"""

from dataclasses import dataclass

import polars as pl

from glassmind_platform.claims.measuring import wilson_interval
from glassmind_platform.extensions.diagnostics.rules.metrics import brier_score
from glassmind_platform.extensions.diagnostics.views import CALIBRATION
from glassmind_platform.report.scope import Capped, Scope, for_each_agent


@dataclass(frozen=True)
class Bin:
    forecasts: int
    said: float
    happened: float
    low: float
    high: float


@dataclass(frozen=True)
class Calibration:
    agent: str
    sessions: int
    forecasts: int
    brier_score: float | None
    mean_gap: float
    """Between what was said and what happened, each bin weighted by its forecasts."""
    bins: list[Bin]


def gather(scope: Scope) -> Capped[Calibration] | None:
    rows = scope.read(CALIBRATION.table, list(CALIBRATION.table.columns))
    return for_each_agent(sorted(set(rows["agent"])), lambda agent: _calibration(agent, rows))


def _calibration(agent: str, rows: pl.DataFrame) -> Calibration:
    rows = rows.filter(agent=agent)
    sums = rows.group_by("bin").agg(pl.col("forecasts", "predicted_sum", "happened").sum()).sort("bin")
    bins = [
        Bin(count, said / count, happened / count, *wilson_interval(happened / count, count))
        for _, count, said, happened in sums.iter_rows()
    ]
    forecasts = sum(each.forecasts for each in bins)
    return Calibration(
        agent=agent,
        sessions=rows["session"].n_unique(),
        forecasts=forecasts,
        brier_score=brier_score(rows),
        mean_gap=sum(abs(each.said - each.happened) * each.forecasts for each in bins) / forecasts,
        bins=bins,
    )
