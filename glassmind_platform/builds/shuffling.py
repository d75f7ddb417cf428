"""The one paired test: if nothing changed, each of a sample's values was as likely to be the build's.

With one run on each side it is the exact sign test for passes and failures, and the sign-flip test of the
mean for graded scores. With more runs it is the exact form of Cochran, Mantel and Haenszel's. The
distribution is found by convolution, so there is no seed. Graded scores are first put on a grid, by a rule
that cannot tell the two sides apart, which keeps the test exact.
"""

import math
import sys
from bisect import bisect_left
from collections import Counter
from functools import lru_cache
from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

Table = NDArray[np.float64]
"""A row for each sample and a column for each run, turned so that higher is better. NaN is no value."""
_Pool = tuple[tuple[int, ...], int]
"""Both sides' places on the grid, in order, and how many of them are the build's."""

_LONGEST_WHOLE: Final = 4096
_NEGLIGIBLE: Final = 1e-15


class Chances(NamedTuple):
    """If nothing changed."""

    worse: float
    """Of a result this bad or worse."""
    better: float
    least: float
    """Of the worst result that these values allow."""

    @property
    def two_sided(self) -> float:
        return min(1.0, 2 * min(self.worse, self.better))


class _Sum(NamedTuple):
    """The distribution of a sum of places."""

    lowest: int
    chances: NDArray[np.float64]
    floor: float = sys.float_info.min
    """The smallest chance that it can tell."""

    def plus(self, other: "_Sum") -> "_Sum":
        lowest, size = self.lowest + other.lowest, len(self.chances) + len(other.chances) - 1
        if size <= _LONGEST_WHOLE:
            chances = np.convolve(self.chances, other.chances).astype(np.float64)
            return _Sum(lowest, chances, max(self.floor, other.floor))
        # Long sums go by Fourier transform, whose rounding swamps the far tails.
        padded = 1 << size.bit_length()
        chances = np.fft.irfft(np.fft.rfft(self.chances, padded) * np.fft.rfft(other.chances, padded))
        kept = np.flatnonzero(chances > _NEGLIGIBLE)
        return _Sum(lowest + int(kept[0]), chances[kept[0] : kept[-1] + 1].clip(0), 1000 * _NEGLIGIBLE)

    def times(self, count: int) -> "_Sum":
        if count <= 1:
            return self if count else _NOTHING
        half = self.times(count // 2)
        return half.plus(half).plus(self.times(count % 2))

    def up_to(self, total: int) -> float:
        return self._within_bounds(self.chances[: max(0, total - self.lowest + 1)].sum())

    def down_to(self, total: int) -> float:
        return self._within_bounds(self.chances[max(0, total - self.lowest) :].sum())

    def _within_bounds(self, chance: float) -> float:
        return min(1.0, max(self.floor, float(chance)))


_NOTHING: Final = _Sum(0, np.ones(1))
UNMOVED: Final = Chances(1, 1, 1)


def chances_of(before: Table, after: Table) -> Chances:
    """Each row needs a value on both sides."""
    pools, total, _ = _on_a_grid(before, after)
    null = _null(frozenset(pools.items()))
    return Chances(null.up_to(total), null.down_to(total), float(null.chances[0]))


def smallest_visible_fall(before: Table, after: Table, level: float, full_fall: float) -> float | None:
    """The net fall of the mean at which the chance comes down to `level`. None if the samples run out first.

    The gains stay as they are, and ever more samples fall: by as much as samples move here, or by `full_fall`
    if none did.
    """
    size = _usual_move(_gaps(before, after)) or full_fall
    if not size or not len(before):
        return None
    changes = means(after) - means(before)
    gains = changes > 0
    pools, total, step = _on_a_grid(before[gains], after[gains], also=size)
    null, runs = _null(frozenset(pools.items())), after.shape[1]
    one_fall = _draw(((0,) * runs + (round(size / step),) * before.shape[1], runs))

    def is_seen(falls: int) -> bool:
        return null.plus(one_fall.times(falls)).up_to(total) <= level

    gained = float(changes[gains].sum())
    too_few, enough = int(gained / size), int(gained / size) + 8
    while not is_seen(enough):
        too_few, enough = enough, 3 * enough - 2 * too_few
    needed = too_few + bisect_left(range(too_few, enough), True, key=is_seen)
    return (needed * size - gained) / len(before) if needed + gains.sum() <= len(before) else None


def means(table: Table) -> NDArray[np.float64]:
    """NaN for a row without a value."""
    counts = np.count_nonzero(~np.isnan(table), axis=1)
    return np.asarray(np.nansum(table, axis=1) / np.where(counts, counts, np.nan))


def _on_a_grid(before: Table, after: Table, also: float = 0) -> tuple[Counter[_Pool], int, float]:
    """The samples that moved, the sum of the build's places, and the grid's step."""
    gaps = _gaps(before, after)
    sizes = np.append(gaps[gaps > 0], also)
    if not sizes.any():
        return Counter(), 0, 1.0
    unit = 10.0 ** (math.floor(math.log10(sizes.max())) - 6)
    own_step = unit * int(np.gcd.reduce(np.rint(sizes / unit).astype(np.int64)))
    # The scores' own step, unless that is finer than the test could gain from.
    step = max(own_step, max(_usual_move(gaps), also) / max(8, 256 / math.sqrt(len(gaps) or 1)))
    # No difference is rounded away, so one outlier cannot hide all the rest.
    places = np.nan_to_num(np.maximum(np.rint(gaps / step), gaps > 0), nan=-1).astype(np.int64)
    of_the_build = places[:, before.shape[1] :]
    rows = np.column_stack([np.count_nonzero(of_the_build >= 0, axis=1), np.sort(places, axis=1)])
    pools: Counter[_Pool] = Counter()
    for (drawn, *pool), count in Counter(map(tuple, rows.tolist())).items():
        pools[tuple(place for place in pool if place >= 0), drawn] = count
    return pools, int(of_the_build.clip(0).sum()), step


def _gaps(before: Table, after: Table) -> Table:
    """For each sample that moved, how far each of its values lies above its lowest."""
    both = np.hstack([before, after])
    gaps = both - np.fmin.reduce(both, axis=1, keepdims=True)
    return np.asarray(gaps[(gaps > 0).any(axis=1)])


def _usual_move(gaps: Table) -> float:
    return math.sqrt(np.square(np.fmax.reduce(gaps, axis=1)).mean()) if len(gaps) else 0


@lru_cache(maxsize=256)
def _null(pools: frozenset[tuple[_Pool, int]]) -> _Sum:
    sums = [_draw(pool).times(count) for pool, count in sorted(pools)] or [_NOTHING]
    while len(sums) > 1:
        sums = [*sums[2:], sums[0].plus(sums[1])]
    return sums[0]


@lru_cache(maxsize=4096)
def _draw(pool: _Pool) -> _Sum:
    """The sum of some of a pool's places, drawn without putting any back."""
    places, wanted = pool
    table = np.zeros((wanted + 1, sum(places[-wanted:]) + 1))  # By how many are drawn, and their sum.
    table[0, 0] = 1
    for seen, place in enumerate(places):
        drawn = table * (np.arange(wanted, -1, -1) / (len(places) - seen))[:, None]
        table -= drawn
        table[1:, place:] += drawn[:-1, : table.shape[1] - place]
    lowest = sum(places[:wanted])
    return _Sum(lowest, table[wanted, lowest:])
