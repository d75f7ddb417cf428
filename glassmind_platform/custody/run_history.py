"""Dagster's memory of past runs: keeping it short, and clearing it, since it quotes profiles."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Final

from filelock import lock_descriptor

from glassmind_platform.errors import GlassmindError
from glassmind_platform.lake.aliases import plain_folder
from glassmind_platform.workspace import PRIVATE_FOLDER, Workspace

if TYPE_CHECKING:
    from dagster import DagsterInstance

COMMAND_LINE_TAG: Final = "glassmind/command_line"
"""On the runs of `glassmind run`, which tell of their own failures."""
DAEMON_LOG: Final = "ui.log"
LAST_RUNS: Final = "last-runs.json"
NO_RUN: Final = ""
"""The run id of the events that belong to no run."""
_TRIMMED_AT_A_TIME: Final = 5


def expired_runs(instance: "DagsterInstance", workspace: Workspace, *, at_least: int = 1) -> set[str]:
    """Of our own jobs, once there are so many. The newest of each job stays: the lineage graph shows it."""
    from dagster import RunsFilter

    schedule = workspace.config.schedule
    cutoff, most = workspace.clock() - timedelta(seconds=schedule.keep_runs), schedule.most_kept("keep_runs")
    old = instance.get_run_ids(RunsFilter(updated_before=cutoff))
    surplus = instance.get_run_ids()[most:] if most else []
    if len(ids := {*old, *surplus}) < at_least:
        return set()
    runs = instance.get_runs(RunsFilter(run_ids=list(ids)))
    ours = {run.job_name for run in runs if run.job_name.startswith(("glassmind_", "__ASSET_JOB"))}
    newest = {each for name in ours for each in instance.get_run_ids(RunsFilter(job_name=name), limit=1)}
    # A suite's command may outlast a hundred runs. A command that is this far back was killed.
    ended = {*old, *(run.run_id for run in runs if run.is_finished or COMMAND_LINE_TAG in run.tags)}
    return {run.run_id for run in runs if run.job_name in ours} & ended - newest


def trim_run_history(instance: "DagsterInstance", workspace: Workspace, *, at_least: int = 1) -> int:
    """Returns how many runs it deleted."""
    deleted = expired_runs(instance, workspace, at_least=at_least)
    if not deleted and at_least > 1:
        return 0
    folder = workspace.private("dagster") / "history" / "runs"
    files = list(folder.glob("????????-*.db*"))  # Listed first: a run is recorded before it has any.
    # Dagster itself leaves a deleted run's file and the results of its checks.
    if deleted and (folder / "index.db").exists():
        with closing(sqlite3.connect(folder / "index.db", timeout=30)) as index, index:
            index.executemany("DELETE FROM asset_check_executions WHERE run_id = ?", zip(deleted))
    for run_id in deleted:
        instance.delete_run(run_id)
    kept = set(instance.get_run_ids())
    for file in files:
        if file.name.partition(".")[0] not in kept:
            file.unlink(missing_ok=True)
    return len(deleted)


def trim_when_due(instance: "DagsterInstance", workspace: Workspace) -> None:
    """For the end of a run, which has done its work whatever becomes of this."""
    try:
        trim_run_history(instance, workspace, at_least=_TRIMMED_AT_A_TIME)
    except Exception as error:  # Each storage has errors of its own.
        workspace.watcher.notice(f"warning: Dagster's old runs were not deleted: {_cause_of(error)}")


@contextmanager
def history_lock(home: Path, *, wait: bool = False) -> Iterator[bool]:
    """Held from reading the lake to telling Dagster of it outside a run. False while another has it."""
    (home / PRIVATE_FOLDER).mkdir(exist_ok=True)
    with (home / PRIVATE_FOLDER / "history.lock").open("a") as lock:
        yield lock_descriptor(lock.fileno(), blocking=wait)


@contextmanager
def history_cleared(workspace: Workspace) -> Iterator[None]:
    """Meanwhile, nobody can tell Dagster again what is about to be erased."""
    with history_lock(workspace.home, wait=True):
        workspace.private(LAST_RUNS).write_text("{}")
        _clear(workspace.private("dagster"))
        yield


def _clear(folder: Path) -> None:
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
        raise GlassmindError(
            f"{folder}: Dagster's history cannot be cleared: {_cause_of(error)}\n"
            "Delete that folder, and erase again. Nothing was erased."
        ) from error


def _cause_of(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0]


def _delete_runs(folder: Path) -> set[str]:
    from dagster import DagsterInstance

    deleted = set()
    with DagsterInstance.from_config(str(plain_folder(folder))) as instance:
        instance.wipe_assets(instance.all_asset_keys())
        instance.event_log_storage.delete_events(NO_RUN)
        for run in instance.get_runs():
            # One that the daemon has just started may be waiting for the lake, and needs its record.
            if run.is_finished or COMMAND_LINE_TAG in run.tags:
                instance.delete_run(run.run_id)
                deleted.add(run.run_id)
            else:
                instance.event_log_storage.delete_events(run.run_id)
    return deleted
