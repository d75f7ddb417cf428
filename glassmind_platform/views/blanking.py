"""Taking the text out of the rows of erased receipts, and vouching for the columns that stay."""

from collections.abc import Collection
from typing import Any, Final

import polars as pl

from glassmind_platform.audit.state import State
from glassmind_platform.lake.parts import read_parts
from glassmind_platform.lake.schema import RECEIPTS
from glassmind_platform.lake.table import Table
from glassmind_platform.receipts.canonical import digest
from glassmind_platform.rows import RECEIPT_COLUMNS, SIGNATURE_COLUMNS

LINK_COLUMNS: Final = [name for name in RECEIPT_COLUMNS if name not in ("canonical", *SIGNATURE_COLUMNS)]
"""Those that follow from a receipt's text."""


def blanked(receipts: pl.DataFrame, erased: Collection[str]) -> pl.DataFrame:
    if not erased:
        return receipts
    return receipts.with_columns(pl.when(~is_among(erased)).then("canonical"))


def is_among(receipt_ids: Collection[str]) -> pl.Expr:
    return pl.col("receipt_sha256").is_in(pl.Series(list(receipt_ids), dtype=pl.String).implode())


def links_of_rows(receipts: pl.DataFrame) -> list[dict[str, Any]]:
    """The link columns as JSON. Time is in microseconds, as text, since it may not fit a double."""
    return receipts.select(LINK_COLUMNS).with_columns(pl.col("at").cast(pl.Int64).cast(pl.String)).to_dicts()


def link_digests(receipts: pl.DataFrame) -> dict[str, str]:
    return {row["receipt_sha256"]: digest(row) for row in links_of_rows(receipts)}


def blank_erased(receipts: Table, state: State) -> None:
    """Rewrite, in one commit, the files that still hold the text of a receipt that the log says is erased."""
    if not state.is_erasing:
        return
    store, holds_text = receipts.store, is_among(state.erased) & pl.col("canonical").is_not_null()
    outdated = [
        name
        for name in sorted({name for names in receipts.locate(state.erasures).values() for name in names})
        if not read_parts(store, RECEIPTS, [name], ["receipt_sha256"], holds_text).is_empty()
    ]
    if outdated:
        rewritten = (blanked(read_parts(store, RECEIPTS, [name]), state.erased) for name in outdated)
        receipts.replace_parts(outdated, [part for rows in rewritten for part in receipts.write(rows)])
