"""One batch of lines becomes one file of the `receipts` table. This is the part that workers run."""

import codecs
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from io import BytesIO
from itertools import compress
from typing import Final

import polars as pl

from glassmind_platform.audit.events import EvidenceAdmitted, LateSignature, Refusal
from glassmind_platform.ingest.admission import admission_of
from glassmind_platform.lake.parts import Part, write_part
from glassmind_platform.lake.schema import RECEIPTS
from glassmind_platform.lake.store import Store
from glassmind_platform.receipts.canonical import sha256_hex
from glassmind_platform.receipts.parsing import InvalidReceiptError, parse_receipt
from glassmind_platform.redaction.redactor import Redactor
from glassmind_platform.rows import LINES_AT_A_TIME, SESSION_KEY, SIGNATURE_COLUMNS, TIME, ReceiptRows
from glassmind_platform.views.blanking import blanked

BATCH_BYTES: Final = 11 * 1024 * 1024
MAX_LISTED_REFUSALS: Final = 10_000
"""For one file in one run. Further bad lines are counted, so that a wrong file cannot swamp the log."""

_EXCERPT_CHARACTERS: Final = 120
SIGNED_COLUMNS: Final = [*SESSION_KEY, "receipt_sha256", *SIGNATURE_COLUMNS]


@dataclass(frozen=True)
class Piece:
    """Consecutive lines of one file."""

    file: str
    first_line: int
    text: bytes
    line_ends: int


@dataclass(frozen=True)
class Batch:
    store: Store
    number: int
    arrived_at: datetime
    pieces: list[Piece]
    redactor: Redactor
    erased: frozenset[str] = frozenset()
    """Repeats of these are dropped later. Their text must not reach the disk even until then."""


@dataclass(frozen=True)
class Written:
    """A batch's receipts in a file that no commit names yet."""

    part: Part
    admission: EvidenceAdmitted
    seq_ranges: list[tuple[str, str, int, int]]
    """For each session, its lowest and highest `seq` here. A repeat can only lie between them."""


@dataclass
class Parsed:
    written: Written | None = None
    lines: int = 0
    repeated: int = 0
    refused: Counter[str] = field(default_factory=Counter)
    """Counts by file."""
    refusals: list[Refusal] = field(default_factory=list)
    late_signatures: list[LateSignature] = field(default_factory=list)


def in_batches(pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
    batch, size = [], 0
    for piece in pieces:
        batch.append(piece)
        size += len(piece.text)
        if size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def parse_batch(batch: Batch) -> Parsed:
    parsed, redactor = Parsed(), batch.redactor
    frames = [_parse_piece(piece, parsed, redactor) for piece in batch.pieces]
    copies = pl.concat(frames, rechunk=True).with_columns(
        batch=pl.lit(batch.number, pl.Int64), arrived_at=pl.lit(batch.arrived_at, TIME)
    )
    is_first = copies["receipt_sha256"].is_first_distinct()
    receipts = copies if is_first.all() else copies.filter(is_first)
    parsed.repeated = copies.height - receipts.height
    parsed.late_signatures = new_signatures(copies.filter(~is_first), receipts)
    parsed.written = write_receipts(batch.store, blanked(receipts, batch.erased))
    return parsed


def write_receipts(store: Store, receipts: pl.DataFrame) -> Written | None:
    if receipts.is_empty():
        return None
    ranges = receipts.group_by(SESSION_KEY).agg(lowest=pl.col("seq").min(), highest=pl.col("seq").max())
    return Written(write_part(store, RECEIPTS, receipts), admission_of(receipts), ranges.rows())


def new_signatures(repeats: pl.DataFrame, kept: pl.DataFrame) -> list[LateSignature]:
    """A repeat adds no receipt, but its signature counts if the copy that is kept lacks it."""
    signed = repeats.select(SIGNED_COLUMNS).drop_nulls("sig_key")
    if signed.is_empty():
        return []
    new = signed.join(kept, on=["receipt_sha256", "sig_key", "sig_ed25519"], how="anti").unique(
        maintain_order=True
    )
    return [LateSignature(**row) for row in new.iter_rows(named=True)]


def _parse_piece(piece: Piece, parsed: Parsed, redactor: Redactor) -> pl.DataFrame:
    lines = _lines_of(piece.text)
    places = list(compress(range(len(lines)), lines))
    filled = list(filter(None, lines))
    parsed.lines += len(filled)
    rows, taken = ReceiptRows(), []
    for start in range(0, len(filled), LINES_AT_A_TIME):
        some = places[start : start + LINES_AT_A_TIME]
        try:
            rows.add(filled[start : start + LINES_AT_A_TIME])
        except InvalidReceiptError:
            some = [index for index in some if _is_receipt(piece, index, lines[index], parsed, redactor)]
            rows.add([lines[index] for index in some])
        taken += some
    numbers = pl.Series(taken, dtype=pl.Int64) + piece.first_line
    return rows.frame().with_columns(file=pl.lit(piece.file), line=numbers)


def _lines_of(text: bytes) -> list[bytes]:
    lines: Iterable[bytes] = BytesIO(text)  # It finds line ends several times as fast as `split`.
    if not text.isascii():  # Files that were joined end to end have a byte order mark on later lines too.
        lines = (line.removeprefix(codecs.BOM_UTF8) for line in lines)
    return [line.strip(b" \t\r\n") for line in lines]


def _is_receipt(piece: Piece, index: int, line: bytes, parsed: Parsed, redactor: Redactor) -> bool:
    """Notes the refusal of a line that is none."""
    is_listed = parsed.refused[piece.file] < MAX_LISTED_REFUSALS
    # Finding the cause is slow, and a wrong file may have millions of lines.
    if is_listed or line.startswith(b"{"):
        try:
            parse_receipt(line)
        except InvalidReceiptError as error:
            if is_listed:
                parsed.refusals.append(
                    _refusal(piece.file, piece.first_line + index, line, str(error), redactor)
                )
        else:
            return True
    parsed.refused[piece.file] += 1
    return False


def _refusal(file: str, number: int, line: bytes, reason: str, redactor: Redactor) -> Refusal:
    # Redact well past the cut, so that no secret survives by being cut in two.
    excerpt = redactor.text(line[:8192].decode(errors="replace"))[:_EXCERPT_CHARACTERS]
    reason = redactor.text(reason).encode(errors="backslashreplace").decode()
    return Refusal(file, number, reason, sha256_hex(line), excerpt)
