"""The horizontal axis of a claim's chart: the calendar where that tells checks apart, else their order."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Final

from glassmind_platform.claims.changes import Change
from glassmind_platform.report.charts.svg import label
from glassmind_platform.report.history import Measured

ProfileChanges = Callable[[str, str], list[Change]]

_MOST_TICKS: Final = 3
_LABEL_CHARACTERS: Final = 12
_DISTINCT_PLACES: Final = 40
"""How many marks fit side by side."""


@dataclass(frozen=True)
class Timeline:
    places: list[float]
    """One for each check, from 0 to 1."""
    ticks: dict[float, str]
    title: str


def timeline_of(checks: Sequence[Measured], profile_changes: ProfileChanges) -> Timeline:
    return _by_date([check.settled.ended_at for check in checks]) or _in_order(checks, profile_changes)


def _by_date(times: Sequence[datetime]) -> Timeline | None:
    first, span = min(times), max(times) - min(times)
    if span < timedelta(days=2):
        return None
    places = [(time - first) / span for time in times]
    if len({round(place * _DISTINCT_PLACES) for place in places}) < 0.75 * min(len(times), _DISTINCT_PLACES):
        return None
    ticks = {place: (first + place * span).date().isoformat() for place in (0, 0.5, 1)}
    return Timeline(places, ticks, "date of the evidence")


def _in_order(checks: Sequence[Measured], profile_changes: ProfileChanges) -> Timeline:
    last = len(checks) - 1
    places = [index / last for index in range(last + 1)] if last else [0.5]
    indexes = sorted({last * tick // (_MOST_TICKS - 1) for tick in range(_MOST_TICKS)})
    title, names = _names([checks[index] for index in indexes], profile_changes)
    names = names or [f"no. {index + 1:,}" for index in indexes]
    ticks = {
        places[index]: label(name, _LABEL_CHARACTERS) for index, name in zip(indexes, names, strict=True)
    }
    return Timeline(places, ticks, f"{title}, oldest to newest" if last else title)


def _names(checks: Sequence[Measured], profile_changes: ProfileChanges) -> tuple[str, list[str]]:
    """What tells these checks apart best: a day, a setting of the profile, or the session."""
    days = [check.settled.ended_at.date().isoformat() for check in checks]
    if len(set(days)) == len(checks):
        return "date of the evidence", days
    digests = [check.settled.profile_sha256 for check in checks]
    changed = [{each.key: each for each in profile_changes(digests[0], digest)} for digest in digests[1:]]
    for key, change in changed[0].items():
        values = [change.before, *(each[key].after for each in changed if key in each)]
        if len(set(values)) == len(checks):
            return label(key, 20), [_unquoted(value) for value in values]
    sessions = [check.settled.session for check in checks]
    if len(set(sessions)) == len(checks) and max(map(len, sessions)) <= _LABEL_CHARACTERS:
        return "session", sessions
    return "checks", []


def _unquoted(value: str) -> str:
    try:
        return str(json.loads(value)) if value.startswith('"') else value
    except ValueError:
        return value  # It was cut short.
