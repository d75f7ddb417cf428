"""What all table assets share: what one row is, what its columns mean and come from, and counts."""

from collections.abc import Callable, Sequence
from typing import Any

import dagster as dg

from glassmind_platform.assets.columns import describe_column, type_name
from glassmind_platform.assets.lineage import sources_of
from glassmind_platform.lake.schema import TableSpec
from glassmind_platform.orchestration.resource import RunParam
from glassmind_platform.redaction.showing import errors_shown
from glassmind_platform.views.catalog import LOG_VIEWS, SESSION_VIEWS
from glassmind_platform.views.decisions import LogView
from glassmind_platform.views.inputs import SessionView
from glassmind_platform.views.refresh import refresh


def table_asset(
    table: TableSpec, group: str, deps: Sequence[TableSpec] = (), *, runs_last: bool = False
) -> Callable[[Callable[..., Any]], dg.AssetsDefinition]:
    """`dg.asset` for a table of the lake. Dagster stores the errors that it raises."""
    declare = dg.asset(
        name=table.name,
        description=table.row,
        group_name=group,
        kinds={"deltalake"},
        deps=[each.name for each in deps],
        metadata={"dagster/column_schema": _schema_of(table)},
        op_tags={"dagster/priority": "-1"} if runs_last else None,
    )
    return lambda work: declare(errors_shown()(work))


def refreshed(run: RunParam, view: SessionView | LogView, **metadata: Any) -> dg.MaterializeResult[None]:
    counts = refresh(run.workspace, view)
    lineage = {
        column: [dg.TableColumnDep(dg.AssetKey(table), name) for table, name in sources]
        for column, sources in sources_of(view).items()
    }
    return dg.MaterializeResult(
        metadata={
            "dagster/row_count": counts.rows_in_table,
            "rows written": counts.rows_written,
            "dagster/column_lineage": dg.TableColumnLineage(lineage),
            **metadata,
        }
    )


def view_asset(
    view: SessionView | LogView, group: str, deps: Sequence[TableSpec] | None = None
) -> dg.AssetsDefinition:
    """An asset that does nothing but bring a view up to date."""
    if deps is None and isinstance(view, SessionView):
        deps = _nearest_inputs(view)

    @table_asset(view.table, group, deps or ())
    def refresh_view(run: RunParam) -> dg.MaterializeResult[None]:
        return refreshed(run, view)

    return refresh_view


def _schema_of(table: TableSpec) -> dg.TableSchema:
    """Only Dagster's hosted UI draws column lineage, so the descriptions say it too."""
    views: list[SessionView | LogView] = [*SESSION_VIEWS, *LOG_VIEWS]
    lineage = next((sources_of(view) for view in views if view.table is table), {})
    columns = []
    for name, dtype in table.columns.items():
        sources = ", ".join(f"`{'.'.join(each)}`" for each in lineage.get(name, ()))
        said = (describe_column(table.name, name), sources and f"From {sources}.")
        columns.append(dg.TableColumn(name, type_name(dtype), " ".join(filter(None, said)) or None))
    return dg.TableSchema(columns)


def _nearest_inputs(view: SessionView) -> list[TableSpec]:
    """Without those that another input implies, so that the graph can be read. Column lineage has all."""
    implied = {name for upstream in view.views for name in _all_inputs(upstream)}
    return [table for table in view.reads if table.name not in implied]


def _all_inputs(view: SessionView) -> set[str]:
    return {table.name for table in view.reads}.union(*(_all_inputs(each) for each in view.views))
