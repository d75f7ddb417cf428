"""Showing what an agent said without the secrets in it."""

import polars as pl

from glassmind_platform.redaction.redactor import REDACTED, Redactor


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
        for name in ("value", "text", "reason")
    )
