"""Keeping the lake quick and small. No row changes, and nothing that a commit still names is deleted."""

import math
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from glassmind_platform.ingest.suites import unread_outputs
from glassmind_platform.lake.parts import read_parts, unwritable
from glassmind_platform.lake.table import Table, open_delta
from glassmind_platform.views.catalog import all_tables
from glassmind_platform.workspace import Workspace, as_writer

# Compressed. Larger files would slow the reading and rewriting of a single session.
_MERGED_BYTES: Final = 8 * 1024 * 1024
_DELTA_REMEMBERS_HOURS: Final = {
    # Once a checkpoint forgets when a file was replaced, vacuum goes by when it was written.
    "delta.deletedFileRetentionDuration": 7 * 24,
    # Without its entries in the log, an older version cannot be read, whichever files are kept.
    "delta.logRetentionDuration": 30 * 24,
}


@dataclass
class Upkeep:
    files_merged: int = 0
    files_deleted: int = 0
    suite_outputs_deleted: int = 0


def is_upkeep_due(workspace: Workspace) -> bool:
    return bool(_old_suite_output(workspace)) or any(
        _merges(table) or _vacuum(workspace, table, dry_run=True) for table in _tables(workspace)
    )


@as_writer
def keep_up(workspace: Workspace) -> Upkeep:
    """Compact, vacuum and checkpoint each table, and delete old output of suite commands."""
    done = Upkeep()
    old_output = _old_suite_output(workspace)
    try:
        for table in _tables(workspace):
            _remember_removals(table, _hours_kept(workspace))
        for table in _tables(workspace):
            # Not Delta's own compaction: its files lack the list of sessions, and its log quotes values.
            for names in _merges(table):
                table.replace_parts(names, table.write(read_parts(table.store, table.spec, names)))
                done.files_merged += len(names)
            done.files_deleted += len(_vacuum(workspace, table, dry_run=False))
            with _opened(table) as delta:
                delta.create_checkpoint()
                delta.cleanup_metadata()
    finally:
        workspace.forget()
    for path in old_output:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    done.suite_outputs_deleted = len({path.stem for path in old_output})
    return done


def _tables(workspace: Workspace) -> list[Table]:
    tables = (Table(workspace.store, spec) for spec in all_tables().values())
    return [table for table in tables if table.version is not None]


def _merges(table: Table) -> list[list[str]]:
    """Groups of small files. A view with an older schema is left for the next run to derive again."""
    groups: list[list[str]] = [[]]
    size = 0
    for part in table.parts.values() if table.has_its_schema else ():
        if part.size >= _MERGED_BYTES // 2:
            continue
        if size + part.size > _MERGED_BYTES:
            groups.append([])
            size = 0
        groups[-1].append(part.name)
        size += part.size
    return [group for group in groups if len(group) > 1]


def _hours_kept(workspace: Workspace) -> int:
    return math.ceil(workspace.config.schedule.keep_removed_files / 3600)


def _remember_removals(table: Table, hours: int) -> None:
    wanted = {name: f"interval {hours} hours" for name, own in _DELTA_REMEMBERS_HOURS.items() if hours > own}
    with _opened(table) as delta:
        if not wanted.items() <= delta.metadata().configuration.items():
            delta.alter.set_table_properties(wanted)


def _vacuum(workspace: Workspace, table: Table, *, dry_run: bool) -> list[str]:
    """Files that were replaced long ago, and those that a crash left before any commit named them."""
    hours = _hours_kept(workspace)
    with _opened(table) as delta:
        # Delta lists a replaced file for as long as its log remembers it, even once it is gone.
        found = delta.vacuum(hours, dry_run=True, enforce_retention_duration=False, full=True)
        present = sorted(table.store.sizes(table.spec.name).keys() & found) if found else []
        if present and not dry_run:
            delta.vacuum(hours, dry_run=False, enforce_retention_duration=False, full=True)
    return present


@contextmanager
def _opened(table: Table) -> Iterator[DeltaTable]:
    try:
        yield open_delta(table.store, table.spec)
    except (DeltaError, OSError) as error:
        raise unwritable(table.store, table.spec, error) from error


def _old_suite_output(workspace: Workspace) -> list[Path]:
    """Folders and logs. Output that no run has read stays, however old."""
    cutoff = workspace.clock().timestamp() - workspace.config.schedule.keep_suite_output
    unread = {source.run for source in unread_outputs(workspace)}
    paths = sorted(workspace.private("suite-runs").glob("*"))
    return [path for path in paths if path.stem not in unread and path.lstat().st_mtime < cutoff]
