"""A table's rows without their secrets."""

from functools import partial
from typing import Any, Final

import polars as pl

from glassmind_platform.redaction.redactor import REDACTED, Redactor

_SAID: Final = ("value", "text", "reason")


def shown_rows(rows: pl.LazyFrame, redactor: Redactor) -> pl.LazyFrame:
    """Lazy, so that a column which nobody asks for costs nothing."""
    return rows.with_columns(
        pl.col(name).map_batches(partial(_shown_column, redactor=redactor), dtype, is_elementwise=True)
        for name, dtype in rows.collect_schema().items()
        if holds_text(dtype)
    )


def shown_statements(statements: pl.LazyFrame, redactor: Redactor) -> pl.LazyFrame:
    """What is said of a secret field is a secret, and only the row's `field` tells."""

    def is_secret(rows: pl.Series) -> pl.Series:
        found = (
            any(redactor.hides(step, value.strip('"')) for step in field.replace("/", ".").split("."))
            for field, value in rows.struct.unnest().fill_null("").iter_rows()
        )
        return pl.Series(found, dtype=pl.Boolean)

    hidden = pl.struct("field", "value").map_batches(is_secret, pl.Boolean, is_elementwise=True)
    return statements.with_columns(
        pl.when(hidden & pl.col(name).is_not_null())
        .then(pl.lit(f'"{REDACTED}"' if name == "value" else REDACTED))
        .otherwise(name)
        .alias(name)
        for name in _SAID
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
