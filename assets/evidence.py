"""The evidence plane: what producers said, and what could not be taken."""

import json
from pathlib import Path

import dagster as dg

from glassmind_platform.assets.tables import refreshed, table_asset, view_asset
from glassmind_platform.ingest.files import Source
from glassmind_platform.ingest.intake import ingest
from glassmind_platform.lake.schema import RECEIPTS
from glassmind_platform.orchestration.resource import RunParam
from glassmind_platform.views.catalog import SESSION_VIEWS
from glassmind_platform.views.decisions import QUARANTINE
from glassmind_platform.views.evidence import SESSIONS
from glassmind_platform.views.refresh import derive_ahead


class SourceConfig(dg.Config):
    """What to read. Without paths, the inbox."""

    paths: list[str] = []  # noqa: RUF012 - pydantic copies defaults
    agent: str | None = None
    suite: str | None = None
    profile_json: str = "{}"
    history: bool = False


@table_asset(RECEIPTS, "evidence")
def receipts(run: RunParam, config: SourceConfig) -> dg.MaterializeResult[None]:
    paths, profile = [Path(path) for path in config.paths], json.loads(config.profile_json)
    source = run.source or Source(paths, config.agent, config.suite, profile, is_history=config.history)
    intake = run.intake = ingest(run.workspace, source)
    return dg.MaterializeResult(
        metadata={
            "dagster/row_count": run.workspace.table(RECEIPTS).row_count,
            "lines read": intake.lines,
            "taken": intake.taken,
            "repeated": intake.repeated,
            "refused": intake.refused_lines + intake.refused_files,
        }
    )


quarantine = view_asset(QUARANTINE, "evidence", [RECEIPTS])


@table_asset(SESSIONS.table, "evidence", [RECEIPTS])
def sessions(run: RunParam) -> dg.MaterializeResult[None]:
    derive_ahead(run.workspace, SESSION_VIEWS)
    return refreshed(run, SESSIONS)
