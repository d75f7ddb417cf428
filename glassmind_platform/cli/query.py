"""`glassmind query`."""

from typing import Annotated, Any

import typer

from glassmind_platform.cli.options import Home, Json, open_workspace
from glassmind_platform.cli.output import note, print_redacted_json, table

_ROWS_SHOWN = 200


def query(
    sql: Annotated[str, typer.Argument(help="A SELECT, or SHOW TABLES.")],
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Run SQL over the lake's tables."""
    from glassmind_platform.queries.shown_rows import shown_rows
    from glassmind_platform.queries.sql import run_query
    from glassmind_platform.text import plural

    workspace = open_workspace(home)
    result = run_query(workspace, sql)
    wanted = result if as_json else result.head(_ROWS_SHOWN)
    rows = shown_rows(wanted.lazy(), workspace.redactor.outbound).collect()
    if as_json:
        print_redacted_json({"columns": rows.columns, "rows": rows.to_dicts()})
        return
    table(result.columns, ([_cell(value) for value in row] for row in rows.iter_rows()))
    cut = f"; the first {_ROWS_SHOWN} are shown, and --json gives all" if result.height > _ROWS_SHOWN else ""
    note(f"{plural(result.height, 'row')}{cut}.")


def _cell(value: Any) -> str | tuple[str, str]:
    if value is None:
        return "null", "dim"
    return f"[{', '.join(map(str, value))}]" if isinstance(value, list) else str(value)[:2000]
