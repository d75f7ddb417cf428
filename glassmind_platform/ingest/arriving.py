"""Telling a file that is whole from one that is still being written. Half a table looks like a small one."""

import os
import stat
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Final

QUIET_SECONDS = 2.0
"""For an unseen writer: one of another user or machine, or one that opens the file anew for each row."""
_LOOK_EVERY = 0.5
_QUIET_WITHOUT_A_LINE_END: Final = 60
_DELIMITED: Final = (".csv", ".tsv")


def looks_unfinished(path: Path, status: os.stat_result, now: float, settle: float) -> bool:
    """A program holds it open for writing, or a table stops within a line. Neither counts for ever."""
    quiet = now - _changed_at(status)
    if quiet < min(settle, _QUIET_WITHOUT_A_LINE_END) and _lacks_its_line_end(path):
        return True
    return quiet < settle and is_open_for_writing(path)


def is_open_for_writing(path: Path) -> bool:
    """As far as /proc shows."""
    return str(path.resolve()) in _open_for_writing(time.monotonic() // _LOOK_EVERY)


def wait_for_quiet(status: os.stat_result) -> None:
    time.sleep(min(QUIET_SECONDS, max(0, _changed_at(status) + QUIET_SECONDS - time.time())))


def has_changed(path: Path, status: os.stat_result) -> bool:
    now = path.stat()
    return (now.st_ino, now.st_size, now.st_mtime_ns) != (status.st_ino, status.st_size, status.st_mtime_ns)


def _changed_at(status: os.stat_result) -> float:
    """A file that was moved here keeps the time of its last write, which another clock may have set ahead."""
    return min(status.st_mtime, status.st_ctime)


def _lacks_its_line_end(path: Path) -> bool:
    if path.suffix.lower() not in _DELIMITED:
        return False
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 2))
        return not file.read().rstrip(b"\0").endswith((b"\n", b"\r"))


@lru_cache(maxsize=1)
def _open_for_writing(_moment: float) -> frozenset[str]:
    """One look serves many files. Whoever opened one since has not left it quiet for long enough."""
    found = set()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            for link in list((process / "fd").iterdir()):
                with suppress(OSError):
                    if link.lstat().st_mode & stat.S_IWUSR:
                        found.add(str(link.readlink()))
    return frozenset(found)
