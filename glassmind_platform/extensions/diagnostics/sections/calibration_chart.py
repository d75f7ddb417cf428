"""A reliability diagram: the probability that an agent gave, against how often the thing happened."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

from markupsafe import Markup

from glassmind_platform.report.charts.svg import drawing, inline, styled
from glassmind_platform.report.rendering import percent

_TICKS: Final = {share: f"{share:.0%}" for share in (0, 0.25, 0.5, 0.75, 1)}


@dataclass(frozen=True)
class Bin:
    forecasts: int
    said: float
    happened: float
    low: float
    high: float


def calibration_chart(name: str, bins: Sequence[Bin]) -> Markup:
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
