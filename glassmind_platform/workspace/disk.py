"""Telling a full disk from other faults. SQLite reports one as an I/O error, so a write is tried."""

import errno
import os
import tempfile
from pathlib import Path
from typing import Final

from glassmind_platform.errors import GlassmindError

_NO_ROOM: Final = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_TRIAL_BYTES: Final = 1024 * 1024


class FullDiskError(GlassmindError):
    def __init__(self, place: Path | str) -> None:
        super().__init__(
            f"{place}: the disk is full, or a limit on its use is reached.\n"
            "Make room there. The next run completes whatever was begun."
        )


def full_disk(*folders: Path | str) -> FullDiskError | None:
    """For the first of these folders that has no room."""
    for folder in folders:
        try:
            with tempfile.TemporaryFile(dir=folder) as trial:
                trial.write(os.urandom(_TRIAL_BYTES))  # Zeros take no room where files are compressed.
                trial.flush()
        except OSError as error:
            if error.errno in _NO_ROOM:
                return FullDiskError(folder)
    return None


def tells_of_a_full_disk(cause: str) -> bool:
    """A write that failed has been undone, which may leave room for a small one."""
    phrases = ("disk is full", *(os.strerror(code) for code in _NO_ROOM))
    return any(phrase in cause for phrase in phrases)
