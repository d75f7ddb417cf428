"""Where a lake's files live. A store can be pickled, so that workers read and write by themselves."""

import fcntl
import os
import stat
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from glassmind_platform.errors import GlassmindError
from glassmind_platform.lake.aliases import plain_table


class UnreachableError(GlassmindError):
    """The store did not answer, or refused. It is no `LakeError`, since it says nothing about the files."""


@dataclass(frozen=True)
class Store:
    root: str

    def uri(self, *parts: str) -> str:
        return str(Path(self.root, *parts))

    def delta_uri(self, table: str, *, to_create: bool = False) -> str:
        if to_create:
            Path(self.root, table, "_delta_log").mkdir(parents=True, exist_ok=True)
        return str(plain_table(Path(self.root, table)))

    @property
    def delta_options(self) -> dict[str, str] | None:
        return None

    @property
    def polars_options(self) -> dict[str, Any]:
        """Keywords for every Polars function that opens a `uri`."""
        return {}

    def as_outage(self, error: BaseException | str) -> UnreachableError | None:
        """For an error of Delta or Polars. None where a file is at fault, and not the way to it."""
        return None

    def has(self, *parts: str) -> bool:
        return Path(self.root, *parts).exists()

    def get(self, *parts: str) -> bytes | None:
        try:
            return Path(self.root, *parts).read_bytes()
        except FileNotFoundError:
            return None

    def put(self, data: bytes, *parts: str) -> None:
        """The file is whole or as it was, whenever the process dies."""
        path = Path(self.root, *parts)
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f"draft-{uuid.uuid4().hex}")
        try:
            draft.write_bytes(data)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)  # On a full disk, half a file would keep it full.

    def delete(self, *parts: str) -> None:
        Path(self.root, *parts).unlink(missing_ok=True)

    def sizes(self, *parts: str) -> dict[str, int]:
        """Every file under a folder, by its path from there."""
        return {name: size for name, (size, _) in self._files(*parts).items()}

    def times(self, *parts: str) -> dict[str, float]:
        """When each was written, in seconds since 1970."""
        return {name: written for name, (_, written) in self._files(*parts).items()}

    def _files(self, *parts: str) -> dict[str, tuple[int, float]]:
        folder = Path(self.root, *parts)
        found = {}
        for path in folder.rglob("*"):
            with suppress(FileNotFoundError):  # A writer may delete a draft meanwhile.
                if stat.S_ISREG((status := path.stat()).st_mode):
                    found[path.relative_to(folder).as_posix()] = status.st_size, status.st_mtime
        return found

    def make_durable(self, *parts: str) -> None:
        """Flush a file and its directory entry, which Delta does not do, so that both outlast a power cut."""
        path = Path(self.root, *parts)
        for each in (path, path.parent):
            descriptor = os.open(each, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    @contextmanager
    def exclusive(self, on_wait: Callable[[], None]) -> Iterator[None]:
        """Wait for the other writers on this machine. The kernel frees the lock if its holder dies."""
        Path(self.root).mkdir(parents=True, exist_ok=True)
        with Path(self.root, ".lock").open("a") as lock:
            _take(lock.fileno(), fcntl.LOCK_EX, on_wait)
            yield

    @contextmanager
    def at_rest(self, on_wait: Callable[[], None]) -> Iterator[None]:
        """Hold off the writers on this machine, so as to see all tables between two runs. Writes nothing."""
        if not self.has(".lock"):
            yield
            return
        with Path(self.root, ".lock").open() as lock:
            _take(lock.fileno(), fcntl.LOCK_SH, on_wait)
            yield


def _take(lock: int, kind: int, on_wait: Callable[[], None]) -> None:
    """Not filelock, which has no shared lock that a reader can take without writing."""
    try:
        fcntl.flock(lock, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        on_wait()
        fcntl.flock(lock, kind)
