"""What the UI shows of a stage that has run."""

from typing import Any, get_args

import dagster as dg

from glassmind_platform.assets.lineage import sources_of
from glassmind_platform.engine.plan import Stage
from glassmind_platform.lake.schema import AUDIT_EVENTS
from glassmind_platform.queries.status import ClaimState, read_status
from glassmind_platform.redaction.showing import shown
from glassmind_platform.report.summary import claims_table
from glassmind_platform.runs import Run
from glassmind_platform.text import markdown_block


def metadata_after(stage: Stage, run: Run, rows_written: int | None) -> dict[str, Any]:
    if stage.table is AUDIT_EVENTS:
        log = run.workspace.ledger.log
        return {"dagster/row_count": len(log.leaves), "signed head": log.signed_head or ""}
    metadata: dict[str, Any] = {"dagster/row_count": run.workspace.table(stage.table).row_count}
    if stage.view:
        lineage = {
            column: [dg.TableColumnDep(dg.AssetKey(table), name) for table, name in sources]
            for column, sources in sources_of(stage.view).items()
        }
        metadata |= {"rows written": rows_written, "dagster/column_lineage": dg.TableColumnLineage(lineage)}
    return metadata | _PARTICULARS.get(stage.table.name, lambda _: {})(run)


def _intake(run: Run) -> dict[str, Any]:
    assert run.intake is not None
    return {
        "read": shown(", ".join(str(path.absolute()) for path in run.source.paths[:20])) or "the inbox",
        "lines read": run.intake.lines,
        "taken": run.intake.taken,
        "repeated": run.intake.repeated,
        "refused": run.intake.refused_lines + run.intake.refused_files,
    }


def _claims(run: Run) -> dict[str, Any]:
    """A table to read, and a count for each state to plot."""
    agents = read_status(run.workspace)
    states = [claim.state for agent in agents for claim in agent.claims]
    counts = {f"claims {state}": states.count(state) for state in get_args(ClaimState)}
    return {"claims": dg.MetadataValue.md(claims_table(agents)), **counts}


def _alerts(run: Run) -> dict[str, Any]:
    return {
        "raised": len(run.told.alerts),
        "undelivered": sum(each.alerts for each in run.told.undelivered),
        "told": dg.MetadataValue.md(markdown_block("\n".join(run.told.lines()) or "Nothing new.")),
    }


_PARTICULARS = {
    "receipts": _intake,
    "claim_evaluations": _claims,
    "selfmodel_capability_claims": _claims,
    "alerts": _alerts,
}
