"""Finding the workspace. The recorder needs this too, so it imports next to nothing."""

import os
from pathlib import Path

CONFIG_NAME = "glassmind.toml"
LOCK_NAME = "glassmind.lock"


def find_home(named: str | os.PathLike[str] | None = None) -> Path | None:
    """The named folder, else `GLASSMIND_HOME`, else the nearest folder upward that has a config."""
    named = named or os.environ.get("GLASSMIND_HOME")
    if named:
        return Path(named).expanduser().resolve()
    here = Path.cwd()
    return next((folder for folder in (here, *here.parents) if (folder / CONFIG_NAME).is_file()), None)
