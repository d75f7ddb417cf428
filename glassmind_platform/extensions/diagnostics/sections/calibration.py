"""Do the things to which an agent gives 70% happen 70% of the time?"""

from dataclasses import dataclass
from typing import Final

import polars as pl
from markupsafe import Markup

from glassmind_platform.claims.measuring import wilson_interval
from glassmind_platform.extensions.diagnostics.rules.metrics.calibration import brier_score
from glassmind_platform.extensions.diagnostics.sections.calibration_chart import Bin, calibration_chart
from glassmind_platform.extensions.diagnostics.views import CALIBRATION
from glassmind_platform.report.scope import Capped, Scope, capped

MOST_AGENTS: Final = 4


@dataclass(frozen=True)
class Calibration:
    agent: str
    sessions: int
    forecasts: int
    brier_score: float | None
    mean_gap: float
    """Between what was said and what happened, each bin weighted by its forecasts."""
    bins: list[Bin]
    chart: Markup


def gather(scope: Scope) -> Capped[Calibration] | None:
    rows = scope.read(CALIBRATION.table, list(CALIBRATION.table.columns))
    agents = capped(rows["agent"].unique().sort().to_list(), MOST_AGENTS)
    shown = [
        _calibration(f"calibration-{number}", agent, rows.filter(agent=agent))
        for number, agent in enumerate(agents)
    ]
    return Capped(shown, agents.left_out) or None


def _calibration(name: str, agent: str, rows: pl.DataFrame) -> Calibration:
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
        chart=calibration_chart(name, bins),
    )
