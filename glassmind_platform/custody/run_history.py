"""Clearing Dagster's memory of past runs, which quotes profiles in alerts and in run configs."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Final

from glassmind_platform.errors import GlassmindError

COMMAND_LINE_TAG: Final = "glassmind/command_line"
"""On the runs of `glassmind run`, which tell of their own failures."""
DAEMON_LOG: Final = "ui.log"


def clear_run_history(folder: Path) -> None:
    """Through Dagster itself, so that a daemon can go on using the same storage."""
    if not (folder / "dagster.yaml").exists():
        return
    try:
        for log in folder.glob(f"{DAEMON_LOG}*"):
            os.truncate(log, 0)  # Not deleted: a running daemon goes on appending to it.
        deleted = _delete_runs(folder)
        for database in list(folder.rglob("*.db")):
            if database.stem in deleted:
                for file in database.parent.glob(f"{database.name}*"):
                    file.unlink()
                continue
            # SQLite keeps deleted rows in its free pages and its write-ahead log.
            with closing(sqlite3.connect(database, timeout=30, isolation_level=None)) as connection:
                connection.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);")
    except Exception as error:  # Each storage has errors of its own.
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
        raise GlassmindError(
            f"{folder}: Dagster's history cannot be cleared: {cause}\n"
            "Delete that folder, and erase again. Nothing was erased."
        ) from error


def _delete_runs(folder: Path) -> set[str]:
    from dagster import DagsterInstance

    deleted = set()
    with DagsterInstance.from_config(str(folder)) as instance:
        instance.wipe_assets(instance.all_asset_keys())
        for run in instance.get_runs():
            # One that the daemon has just started may be waiting for the lake, and needs its record.
            if run.is_finished or COMMAND_LINE_TAG in run.tags:
                instance.delete_run(run.run_id)
                deleted.add(run.run_id)
            else:
                instance.event_log_storage.delete_events(run.run_id)
    return deleted
