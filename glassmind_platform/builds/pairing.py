"""One metric of two suites, side by side: the samples that they share, and what became of the others."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from glassmind_platform.builds.labels import Label, labels_of, slices_of
from glassmind_platform.builds.lock import Level, Sample, Suite
from glassmind_platform.builds.pooling import sample_means, standard_error
from glassmind_platform.builds.scales import Scale
from glassmind_platform.builds.shuffling import UNMOVED, Chances, Table, chances_of, means
from glassmind_platform.claims.measuring import student_t_95

Rows = NDArray[np.intp]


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


class Pairing:
    """The shared samples are its rows, in the order of `names`."""

    def __init__(
        self, baseline: Suite, build: Suite, metric: str, scale: Scale, waived: Collection[str]
    ) -> None:
        self.scale, self._format = scale, baseline.format
        self.names: list[str] = []
        self.gone: list[str] = []
        """Scored in the baseline, and now absent or skipped."""
        for name, was in baseline.samples.items():
            if metric in was.scores and name not in waived:
                if (now := build.samples.get(name)) and now.scores:
                    self.names.append(name)
                elif _was_relied_on(baseline.values(was, metric), is_absent=now is None):
                    self.gone.append(name)
        known = {*self.names, *waived}
        self.new = [name for name, now in build.samples.items() if metric in now.scores and name not in known]
        self.rows: Rows = np.arange(len(self.names))
        self._samples = [[side.samples[name] for name in self.names] for side in (baseline, build)]
        self._raw = [
            _table(each, side, metric) for each, side in zip(self._samples, (baseline, build), strict=True)
        ]
        self.before, self.after = (means(_filled(each, None)) for each in self._raw)
        """NaN for a sample that crashed."""
        self._shown = [_filled(each, scale.worst) for each in self._raw]
        self._was, self._now = map(means, self._shown)
        self._is_shown = ~np.isnan(self.before + self._now)
        is_steady = ~self._is_shown | _is_close(self._was, self._now, scale)
        self.changes = np.where(is_steady, 0, self._now - self._was)
        self._shown_moved = self._is_shown & _moved(self._shown, scale)
        self._tested = self._as_tested()
        self._tested_moved = _moved(self._tested, scale)

    def figures(self, rows: Rows) -> Figures:
        if not len(rows := rows[self._is_shown[rows]]):
            return Figures()
        changes, moved = self.changes[rows], rows[self._shown_moved[rows]]
        return Figures(
            shared=len(rows),
            worse=int(np.count_nonzero(self.scale.sign * changes < 0)),
            better=int(np.count_nonzero(self.scale.sign * changes > 0)),
            before=math.fsum(self._was[rows].tolist()) / len(rows),
            after=math.fsum(self._now[rows].tolist()) / len(rows),
            difference=math.fsum(changes.tolist()) / len(rows),
            interval=_interval(changes, self.scale),
            p_value=_chances(self._shown, moved).two_sided,
        )

    def chances(self, rows: Rows) -> Chances:
        return _chances(self._tested, rows[self._tested_moved[rows]])

    def chances_of_crashes(self) -> Chances:
        """Having a value at all is tested by itself, so that neither noise nor gains hide crashes."""
        return chances_of(*(np.where(np.isnan(each), np.nan, np.isfinite(each)) for each in self._raw))

    def tested(self) -> tuple[Table, Table]:
        """With what did not move made equal."""
        before, after = (np.where(self._tested_moved[:, None], each, 0.0) for each in self._tested)
        return before, after

    def slices(self) -> dict[Label, Rows]:
        """Either side can put a sample in a slice. One side alone would bias a tag that tells how it did."""
        labels, rows = slices_of(self._samples[0], self._format), defaultdict(list)
        for row, (was, now) in enumerate(zip(*self._samples, strict=True)) if labels else ():
            tags = (
                labels_of(was.tags) if was.tags == now.tags else (*labels_of(was.tags), *labels_of(now.tags))
            )
            for label in labels.intersection(tags):
                rows[label].append(row)
        return {label: np.array(each) for label, each in rows.items() if len(each) < len(self.names)}

    def _as_tested(self) -> list[Table]:
        """A crash is a failure on either side, or chance crashes would all be losses."""
        scale, worst = self.scale, self.scale.worst
        if worst is None and not (scale.share or scale.margin):
            seen = scale.sign * np.concatenate([each[np.isfinite(each)] for each in self._raw])
            worst = scale.sign * seen.min() if len(seen) else None
        before, after = (scale.sign * _filled(each, worst) for each in self._raw)
        if scale.worst is not None:  # A score beyond the scale makes up for nothing.
            after = np.minimum(after, 1 - scale.worst)
        return [before - scale.share * abs(before) - scale.margin, after]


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


def _was_relied_on(values: Sequence[float | None], *, is_absent: bool) -> bool:
    """A sample that some accepted run skipped may be skipped again."""
    return values.count(None) < len(values) if is_absent else None not in values


def _table(samples: Sequence[Sample], suite: Suite, metric: str) -> Table:
    """Infinity stands for a crash, and NaN for a run that did not hold the sample."""
    table = np.full((len(samples), suite.runs), np.nan)
    scores = [each.scores.get(metric) for each in samples]
    table[:] = np.array([each if isinstance(each, float | int) else np.inf for each in scores])[:, None]
    for row, values in enumerate(scores):
        if isinstance(values, tuple):
            known = [np.inf if each is None else each for each in values[: suite.runs]]
            table[row] = known + [np.nan] * (suite.runs - len(known))
    return table


def _filled(table: Table, worst: float | None) -> Table:
    return np.where(np.isinf(table), np.nan if worst is None else worst, table)


def _chances(sides: Sequence[Table], rows: Rows) -> Chances:
    return chances_of(sides[0][rows], sides[1][rows]) if len(rows) else UNMOVED


def _interval(changes: NDArray[np.float64], scale: Scale) -> tuple[float, float] | None:
    """Student's, with one gain and one loss added after Bonett and Price, so that it always has a width."""
    n, size = len(changes), float(abs(changes).max()) or float(scale.is_rate)
    if n < 2 or not size:
        return None
    total = float(changes.sum())
    centre, mean = total / (n + 2), total / n
    squares = float(np.square(changes - centre).sum()) + 2 * (size**2 + centre**2)
    margin = student_t_95(n + 1) * math.sqrt(squares) / (n + 2)
    low, high = min(centre - margin, mean), max(centre + margin, mean)
    return (max(low, -1), min(high, 1)) if scale.is_rate and size <= 1 else (low, high)


def _moved(sides: Sequence[Table], scale: Scale) -> NDArray[np.bool_]:
    both, has_both = np.hstack(sides), ~np.isnan(means(sides[0]) + means(sides[1]))
    return np.asarray(
        has_both & ~_is_close(np.fmin.reduce(both, axis=1), np.fmax.reduce(both, axis=1), scale)
    )


def _is_close(first: NDArray[np.float64], second: NDArray[np.float64], scale: Scale) -> NDArray[np.bool_]:
    """Within a part per million, as everywhere: another machine's rounding is no change."""
    return abs(first - second) <= 1e-6 * np.maximum(np.maximum(abs(first), abs(second)), scale.is_rate)
