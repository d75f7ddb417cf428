"""SQL over the lake's tables, in Polars' dialect. A query can change nothing."""

import re

import polars as pl

from glassmind_platform.errors import UsageError
from glassmind_platform.pipeline.views.catalog import TABLES
from glassmind_platform.pipeline.workspace import Workspace


def run_query(workspace: Workspace, sql: str) -> pl.DataFrame:
    words = set(re.findall(r"\w+", sql.lower()))
    # Polars would run these on its own copy in memory, and the user would think that the lake had changed.
    if re.match(r"\s*(insert|update|delete|drop|create|truncate|alter|merge)\b", sql, re.IGNORECASE):
        raise UsageError("The query would change a table, and `query` only reads.\nWrite a SELECT.")
    frames = {
        name: workspace.table(spec).scan() if name in words else spec.empty().lazy()
        for name, spec in TABLES.items()
    }
    try:
        result: pl.DataFrame = pl.SQLContext(frames).execute(sql).collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        if outage := workspace.store.as_outage(error):
            raise outage from None
        cause = str(error).split("\n\nResolved plan")[0].strip()[:600]
        raise UsageError(f"The query failed: {cause}\nThe tables are: {', '.join(TABLES)}.") from None
    return result
