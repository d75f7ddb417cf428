"""The SelfModel plane: measurements, what they do to claims, checkpoints and the governance hash."""

from typing import Any, get_args

import dagster as dg

from glassmind_platform.assets.tables import refreshed, table_asset, view_asset
from glassmind_platform.lake.schema import AUDIT_EVENTS
from glassmind_platform.orchestration.resource import RunParam
from glassmind_platform.queries.status import ClaimState, read_status
from glassmind_platform.report.summary import claims_table
from glassmind_platform.review.decisions import review_claims, take_snapshots
from glassmind_platform.views.decisions import (
    CAPABILITY_CLAIMS,
    CLAIM_EVALUATIONS,
    FAILURE_MODES,
    GOVERNANCE,
    SELFMODEL_RECORDS,
)
from glassmind_platform.views.evidence import MEASUREMENTS


class SnapshotConfig(dg.Config):
    """Without `snapshot`, only a claim's first adoption takes one."""

    snapshot: bool = False
    agent: str | None = None


measurements = view_asset(MEASUREMENTS, "selfmodel")


@table_asset(CLAIM_EVALUATIONS.table, "selfmodel", [MEASUREMENTS.table])
def claim_evaluations(run: RunParam, config: SnapshotConfig) -> dg.MaterializeResult[None]:
    run.require_checked()
    workspace, history = run.workspace, run.intake.history if run.intake else set()
    run.decisions += (
        take_snapshots(workspace, config.agent, history)
        if config.snapshot
        else review_claims(workspace, history)
    )
    return refreshed(run, CLAIM_EVALUATIONS, **_claims_now(run))


def _claims_now(run: RunParam) -> dict[str, Any]:
    """A table to read, and a count for each state to plot."""
    agents = read_status(run.workspace)
    states = [claim.state for agent in agents for claim in agent.claims]
    counts = {f"claims {state}": states.count(state) for state in get_args(ClaimState)}
    return {"claims": dg.MetadataValue.md(claims_table(agents)), **counts}


selfmodel_records = view_asset(SELFMODEL_RECORDS, "selfmodel", [CLAIM_EVALUATIONS.table])


@table_asset(CAPABILITY_CLAIMS.table, "selfmodel", [SELFMODEL_RECORDS.table])
def selfmodel_capability_claims(run: RunParam) -> dg.MaterializeResult[None]:
    return refreshed(run, CAPABILITY_CLAIMS, **_claims_now(run))


selfmodel_failure_modes = view_asset(FAILURE_MODES, "selfmodel", [SELFMODEL_RECORDS.table])
governance = view_asset(GOVERNANCE, "governance", [SELFMODEL_RECORDS.table, CAPABILITY_CLAIMS.table])


@table_asset(AUDIT_EVENTS, "governance", [CLAIM_EVALUATIONS.table])
def audit_events(run: RunParam) -> dg.MaterializeResult[None]:
    # Each step appends its own events as it decides. This asset shows the head that they have come to.
    log = run.workspace.ledger.log
    head = dg.MetadataValue.text(log.signed_head or "")
    return dg.MaterializeResult(metadata={"dagster/row_count": len(log.leaves), "signed head": head})
