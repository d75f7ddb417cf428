"""From the runs of a suite to one value for each sample, metric and run."""

import math
import statistics
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, Final

import msgspec

from glassmind_platform.builds.categories import with_telling_categories
from glassmind_platform.builds.labels import labels_of, stored_id, tags_of
from glassmind_platform.builds.lock import Kind, Level, Sample, Suite, Values
from glassmind_platform.builds.results import Episode, Run, Session
from glassmind_platform.builds.scales import Scales, guess
from glassmind_platform.claims.claim import as_choices
from glassmind_platform.claims.units import repeat_of
from glassmind_platform.directions import Better
from glassmind_platform.receipts.canonical import digest, load_canonical
from glassmind_platform.receipts.receipt import ABSTENTION, ASSERTIONS_TAG, ENDED_WITHOUT_ERROR

_Repeats = dict[str, list[Episode]]
_NO_METRIC: Final = ""
"""Tells a sample that crashed from one that was skipped, where none has a score of its own."""


def pool(runs: Sequence[Run], scales: Scales, known: Collection[str] = ()) -> Suite:
    """`known` are the metrics of the baseline that it will be compared with."""
    runs = with_telling_categories(runs, scales, known)
    sessions = [session for run in runs for session in run]
    first, repeats = sessions[0], [_repeats_in(run) for run in runs]
    readings = _readings(sessions, scales)
    whole_run = {name for each in sessions for name in each.condition("whole_run_metrics") or ()}
    worst = {
        metric: float(better == "lower") if kind == "rate" else None
        for metric, (kind, better) in readings.items()
        if metric not in whole_run
    } or {_NO_METRIC: None}
    samples = {}
    for name in dict.fromkeys(name for run in repeats for name in run):
        key = stored_id(name, first.format)
        in_runs = [run[name] for run in repeats if name in run]
        tags = _tags(in_runs)
        checks = " ".join(map(str, as_choices(tags[ASSERTIONS_TAG]))) if ASSERTIONS_TAG in tags else None
        samples[key] = Sample(_scores(in_runs, worst, len(runs)), tags, None if key == name else name, checks)
    suite = Suite(
        agent=first.agent,
        suite=first.key[1],
        format=first.format,
        runs=len(runs),
        eval=eval_of(sessions),
        metrics={},
        samples=samples,
    )
    for metric, (kind, better) in readings.items():
        suite.metrics[metric] = _level(suite, metric, kind, better, runs, is_a_mean=metric not in whole_run)
    return suite


def eval_of(sessions: Iterable[Session]) -> dict[str, str]:
    parts: dict[str, set[str]] = defaultdict(set)
    for session in sessions:
        for whole in ("suite", "verifier"):
            value = session.opening.get(whole)
            for name, part in value.items() if isinstance(value, dict) else [("", value)]:
                parts[f"{whole}.{name}".rstrip(".")].add(digest(part))
    return {name: digest(sorted(parts[name]))[:12] for name in sorted(parts.keys() - {"suite.name"})}


def sample_means(suite: Suite, metric: str, names: Iterable[str]) -> list[float]:
    """Over its runs, for each of these samples that has a value."""
    found = (suite.samples[name].scores.get(metric) for name in names)
    means = (mean_of(scores) if isinstance(scores, tuple) else scores for scores in found)
    return [each for each in means if each is not None]


def mean_of(values: Values) -> float | None:
    known = [value for value in values if value is not None]
    return math.fsum(known) / len(known) if known else None


def standard_error(values: Sequence[float]) -> float | None:
    if len(values) < 2:
        return None
    mean = math.fsum(values) / len(values)
    return math.hypot(*(value - mean for value in values)) / math.sqrt(len(values) * (len(values) - 1))


@lru_cache(maxsize=2**14)
def rounded(value: float) -> float:
    """Without the last digits, which depend on the order of a sum. Whole numbers are written as such."""
    short = float(f"{min(1e100, max(-1e100, value)):.12g}") if abs(value) > 1e-100 else 0.0
    return int(short) if short.is_integer() and abs(short) < 2**53 else short


def _readings(sessions: Sequence[Session], scales: Scales) -> dict[str, tuple[Kind, Better | None]]:
    values: dict[str, set[float]] = defaultdict(set)
    for episode in (each for session in sessions for each in session.episodes):
        for metric, value in episode.scores.items():
            if value is not None:
                values[metric].add(value)
    first, readings = sessions[0], {}
    for metric in sorted(values):
        kind, better = guess(metric, values[metric], first.says_higher_is_better(metric))
        readings[metric] = kind, scales.declared_better(first.key, metric) or better
    return readings


def _repeats_in(run: Run) -> _Repeats:
    repeats: _Repeats = defaultdict(list)
    for session in run:
        for episode in session.episodes:
            if episode.is_a_sample:
                name = episode.conversation or repeat_of(episode.name, session.names)[0] or episode.name
                repeats[name].append(episode)
    return repeats


def _scores(
    in_runs: Sequence[Sequence[Episode]], worst: Mapping[str, float | None], runs: int
) -> dict[str, float | Values | None]:
    first = in_runs[0][0]
    if runs == len(in_runs[0]) == 1 and first.status == "scored" and first.scores:  # By far the commonest.
        return {
            name: None if value is None else rounded(value)
            for name, value in first.scores.items()
            if name in worst
        }
    counted = [[each for each in repeats if each.status != "skipped"] for repeats in in_runs]
    named = {metric for repeats in counted for each in repeats for metric in each.scores}
    has_crashed = any(each.status != "scored" or not each.scores for repeats in counted for each in repeats)
    scores: dict[str, float | Values | None] = {}
    for metric in worst:
        if has_crashed or metric in named:
            values = [_as_one_unit(repeats, metric, worst[metric]) for repeats in counted]
            agree = values.count(values[0]) == runs
            scores[metric] = (
                values[0] if agree else tuple(sorted(values, key=lambda each: (each is None, each)))
            )
    return scores


def _as_one_unit(repeats: Sequence[Episode], metric: str, worst: float | None) -> float | None:
    """A repeat that crashed is a failure, so that the others cannot speak for it."""
    values = [each.scores.get(metric) for each in repeats if not _is_apart(each, metric)]
    if values.count(None) == len(values):
        return None
    mean = (
        values[0] if len(values) == 1 else mean_of(tuple(worst if each is None else each for each in values))
    )
    return None if mean is None else rounded(mean)


def _is_apart(episode: Episode, metric: str) -> bool:
    """As for a claim: a task that was handed over, or a trace that ended well, need not have the metric."""
    if episode.status == "errored":
        return False
    if episode.ended_by == ABSTENTION:
        return episode.scores.get(metric) is None
    return (
        bool(episode.conversation and episode.scores.get(ENDED_WITHOUT_ERROR))
        and metric not in episode.scores
    )


def _tags(in_runs: Sequence[Sequence[Episode]]) -> dict[str, Any]:
    return _merged(frozenset(each.tags for repeats in in_runs for each in repeats if each.tags))


@lru_cache(maxsize=4096)
def _merged(texts: Collection[str]) -> dict[str, Any]:
    """Every value that any run gave, since a tag may tell how the sample did."""
    return tags_of(label for text in texts for label in labels_of(load_canonical(text)))


def _level(
    suite: Suite, metric: str, kind: Kind, better: Better | None, runs: Sequence[Run], is_a_mean: bool
) -> Level:
    means = sample_means(suite, metric, suite.samples)
    by_run = [figures for run in runs if (figures := _figures_in(run, metric, is_a_mean))]
    summed = [each for figures in by_run for each in figures]
    size = len(means) + sum(units for _, units in summed) / (len(by_run) or 1)
    total = math.fsum(means) + math.fsum(each * units for each, units in summed) / (len(by_run) or 1)
    level = Level(
        value=rounded(total / size),
        n=math.ceil(size),
        kind=kind,
        better=better or "higher",
        guessed=not better,
    )
    if not summed:
        return level
    errors = []
    if kind == "rate" and is_a_mean and level.n > 1:
        # Two successes and two failures are added, after Agresti and Coull, so that 100% has an error too.
        share = (total + 2) / (size + 4)
        errors.append(math.sqrt(share * (1 - share) / (size + 4)))
    if len(by_run) > 1:  # One more run may differ as much as these do.
        errors.append(statistics.stdev(statistics.fmean(*zip(*each, strict=True)) for each in by_run))
    error = rounded(max(errors, default=0)) or None
    return msgspec.structs.replace(level, held="both" if means else "as_a_whole", error=error)


def _figures_in(run: Run, metric: str, is_a_mean: bool) -> list[tuple[float, int]]:
    """The values that are not one sample's own, each with the samples that it stands for."""
    return [
        (rounded(value), episode.units)
        for session in run
        for episode in session.episodes
        if not (is_a_mean and episode.is_a_sample) and (value := episode.scores.get(metric)) is not None
    ]
