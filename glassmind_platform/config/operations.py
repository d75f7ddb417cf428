"""The sections that say when things run unattended, and who is told."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any, Final
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, BeforeValidator, Field

from glassmind_platform.config.values import Seconds, Section, Text

_DAY: Final = 86_400
_MOST_KEPT = 100
_NOT_FOR_DAGSTER = re.compile(r"[^a-z0-9*/,\s-]|(?<![a-z])l")  # "The last" and "the second" of a month.


def _cron(line: Any) -> str | None:
    """A cron line, or None for `false`. Dagster could check it, but takes a second to import."""
    if line is False:
        return None
    fields = line.lower().split() if isinstance(line, str) else []
    if len(fields) != 5 or _NOT_FOR_DAGSTER.search(line.lower()):
        raise ValueError('is not a cron line. Write five fields, like "0 3 * * *", or false for never')
    try:
        # Also its days alone, which Dagster needs to exist, and its steps as values: */90 is not 90 minutes.
        for each in (line, " ".join([*fields[:4], "*"]), line.replace("/", ",")):
            CronSim(each, datetime.now(UTC))
    except CronSimError as error:
        field = str(error).removeprefix("Bad ")
        raise ValueError(f'has a wrong {field}, or one that never comes. Write it like "0 3 * * *"') from None
    return " ".join(fields)


def _time_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError('is not a time zone. Write one like "UTC" or "Europe/Paris"') from None
    return name


def _between(least: float, most: float, in_words: str) -> AfterValidator:
    def check(seconds: float) -> float:
        if not least <= seconds <= most:
            raise ValueError(f"is out of range. Write a time {in_words}")
        return seconds

    return AfterValidator(check)


Cron = Annotated[str | None, BeforeValidator(_cron)]
Interval = Annotated[Seconds, _between(1, _DAY, 'from "1s" to "1d"')]
# A reader that opened a table must have time to finish before its files go.
Retention = Annotated[Seconds, _between(600, float("inf"), 'of "10m" or more')]


class Alerts(Section):
    urls: list[Text] = []
    """In Apprise's form. They are tried only when sending, so that a bad one blocks no run."""
    # Dagster gives a sensor a minute, in which it sends both alerts and the heartbeat.
    timeout: Annotated[Seconds, _between(1, 20, 'from "1s" to "20s"')] = 10
    heartbeat: Text | None = None
    heartbeat_every: Interval = 300


def _web_address(url: str) -> str:
    if not re.fullmatch(r"https?://[^\s/?#@<>\"]+(/[^\s?#<>\"]*)?", url):
        raise ValueError('is not a plain web address. Write one like "https://claims.example.com"')
    return url.rstrip("/")


class Service(Section):
    url: Annotated[Text, AfterValidator(_web_address)] | None = None
    """Where people reach the pages, if not where the service listens."""
    max_posts_per_second: Annotated[int, Field(ge=1)] = 500
    max_backlog: Annotated[int, Field(ge=1)] = 100_000


class Schedule(Section):
    inbox: Interval = 30
    re_evaluate: Cron = "0 * * * *"
    snapshot: Cron = "30 3 * * *"
    upkeep: Cron = "30 4 * * 0"
    timezone: Annotated[Text, AfterValidator(_time_zone)] = "UTC"
    stuck_after: Interval = 7200
    keep_removed_files: Retention = 600
    keep_suite_output: Retention = 30 * _DAY
    keep_runs: Retention = 90 * _DAY

    def most_kept(self, setting: str) -> int | None:
        """Of runs or of suite outputs. A time that was asked for is kept to, however many come in it."""
        return None if setting in self.model_fields_set else _MOST_KEPT
