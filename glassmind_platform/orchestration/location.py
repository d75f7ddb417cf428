"""Everything that Dagster's UI and daemon load. It loads with a broken config, and with no workspace."""

import contextlib
from datetime import timedelta

import dagster as dg

from glassmind_platform.config.loading import load_config
from glassmind_platform.config.model import Config
from glassmind_platform.errors import UsageError
from glassmind_platform.home import CONFIG_NAME, find_home
from glassmind_platform.orchestration.chores import suite_commands_job, upkeep_job
from glassmind_platform.orchestration.jobs import pipeline
from glassmind_platform.orchestration.schedules import build_schedules
from glassmind_platform.orchestration.sensors import build_sensors


def build_definitions() -> dg.Definitions:
    config = Config()
    if home := find_home():
        with contextlib.suppress(UsageError):  # The `alerts` sensor tells.
            config = load_config(home / CONFIG_NAME)
    # An idle workspace starts no run, so a table is late only when evidence is. Dagster counts in minutes.
    silence = timedelta(seconds=max(120, config.evidence.silence))
    freshness = dg.FreshnessPolicy.time_window(fail_window=silence, warn_window=silence / 2)
    unattended = dg.Definitions(
        jobs=[suite_commands_job, upkeep_job],
        sensors=build_sensors(config.schedule),
        schedules=build_schedules(config.schedule),
    )
    return dg.Definitions.merge(pipeline(freshness), unattended)


defs = build_definitions()
