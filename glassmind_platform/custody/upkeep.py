"""Tidying all at once, on demand or by schedule. Each writer also tidies the tables that it has made due."""

from dataclasses import dataclass

from glassmind_platform.ingest.suites import delete_old_output, old_output
from glassmind_platform.lake.table import Table
from glassmind_platform.lake.tidying import expired_files, merges, tidy
from glassmind_platform.views.catalog import all_tables
from glassmind_platform.workspace import Workspace, as_writer


@dataclass
class Upkeep:
    files_merged: int = 0
    files_deleted: int = 0
    suite_outputs_deleted: int = 0


def is_upkeep_due(workspace: Workspace) -> bool:
    now, keep = workspace.clock().timestamp(), workspace.config.schedule.keep_removed_files
    return bool(old_output(workspace)) or any(
        merges(table, thorough=True) or expired_files(table, now, keep) for table in _tables(workspace)
    )


@as_writer
def keep_up(workspace: Workspace, *, at_once: bool = False) -> Upkeep:
    """Merge, checkpoint and prune each table. `at_once` keeps nothing for readers that are under way."""
    done, keep = Upkeep(), 0 if at_once else workspace.config.schedule.keep_removed_files
    try:
        for table in _tables(workspace):
            tidied = tidy(table, workspace.clock, keep, thorough=True)
            done.files_merged += tidied.files_merged
            done.files_deleted += tidied.files_deleted
    finally:
        workspace.forget()
    done.suite_outputs_deleted = delete_old_output(workspace)
    return done


def _tables(workspace: Workspace) -> list[Table]:
    tables = (Table(workspace.store, spec) for spec in all_tables().values())
    return [table for table in tables if table.version is not None]
