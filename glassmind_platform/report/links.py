"""Where one page leads to another. Links are relative, so they work under any prefix."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Final
from urllib.parse import urlencode

from glassmind_platform.text import printable

OVERVIEW: Final = "overview"
_LONGEST_NAME: Final = 200


@dataclass(frozen=True)
class Address:
    page: str
    query: tuple[tuple[str, str], ...] = ()

    @property
    def url(self) -> str:
        path = "./" if self.page == OVERVIEW else self.page
        return f"{path}?{urlencode(self.query)}" if self.query else path

    @property
    def anchor(self) -> str:
        """Its id in a file that holds many pages."""
        return f"{self.page}-{_digest(self.url)[:10]}" if self.query else self.page


class NotFoundError(Exception):
    """A link names something that is not here. The arguments are what, and where to look."""


def address_of(page: str, query: Mapping[str, object]) -> Address:
    return Address(page, tuple((key, _handle(str(each))) for key, each in query.items() if each is not None))


def is_a_digest(handle: str) -> bool:
    return handle.startswith("~")


def named(handle: str, names: Iterable[str]) -> str | None:
    """The name that a link means."""
    by_digest = is_a_digest(handle)
    return next((name for name in names if name == handle or (by_digest and _handle(name) == handle)), None)


def _handle(name: str) -> str:
    """A name that holds a secret, or is too long for a URL, goes by its digest."""
    return name if len(name) <= _LONGEST_NAME and printable(name) == name else f"~{_digest(name)[:20]}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()
