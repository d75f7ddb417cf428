"""The workspace's Dagster instance, and what it remembers of runs."""

import re
import uuid
from datetime import datetime
from pathlib import Path
from typing import Any, Final

import dagster as dg

from glassmind_platform.assets.claims import CLAIMS_PREFIX
from glassmind_platform.custody.run_history import COMMAND_LINE_TAG, NO_RUN
from glassmind_platform.errors import GlassmindError, UsageError
from glassmind_platform.lake.aliases import plain_folder
from glassmind_platform.orchestration.event_log import OpenEventLog
from glassmind_platform.workspace import Workspace
from glassmind_platform.workspace.disk import full_disk

UNFINISHED: Final = [
    dg.DagsterRunStatus.QUEUED,
    dg.DagsterRunStatus.NOT_STARTED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
    dg.DagsterRunStatus.CANCELING,
]

_MOST_RUNLESS_EVENTS: Final = 20_000
_NAMES_A_STORAGE: Final = re.compile(r"^[^#\n]*storage\W*:", re.MULTILINE)
_SETTINGS: Final = """\
# Dagster's settings for this workspace. Glass Mind writes this file once, and it is yours to edit.
telemetry:
  enabled: false
nux:
  enabled: false
# Runs take turns at the lake's own lock, so they need no queue.
run_coordinator:
  module: dagster.core.run_coordinator
  class: DefaultRunCoordinator
# Steps report through metadata. Capturing their output would start two more processes for each run.
compute_logs:
  module: dagster.core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
retention:
  sensor:
    purge_after_days:
      skipped: 1
      failure: 30
      success: 30
"""


def dagster_home(workspace: Workspace) -> Path:
    """The workspace's own instance, apart from any DAGSTER_HOME that the user has for other work."""
    folder = workspace.private("dagster")
    folder.mkdir(exist_ok=True)
    if not (folder / "dagster.yaml").exists():
        draft = folder / f".{uuid.uuid4().hex}"
        draft.write_text(_SETTINGS)
        draft.replace(folder / "dagster.yaml")
    return folder


def open_instance(workspace: Workspace) -> dg.DagsterInstance:
    folder = dagster_home(workspace)
    try:
        plain = plain_folder(folder)
        return dg.DagsterInstance.local_temp(str(plain), _overrides(plain))
    except Exception as error:  # Each storage has errors of its own.
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
    raise full_disk(folder) or GlassmindError(
        f"{folder}: Dagster's storage cannot be opened: {cause}\n"
        "Check dagster.yaml there. Deleting the folder loses only the UI's history."
    )


def _overrides(folder: Path) -> dict[str, Any]:
    """A storage that the user has chosen stays."""
    if _NAMES_A_STORAGE.search((folder / "dagster.yaml").read_text()):
        return {}
    named = {"module": OpenEventLog.__module__, "class": OpenEventLog.__name__}
    return {"event_log_storage": named | {"config": {"base_dir": str(folder / "history" / "runs")}}}


def cause_of_failure(instance: dg.DagsterInstance, run_id: str, *, is_by_hand: bool = False) -> str | None:
    """Why a run failed, in the words that `glassmind run` would use.

    None if it was only interrupted, or if it asked for what cannot be done and whoever asked has seen that.
    """
    kinds = dg.DagsterEventType
    wanted = {
        kinds.ASSET_CHECK_EVALUATION,
        kinds.RESOURCE_INIT_FAILURE,
        kinds.STEP_FAILURE,
        kinds.RUN_FAILURE,
    }
    for entry in instance.all_logs(run_id, of_type=wanted):
        event = entry.get_dagster_event()
        data: Any = event.event_specific_data
        if event.event_type is not kinds.ASSET_CHECK_EVALUATION:
            return _words_of(data.error, is_by_hand) if data and data.error else event.message
        if data.blocking and not data.passed and data.severity is dg.AssetCheckSeverity.ERROR:
            return f"The check {data.check_name} failed. {data.description}"
    return "Dagster recorded no cause."


def cancel_abandoned_runs(instance: dg.DagsterInstance) -> None:
    """Those of an earlier daemon. Call this only when no daemon is running."""
    for run in instance.get_runs(dg.RunsFilter(statuses=UNFINISHED)):
        if COMMAND_LINE_TAG not in run.tags:
            instance.report_run_canceled(run, "The daemon stopped before this run ended.")


def forget_runless_events(instance: dg.DagsterInstance, cutoff: datetime) -> None:
    """When they are old or many. Dagster can only delete them all, and `status` then reports what stands."""
    oldest = instance.get_records_for_run(NO_RUN, limit=1).records
    newest = instance.get_records_for_run(NO_RUN, limit=1, ascending=False).records
    if oldest and (
        oldest[0].timestamp < cutoff.timestamp()
        or newest[0].storage_id - oldest[0].storage_id > _MOST_RUNLESS_EVENTS
    ):
        instance.wipe_assets(instance.get_asset_keys(prefix=[CLAIMS_PREFIX]))
        instance.event_log_storage.delete_events(NO_RUN)


def _words_of(error: Any, is_by_hand: bool) -> str | None:
    """Dagster wraps an error in its own, whose names begin with "Dagster"."""
    while error.cause and (error.cls_name or "").startswith("Dagster"):
        error = error.cause
    if error.cls_name in ("DagsterExecutionInterruptedError", "KeyboardInterrupt"):
        return None
    if is_by_hand and error.cls_name == UsageError.__name__:
        return None
    words: str = error.message.strip().partition(": ")[2]
    return words if error.message.startswith("glassmind_platform.") else f"{error.cls_name}: {words}"
