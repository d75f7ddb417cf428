"""Where spans, scores and receipts wait for the lake: one SQLite file, which the service and runs share.

What `put` returns from is on disk. Nothing is taken out before the lake has it, and the lake drops
repeats, so a crash at any point loses nothing and doubles nothing.
"""

import json
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import Any, Final, NamedTuple

import msgspec

from glassmind_platform.errors import LakeError
from glassmind_platform.traces.episodes import Ending, ending_of
from glassmind_platform.traces.scores import Score
from glassmind_platform.traces.spans import Span

FILE_NAME: Final = "waiting.sqlite"
BY_WIRE: Final = "service"
"""Stands in the place of a file's name."""
SCORES_WAIT_DAYS: Final = 7
_DAY: Final = 86_400
_HOUR: Final = 3600
_MOST_WAITS: Final = 30
"""An agent that is caught in a loop never stops sending spans."""
_PATIENCE_BY_WIRE: Final[dict[Ending, float]] = {"ended": 1, "perhaps": 10}
_PATIENCE_BY_FILE: Final[dict[Ending, float]] = {"ended": 0, "perhaps": 0}
_SCHEMA: Final = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA secure_delete = ON;
PRAGMA journal_size_limit = 0;
CREATE TABLE IF NOT EXISTS traces (
    rowid INTEGER PRIMARY KEY, id TEXT UNIQUE, origin TEXT, options TEXT, began INT,
    patience REAL, due REAL, expires REAL, revision INT DEFAULT 0, counted_spans INT DEFAULT 0);
CREATE INDEX IF NOT EXISTS traces_due ON traces (due) WHERE due NOT NULL;
CREATE INDEX IF NOT EXISTS traces_expiring ON traces (expires) WHERE due IS NULL;
CREATE TABLE IF NOT EXISTS spans (trace INT, ids BLOB, spans BLOB, tool_texts BLOB, UNIQUE (trace, ids));
CREATE TABLE IF NOT EXISTS responses (id TEXT PRIMARY KEY, trace TEXT, expires REAL);
CREATE INDEX IF NOT EXISTS responses_expiring ON responses (expires);
CREATE TABLE IF NOT EXISTS scores (
    id INTEGER PRIMARY KEY AUTOINCREMENT, origin TEXT, score BLOB, due REAL, awaits TEXT, response TEXT);
CREATE INDEX IF NOT EXISTS scores_awaiting ON scores (awaits);
CREATE INDEX IF NOT EXISTS scores_of_responses ON scores (response) WHERE response NOT NULL;
CREATE INDEX IF NOT EXISTS scores_expiring ON scores (due);
CREATE TABLE IF NOT EXISTS receipts (id INTEGER PRIMARY KEY AUTOINCREMENT, due REAL, lines BLOB);
"""
_ADD_TRACE: Final = """
INSERT INTO traces (id, origin, options, began, patience, due, expires)
VALUES (?1, ?2, ?3, ?4, ?5, ?6 + ?5, ?6)
ON CONFLICT (id) DO UPDATE SET
    origin = iif(?5 < patience OR due IS NULL, ?2, origin), options = iif(?3 = '', options, ?3),
    patience = min(patience, ?5), revision = revision + 1,
    due = iif(due AND EXISTS (SELECT * FROM spans WHERE trace = traces.rowid AND ids = ?7),
        due, min(?6 + min(patience, ?5), max(?6, expires + ?8)))
"""
"""Until a trace is counted, `expires` is when its first span came."""
_TRACES: Final = "SELECT rowid, id, origin, options, revision, counted_spans FROM traces"
_AMONG: Final = "IN (SELECT value FROM json_each(?))"

_encode = msgspec.msgpack.Encoder().encode
_decode_spans = msgspec.msgpack.Decoder(list[Span]).decode
_decode_score = msgspec.msgpack.Decoder(Score).decode


class Due(NamedTuple):
    row: int
    id: str
    origin: str
    options: str
    revision: int
    counted_spans: int
    """How many spans the lake's episode was made from. 0 unless they are all still here."""


class Sought(NamedTuple):
    row: int
    origin: str
    score: Score


class WaitingRoom:
    """For one thread at a time."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._failing_plainly():
            self._db = sqlite3.connect(path, timeout=20, isolation_level="IMMEDIATE", check_same_thread=False)
            self._db.executescript(_SCHEMA)

    def close(self) -> None:
        self._db.close()

    def put(
        self,
        spans: Iterable[Span],
        scores: Iterable[Score],
        now: float,
        *,
        wait: float = 0,
        origin: str = BY_WIRE,
        options: str = "",
    ) -> None:
        """A trace is due a moment after its root came, or else after `wait` without a new span."""
        patience = _PATIENCE_BY_WIRE if origin == BY_WIRE else _PATIENCE_BY_FILE
        by_trace: dict[str, list[Span]] = {}
        for span in spans:
            by_trace.setdefault(span.trace, []).append(span)
        expires = now + SCORES_WAIT_DAYS * _DAY
        traces, pieces, rootless, longest = [], [], [], max(_MOST_WAITS * wait, _HOUR)
        for name, some in by_trace.items():
            ids = sha256(" ".join(sorted(span.id for span in some)).encode()).digest()[:12]
            ending = ending_of(some)
            traces.append(
                (name, origin, options, some[0].start, patience.get(ending, wait), now, ids, longest)
            )
            rootless += [name] * (ending != "ended")
            pieces.append((ids, *_encoded(some), name))
        responses = [
            (span.response, name, expires)
            for name, some in by_trace.items()
            for span in some
            if span.response
        ]
        with self._writing() as db:
            db.executemany(_ADD_TRACE, traces)
            db.executemany("REPLACE INTO spans SELECT rowid, ?, ?, ? FROM traces WHERE id = ?", pieces)
            # Another service's spans look like a whole trace until they are seen with the rest.
            hurried = f"{_TRACES} WHERE id {_AMONG} AND revision AND patience < ?"
            found = self.spans_of([Due(*row) for row in self._rows(hurried, json.dumps(rootless), wait)])
            db.executemany(
                "UPDATE traces SET patience = ?1, due = min(?2 + ?1, max(?2, expires + ?3)) WHERE rowid = ?4",
                [(wait, now, longest, row) for row, whole in found.items() if ending_of(whole) == "open"],
            )
            db.executemany("INSERT OR REPLACE INTO responses VALUES (?, ?, ?)", responses)
            db.executemany(
                "INSERT INTO scores (origin, score, due) VALUES (?, ?, ?)",
                [(origin, _encode(score), now) for score in scores],
            )

    def put_receipts(self, lines: bytes, now: float) -> None:
        with self._writing() as db:
            db.execute("INSERT INTO receipts (lines, due) VALUES (?, ?)", [lines, now])

    def backlog(self, now: float) -> int:
        """How many traces, scores and posts of receipts a run would take now."""
        counts = self._rows(
            "SELECT (SELECT count(*) FROM traces WHERE due <= ?1),"
            " (SELECT count(*) FROM receipts WHERE due <= ?1),"
            " (SELECT count(*) FROM scores WHERE awaits IS NULL AND +due <= ?1)",
            now,
        )
        return int(sum(counts[0]))

    def due(self, now: float) -> list[Due]:
        found = f"{_TRACES} INDEXED BY traces_due WHERE due <= ? ORDER BY origin, options, began"
        return [Due(*row) for row in self._rows(found, now)]

    def among(self, ids: Collection[str]) -> list[Due]:
        return [Due(*row) for row in self._rows(f"{_TRACES} WHERE id {_AMONG}", json.dumps([*ids]))]

    def unfinished(self, origins: Collection[str], now: float) -> int:
        found = f"SELECT count(*) FROM traces WHERE due > ? AND NOT counted_spans AND origin {_AMONG}"
        return int(self._rows(found, now, json.dumps(list(origins)))[0][0])

    def spans_of(self, traces: Sequence[Due]) -> dict[int, list[Span]]:
        found: dict[int, list[Span]] = {each.row: [] for each in traces}
        query = f"SELECT trace, spans, tool_texts FROM spans WHERE trace {_AMONG} ORDER BY rowid"
        for row, encoded, texts in self._rows(query, json.dumps(list(found))):
            spans = _decode_spans(encoded)
            for index, arguments, result, error in msgspec.msgpack.decode(texts) if texts else ():
                spans[index].arguments, spans[index].result = arguments, result
                spans[index].error = error
            found[row] += spans
        return found

    def keep_for_late_spans(self, counts: Mapping[int, int], now: float) -> None:
        """For an hour, or for a day where the root has yet to come."""
        with self._writing() as db:
            db.executemany(
                "UPDATE traces SET counted_spans = ?, expires = ? + iif(patience > 1, ?, ?) WHERE rowid = ?",
                [(count, now, _DAY, _HOUR, row) for row, count in counts.items()],
            )

    def finish(self, traces: Sequence[Due], last_post: int, now: float) -> None:
        """What stays of a trace holds no text of a tool call, so that `erase` need not look here."""
        with self._writing() as db:
            db.execute("DELETE FROM receipts WHERE id <= ?", [last_post])
            db.executemany(
                "UPDATE traces SET due = NULL, options = '' WHERE rowid = ? AND revision = ?",
                [(each.row, each.revision) for each in traces],
            )
            db.execute(
                "UPDATE spans SET tool_texts = NULL WHERE tool_texts NOT NULL AND trace IN"
                f" (SELECT rowid FROM traces WHERE rowid {_AMONG} AND due IS NULL)",
                [json.dumps([each.row for each in traces])],
            )
            expired = "FROM traces WHERE due IS NULL AND expires <= ?"
            db.execute(f"DELETE FROM spans WHERE trace IN (SELECT rowid {expired})", [now])
            db.execute(f"DELETE {expired}", [now])
            db.execute("DELETE FROM responses WHERE expires <= ?", [now])
            db.execute(
                "DELETE FROM scores WHERE +awaits NOT NULL AND due <= ?", [now - SCORES_WAIT_DAYS * _DAY]
            )
        if traces or last_post:
            self._rows("PRAGMA wal_checkpoint(TRUNCATE)")

    def scores(self, arrived: Collection[str]) -> list[Sought]:
        """Those that are new, or that wait for one of these episodes or for a response that has come."""
        rows = self._rows(
            f"SELECT id, origin, score FROM scores WHERE awaits IS NULL OR awaits {_AMONG} UNION"
            " SELECT id, origin, score FROM scores WHERE response NOT NULL"
            " AND EXISTS (SELECT * FROM responses WHERE responses.id = scores.response) ORDER BY id",
            json.dumps([*arrived]),
        )
        return [Sought(row, origin, _decode_score(score)) for row, origin, score in rows]

    def sought_through(self) -> int | None:
        """Up to this batch, the lake lacks the episodes that scores wait for. None where none waits."""
        if self._rows("SELECT 1 FROM scores WHERE awaits NOT NULL LIMIT 1"):
            return int(self._rows("PRAGMA user_version")[0][0])
        return None

    def traces_of(self, responses: Collection[str]) -> dict[str, str]:
        return dict(
            self._rows(f"SELECT id, trace FROM responses WHERE id {_AMONG}", json.dumps([*responses]))
        )

    def finish_scores(
        self, joined: Iterable[int], strays: Iterable[tuple[str, str | None, int]], through_batch: int
    ) -> None:
        """A stray is the episode and the response that it waits for, and its row."""
        with self._writing() as db:
            db.executemany("DELETE FROM scores WHERE id = ?", [(row,) for row in joined])
            db.executemany("UPDATE scores SET awaits = ?, response = ? WHERE id = ?", strays)
            db.execute(f"PRAGMA user_version = {through_batch:d}")

    def receipts(self) -> Iterator[tuple[int, bytes]]:
        for (row,) in self._rows("SELECT id FROM receipts ORDER BY id"):
            yield row, self._rows("SELECT lines FROM receipts WHERE id = ?", row)[0][0]

    def _rows(self, query: str, *values: object) -> list[Any]:
        with self._failing_plainly():
            return self._db.execute(query, values).fetchall()

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._failing_plainly(), self._db:
            yield self._db

    @contextmanager
    def _failing_plainly(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise LakeError(
                f"{self._path}: {error}.\nIt must lie on a local disk that has room. If it is damaged, "
                "move it away and send again what the lake lacks."
            ) from error


def _encoded(spans: list[Span]) -> tuple[bytes, bytes | None]:
    texts = [
        (index, span.arguments, span.result, span.error)
        for index, span in enumerate(spans)
        if span.role == "tool" or span.error
    ]
    bare = (
        [msgspec.structs.replace(span, arguments=None, result=None, error="") for span in spans]
        if texts
        else spans
    )
    return _encode(bare), _encode(texts) if texts else None
