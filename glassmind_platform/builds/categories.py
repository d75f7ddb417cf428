"""A table's score that is a word has a metric for each category in its file, such as `tone=rude`."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Final

from glassmind_platform.builds.labels import names_content
from glassmind_platform.builds.results import Episode, Run
from glassmind_platform.builds.scales import Scales
from glassmind_platform.directions import better_by_name

_PARAMETER: Final = re.compile(r"(?<![a-z])[kn]=\d")


def score_of(metric: str, format_name: str) -> str | None:
    """The score that a metric is a category of. `recall@k=5` is none."""
    is_a_category = format_name == "table" and "=" in metric and not _PARAMETER.search(metric)
    return metric.partition("=")[0] if is_a_category else None


def with_telling_categories(runs: Sequence[Run], scales: Scales, known: Collection[str]) -> Sequence[Run]:
    """Each run gets the same ones: those `known` to the baseline, and those that can show a regression."""
    first = runs[0][0]
    if first.format != "table":
        return runs
    names = {name for run in runs for session in run for each in session.episodes for name in each.scores}
    scores = {name: score for name in sorted({*names, *known}) if (score := score_of(name, first.format))}
    if not scores:
        return runs
    directed = {name for name in scores if better_by_name(name) or scales.declared_better(first.key, name)}
    spoken_for = {scores[name] for name in directed}
    kept = {
        name: score
        for name, score in scores.items()
        if name in known
        or scales.declared_better(first.key, name)
        or (score not in names and (name in directed or not (score in spoken_for or names_content(score))))
    }
    return [
        [
            replace(session, episodes=[_with(kept, each, scores) for each in session.episodes])
            for session in run
        ]
        for run in runs
    ]


def _with(kept: Mapping[str, str], episode: Episode, scores: Mapping[str, str]) -> Episode:
    """A category that a file never names has a share of 0 in each sample that got another."""
    given = {scores[name]: value for name, value in episode.scores.items() if name in scores}
    zeros = {name: None if given[score] is None else 0.0 for name, score in kept.items() if score in given}
    own = {name: value for name, value in episode.scores.items() if name in kept or name not in scores}
    # Without any score, it would pass for a crash.
    status = "skipped" if given and not (zeros or own) else episode.status
    return episode._replace(scores=zeros | own, status=status)
