"""Keeping a table's files few. No row changes, and whoever opened it lately can read on.

Only the lake's one writer may tidy. It can be cut short anywhere: files go only once no version that
is still to be read names them, and the log goes from its start.
"""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Final

from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from glassmind_platform.lake.parts import read_parts, unwritable
from glassmind_platform.lake.table import Table, list_parts, open_delta

COMMITS_BETWEEN_TIDYING: Final = 10
# Compressed. Larger files would slow the reading and rewriting of a single session.
_MERGED_BYTES: Final = 8 * 1024 * 1024
_ORPHANS_STAY_SECONDS: Final = 86_400
"""A writer on another machine, whose lease ran out while it worked, may yet commit them."""
_DELTA_KEEPS_ITS_LOG_HOURS: Final = 30 * 24
_IN_THE_LOG: Final = re.compile(r"_delta_log/(\d{20})\.(.+)")


@dataclass
class Tidied:
    files_merged: int = 0
    files_deleted: int = 0


def has_become_due(table: Table) -> bool:
    """By its version, so that most runs need not even list its files."""
    return (table.version or 0) // COMMITS_BETWEEN_TIDYING > (table.opened_at or 0) // COMMITS_BETWEEN_TIDYING


def tidy(
    table: Table, clock: Callable[[], datetime], keep_seconds: float, *, thorough: bool = False
) -> Tidied:
    """`thorough` merges even a few small files, and checkpoints the log. The handle is spent afterwards."""
    done = Tidied()
    # Not Delta's own compaction: its files lack the list of sessions, and its log quotes values.
    for names in merges(table, thorough=thorough):
        table.replace_parts(names, table.write(read_parts(table.store, table.spec, names)))
        done.files_merged += len(names)
    with _opened(table) as delta:
        wanted = _retention(keep_seconds)
        if keep_seconds and not wanted.items() <= delta.metadata().configuration.items():
            delta.alter.set_table_properties(wanted)
        if thorough:
            delta.create_checkpoint()
        for name in expired_files(table, clock().timestamp(), keep_seconds):
            table.store.delete(table.spec.name, name)
            done.files_deleted += 1
    return done


def merges(table: Table, *, thorough: bool) -> list[list[str]]:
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
    if not thorough and size < _MERGED_BYTES // 2:
        groups.pop()  # Or the same rows would be written again each time.
    return [group for group in groups if len(group) > 1]


def expired_files(table: Table, now: float, keep_seconds: float) -> list[str]:
    """Those that no reader can need who opened the table within `keep_seconds`, in the order to delete."""
    with _opened(table) as delta:
        written = table.store.times(table.spec.name)
        log = {name: (int(found[1]), found[2]) for name in written if (found := _IN_THE_LOG.fullmatch(name))}
        commits = {version: written[name] for name, (version, kind) in log.items() if kind == "json"}
        starts = [version for version, kind in log.values() if kind == "checkpoint.parquet"]
        starts += [0] * (0 in commits)
        oldest = max((version for version, at in commits.items() if at <= now - keep_seconds), default=-1)
        start = max((version for version in starts if version <= oldest), default=None)
        if start is None or not table.is_plain:
            return []
        is_current = oldest >= delta.version()
        needed = list_parts(delta) | (
            {} if is_current else list_parts(open_delta(table.store, table.spec, oldest))
        )
        # A file that is older than a commit, and not in it, has been replaced or will never be named.
        before = max(commits[oldest], now - max(keep_seconds, _ORPHANS_STAY_SECONDS) if is_current else 0)
        unused = [
            name
            for name, at in written.items()
            if at < before
            and name not in needed
            and name not in log
            and name != "_delta_log/_last_checkpoint"
        ]
        if outdated := sorted(name for name, (version, _) in log.items() if version < start):
            # It stands for them from now on, also after a power cut.
            table.store.make_durable(table.spec.name, f"_delta_log/{start:020}.checkpoint.parquet")
        return unused + outdated


def _retention(keep_seconds: float) -> dict[str, str]:
    """Delta lists replaced files in each checkpoint for a week, and cuts its own log after a month."""
    hours = math.ceil(keep_seconds / 3600)
    wanted = {"delta.deletedFileRetentionDuration": f"interval {hours} hours"}
    if hours > _DELTA_KEEPS_ITS_LOG_HOURS:
        wanted["delta.logRetentionDuration"] = f"interval {hours} hours"
    return wanted


@contextmanager
def _opened(table: Table) -> Iterator[DeltaTable]:
    try:
        yield open_delta(table.store, table.spec)
    except (DeltaError, OSError) as error:
        raise unwritable(table.store, table.spec, error) from error
