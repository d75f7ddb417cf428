"""Turns wait on disk until their session's id is known, which takes the whole file."""

import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO

from glassmind_platform.reading.interface import Turn


class TurnSpool:
    """A temporary file without a name. It goes when the last turns kept in it are let go."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None

    def keep(self, turns: Sequence[Turn]) -> Iterable[Turn]:
        if not turns:
            return ()
        if self._file is None:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        position = self._file.seek(0, 2)
        pickle.dump(turns, self._file)
        return _KeptTurns(self, self._file, position)


@dataclass(frozen=True, slots=True)
class _KeptTurns:
    owner: TurnSpool
    file: IO[bytes]
    position: int

    def __iter__(self) -> Iterator[Turn]:
        self.file.seek(self.position)
        turns: Sequence[Turn] = pickle.load(self.file)
        return iter(turns)
