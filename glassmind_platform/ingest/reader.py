"""Reading what is new in each file, as pieces of receipt lines."""

import hashlib
import json
import os
import shutil
import stat
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Final

import msgspec

from glassmind_platform.audit.events import Refusal
from glassmind_platform.importers import ImportOptions, RefusedFileError
from glassmind_platform.importers.dispatch import import_lines
from glassmind_platform.importers.receipts import Lines
from glassmind_platform.ingest import arriving
from glassmind_platform.ingest.ahead import Given, Imported, Known, for_file, import_ahead
from glassmind_platform.ingest.batches import Piece
from glassmind_platform.ingest.bookmarks import Bookmark, stamp_of
from glassmind_platform.ingest.files import InputFile
from glassmind_platform.ingest.grown import Counted, counted_in_start, spend
from glassmind_platform.ingest.held import Held
from glassmind_platform.ingest.lines import (
    READ_BYTES,
    Block,
    CutOffError,
    decode_chunks,
    is_plain,
    read_chunks,
    whole_lines,
)
from glassmind_platform.lake.parts import SessionKey
from glassmind_platform.reading.naming import Spellings
from glassmind_platform.receipts.canonical import digest
from glassmind_platform.receipts.receipt import MAX_LINE_BYTES
from glassmind_platform.redaction.redactor import Redactor
from glassmind_platform.traces.sessions import NO_AGENT
from glassmind_platform.workspace import Workspace

_SPOOL_IN_MEMORY: Final = 32 * 1024 * 1024


class _BeingWrittenError(RefusedFileError):
    """No fault of the content, which may be taken as it is once its writer has gone."""


@dataclass
class Reader:
    """Turns files into pieces, and notes on the way what it could not or need not pass on."""

    workspace: Workspace
    redactor: Redactor
    bookmarks: dict[str, Bookmark]
    known_sessions: Collection[SessionKey]
    held: Held

    refusals: list[Refusal] = field(default_factory=list)
    waiting: list[str] = field(default_factory=list)
    copies: list[str] = field(default_factory=list)
    copied: set[SessionKey] = field(default_factory=set)
    notices: list[str] = field(default_factory=list)
    repeated: int = 0
    _imported: set[SessionKey] = field(default_factory=set)
    _paths: set[Path] = field(default_factory=set)
    _ahead: Imported | None = None
    """What a worker made of the file in hand."""
    _bytes_done: int = 0
    _bytes_in_all: int = 0

    def read(self, files: Sequence[InputFile], *, of_these_only: bool = False) -> Iterator[Piece]:
        """Then also what has waited long enough, from these files, from earlier ones and from the service."""
        sizes = [_size_of(file.path) for file in files]
        self._bytes_in_all, self._paths = sum(sizes), {file.path for file in files}
        imports = import_ahead(self.workspace.workers, files, self._known)
        for file, size, ahead in zip(files, sizes, imports, strict=True):
            done, self._ahead = self._bytes_done + size, ahead
            try:
                yield from self._read_file(file)
            except OSError as error:
                self.bookmarks.pop(file.name, None)
                self._refuse(file, None, f"the file cannot be read: {error.strerror or error}", "")
            self._advance(done - self._bytes_done)
        options = ImportOptions(redactor=self.redactor, agents=self._known.agents)
        yield from self.held.pieces(options, of_its_files_only=of_these_only)
        of_no_agent = self.held.files_of_no_agent()
        for file in (file for file in files if file.name in of_no_agent):
            self._refuse(file, None, NO_AGENT, self.bookmarks[file.name].sha256)

    def _read_file(self, file: InputFile) -> Iterator[Piece]:
        status = file.path.stat()
        if stat.S_ISFIFO(status.st_mode) or stat.S_ISCHR(status.st_mode):
            yield from self._read_pipe(file)
            return
        is_awaited = not file.may_grow and not file.source.is_output
        if is_awaited and (stat.S_ISDIR(status.st_mode) or not status.st_size):
            what = "folder" if stat.S_ISDIR(status.st_mode) else "file"
            self._refuse(
                file, None, f"the {what} is empty or unreadable; check what should have filled it", ""
            )
            return
        options = digest([file.source.agent, file.source.suite, dict(file.source.profile)])
        mark = self.bookmarks.get(file.name)
        if mark and (mark.options != options or file.source.run not in (None, mark.run)):
            mark = None
        empty, run = hashlib.sha256().hexdigest(), file.source.run
        drafts = (self.bookmarks.get(file.name + suffix) for suffix in arriving.DRAFT_SUFFIXES)
        before = mark or next((each for each in drafts if each and each.options == options), None)
        fresh = Bookmark(
            stamp_of(status), options, 0, empty, 0, (), run=run, taken=before.taken if before else None
        )
        # A file that is named again is refused again. The inbox reports each bad line once.
        if mark and mark.refusals and file.source.paths:
            mark = None
        if mark and mark.stamp is not None and mark.stamp == fresh.stamp:
            return
        with file.path.open("rb") as content:
            hasher = _hash_of_first(mark.offset if mark else 0, content)
            if mark and hasher.hexdigest() == mark.sha256 and (mark.lines or mark.offset == status.st_size):
                if mark.written_ns not in (None, status.st_mtime_ns):
                    self.copies.append(file.name)
                    mark = msgspec.structs.replace(mark, written_ns=status.st_mtime_ns)
                self.bookmarks[file.name] = mark = msgspec.structs.replace(mark, stamp=fresh.stamp)
                if mark.lines:
                    yield from self._read_plain(file, content, mark, hasher)
                return
            content.seek(0)
            yield from self._read_from_start(file, content, status, fresh)

    def _read_from_start(
        self, file: InputFile, content: IO[bytes], status: os.stat_result, mark: Bookmark
    ) -> Iterator[Piece]:
        plain = is_plain(content.read(2))
        content.seek(0)
        refusal: RefusedFileError | CutOffError | None = None
        try:
            imported = self._import(file, status)
        except RefusedFileError as error:
            imported, refusal = None, error
        if imported is None and refusal is None and plain:
            yield from self._read_plain(file, content, mark, hashlib.sha256())
            return
        whole = _hash_of_first(status.st_size, content).hexdigest()
        mark = msgspec.structs.replace(mark, offset=status.st_size, sha256=whole, lines=None)
        content.seek(0)
        try:
            if refusal is not None:
                raise refusal
            if imported is not None:
                yield from self._read_imported(file, status, mark, imported)
                return
            yield from self._pieces(file, whole_lines(decode_chunks(content, status.st_size)), first_line=1)
        except (RefusedFileError, CutOffError) as error:
            if file.may_grow and self._waits(file, status):
                return
            self._refuse(file, getattr(error, "line", None), str(error), whole)
            if isinstance(error, _BeingWrittenError):
                mark = msgspec.structs.replace(mark, sha256="")
        self.bookmarks[file.name] = mark

    def _import(self, file: InputFile, status: os.stat_result) -> Iterator[Lines] | None:
        options = self._options_for(file)
        if self._ahead and self._ahead.stands(status, options):
            return self._ahead.replay(options)
        return import_lines(file.path, options, self._advance)

    def _options_for(self, file: InputFile) -> ImportOptions:
        notice, hold = partial(self._notice, file), partial(self.held.add_file, file.name)
        return for_file(self._options, file, notice=notice, hold_traces=hold)

    def _read_plain(
        self, file: InputFile, content: IO[bytes], mark: Bookmark, hasher: "hashlib._Hash"
    ) -> Iterator[Piece]:
        """Read on from a bookmark, which moves to the last line end."""
        offset, lines, hashed = mark.offset, mark.lines or 0, mark.sha256

        def tracked() -> Iterator[bytes]:
            nonlocal offset, hashed
            for chunk in read_chunks(content):
                end = chunk.rfind(b"\n") + 1
                hasher.update(memoryview(chunk)[:end])
                if end:
                    offset, hashed = content.tell() - len(chunk) + end, hasher.hexdigest()
                hasher.update(memoryview(chunk)[end:])
                self._advance(len(chunk))
                yield chunk

        for piece in self._pieces(file, whole_lines(tracked()), first_line=lines + 1):
            lines += piece.line_ends
            yield piece
        is_waiting, seen = file.name in self.waiting, (content.tell(), hasher.hexdigest())
        stamp = None if is_waiting else mark.stamp
        self.bookmarks[file.name] = msgspec.structs.replace(
            mark, stamp=stamp, offset=offset, sha256=hashed, lines=lines, seen=seen, is_waiting=is_waiting
        )

    def _read_imported(
        self, file: InputFile, status: os.stat_result, mark: Bookmark, lines: Iterable[Lines]
    ) -> Iterator[Piece]:
        """A file is taken whole or not at all, and the first version of an imported session stands."""
        with tempfile.SpooledTemporaryFile(_SPOOL_IN_MEMORY) as spool:
            sessions, new, repeated = self._spool(lines, spool)
            if new and self._waits(file, status):
                return
            if new and (counted := self._counted_before(file, mark, sessions)):
                self._notice(
                    file,
                    f"it has grown, so the {counted.total():,} units counted before are left out. "
                    "If all of it is a new run, give it again with `--run NAME`",
                )
                options = replace(self._options_for(file), is_counted=partial(spend, counted))
                _, new, repeated = self._spool(import_lines(file.path, options) or (), spool)
                if self._waits(file, status):
                    return
            elif sessions and not new:
                self.copies.append(file.name)
                self.copied |= sessions
            if sessions:  # A file of spans has none: its traces wait for their ends elsewhere.
                taken = mark.offset, mark.sha256
                mark = msgspec.structs.replace(mark, written_ns=status.st_mtime_ns, taken=taken)
            self.bookmarks[file.name] = mark
            self._imported |= new
            self.repeated += repeated
            yield from self._pieces(file, whole_lines(read_chunks(spool)), first_line=1)

    def _spool(
        self, imported: Iterable[Lines], spool: IO[bytes]
    ) -> tuple[set[SessionKey], set[SessionKey], int]:
        """Keep the lines of new sessions. Returns all sessions, the new ones, and how many lines repeat."""
        is_new: dict[SessionKey, bool] = {}
        repeated = 0
        spool.truncate(0)
        for key, lines in imported:
            if key not in is_new:
                is_new[key] = key not in self.known_sessions and key not in self._imported
            if is_new[key]:
                spool.write(b"".join(lines))
            else:
                repeated += len(lines)
        spool.seek(0)
        return set(is_new), set(filter(is_new.get, is_new)), repeated

    def _waits(self, file: InputFile, status: os.stat_result) -> bool:
        """Asked once the file is read, so that the reading counts as time in which it stayed as it was."""
        if file.is_fetched:
            return False
        now, settle = self.workspace.clock().timestamp(), self.workspace.config.evidence.settle
        if not (
            arriving.looks_unfinished(file.path, status, now, settle)
            if file.may_grow
            else arriving.is_written_by_another(file.path, status, now)
        ):
            # Whoever names a file says that it is whole, and may yet have forgotten to close it.
            if not file.source.paths or arriving.is_open_for_writing(file.path):
                arriving.wait_for_quiet(status)
            if not arriving.has_changed(file.path, status):
                return False
        if not file.may_grow:
            raise _BeingWrittenError("it is still being written; run again once it is whole")
        self.waiting.append(file.name)
        return True

    def _counted_before(self, file: InputFile, mark: Bookmark, sessions: set[SessionKey]) -> Counted:
        """Where the file has only grown."""
        if mark.taken is None:
            return Counted()
        size, sha256 = mark.taken
        with file.path.open("rb") as content:
            if _hash_of_first(size, content).hexdigest() != sha256:
                return Counted()
        return counted_in_start(file.path, size, self._options_for(file), sessions, self.workspace.state)

    @cached_property
    def _known(self) -> Known:
        given = Given(self.workspace.home, self._paths, self.bookmarks)
        return Known(self.redactor, given, self.known_sessions, *known_names(self.workspace))

    @cached_property
    def _options(self) -> ImportOptions:
        return self._known.options()

    def _notice(self, file: InputFile, message: str) -> None:
        text = self.redactor.text(f"{file.name}: {message}")
        if text not in self.notices:
            self.notices.append(text)
            self.workspace.watcher.notice(text)

    def _read_pipe(self, file: InputFile) -> Iterator[Piece]:
        """Recognising a format takes more than one look, which a pipe does not allow."""
        with tempfile.TemporaryDirectory() as folder, file.path.open("rb") as pipe:
            copy = Path(folder, file.path.name)
            with copy.open("wb") as target:
                shutil.copyfileobj(pipe, target)
            yield from self._read_file(replace(file, path=copy))

    def _pieces(self, file: InputFile, blocks: Iterable[Block], first_line: int) -> Iterator[Piece]:
        for block in blocks:
            if block.is_unfinished and self._may_be_finished_later(file, block.text):
                self.waiting.append(file.name)
                return
            piece = Piece(file.name, first_line, block.text, block.text.count(b"\n"))
            first_line += piece.line_ends
            yield piece

    def _may_be_finished_later(self, file: InputFile, text: bytes) -> bool:
        """A line that is whole JSON has its end already, and one that is long untouched was torn."""
        quiet_seconds = self.workspace.clock().timestamp() - file.path.stat().st_ctime
        if (
            not file.may_grow
            or len(text) > MAX_LINE_BYTES
            or quiet_seconds >= self.workspace.config.evidence.settle
        ):
            return False
        try:
            return not isinstance(json.loads(text), dict)
        except (ValueError, RecursionError):
            return bool(text.decode("utf-8-sig", errors="replace").strip())

    def _refuse(self, file: InputFile, line: int | None, reason: str, content_sha256: str) -> None:
        reason = self.redactor.text(reason).encode(errors="backslashreplace").decode()
        self.refusals.append(Refusal(file.name, line, reason, content_sha256))

    def _advance(self, count: int) -> None:
        self._bytes_done += count
        self.workspace.watcher.progress("Reading", self._bytes_done, self._bytes_in_all)


def known_names(workspace: Workspace) -> tuple[Spellings, Spellings]:
    """Of agents and of suites. A claim's spelling comes first, since the claim must find its evidence."""
    claims, state = workspace.config.claim, workspace.state
    suites = [suite for agent in state.agents.values() for suite in agent.timelines]
    return (
        Spellings([*(claim.agent for claim in claims), *(agent for agent, _ in state.sessions)]),
        Spellings([*(claim.suite for claim in claims), *suites]),
    )


def _hash_of_first(count: int, content: IO[bytes]) -> "hashlib._Hash":
    hasher = hashlib.sha256()
    while count > 0 and (chunk := content.read(min(count, READ_BYTES))):
        hasher.update(chunk)
        count -= len(chunk)
    return hasher


def _size_of(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0
