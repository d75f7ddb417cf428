"""The assets, their checks, and the one job that runs them all."""

from typing import Final

import dagster as dg

from glassmind_platform.assets import alerts, evidence, learning, reflection, selfmodel
from glassmind_platform.checks.asset_checks import ASSET_CHECKS, CHECKS_BEFORE_JUDGING
from glassmind_platform.orchestration.resource import workspace_run

JOB_NAME: Final = "glassmind_run"
_DESCRIPTION: Final = "Take in what is new, check it, judge the claims, and alert."


def pipeline(freshness: dg.FreshnessPolicy | None = None) -> dg.Definitions:
    loaded = dg.load_assets_from_modules([evidence, reflection, learning, selfmodel, alerts])
    assets = [each for each in loaded if isinstance(each, dg.AssetsDefinition)]
    if freshness is not None:
        assets = [
            each.map_asset_specs(lambda spec: spec.replace_attributes(freshness_policy=freshness))
            for each in assets
        ]
    return dg.Definitions(
        assets=assets,
        asset_checks=ASSET_CHECKS,
        jobs=[dg.define_asset_job(JOB_NAME, description=_DESCRIPTION)],
        resources={"run": workspace_run(CHECKS_BEFORE_JUDGING)},
        # The steps share one lock and one view of the lake, and a process for each would cost a minute a run.
        executor=dg.in_process_executor,
    )


PIPELINE: Final = pipeline()
