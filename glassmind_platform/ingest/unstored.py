"""Reading a build's files as `run` would, into memory alone: no lake, no bookmarks, nothing written."""

import codecs
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from glassmind_platform.builds.results import CUT_SHORT, Build, Episode, Session, runs_of
from glassmind_platform.importers import ImportOptions, RefusedFileError
from glassmind_platform.importers.dispatch import import_outcomes
from glassmind_platform.importers.receipts import Outcomes, session_outcomes
from glassmind_platform.ingest.files import shown_name
from glassmind_platform.ingest.lines import CutOffError, decode_chunks, whole_lines
from glassmind_platform.reading.input_file import InputFile
from glassmind_platform.receipts.parsing import InvalidReceiptError, parse_receipt
from glassmind_platform.receipts.receipt import CONVERSATION_TAG
from glassmind_platform.traces.containers import read_spans
from glassmind_platform.traces.sessions import IMPORTER, sessions_in
from glassmind_platform.traces.spans import Delivery, Keeping

Sessions = dict[tuple[str, str], Session]
"""By agent and id, so that a copy counts once."""


class Traces:
    """A trace's spans and scores may lie in several files."""

    def __init__(self, keeping: Keeping) -> None:
        self.files: list[Path] = []
        self._all = Delivery(keeping)

    def add(self, _: ImportOptions, file: InputFile) -> None:
        read_spans(file, own := Delivery(self._all.keeping))
        self._all.spans += own.spans
        self._all.scores += own.scores
        self.files.append(file.path)

    def sessions(self, options: ImportOptions) -> Sessions:
        """Raises `RefusedFileError`."""
        sessions = sessions_in(self._all, options) if self.files else ()
        found = (each for session in sessions for each in session_outcomes(IMPORTER.name, session, options))
        return {each.key: session_of(each) for each in found}


def read_build(
    files: Sequence[Path], options: ImportOptions, keeping: Keeping, gate_keys: Sequence[str]
) -> Build:
    notices: list[str] = []
    sessions, refusals = read_sessions(files, replace(options, notice=notices.append), keeping, gate_keys)
    return Build(runs_of(sessions.values()), refusals, list(dict.fromkeys(notices)))


def read_sessions(
    files: Sequence[Path], options: ImportOptions, keeping: Keeping, gate_keys: Sequence[str] = ()
) -> tuple[Sessions, list[str]]:
    """With a sentence for each file that is refused. A file is taken whole or not at all."""
    traces = Traces(keeping)
    options = replace(
        options, is_given=set(files).__contains__, given_files=lambda: files, hold_traces=traces.add
    )
    sessions: Sessions = {}
    recorded: list[bytes] = []
    refusals = []
    for path in files:
        try:
            imported, receipts = read_file(path, options)
        except (RefusedFileError, CutOffError, OSError) as error:
            line, cause = getattr(error, "line", None), getattr(error, "strerror", None) or error
            refusals.append(f"{shown_name(path, Path.cwd())}{f':{line}' if line else ''}: {cause}")
        else:
            sessions |= {key: each for key, each in imported.items() if key not in sessions}
            recorded += receipts
    try:
        sessions |= traces.sessions(options)
    except RefusedFileError as error:
        refusals += [f"{shown_name(path, Path.cwd())}: {error}" for path in traces.files]
    if recorded:
        from glassmind_platform.ingest.recordings import recorded_sessions  # It loads Polars, which is slow.

        found, unopened = recorded_sessions(recorded, gate_keys, options.redactor)
        sessions, refusals = sessions | found, refusals + unopened
    return sessions, refusals


def read_file(path: Path, options: ImportOptions) -> tuple[Sessions, list[bytes]]:
    if path.is_fifo() or path.is_char_device():  # Recognising a format takes more than one look.
        with tempfile.TemporaryDirectory() as folder, path.open("rb") as pipe:
            with (copy := Path(folder, path.name)).open("wb") as target:
                shutil.copyfileobj(pipe, target)
            return read_file(copy, options)
    if not path.is_dir():
        if (found := import_outcomes(path, options)) is not None:
            return {each.key: session_of(each) for each in found}, []
        if receipts := list(_receipts_in(path)):
            return {}, receipts
    what = "folder" if path.is_dir() else "file"
    raise RefusedFileError(f"the {what} is empty or unreadable; check what should have filled it")


def _receipts_in(path: Path) -> Iterator[bytes]:
    with path.open("rb") as content:
        blocks = whole_lines(decode_chunks(content, path.stat().st_size))
        lines = (line for block in blocks for line in block.text.removesuffix(b"\n").split(b"\n"))
        for number, line in enumerate(lines, 1):
            if text := line.removeprefix(codecs.BOM_UTF8).strip(b" \t\r"):
                try:
                    parse_receipt(text)
                except InvalidReceiptError as error:
                    raise RefusedFileError(str(error), number) from None
                yield text


def session_of(found: Outcomes) -> Session:
    episodes = [_episode(name, found.format == IMPORTER.name, **body) for name, body in found.bodies.items()]
    return Session(found.key[0], found.format, found.opening, episodes, CUT_SHORT if found.partial else None)


def _episode(
    name: str,
    is_a_trace: bool,
    scores: dict[str, float | None],
    status: str = "scored",
    tags: Any = None,
    n: int = 1,
    **_for_people: Any,
) -> Episode:
    text = msgspec.json.encode(tags).decode() if tags else None
    if is_a_trace:  # What a crash used, and which of its tools failed, is known.
        return Episode(name, status, scores, text, n, conversation=str(tags.get(CONVERSATION_TAG, "")))
    return Episode(name, status, scores if status == "scored" else dict.fromkeys(scores), text, n)
