"""The assets, their checks, and the jobs that run them all."""

from typing import Final

import dagster as dg

from glassmind_platform.assets.claims import SNAPSHOT_JOB
from glassmind_platform.assets.tables import table_asset
from glassmind_platform.checks.asset_checks import asset_checks
from glassmind_platform.engine.plan import plan
from glassmind_platform.orchestration.resource import SNAPSHOT, workspace_run

JOB_NAME: Final = "glassmind_run"
_DESCRIPTION: Final = "Take in what is new, check it, judge the claims, and alert."
_TABLES: Final = dg.AssetSelection.assets(*(stage.table.name for stage in plan()))

snapshot_job = dg.define_asset_job(
    SNAPSHOT_JOB,
    _TABLES,
    config=SNAPSHOT,
    description=f"As {JOB_NAME}, and then sign anew each claim that the evidence meets.",
)


def pipeline(freshness: dg.FreshnessPolicy | None = None) -> dg.Definitions:
    return dg.Definitions(
        assets=[table_asset(stage, freshness) for stage in plan()],
        asset_checks=[asset_checks(stage) for stage in plan() if stage.checks],
        jobs=[dg.define_asset_job(JOB_NAME, _TABLES, description=_DESCRIPTION)],
        resources={"run": workspace_run},
        # The steps share one lock and one view of the lake, and a process for each would cost a minute a run.
        executor=dg.in_process_executor,
    )
