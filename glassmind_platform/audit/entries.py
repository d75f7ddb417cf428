"""The log's entries, in order and by kind. Those from before a summary are read only when asked for."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from heapq import merge
from typing import Final, get_args, overload

from glassmind_platform.audit import events as ev

Positions = dict[str, list[int]]
"""Of each type of event."""

_KINDS: Final[dict[str, type[ev.Event]]] = {kind.__name__: kind for kind in get_args(ev.AnyEvent)}


class Entries(Sequence[ev.Entry]):
    def __init__(
        self, positions: Positions | None = None, read: Callable[[int], ev.Entry] = [].__getitem__
    ) -> None:
        self.positions = positions or {}
        self._read, self._earlier = cache(read), sum(map(len, self.positions.values()))
        self._later: list[ev.Entry] = []

    def append(self, entry: ev.Entry) -> None:
        self.positions.setdefault(type(entry.event).__name__, []).append(len(self))
        self._later.append(entry)

    def __len__(self) -> int:
        return self._earlier + len(self._later)

    @overload
    def __getitem__(self, at: int) -> ev.Entry: ...
    @overload
    def __getitem__(self, at: slice) -> list[ev.Entry]: ...
    def __getitem__(self, at: int | slice) -> ev.Entry | list[ev.Entry]:
        if isinstance(at, slice):
            return [self[position] for position in range(len(self))[at]]
        position = at + len(self) if at < 0 else at
        if position < 0:
            raise IndexError(at)
        return self._read(position) if position < self._earlier else self._later[position - self._earlier]

    def of(self, *kinds: type[ev.Event], after: int = -1) -> list[ev.Entry]:
        found = (each[bisect_right(each, after) :] for each in self._positions_of(kinds))
        return [self[position] for position in merge(*found)]

    def newest_first(self, *kinds: type[ev.Event], before: int | None = None) -> Iterator[ev.Entry]:
        end = len(self) if before is None else before
        found = (
            map(each.__getitem__, reversed(range(bisect_left(each, end))))
            for each in self._positions_of(kinds)
        )
        return map(self.__getitem__, merge(*found, reverse=True))

    def last_position(self, *kinds: type[ev.Event]) -> int:
        """0 where there is none."""
        return max((each[-1] for each in self._positions_of(kinds)), default=0)

    def _positions_of(self, kinds: tuple[type[ev.Event], ...]) -> Iterator[list[int]]:
        return (each for name, each in self.positions.items() if issubclass(_KINDS[name], kinds))
