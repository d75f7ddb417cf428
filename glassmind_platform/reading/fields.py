"""Typed views of loose JSON. A field that is absent or of another type reads as empty."""

import json
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from json.encoder import encode_basestring_ascii
from typing import Any

MAX_COUNT = 10**12
USAGE_METRICS = ("input_tokens", "output_tokens", "total_tokens", "cost_usd", "latency_ms")
"""What a unit used up, under the same names in every format."""
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MAX_TAGS = 32
MAX_TAG_LENGTH = 200
_ENCODER = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=str)
_ITEMS_AT_A_TIME = 256
_ZONE_NAME = re.compile(r"\s*(?:UTC|GMT|z)$")


def as_object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def as_objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in as_list(value) if isinstance(item, dict)]


def as_text(value: Any) -> str:
    """Text, or a number as text: `3`, `3.0` and `"3"` are one name."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).strip() if isinstance(value, str | int | float) else ""


def as_number(value: Any) -> float | None:
    """A finite number from a number, a boolean or numeric text."""
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def as_count(value: Any) -> int | None:
    number = as_number(value)
    return int(number) if number is not None and number.is_integer() and 0 <= number <= MAX_COUNT else None


def as_flag(value: Any) -> bool | None:
    return {"true": True, "1": True, "false": False, "0": False}.get(as_text(value).lower())


def as_time(value: Any) -> datetime | None:
    """From ISO 8601, or from Unix time in seconds down to nanoseconds. No offset means UTC."""
    try:
        if (number := as_number(value)) is not None:
            return _from_unix_time(number) if number > 0 else None
        moment = value if isinstance(value, datetime) else _from_iso(as_text(value))
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None


def _from_iso(text: str) -> datetime:
    return datetime.fromisoformat(_ZONE_NAME.sub("", text[:64]))


def _from_unix_time(number: float) -> datetime:
    while number > 10**11:  # In seconds, that would be after the year 5000.
        number /= 1000
    return _EPOCH + timedelta(seconds=number)


def earliest(moments: Iterable[datetime | None]) -> datetime | None:
    return min((moment for moment in moments if moment), default=None)


def dig(value: Any, *keys: str) -> Any:
    for key in keys:
        value = as_object(value).get(key)
    return value


def settings(value: Any, without: Collection[str] = ()) -> dict[str, Any]:
    """The fields that are set. Harnesses gain empty fields with each release, which must change no digest."""
    return {
        key: item
        for key, item in as_object(value).items()
        if key not in without and item not in (None, "", [], {})
    }


def short_labels(value: Any) -> dict[str, Any]:
    """The fields of an object that are fit to be tags."""
    labels = [
        (key, item)
        for key, item in as_object(value).items()
        if isinstance(item, str | int | float) and len(str(item)) <= MAX_TAG_LENGTH
    ]
    return dict(sorted(labels)[:_MAX_TAGS])


def fingerprint(value: Any) -> str:
    """A digest for telling runs apart. Unlike a canonical digest, it takes NaN, times and any text."""
    return sha256(_ENCODER.encode(value).encode()).hexdigest()


def fingerprints_by_name(*rest: Any) -> Callable[[str], str]:
    """Gives `fingerprint([name, *rest])` for many names. `rest` must not be empty."""
    tail = _ENCODER.encode(rest)[1:]
    return lambda name: sha256(f"[{encode_basestring_ascii(name)},{tail}".encode()).hexdigest()


def large_fingerprint(value: Any) -> str:
    """The same digest, without holding the whole text."""
    digest = sha256()
    for piece in _in_pieces(value):
        digest.update(piece.encode())
    return digest.hexdigest()


def _in_pieces(value: Any) -> Iterator[str]:
    """`iterencode` is written in Python, and so is spared the long lists."""
    if not isinstance(value, list) or not value:
        yield from _ENCODER.iterencode(value)
    elif len(value) > _ITEMS_AT_A_TIME:
        for start in range(0, len(value), _ITEMS_AT_A_TIME):
            yield ("," if start else "[") + _ENCODER.encode(value[start : start + _ITEMS_AT_A_TIME])[1:-1]
        yield "]"
    else:
        for index, item in enumerate(value):
            yield "," if index else "["
            yield from _in_pieces(item)
        yield "]"


def total(values: Iterable[Any]) -> float | None:
    """None unless every part is a number, since a part that is missing is not 0."""
    numbers = [as_number(value) for value in values]
    known = [number for number in numbers if number is not None]
    return sum(known) if known and len(known) == len(numbers) else None


def usage(**amounts: Any) -> dict[str, float | None]:
    """Those of `USAGE_METRICS` that are given."""
    return {name: number for name in USAGE_METRICS if (number := as_number(amounts.get(name))) is not None}


def milliseconds(seconds: Any) -> float | None:
    number = as_number(seconds)
    return None if number is None else number * 1000


def mean(values: Iterable[float | None]) -> float | None:
    numbers = [value for value in values if value is not None]
    return math.fsum(numbers) / len(numbers) if numbers else None


def reproduces(values: Iterable[float | None], headline: float) -> bool:
    """Whether a harness's own number is the mean of these values, up to single-precision arithmetic."""
    recount = mean(values)
    return recount is not None and math.isclose(recount, headline, rel_tol=1e-7, abs_tol=1e-9)
