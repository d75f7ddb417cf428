"""Jinja, set up so that whatever a template prints is short, visible text."""

from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Final

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from glassmind_platform import text
from glassmind_platform.extending import EXTENSIONS
from glassmind_platform.redaction.showing import shown

FOLDERS: Final = [
    *(Path(__file__).with_name(name) for name in ("templates", "sections")),
    *sorted(EXTENSIONS.glob("*/sections")),
]
NOT_OBSERVED: Final = "not observed"
_MOST_CHARACTERS: Final = 400


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


def figure(value: float | None) -> str:
    return NOT_OBSERVED if value is None else text.figure(value)


def shortened(words: str) -> str:
    # Redacted well past the cut, so that no secret survives by being cut in two.
    line = text.printable(shown(words[: 2**16])[: _MOST_CHARACTERS + 1])
    return line if len(line) <= _MOST_CHARACTERS else f"{line[: _MOST_CHARACTERS - 1]}…"


def percent(share: float) -> str:
    """Rounding never makes a few look like none, or most look like all."""
    if 0 < share < 0.01:
        return "under 1%"
    return "over 99%" if 0.99 < share < 1 else f"{share:.0%}"


def day(moment: datetime) -> str:
    return moment.date().isoformat()


def _as_text(value: object) -> object:
    if value is None:
        return NOT_OBSERVED
    return shortened(value) if isinstance(value, str) and not isinstance(value, Markup) else value


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(FOLDERS),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "figure": figure,
        "percent": percent,
        "day": day,
        "plural": text.plural,
        "number": "{:,}".format,
        "exact": "{:g}".format,
    }
    environment.globals |= {"interval": text.interval, "count_of": text.count_of}
    return environment
