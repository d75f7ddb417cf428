"""The assets, their checks, and the one job that runs them all."""

from typing import Final

import dagster as dg

from glassmind_platform.assets.tables import table_asset
from glassmind_platform.checks.asset_checks import asset_checks
from glassmind_platform.engine.plan import plan
from glassmind_platform.orchestration.resource import workspace_run

JOB_NAME: Final = "glassmind_run"
_DESCRIPTION: Final = "Take in what is new, check it, judge the claims, and alert."


def pipeline(freshness: dg.FreshnessPolicy | None = None) -> dg.Definitions:
    return dg.Definitions(
        assets=[table_asset(stage, freshness) for stage in plan()],
        asset_checks=[asset_checks(stage) for stage in plan() if stage.checks],
        jobs=[dg.define_asset_job(JOB_NAME, description=_DESCRIPTION)],
        resources={"run": workspace_run},
        # The steps share one lock and one view of the lake, and a process for each would cost a minute a run.
        executor=dg.in_process_executor,
    )
