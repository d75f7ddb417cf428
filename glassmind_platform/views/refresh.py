"""Bringing a view up to date. Each commit leaves a mark: the audit event that the view now reflects."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Final

import msgspec
import polars as pl

from glassmind_platform.audit.events import ConfigUsed
from glassmind_platform.audit.state import State
from glassmind_platform.lake.parts import Part, SessionKey, write_part
from glassmind_platform.lake.schema import RECEIPTS
from glassmind_platform.receipts.canonical import digest
from glassmind_platform.views.blanking import blank_erased
from glassmind_platform.views.decisions import LogView
from glassmind_platform.views.inputs import LakeInputs, MemoryInputs, SessionView, derive_in_memory
from glassmind_platform.workspace import Workspace, step
from glassmind_platform.workspace.workers import Task

RECEIPTS_PER_TASK: Final = 100_000
THROUGH: Final = "through_position"
BASIS: Final = "basis"


@dataclass(frozen=True)
class Refreshed:
    rows_written: int
    rows_in_table: int


@dataclass(frozen=True)
class _Backlog:
    after: int | None
    """The audit event that a view reflects. None where all of it must be derived."""
    sessions: list[SessionKey]


_Derived = tuple[int, dict[str, Part]]
"""How many sessions a task derived, and the file that it wrote for each table."""


@step
def refresh(workspace: Workspace, view: SessionView | LogView, *, from_scratch: bool = False) -> Refreshed:
    """Derive again the rows that are out of date, or all of them."""
    if isinstance(view, SessionView):
        written = _refresh_sessions(workspace, view, from_scratch)
    else:
        written = _refresh_from_log(workspace, view, from_scratch)
    return Refreshed(sum(part.rows for part in written), workspace.table(view.table).row_count)


@step
def derive_ahead(workspace: Workspace, views: Sequence[SessionView]) -> None:
    """Write the files of all these views in one pass over the receipts, for `refresh` to commit later.

    This only saves time. The first view must read nothing but receipts, and those whose backlog
    differs from its own are left to `refresh`.
    """
    backlog = _backlog(workspace, views[0])
    if backlog is None or workspace.state.is_erasing:
        return
    together = [view for view in views if _backlog(workspace, view) == backlog]
    tasks = ((together, inputs) for inputs in inputs_in_groups(workspace, views[0], backlog.sessions))
    written = _derive_groups(workspace, _derive_all, tasks, len(backlog.sessions))
    for name in (view.table.name for view in together):
        workspace.derived_ahead[name, workspace.state.size, backlog.after] = written[name]


def marks_for(view: SessionView | LogView, state: State) -> dict[str, int]:
    """The marks of a view that is up to date."""
    if isinstance(view, SessionView):
        last = max(state.touched_at.values(), default=0)
        return {THROUGH: last, BASIS: _basis_of(view, msgspec.json.encode(state.config))}
    positions = (entry.position for entry in reversed(state.entries) if isinstance(entry.event, view.events))
    return {THROUGH: next(positions, 0), BASIS: _number_for(view.table.delta_schema())}


def inputs_in_groups(
    workspace: Workspace, view: SessionView, sessions: Sequence[SessionKey]
) -> Iterator[LakeInputs]:
    """Whole sessions, as many at a time as fit into memory with ease."""
    state = workspace.state
    tables = view.reads
    located = {spec.name: workspace.table(spec).locate(sessions) for spec in tables}
    for group in in_groups(workspace, sessions):
        members = set(group)
        yield LakeInputs(
            state.config,
            [each for each in state.late_signatures if (each.agent, each.session) in members],
            workspace.store,
            group,
            {
                table: sorted({name for key in group for name in found[key]})
                for table, found in located.items()
            },
            state.last_batch,
        )


def in_groups(
    workspace: Workspace, sessions: Sequence[SessionKey], most_receipts: int | None = None
) -> Iterator[list[SessionKey]]:
    return groups_of(workspace.state, sessions, most_receipts)


def groups_of(
    state: State, sessions: Sequence[SessionKey], most_receipts: int | None = None
) -> Iterator[list[SessionKey]]:
    group: list[SessionKey] = []
    size = 0
    for key in sessions:
        # Even a session of one receipt can list a thousand lost turns.
        receipts = max(state.sessions[key].receipts, 100)
        if group and size + receipts > (most_receipts or RECEIPTS_PER_TASK):
            yield group
            group, size = [], 0
        group.append(key)
        size += receipts
    if group:
        yield group


def _refresh_sessions(workspace: Workspace, view: SessionView, from_scratch: bool) -> list[Part]:
    for upstream in view.views:
        refresh(workspace, upstream)
    state, table = workspace.state, workspace.table(view.table)
    if state.is_erasing:
        blank_erased(workspace.table(RECEIPTS), state)
    backlog = _backlog(workspace, view, from_scratch)
    if backlog is None:
        return []
    written = workspace.derived_ahead.pop((view.table.name, state.size, backlog.after), None)
    if written is None:
        tasks = ((view, inputs) for inputs in inputs_in_groups(workspace, view, backlog.sessions))
        written = _derive_groups(workspace, _derive_one, tasks, len(backlog.sessions))[view.table.name]
    if backlog.after is None:
        table.overwrite(written, marks_for(view, state))
    else:
        held = [key for key in backlog.sessions if state.sessions[key].first_position <= backlog.after]
        table.replace_sessions(held, written, marks_for(view, state))
    return written


def _backlog(workspace: Workspace, view: SessionView, from_scratch: bool = False) -> _Backlog | None:
    state, table = workspace.state, workspace.table(view.table)
    marks, through = marks_for(view, state), table.mark(THROUGH)
    if from_scratch or through is None or through > marks[THROUGH] or table.mark(BASIS) != marks[BASIS]:
        return _Backlog(None, state.touched_after(-1))
    return None if through == marks[THROUGH] else _Backlog(through, state.touched_after(through))


def _derive_groups(
    workspace: Workspace, derive: Callable[[Task], _Derived], tasks: Iterable[Task], total: int
) -> dict[str, list[Part]]:
    written: dict[str, list[Part]] = defaultdict(list)
    done = 0
    for count, parts in workspace.workers.map(derive, tasks):
        for name, part in parts.items():
            written[name].append(part)
        done += count
        workspace.watcher.progress("Joining", done, total)
    return written


def _derive_one(task: tuple[SessionView, LakeInputs]) -> _Derived:
    view, inputs = task
    return _write(inputs, {view: view.derive(inputs)})


def _derive_all(task: tuple[Sequence[SessionView], LakeInputs]) -> _Derived:
    views, inputs = task
    in_memory = MemoryInputs(
        inputs.config, inputs.late_signatures, {RECEIPTS.name: inputs.read(RECEIPTS).rechunk()}
    )
    return _write(inputs, {view: derive_in_memory(view, in_memory) for view in views})


def _write(inputs: LakeInputs, frames: dict[SessionView, pl.DataFrame]) -> _Derived:
    filled = ((view.table, rows) for view, rows in frames.items() if not rows.is_empty())
    return len(inputs.sessions), {table.name: write_part(inputs.store, table, rows) for table, rows in filled}


def _refresh_from_log(workspace: Workspace, view: LogView, from_scratch: bool) -> list[Part]:
    state, table = workspace.state, workspace.table(view.table)
    marks = marks_for(view, state)
    last, through = marks[THROUGH], table.mark(THROUGH)
    from_scratch = from_scratch or table.mark(BASIS) != marks[BASIS] or (through or 0) > last
    if through == last and not from_scratch:
        return []
    if view.only_grows and not from_scratch and through is not None:
        written = table.write(view.frame(state, after=through))
        table.append(written, marks)
    else:
        written = table.write(view.frame(state))
        table.overwrite(written, marks)
    return written


@lru_cache(maxsize=256)
def _basis_of(view: SessionView, config: bytes) -> int:
    """Each view asks for that of every view before it, many times in a run."""
    return _number_for(view.basis(msgspec.json.decode(config, type=ConfigUsed)))


def _number_for(basis: Any) -> int:
    """Delta keeps a mark as a 64-bit number."""
    return int(digest(msgspec.to_builtins(basis))[:15], 16)
