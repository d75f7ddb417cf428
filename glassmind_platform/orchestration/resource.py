"""The `run` resource: one workspace, locked for as long as the Dagster run lasts."""

from collections.abc import Iterator
from pathlib import Path
from typing import Final

import dagster as dg

from glassmind_platform.ingest.files import Source
from glassmind_platform.orchestration.console import announce, open_for_daemon
from glassmind_platform.quality.expectations import validator
from glassmind_platform.runs import Run

SNAPSHOT: Final = {"resources": {"run": {"config": {"snapshot": True}}}}
"""The run config that asks for a snapshot."""


@dg.resource(
    description="The workspace named by GLASSMIND_HOME, or found from the current folder upward.",
    config_schema={
        "paths": dg.Field([str], default_value=[], description="What to read. Without paths, the inbox."),
        "snapshot": dg.Field(bool, default_value=False, description="Take a snapshot afterwards."),
    },
)
def workspace_run(context: dg.InitResourceContext) -> Iterator[Run]:
    workspace, asked = open_for_daemon(), context.resource_config
    validator.warm_up()
    with workspace.writing():
        run = Run(workspace, Source([Path(path) for path in asked["paths"]]), asked["snapshot"])
        try:
            yield run
        finally:
            announce(*run.told.lines())
