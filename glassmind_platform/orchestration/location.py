"""Everything that Dagster's UI and daemon load. It loads with a broken config, and with no workspace."""

from datetime import timedelta

import dagster as dg

from glassmind_platform.assets.claims import status_specs
from glassmind_platform.checks.status import status_checks
from glassmind_platform.home import find_home
from glassmind_platform.orchestration.chores import suite_commands_job, upkeep_job
from glassmind_platform.orchestration.jobs import pipeline, snapshot_job
from glassmind_platform.orchestration.outline import outline_of
from glassmind_platform.orchestration.recovery import recover_job
from glassmind_platform.orchestration.schedules import build_schedules
from glassmind_platform.orchestration.sensors import build_sensors
from glassmind_platform.orchestration.status import read_truth


def build_definitions() -> dg.Definitions:
    home = find_home()
    outline = outline_of(home)
    # An idle workspace starts no run, so a table is late only when evidence is. Dagster counts in minutes.
    silence = timedelta(seconds=max(120, outline.silence))
    freshness = dg.FreshnessPolicy.time_window(fail_window=silence, warn_window=silence / 2)
    unattended = dg.Definitions(
        jobs=[snapshot_job, recover_job, suite_commands_job, upkeep_job],
        sensors=build_sensors(outline),
        schedules=build_schedules(outline.schedule),
    )
    assets, checks = status_specs(outline.claims)
    claims = dg.Definitions(assets, asset_checks=[status_checks(checks, lambda: read_truth(home).findings)])
    return dg.Definitions.merge(pipeline(freshness), claims, unattended)


defs = build_definitions()
