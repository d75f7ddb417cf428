"""The one paired test: if nothing changed, each of a sample's values was as likely to be the build's.

With one run on each side it is the exact sign test for passes and failures, and the sign-flip test of the
mean for graded scores. With more runs it is the exact form of Cochran, Mantel and Haenszel's. The
distribution is found by convolution, so there is no seed. Graded scores are first put on a grid, by a rule
that cannot tell the two sides apart, which keeps the test exact.
"""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

Pair = tuple[tuple[float, ...], tuple[float, ...]]
"""A sample's values in the baseline and in the build, turned so that higher is better."""
Pairs = Mapping[Pair, int]
_Pool = tuple[tuple[int, ...], int]
"""Both sides' places on the grid, in order, and how many of them are the build's."""

_LONGEST_WHOLE: Final = 2048
_NEGLIGIBLE: Final = 1e-30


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

    def plus(self, other: "_Sum") -> "_Sum":
        lowest, chances = self.lowest + other.lowest, np.convolve(self.chances, other.chances)
        if len(chances) <= _LONGEST_WHOLE:
            return _Sum(lowest, chances.astype(np.float64))
        kept = np.flatnonzero(chances > _NEGLIGIBLE)
        return _Sum(lowest + int(kept[0]), chances[kept[0] : kept[-1] + 1].astype(np.float64))

    def times(self, count: int) -> "_Sum":
        if count <= 1:
            return self if count else _NOTHING
        half = self.times(count // 2)
        return half.plus(half).plus(self.times(count % 2))

    def up_to(self, total: int) -> float:
        return _as_chance(self.chances[: max(0, total - self.lowest + 1)].sum())

    def down_to(self, total: int) -> float:
        return _as_chance(self.chances[max(0, total - self.lowest) :].sum())


_NOTHING: Final = _Sum(0, np.ones(1))


def chances_of(pairs: Pairs) -> Chances:
    pools, total, _ = _on_a_grid(pairs)
    null = _null(frozenset(pools.items()))
    return Chances(null.up_to(total), null.down_to(total), float(null.chances[0]))


def smallest_visible_fall(pairs: Pairs, level: float, full_fall: float | None) -> float | None:
    """The net loss, summed over the samples, at which the chance comes down to `level`.

    The gains stay as they are, and ever more samples fall: by as much as samples move here, or by `full_fall`
    if none did. None where the samples run out first.
    """
    moved = {pair: count for pair, count in pairs.items() if _spread(pair)}
    size = _root_mean_square(moved) if moved else full_fall
    if not size or not pairs:
        return None
    gains = Counter({pair: count for pair, count in moved.items() if _gain(pair) > 0})
    runs_before, runs_after = (max(len(pair[side]) for pair in pairs) for side in (0, 1))
    fall = ((size,) * runs_before, (0.0,) * runs_after)
    pools, total, step = _on_a_grid(gains, also=size)
    null = _null(frozenset(pools.items()))
    one_fall = _draw((tuple(sorted(_place(each, step) for each in (*fall[0], *fall[1]))), runs_after))

    def is_seen(falls: int) -> bool:
        return null.plus(one_fall.times(falls)).up_to(total) <= level

    gained, room = sum(_gain(pair) * count for pair, count in gains.items()), sum(pairs.values())
    too_few, enough = int(gained / size), int(gained / size) + 8
    while not is_seen(enough):
        too_few, enough = enough, 3 * enough - 2 * too_few
    needed = too_few + bisect_left(range(too_few, enough), True, key=is_seen)
    return needed * size - gained if needed + gains.total() <= room else None


def _on_a_grid(pairs: Pairs, also: float = 0) -> tuple[Counter[_Pool], int, float]:
    """The samples that moved, the sum of the build's places, and the grid's step."""
    moved = {pair: count for pair, count in pairs.items() if _spread(pair)}
    gaps = {each - min(*before, *after) for before, after in moved for each in (*before, *after)} | {also}
    if not any(gaps):
        return Counter(), 0, 1.0
    unit = 10.0 ** (math.floor(math.log10(max(gaps))) - 6)
    step = unit * math.gcd(*(round(gap / unit) for gap in gaps))
    # The scores' own step, unless that is finer than the test could gain from.
    size = max(_root_mean_square(moved), also)
    step = max(step, size / max(4, 256 / math.sqrt(sum(moved.values()) or 1)))
    pools: Counter[_Pool] = Counter()
    total = 0
    for (before, after), count in moved.items():
        lowest = min(*before, *after)
        places = [_place(each - lowest, step) for each in (*after, *before)]
        total += count * sum(places[: len(after)])
        pools[tuple(sorted(places)), len(after)] += count
    return pools, total, step


def _place(gap: float, step: float) -> int:
    """No difference is rounded away, so one outlier cannot hide all the rest."""
    return max(1, round(gap / step)) if gap else 0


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


def _spread(pair: Pair) -> float:
    return max(*pair[0], *pair[1]) - min(*pair[0], *pair[1])


def _gain(pair: Pair) -> float:
    return sum(pair[1]) / len(pair[1]) - sum(pair[0]) / len(pair[0])


def _root_mean_square(moved: Pairs) -> float:
    samples = sum(moved.values())
    return math.hypot(*(_spread(pair) * math.sqrt(count / samples) for pair, count in moved.items()))


def _as_chance(total: float) -> float:
    return min(1.0, float(total)) or _NEGLIGIBLE
