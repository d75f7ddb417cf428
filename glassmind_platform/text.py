"""Putting values into words, and keeping users' text from being read as anything else."""

import difflib
import math
import re

from glassmind_platform.redaction.showing import shown

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]<>|~&$!#@]|(?<=\w)[:.](?=//|(?<=www\.))")


def printable(text: str) -> str:
    """One line without secrets, with control characters and changes of direction spelled out."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), shown(text))


def markdown_text(text: str) -> str:
    """Safe inside a line or a table cell: no emphasis, links, images, HTML or mentions."""
    # Only an invisible character keeps a host such as GitHub from making `@name` a mention.
    return _MARKDOWN_SYNTAX.sub(
        lambda match: "@\u2060" if match[0] == "@" else f"\\{match[0]}", printable(text)
    )


def markdown_block(text: str) -> str:
    fence = "`" * max(3, 1 + max((len(run) for run in re.findall("`+", text)), default=0))
    return f"{fence}\n{shown(text)}\n{fence}"


def markdown_table(headers: list[str], rows: list[list[str]]) -> str:
    lines = [headers, ["---"] * len(headers), *([markdown_text(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def figure(value: float | None) -> str:
    if value is None:
        return "not measured"
    if 1000 <= abs(value) < 1e12:
        return f"{value:,.0f}"
    if 0.999 < value < 1 - 1e-9:  # A few failures must not round away.
        return f"{value:.{math.ceil(-math.log10(1 - value) - 1e-6)}f}"
    return f"{value:.3f}" if 0.001 <= abs(value) < 1000 else f"{value:.4g}"


def interval(low: float | None, high: float | None) -> str:
    return "" if low is None or high is None else f"{figure(low)} to {figure(high)}"


def count_of(n: int | None, n_missing: int | None) -> str:
    if n is None or not n_missing:
        return "" if n is None else f"{n:,}"
    return f"{n:,} of {n + n_missing:,}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def nearest_names(wanted: str, names: list[str], most: int = 12) -> str:
    """All of them, or else those most like the one that was asked for."""
    if len(names) <= most:
        return ", ".join(names)
    nearest = difflib.get_close_matches(wanted, names, n=most, cutoff=0)
    return f"{', '.join(nearest)} and {len(names) - most:,} more"
