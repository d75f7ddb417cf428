"""The suites as Dagster asset checks: one step for each table that has any."""

from collections.abc import Iterator

import dagster as dg

from glassmind_platform.engine.plan import Stage
from glassmind_platform.runs import Run
from glassmind_platform.text import markdown_block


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
            offenders = dg.MetadataValue.md(markdown_block("\n".join(outcome.offenders)))
            yield dg.AssetCheckResult(
                asset_key=table,
                check_name=outcome.name,
                passed=outcome.passed,
                severity=dg.AssetCheckSeverity.ERROR if outcome.blocking else dg.AssetCheckSeverity.WARN,
                description=outcome.message,
                metadata={"offending rows": offenders} if outcome.offenders else None,
            )

    return check_table
