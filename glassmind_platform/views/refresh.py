"""Bringing a view up to date. Each commit leaves a mark: the audit event that the view now reflects."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Final

import msgspec
import polars as pl

from glassmind_platform.audit.events import ConfigUsed
from glassmind_platform.audit.state import State
from glassmind_platform.lake.parts import Part, SessionKey, write_part
from glassmind_platform.lake.schema import RECEIPTS, TableSpec
from glassmind_platform.receipts.canonical import digest
from glassmind_platform.views.blanking import blank_erased
from glassmind_platform.views.catalog import View, all_views
from glassmind_platform.views.decisions import LogView
from glassmind_platform.views.growing import apart_from_the_recent, growth_since, is_long
from glassmind_platform.views.inputs import (
    GrownInputs,
    LakeInputs,
    MemoryInputs,
    SessionView,
    derive_in_memory,
)
from glassmind_platform.workspace import Workspace, as_writer

RECEIPTS_PER_TASK: Final = 100_000
THROUGH: Final = "through_position"
BASIS: Final = "basis"


@dataclass(frozen=True)
class _Backlog:
    after: int | None
    """The audit event that a view reflects. None where all of it must be derived."""
    sessions: list[SessionKey]


@as_writer
def refresh(workspace: Workspace, view: View, *, from_scratch: bool = False) -> int:
    """Derive again the rows that are out of date, or all. Returns how many, and commits to no other view."""
    if isinstance(view, SessionView):
        written = _refresh_sessions(workspace, view, from_scratch)
    else:
        written = _refresh_from_log(workspace, view, from_scratch)
    return sum(part.rows for part in written)


@as_writer
def refresh_all(workspace: Workspace) -> None:
    for view in all_views():
        refresh(workspace, view)


def is_behind(workspace: Workspace, view: SessionView) -> bool:
    """Whether it, or a view that it rests on, lacks something that the log holds."""
    return any(_backlog(workspace, each) for each in view.with_upstream())


def marks_for(view: View, state: State) -> dict[str, int]:
    """The marks of a view that is up to date."""
    if isinstance(view, SessionView):
        last = max(state.touched_at.values(), default=0)
        return {THROUGH: last, BASIS: _basis_of(view, msgspec.json.encode(state.config))}
    return {THROUGH: state.entries.last_position(*view.events), BASIS: _number_for(view.table.delta_schema())}


def inputs_in_groups(
    workspace: Workspace, tables: Sequence[TableSpec], sessions: Sequence[SessionKey]
) -> Iterator[LakeInputs]:
    """Whole sessions, as many at a time as fit into memory with ease."""
    state = workspace.state
    located = {spec.name: workspace.table(spec).locate(sessions) for spec in tables}
    for group in groups_of(state, sessions):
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
    state, table = workspace.state, workspace.table(view.table)
    if state.is_erasing:
        blank_erased(workspace.table(RECEIPTS), state)
    backlog = _backlog(workspace, view, from_scratch)
    if backlog is None:
        return []
    # Only when this view is asked for by itself, out of the plan's order.
    from_receipts = any(is_behind(workspace, each) for each in view.views)
    written: list[Part] = []
    grown: dict[SessionKey, pl.Expr] = {}
    if view.unit != "session" and backlog.after is not None and not from_receipts:
        for key in backlog.sessions:
            if extended := _extend(workspace, view, key, backlog.after):
                grown[key] = extended[0]
                written += extended[1]
    whole, done = [key for key in backlog.sessions if key not in grown], len(grown)
    groups = inputs_in_groups(workspace, [RECEIPTS] if from_receipts else view.reads, whole)
    tasks = (
        (view, each, from_receipts, [key for key in each.sessions if is_long(state, key)]) for each in groups
    )
    for sessions, parts in workspace.workers.map(_derive, tasks):
        written += parts
        done += sessions
        workspace.watcher.progress(f"Deriving {view.table.name}", done, len(backlog.sessions))
    if backlog.after is None:
        table.overwrite(written, marks_for(view, state))
    else:
        held = [key for key in whole if state.sessions[key].first_position <= backlog.after]
        table.replace_sessions(held, written, marks_for(view, state), grown)
    return written


def _extend(
    workspace: Workspace, view: SessionView, key: SessionKey, after: int
) -> tuple[pl.Expr, list[Part]] | None:
    """Which of the session's rows are outdated, and those that replace them. None for the whole session."""
    growth = growth_since(workspace, key, after)
    if growth is None:
        return None
    [whole] = inputs_in_groups(workspace, [*view.reads, view.table], [key])
    scope = growth.turns if view.unit == "turn" else growth.episodes
    inputs = GrownInputs(**vars(whole), growth=growth, scope=scope)
    rows = (view.extend or view.derive)(inputs)
    if rows is None:
        return None
    outdated = scope.rows | pl.col("episode").is_in(rows["episode"].implode()) if view.extend else scope.rows
    return outdated, _write(view, rows, inputs, [key])


def _backlog(workspace: Workspace, view: SessionView, from_scratch: bool = False) -> _Backlog | None:
    state, table = workspace.state, workspace.table(view.table)
    marks, through = marks_for(view, state), table.mark(THROUGH)
    if from_scratch or through is None or through > marks[THROUGH] or table.mark(BASIS) != marks[BASIS]:
        return _Backlog(None, state.touched_after(-1))
    return None if through == marks[THROUGH] else _Backlog(through, state.touched_after(through))


def _derive(task: tuple[SessionView, LakeInputs, bool, list[SessionKey]]) -> tuple[int, list[Part]]:
    view, inputs, from_receipts, long = task
    if from_receipts:
        frames = {RECEIPTS.name: inputs.read(RECEIPTS)}
        rows = derive_in_memory(view, MemoryInputs(inputs.config, inputs.late_signatures, frames))
    else:
        rows = view.derive(inputs)
    return len(inputs.sessions), _write(view, rows, inputs, long)


def _write(
    view: SessionView, rows: pl.DataFrame, inputs: LakeInputs, long: Sequence[SessionKey]
) -> list[Part]:
    files = [rows] if view.unit == "session" else apart_from_the_recent(rows, inputs, long)
    return [write_part(inputs.store, view.table, each) for each in files if not each.is_empty()]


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
