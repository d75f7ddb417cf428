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
from glassmind_platform.reading.limits import mismatch

Column = tuple[str, str | None]
"""A scorer, and the key where its scores are objects."""

BySample = dict[str, float | None]

_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_MEANS = ("accuracy", "mean")
_SPREAD = re.compile(r"(?:.*_)?(?:stderr|std|var)\d*")
_BOUND = re.compile(r"(?:(?:.*/)?ci(?:_wilson)?_)?(?:lower|upper)\d*")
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
    has_own_grades: bool
    errored: bool
    error: str
    tags: dict[str, Any]
    turns: Iterable[Turn]
    usage: dict[str, float | None]


@dataclass(frozen=True)
class ReportedMetric:
    """One number of the log's `results`."""

    name: str
    value: float
    n: int | None
    column: Column
    reducer: str
    is_mean: bool
    is_stock_mean: bool = False
    """Inspect's own `accuracy` or `mean`, without options, which the samples must bear out."""
    is_spread: bool = False
    """A bound from `ci()`, or a standard error within a group."""
    group: tuple[str, str] | None = None
    """From `grouped()`: the key of the samples' metadata, and the name of its value for this group."""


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
                params = as_object(metric.get("params") or metric.get("options"))
                yield ReportedMetric(
                    *(full_name, value, n, column, reducer),
                    is_mean=short in _MEANS,
                    is_stock_mean=short in _MEANS and not params and _is_stock(header, key, metric),
                    is_spread=_is_spread(key, metric, params),
                    group=_group(key, metric, params),
                )


def _is_stock(header: dict[str, Any], key: str, metric: dict[str, Any]) -> bool:
    """A metric of the user's own may bear the same name."""
    spec = as_object(header.get("eval"))
    declared = [spec.get("metrics"), *(each.get("metrics") for each in as_objects(spec.get("scorers")))]
    own = {as_text(each.get("name")) for metrics in declared for each in _declared(metrics)}
    own = {name.rpartition("/")[2] for name in own if not name.startswith("inspect_ai/")}
    name = as_text(metric.get("name")).removeprefix("inspect_ai/") or key
    return name in _MEANS and name not in own and not metric.get("group")


def _declared(metrics: Any) -> list[dict[str, Any]]:
    """Metrics are declared in a list, or in lists under the keys of a score."""
    if isinstance(metrics, dict):
        return [metrics] if isinstance(metrics.get("name"), str) else _declared(list(metrics.values()))
    return [each for item in as_list(metrics) for each in _declared(item)]


def _is_spread(key: str, metric: dict[str, Any], params: dict[str, Any]) -> bool:
    maker = as_text(dig(params, "metric", "name") or metric.get("group")).rpartition("/")[2]
    is_bound = "group_key" not in params and _BOUND.fullmatch(key) is not None
    return is_bound or maker in ("ci", "ci_wilson") or _SPREAD.fullmatch(maker) is not None


def _group(key: str, metric: dict[str, Any], params: dict[str, Any]) -> tuple[str, str] | None:
    name = as_text(metric.get("name")) or key
    if "group_key" not in params or name == params.get("all_label", "all"):
        return None
    before, _, after = as_text(params.get("name_template")).partition("{group_name}")
    return as_text(params["group_key"]), name.removeprefix(before).removesuffix(after)


@dataclass(frozen=True)
class Scores:
    by_sample: dict[str, BySample]
    whole_run: dict[str, float]
    """Those that no sample has a value of its own for."""


def score_samples(
    header: dict[str, Any], samples: dict[str, list[Record]], *, complete: bool
) -> tuple[Scores, Scores]:
    """The scores, and then every number of the log as if it were about all samples, for the run's id.

    Where a complete log's own number is not the recount, and a custom metric or reducer explains that, its
    own wins.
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

    every = Scores({}, {})
    of_groups: dict[str, BySample] = {}
    for metric in reported:
        values = reduced(metric.column, metric.reducer)
        if reproduces(values.values(), metric.value) or (metric.is_mean and not complete):
            every.by_sample[metric.name] = values
        elif complete:
            _require_explanation(metric, values, samples, columns.get(metric.column, metric.column))
            every.whole_run[metric.name] = metric.value
        if (
            metric.group
            and not metric.is_spread
            and (members := _in_group(metric, values, samples, complete))
        ):
            of_groups[metric.name] = members
    for column in sorted(columns.keys() - {metric.column for metric in reported}, key=str):
        for reducer in reducers:
            later_reducer = None if reducer == reducers[0] else reducer
            name = _metric_name(column, _declared_mean(header, column[0]), later_reducer)
            if name not in every.whole_run:
                every.by_sample.setdefault(name, reduced(column, reducer))
    apart = {metric.name for metric in reported if metric.is_spread or metric.group}
    by_sample = {name: values for name, values in every.by_sample.items() if name not in apart}
    whole_run = {name: value for name, value in every.whole_run.items() if name not in apart}
    return Scores(by_sample | of_groups, whole_run), every


def _require_explanation(
    metric: ReportedMetric, values: BySample, samples: dict[str, list[Record]], column: Column
) -> None:
    records = [record for each in samples.values() for record in each if column in record.scores]
    is_known_reducer = metric.reducer in _PLAIN_REDUCERS or _COUNTING_REDUCER.fullmatch(metric.reducer)
    recount = mean(values.values())
    if (
        metric.is_stock_mean
        and is_known_reducer
        and recount is not None
        and not any(record.has_own_grades for record in records)
        # With reducers turned off, each epoch counts by itself.
        and not reproduces((record.scores[column] for record in records), metric.value)
    ):
        raise mismatch(metric.name, metric.value, recount)


def _in_group(
    metric: ReportedMetric, values: BySample, samples: dict[str, list[Record]], complete: bool
) -> BySample:
    """Only a group's members have a value. Empty where they cannot be told, since n is then unknown."""
    key, name = metric.group or ("", "")
    members = {
        sample: value
        for sample, value in values.items()
        if value is not None and str(samples[sample][0].tags.get(key)).strip() == name
    }
    if not reproduces(members.values(), metric.value):
        members = dict.fromkeys(members if complete else (), metric.value)
    return dict.fromkeys(values) | members if members else {}


def has_own_grades(sample: dict[str, Any]) -> bool:
    """Whether a score is a word or a list, whose value only a function that the log lacks can tell."""
    values = [dig(score, "value") for score in as_object(sample.get("scores")).values()]
    leaves = [leaf for value in values for leaf in (value.values() if isinstance(value, dict) else [value])]
    return any(
        isinstance(leaf, list)
        or (
            isinstance(leaf, str)
            and leaf not in _GRADES
            and leaf.lower() not in _WORDS
            and as_number(leaf) is None
        )
        for leaf in leaves
    )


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
