"""JSON of any size, read a piece at a time.

Only the outer containers are walked here; each piece goes to the standard decoder. Unlike the
streaming C parsers, it takes what Python harnesses really write: bare NaN, 128-bit integers and
lone surrogates.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from glassmind_platform.reading.limits import (
    MAX_JSON_DEPTH,
    MAX_VALUE_BYTES,
    MAX_VALUE_MARKS,
    MIB,
    RefusedFileError,
    too_large,
)

KeyPath = tuple[str, ...]
Shrinkers = Mapping[KeyPath, Callable[[Any], Any]]
"""For the arrays at these paths, a function that gives the small part to keep of each item, or None."""

PREVIEW_RECORDS = 20
_PREVIEW_ITEMS = 3
_PREVIEW_DEPTH = 8
_LONGEST_TOKEN = len("-Infinity") + len(r"\ud83d")
_SPACE = re.compile(r"[ \t\r\n\ufeff]*")
REMARK_MARKS = ("`", "#", "/")
"""Between records, a line that begins so is a code fence or a comment."""
_CONTAINERS = (dict, list)
_DECODER = json.JSONDecoder(strict=False)


class CutOffError(RefusedFileError):
    """The text ends in the middle of a value."""


class JsonStream:
    """A cursor in a text of JSON values."""

    def __init__(self, chunks: Iterator[str]) -> None:
        self._chunks = chunks
        self._text = ""
        self._at = 0
        self._line = 1
        self._line_counted_to = 0

    @property
    def line(self) -> int:
        self._line += self._text.count("\n", self._line_counted_to, self._at)
        self._line_counted_to = self._at
        return self._line

    def records(self, shrinkers: Shrinkers | None = None) -> Iterator[Any]:
        """Each record, be the text one document, JSON Lines, or an array of records."""
        for _ in self._record_starts():
            yield self._shrunk((), shrinkers or {})

    def preview(self, most: int = PREVIEW_RECORDS) -> list[dict[str, Any]]:
        """The first records, as far as they can be read. Large arrays keep only their first items."""
        records: list[Any] = []
        with suppress(RefusedFileError):
            for _ in self._record_starts():
                self._outline(records.append, depth=0)
                if len(records) == most:
                    break
        return [record for record in records if isinstance(record, dict)]

    def _record_starts(self) -> Iterator[None]:
        while first := self._peek():
            if first == "[":
                yield from self._items()
            elif first in REMARK_MARKS:
                self._skip_line()
            else:
                yield None

    def _skip_line(self) -> None:
        while (end := self._text.find("\n", self._at)) < 0 and self._read_more():
            pass
        self._at = len(self._text) if end < 0 else end

    def _shrunk(self, path: KeyPath, shrinkers: Shrinkers) -> Any:
        first = self._peek()
        if first == "[" and path in shrinkers:
            kept = (shrinkers[path](self._value()) for _ in self._items())
            return [item for item in kept if item is not None]
        if first == "{" and any(other[: len(path)] == path and other != path for other in shrinkers):
            return {key: self._shrunk((*path, key), shrinkers) for key in self._keys()}
        return self._value()

    def _outline(self, keep: Callable[[Any], None], depth: int) -> None:
        """Hand over a container before filling it, so that a text that breaks off leaves an outline."""
        first = self._peek()
        if first not in ("{", "[") or depth > _PREVIEW_DEPTH:
            keep(self._value())
            return
        with suppress(ValueError, RecursionError):
            value, self._at = _decode(self._text, self._at)
            keep(value)
            return
        if first == "{":
            members: dict[str, Any] = {}
            keep(members)
            for key in self._keys():
                found: list[Any] = []
                try:
                    self._outline(found.append, depth + 1)
                finally:
                    members[key] = found[0] if found else None
            return
        items: list[Any] = []
        keep(items)
        for _ in self._items():
            if len(items) < _PREVIEW_ITEMS:
                self._outline(items.append, depth + 1)
            else:
                self._value()

    def _items(self) -> Iterator[None]:
        return self._entries("]")

    def _keys(self) -> Iterator[str]:
        for _ in self._entries("}"):
            if self._peek() != '"':
                raise self._unexpected("a key in double quotes")
            key = self._value()
            self._take(":")
            yield key

    def _entries(self, closer: str) -> Iterator[None]:
        """Stop before each entry of the container at the cursor. The caller reads the entry."""
        self._at += 1
        if self._peek() != closer:
            yield None
            while self._peek() != closer:
                self._take(",")
                yield None
        self._at += 1

    def _take(self, mark: str) -> None:
        if self._peek() != mark:
            raise self._unexpected(repr(mark))
        self._at += 1

    def _peek(self) -> str:
        """The next character that is not white space, or nothing at the end."""
        while True:
            space = _SPACE.match(self._text, self._at)
            self._at = space.end() if space else self._at
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _value(self) -> Any:
        self._peek()
        while True:
            try:
                value, end = _decode(self._text, self._at)
            except json.JSONDecodeError as error:
                near_end = len(self._text) - error.pos < _LONGEST_TOKEN
                if not (near_end or error.msg.startswith("Unterminated")):
                    raise self._explain(error, cut_off=False) from None
                if not self._read_more():
                    raise self._explain(error, cut_off=_runs_to_the_end(error)) from None
            except (RecursionError, ValueError):
                raise RefusedFileError(
                    f"a JSON value is nested too deeply (the limit is {MAX_JSON_DEPTH} levels), "
                    "or is a number of thousands of digits; export the run again without it",
                    self.line,
                ) from None
            else:
                # A number at the end of the buffer may go on in the next chunk.
                may_go_on = isinstance(value, int | float) and len(self._text) - end < _LONGEST_TOKEN
                if not (may_go_on and self._read_more()):
                    self._check_size(end)
                    self._at = end
                    return value

    def _read_more(self) -> bool:
        """At least double what is unread, so that a large value is decoded only a few times."""
        unread = len(self._text) - self._at
        self._check_size(len(self._text))
        marks = _count_marks(self._text, self._at, len(self._text)) if unread > MIB else 0
        wanted = min(unread, MAX_VALUE_BYTES + MIB - unread)
        parts, added = [], 0
        for chunk in self._chunks:
            parts.append(chunk)
            added += len(chunk)
            if added > wanted or (marks := marks + _count_marks(chunk, 0, len(chunk))) > MAX_VALUE_MARKS:
                break
        if added:
            self._line = self.line
            self._text = "".join([self._text[self._at :], *parts])
            self._at = self._line_counted_to = 0
        return added > 0

    def _check_size(self, end: int) -> None:
        """Of the value at the cursor, which reaches at least to `end`."""
        if end - self._at > MAX_VALUE_BYTES:
            raise too_large("one JSON value", self.line)
        if end - self._at > MAX_VALUE_MARKS and _count_marks(self._text, self._at, end) > MAX_VALUE_MARKS:
            raise RefusedFileError(
                f"one JSON value has more than {MAX_VALUE_MARKS:,} commas and opening brackets, "
                "which is the limit; export the run in parts, or without its largest arrays",
                self.line,
            )

    def _unexpected(self, expected: str) -> RefusedFileError:
        found = self._peek()
        return _not_json(f"Expecting {expected}", found, self.line) if found else _cut_off(self.line)

    def _explain(self, error: json.JSONDecodeError, *, cut_off: bool) -> RefusedFileError:
        line = self.line + self._text.count("\n", self._at, error.pos)
        found = error.doc[error.pos : error.pos + 1]
        return _cut_off(line) if cut_off else _not_json(error.msg.removesuffix(" at"), found, line)


def _decode(text: str, start: int) -> tuple[Any, int]:
    """The value at `start`, and its end. The decoder's own limit on depth differs between Python versions."""
    value, end = _DECODER.raw_decode(text, start)
    openers = text.count("[", start, end) + text.count("{", start, end)
    if openers > MAX_JSON_DEPTH and _is_too_deep(value):
        raise RecursionError
    return value, end


def _is_too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, _CONTAINERS) else []
    for _ in range(MAX_JSON_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, _CONTAINERS)
        ]
        if not level:
            return False
    return True


def _count_marks(text: str, start: int, end: int) -> int:
    return sum(text.count(mark, start, end) for mark in ",[{")


def _runs_to_the_end(error: json.JSONDecodeError) -> bool:
    return error.msg.startswith("Unterminated") or not any(mark in error.doc[error.pos :] for mark in "]}")


def _cut_off(line: int) -> CutOffError:
    return CutOffError(
        "it is cut off in the middle of its JSON; wait for the run to finish, or copy the file again", line
    )


def _not_json(cause: str, found: str, line: int) -> RefusedFileError:
    if found in REMARK_MARKS and cause.startswith("Expecting"):
        cause = "A comment or a code fence stands inside a value"
    elif found in ("]", "}") and cause.startswith(
        ("Expecting value", "Expecting property", "Expecting a key")
    ):
        cause = "A comma or a colon has nothing after it"
    return RefusedFileError(
        f"it is not valid JSON ({cause[0].lower()}{cause[1:]}); repair that line, or export the run again",
        line,
    )
