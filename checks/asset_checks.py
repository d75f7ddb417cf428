"""The suites as Dagster asset checks: one step for each table that has any."""

from collections.abc import Iterator, Sequence
from typing import Final

import dagster as dg

from glassmind_platform.extensions.diagnostics.checks import REFLECTION_CHECKS
from glassmind_platform.orchestration.resource import RunParam
from glassmind_platform.quality.health import HEALTH_CHECKS
from glassmind_platform.quality.honesty import HONESTY_CHECKS
from glassmind_platform.quality.suite import Check, run_check
from glassmind_platform.text import markdown_block
from glassmind_platform.views.decisions import CAPABILITY_CLAIMS

CHECKS: Final = (*HONESTY_CHECKS, *HEALTH_CHECKS, *REFLECTION_CHECKS)
CHECKS_BEFORE_JUDGING: Final = frozenset(
    check.name for check in HONESTY_CHECKS if check.table is not CAPABILITY_CLAIMS.table
)


def _asset_checks_on(table: str, checks: Sequence[Check]) -> dg.AssetChecksDefinition:
    # Dagster blocks a whole step or none of it, and only an ERROR blocks.
    blocking = any(check.blocking for check in checks)
    specs = [
        dg.AssetCheckSpec(
            check.name, asset=table, blocking=blocking, description=f"Checks that {check.promise}."
        )
        for check in checks
    ]

    @dg.multi_asset_check(name=f"check_{table}", specs=specs)
    def check_table(run: RunParam) -> Iterator[dg.AssetCheckResult]:
        run.read_once.clear()
        outcomes = [run_check(check, run) for check in checks]
        run.checks += outcomes
        for outcome in outcomes:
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


ASSET_CHECKS: Final = [
    _asset_checks_on(table, [check for check in CHECKS if check.table.name == table])
    for table in dict.fromkeys(check.table.name for check in CHECKS)
]
