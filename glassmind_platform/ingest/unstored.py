"""Reading a build's files as `run` would, into memory alone: no lake, no bookmarks, nothing written."""

import codecs
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from glassmind_platform.builds.results import CUT_SHORT, Build, Episode, Session, runs_of
from glassmind_platform.importers import ImportOptions, RefusedFileError, import_file
from glassmind_platform.ingest.files import shown_name
from glassmind_platform.ingest.lines import CutOffError, decode_chunks, whole_lines
from glassmind_platform.receipts.parsing import InvalidReceiptError, parse_receipt
from glassmind_platform.receipts.receipt import IMPORT_SOURCE_PREFIX

Sessions = dict[tuple[str, str], Session]
"""By agent and id, so that a copy counts once."""


class _Receipt(msgspec.Struct, gc=False):
    kind: str
    agent: str
    session: str
    source: str
    body: msgspec.Raw
    episode: str = ""


class _Outcome(msgspec.Struct, gc=False):
    scores: dict[str, float | None]
    status: str = "scored"
    tags: msgspec.Raw = msgspec.Raw()
    n: int = 1


_receipt_of = msgspec.json.Decoder(_Receipt).decode
_outcome_of = msgspec.json.Decoder(_Outcome).decode


def read_build(files: Sequence[Path], options: ImportOptions, gate_keys: Sequence[str] = ()) -> Build:
    sessions, refusals = read_sessions(files, options, gate_keys)
    return Build(runs_of(sessions.values()), refusals)


def read_sessions(
    files: Sequence[Path], options: ImportOptions, gate_keys: Sequence[str] = ()
) -> tuple[Sessions, list[str]]:
    """With a sentence for each file that is refused. A file is taken whole or not at all."""
    options = replace(options, is_given=set(files).__contains__, given_files=lambda: files)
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
        if (lines := import_file(path, options)) is not None:
            return _imported_sessions(lines), []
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


def _imported_sessions(lines: Iterable[bytes]) -> Sessions:
    """An importer's streams are whole and in order, so their outcomes say all."""
    sessions: Sessions = {}
    begun: dict[str, None] = {}
    for receipt in map(_receipt_of, lines):
        if receipt.kind == "session_open":
            opening: dict[str, Any] = msgspec.json.decode(receipt.body)
            session = Session(receipt.agent, receipt.source.removeprefix(IMPORT_SOURCE_PREFIX), opening)
            sessions.setdefault((receipt.agent, receipt.session), session)
        elif receipt.kind == "outcome":
            body = _outcome_of(receipt.body)
            scores = body.scores if body.status == "scored" else dict.fromkeys(body.scores)
            session.episodes.append(
                Episode(receipt.episode, body.status, scores, _text(bytes(body.tags)), body.n)
            )
            begun.pop(receipt.episode, None)
        elif receipt.kind == "session_close":
            session.episodes += (Episode(name, "no_outcome", {}) for name in begun)
            session.flaw = CUT_SHORT if msgspec.json.decode(receipt.body).get("partial") else None
            begun.clear()
        else:
            begun[receipt.episode] = None
    return sessions


@lru_cache(maxsize=4096)
def _text(tags: bytes) -> str | None:
    return tags.decode() or None
