"""What the gate must remember, in SQLite: sessions, admissions, and where each of its streams stands.

A decision and its signed receipt are committed together, before the caller hears of either. The
receipt waits in `outbox` until it is in the inbox, so a crash between the two loses nothing.
One thread at a time.
"""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Final

import msgspec

from glassmind_platform.authority.rules import Admission, SessionRecord
from glassmind_platform.errors import GlassmindError
from glassmind_platform.receipts.parsing import InvalidReceiptError, parse_receipt
from glassmind_platform.receipts.receipt import SessionClose
from glassmind_platform.receipts.signing import SigningKey
from glassmind_platform.receipts.stream import Stream
from glassmind_platform.recorder.gate_wire import Binding, Mode, Open
from glassmind_platform.recorder.inbox import file_stem
from glassmind_platform.recorder.session import MAIN_SOURCE, timestamp

_FORMAT: Final = 1
_SCHEMA: Final = f"""
BEGIN;
CREATE TABLE sessions (
    number INTEGER PRIMARY KEY, agent TEXT, name TEXT, source TEXT, mode TEXT, private TEXT,
    is_closed INTEGER DEFAULT 0, opened_at REAL, UNIQUE (agent, name));
CREATE INDEX open_sessions ON sessions (number) WHERE NOT is_closed;
CREATE TABLE streams (
    session INTEGER, source TEXT, seq INTEGER, last_id TEXT, used_at REAL,
    PRIMARY KEY (session, source)) WITHOUT ROWID;
CREATE TABLE admissions (
    session INTEGER, episode TEXT, turn INTEGER, binding BLOB, forecast_sha256 TEXT, nonce TEXT,
    is_spent INTEGER DEFAULT 0, PRIMARY KEY (session, episode, turn)) WITHOUT ROWID;
CREATE TABLE resets (session INTEGER, episode TEXT, PRIMARY KEY (session, episode)) WITHOUT ROWID;
CREATE TABLE outbox (position INTEGER PRIMARY KEY, file TEXT, line BLOB);
PRAGMA user_version = {_FORMAT};
COMMIT;
"""
_SESSION_COLUMNS: Final = "number, agent, name, source, mode, private, is_closed"
_decode_binding = msgspec.json.Decoder(Binding).decode
_LONGEST_CLOSING_BYTES = 2**15


def open_database(path: Path, *, fsync: bool) -> sqlite3.Connection:
    """The connection holds the file's lock until its process ends, which keeps a second gate out."""
    database = sqlite3.connect(path, timeout=0.5, isolation_level=None, check_same_thread=False)
    try:
        database.execute("PRAGMA locking_mode = EXCLUSIVE")
        database.execute("PRAGMA journal_mode = WAL")
        database.execute(f"PRAGMA synchronous = {'FULL' if fsync else 'NORMAL'}")
        database.executescript("BEGIN EXCLUSIVE; COMMIT")
        (found,) = database.execute("PRAGMA user_version").fetchone()
        if not found:
            database.executescript(_SCHEMA)
    except sqlite3.Error as error:
        database.close()
        if error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY:
            raise GlassmindError(
                f"Another gate is running on {path.parent}.\nUse that one, or stop it first."
            ) from None
        raise GlassmindError(
            f"{path}: {error}.\nIf it is damaged, move the folder {path.parent} away and trust the new key."
        ) from None
    if found > _FORMAT:
        database.close()
        raise GlassmindError(f"{path} was written by a newer gate.\nUpgrade Glass Mind.")
    return database


class Ledger:
    def __init__(self, database: sqlite3.Connection, key: SigningKey, inbox: Path) -> None:
        self._run, self._database, self._key, self._inbox = database.execute, database, key, inbox
        rows = self._run("SELECT position, file, line FROM outbox ORDER BY position")
        self._undelivered: list[tuple[int, str, bytes]] = list(rows)
        self._delivered_up_to = 0
        self._is_retry = bool(self._undelivered)

    @contextmanager
    def change(self) -> Iterator[None]:
        """All or nothing. Afterwards the receipts go to the inbox, or wait if they cannot."""
        waiting = len(self._undelivered)
        self._run("BEGIN")
        try:
            if self._delivered_up_to:
                self._run("DELETE FROM outbox WHERE position <= ?", (self._delivered_up_to,))
            yield
            self._run("COMMIT")
        except BaseException:
            del self._undelivered[waiting:]
            self._database.rollback()
            raise
        self._delivered_up_to = 0
        with suppress(OSError):
            self.deliver()

    def deliver(self) -> None:
        """Raises `OSError` while a receipt cannot be put in the inbox."""
        if not self._undelivered:
            return
        by_file: dict[str, list[bytes]] = {}
        for _, file, line in self._undelivered:
            by_file.setdefault(file, []).append(line)
        is_retry, self._is_retry = self._is_retry, True
        for file, lines in by_file.items():
            append_lines(self._inbox / file, b"".join(lines), is_retry=is_retry)
        self._delivered_up_to = self._undelivered[-1][0]
        self._undelivered, self._is_retry = [], False

    def write(
        self,
        session: SessionRecord,
        source: str,
        kind: str,
        body: bytes,
        binding: Binding | None = None,
    ) -> str:
        """Sign the stream's next receipt, for the turn of `binding`, and return its id."""
        stream, place = Stream(session.agent, session.name, source, self._key), (session.number, source)
        if last := self._one("SELECT seq, last_id FROM streams WHERE session = ? AND source = ?", *place):
            stream.resume(*last)
        episode, turn = (binding.episode, binding.turn) if binding else (None, None)
        receipt_id, line = stream.append_canonical(kind, body, at=timestamp(), episode=episode, turn=turn)
        self._run(
            "REPLACE INTO streams VALUES (?, ?, ?, ?, ?)", (*place, stream.seq, receipt_id, time.time())
        )
        file = gate_file_name(session.agent, session.name)
        position = self._run("INSERT INTO outbox (file, line) VALUES (?, ?)", (file, line)).lastrowid
        self._undelivered.append((position or 0, file, line))
        return receipt_id

    def session(self, agent: str, name: str) -> SessionRecord | None:
        row = self._one(f"SELECT {_SESSION_COLUMNS} FROM sessions WHERE agent = ? AND name = ?", agent, name)
        return _session(row) if row else None

    def open_sessions(self) -> list[tuple[SessionRecord, float]]:
        """Each with the seconds for which it has been idle."""
        last_use = "coalesce((SELECT max(used_at) FROM streams WHERE session = number), opened_at)"
        rows = self._run(f"SELECT {_SESSION_COLUMNS}, {last_use} FROM sessions WHERE NOT is_closed")
        return [(_session(row[:-1]), time.time() - row[-1]) for row in rows]

    def add_session(self, opening: Open, mode: Mode) -> SessionRecord:
        row = (opening.agent, opening.session, opening.source, mode, " ".join(opening.private))
        insert = "INSERT INTO sessions (agent, name, source, mode, private, opened_at) VALUES (?,?,?,?,?,?)"
        return _session((self._run(insert, (*row, time.time())).lastrowid, *row, False))

    def totals(self, session: SessionRecord) -> dict[str, int]:
        admitted, spent = self._one(
            "SELECT count(*), coalesce(sum(is_spent), 0) FROM admissions WHERE session = ?", session.number
        )
        (resets,) = self._one("SELECT count(*) FROM resets WHERE session = ?", session.number)
        return {"admitted": admitted, "spent": spent, "resets": resets}

    def close_session(self, session: SessionRecord) -> None:
        """Its name stays, and that is enough to refuse whatever else comes for it."""
        self._run("UPDATE sessions SET is_closed = 1 WHERE number = ?", (session.number,))
        for table in ("admissions", "resets", "streams"):
            self._run(f"DELETE FROM {table} WHERE session = ?", (session.number,))

    def admission(self, session: SessionRecord, binding: Binding) -> Admission | None:
        row = self._one(
            "SELECT binding, forecast_sha256, nonce, is_spent FROM admissions"
            " WHERE session = ? AND episode = ? AND turn = ?",
            *_place(session, binding),
        )
        return Admission(_decode_binding(row[0]), row[1], row[2], bool(row[3])) if row else None

    def add_admission(self, session: SessionRecord, admission: Admission) -> None:
        binding, *rest = admission
        row = (*_place(session, admission.binding), msgspec.json.encode(binding), *rest)
        self._run("INSERT INTO admissions VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def mark_spent(self, session: SessionRecord, binding: Binding) -> None:
        update = "UPDATE admissions SET is_spent = 1 WHERE session = ? AND episode = ? AND turn = ?"
        self._run(update, _place(session, binding))

    def was_reset(self, session: SessionRecord, episode: str) -> bool:
        return bool(
            self._one("SELECT 1 FROM resets WHERE session = ? AND episode = ?", session.number, episode)
        )

    def mark_reset(self, session: SessionRecord, episode: str) -> None:
        self._run("INSERT INTO resets VALUES (?, ?)", (session.number, episode))

    def _one(self, query: str, *values: object) -> Any:
        return self._run(query, values).fetchone()


def _session(row: tuple[Any, ...]) -> SessionRecord:
    number, agent, name, source, mode, private, is_closed = row
    return SessionRecord(number, agent, name, source, mode, tuple(private.split()), bool(is_closed))


def _place(session: SessionRecord, binding: Binding) -> tuple[int, str, int]:
    return session.number, binding.episode, binding.turn


def gate_file_name(agent: str, session: str) -> str:
    """The gate has a file in the inbox for each session, beside the agent's own."""
    return f"{file_stem(agent, session)}.gate.jsonl"


def append_lines(path: Path, lines: bytes, *, is_retry: bool) -> None:
    """Opens the file each time, so that it may be moved away or deleted while the gate runs."""
    flags = os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW
    try:
        descriptor = os.open(path, flags, 0o666)
    except FileNotFoundError:
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(path, flags, 0o666)
    try:
        pending = _still_to_write(_tail(descriptor, len(lines)), lines) if is_retry else lines
        while pending:
            pending = pending[os.write(descriptor, pending) :]
    finally:
        os.close(descriptor)


def agent_has_closed(inbox: Path, agent: str, session: str) -> bool:
    """Whether the recorder's own file has ended. It may have done so while the gate was down."""
    with suppress(OSError, InvalidReceiptError):
        descriptor = os.open(inbox / f"{file_stem(agent, session)}.jsonl", os.O_RDONLY | os.O_NONBLOCK)
        try:
            last_line = _tail(descriptor, _LONGEST_CLOSING_BYTES).rstrip().rpartition(b"\n")[2]
        finally:
            os.close(descriptor)
        receipt = parse_receipt(last_line)[2]
        return isinstance(receipt, SessionClose) and receipt.source == MAIN_SOURCE
    return False


def _tail(descriptor: int, length: int) -> bytes:
    return os.pread(descriptor, length, max(0, os.fstat(descriptor).st_size - length))


def _still_to_write(tail: bytes, lines: bytes) -> bytes:
    """Go on where an earlier try stopped, and never glue a line to anything else."""
    start = tail.rfind(lines[: lines.index(b"\n") + 1])
    begun = tail[start:] if start >= 0 else tail.rpartition(b"\n")[2]
    return lines[len(begun) :] if lines.startswith(begun) else b"\n" + lines
