"""An asset for each stage of the plan."""

from collections.abc import Sequence

import dagster as dg

from glassmind_platform.assets.columns import describe_column, type_name
from glassmind_platform.assets.lineage import sources_of
from glassmind_platform.assets.metadata import metadata_after
from glassmind_platform.engine.plan import Stage, plan
from glassmind_platform.errors import UsageError
from glassmind_platform.lake.schema import AUDIT_EVENTS
from glassmind_platform.redaction.showing import errors_shown
from glassmind_platform.runs import Run
from glassmind_platform.views.inputs import SessionView
from glassmind_platform.views.refresh import is_behind


def table_asset(stage: Stage, freshness: dg.FreshnessPolicy | None) -> dg.AssetsDefinition:
    implied = [each for earlier in _read_by(stage) for each in _upstream(earlier)]

    @dg.asset(
        name=stage.table.name,
        description=stage.table.row,
        group_name=stage.group,
        kinds={"deltalake"},
        # Without those that another input implies, so that the graph can be read. Column lineage has all.
        deps=[each.table.name for each in _read_by(stage) if each not in implied],
        metadata={"dagster/column_schema": _schema_of(stage)},
        freshness_policy=freshness,
        op_tags={"dagster/priority": str(-plan().index(stage))},
    )
    @errors_shown()  # Dagster stores what is raised.
    def materialize(run: dg.ResourceParam[Run]) -> dg.MaterializeResult[None]:
        if stage.table is AUDIT_EVENTS:
            _require_done(run, _upstream(stage))
        return dg.MaterializeResult(metadata=metadata_after(stage, run, stage.run(run)))

    return materialize


def _require_done(run: Run, stages: Sequence[Stage]) -> None:
    """Dagster blocks only within a run, so a run of some assets alone could skip a stage or its checks."""
    workspace, passed = run.workspace, {check.name for check in run.checks if check.passed}
    workspace.log_config()
    skipped = (stage.view for stage in stages if stage.table.name not in run.stages_run)
    if workspace.state.touched_after(workspace.state.reviewed_through) and any(
        check.blocking and check.name not in passed for stage in stages for check in stage.checks
    ):
        cause = "There is new evidence that has not been through the checks in this run"
    elif any(isinstance(view, SessionView) and is_behind(workspace, view) for view in skipped):
        cause = "A table that the claims rest on lacks the newest evidence or config"
    else:
        return
    raise UsageError(f"{cause}.\nMaterialize all assets, or use `glassmind run`.")


def _read_by(stage: Stage) -> list[Stage]:
    return [each for each in plan() if each.table in stage.reads]


def _upstream(stage: Stage) -> list[Stage]:
    found, wanted = [], set(stage.reads)
    for each in reversed(plan()):
        if each.table in wanted:
            found.append(each)
            wanted.update(each.reads)
    return found


def _schema_of(stage: Stage) -> dg.TableSchema:
    """Only Dagster's hosted UI draws column lineage, so the descriptions say it too."""
    lineage = sources_of(stage.view) if stage.view else {}
    columns = []
    for name, dtype in stage.table.columns.items():
        sources = ", ".join(f"`{'.'.join(each)}`" for each in lineage.get(name, ()))
        said = (describe_column(stage.table.name, name), sources and f"From {sources}.")
        columns.append(dg.TableColumn(name, type_name(dtype), " ".join(filter(None, said)) or None))
    return dg.TableSchema(columns)
