"""The names of agents, and the order of units."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Final

DEFAULT_AGENT: Final = "default"

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_DIGITS = re.compile(r"(\d+)")
_RELEASE = re.compile(r"[-_]v\d+(?:\.\d+)+(?=$|[-_:])")
_ANONYMOUS = re.compile(
    r"models?|final|latest|best|merged|hf|snapshots|[0-9a-f]{40}|(?:checkpoint|ckpt|(?:global_)?step)s?[-_]?\d*"
)


def agent_name(model: str) -> str | None:
    """The last part of a model's path that names something, less a release number such as `-v1.1`.

    An agent must outlive its releases and checkpoints, or no claim would ever meet new evidence.
    The profile keeps the model's whole name.
    """
    parts = [part.strip() for part in re.split(r"[/\\]", model) if part.strip(". ")]
    named = [part for part in parts if not _ANONYMOUS.fullmatch(part)] or parts
    return (_RELEASE.sub("", named[-1]) or named[-1]) if named else None


def folded(name: str) -> str:
    """Equal for names that differ only in Unicode form, width, letter case, emphasis or what is unseen."""
    visible = "".join(each for each in _COLOUR.sub("", name) if unicodedata.category(each) != "Cf").strip(
        " .*`"
    )
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", visible).casefold())


class Spellings:
    """One spelling for each name: the first that was seen."""

    def __init__(self, known: Iterable[str] = ()) -> None:
        self._known = dict.fromkeys(known)
        self._first = {folded(name): name for name in reversed(self._known)}

    def copy(self) -> "Spellings":
        twin = Spellings()
        twin._known, twin._first = self._known, dict(self._first)
        return twin

    def of(self, name: str) -> str:
        if name in self._known:
            return name
        return self._first.setdefault(folded(name), unicodedata.normalize("NFKC", name))


def natural_order(name: str) -> tuple[str, str]:
    """A sort key under which `2` comes before `10`. Receipts' ids rest on it, and natsort's order differs."""
    pieces = _DIGITS.split(name)
    for index in range(1, len(pieces), 2):
        pieces[index] = pieces[index].zfill(20)
    return "".join(pieces), name
