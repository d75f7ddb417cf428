"""All new receipts land in one commit, and the audit log then admits them. Scores follow in a second."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Final

import msgspec
import polars as pl

from glassmind_platform.audit import events as ev
from glassmind_platform.audit.state import State
from glassmind_platform.ingest.admission import ADMISSION_COLUMNS, admission_of
from glassmind_platform.ingest.batches import (
    MAX_LISTED_REFUSALS,
    SIGNED_COLUMNS,
    Batch,
    Parsed,
    Piece,
    Written,
    in_batches,
    new_signatures,
    parse_batch,
    write_receipts,
)
from glassmind_platform.ingest.bookmarks import load_bookmarks, refused_and_gone, save_bookmarks
from glassmind_platform.ingest.feedback import Feedback
from glassmind_platform.ingest.files import Source, find_files
from glassmind_platform.ingest.held import Held
from glassmind_platform.ingest.reader import Reader
from glassmind_platform.ingest.suites import unread_outputs
from glassmind_platform.lake.parts import SessionKey, in_sessions, read_parts
from glassmind_platform.lake.schema import RECEIPTS
from glassmind_platform.receipts.canonical import digest
from glassmind_platform.workspace import Workspace, as_writer

LAST_BATCH: Final = "last_batch"
NAME_THE_RUN: Final = (
    "If it is a new run with the same results, name it with `glassmind run FILE --run NAME`, "
    "or give a table a column `run` or `date`"
)


@dataclass
class Intake:
    """What one run read. Every line is taken, repeated or refused."""

    created_lake: bool = False
    was_named: bool = False
    """The input was named, and so was expected to bring something."""
    is_history: bool = False
    input_sha256: str = ""
    """Of the files' content and the options that they were read with."""
    files: int = 0
    lines: int = 0
    taken: int = 0
    repeated: int = 0
    refused_lines: int = 0
    refused_files: int = 0
    refusals: list[ev.Refusal] = field(default_factory=list)
    waiting: list[str] = field(default_factory=list)
    """Inbox files that are still being written."""
    copies: list[str] = field(default_factory=list)
    """Result files that hold nothing but runs which were taken in before."""
    copied: set[SessionKey] = field(default_factory=set)
    """Those runs, of the files that were new or had changed."""
    unfinished_traces: int = 0
    stray_scores: int = 0
    """Both count what the files held, and what now waits for the rest of its episode."""
    batches: list[int] = field(default_factory=list)
    sessions: list[SessionKey] = field(default_factory=list)

    @property
    def history(self) -> set[SessionKey]:
        return set(self.sessions) if self.is_history else set()


@as_writer
def ingest(workspace: Workspace, source: Source) -> Intake:
    """Read the source, and the output of suite commands that no run has read yet."""
    sources = [source, *unread_outputs(workspace)]
    files = [file for each in sources for file in find_files(workspace, each)]
    is_new = workspace.table(RECEIPTS).version is None
    intake = Intake(
        created_lake=is_new, files=len(files), was_named=bool(source.paths), is_history=source.is_history
    )
    workspace.log_config()
    admit_leftovers(workspace)
    bookmarks_path = workspace.private("bookmarks.json")
    bookmarks = load_bookmarks(bookmarks_path, workspace.ledger.log)
    if not source.paths:
        for name in refused_and_gone(bookmarks, workspace.home, {file.name for file in files}):
            del bookmarks[name]
    with closing(Held(workspace)) as held:
        reader = Reader(workspace, workspace.redactor, bookmarks, workspace.state.sessions, held)
        new = _parse(workspace, intake, reader.read(files, of_these_only=source.is_history))
        new.finish(reader)
        new.commit(tuple(each.run for each in sources if each.run and each.is_output))
        held.finish()
        feedback = Feedback(workspace, held)
        _parse(workspace, intake, feedback.pieces()).commit()
        feedback.finish()
        intake.unfinished_traces, intake.stray_scores = held.unfinished(), feedback.strays
    repeated = reader.repeated + held.repeated + feedback.repeated
    intake.lines, intake.repeated = intake.lines + repeated, intake.repeated + repeated
    marks = (reader.bookmarks.get(file.name) for file in files)
    intake.input_sha256 = digest(sorted({f"{mark.sha256} {mark.options}" for mark in marks if mark}))
    if intake.copies and (intake.taken or not intake.was_named):  # Otherwise the run's report says it.
        others = f" and {len(intake.copies) - 1:,} more" * (len(intake.copies) > 1)
        workspace.watcher.notice(
            f"warning: {intake.copies[0]}{others}: taken for a copy of results that were counted before, "
            f"which renews no claim. {NAME_THE_RUN}."
        )
    save_bookmarks(bookmarks_path, workspace.ledger.log, reader.bookmarks)
    return intake


def _parse(workspace: Workspace, intake: Intake, pieces: Iterable[Piece]) -> "_NewBatches":
    now, erased = workspace.clock(), frozenset(workspace.state.erased)
    batches = (
        Batch(workspace.store, number, now, some, workspace.redactor, erased)
        for number, some in enumerate(in_batches(pieces), workspace.state.last_batch + 1)
    )
    new = _NewBatches(workspace, intake)
    try:
        for parsed in workspace.workers.map(parse_batch, batches):
            new.add(parsed)
    except BaseException:
        new.discard()
        raise
    return new


def admit_leftovers(workspace: Workspace) -> None:
    """Admit the receipts of a run that died between its two commits."""
    table, admitted = workspace.table(RECEIPTS), workspace.state.last_batch
    last = table.mark(LAST_BATCH) or 0
    batches = (
        table.read(ADMISSION_COLUMNS, where=pl.col("batch") == number)
        for number in range(admitted + 1, last + 1)
    )
    workspace.decide(admission_of(rows) for rows in batches if not rows.is_empty())


class _NewBatches:
    """The batches of one run, with the repeats among them and of the lake taken out."""

    def __init__(self, workspace: Workspace, intake: Intake) -> None:
        self.written: list[Written] = []
        self._workspace, self._intake = workspace, intake
        self._parts_by_session: dict[SessionKey, list[str]] = {}
        self._signatures: list[ev.LateSignature] = []
        self._refused: Counter[str] = Counter()
        self._listed: Counter[str] = Counter()

    def add(self, parsed: Parsed) -> None:
        self._intake.lines += parsed.lines
        self._intake.repeated += parsed.repeated
        self._signatures += parsed.late_signatures
        self._refused.update(parsed.refused)
        for refusal in parsed.refusals:
            if self._listed[refusal.file] < MAX_LISTED_REFUSALS:
                self._listed[refusal.file] += 1
                self._intake.refusals.append(refusal)
        written = parsed.written and self._without_repeats(parsed.written)
        if written:
            self.written.append(written)
            for agent, session, _, _ in written.seq_ranges:
                self._parts_by_session[agent, session].append(written.part.name)

    def finish(self, reader: Reader) -> None:
        intake = self._intake
        for file, count in (self._refused - self._listed).items():
            reason = (
                f"{count:,} more lines are not receipts, beyond the {MAX_LISTED_REFUSALS:,} that are listed"
            )
            intake.refusals.append(ev.Refusal(file, None, reason, ""))
        intake.refusals += reader.refusals
        intake.refused_lines, intake.refused_files = self._refused.total(), len(reader.refusals)
        intake.waiting, intake.copies, intake.copied = reader.waiting, reader.copies, reader.copied
        by_file: dict[str, list[ev.Refusal]] = {}
        for refusal in intake.refusals:
            by_file.setdefault(refusal.file, []).append(msgspec.structs.replace(refusal, excerpt=None))
        for file in by_file.keys() & reader.bookmarks.keys():
            standing = tuple(dict.fromkeys([*reader.bookmarks[file].refusals, *by_file[file]]))
            reader.bookmarks[file] = msgspec.structs.replace(reader.bookmarks[file], refusals=standing)

    def commit(self, suite_runs: tuple[str, ...] = ()) -> None:
        workspace, intake = self._workspace, self._intake
        intake.taken += sum(each.part.rows for each in self.written)
        intake.batches += [each.admission.batch for each in self.written]
        admitted = ((each.agent, each.session) for part in self.written for each in part.admission.sessions)
        intake.sessions = list(dict.fromkeys([*intake.sessions, *admitted]))
        table = workspace.table(RECEIPTS)
        if self.written or table.version is None:
            table.append([each.part for each in self.written], {LAST_BATCH: max(intake.batches, default=0)})
        workspace.decide(self._events(workspace.state, suite_runs))

    def _events(self, state: State, suite_runs: tuple[str, ...]) -> Iterator[ev.AnyEvent]:
        yield from (each.admission for each in self.written)
        if suite_runs:
            yield ev.SuiteOutputRead(suite_runs)
        known_signatures = set(state.late_signatures)
        if signatures := tuple(
            each for each in dict.fromkeys(self._signatures) if each not in known_signatures
        ):
            yield ev.SignaturesAdmitted(signatures)
        known = {_identity(each) for event in state.events_of(ev.EvidenceRefused) for each in event.refusals}
        if refusals := tuple(each for each in self._intake.refusals if _identity(each) not in known):
            yield ev.EvidenceRefused(refusals)

    def discard(self) -> None:
        for each in self.written:
            self._workspace.store.delete(RECEIPTS.name, each.part.name)

    def _without_repeats(self, written: Written) -> Written | None:
        store, name = self._workspace.store, written.part.name
        held = self._held_near(written)
        if held.is_empty():
            return written
        is_repeat = pl.col("receipt_sha256").is_in(held["receipt_sha256"].implode())
        repeats = read_parts(store, RECEIPTS, [name], SIGNED_COLUMNS, is_repeat)
        if repeats.is_empty():
            return written
        self._intake.repeated += repeats.height
        self._signatures += new_signatures(repeats, held)
        remaining = write_receipts(store, read_parts(store, RECEIPTS, [name], where=~is_repeat))
        store.delete(RECEIPTS.name, name)
        return remaining

    def _held_near(self, written: Written) -> pl.DataFrame:
        """The receipts already held that this batch could repeat: those of its sessions, near its `seq`s."""
        sessions = [(agent, session) for agent, session, _, _ in written.seq_ranges]
        unseen = [key for key in sessions if key not in self._parts_by_session]
        in_lake = self._workspace.table(RECEIPTS).locate(
            key for key in unseen if key in self._workspace.state.sessions
        )
        self._parts_by_session |= {key: in_lake.get(key, []) for key in unseen}
        shared = [each for each in written.seq_ranges if self._parts_by_session[each[:2]]]
        if not shared:
            return RECEIPTS.empty()
        names = {name for each in shared for name in self._parts_by_session[each[:2]]}
        near = pl.col("seq").is_between(min(each[2] for each in shared), max(each[3] for each in shared))
        where = near & in_sessions([each[:2] for each in shared])
        return read_parts(self._workspace.store, RECEIPTS, names, SIGNED_COLUMNS, where)


def _identity(refusal: ev.Refusal) -> tuple[str, int | None, str]:
    return refusal.file, refusal.line, refusal.content_sha256 or refusal.reason
