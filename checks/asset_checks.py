"""The suites as Dagster asset checks: one step for each table that has any."""

from collections.abc import Iterator

import dagster as dg

from glassmind_platform.engine.plan import Stage
from glassmind_platform.runs import CheckOutcome, Run
from glassmind_platform.text import printable
from glassmind_platform.views.decisions import QUARANTINE


def asset_checks(stage: Stage) -> dg.AssetChecksDefinition:
    table, checks = stage.table.name, stage.checks
    # Dagster blocks a whole step or none of it, and only an ERROR blocks.
    blocking = any(check.blocking for check in checks)
    specs = [
        dg.AssetCheckSpec(
            check.name, asset=table, blocking=blocking, description=f"Checks that {check.promise}."
        )
        for check in checks
    ]

    # Ahead of the next stage, as in the plan.
    @dg.multi_asset_check(name=f"check_{table}", specs=specs, op_tags={"dagster/priority": "1"})
    def check_table(run: dg.ResourceParam[Run]) -> Iterator[dg.AssetCheckResult]:
        for outcome in stage.check(run):
            yield as_result(evaluation_of(stage, outcome))

    return check_table


def evaluation_of(stage: Stage, outcome: CheckOutcome) -> dg.AssetCheckEvaluation:
    rows = [dg.TableRecord({"row": printable(each)}) for each in outcome.offenders]
    # The graph draws an asset with a warning green, and refused input must not look so.
    is_red = outcome.blocking or stage.view is QUARANTINE
    return dg.AssetCheckEvaluation(
        dg.AssetKey(stage.table.name),
        outcome.name,
        outcome.passed,
        {"offending rows": dg.MetadataValue.table(rows)} if rows else None,
        severity=dg.AssetCheckSeverity.ERROR if is_red else dg.AssetCheckSeverity.WARN,
        description=outcome.message,
    )


def as_result(evaluation: dg.AssetCheckEvaluation) -> dg.AssetCheckResult:
    """The form in which a step of a run yields it."""
    return dg.AssetCheckResult(
        asset_key=evaluation.asset_key,
        check_name=evaluation.check_name,
        passed=evaluation.passed,
        severity=evaluation.severity,
        description=evaluation.description,
        metadata=evaluation.metadata,
    )
