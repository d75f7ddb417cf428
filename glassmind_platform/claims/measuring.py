"""A mean over units, with its count, what was missing, and a 95% interval."""

import math
import operator
from collections.abc import Sequence
from datetime import datetime
from typing import Final, NamedTuple

import msgspec

Z_95: Final = 1.959963984540054
_T_95_OF_FEW_DEGREES: Final = {1: 12.7062, 2: 4.3027, 3: 3.1824, 4: 2.7764, 5: 2.5706}


class Unit(NamedTuple):
    """One episode, as one claim sees it."""

    episode: str
    value: float | None
    """None where the episode was not scored, was lost or cannot be trusted."""
    weight: int
    """More than 1 where an outcome sums up units that its source does not list."""
    sample: str = ""
    """The first episode of those that repeat one id. Empty where this is the only one."""
    repeat: int = 0
    at: datetime | None = None
    tags: str | None = None
    conversation: str = ""


class Measurement(msgspec.Struct, frozen=True):
    value: float | None
    """None when nothing was measured. Never 0 in its place."""
    n: int
    n_missing: int
    low: float | None = None
    high: float | None = None

    @property
    def size(self) -> int:
        return self.n + self.n_missing

    @property
    def coverage(self) -> float | None:
        return self.n / self.size if self.size else None


def measure(units: Sequence[Unit], bounds: tuple[float, float] = (0, 1)) -> Measurement:
    values = [unit.value for unit in units if unit.value is not None]
    weights = [unit.weight for unit in units if unit.value is not None]
    missing = sum([unit.weight for unit in units if unit.value is None]) if len(values) < len(units) else 0
    return summarize(values, weights, missing, bounds)


def summarize(
    values: Sequence[float], weights: Sequence[int], n_missing: int, bounds: tuple[float, float] = (0, 1)
) -> Measurement:
    n = sum(weights)
    if not n:
        return Measurement(None, 0, n_missing)
    mean = _mean(values, weights)
    lowest, highest = bounds
    if min(values) >= lowest and max(values) <= highest:
        low, high = wilson_interval((mean - lowest) / (highest - lowest), n)
        return Measurement(mean, n, n_missing, *(lowest + end * (highest - lowest) for end in (low, high)))
    # Without bounds, only the spread of units that are listed one by one gives an interval.
    degrees = max(n - 1, 1)
    spread = math.sqrt(sum((value - mean) * (value - mean) for value in values) / degrees)
    margin = student_t_95(degrees) * spread / math.sqrt(n)
    if n != len(values) or not margin or not math.isfinite(abs(mean) + margin):
        return Measurement(mean, n, n_missing)
    return Measurement(mean, n, n_missing, mean - margin, mean + margin)


def wilson_interval(share: float, n: int) -> tuple[float, float]:
    """Wilson's interval. It has width even at 50 of 50, and errs wide for values between 0 and 1."""
    share = min(1.0, max(0.0, share))
    pull = Z_95**2 / n
    centre = (share + pull / 2) / (1 + pull)
    margin = Z_95 * math.sqrt(share * (1 - share) / n + pull / (4 * n)) / (1 + pull)
    return min(share, max(0.0, centre - margin)), max(share, min(1.0, centre + margin))


def student_t_95(degrees: int) -> float:
    """Fisher's expansion, good to 0.0002. SciPy's last digits vary by version, which `verify` would see."""
    if degrees in _T_95_OF_FEW_DEGREES:
        return _T_95_OF_FEW_DEGREES[degrees]
    return Z_95 + (2.372271 + (2.822499 + (2.555850 + 1.589534 / degrees) / degrees) / degrees) / degrees


def _mean(values: Sequence[float], weights: Sequence[int]) -> float:
    """Summed exactly, so the order of the units cannot matter."""
    lowest, highest = min(values), max(values)
    n = sum(weights)
    if max(-lowest, highest) * n < 1e308:
        mean = math.fsum(map(operator.mul, values, weights)) / n
    else:
        mean = 2 * math.fsum(value / 2 * (weight / n) for value, weight in zip(values, weights, strict=True))
    return min(highest, max(lowest, mean))
