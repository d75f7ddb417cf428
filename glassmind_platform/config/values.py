"""The base of every section, and the kinds of value that several of them share."""

import re
from datetime import date, time
from typing import Annotated, Any, Final

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from glassmind_platform.receipts.canonical import canonical_json

_SECONDS: Final = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800, "y": 31_536_000}
_SPAN = re.compile(r"(\d{1,12}(?:\.\d+)?)\s*(ms|[smhdwy])\s*")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False, defer_build=True)


def seconds_of(text: Any) -> float:
    """Read a duration such as "90s", "2h" or "1d12h"."""
    if not isinstance(text, str) or not text or _SPAN.sub("", text.strip()):
        raise ValueError(
            'is not a duration. Write a number with a unit (s, m, h, d, w) in quotes, like "30d"'
        )
    seconds = sum(float(amount) * _SECONDS[unit] for amount, unit in _SPAN.findall(text))
    if seconds > 1000 * _SECONDS["y"]:
        raise ValueError("is longer than 1,000 years. Write a shorter time")
    return seconds


def _as_json_data(value: Any) -> Any:
    """TOML's dates become text, and what cannot be hashed is refused."""
    try:
        data = _dates_as_text(value)
        canonical_json(data)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"cannot be hashed: {error}") from None
    return data


def _dates_as_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _dates_as_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_dates_as_text(item) for item in value]
    return value.isoformat() if isinstance(value, date | time) else value


def _as_tags(where: Any) -> dict[str, Any]:
    if isinstance(where, list) and all(isinstance(label, str) for label in where):
        return dict.fromkeys(where, True)
    if not isinstance(where, dict):
        raise ValueError('does not name tags. Write a table, like where = { language = "de" }')
    return where


Seconds = Annotated[float, BeforeValidator(seconds_of)]
Text = Annotated[str, Field(min_length=1)]
JsonData = Annotated[Any, AfterValidator(_as_json_data)]
Where = Annotated[JsonData, AfterValidator(_as_tags)]
