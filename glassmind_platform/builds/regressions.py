"""What a suite's comparison with its baseline has against the build."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from glassmind_platform.builds.alarms import level_among
from glassmind_platform.builds.categories import score_of
from glassmind_platform.builds.comparing import Comparison, Match, name_of
from glassmind_platform.builds.findings import Finding, FindingKind
from glassmind_platform.builds.lock import Sample, Suite, Values
from glassmind_platform.builds.results import SuiteKey
from glassmind_platform.builds.scales import Scales
from glassmind_platform.builds.wording import (
    how_to_direct,
    movement,
    sight,
    some_of,
    suite_name,
    title,
    where,
)
from glassmind_platform.claims.claim import DEFAULT_MIN_N
from glassmind_platform.receipts.receipt import ASSERTIONS_TAG
from glassmind_platform.text import plural

_LEAST_SHARE = 0.95
_CRASHES_BY_CHANCE = 4
_TOO_FAR_TO_PASS = 0.2


def why_incomparable(baseline: Suite, build: Suite) -> str | None:
    parts = {
        name for name in {*baseline.eval, *build.eval} if baseline.eval.get(name) != build.eval.get(name)
    }
    checks = {key: each.checks for key, each in baseline.samples.items() if each.checks}
    if edited := [
        key for key, now in build.samples.items() if now.checks and checks.get(key, now.checks) != now.checks
    ]:
        return f"the assertions of {some_of([name_of(build, key) for key in edited])} changed"
    if checks and baseline.samples.keys() != build.samples.keys():  # Tests come and go with their assertions.
        parts.discard(f"verifier.{ASSERTIONS_TAG}")
    if parts:
        return f"the eval itself changed, in {some_of(sorted(parts))}"
    if not any(level.held != "as_a_whole" for level in baseline.metrics.values()):
        return None
    if not build.samples:
        return "the baseline lists its samples, and these results do not" if build.metrics else None
    if baseline.samples.keys().isdisjoint(build.samples):
        old, new = (next(iter(each.samples)) for each in (baseline, build))
        return f'no sample id is shared: they were like "{old}", and are like "{new}"'
    for metric, level in baseline.metrics.items():
        now = build.metrics.get(metric)
        if now and level.held != "as_a_whole" and now.held == "as_a_whole":
            return f"the samples no longer have a {metric} of their own"
        if now and level.kind == "rate" and level.better == "higher" and now.value > 1:
            return f"{metric} lay between 0 and 1, and is now {now.value:g}"
    return None


def regressions_in(comparison: Comparison) -> Iterator[Finding]:
    """Those that chance does not explain."""
    name = title(comparison)
    if comparison.regressed:
        how = ", and its mean more than doubled" * comparison.spiked
        yield _about(comparison, "regression", f"{name} regressed{how}: {movement(comparison)}")
    if comparison.more_crashes:
        said = f"{name}: {plural(comparison.crashed, 'sample')} newly crashed or lost a value"
        yield _about(comparison, "crashes", said)
    # Beside a fall of the whole, its slices are detail.
    for each in (each for each in comparison.slices if each.regressed and not comparison.regressed):
        yield _about(comparison, "slice", f"{name} regressed where {where(each.where)}: {movement(each)}")


def unsure_rises(
    comparisons: Sequence[Comparison], baselines: Mapping[SuiteKey, Suite], scales: Scales
) -> Iterator[Finding]:
    """A rise beyond chance may be a gain or a disaster, where nothing says which way is better."""
    gated = (each for each in comparisons if scales.is_gated(each.metric))
    unsure = [each for each in gated if scales.is_unsure(baselines[each.key], each.metric)]
    for each in unsure:
        slack = scales.of(baselines[each.key], each.metric).slack(each.before or 0)
        change = each.difference or 0
        rise = abs(change) if score_of(each.metric, baselines[each.key].format) else change
        if rise > slack and (each.p_value or 0) <= level_among(len(unsure)):
            moved = "rose" if change > 0 else "fell"
            said = f"{title(each)} {moved}, and nothing says whether that is better: {movement(each)}"
            yield _about(each, "incomparable", f"{said}. {how_to_direct(each.metric)}")


def new_crashes(match: Match) -> Iterator[Finding]:
    """New samples may be hard, but they must run about as often as the baseline's did."""
    old, build = match.baseline.samples, match.build
    known = old.keys() | {name for names in match.waived.values() for name in names}
    new = {name: each for name, each in build.samples.items() if name not in known and each.scores}
    crashed = [name_of(build, name) for name, each in new.items() if _has_crashed(each)]
    if not crashed:
        return
    usual = len(new) * sum(map(_has_crashed, old.values())) / (len(old) or 1)
    if len(crashed) > usual + max(_CRASHES_BY_CHANCE, (1 - _LEAST_SHARE) * len(new), 3 * math.sqrt(usual)):
        said = (
            f"{suite_name(*build.key)}: {len(crashed):,} of {len(new):,} new samples crashed or have no value"
        )
        yield Finding("thin", f"{said}: {some_of(crashed)}", *build.key, samples=crashed)


def _has_crashed(sample: Sample) -> bool:
    return bool(sample.scores) and all(each is None for each in sample.scores.values())


def too_thin(match: Match, comparison: Comparison, slack: float) -> Iterator[Finding]:
    name, sign = title(comparison), 1 if comparison.direction == "higher" else -1
    before, after = (side.metrics.get(comparison.metric) for side in (match.baseline, match.build))
    if comparison.is_paired:
        is_left_to_chance = comparison.is_a_merit and not (match.baseline.holds_tests or comparison.regressed)
        fall = round(-sign * (comparison.difference or 0) - slack, 9)
        is_small = comparison.shared < DEFAULT_MIN_N and (comparison.crashed or fall > 0)
        if is_left_to_chance and (is_small or (comparison.kind == "rate" and fall >= _TOO_FAR_TO_PASS)):
            said = f"{name} did worse, on too few samples to tell from chance: {movement(comparison)}"
            yield _about(comparison, "thin", f"{said}. Give the suite more samples")
    elif before and not match.baseline.samples and (after.n if after else 0) < _LEAST_SHARE * before.n:
        said = f"{name} sums up {plural(after.n if after else 0, 'sample')}, against {before.n:,} before"
        yield _about(comparison, "thin", f"{said}. Run the whole suite")


def what_would_pass(comparison: Comparison) -> str:
    """As `sight`, for a gate that also stops what is `too_thin`."""
    if comparison.includes_new:
        return "it is a figure of the whole run, new samples included, so it was not tested"
    if comparison.is_paired and comparison.is_a_merit and comparison.shared < DEFAULT_MIN_N:
        return f"with only {plural(comparison.shared, 'sample')}, no fall would pass"
    if comparison.is_paired and comparison.kind == "rate":
        return sight(replace(comparison, visible_fall=min(comparison.visible_fall or 1, _TOO_FAR_TO_PASS)))
    return sight(comparison)


def unexplained(comparisons: Sequence[Comparison]) -> Iterator[Finding]:
    """New samples may be why a figure of the whole run fell. Only a paired score can vouch for the others."""
    if not any(each.is_paired and each.is_a_merit for each in comparisons):
        for each in comparisons:
            if each.includes_new and (each.difference or 0) * (1 if each.direction == "higher" else -1) < 0:
                said = (
                    f"{title(each)} went {movement(each)} with new samples, and no sample has its own score"
                )
                yield _about(each, "incomparable", f"{said}. Run `glassmind accept` with a reason")


def gone_from(comparisons: Sequence[Comparison]) -> Iterator[Finding]:
    """No sample goes by chance, so one is enough."""
    if gone := list(dict.fromkeys(name for each in comparisons for name in each.gone)):
        agent, suite = comparisons[0].agent, comparisons[0].suite
        said = f"{suite_name(agent, suite)} lacks or skips {plural(len(gone), 'sample')} of the baseline"
        yield Finding("gone", f"{said}: {some_of(gone)}", agent, suite, samples=gone)


def failing_tests(match: Match, metric: str) -> Iterator[Finding]:
    """Tests are meant to be deterministic, so each that newly fails counts, in any run, new tests too."""
    baseline, build, failing = match.baseline, match.build, []
    for key, now in build.samples.items():
        # Tests of one name are one sample, whose value is the share of them that passed.
        if (share := _lowest(build.values(now, metric))) < 1 and key not in match.waived.get(metric, ()):
            was = baseline.samples.get(key)
            if was is None or (
                share < _lowest(baseline.values(was, metric)) and was.tags.get("flaky") is not True
            ):
                failing.append(name_of(build, key))
    if failing:
        said = (
            f"{suite_name(*build.key)} has {plural(len(failing), 'newly failing test')}: {some_of(failing)}"
        )
        yield Finding("tests", said, *build.key, metric, samples=failing)


def _lowest(values: Values) -> float:
    return min((each for each in values if each is not None), default=1)


def _about(comparison: Comparison, kind: FindingKind, message: str) -> Finding:
    return Finding(kind, message, comparison.agent, comparison.suite, comparison.metric)
