"""Telling a file that is whole from one that is still being written. Half a table looks like a small one."""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Final

QUIET_SECONDS = 2.0
"""For an unseen writer: one of another user or machine, or one that opens the file anew for each row."""
DRAFT_SUFFIXES: Final = (".part", ".partial", ".filepart", ".crdownload", ".tmp")
"""What programs add to a file's name until they have copied it."""
_LOOK_EVERY = 0.5
_LONGEST_PAUSE: Final = 60
_LONGEST_ROW: Final = 2**16
_DELIMITED: Final = (".csv", ".tsv")


def looks_unfinished(path: Path, status: os.stat_result, now: float, settle: float) -> bool:
    """A program holds it open for writing, or a table stops within a row. Neither counts for ever."""
    quiet = now - _changed_at(status)
    if quiet < min(settle, _LONGEST_PAUSE) and _stops_within_a_row(path):
        return True
    return quiet < settle and is_open_for_writing(path)


def is_open_for_writing(path: Path) -> bool:
    return bool(_writers_of(path))


def is_written_by_another(path: Path, status: os.stat_result, now: float) -> bool:
    """Lately, and by none of the programs that started this one."""
    writers = _writers_of(path)
    return bool(writers) and now - _changed_at(status) < _LONGEST_PAUSE and writers.isdisjoint(_callers())


def wait_for_quiet(status: os.stat_result) -> None:
    time.sleep(min(QUIET_SECONDS, max(0, _changed_at(status) + QUIET_SECONDS - time.time())))


def has_changed(path: Path, status: os.stat_result) -> bool:
    now = path.stat()
    return (now.st_ino, now.st_size, now.st_mtime_ns) != (status.st_ino, status.st_size, status.st_mtime_ns)


def _changed_at(status: os.stat_result) -> float:
    """A file that was moved here keeps the time of its last write, which another clock may have set ahead."""
    return min(status.st_mtime, status.st_ctime)


def _stops_within_a_row(path: Path) -> bool:
    """Many a whole table lacks its last line end, so that row must also lack a cell or a quote."""
    if path.suffix.lower() not in _DELIMITED:
        return False
    with path.open("rb") as file:
        header = file.readline(_LONGEST_ROW).partition(b"\r")[0]
        file.seek(max(0, file.seek(0, os.SEEK_END) - _LONGEST_ROW))
        last = file.read().replace(b"\r", b"\n").rpartition(b"\n")[2].strip(b"\0")
    delimiter = max((b",", b";", b"\t"), key=header.count)
    is_short = last.count(delimiter) < header.count(delimiter) or last.count(b'"') % 2 == 1
    return bool(last) and (is_short or last == header)


def _writers_of(path: Path) -> set[str]:
    """Their process ids, as far as /proc shows."""
    return _open_for_writing(time.monotonic() // _LOOK_EVERY).get(str(path.resolve()), set())


def _callers() -> Iterator[str]:
    process = str(os.getpid())
    with suppress(OSError):
        while True:
            yield process
            process = Path("/proc", process, "stat").read_bytes().rpartition(b")")[2].split()[1].decode()


@lru_cache(maxsize=1)
def _open_for_writing(_moment: float) -> dict[str, set[str]]:
    """One look serves many files. Whoever opened one since has not left it quiet for long enough."""
    found: dict[str, set[str]] = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            for link in list((process / "fd").iterdir()):
                with suppress(OSError):
                    if link.lstat().st_mode & stat.S_IWUSR:
                        found.setdefault(str(link.readlink()), set()).add(process.name)
    return found
