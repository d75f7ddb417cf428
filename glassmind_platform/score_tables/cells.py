"""Numbers and dates as people and spreadsheets write them. What can be read in two ways is refused."""

import re
import unicodedata
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from glassmind_platform.reading.fields import as_number, as_time

_VERDICTS = {
    **dict.fromkeys(("true", "yes", "pass", "passed", "correct", "success", "ok", "wahr", "vrai"), 1.0),
    **dict.fromkeys(("false", "no", "fail", "failed", "incorrect", "failure", "falsch", "faux"), 0.0),
}
_MISSING = re.compile(r"|[-\u2013\u2014]|n/?a|null|none|[+-]?(?:nan|inf|infinity)|#[a-z/0]+[!?]?")
ERRORED = ("error", "errored", "timeout", "crashed", "cancelled")
UNSUCCESSFUL = "unsuccessful"
"""Stands for a status of `failed`, which may be a crash or a verdict."""
SKIPPED = ("skip", "skipped")
_NUMBER = {
    ".": re.compile(r"[+-]?(?:\d*|[1-9]\d{0,2}(?:,\d{3})+)(?:\.\d*)?(?:e[+-]?\d+)?%?"),
    ",": re.compile(r"[+-]?(?:\d*|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d*)?(?:e[+-]?\d+)?%?"),
}
UNIT = re.compile(r"^[$€£¥] ?(?=[\d.-])|(?<=\d)\s?(?:[$€£¥]|USD|EUR|ms|s|sec|min|tokens)$")
is_decimal = re.compile(r"-?(?:0\.[0-9]{1,30}|[0-9]{1,30}\.(?:[0-9]{1,2}|[0-9]{4,30}))").fullmatch
"""As programs write a fraction. Its point can be no thousands separator, so no other rule need be tried."""
_GROUPING = re.compile(r"(?<=\d)[ '\u2019](?=\d{3}|%)")
_NUMERIC_DATE = re.compile(r"(\d{1,2})([/.-])(\d{1,2})\2(\d{4})\b(.*)")
_YEAR_FIRST_DATE = re.compile(r"(\d{4})[/.](\d{1,2})[/.](\d{1,2})\b(.*)")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_SPREADSHEET_DAYS = (30_000, 80_000)  # The years 1982 to 2119.


class UnreadableCellError(ValueError):
    """The message completes the sentence "the cell ...", with the remedy."""


def _plain(cell: str) -> str:
    text = cell if cell.isascii() else unicodedata.normalize("NFKC", cell).replace("\u2212", "-")
    return _GROUPING.sub("", text.lower())


def is_blank(cell: str) -> bool:
    return _MISSING.fullmatch(_plain(cell)) is not None


def is_missing(cell: str) -> bool:
    return not is_decimal(cell) and (_plain(cell) in ERRORED + SKIPPED or is_blank(cell))


def is_verdict(cell: str) -> bool:
    return _plain(cell) in _VERDICTS


def is_score(cell: str) -> bool:
    if is_decimal(cell):
        return True
    text = _plain(cell)
    return text in _VERDICTS or any(_number(text, mark) is not None for mark in _NUMBER)


def decimal_marks(cells: Collection[str]) -> set[str]:
    """The marks that some cell proves: `0,5` can only have a decimal comma, while `1,234` proves nothing."""
    readings = (
        ["."] if is_decimal(cell) else [mark for mark in _NUMBER if _number(_plain(cell), mark) is not None]
        for cell in cells
    )
    return {marks[0] for marks in readings if len(marks) == 1}


def read_score(cell: str, proven_marks: Collection[str]) -> float | None:
    if is_decimal(cell):
        return float(cell)
    text = _plain(cell)
    if text in _VERDICTS or is_missing(cell):
        return _VERDICTS.get(text)
    readings = {mark: number for mark in _NUMBER if (number := _number(text, mark)) is not None}
    if not readings:
        raise UnreadableCellError("is neither a number nor true or false; correct it, or leave it empty")
    if len(set(readings.values())) == 1:
        return next(iter(readings.values()))
    if len(proven_marks) == 1:
        return readings[next(iter(proven_marks))]
    if not proven_marks and "," not in text:
        return readings["."]
    raise UnreadableCellError("may have a decimal mark or a thousands separator; write it like 1234.5")


def _number(text: str, mark: str) -> float | None:
    if not _NUMBER[mark].fullmatch(text):
        return None
    digits = text.removesuffix("%").replace("," if mark == "." else ".", "").replace(",", ".")
    number = as_number(digits)
    return number / 100 if number is not None and text.endswith("%") else number


def date_orders(cells: Collection[str]) -> set[str]:
    """`day` or `month`: what comes first, as far as a number above 12 proves it."""
    dates = [found for cell in cells if (found := _NUMERIC_DATE.match(cell))]
    proofs = (("day", 1), ("month", 3))
    return {order for order, group in proofs if any(int(found[group]) > 12 for found in dates)}


def read_time(cell: str, proven_orders: Collection[str]) -> datetime | None:
    if is_missing(cell):
        return None
    moment = _time(cell, proven_orders)
    if moment is None:
        raise UnreadableCellError("is not a date; write it like 2026-01-31 or 2026-01-31T14:00:00Z")
    return moment


def _time(cell: str, proven_orders: Collection[str]) -> datetime | None:
    if (number := as_number(cell)) is not None:
        if _SPREADSHEET_DAYS[0] < number < _SPREADSHEET_DAYS[1]:
            return _SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86_400))
        if len(cell) == len("20260131"):
            return as_time(f"{cell}T00:00")
        return as_time(number) if number > 10**8 else None
    if found := _YEAR_FIRST_DATE.match(cell):
        return _on_date(*found.groups())
    if found := _NUMERIC_DATE.match(cell):
        first, separator, second, year, clock = found.groups()
        if separator == "." or int(first) == int(second) or set(proven_orders) == {"day"}:
            return _on_date(year, second, first, clock)
        if set(proven_orders) == {"month"}:
            return _on_date(year, first, second, clock)
        raise UnreadableCellError("may have the day or the month first; write it like 2026-01-31")
    for spelling in ("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%d-%b-%Y"):
        with suppress(ValueError):
            return datetime.strptime(cell, spelling).replace(tzinfo=UTC)
    return as_time(cell)


def _on_date(year: str, month: str, day: str, clock: str) -> datetime | None:
    return as_time(f"{year}-{month:0>2}-{day:0>2}" + re.sub(r"^ (\d):", r" 0\1:", clock))
