"""Rows that say that they crashed. Whatever score such a row carries is a default, and was not earned."""

import re
from collections.abc import Iterable, Mapping

from glassmind_platform.directions import AMOUNTS, TIMES, better_by_name, words_of
from glassmind_platform.reading.fields import as_number
from glassmind_platform.score_tables import cells
from glassmind_platform.score_tables.columns import TAG_PREFIX

_ENDING = re.compile(r"(?:(?:execution|run|job|request)_?)?stat(?:us|e)")
_MESSAGE = re.compile(r"(?:error|exception)(?:_?(?:message|msg))?|traceback")
_EXIT_CODE = re.compile(r"(?:exit|return)_?code")
_CRASHED = re.compile(
    r"(?:.+[ _])?(?:error|exception)|errored|crash(?:ed)?|timed?[ _-]?out|cancell?ed|aborted|killed|oom"
)
_NO_ERROR = re.compile(r"false|no|ok|success|pass(?:ed)?|skip(?:ped)?|nil|undefined|no[ _]errors?|\[\]|\{\}")
_FIRST_FATAL_CODE = 124
"""From here on a program timed out, could not start or was killed. Lower codes are its own answers."""

Scores = dict[str, float | None]


def telling_columns(keys: Iterable[str]) -> dict[str, re.Pattern[str]]:
    roles = (_ENDING, _MESSAGE, _EXIT_CODE)
    return {key: role for key in keys for role in roles if role.fullmatch(key.removeprefix(TAG_PREFIX))}


def earned(row: Mapping[str, str], columns: Mapping[str, re.Pattern[str]], scores: Scores) -> Scores | None:
    """None where the row did not crash. A failure stays one, since leaving it out would lift the mean."""
    said = {role for key, role in columns.items() if _says_crashed(role, row.get(key, "").lower())}
    if not said:
        return None
    failures = {name for name, value in scores.items() if _is_a_failure(name, value)}
    has_failed = failures or row.get("status", "").lower() in (
        "fail",
        "failed",
        "failure",
        cells.UNSUCCESSFUL,
    )
    if said == {_MESSAGE} and has_failed and any(value is not None for value in scores.values()):
        return None  # The message says why it failed.
    return {name: value if name in failures else None for name, value in scores.items()}


def _is_a_failure(metric: str, value: float | None) -> bool:
    """Such as a `passed` of 0 or a `timed_out` of 1, but not a cost or a speed."""
    is_usage = not (TIMES | AMOUNTS | {"steps", "actions"}).isdisjoint(words_of(metric))
    return not is_usage and (value, better_by_name(metric)) in ((0, "higher"), (1, "lower"))


def _says_crashed(role: re.Pattern[str], cell: str) -> bool:
    if cells.is_blank(cell) or _NO_ERROR.fullmatch(cell):
        return False
    if role is _ENDING:
        return _CRASHED.fullmatch(cell) is not None
    if role is _MESSAGE:  # A number is a measured error.
        return cells.is_verdict(cell) or not cells.is_score(cell)
    code = as_number(cell)
    return code is not None and not 0 <= code < _FIRST_FATAL_CODE
