"""Inspect's scores: from a value per epoch to a value per sample, checked against the log's own results."""

import math
import re
import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from glassmind_platform.reading.fields import (
    as_count,
    as_list,
    as_number,
    as_object,
    as_objects,
    as_text,
    dig,
    mean,
    reproduces,
)
from glassmind_platform.reading.interface import Turn

Column = tuple[str, str | None]
"""A scorer, and the key where its scores are objects."""

BySample = dict[str, float | None]

_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_MEANS = ("accuracy", "mean")
_SPREAD = re.compile(r"(?:.*_)?(?:stderr|std|var)\d*")
_COUNTING_REDUCER = re.compile(r"(at_least|pass_at|pass_k)_(\d{1,6})")
_PLAIN_REDUCERS: dict[str, Callable[[list[float]], float | None]] = {
    "mean": mean,
    "median": statistics.median,
    "max": max,
    "min": min,
    "mode": statistics.mode,
}


@dataclass(frozen=True, slots=True)
class Record:
    """What is kept of one sample in one epoch."""

    sample: str
    epoch: int
    scores: dict[Column, float]
    errored: bool
    tags: dict[str, Any]
    turns: Iterable[Turn]


@dataclass(frozen=True)
class ReportedMetric:
    """One number of the log's `results`."""

    name: str
    value: float
    n: int | None
    column: Column
    reducer: str
    is_mean: bool


def read_scores(sample: dict[str, Any]) -> dict[Column, float]:
    """A record's scores as numbers. Version 1 has one score, whose scorer only the header names."""
    scores = as_object(sample.get("scores")) or {"": sample.get("score")}
    values: dict[Column, Any] = {}
    for scorer, score in scores.items():
        value = dig(score, "value")
        if isinstance(value, dict):
            values.update({(scorer, key): item for key, item in value.items()})
        else:
            values[scorer, None] = value
    numbers = {column: _to_number(value) for column, value in values.items()}
    return {column: number for column, number in numbers.items() if number is not None}


def _to_number(value: Any) -> float | None:
    """As Inspect's `value_to_float`, which counts what it cannot read as 0. NaN means unscored."""
    if isinstance(value, str):
        return _GRADES.get(value, _WORDS.get(value.lower(), as_number(value) or 0.0))
    return 0.0 if isinstance(value, list) else as_number(value)


def reducers_of(header: dict[str, Any]) -> list[str]:
    return [as_text(name) for name in as_list(dig(header, "eval", "config", "epochs_reducer"))] or ["mean"]


def reported_metrics(header: dict[str, Any]) -> Iterator[ReportedMetric]:
    """The log's own numbers, less those that describe a spread."""
    results = as_object(header.get("results"))
    entries = as_objects(results.get("scores")) or [
        {"name": dig(results, "scorer", "name"), "metrics": results.get("metrics")}
    ]
    first_reducer = reducers_of(header)[0]
    for entry in entries:
        name = as_text(entry.get("name"))
        scorer = as_text(entry.get("scorer")) or name
        column = (scorer, None if name == scorer else name)
        reducer = as_text(entry.get("reducer")) or first_reducer
        for key, metric in as_object(entry.get("metrics")).items():
            short = key.rpartition("/")[2]
            value = as_number(dig(metric, "value"))
            if value is not None and not _SPREAD.fullmatch(short):
                full_name = _metric_name(column, short, None if reducer == first_reducer else reducer)
                n = as_count(entry.get("scored_samples"))
                yield ReportedMetric(full_name, value, n, column, reducer, is_mean=short in _MEANS)


def score_samples(
    header: dict[str, Any], samples: dict[str, list[Record]], *, complete: bool
) -> tuple[dict[str, BySample], dict[str, float]]:
    """The metrics that are means over samples, and those that only the whole run has.

    Where a complete log's own number is not the recount (a custom metric or reducer), its own wins.
    """
    reported = list(reported_metrics(header))
    reducers = reducers_of(header)
    only_scorer = as_text(dig(header, "results", "scorer", "name")) or "score"
    stored = {column for records in samples.values() for record in records for column in record.scores}
    columns = {(scorer or only_scorer, key): (scorer, key) for scorer, key in stored}

    def reduced(column: Column, reducer: str) -> BySample:
        key = columns.get(column, column)
        return {
            sample: _reduce(reducer, [record.scores[key] for record in records if key in record.scores])
            for sample, records in samples.items()
        }

    by_sample: dict[str, BySample] = {}
    whole_run: dict[str, float] = {}
    for metric in reported:
        values = reduced(metric.column, metric.reducer)
        if reproduces(values.values(), metric.value) or (metric.is_mean and not complete):
            by_sample[metric.name] = values
        elif complete:
            whole_run[metric.name] = metric.value
    for column in sorted(columns.keys() - {metric.column for metric in reported}, key=str):
        for reducer in reducers:
            later_reducer = None if reducer == reducers[0] else reducer
            name = _metric_name(column, _declared_mean(header, column[0]), later_reducer)
            if name not in whole_run:
                by_sample.setdefault(name, reduced(column, reducer))
    return by_sample, whole_run


def _metric_name(column: Column, metric: str, later_reducer: str | None) -> str:
    scorer, key = column
    parts = (scorer, key, None if key and metric in _MEANS else metric, later_reducer)
    return "/".join(part for part in parts if part)


def _declared_mean(header: dict[str, Any], scorer: str) -> str:
    """What the run would have called the mean of a scorer, had it come as far as its results."""
    spec = as_object(header.get("eval"))
    own = [each.get("metrics") for each in as_objects(spec.get("scorers")) if each.get("name") == scorer]
    declared = as_objects(spec.get("metrics") or (own[0] if own else None))
    names = [as_text(metric.get("name")).rpartition("/")[2] for metric in declared]
    return "accuracy" if "accuracy" in names or not names else "mean"


def _reduce(reducer: str, values: list[float]) -> float | None:
    if not values:
        return None
    if reducer in _PLAIN_REDUCERS:
        return _PLAIN_REDUCERS[reducer](values)
    if reducer == "majority":
        value, votes = Counter(values).most_common(1)[0]
        return value if 2 * votes > len(values) else None
    counting = _COUNTING_REDUCER.fullmatch(reducer)
    if counting is None:
        return values[0] if len(values) == 1 else None
    k, total, correct = int(counting[2]), len(values), sum(value >= 1 for value in values)
    if counting[1] == "at_least":
        return float(correct >= k)
    if total < k:
        return None
    if counting[1] == "pass_k":
        return math.comb(correct, k) / math.comb(total, k)
    return 1 - math.comb(total - correct, k) / math.comb(total, k)
