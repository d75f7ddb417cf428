"""A table's rows without their secrets."""

from functools import partial
from typing import Any

import polars as pl

from glassmind_platform.redaction.redactor import Redactor


def shown_rows(rows: pl.LazyFrame, redactor: Redactor) -> pl.LazyFrame:
    """Lazy, so that a column which nobody asks for costs nothing."""
    return rows.with_columns(
        pl.col(name).map_batches(partial(_shown_column, redactor=redactor), dtype, is_elementwise=True)
        for name, dtype in rows.collect_schema().items()
        if holds_text(dtype)
    )


def holds_text(dtype: Any) -> bool:
    if isinstance(dtype, pl.Struct):
        return any(holds_text(field.dtype) for field in dtype.fields)
    return holds_text(dtype.inner) if isinstance(dtype, pl.List) else bool(dtype == pl.String)


def _shown_column(column: pl.Series, redactor: Redactor) -> pl.Series:
    if column.dtype != pl.String:
        return pl.Series(column.name, [redactor.data(cell) for cell in column.to_list()], column.dtype)
    texts = column.drop_nulls().unique()
    # Most cells of a large table are digests, and no rule hides a bare one.
    texts = texts.filter(~texts.str.contains("^[0-9a-f]{64}$"))
    changed = {
        text: hidden
        for text in texts
        if not redactor.is_proof(column.name, text) and (hidden := redactor.json_text(text)) != text
    }
    return column.replace(changed) if changed else column
