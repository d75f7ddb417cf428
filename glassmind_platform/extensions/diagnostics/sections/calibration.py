"""Do the things to which an agent gives 70% happen 70% of the time?"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

import polars as pl
from markupsafe import Markup

from glassmind_platform.claims.measuring import wilson_interval
from glassmind_platform.extensions.diagnostics.rules.metrics import brier_score
from glassmind_platform.extensions.diagnostics.views import CALIBRATION
from glassmind_platform.report.charts.svg import drawing, inline, styled
from glassmind_platform.report.rendering import percent
from glassmind_platform.report.scope import Capped, Scope, for_each_agent

_TICKS: Final = {share: f"{share:.0%}" for share in (0, 0.25, 0.5, 0.75, 1)}


@dataclass(frozen=True)
class Bin:
    forecasts: int
    said: float
    happened: float
    low: float
    high: float


def _chart(name: str, bins: Sequence[Bin]) -> Markup:
    """A reliability diagram: the probability that an agent gave, against how often the thing happened."""
    with drawing(300, left=48, right=24, top=32, bottom=52) as axes:
        axes.set(xlim=(-0.04, 1.04), ylim=(-0.04, 1.04))
        axes.set_xticks(list(_TICKS), list(_TICKS.values()))
        axes.set_yticks(list(_TICKS), list(_TICKS.values()))
        axes.annotate(
            "probability that it gave", (0.5, 0), (0, -44), "axes fraction", "offset points", ha="center"
        )
        axes.annotate("how often it happened", (0, 1), (-46, 17), "axes fraction", "offset points")
        axes.annotate("happened more often", (0, 0.88), ha="left")
        axes.annotate("happened less often", (1, 0.08), ha="right")
        axes.plot((0, 1), (0, 1), **styled("threshold"))
        whiskers = [(each.said, end) for each in bins for end in (each.low, each.high, math.nan)]
        axes.plot(*zip(*whiskers, strict=True), marker="_", markersize=7, **styled("interval"))
        said, happened = [each.said for each in bins], [each.happened for each in bins]
        axes.plot(said, happened, "o", markersize=9, **styled("mark point"))
        pairs = (f"said {percent(each.said)}, happened {percent(each.happened)}" for each in bins)
        return inline(axes, name, f"Calibration chart: {'; '.join(pairs)}.")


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
    agents = list(enumerate(sorted(set(rows["agent"]))))
    return for_each_agent(agents, lambda numbered: _calibration(*numbered, rows))


def _calibration(number: int, agent: str, rows: pl.DataFrame) -> Calibration:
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
        chart=_chart(f"calibration-{number}", bins),
    )
