"""What Dagster's processes say to whoever started them. `glassmind ui` shows these lines and no others."""

import contextlib
import sys
from typing import Final

from glassmind_platform.errors import UsageError
from glassmind_platform.text import printable
from glassmind_platform.workspace import Watcher, Workspace

PREFIX: Final = "glassmind: "


def announce(*lines: str) -> None:
    with contextlib.suppress(OSError):  # A closed terminal must not fail a run.
        sys.stderr.write("".join(f"{PREFIX}{printable(line)}\n" for line in lines))
        sys.stderr.flush()


class _Warnings(Watcher):
    def notice(self, message: str) -> None:
        if message.startswith("warning: "):
            announce(message)


def open_for_daemon() -> Workspace:
    """Dagster stores and shows an error's causes, and those of a config error quote its secrets."""
    try:
        workspace = Workspace.open()
    except UsageError as error:
        message = str(error)
    else:
        workspace.watcher = _Warnings()
        return workspace
    raise UsageError(message)
