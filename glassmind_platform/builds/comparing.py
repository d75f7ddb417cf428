"""Every metric and slice of some suites against their baselines, under one budget of false alarms."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import NormalDist
from typing import Any

import numpy as np

from glassmind_platform.builds.alarms import alarm_level, level_among, level_for_slices, takes_a_share
from glassmind_platform.builds.categories import score_of
from glassmind_platform.builds.lock import Kind, Suite
from glassmind_platform.builds.pairing import Figures, Pairing, as_a_whole, unpaired
from glassmind_platform.builds.pooling import mean_of, sample_means, standard_error
from glassmind_platform.builds.results import SuiteKey
from glassmind_platform.builds.scales import Scales
from glassmind_platform.builds.shuffling import UNMOVED, Chances, smallest_visible_fall
from glassmind_platform.claims.measuring import Z_95
from glassmind_platform.directions import Better

_SPIKE_IN_STANDARD_ERRORS = 4


@dataclass(frozen=True)
class Match:
    baseline: Suite
    build: Suite
    waived: Mapping[str, Collection[str]] = field(default_factory=dict)
    """Samples, by metric."""
    run: int | None = None
    """Set where this is one of the build's several runs, taken alone."""


@dataclass(frozen=True)
class Change:
    """One sample, with its mean over the runs of each side. None is no value."""

    id: str
    before: float
    after: float | None
    is_flaky: bool = False


@dataclass(frozen=True, kw_only=True)
class Slice(Figures):
    where: dict[str, Any]
    regressed: bool = False


@dataclass(frozen=True, kw_only=True)
class Comparison(Figures):
    agent: str
    suite: str
    metric: str
    run: int | None
    direction: Better
    """Which way is better."""
    kind: Kind
    is_paired: bool
    """False where only two figures could be compared, and no samples."""
    includes_new: bool = False
    """The build's figure is of its whole run, new samples included, so it cannot show a regression."""
    regressed: bool = False
    """As a whole. A slice has its own word."""
    spiked: bool = False
    """Its mean cost or time more than doubled, on however few samples. That is a regression too."""
    more_crashes: bool = False
    """Than chance explains."""
    visible_fall: float | None = None
    """The smallest fall that would have raised an alarm. None where none would."""
    slices: list[Slice]
    """Worst first."""
    broke: list[Change]
    """The samples that did worse or lost their value: those that were steady first, and then the worst."""
    crashed: int
    gone: list[str]
    new: list[str]
    new_value: float | None
    """The mean of the new samples, which enter no other figure."""
    waived: int
    best: float
    """The best value that was ever accepted."""
    given_up: float
    """What earlier baselines gave up, on shared samples."""

    @property
    def key(self) -> SuiteKey:
        return self.agent, self.suite

    @property
    def is_a_merit(self) -> bool:
        """As opposed to what the answers cost, which differs from run to run."""
        return self.kind in ("rate", "score")


@dataclass(frozen=True)
class _Tested:
    comparison: Comparison
    pairing: Pairing
    wholes: list[Chances]
    crashes: Chances
    slices: list[Chances]
    error: float
    """The standard error of an unpaired difference."""
    spike: float
    """The rise of the mean that is one."""
    has_spiked: bool


def compare(matches: Sequence[Match], scales: Scales) -> list[Comparison]:
    """Each metric of a baseline that the build has too, or crashed on."""
    tested = [
        _test(match, metric, scales)
        for match in matches
        for metric in match.baseline.metrics
        if is_in(match.build, metric)
    ]
    gated = [each for each in tested if scales.is_gated(each.comparison.metric)]
    wholes = [test for each in gated for test in (*each.wholes, each.crashes)]
    levels = alarm_level(wholes), level_for_slices([test for each in gated for test in each.slices])
    rivals = sum(map(takes_a_share, wholes))
    return [
        _judged(each, *levels, rivals) if scales.is_gated(each.comparison.metric) else each.comparison
        for each in tested
    ]


def is_in(build: Suite, metric: str) -> bool:
    """A build in which every sample crashed names no metric, and has failed at them all."""
    return metric in build.metrics or not build.metrics


def _test(match: Match, metric: str, scales: Scales) -> _Tested:
    baseline, build, waived = match.baseline, match.build, match.waived.get(metric, ())
    level, scale = baseline.metrics[metric], scales.of(baseline, metric)
    is_paired = level.held != "as_a_whole"
    pairing = Pairing(baseline, build, metric, scale, waived)
    figures, wholes, error = pairing.figures(pairing.rows), [pairing.chances(pairing.rows)], 0.0
    now = build.metrics.get(metric)
    is_one_figure = not is_paired and now is not None and now.held == "as_a_whole"
    includes_new = is_one_figure and bool(baseline.samples and build.samples.keys() - baseline.samples.keys())
    if level.held != "by_sample" and now:
        of_all, chances, error = unpaired(level, as_a_whole(baseline, build, metric, waived), scale)
        figures = figures if is_paired else of_all
        wholes += [] if includes_new else [chances]
    slices = [
        (Slice(where=dict([label]), **vars(pairing.figures(rows))), pairing.chances(rows))
        for label, rows in pairing.slices().items()
    ]
    slices.sort(key=lambda each: (each[1].worse, scale.sign * (each[0].difference or 0), str(each[0].where)))
    if score_of(metric, baseline.format) and scales.is_unsure(
        baseline, metric
    ):  # Its fall is another's rise.
        wholes, slices = [UNMOVED], [(each, UNMOVED) for each, _ in slices]
    broke, new = _broken(pairing, baseline, build, metric), pairing.new if is_paired else []
    comparison = Comparison(
        **vars(figures),
        agent=build.agent,
        suite=build.suite,
        metric=metric,
        run=match.run,
        direction="higher" if scale.sign > 0 else "lower",
        kind=level.kind,
        is_paired=is_paired,
        includes_new=includes_new,
        slices=[each for each, _ in slices],
        broke=broke,
        crashed=sum(change.after is None for change in broke),
        gone=[name_of(build, name) for name in pairing.gone] if match.run is None else [],
        new=[name_of(build, name) for name in new],
        new_value=mean_of(tuple(sample_means(build, metric, new))),
        waived=len(waived),
        best=level.value if level.best is None else level.best,
        given_up=level.given_up,
    )
    spike = _spike(match, metric, pairing)
    return _Tested(
        comparison, pairing, wholes, pairing.chances_of_crashes(), [test for _, test in slices], error, *spike
    )


def _spike(match: Match, metric: str, pairing: Pairing) -> tuple[float, bool]:
    """No paired test can blame five samples, however dear, so the mean is held to the baseline's spread."""
    level, scale = match.baseline.metrics[metric], pairing.scale
    if level.kind not in ("amount", "time") or scale.sign > 0:
        return math.inf, False
    if level.held == "as_a_whole":
        known = match.baseline.samples.keys() & match.build.samples.keys() - {*match.waived.get(metric, ())}
        mean, error, now = level.value, level.error, np.array(sample_means(match.build, metric, known))
    else:
        has_both = ~np.isnan(pairing.before + pairing.after)
        was, now = pairing.before[has_both].tolist(), pairing.after[has_both]
        mean, error = mean_of(tuple(was)) or 0, standard_error(was)
    if mean <= 0 or error is None or len(now) < 2:
        return math.inf, False
    if level.kind == "time":  # One sample may have waited for a cold start.
        now = np.sort(now)[:-1]
    rise = max(mean, scale.slack(mean), _SPIKE_IN_STANDARD_ERRORS * error)
    return rise, bool(now.mean() - mean > rise)


def name_of(build: Suite, key: str) -> str:
    sample = build.samples.get(key)
    return (sample and sample.name) or key


def _broken(pairing: Pairing, baseline: Suite, build: Suite, metric: str) -> list[Change]:
    gains = pairing.scale.sign * pairing.changes
    rows = np.flatnonzero((gains < 0) | (np.isnan(pairing.after) & ~np.isnan(pairing.before)))
    rows = rows[np.argsort(gains[rows], kind="stable")]
    names = [pairing.names[row] for row in rows.tolist()]
    sides = zip(names, pairing.before[rows].tolist(), pairing.after[rows].tolist(), strict=True)
    changes = (
        Change(
            name_of(build, name),
            was,
            None if math.isnan(now) else now,
            baseline.is_flaky(baseline.samples[name], metric),
        )
        for name, was, now in sides
    )
    return sorted(changes, key=lambda each: each.is_flaky)


def _judged(tested: _Tested, level: float, slice_level: float, rivals: int) -> Comparison:
    comparison = tested.comparison
    needed = level_among(1 + rivals - takes_a_share(tested.wholes[-1]))
    fall = None if comparison.includes_new else _visible_fall(tested, needed)
    return replace(
        comparison,
        regressed=tested.has_spiked or any(test.worse <= level for test in tested.wholes),
        spiked=tested.has_spiked,
        more_crashes=tested.crashes.worse <= level,
        visible_fall=fall and min(fall, tested.spike),
        slices=[
            replace(each, regressed=test.worse <= slice_level)
            for each, test in zip(comparison.slices, tested.slices, strict=True)
        ],
    )


def _visible_fall(tested: _Tested, level: float) -> float | None:
    comparison, scale = tested.comparison, tested.pairing.scale
    slack = scale.slack(comparison.before or 0)
    if not comparison.is_paired:
        return slack - NormalDist().inv_cdf(level) * tested.error
    if slack:  # Nearly every sample is then a gain, and the spread of the changes is the better guide.
        low, high = comparison.interval or (0, 0)
        return slack - NormalDist().inv_cdf(level) * (high - low) / (2 * Z_95)
    full_fall = 1.0 if scale.is_rate else abs(comparison.before or 0)
    return smallest_visible_fall(*tested.pairing.tested(), level, full_fall)
