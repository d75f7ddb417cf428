"""A claim over time: each check with its interval, against the threshold and the tolerance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Final

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from glassmind_platform.claims.claim import Claim
from glassmind_platform.report.charts.svg import drawing, inline, label, styled
from glassmind_platform.report.charts.timeline import ProfileChanges, timeline_of
from glassmind_platform.report.history import MARKS, Mark, Measured
from glassmind_platform.text import figure, plural

MOST_MARKS: Final = 40
_MARKERS: Final[dict[Mark, tuple[str, float]]] = {
    "met": ("o", 9),
    "tolerated": ("D", 7.5),
    "short": ("s", 8),
    "unjudged": ("o", 8),
    "falsified": ("X", 13),
}
_LARGEST: Final = 1e300
"""Beyond it, the span of an axis overflows."""

Placed = tuple[float, Measured]


@dataclass(frozen=True)
class ClaimChart:
    svg: Markup
    marks: list[Mark]
    """Those that it uses, for its key."""
    checks_drawn: int
    has_adoption: bool
    has_profile_change: bool


def claim_chart(name: str, claim: Claim, checks: Sequence[Measured], changes: ProfileChanges) -> ClaimChart:
    timeline, chosen = timeline_of(checks, changes), choose_checks(claim, checks)
    placed = [(timeline.places[index], checks[index]) for index in chosen]
    profile_changes = [
        (timeline.places[before] + timeline.places[after]) / 2
        for before, after in pairwise(chosen)
        if len({check.settled.profile_sha256 for check in checks[before : after + 1]}) > 1
    ]
    low, high, ticks = _value_axis(claim, [check for _, check in placed])
    left = 10 + 9 * max(map(len, ticks.values()), default=0)
    with drawing(264, left=left, right=68, top=32, bottom=52) as axes:
        axes.set(xlim=(-0.08, 1.08), ylim=(low, high))
        axes.set_yticks(list(ticks), list(ticks.values()))
        axes.set_xticks(list(timeline.ticks), list(timeline.ticks.values()))
        axes.annotate(timeline.title, (0.5, 0), (0, -44), "axes fraction", "offset points", ha="center")
        axes.annotate(label(claim.metric, 40), (0, 1), (2 - left, 17), "axes fraction", "offset points")
        _draw_claim(axes, claim)
        for place in profile_changes:
            axes.axvline(place, **styled("change"))
        edge = [high] * len(profile_changes)
        axes.plot(profile_changes, edge, "v", markersize=7, **styled("change-mark"))
        _draw_checks(axes, placed)
        svg = inline(axes, name, _describe(claim, checks))
    used = {check.mark for _, check in placed}
    has_adoption = any(check.adopted for _, check in placed)
    marks = [mark for mark in MARKS if mark in used]
    return ClaimChart(svg, marks, len(placed), has_adoption, bool(profile_changes))


def choose_checks(claim: Claim, checks: Sequence[Measured]) -> list[int]:
    """The first, the last, and the gravest of each stretch between, so that no fall is smoothed away."""
    if len(checks) <= MOST_MARKS:
        return list(range(len(checks)))

    def gravity(index: int) -> tuple[bool, bool, bool, bool, float]:
        check, value = checks[index], checks[index].measurement.value
        shortfall = -math.inf if value is None or check.mark == "unjudged" else -claim.scaled(value)
        return check.mark == "falsified", check.adopted, check.mark == "short", value is None, shortfall

    inner, stretches = len(checks) - 2, MOST_MARKS - 2
    edges = [1 + inner * stretch // stretches for stretch in range(stretches + 1)]
    return [0, *(max(range(*stretch), key=gravity) for stretch in pairwise(edges)), len(checks) - 1]


def _value_axis(claim: Claim, checks: Sequence[Measured]) -> tuple[float, float, dict[float, str]]:
    measured = (check.measurement for check in checks)
    ends = [end for each in measured for end in (each.value, each.low, each.high) if end is not None]
    values = [_finite(value) for value in (claim.threshold, claim.limit, *ends)]
    least, most = min(values), max(values)
    margin = max((most - least) / 7, abs(most) / 1000) or 0.05
    low, high = least - margin, most + margin
    # A rate has no tick above 1, although there is room above its marks.
    lowest, highest = max(low, min(least, claim.range[0])), min(high, max(most, claim.range[1]))
    ticks = (float(f"{tick:.9g}") for tick in MaxNLocator(7, steps=[1, 2, 5, 10]).tick_values(low, high))
    return low, high, {tick: f"{tick:g}" for tick in ticks if lowest <= tick <= highest}


def _draw_claim(axes: Axes, claim: Claim) -> None:
    threshold, limit = _finite(claim.threshold), _finite(claim.limit)
    axes.axhspan(threshold, limit, **styled("tolerance"))
    axes.axhline(threshold, **styled("threshold"))
    lines = [("claimed", threshold)]
    if claim.tolerance:
        axes.axhline(limit, **styled("limit"))
        lines.append(("limit", limit))
    # The upper label stands on its line and the lower one hangs from its own, so they never collide.
    for (word, value), rise in zip(sorted(lines, key=lambda line: -line[1]), (18, -13), strict=False):
        for text, offset in ((word, rise), (f"{value:g}", rise - 15)):
            coordinates = ("axes fraction", "data")
            axes.annotate(text, (1, value), (6, offset), coordinates, "offset points", **styled("named"))


def _draw_checks(axes: Axes, placed: Sequence[Placed]) -> None:
    size = 1 if len(placed) <= MOST_MARKS / 2 else 0.7
    values = [_finite(check.measurement.value) for _, check in placed]
    axes.plot([place for place, _ in placed], values, **styled("trend"))
    ends = [(place, check.measurement.low, check.measurement.high) for place, check in placed]
    whiskers = [(place, _finite(end)) for place, low, high in ends for end in (low, high, None)]
    axes.plot(*zip(*whiskers, strict=True), marker="_", markersize=7 * size, **styled("interval"))
    for place, check in placed:
        if check.mark == "unmeasured":
            axes.axvspan(place - 0.01, place + 0.01, **styled("unmeasured"))
    adopted = [(place, check) for place, check in placed if check.adopted]
    _draw_marks(axes, adopted, "o", 18 * size, "adopted")
    for mark, (marker, points) in _MARKERS.items():
        marked = [(place, check) for place, check in placed if check.mark == mark]
        _draw_marks(axes, marked, marker, points * (1 if mark == "falsified" else size), f"mark {mark}")


def _draw_marks(axes: Axes, placed: Sequence[Placed], marker: str, size: float, css_class: str) -> None:
    if placed:
        values = [_finite(check.measurement.value) for _, check in placed]
        axes.plot([place for place, _ in placed], values, marker, markersize=size, **styled(css_class))


def _finite(value: float | None) -> float:
    """NaN leaves a gap in a line, where 0 would draw a value that nobody observed."""
    return math.nan if value is None else max(-_LARGEST, min(value, _LARGEST))


def _describe(claim: Claim, checks: Sequence[Measured]) -> str:
    def said(check: Measured) -> str:
        value = check.measurement.value
        return MARKS[check.mark] if value is None else f"{figure(value)}, {MARKS[check.mark]}"

    asked = f"{label(claim.metric, 80)} {claim.direction.replace('_', ' ')} {claim.threshold:g}"
    first = f"First: {said(checks[0])}. " if len(checks) > 1 else ""
    return f"Chart of {plural(len(checks), 'check')} against {asked}. {first}Latest: {said(checks[-1])}."
