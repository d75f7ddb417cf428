"""Proving `receipts`: each row follows from its text, and each batch is the one that the log admitted."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Final, TypeVar

import polars as pl

from glassmind_platform.audit import events as ev
from glassmind_platform.audit.state import State
from glassmind_platform.ingest.admission import ADMISSION_COLUMNS, admission_of
from glassmind_platform.ingest.intake import LAST_BATCH
from glassmind_platform.lake.schema import RECEIPTS
from glassmind_platform.receipts.canonical import load_canonical, may_hold_large_float
from glassmind_platform.receipts.parsing import InvalidReceiptError, parse_lines
from glassmind_platform.receipts.receipt import MAX_CANONICAL_BYTES, Signature
from glassmind_platform.receipts.signing import signature_holds
from glassmind_platform.rows import SIGNATURE_COLUMNS, rows_of_lines
from glassmind_platform.verify.failures import ProofError
from glassmind_platform.verify.outside import Files, Survey, wrong
from glassmind_platform.views.blanking import LINK_COLUMNS, is_among, link_digests
from glassmind_platform.workspace import Workspace

Item = TypeVar("Item")
ROWS_PER_TASK: Final = 50_000
_NEVER_NULL: Final = ["receipt_sha256", "agent", "session", "kind", "file", "line", "batch", "arrived_at"]


@dataclass(frozen=True)
class _RowsTask:
    slices: list[tuple[Files, int]]
    erased: Mapping[str, str]
    must_be_blank: frozenset[str]


def prove_receipts(workspace: Workspace, receipts: Survey, state: State) -> int:
    """Returns how many rows wait to be admitted, as a run that died between two commits leaves them."""
    files_by_batch: dict[int, set[str]] = {}
    done = 0
    for count, places in workspace.workers.map(_prove_rows, _row_tasks(receipts, state)):
        for batch, name in places:
            files_by_batch.setdefault(batch, set()).add(name)
        done += count
        workspace.watcher.progress("Hashing receipts", done, receipts.table.row_count)
    admissions = {event.batch: event for event in state.events_of(ev.EvidenceAdmitted)}
    waiting = range(state.last_batch + 1, (receipts.table.mark(LAST_BATCH) or 0) + 1)
    for batch in sorted(files_by_batch.keys() - admissions.keys()):
        if batch not in waiting:
            raise wrong(RECEIPTS, f"it has rows of batch {batch}, which the audit log never admitted")
    sized = ((event, sum(each.receipts for each in event.sessions)) for event in admissions.values())
    tasks = (
        [(receipts.files(files_by_batch.get(event.batch, ())), event) for event in group]
        for group in _in_groups(sized, 4 * ROWS_PER_TASK)
    )
    admitted = sum(workspace.workers.map(_prove_batches, tasks))
    for signature in state.late_signatures:
        if signature.sig_valid != holds(signature.receipt_sha256, signature.sig_key, signature.sig_ed25519):
            raise ProofError("audit_events", f"it misjudges a signature on {signature.receipt_sha256}")
    return receipts.table.row_count - admitted


def rows_of_texts(texts: Iterable[str]) -> pl.DataFrame:
    """Raises `InvalidReceiptError`."""
    return rows_of_lines([_as_line(text) for text in texts], MAX_CANONICAL_BYTES)


def holds(receipt_id: str, key: str | None, ed25519: str | None) -> bool | None:
    """What `sig_valid` must say."""
    if key is None and ed25519 is None:
        return None
    return signature_holds(receipt_id, Signature(key or "", ed25519 or ""))


def _as_line(text: str) -> bytes:
    """RFC 8785 spells 1e20 as an integer too large for a line, so it is spelt as a float again."""
    line = text.encode()
    if may_hold_large_float(line) and not _is_receipt(line):
        with suppress(ValueError, OverflowError, RecursionError):
            return json.dumps(load_canonical(text), ensure_ascii=False, separators=(",", ":")).encode()
    return line


def _is_receipt(line: bytes) -> bool:
    try:
        parse_lines([line], MAX_CANONICAL_BYTES)
    except InvalidReceiptError:
        return False
    return True


def _row_tasks(receipts: Survey, state: State) -> Iterator[_RowsTask]:
    blank: set[str] = set()
    decided: set[str] = set()
    for entry in state.entries:
        if isinstance(entry.event, ev.ReceiptsErased):
            decided |= entry.event.receipts.keys()
        elif isinstance(entry.event, ev.ErasuresCompleted):
            blank |= decided
    slices = (
        ((receipts.files([part.name]), offset), min(ROWS_PER_TASK, part.rows - offset))
        for part in receipts.table.parts.values()
        for offset in range(0, part.rows, ROWS_PER_TASK)
    )
    return (_RowsTask(group, state.erased, frozenset(blank)) for group in _in_groups(slices, ROWS_PER_TASK))


def _prove_rows(task: _RowsTask) -> tuple[int, list[tuple[int, str]]]:
    count, places = 0, []
    for file, offset in task.slices:
        rows = file.read_slice(offset, ROWS_PER_TASK)
        for name in _NEVER_NULL:
            _refuse_any(rows.filter(pl.col(name).is_null()), f"has no {name}")
        _prove_texts(rows.drop_nulls("canonical"))
        _prove_erased(rows, task)
        signed = rows.filter(pl.any_horizontal(pl.col(SIGNATURE_COLUMNS).is_not_null()))
        for receipt_id, key, ed25519, is_valid in signed.select("receipt_sha256", *SIGNATURE_COLUMNS).rows():
            if is_valid != holds(receipt_id, key, ed25519):
                raise wrong(RECEIPTS, f"receipt {receipt_id} has a wrong signature or sig_valid")
        count += rows.height
        places += [(batch, file.names[0]) for batch in rows["batch"].unique()]
    return count, places


def _prove_texts(rows: pl.DataFrame) -> None:
    try:
        right = rows_of_texts(rows["canonical"])
    except InvalidReceiptError:
        pairs = rows.select("receipt_sha256", "canonical").iter_rows()
        bad = next(receipt_id for receipt_id, text in pairs if not _is_receipt(_as_line(text)))
        raise wrong(RECEIPTS, f"the text of receipt {bad[:64]} is not a receipt") from None
    for name in ("receipt_sha256", "canonical"):
        _refuse_any(rows.filter(rows[name].ne_missing(right[name])), "is not the digest of its text")
    for name in LINK_COLUMNS:
        _refuse_any(rows.filter(rows[name].ne_missing(right[name])), f"has another {name} than its text says")


def _prove_erased(rows: pl.DataFrame, task: _RowsTask) -> None:
    is_blank = pl.col("canonical").is_null()
    _refuse_any(rows.filter(is_blank & ~is_among(task.erased)), "has lost its text, and no erasure is logged")
    _refuse_any(rows.filter(~is_blank & is_among(task.must_be_blank)), "was erased, and has its text back")
    for receipt_id, links in link_digests(rows.filter(is_blank)).items():
        if links != task.erased[receipt_id]:
            raise wrong(RECEIPTS, f"the erased receipt {receipt_id} has other links than were logged")


def _refuse_any(rows: pl.DataFrame, cause: str) -> None:
    if not rows.is_empty():
        raise wrong(RECEIPTS, f"receipt {str(rows['receipt_sha256'][0])[:64]} {cause}")


def _in_groups(sized: Iterable[tuple[Item, int]], enough: int) -> Iterator[list[Item]]:
    group, total = [], 0
    for item, size in sized:
        group.append(item)
        total += size
        if total >= enough:
            yield group
            group, total = [], 0
    if group:
        yield group


def _prove_batches(task: Sequence[tuple[Files, ev.EvidenceAdmitted]]) -> int:
    names = tuple(sorted({name for files, _ in task for name in files.names}))
    is_wanted = pl.col("batch").is_in([event.batch for _, event in task])
    rows = Files(task[0][0].store, RECEIPTS, names).read(ADMISSION_COLUMNS, is_wanted)
    batches = rows.partition_by("batch", as_dict=True)
    for _, event in task:
        batch = batches.get((event.batch,), rows.clear())
        if cause := _difference(batch, event):
            raise wrong(RECEIPTS, f"batch {event.batch} {cause}")
    return rows.height


def _difference(batch: pl.DataFrame, event: ev.EvidenceAdmitted) -> str | None:
    admitted = sum(each.receipts for each in event.sessions)
    if batch.height != admitted or not admitted:
        return f"has {batch.height:,} receipts, and the audit log admitted {admitted:,}"
    found = admission_of(batch)
    if found.merkle_root != event.merkle_root:
        return "holds other receipts than the audit log admitted"
    if batch["arrived_at"].n_unique() > 1 or found.arrived_at != event.arrived_at:
        return "has another arrived_at than the audit log says"
    if found.delivery_sha256 != event.delivery_sha256:
        return "has a receipt with another file, line or signature than the audit log admitted"
    return None if found == event else "has other sessions than the audit log admitted"
