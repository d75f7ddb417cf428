"""A claim over time, as places for a template to draw at.

Across, places are percentages, and text has its own size. So a chart fits any width, and no label shrinks.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, timedelta
from itertools import groupby, pairwise
from typing import Final

from glassmind_platform.claims.claim import Claim
from glassmind_platform.report.history import MARKS, Mark, Measured
from glassmind_platform.report.rendering import figure
from glassmind_platform.report.versions import Version
from glassmind_platform.text import plural, printable

MOST_MARKS: Final = 40
HEIGHT: Final = 220
WIDTHS: Final = {"small": 190, "medium": 560, "large": 1000}
"""The least width of the plot, in pixels, at which each set of labels is shown."""
_LETTER: Final = 7.5
"""Pixels for a digit, or a letter of the versions' monospaced font, with room to spare."""
_LARGEST: Final = 1e300
"""Beyond it, the span of an axis overflows."""


@dataclass(frozen=True)
class Point:
    check: Measured
    x: float
    y: float | None
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Band:
    """A stretch of checks of one version."""

    version: Version
    left: float
    width: float
    labels: dict[str, str]
    """For each of `WIDTHS`, the longest name that fits whole."""


@dataclass(frozen=True)
class Chart:
    points: list[Point]
    threshold: float
    limit: float
    ticks: dict[str, float]
    dates: list[tuple[str, float, str]]
    """Each with the one of `WIDTHS` at which it is shown, and its place."""
    day: str | None
    """Where all checks are of one day, and `dates` are times."""
    is_calendar: bool
    bands: list[Band]
    checkpoints: list[tuple[float, int, list[str]]]
    """Each with its number, and the `WIDTHS` at which there is room to print that."""
    description: str

    @property
    def marks(self) -> list[Mark]:
        return [mark for mark in MARKS if any(point.check.mark == mark for point in self.points)]

    @property
    def steps(self) -> list[tuple[Point, Point]]:
        """A check without a value leaves a gap, where a line would show a value that nobody observed."""
        return [pair for pair in pairwise(self.points) if pair[0].y is not None and pair[1].y is not None]


def chart_of(
    claim: Claim, checks: Sequence[Measured], versions: Mapping[str, Version], checkpoints: Mapping[int, int]
) -> Chart:
    """`checkpoints` has the number of the newest that was signed on each position in the log."""
    chosen = [checks[index] for index in choose_checks(claim, checks)]
    calendar = _by_date(chosen)
    shares = calendar or [(index + 0.5) / len(chosen) for index in range(len(chosen))]
    ends = [end for each in chosen for end in (each.measurement.low, each.measurement.high)]
    axis = Axis(claim, [*ends, *(each.measurement.value for each in chosen)], HEIGHT)
    points = [
        Point(check, round(100 * share, 2), *map(axis.place, (each.value, each.low, each.high)))
        for check, share in zip(chosen, shares, strict=True)
        for each in [check.measurement]
    ]
    day, *other_days = {f"{each.lot.ended_at.astimezone(UTC):%Y-%m-%d}" for each in chosen}
    only_day = None if other_days else day
    return Chart(
        points,
        axis.threshold,
        axis.limit,
        axis.ticks(),
        list(_dates(points, "%H:%M" if only_day else "%Y-%m-%d")),
        only_day,
        calendar is not None,
        list(_bands(sorted(points, key=lambda point: point.x), versions)),
        _flags(
            [(each.x, checkpoints[at]) for each in points if (at := each.check.lot.position) in checkpoints]
        ),
        _describe(claim, checks),
    )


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


class Axis:
    """From a value to pixels below the top. It spans the values and the claim's own lines."""

    def __init__(self, claim: Claim, values: Sequence[float | None], height: int) -> None:
        known = [_finite(each) for each in (claim.threshold, claim.limit, *values) if each is not None]
        least, most = min(known), max(known)
        margin = max((most - least) / 9, abs(most) / 1000) or 0.05
        self._low, self._high, self._height = least - margin, most + margin, height
        # A rate has no tick above 1, although there is room above its marks.
        self._ticked = max(self._low, min(least, claim.range[0])), min(self._high, max(most, claim.range[1]))
        self.threshold, self.limit = self._place(claim.threshold), self._place(claim.limit)

    def place(self, value: float | None) -> float | None:
        return None if value is None else self._place(value)

    def ticks(self) -> dict[str, float]:
        rough = (self._high - self._low) / 6
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * each for each in (1, 2, 5, 10) if power * each >= rough)
        first, last = math.ceil(self._ticked[0] / step - 1e-9), math.floor(self._ticked[1] / step + 1e-9)
        return {_tick(each * step): self._place(each * step) for each in range(first, last + 1)}

    def _place(self, value: float) -> float:
        return round(self._height * ((self._high - _finite(value)) / (self._high - self._low)), 1)


def _tick(value: float) -> str:
    for size, suffix in ((1e12, None), (1e9, "G"), (1e6, "M"), (1e4, "k")):
        if abs(value) >= size:
            return f"{value / (1e3 if suffix == 'k' else size):.5g}{suffix}" if suffix else _short(value)
    return f"{value:,.5g}" if abs(value) >= 1e-3 or not value else _short(value)


def _short(value: float) -> str:
    return f"{value:.2g}".replace("e+", "e").replace("e-0", "e-")


def _finite(value: float) -> float:
    return max(-_LARGEST, min(value, _LARGEST))


def _by_date(checks: Sequence[Measured]) -> list[float] | None:
    """Only where the calendar tells the checks apart."""
    times = [check.lot.ended_at for check in checks]
    first, span = min(times), max(times) - min(times)
    if span < timedelta(days=2):
        return None
    shares = [(time - first) / span for time in times]
    is_crowded = len({round(share * MOST_MARKS) for share in shares}) < 0.75 * len(shares)
    edge = max(0.04, 0.5 / len(shares))
    return None if is_crowded else [edge + (1 - 2 * edge) * share for share in shares]


def _dates(points: Sequence[Point], form: str) -> Iterator[tuple[str, float, str]]:
    """Each under its check: the last, the first, and those between that have room."""
    first, *others = sorted(points, key=lambda each: each.x)
    for size, pixels in WIDTHS.items():
        taken: dict[str, float] = {}
        for point in (*others[-1:], first, *others[:-1]):
            label = f"{point.check.lot.ended_at.astimezone(UTC):{form}}"
            width = 100 * _width(label) / pixels
            x = min(max(point.x, width / 2), 100 - width / 2)
            if label not in taken and all(abs(x - other) >= 1.25 * width for other in taken.values()):
                taken[label] = x
                yield size, round(x, 2), label


def _bands(points: Sequence[Point], versions: Mapping[str, Version]) -> Iterator[Band]:
    edges = [0, *((one.x + other.x) / 2 for one, other in pairwise(points)), 100]
    for profile, stretch in groupby(range(len(points)), lambda index: points[index].check.lot.profile):
        indexes, version = list(stretch), versions[profile]
        left, width = edges[indexes[0]], edges[indexes[-1] + 1] - edges[indexes[0]]
        names = (printable(str(version)), f"#{version.number}", "")
        labels = {
            size: next(name for name in names if _width(name) <= pixels * width / 100)
            for size, pixels in WIDTHS.items()
        }
        yield Band(version, round(left, 2), round(width, 2), labels)


def _flags(places: Sequence[tuple[float, int]]) -> list[tuple[float, int, list[str]]]:
    """From the right, so that the newest is the surest to keep its number."""
    flags, taken = [], dict.fromkeys(WIDTHS, math.inf)
    for x, number in sorted(places, reverse=True):
        half = _width(f"{number} ") / 2
        sizes = [size for size, pixels in WIDTHS.items() if pixels * x / 100 + half <= taken[size]]
        taken |= {size: WIDTHS[size] * x / 100 - half for size in sizes}
        flags.append((x, number, sizes))
    return flags


def _width(label: str) -> float:
    return _LETTER * sum(1 if letter.isascii() else 2 for letter in label)


def _describe(claim: Claim, checks: Sequence[Measured]) -> str:
    def said(check: Measured) -> str:
        value = check.measurement.value
        return MARKS[check.mark] if value is None else f"{figure(value)}, {MARKS[check.mark]}"

    first = f"First: {said(checks[0])}. " if len(checks) > 1 else ""
    return f"Chart of {plural(len(checks), 'check')}. {first}Latest: {said(checks[-1])}."
