"""Receipts as columns: the form in which the lake keeps them and the rules read them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, Final

import polars as pl
from msgspec.structs import astuple

from glassmind_platform.receipts.links import LINK_NAMES
from glassmind_platform.receipts.parsing import parse_lines
from glassmind_platform.receipts.receipt import MAX_LINE_BYTES
from glassmind_platform.receipts.signing import signature_holds

TIME: Final = pl.Datetime("us", "UTC")
SESSION_KEY: Final = ["agent", "session"]
EPISODE_KEY: Final = [*SESSION_KEY, "episode"]
TURN_KEY: Final = [*EPISODE_KEY, "turn"]

RECEIPT_COLUMNS: Final[dict[str, Any]] = {
    "receipt_sha256": pl.String,
    "agent": pl.String,
    "session": pl.String,
    "source": pl.String,
    "seq": pl.Int64,
    "prev": pl.String,
    "kind": pl.String,
    "episode": pl.String,
    "turn": pl.Int64,
    "at": TIME,
    "canonical": pl.String,
    "cites_sha256": pl.String,
    "choice_sha256": pl.String,
    "optional_fields": pl.Int32,
    "program_decision": pl.String,
    "option_id": pl.String,
    "nonce_sha256": pl.String,
    "runtime_accepted": pl.Boolean,
    "action_altered": pl.Boolean,
    "sig_key": pl.String,
    "sig_ed25519": pl.String,
    "sig_valid": pl.Boolean,
}
SIGNATURE_COLUMNS: Final = ["sig_key", "sig_ed25519", "sig_valid"]

LINES_AT_A_TIME: Final = 256
"""Few enough for their objects to stay in the processor's cache."""

_EPOCH: Final = datetime(1970, 1, 1, tzinfo=UTC)
# An offset can push a time past the years that Python can hold.
_EARLIEST, _LATEST = (datetime(year, 1, 2, tzinfo=UTC).timestamp() for year in (1, 9999))


class ReceiptRows:
    """Gathers lines column by column, which keeps most loops out of Python."""

    def __init__(self) -> None:
        self._columns: dict[str, list[Any]] = defaultdict(list)

    def add(self, lines: Sequence[bytes], most_bytes: int = MAX_LINE_BYTES) -> None:
        """If one of them is no receipt, adds none and raises `InvalidReceiptError`."""
        parsed, columns = parse_lines(lines, most_bytes), self._columns
        envelopes = parsed.envelopes
        columns["receipt_sha256"] += parsed.ids
        columns["canonical"] += parsed.texts
        columns["kind"] += parsed.kinds
        columns["agent"] += [each.agent for each in envelopes]
        columns["session"] += [each.session for each in envelopes]
        columns["source"] += [each.source for each in envelopes]
        columns["seq"] += [each.seq for each in envelopes]
        columns["prev"] += [each.prev for each in envelopes]
        for name in ("episode", "turn"):
            columns[name] += [getattr(each, name, None) for each in envelopes]
        columns["at"] += [each.at and (each.at - _EPOCH).total_seconds() for each in envelopes]
        for name, values in zip(LINK_NAMES, zip(*map(astuple, parsed.links), strict=True), strict=False):
            columns[name] += values
        signatures = parsed.signatures
        if not any(signatures):
            for name in SIGNATURE_COLUMNS:
                columns[name] += signatures
            return
        columns["sig_key"] += [each and each.key for each in signatures]
        columns["sig_ed25519"] += [each and each.ed25519 for each in signatures]
        columns["sig_valid"] += [
            each and signature_holds(receipt_id, each)
            for receipt_id, each in zip(parsed.ids, signatures, strict=True)
        ]

    def frame(self) -> pl.DataFrame:
        given = RECEIPT_COLUMNS | {"at": pl.Float64, "canonical": pl.Binary}
        rows = pl.DataFrame([_series(name, self._columns[name], dtype) for name, dtype in given.items()])
        microseconds = (pl.col("at").clip(_EARLIEST, _LATEST) * 1e6).round().cast(pl.Int64)
        return rows.with_columns(microseconds.cast(TIME), pl.col("canonical").cast(pl.String))


def _series(name: str, values: list[Any], dtype: Any) -> pl.Series:
    """Many columns hold one value all through, which is quicker to repeat than to convert."""
    if values and values[0] == values[-1] and values.count(values[0]) == len(values):
        return pl.Series(name, values[:1], dtype).new_from_index(0, len(values))
    return pl.Series(name, values, dtype)


def rows_of_lines(lines: Sequence[bytes], most_bytes: int = MAX_LINE_BYTES) -> pl.DataFrame:
    """A row for each line. Raises `InvalidReceiptError`."""
    rows = ReceiptRows()
    for start in range(0, len(lines), LINES_AT_A_TIME):
        rows.add(lines[start : start + LINES_AT_A_TIME], most_bytes)
    return rows.frame()


def frame_of_lines(lines: Iterable[bytes]) -> pl.DataFrame:
    """The distinct receipts on these lines, each of which must be valid."""
    return rows_of_lines(list(lines)).unique(["receipt_sha256", *SIGNATURE_COLUMNS], maintain_order=True)
