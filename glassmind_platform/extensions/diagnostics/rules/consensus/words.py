"""Text as words. Nothing here understands language: it counts words that texts share."""

import re
from collections.abc import Iterable
from typing import Any

_WORD = re.compile(r"[^\W_]+")


def words_of(text: Any) -> frozenset[str]:
    """Lower-cased runs of letters and digits, longer than two characters. What is not text has none."""
    return frozenset(word for word in _runs(text) if len(word) > 2)


def phrases_in(text: str, phrases: Iterable[str]) -> list[str]:
    """Those that the text holds as whole words, whatever its case and punctuation."""
    spaced = f" {' '.join(_runs(text))} "
    return [each for each in phrases if (runs := _runs(each)) and f" {' '.join(runs)} " in spaced]


def _runs(text: Any) -> list[str]:
    return [run.lower() for run in _WORD.findall(text)] if isinstance(text, str) else []
