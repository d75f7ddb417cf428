"""Proving the views: each must equal what the two tables of truth give.

A crash leaves views that trail the log. Such a view is compared with the log as it stood at the
view's own mark, which tells it from one that was edited. It still never passes: a view that someone
rolled back, to hide a falsification, looks just the same.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from glassmind_platform.audit import events as ev
from glassmind_platform.audit.state import State
from glassmind_platform.errors import LakeError
from glassmind_platform.lake.parts import SessionKey, in_sessions
from glassmind_platform.lake.schema import RECEIPTS
from glassmind_platform.lake.table import Table
from glassmind_platform.turns import VERDICT_RULES_VERSION
from glassmind_platform.verify.failures import ProofError
from glassmind_platform.verify.log_proof import ProvenLog
from glassmind_platform.verify.outside import Files, Survey, first_difference, survey, wrong
from glassmind_platform.views.blanking import blanked
from glassmind_platform.views.catalog import all_views
from glassmind_platform.views.decisions import LogView
from glassmind_platform.views.inputs import MemoryInputs, SessionView, derive_in_memory
from glassmind_platform.views.refresh import BASIS, THROUGH, groups_of, marks_for
from glassmind_platform.workspace import Workspace


@dataclass(frozen=True)
class _AsOf:
    """What a session view was derived from."""

    last_batch: int
    config: ev.ConfigUsed
    late_signatures: Sequence[ev.LateSignature]
    erased: frozenset[str]
    erased_since: frozenset[SessionKey]
    """Their rows came from text that may be gone."""

    def about(self, sessions: set[SessionKey]) -> "_AsOf":
        late = [each for each in self.late_signatures if (each.agent, each.session) in sessions]
        return replace(self, late_signatures=late)


@dataclass(frozen=True)
class _Task:
    sessions: list[SessionKey]
    receipts: Files
    views: list[tuple[SessionView, Files, _AsOf]]


def prove_views(
    workspace: Workspace, log: ProvenLog, receipts: Survey, tables: Mapping[str, Table | ProofError]
) -> list[str]:
    """Returns a line for each view that is behind. A table that cannot be opened is named last."""
    behind: list[str] = []
    of_sessions: list[tuple[SessionView, Survey, _AsOf]] = []
    for view in all_views():
        table = tables[view.table.name]
        if isinstance(table, ProofError):
            continue
        state, note = _state_of(view, table, log)
        behind += [f"{view.table.name} {note}"] if note else []
        if state is None:
            continue
        found = survey(table)
        if isinstance(view, LogView):
            _compare(view, found.files().read(), view.frame(state))
            continue
        for agent, session in found.by_session.keys() - state.sessions.keys():
            raise wrong(view.table, f"it has rows of {agent!s:.60}/{session!s:.60}, a session never admitted")
        of_sessions.append((view, found, _as_of(state, log.state)))
    done, total = 0, len(log.state.sessions)
    for count in workspace.workers.map(_prove_sessions, _tasks(log.state, receipts, of_sessions)):
        done += count
        workspace.watcher.progress("Deriving views", done, total)
    for table in tables.values():
        if isinstance(table, ProofError):
            raise table
    return behind


def _state_of(view: SessionView | LogView, table: Table, log: ProvenLog) -> tuple[State | None, str | None]:
    """The state that the view says it reflects, if it can be checked, and how it is behind, if it is."""
    try:
        through, basis = table.mark(THROUGH), table.mark(BASIS)
    except LakeError:
        raise wrong(view.table, "its Delta log cannot be read") from None
    marks = {THROUGH: through, BASIS: basis}
    if through is None or basis is None:
        if table.parts:
            raise wrong(view.table, "its rows were not written by the platform")
        return None, "has never been derived"
    state = log.state if through == marks_for(view, log.state)[THROUGH] else log.state_after(through)
    if through != marks_for(view, state)[THROUGH]:
        raise wrong(
            view.table, f"it reflects an event {through} that the audit log lacks, which may have been cut"
        )
    for config in (state.config, *reversed([*log.state.events_of(ev.ConfigUsed)])):
        candidate = replace(state, config=config)
        can_derive = (
            isinstance(view, LogView) or config.verdict_rules == VERDICT_RULES_VERSION or not table.parts
        )
        if can_derive and marks_for(view, candidate) == marks:
            behind = f"is as it was at event {through}, and lacks what came since"
            return candidate, None if marks == marks_for(view, log.state) else behind
    return None, "is marked as derived by another release, so its rows were not checked"


def _as_of(state: State, final: State) -> _AsOf:
    since = frozenset(key for key, erasures in final.erasures.items() if erasures != state.erasures.get(key))
    return _AsOf(state.last_batch, state.config, state.late_signatures, frozenset(state.erased), since)


def _tasks(
    state: State, receipts: Survey, views: Sequence[tuple[SessionView, Survey, _AsOf]]
) -> Iterator[_Task]:
    for group in groups_of(state, list(state.sessions)):
        members = set(group)
        narrowed = [(view, found.files_of(group), as_of.about(members)) for view, found, as_of in views]
        yield _Task(group, receipts.files_of(group), narrowed)


def _prove_sessions(task: _Task) -> int:
    receipts = task.receipts.of_sessions(task.sessions)
    for receipt_id in receipts.filter(pl.col("receipt_sha256").is_duplicated())["receipt_sha256"]:
        raise wrong(RECEIPTS, f"receipt {receipt_id} stands in it twice")
    shared: tuple[_AsOf, MemoryInputs] | None = None
    for view, files, as_of in task.views:
        sessions = [key for key in task.sessions if key not in as_of.erased_since]
        if shared is None or shared[0] != as_of:
            rows = receipts.filter(in_sessions(sessions) & (pl.col("batch") <= as_of.last_batch))
            frames = {RECEIPTS.name: blanked(rows, as_of.erased)}
            shared = as_of, MemoryInputs(as_of.config, as_of.late_signatures, frames)
        inputs = shared[1]
        derived = (
            view.table.empty() if inputs.frames[RECEIPTS.name].is_empty() else derive_in_memory(view, inputs)
        )
        _compare(view, files.of_sessions(sessions), derived)
    return len(task.sessions)


def _compare(view: SessionView | LogView, stored: pl.DataFrame, derived: pl.DataFrame) -> None:
    columns = view.table.columns
    if cause := first_difference(stored, derived.select(list(columns)).cast(pl.Schema(columns))):
        raise wrong(view.table, cause)
