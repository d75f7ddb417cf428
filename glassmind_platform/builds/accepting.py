"""`accept`: a new baseline, and what it gives up against the last."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from glassmind_platform.builds.checking import weakened
from glassmind_platform.builds.comparing import Comparison, Match, compare
from glassmind_platform.builds.findings import Finding, exit_code_of
from glassmind_platform.builds.holding import hold, is_fixed
from glassmind_platform.builds.labels import labels_of, slices_of, tags_of
from glassmind_platform.builds.lock import Level, Lock, Sample, Suite
from glassmind_platform.builds.pooling import eval_of, pool, rounded, sample_means, standard_error
from glassmind_platform.builds.regressions import failing_tests, gone_from, why_incomparable
from glassmind_platform.builds.results import Build, Run, flaw_of
from glassmind_platform.builds.scales import Scales, is_usage
from glassmind_platform.builds.wording import (
    amount,
    how_to_direct,
    movement,
    some_of,
    suite_name,
    title,
    where,
)
from glassmind_platform.claims.units import repeat_of
from glassmind_platform.reading.naming import natural_order
from glassmind_platform.receipts.canonical import digest
from glassmind_platform.text import figure, plural


@dataclass(frozen=True)
class Accepted:
    agent: str
    suite: str
    runs: int
    samples: int
    flaky: list[str]
    metrics: dict[str, Level]


@dataclass(frozen=True, kw_only=True)
class Acceptance:
    """What `accept --json` prints."""

    exit_code: int
    findings: list[Finding]
    """Why nothing was accepted."""
    accepted: list[Accepted]
    gives_up: list[str]
    comparisons: list[Comparison]
    """With the last baseline."""
    notes: list[str]


def accept(
    last: Lock | None, build: Build, scales: Scales, reason: str, *, prune: bool = False
) -> tuple[Lock | None, Acceptance]:
    """Suites that the build does not have stay as they were, unless they are pruned."""
    pooled = {key: pool(runs, scales) for key, runs in build.suites.items()}
    if findings := list(_unfit(build, list(pooled.values()))):
        return None, Acceptance(
            exit_code=exit_code_of(findings),
            findings=findings,
            accepted=[],
            gives_up=[],
            comparisons=[],
            notes=[],
        )
    olds = {each.key: each for each in (last.suites if last else ())}
    matches = [Match(olds[key], suite) for key, suite in pooled.items() if key in olds]
    comparisons = compare(matches, scales)
    suites = {
        key: _with_its_past(_as_stored(suite), olds.get(key), comparisons, last.reason if last else reason)
        for key, suite in pooled.items()
    }
    others = sorted(olds.keys() - suites.keys())
    kept = {} if prune else {key: olds[key] for key in others}
    claims = sorted(scales.claims, key=lambda each: (each.agent, each.claim_id))
    gives_up = [line for match in matches for line in _given_up(match, suites[match.build.key], comparisons)]
    gives_up += [f"the whole of {suite_name(*key)}" for key in others if prune]
    gives_up += [each.message for each in weakened(last.claims if last else (), claims)]
    notes = [f"{suite_name(*key)} stays in the lock as it was. --prune drops it" for key in kept]
    lock = Lock(reason=reason, claims=claims, suites=[suite for _, suite in sorted((suites | kept).items())])
    return lock, Acceptance(
        exit_code=0,
        findings=[],
        accepted=[_accepted(each) for each in suites.values()],
        gives_up=gives_up,
        comparisons=comparisons,
        notes=[*build.notices, *notes, *_warnings(build, lock)],
    )


def _unfit(build: Build, suites: Sequence[Suite]) -> Iterator[Finding]:
    """A hole in the baseline would go unwatched in every later build."""
    yield from (Finding("refused", each) for each in build.refusals)
    if not suites and not build.refusals:
        yield Finding("no_results", "the input holds no results")
    for suite in suites:
        name, runs = suite_name(*suite.key), build.suites[suite.key]
        if flaw := flaw_of(runs):
            yield Finding("thin", f"{name} is incomplete: {flaw}. Run it again", *suite.key)
        elif not suite.metrics:
            yield Finding("thin", f"no sample of {name} has a score. Run it again", *suite.key)
        elif any(eval_of(run) != suite.eval for run in runs):
            said = f"the runs of {name} are of different evals. Give only those of one"
            yield Finding("incomparable", said, *suite.key)


def _as_stored(suite: Suite) -> Suite:
    """Usage differs in every run, so by sample it would rewrite every line of the lock."""
    metrics = dict(suite.metrics)
    for metric, level in suite.metrics.items():
        if is_usage(suite.format, level) and level.held == "by_sample":
            error = standard_error(sample_means(suite, metric, suite.samples))
            metrics[metric] = replace(level, held="as_a_whole", error=error and rounded(error))
    by_sample = {metric for metric, level in metrics.items() if level.held != "as_a_whole"}
    labels = slices_of(suite.samples.values(), suite.format) | (
        {("flaky", True)} if suite.holds_tests else set()
    )
    samples = {
        name: Sample(
            {metric: scores for metric, scores in suite.samples[name].scores.items() if metric in by_sample},
            tags_of(labels.intersection(labels_of(suite.samples[name].tags))),
            checks=suite.samples[name].checks,
        )
        for name in sorted(suite.samples, key=natural_order)
    }
    return replace(suite, metrics=metrics, samples=samples)


def _with_its_past(
    suite: Suite, old: Suite | None, comparisons: Sequence[Comparison], old_reason: str
) -> Suite:
    """Samples come and go, so the slide is summed over paired changes, and not read from the levels."""
    changes = {each.metric: each.difference for each in comparisons if each.key == suite.key}
    metrics = dict(suite.metrics)
    for metric, level in suite.metrics.items():
        if old and (was := old.metrics.get(metric)) and was.better == level.better:
            sign, best = 1 if level.better == "higher" else -1, was.value if was.best is None else was.best
            given_up = rounded(round(max(0, was.given_up - sign * (changes.get(metric) or 0)), 9))
            metrics[metric] = replace(level, given_up=given_up)
            if sign * best > sign * level.value:
                metrics[metric] = replace(
                    metrics[metric], best=best, best_reason=was.best_reason or old_reason
                )
    return replace(suite, metrics=metrics)


def _given_up(match: Match, stored: Suite, comparisons: Sequence[Comparison]) -> Iterator[str]:
    """All of it, whether or not chance could explain it."""
    old, name = match.baseline, suite_name(*stored.key)
    if reason := why_incomparable(old, match.build):
        yield f"the old baseline of {name}, which cannot be compared: {reason}"
    own = [each for each in comparisons if each.key == stored.key]
    for each in own:
        if each.broke or (each.difference or 0) * (1 if each.direction == "higher" else -1) < 0:
            names = f": {some_of([change.id for change in each.broke])}" if each.broke else ""
            yield f"{title(each)} goes {movement(each)}{names}"
        yield from (
            f"{title(each)} where {where(s.where)} goes {movement(s)}" for s in each.slices if s.regressed
        )
        yield from (finding.message for finding in failing_tests(match, each.metric) if old.holds_tests)
    yield from (each.message for each in gone_from(own))
    for metric, was in old.metrics.items():
        if metric not in stored.metrics:
            yield f"{name} no longer has {metric}"
        elif stored.metrics[metric].better != was.better:
            yield f"{name} {metric} is no longer better when {was.better}"


def _accepted(suite: Suite) -> Accepted:
    steady = [metric for metric, level in suite.metrics.items() if level.kind in ("rate", "score")]
    flaky = [name for name, each in suite.samples.items() if any(suite.is_flaky(each, m) for m in steady)]
    return Accepted(suite.agent, suite.suite, suite.runs, len(suite.samples), flaky, suite.metrics)


def _warnings(build: Build, lock: Lock) -> Iterator[str]:
    suites = {each.key: each for each in lock.suites}
    for key, runs in build.suites.items():
        name = suite_name(*key)
        if len(versions := {_profile_of(run) for run in runs}) > 1:
            yield f"the runs of {name} are of {len(versions)} versions, so a change may pass for flakiness"
        for metric, level in suites[key].metrics.items():
            if level.guessed:
                said = (
                    f"{name} {metric}: higher is only guessed to be better, so a clear rise fails `check` too"
                )
                yield f"{said}. {how_to_direct(metric)}"
            if level.best is not None or level.given_up:
                best = figure(level.value if level.best is None else level.best)
                lost = amount(level.given_up, level.kind)
                yield f"{name} {metric}: the best accepted was {best}, and shared samples have lost {lost}"
        if any(
            repeat_of(each, session.names)[0] for run in runs for session in run for each in session.names
        ):
            yield f"{name} repeats some samples. Each counts once, with the mean of its repeats"
        if not suites[key].samples:
            count = plural(max(level.n for level in suites[key].metrics.values()), "sample")
            yield f"{name} only sums up its {count}. Log them too, and far smaller falls will show"
    for claim in lock.claims:
        key = claim.agent, claim.suite
        if key in build.suites or key not in suites:
            runs = build.suites.get(key, ())
            if is_fixed(claim, suites.get(key), runs) and (held := hold(claim, runs)).state != "holds":
                yield f"claim {claim.claim_id} will fail `glassmind check`: {held.reason}"


def _profile_of(run: Run) -> str:
    return digest(run[0].opening.get("profile"))
