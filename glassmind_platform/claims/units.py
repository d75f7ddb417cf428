"""What counts: the episodes of one session that a claim is about, and the value that each has for it."""

import math
import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any, Final

from glassmind_platform.claims.claim import Claim, Rule, as_choices
from glassmind_platform.claims.measuring import Unit
from glassmind_platform.receipts.assurance import ASSURANCES
from glassmind_platform.receipts.canonical import load_canonical
from glassmind_platform.receipts.predicates import json_equal
from glassmind_platform.receipts.receipt import (
    ABSTENTION,
    CONVERSATION_TAG,
    ENDED_WITHOUT_ERROR,
    MODEL_ERROR_RATE,
    SUBAGENT_ERROR_RATE,
    TOOL_ERROR_RATE,
)

Row = Mapping[str, Any]

MOST_REPEATS: Final = 25
"""In a stream, so that an agent that gives all its episodes one name does not make them all one unit."""
_UNFINISHED: Final = ("no_outcome", "errored", "inconsistent")
_NUMBERED = re.compile(r"(.+?) ?#([1-9][0-9]{0,17})", re.DOTALL)


def units_for(
    claim: Claim, episodes: Sequence[Row], session_tags: str | None, is_stream: bool, is_traced: bool = False
) -> list[Unit]:
    """`is_stream` says that the agent itself was recorded or traced, so an errored episode is its crash."""
    names = {episode["episode"] for episode in episodes} if claim.judging_rules else set()
    is_traced &= bool(claim.judging_rules)
    if is_traced:
        episodes = [each for each in map(_with_late_crash, episodes) if _is_about(claim, each)]
    if claim.where:
        episodes = _matching(claim, _tags(session_tags), episodes)
    trusted = ASSURANCES[ASSURANCES.index(claim.min_assurance or ASSURANCES[0]) :]
    crash = claim.worst if is_stream and claim.errors == "failure" else None
    of_calls = is_traced and is_about_calls(claim)
    return [
        Unit(
            each["episode"],
            crash if each["status"] == "errored" and not of_calls else _value(claim, each, trusted),
            each["units"],
            *repeat_of(each["episode"], names),
            each["ended_at"],
            each["tags"],
            _conversation(each["tags"]) if is_traced else "",
        )
        for each in episodes
        if each["status"] != "skipped" and not (claim.judging_rules and _was_handed_over(claim, each))
    ]


def is_about_calls(claim: Claim) -> bool:
    """Such a metric counts calls, and a crash elsewhere is no failure of theirs."""
    return claim.metric.partition(".")[0] in (TOOL_ERROR_RATE, MODEL_ERROR_RATE, SUBAGENT_ERROR_RATE)


def sample_of(unit: Unit, rule: Rule) -> tuple[str, int]:
    return unit.sample or unit.episode, unit.repeat // MOST_REPEATS if rule == "sequential" else 0


def one_for_each_sample(units: Sequence[Unit], rule: Rule) -> list[Unit]:
    if not any(map(attrgetter("sample"), units)):
        return list(units)
    return _averaged(units, (sample_of(unit, rule) for unit in units))


def one_for_each_conversation(units: Sequence[Unit]) -> list[Unit]:
    """Unlike repeats, the traces of a conversation may lie in any number of sessions."""
    if not any(map(attrgetter("conversation"), units)):
        return list(units)
    turns: Counter[str] = Counter()
    return _averaged(units, (stretch_of(unit, turns) or index for index, unit in enumerate(units)))


def stretch_of(unit: Unit, turns: Counter[str]) -> tuple[str, int] | None:
    """The part of its conversation that the next unit is in. Counts it in `turns`."""
    if not unit.conversation:
        return None
    turns[unit.conversation] += 1
    return unit.conversation, (turns[unit.conversation] - 1) // MOST_REPEATS


def _averaged(units: Sequence[Unit], keys: Iterable[Hashable]) -> list[Unit]:
    """Repeats become their mean, in the place of the last. Those without a value still count as missing."""
    repeats: dict[Hashable, list[Unit]] = {}
    for unit, key in zip(units, keys, strict=True):
        repeats[key] = repeats.pop(key, [])
        repeats[key].append(unit)
    merged, lacking = [], 0.0
    for group in repeats.values():
        values = [unit.value for unit in group if unit.value is not None]
        if len(group) > 1 and values:
            lacking += 1 - len(values) / len(group)
            merged.append(group[-1]._replace(value=math.fsum(value / len(values) for value in values)))
        else:
            merged.append(group[-1])
    return [*merged, Unit("", None, math.ceil(lacking - 1e-9))] if lacking else merged


def _was_handed_over(claim: Claim, episode: Row) -> bool:
    """Nothing is missing from a task that the agent declined. A score that it was given still counts."""
    scores = (score["value"] for score in episode["scores"] if score["metric"] == claim.metric)
    is_declined = episode.get("ended_by") == ABSTENTION and episode["status"] != "errored"
    return is_declined and next(scores, None) is None


def _is_about(claim: Claim, trace: Row) -> bool:
    """Feedback reaches only some traces, and only some call a tool. One that broke off stays in."""
    scores = {score["metric"]: score["value"] for score in trace["scores"]}
    if claim.metric in scores:
        return True
    if trace["status"] == "errored":
        return claim.errors == "failure" and not is_about_calls(claim)
    return trace["status"] != "scored" or scores.get(ENDED_WITHOUT_ERROR, 1) is None


def _with_late_crash(trace: Row) -> Row:
    """Its root may have come after it was counted."""
    has_crashed = {"metric": ENDED_WITHOUT_ERROR, "value": 0} in trace["scores"]
    return {**trace, "status": "errored"} if has_crashed and trace["status"] == "scored" else trace


def _conversation(tags: str | None) -> str:
    return str(_tags(tags).get(CONVERSATION_TAG, "")) if tags and CONVERSATION_TAG in tags else ""


def _value(claim: Claim, episode: Row, trusted: Collection[str]) -> float | None:
    value = next((score["value"] for score in episode["scores"] if score["metric"] == claim.metric), None)
    if value is None or episode["assurance"] not in trusted:
        return None
    if claim.quantile:  # A summary's mean says nothing of its units' quantiles.
        return float(claim.quantile.is_kept_by(value)) if episode["units"] == 1 else None
    return None if claim.is_too_good_to_be_true(value) else float(value)


def repeat_of(name: str, names: Collection[str]) -> tuple[str, int]:
    """The recorder numbers a name that is used again as `name#2`, and importers as `name #2`."""
    if "#" in name and (match := _NUMBERED.fullmatch(name)):
        # The recorder numbers even the first use of a name that has a `#`.
        first = f"{match[1]}#1" if "#" in match[1] and match[1] not in names else match[1]
        if first in names and first != name:
            return first, int(match[2]) - 1
    return "", 0


def _matching(claim: Claim, session_tags: Row, episodes: Sequence[Row]) -> list[Row]:
    """An episode that never finished may lack a tag only for that reason, so it stays in."""
    inside: list[Row] = []
    labels: dict[bool, set[str]] = {True: set(), False: set()}
    for episode in episodes:
        tags = {**session_tags, **_tags(episode["tags"])}
        is_unfinished = episode["status"] in _UNFINISHED
        may_lack_tags = is_unfinished and bool(claim.judging_rules or episode["tags"] is None)
        fits = all(
            tag_fits(tags[name], wanted) if name in tags else may_lack_tags
            for name, wanted in claim.where.items()
        )
        inside += [episode] * fits
        if not is_unfinished:
            labels[fits].update(_labels(episode))
    # A label that only other episodes bear, as `en` beside a claim on `de`, shows where one belongs.
    is_on_a_label = any(
        wanted is True and not name.startswith("has_") for name, wanted in claim.where.items()
    )
    others = labels[False] - labels[True] if is_on_a_label or not claim.judging_rules else set()
    return [
        each
        for each in inside
        if others.isdisjoint(_labels(each)) or claim.where.keys() <= {*session_tags, *_tags(each["tags"])}
    ]


def lacks_tags(claim: Claim, unit: Unit, session_tags: str | None) -> bool:
    return claim.where.keys().isdisjoint({*_tags(session_tags), *_tags(unit.tags)})


def _labels(episode: Row) -> list[str]:
    tags = _tags(episode["tags"])
    return [name for name, value in tags.items() if value is True and not name.startswith("has_")]


def tag_fits(tag: Any, wanted: Any) -> bool:
    return any(json_equal(value, choice) for value in as_choices(tag) for choice in as_choices(wanted))


@lru_cache(maxsize=1024)
def _tags(text: str | None) -> Row:
    return {} if text is None else dict(load_canonical(text))
