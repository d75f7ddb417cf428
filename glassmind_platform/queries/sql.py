"""SQL over the lake's tables, in Polars' dialect. A query can change nothing, and shows no secret."""

import re

import polars as pl

from glassmind_platform.errors import UsageError
from glassmind_platform.queries.shown_rows import holds_text, shown_rows
from glassmind_platform.views.catalog import all_tables, session_views
from glassmind_platform.workspace import Workspace

_TIMES = pl.selectors.datetime()
_TEXT_LITERAL = re.compile(r"'[^']*'")
_MAY_CUT_TEXT = re.compile(
    r"->|#>|\|\||::|\b(?!(?:count|sum|avg|min|max|round|abs|select|from|join|using|on|where|having|in|and|or"
    r"|not|as|over|exists|by)\b)\w+\s*\(",
    re.IGNORECASE,
)


def run_query(workspace: Workspace, sql: str) -> pl.DataFrame:
    words = set(re.findall(r"\w+", sql.lower()))
    # Polars would run these on its own copy in memory, and the user would think that the lake had changed.
    if re.match(r"\s*(insert|update|delete|drop|create|truncate|alter|merge)\b", sql, re.IGNORECASE):
        raise UsageError("The query would change a table, and `query` only reads.\nWrite a SELECT.")
    frames = {
        name: workspace.table(spec).scan() if name in words else spec.empty().lazy()
        for name, spec in all_tables().items()
    }
    # Polars' TIMESTAMP has no zone, and cannot be compared with a column that has one. All times are UTC.
    if words & {"timestamp", "datetime"}:
        frames = {name: rows.with_columns(_TIMES.dt.replace_time_zone(None)) for name, rows in frames.items()}
    redactor = workspace.redactor.outbound
    try:
        for view in session_views():
            if view.without_secrets:
                frames[view.table.name] = view.without_secrets(frames[view.table.name], redactor)
        plan = pl.SQLContext(frames).execute(sql)
        # A search must see the stored text, to find what to erase. But a piece cut out of a cell has lost
        # the name or the prefix that gave it away, so a query that may cut reads redacted tables.
        if _MAY_CUT_TEXT.search(_TEXT_LITERAL.sub("", sql)) and any(
            map(holds_text, plan.collect_schema().dtypes())
        ):
            plan = pl.SQLContext({name: shown_rows(rows, redactor) for name, rows in frames.items()}).execute(
                sql
            )
        result: pl.DataFrame = plan.with_columns(_TIMES.dt.replace_time_zone("UTC")).collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        if outage := workspace.store.as_outage(error):
            raise outage from None
        cause = str(error).split("\n\nResolved plan")[0].strip()[:600]
        if re.search(r"\bdate\s*\(", sql, re.IGNORECASE):
            cause += "\nDATE() reads text. For the day of a time, write CAST(at AS DATE)."
        raise UsageError(f"The query failed: {cause}\nThe tables are: {', '.join(all_tables())}.") from None
    return result
