"""The sentences that the terminal, the summary and the JUnit report share."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Final

from glassmind_platform.builds.alarms import FALSE_ALARMS
from glassmind_platform.builds.comparing import Change, Comparison, Slice
from glassmind_platform.builds.lock import Kind
from glassmind_platform.builds.pairing import Figures
from glassmind_platform.home import CONFIG_NAME
from glassmind_platform.reading.naming import DEFAULT_AGENT
from glassmind_platform.text import figure, plural

HEADERS: Final = ("suite", "metric", "before", "after", "change", "95% interval", "shared", "worse", "better")
SLICE_HEADERS: Final = ("slice", "before", "after", "shared", "worse", "better", "")
_NAMES_SHOWN: Final = 5
_SLICES_SHOWN: Final = 5


def suite_name(agent: str, suite: str) -> str:
    return suite if agent == DEFAULT_AGENT else f"{agent}/{suite}"


def title(comparison: Comparison) -> str:
    return f"{_suite_of(comparison)} {comparison.metric}"


def row(each: Comparison) -> list[str]:
    return [
        _suite_of(each),
        each.metric + " (lower is better)" * (each.direction == "lower"),
        figure(each.before),
        figure(each.after),
        signed(each.difference),
        " to ".join(map(signed, each.interval or ())),
        *(_counts(each) if each.is_paired else [""] * 3),
    ]


def worst_slices(comparison: Comparison) -> list[list[str]]:
    fallen = [each for each in comparison.slices if each.regressed or each.worse > each.better + 1]
    return [
        [
            where(each.where),
            figure(each.before),
            figure(each.after),
            *_counts(each),
            "regressed" * each.regressed,
        ]
        for each in fallen[:_SLICES_SHOWN]
    ]


def where(tags: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{name} = {str(value).lower() if value is True or value is False else value}"
        for name, value in tags.items()
    )


def movement(each: Comparison | Slice) -> str:
    moved = f"{figure(each.before)} → {figure(each.after)}"
    return (
        f"{moved} on {plural(each.shared, 'sample')}, {each.worse:,} worse and {each.better:,} better"
        if each.shared
        else moved
    )


def sample_line(change: Change) -> str:
    before, after = ("no value" if each is None else f"{each:g}" for each in (change.before, change.after))
    return f"{change.id}: {before} → {after}" + " (known to be flaky)" * change.is_flaky


def some_of(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


def amount(size: float, kind: Kind) -> str:
    if kind != "rate":
        return f"{size:,.0f}" if size >= 1000 else f"{size:.3g}"
    points = f"{100 * size:.2g}" if size < 0.1 else f"{100 * size:.0f}"
    return f"{points} point{'s' * (points != '1')}"


def signed(change: float | None) -> str:
    return "" if change is None else f"{'+' * (change > 0)}{figure(change)}"


def sight(each: Comparison) -> str:
    """What the build could have seen."""
    basis = f"with these {each.shared:,} samples" if each.is_paired else "compared as a whole"
    fall = "fall" if each.direction == "higher" else "rise"
    if each.visible_fall is None and (each.regressed or (each.p_value or 1) < FALSE_ALARMS):
        return f"{basis}, this change is beyond chance"
    if each.visible_fall is None:
        return f"{basis}, no {fall} could be told from chance"
    return f"{basis}, a {fall} under {amount(each.visible_fall, each.kind)} would pass"


def how_to_direct(metric: str) -> str:
    key = metric if re.fullmatch(r"[A-Za-z0-9_-]+", metric) else json.dumps(metric, ensure_ascii=False)
    return f'Write better = "higher" or "lower" under [metric.{key}] in {CONFIG_NAME}'


def asides(each: Comparison) -> Iterator[str]:
    """What its row leaves out."""
    if each.crashed:
        counted = "count as failures" if each.kind == "rate" else "are in no figure"
        yield f"{plural(each.crashed, 'sample')} lost a value, and such samples {counted}"
    if each.new:
        yield f"{plural(len(each.new), 'new sample')}, measured apart: {figure(each.new_value)}"
    if each.given_up:
        lost = amount(each.given_up, each.kind)
        yield f"the best level accepted was {figure(each.best)}, and earlier baselines gave up {lost}"


def _suite_of(comparison: Comparison) -> str:
    run = f" (run {comparison.run} alone)" if comparison.run else ""
    return suite_name(comparison.agent, comparison.suite) + run


def _counts(each: Figures) -> list[str]:
    return [f"{count:,}" for count in (each.shared, each.worse, each.better)]
