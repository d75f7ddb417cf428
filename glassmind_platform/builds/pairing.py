"""One metric of two suites, side by side: the samples that they share, and what became of the others."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from statistics import NormalDist

from glassmind_platform.builds.labels import Label, labels_of, slices_of
from glassmind_platform.builds.lock import Level, Suite, Values
from glassmind_platform.builds.pooling import mean_of, sample_means, standard_error
from glassmind_platform.builds.scales import Scale
from glassmind_platform.builds.shuffling import Chances, Pair, chances_of
from glassmind_platform.claims.measuring import student_t_95

Sides = tuple[Values, Values]
"""A sample's values in the baseline, and in the build."""


@dataclass(frozen=True, kw_only=True)
class Figures:
    """Over the samples that the baseline scored and the build still has. A crash counts as a failure."""

    shared: int = 0
    worse: int = 0
    better: int = 0
    before: float | None = None
    after: float | None = None
    difference: float | None = None
    """`after` less `before`."""
    interval: tuple[float, float] | None = None
    """Of the difference, at 95%."""
    p_value: float | None = None
    """Two-sided, and for this one test alone."""


@dataclass
class Pairing:
    scale: Scale
    sides: dict[str, Sides] = field(default_factory=dict)
    gone: list[str] = field(default_factory=list)
    """Scored in the baseline, and now absent or skipped."""
    new: list[str] = field(default_factory=list)

    def change(self, sides: Sides) -> float | None:
        """Positive for better. None where the sample cannot be given a value on both sides."""
        shown = self._shown(sides)
        return shown and self.scale.sign * _difference(*shown, self.scale)

    def figures(self, counts: Mapping[Sides, int]) -> Figures:
        shown: Counter[Pair] = Counter()
        for sides, count in counts.items():
            if pair := self._shown(sides):
                shown[pair] += count
        if not (n := shown.total()):
            return Figures()
        changes = [(_difference(*pair, self.scale), count) for pair, count in shown.items()]
        before, after = (
            math.fsum(_mean(pair[i]) * count for pair, count in shown.items()) / n for i in (0, 1)
        )
        return Figures(
            shared=n,
            worse=sum(count for change, count in changes if self.scale.sign * change < 0),
            better=sum(count for change, count in changes if self.scale.sign * change > 0),
            before=before,
            after=after,
            difference=math.fsum(change * count for change, count in changes) / n,
            interval=_interval(changes, n, self.scale),
            p_value=chances_of({pair: n for pair, n in shown.items() if _moved(pair, self.scale)}).two_sided,
        )

    def tested(self, counts: Mapping[Sides, int]) -> Counter[Pair]:
        """What the gate tests. A crash is a failure on either side, or chance crashes would all be losses."""
        scale, pairs = self.scale, Counter[Pair]()
        top = 1.0 if scale.sign > 0 else 0.0
        worst = scale.worst
        if worst is None and not (scale.share or scale.margin):
            seen = (each for before, after in counts for each in (*before, *after) if each is not None)
            worst = min(seen, key=lambda each: scale.sign * each, default=None)
        for (before, after), count in counts.items():
            was = tuple(scale.sign * each - scale.slack(each) for each in _filled(before, worst))
            now = tuple(scale.sign * each for each in _filled(after, worst))
            if scale.is_rate:  # A score beyond the scale makes up for nothing.
                now = tuple(min(each, top) for each in now)
            if was and now:
                pairs[(was, now) if _moved((was, now), scale) else ((0,) * len(was), (0,) * len(now))] += (
                    count
                )
        return pairs

    def _shown(self, sides: Sides) -> Pair | None:
        before, after = sides
        if before.count(None) == len(before):
            return None
        was, now = _filled(before, self.scale.worst), _filled(after, self.scale.worst)
        return (was, now) if now else None


def pair_up(baseline: Suite, build: Suite, metric: str, scale: Scale, waived: Collection[str]) -> Pairing:
    pairing = Pairing(scale)
    for name, was in baseline.samples.items():
        if metric not in was.scores or name in waived:
            continue
        before, now = baseline.values(was, metric), build.samples.get(name)
        if now is not None and now.scores:
            pairing.sides[name] = before, build.values(now, metric)
        elif None not in before or (now is None and mean_of(before) is not None):
            pairing.gone.append(name)
    pairing.new = [
        name
        for name, now in build.samples.items()
        if metric in now.scores and name not in pairing.sides and name not in waived
    ]
    return pairing


def slice_up(baseline: Suite, build: Suite, sides: Mapping[str, Sides]) -> dict[Label, Counter[Sides]]:
    """Either side can put a sample in a slice. One side alone would bias a tag that tells how it did."""
    labels = slices_of(baseline.samples.values())
    slices: dict[Label, Counter[Sides]] = defaultdict(Counter)
    for name, values in sides.items() if labels else ():
        was, now = baseline.samples[name].tags, build.samples[name].tags
        for label in labels.intersection(
            labels_of(was) if was == now else (*labels_of(was), *labels_of(now))
        ):
            slices[label][values] += 1
    return {label: counts for label, counts in slices.items() if counts.total() < len(sides)}


def chances_of_crashes(counts: Mapping[Sides, int]) -> Chances:
    """Having a value at all is tested by itself, so that neither noise nor gains hide a wave of crashes."""
    pairs: Counter[Pair] = Counter()
    for (before, after), count in counts.items():
        if None in before or None in after:
            pairs[_presence(before), _presence(after)] += count
    return chances_of(pairs)


def as_a_whole(baseline: Suite, build: Suite, metric: str, waived: Collection[str]) -> Level:
    """The build's level, over the baseline's samples where it lists them."""
    level = build.metrics[metric]
    known = [name for name in build.samples if name in baseline.samples and name not in waived]
    if level.held != "by_sample":
        return level
    means = sample_means(build, metric, known) or sample_means(build, metric, build.samples)
    mean, error = math.fsum(means) / len(means), standard_error(means)
    return Level(value=mean, n=len(means), kind=level.kind, better=level.better, error=error)


def unpaired(before: Level, after: Level, scale: Scale) -> tuple[Figures, Chances, float]:
    """Two figures allow only a normal test with the error that is returned, or without one, a tolerance."""
    difference = after.value - before.value
    gain = round(scale.sign * difference + scale.slack(before.value), 12)
    error = math.hypot(before.error, after.error or 0) if before.error is not None else 0
    worse = NormalDist(0, error).cdf(gain) if error else float(gain >= 0)
    margin = student_t_95(max(1, min(before.n, after.n) - 1)) * error
    figures = Figures(
        before=before.value,
        after=after.value,
        difference=difference,
        interval=(difference - margin, difference + margin) if error else None,
        p_value=2 * NormalDist(0, error).cdf(-abs(difference)) if error else None,
    )
    return figures, Chances(worse, 1 - worse, 0), error


def _interval(changes: list[tuple[float, int]], n: int, scale: Scale) -> tuple[float, float] | None:
    """Student's, with one gain and one loss added after Bonett and Price, so that it always has a width."""
    size = max(abs(change) for change, _ in changes) or float(scale.is_rate)
    if n < 2 or not size:
        return None
    padded = [*changes, (size, 1), (-size, 1)]
    mean = math.fsum(change * count for change, count in padded) / (n + 2)
    spread = math.hypot(*((change - mean) * math.sqrt(count) for change, count in padded))
    margin, plain = student_t_95(n + 1) * spread / (n + 2), mean * (n + 2) / n
    low, high = min(mean - margin, plain), max(mean + margin, plain)
    return (max(low, -1), min(high, 1)) if scale.is_rate and size <= 1 else (low, high)


def _filled(values: Values, worst: float | None) -> tuple[float, ...]:
    return tuple([each for value in values if (each := worst if value is None else value) is not None])


def _presence(values: Iterable[float | None]) -> tuple[float, ...]:
    return tuple(float(value is not None) for value in values)


def _mean(values: tuple[float, ...]) -> float:
    return values[0] if len(values) == 1 else math.fsum(values) / len(values)


def _difference(before: tuple[float, ...], after: tuple[float, ...], scale: Scale) -> float:
    was, now = _mean(before), _mean(after)
    return 0.0 if _is_close(was, now, scale) else now - was


def _moved(pair: Pair, scale: Scale) -> bool:
    return not _is_close(min(*pair[0], *pair[1]), max(*pair[0], *pair[1]), scale)


def _is_close(first: float, second: float, scale: Scale) -> bool:
    """Within a part per million, as everywhere: another machine's rounding is no change."""
    return math.isclose(first, second, rel_tol=1e-6, abs_tol=1e-6 * scale.is_rate)
