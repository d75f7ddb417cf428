"""Whether a run would do anything. Looking takes no lock and writes nothing."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from glassmind_platform.audit import events as ev
from glassmind_platform.claims.statements import hash_of
from glassmind_platform.ingest.arriving import looks_unfinished
from glassmind_platform.ingest.bookmarks import Bookmark, load_bookmarks, refused_and_gone, stamp_of
from glassmind_platform.ingest.files import InputFile, Source, find_files
from glassmind_platform.ingest.held import Held, has_a_waiting_room
from glassmind_platform.ingest.suites import unread_outputs
from glassmind_platform.judging.snapshots import snapshot
from glassmind_platform.judging.staleness import expire
from glassmind_platform.review.decisions import newly_settled
from glassmind_platform.review.evidence import LakeEvidence
from glassmind_platform.workspace import PRIVATE_FOLDER, Workspace

_LEFT_TO_THE_SERVICE = 60


class Work(NamedTuple):
    what: str
    """In words, for the UI."""
    key: str
    """Changes whenever another run could do more about it."""


class _LockedError(Exception):
    pass


def is_busy(workspace: Workspace) -> bool:
    """Whether a writer holds the lake just now."""

    def give_up() -> None:
        raise _LockedError

    try:
        with workspace.store.at_rest(give_up):
            return False
    except _LockedError:
        return True


def pending_work(workspace: Workspace) -> list[Work]:
    state, now = workspace.state, workspace.clock()
    work = waiting_input(workspace)
    settings = workspace.settings()
    if (state.size or settings.claims) and not ev.same_event(settings, state.config):
        configs = sum(1 for _ in state.events_of(ev.ConfigUsed))
        work.append(Work("a changed config", f"{configs} {hash_of(settings)}"))
    if (overdue := next(expire(state, now), None)) is not None:
        work.append(Work("a passed horizon", hash_of(overdue)))
    is_reviewed = not state.touched_after(state.reviewed_through)
    return work + list(_settling_by_time(workspace, now) if is_reviewed else ())


def waiting_input(workspace: Workspace) -> list[Work]:
    """What has reached the workspace, and not yet the claims."""
    state = workspace.state
    bookmarks = load_bookmarks(workspace.home / PRIVATE_FOLDER / "bookmarks.json", workspace.ledger.log)
    files = find_files(workspace, Source())
    keys = (_unread(workspace, file, bookmarks.get(file.name)) for file in files)
    work = [Work("new input", key) for key in keys if key]
    gone = refused_and_gone(bookmarks, workspace.home, {file.name for file in files})
    work += [Work("refused input that is gone", name) for name in gone]
    with closing(Held(workspace)) as held:
        # The service takes what is due within seconds, and a run of Dagster's would only hold it up.
        due_since = workspace.clock().timestamp() - _LEFT_TO_THE_SERVICE
        if has_a_waiting_room(workspace) and (count := held.room.backlog(due_since)):
            work.append(Work("waiting traces", f"{count} {state.last_batch}"))
    work += [Work("a suite's output", str(source.run)) for source in unread_outputs(workspace)]
    if state.touched_after(state.reviewed_through):
        work.append(Work("an unfinished run", str(max(state.touched_at.values()))))
    return work


def would_snapshot(workspace: Workspace) -> bool:
    """Whether a snapshot would land a checkpoint, with no work pending."""
    state, evidence, now = workspace.state, LakeEvidence(workspace), workspace.clock()
    return any(
        next(snapshot(state, name, evidence, now, workspace.key), None) is not None
        for name in state.agent_names()
    )


def _unread(workspace: Workspace, file: InputFile, mark: Bookmark | None) -> str | None:
    try:
        status = file.path.stat()
        stamp = stamp_of(status)
        if stamp is None and file.path.suffix != ".jsonl":
            return None  # Still being copied, and half a result file would be refused.
        now, settle = workspace.clock().timestamp(), workspace.config.evidence.settle
        # An unfinished last line waits for its end until `settle` has passed, and is then refused.
        is_quiet = now - status.st_ctime >= settle
        if mark and _is_read(file.path, status, stamp, mark) and not (mark.is_waiting and is_quiet):
            return None
        is_unfinished = looks_unfinished(file.path, status, now, settle)
    except OSError:
        return f"{file.name!r} unreadable"
    return f"{file.name!r} {status.st_ino} {status.st_size} {status.st_ctime_ns} {is_quiet} {is_unfinished}"


def _is_read(path: Path, status: os.stat_result, stamp: str | None, mark: Bookmark) -> bool:
    if stamp is not None and stamp == mark.stamp:
        return True
    if mark.written_ns not in (None, status.st_mtime_ns):
        return False  # A run says what it takes the file for.
    size, sha256 = mark.seen or (mark.offset, mark.sha256)
    return status.st_size == size and _sha256_of(path, status.st_ctime_ns) == sha256


@lru_cache(maxsize=4096)
def _sha256_of(path: Path, _changed_at: int) -> str:
    with path.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _settling_by_time(workspace: Workspace, now: datetime) -> Iterator[Work]:
    """Sessions that have gone quiet, and episodes that are overdue."""
    for each in newly_settled(workspace.state, LakeEvidence(workspace), now):
        lots = len(workspace.state.sessions[each.agent, each.session].lots)
        yield Work(
            "a quiet session" if each.is_final else "an overdue episode",
            repr((each.agent, each.session, lots)),
        )
