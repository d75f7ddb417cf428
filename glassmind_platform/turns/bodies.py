"""Reading the bodies that ingest leaves untyped, which may hold anything."""

from typing import Any

import polars as pl

from glassmind_platform.receipts.canonical import load_canonical
from glassmind_platform.rows import TURN_KEY

Body = dict[str, Any]


def body_of(canonical: str | None) -> Body | None:
    """None for a receipt that did not come, or was erased."""
    return None if canonical is None else load_canonical(canonical)["body"]


def with_texts(packets: pl.DataFrame, texts: pl.DataFrame, *kinds: str) -> pl.DataFrame:
    """Sort by turn, and add a column for each kind, with the canonical text of that receipt of the turn."""
    for kind in kinds:
        text = texts.select(pl.col("receipt_sha256").alias(f"{kind}_sha256"), pl.col("canonical").alias(kind))
        packets = packets.join(text, on=f"{kind}_sha256", how="left")
    return packets.sort(TURN_KEY)


def object_of(text: str | None) -> Body:
    """A session's `tags`, `conditions` or `modes`, from its column."""
    return {} if text is None else dict(load_canonical(text))
