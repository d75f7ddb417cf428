"""The `run` resource: one workspace, locked for as long as the Dagster run lasts."""

from collections.abc import Iterator

import dagster as dg

from glassmind_platform.orchestration.console import announce, open_for_daemon
from glassmind_platform.quality.expectations import validator
from glassmind_platform.runs import Run

RunParam = dg.ResourceParam[Run]


def workspace_run(required_checks: frozenset[str]) -> dg.ResourceDefinition:
    @dg.resource(
        description="The workspace named by GLASSMIND_HOME, or found from the current folder upward."
    )
    def run() -> Iterator[Run]:
        workspace = open_for_daemon()
        validator.warm_up()
        with workspace.writing():
            this_run = Run(workspace, required_checks)
            try:
                yield this_run
            finally:
                announce(*this_run.told.lines())

    return run
