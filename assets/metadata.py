"""What the UI shows of a table."""

from typing import Any, Final

import dagster as dg

from glassmind_platform.assets.lineage import sources_of
from glassmind_platform.engine.plan import Stage
from glassmind_platform.lake.schema import AUDIT_EVENTS, RECEIPTS
from glassmind_platform.redaction.showing import shown
from glassmind_platform.runs import Run
from glassmind_platform.text import printable
from glassmind_platform.views.alerts import ALERTS
from glassmind_platform.workspace import Workspace

_ALERTS_SHOWN: Final = 10


def metadata_now(stage: Stage, workspace: Workspace) -> dict[str, Any]:
    """What the table holds, whoever wrote it."""
    if stage.table is AUDIT_EVENTS:
        log = workspace.ledger.log
        return {"dagster/row_count": log.size, "signed head": log.signed_head or ""}
    counted = {"dagster/row_count": workspace.table(stage.table).row_count}
    return counted | _alerts(workspace) if stage.view is ALERTS else counted


def metadata_after(stage: Stage, run: Run, rows_written: int | None) -> dict[str, Any]:
    metadata = metadata_now(stage, run.workspace)
    if stage.view:
        lineage = {
            column: [dg.TableColumnDep(dg.AssetKey(table), name) for table, name in sources]
            for column, sources in sources_of(stage.view).items()
        }
        metadata |= {"rows written": rows_written, "dagster/column_lineage": dg.TableColumnLineage(lineage)}
    return metadata | _intake(run) if stage.table is RECEIPTS else metadata


def _intake(run: Run) -> dict[str, Any]:
    assert run.intake is not None
    return {
        "read": shown(", ".join(str(path.absolute()) for path in run.source.paths[:20])) or "the inbox",
        "lines read": run.intake.lines,
        "taken": run.intake.taken,
        "repeated": run.intake.repeated,
        "refused": run.intake.refused_lines + run.intake.refused_files,
    }


def _alerts(workspace: Workspace) -> dict[str, Any]:
    columns = ["position", "raised_at", "headline", "delivered_to", "delivery_errors"]
    alerts = workspace.table(ALERTS.table).read(columns).sort("position", descending=True)
    newest = [
        {
            "raised": f"{raised_at:%Y-%m-%d %H:%M} UTC",
            "alert": printable(headline),
            "delivered to": printable(", ".join(delivered_to)) or "nobody",
            "not delivered": printable("; ".join(errors)),
        }
        for _, raised_at, headline, delivered_to, errors in alerts.head(_ALERTS_SHOWN).iter_rows()
    ]
    return {
        "delivered": int((alerts["delivered_to"].list.len() > 0).sum()),
        "undelivered": int((alerts["delivery_errors"].list.len() > 0).sum()),
        "newest": dg.MetadataValue.table([dg.TableRecord(row) for row in newest])
        if newest
        else "No alert yet.",
    }
