"""The `run` resource: one workspace, locked for as long as the Dagster run lasts."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Final

import dagster as dg

from glassmind_platform.custody.run_history import trim_when_due
from glassmind_platform.engine.last_runs import remembered
from glassmind_platform.errors import UsageError
from glassmind_platform.home import find_home
from glassmind_platform.ingest.files import Source, require_paths
from glassmind_platform.orchestration.console import announce, open_for_daemon
from glassmind_platform.quality.expectations import validator
from glassmind_platform.runs import Run

SNAPSHOT: Final = {"resources": {"run": {"config": {"snapshot": True}}}}
"""The run config that asks for a snapshot."""
PATHS: Final = dg.Field(
    [str],
    default_value=[],
    description="What to read, from the workspace. Without paths, the inbox.",
)
_SETTINGS: Final = {
    "paths": PATHS,
    "snapshot": dg.Field(bool, default_value=False, description="Take a snapshot afterwards."),
}


def with_paths_found(config: dict[str, Any]) -> dict[str, Any]:
    """Dagster calls this before it makes a run, so a typo is an error in the Launchpad and nowhere else."""
    paths = [(find_home() or Path()) / Path(path).expanduser() for path in config["paths"]]
    try:
        require_paths(paths)
    except UsageError as error:  # Dagster shows any error but its own below a screen of traceback.
        raise dg.DagsterInvariantViolationError(str(error)) from None
    return config | {"paths": [str(path) for path in paths]}


@contextmanager
def daemons_run(paths: list[str], *, snapshot: bool) -> Iterator[Run]:
    workspace = open_for_daemon()
    validator.warm_up_if_needed()
    source = Source([Path(path) for path in paths])
    with workspace.writing(), remembered(Run(workspace, source, snapshot)) as run:
        try:
            yield run
        finally:
            announce(*run.told.lines())


@dg.resource(config_schema=_SETTINGS)
def _run(context: dg.InitResourceContext) -> Iterator[Run]:
    with daemons_run(**context.resource_config) as run:
        yield run
        assert context.instance
        trim_when_due(context.instance, run.workspace)


workspace_run = _run.configured(
    with_paths_found,
    _SETTINGS,
    description="The workspace named by GLASSMIND_HOME, or found from the current folder upward.",
)
