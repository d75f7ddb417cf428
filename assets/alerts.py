"""Telling people what the run found."""

import dagster as dg

from glassmind_platform.alerts.survey import survey_run
from glassmind_platform.alerts.telling import tell
from glassmind_platform.assets.tables import refreshed, table_asset
from glassmind_platform.lake.schema import AUDIT_EVENTS
from glassmind_platform.orchestration.resource import RunParam
from glassmind_platform.text import markdown_block
from glassmind_platform.views.alerts import ALERTS
from glassmind_platform.views.decisions import GOVERNANCE


# Last, since it tells of checks too, and an asset cannot depend on one that does not block.
@table_asset(ALERTS.table, "governance", [AUDIT_EVENTS, GOVERNANCE.table], runs_last=True)
def alerts(run: RunParam) -> dg.MaterializeResult[None]:
    told = run.told = tell(run.workspace, *survey_run(run))
    metadata = {
        "raised": len(told.alerts),
        "undelivered": sum(each.alerts for each in told.undelivered),
        "told": dg.MetadataValue.md(markdown_block("\n".join(told.lines()) or "Nothing new.")),
    }
    return refreshed(run, ALERTS, **metadata)
