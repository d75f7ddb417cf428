"""Jinja, set up so that whatever a template prints is short, visible text."""

import base64
import hashlib
import json
import re
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Final

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from glassmind_platform import text
from glassmind_platform.extending import EXTENSIONS
from glassmind_platform.judging.slices import describe_where
from glassmind_platform.queries.turns import error_in_words
from glassmind_platform.redaction.showing import shown

FOLDERS: Final = [
    *(Path(__file__).with_name(name) for name in ("templates", "pages", "sections")),
    *sorted(EXTENSIONS.glob("*/sections")),
]
NOT_OBSERVED: Final = "not observed"
_MOST_CHARACTERS: Final = 400
_MOST_LINES: Final = 30
_FITS_A_LINE: Final = 90
_TRACE_ID: Final = re.compile("[0-9a-f]{32}")


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


def compile_templates() -> None:
    """Ahead of the first reader."""
    for name in _environment().list_templates(["jinja"]):
        _environment().get_template(name)


def figure(value: float | None) -> str:
    """A cost keeps its digits, and a count has no decimals."""
    if value is None:
        return NOT_OBSERVED
    if 0 < abs(value) < 0.01:
        return f"{value:.3g}"
    return f"{value:.0f}" if 1 < abs(value) < 1000 and value == int(value) else text.figure(value)


def interval(low: float | None, high: float | None) -> str:
    return "" if low is None or high is None else f"{figure(low)} to {figure(high)}"


def exact(value: float) -> str:
    return f"{value:,.12g}"


def shortened(words: str, most: int = _MOST_CHARACTERS) -> str:
    # Redacted well past the cut, so that no secret survives by being cut in two.
    line = text.printable(shown(words[: 2**16])[: most + 1])
    return line if len(line) <= most else f"{line[: most - 1]}…"


def prose(words: str) -> Markup:
    """One of the platform's sentences, whose commands stand between backticks."""
    parts = shortened(words, 2 * _MOST_CHARACTERS).split("`")
    if len(parts) % 2 == 0:
        return escape("`".join(parts))
    return Markup().join(
        Markup("<code>{}</code>").format(part) if index % 2 else part for index, part in enumerate(parts)
    )


def brief(name: str) -> str:
    """A trace's id is known by its start, as a commit's is."""
    return name[:12] if _TRACE_ID.fullmatch(name) else name


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def block(value: object) -> Markup:
    """A value from a receipt, on as many lines as it takes, up to a limit."""
    whole = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)
    short = as_json(value) if len(whole) <= _FITS_A_LINE and not isinstance(value, str) else whole
    lines = shown(short[: 2**16]).split("\n")
    return Markup("\n").join([*map(shortened, lines[:_MOST_LINES]), *"…"[: len(lines) > _MOST_LINES]])


def percent(share: float) -> str:
    """Rounding never makes a few look like none, or most look like all."""
    if 0 < share < 0.01:
        return "under 1%"
    return "over 99%" if 0.99 < share < 1 else f"{share:.0%}"


def moment(at: datetime) -> str:
    """The one form of every date on a page."""
    return f"{at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


@cache
def assets() -> tuple[Markup, Markup]:
    """The style sheet and the script that every page holds."""
    style, script = (
        "".join(path.read_text(encoding="utf-8") for folder in FOLDERS for path in sorted(folder.glob(files)))
        for files in ("*.css", "*.js")
    )
    return Markup(style), Markup(script)


@cache
def content_policy() -> str:
    """Nothing loads, and nothing runs but the pages' own style and script."""
    style, script = (base64.b64encode(hashlib.sha256(each.encode()).digest()).decode() for each in assets())
    return (
        f"default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; "
        "img-src data:; base-uri 'none'; form-action 'self'"
    )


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
        auto_reload=False,
    )
    environment.filters |= {
        "figure": figure,
        "percent": percent,
        "moment": moment,
        "prose": prose,
        "json": as_json,
        "block": block,
        "brief": brief,
        "error": error_in_words,
        "plural": text.plural,
        "number": "{:,}".format,
        "exact": exact,
    }
    environment.globals |= {
        "interval": interval,
        "count_of": text.count_of,
        "describe_where": describe_where,
    }
    return environment
