"""Keeping what Dagster shows true, whoever changed the truth: a job, a command, the service or time.

The difference between the two is reported as events that belong to no run. So a wiped history mends
itself, and a run pays nothing for the number of claims.

Dagster's graph draws any asset that has a materialization green, even beside a warning. So only what is well
has one. The rest is observed, and an asset is wiped when it goes from one kind to the other.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Final, NamedTuple

import dagster as dg

from glassmind_platform.alerts.failures import cause_of
from glassmind_platform.assets.claims import (
    CLAIMS_PREFIX,
    Finding,
    findings_of,
    findings_when_unreadable,
)
from glassmind_platform.assets.metadata import metadata_now
from glassmind_platform.checks.asset_checks import evaluation_of
from glassmind_platform.custody.run_history import LAST_RUNS, history_lock
from glassmind_platform.engine.last_runs import last_runs
from glassmind_platform.engine.pending import is_busy
from glassmind_platform.engine.plan import Stage, plan
from glassmind_platform.errors import GlassmindError
from glassmind_platform.home import CONFIG_NAME
from glassmind_platform.orchestration.instance import UNFINISHED
from glassmind_platform.orchestration.outline import outline_of
from glassmind_platform.queries.standing import Stamp, stamp_of
from glassmind_platform.queries.status import read_status
from glassmind_platform.views.alerts import ALERTS
from glassmind_platform.workspace import PRIVATE_FOLDER, Workspace

FIGURES_EVERY: Final = 300
FIGURES_AT_ONCE: Final = 10
"""New figures show at once, until that many have come in a row. A change of state never waits."""

_GOOD_FOR_SECONDS: Final = 30
_DATA_VERSION: Final = "dagster/data_version"

Event = dg.AssetMaterialization | dg.AssetObservation | dg.AssetCheckEvaluation


@dataclass(frozen=True)
class Truth:
    findings: Sequence[Finding]
    workspace: Workspace | None = None
    """None where it cannot be read."""
    tables: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    stamps: Mapping[Path, Stamp] = field(default_factory=dict)
    good_until: float = 0

    @property
    def is_current(self) -> bool:
        is_unchanged = all(stamp_of(path) == stamp for path, stamp in self.stamps.items())
        return is_unchanged and time.time() < self.good_until


class _Change(NamedTuple):
    is_urgent: bool
    events: Sequence[Event] = ()
    wiped: Sequence[dg.AssetKey] = ()


def read_truth(home: Path | None) -> Truth:
    try:
        # The note of the last runs is all that a lake in a bucket has as cheap to look at.
        files = [home / CONFIG_NAME, home / PRIVATE_FOLDER / LAST_RUNS] if home else []
        stamps = {path: stamp_of(path) for path in files}
        workspace = Workspace.open(home)
        logs = (Path(workspace.store.root, stage.table.name, "_delta_log") for stage in plan())
        stamps |= {path: stamp_of(path) for path in logs}
        if workspace.state.is_erasing:
            raise GlassmindError("An erasure was cut short.\nThe next run completes it.")
        tables = {
            stage.table.name: metadata_now(stage, workspace)
            for stage in plan()
            if workspace.table(stage.table).was_written
        }
        agents = read_status(workspace)
        live = (claim for agent in agents for claim in agent.claims if claim.state == "live")
        ends = [claim.expires_at.timestamp() for claim in live if claim.expires_at]
        good_until = min([time.time() + _GOOD_FOR_SECONDS, *ends])
        return Truth(findings_of(workspace, agents), workspace, tables, stamps, good_until)
    except Exception as error:  # Whatever it is, no claim may stay green.
        return Truth(findings_when_unreadable(cause_of(error), outline_of(home).claims))


class Status:
    def __init__(self) -> None:
        self._truth, self._paced_until = Truth([]), 0.0

    def show(self, home: Path, instance: dg.DagsterInstance) -> int:
        """Returns the number of assets that it brought up to date."""
        with history_lock(home) as is_ours:
            if not is_ours:
                return 0
            if not self._truth.is_current:
                self._truth = read_truth(home)
            changes = [*_of_findings(instance, self._truth), *_of_tables(instance, self._truth)]
            if time.time() < self._paced_until - FIGURES_EVERY * (FIGURES_AT_ONCE - 1):
                changes = [each for each in changes if each.is_urgent]
            elif not all(each.is_urgent for each in changes):
                self._paced_until = max(self._paced_until, time.time()) + FIGURES_EVERY
            for change in changes:
                instance.wipe_assets(list(change.wiped))
                for event in change.events:
                    instance.report_runless_asset_event(event)
            return len(changes)


def _of_findings(instance: dg.DagsterInstance, truth: Truth) -> Iterator[_Change]:
    keys = [each.asset_key for each in truth.findings]
    materialized = instance.get_latest_materialization_events(keys)
    checks = _last_checks(instance, [each.asset_check_key for each in truth.findings])
    for key, now in zip(keys, truth.findings, strict=True):
        (_, last), is_green = checks.get(now.asset_check_key, (0, None)), bool(materialized.get(key))
        if last and _state_of(last) == "falsified" and _state_of(now) == "unknown":
            continue  # Only a run brings a claim back, and there is none.
        if last is None or is_green != now.passed or _state_of(last) != _state_of(now):
            yield _Change(True, _events_of(now), [key] * (is_green != now.passed and bool(last or is_green)))
        elif (last.description, last.metadata) != (now.description, now.metadata):
            yield _Change(truth.workspace is None, _events_of(now))
    for key in set(instance.get_asset_keys(prefix=[CLAIMS_PREFIX])) - set(keys):
        yield _Change(True, wiped=[key])


def _events_of(check: dg.AssetCheckEvaluation) -> list[Event]:
    kind = dg.AssetMaterialization if check.passed else dg.AssetObservation
    return [kind(check.asset_key, metadata=check.metadata), check]


def _state_of(finding: Finding) -> object:
    """A result that someone reported by hand has none."""
    return getattr(finding.metadata.get("state"), "value", None)


def _of_tables(instance: dg.DagsterInstance, truth: Truth) -> Iterator[_Change]:
    workspace, has_runs = truth.workspace, instance.get_run_ids(dg.RunsFilter(statuses=UNFINISHED), limit=1)
    if workspace is None or (has_runs and is_busy(workspace)):
        return  # A run of Dagster's speaks for itself.
    ran, stages = last_runs(workspace.home), [each for each in plan() if each.table.name in truth.tables]
    shown = instance.get_latest_materialization_events([dg.AssetKey(name) for name in truth.tables])
    checks = _last_checks(instance, [key for stage in stages for key in _checks_of(stage)])
    for stage in stages:
        name, entry = stage.table.name, shown.get(dg.AssetKey(stage.table.name))
        last = entry.asset_materialization if entry else None
        # Under its old data version, or Dagster would call all that follows it unsynced.
        tags = {tag: value for tag, value in ((last and last.tags) or {}).items() if tag == _DATA_VERSION}
        now = dg.AssetMaterialization(name, metadata=truth.tables[name], tags=tags)
        is_different = last is None or any(
            last.metadata.get(key) != now.metadata[key] for key in now.metadata
        )
        is_behind = is_different or (entry is not None and ran.stages.get(name, 0) > entry.timestamp)
        is_urgent = last is None or (is_different and stage.view is ALERTS)
        events: list[Event] = [now] if is_behind else []
        for check in (each for each in _checks_of(stage) if each.name in ran.checks):
            (ran_at, outcome), (shown_at, result) = ran.checks[check.name], checks.get(check, (0, None))
            is_urgent |= ran_at > shown_at and (result is None or result.passed != outcome.passed)
            # Dagster hides the checks of an earlier materialization.
            if ran_at > shown_at or (is_behind and result):
                events.append(evaluation_of(stage, outcome))
        if events:
            yield _Change(is_urgent, events)


def _checks_of(stage: Stage) -> list[dg.AssetCheckKey]:
    return [dg.AssetCheckKey(dg.AssetKey(stage.table.name), check.name) for check in stage.checks]


def _last_checks(
    instance: dg.DagsterInstance, keys: Sequence[dg.AssetCheckKey]
) -> dict[dg.AssetCheckKey, tuple[float, dg.AssetCheckEvaluation | None]]:
    """When each was last heard of, and its result. One that a run planned and never reached has none."""
    records = instance.event_log_storage.get_latest_asset_check_execution_by_key(keys)
    return {
        key: (each.event.timestamp, each.event.asset_check_evaluation)
        for key, each in records.items()
        if each.event
    }
