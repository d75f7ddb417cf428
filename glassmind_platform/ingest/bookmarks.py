"""How far each file has been read.

Without them every file is read again and the lake drops the repeats, so they live outside the lake and
are thrown away whenever they may not belong to it. All that is lost then is that a result file has grown.
"""

import contextlib
import os
import time
from collections.abc import Collection
from pathlib import Path
from typing import Final

import msgspec

from glassmind_platform.audit.events import Refusal
from glassmind_platform.lake.audit_log import AuditLog

# A file that changes twice within one tick of the file system's clock looks unchanged.
_CLOCK_TICK_NS: Final = 2 * 10**9


class Bookmark(msgspec.Struct, frozen=True):
    stamp: str | None
    """What `stat` said. None where that cannot vouch for the content."""
    options: str
    offset: int
    sha256: str
    """Of the bytes before `offset`."""
    lines: int | None
    """None where the file is not plain lines, and so cannot be resumed."""
    refusals: tuple[Refusal, ...]
    """They stand until the file is read from its start again, or is gone."""
    seen: tuple[int, str] | None = None
    """The size and digest of a file of lines as it was read, with a last line that has no end."""
    is_waiting: bool = False
    """For the end of that line."""
    run: str | None = None
    written_ns: int | None = None
    """Of a result file, so that one which is written again with the same content does not pass unsaid."""
    taken: tuple[int, str] | None = None
    """The size and digest of a result file when it was last taken in."""


class _Saved(msgspec.Struct):
    log_size: int
    last_leaf: str
    files: dict[str, Bookmark]


def stamp_of(status: os.stat_result) -> str | None:
    if time.time_ns() - status.st_ctime_ns < _CLOCK_TICK_NS:
        return None
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def load_bookmarks(path: Path, log: AuditLog) -> dict[str, Bookmark]:
    try:
        saved = msgspec.json.decode(path.read_bytes(), type=_Saved)
    except (OSError, msgspec.MsgspecError):
        return {}
    is_this_lake = (
        0 < saved.log_size <= log.size and log.leaf_hash(saved.log_size - 1).hex() == saved.last_leaf
    )
    return saved.files if is_this_lake else {}


def refused_and_gone(bookmarks: dict[str, Bookmark], home: Path, in_inbox: Collection[str]) -> list[str]:
    return [
        name
        for name, mark in bookmarks.items()
        if mark.refusals and name not in in_inbox and not os.path.isfile(home / name)  # noqa: PTH113
    ]


def save_bookmarks(path: Path, log: AuditLog, files: dict[str, Bookmark]) -> None:
    draft = path.with_suffix(".new")
    with contextlib.suppress(OSError):
        draft.write_bytes(msgspec.json.encode(_Saved(log.size, log.leaf_hash(log.size - 1).hex(), files)))
        draft.replace(path)
