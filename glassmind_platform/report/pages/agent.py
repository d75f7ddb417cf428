"""One agent: its claims, its checkpoints, and what was measured that no claim speaks of."""

from typing import Any, Final

import polars as pl

from glassmind_platform.report.claims import ShownClaim
from glassmind_platform.report.lineage import lineage_of
from glassmind_platform.report.pages.visit import Visit
from glassmind_platform.report.scope import Capped, Scope, capped, capped_rows
from glassmind_platform.report.standing import verdict_on, worst_first
from glassmind_platform.rows import SESSION_KEY
from glassmind_platform.views.evidence import MEASUREMENTS

MOST_CLAIMS: Final = 200
MOST_SCORES: Final = 50
_SUBJECT: Final = ("agent", "suite", "metric")


def gather(visit: Visit) -> dict[str, Any]:
    scope, agent = visit.scope, visit.scope.agent_named(visit["name"])
    verdict = verdict_on([agent])
    return {
        "title": agent.agent,
        "tone": verdict.tone,
        "agent": agent,
        "verdict": verdict,
        "claims": capped([ShownClaim(scope, *each) for each in worst_first([agent])], MOST_CLAIMS),
        "lineage": lineage_of(scope, agent.agent),
        "unclaimed": _unclaimed(scope, agent.agent),
    }


def _unclaimed(scope: Scope, agent: str) -> Capped[dict[str, object]]:
    columns = [*SESSION_KEY, "suite", "metric", "value", "low", "high", "n", "n_missing"]
    claimed = pl.DataFrame(
        [(claim.agent, claim.suite, claim.metric) for claim in scope.state.claims_of(agent)],
        dict.fromkeys(_SUBJECT, pl.String),
        orient="row",
    )
    rows = scope.read(MEASUREMENTS.table, columns, pl.col("agent") == agent)
    newest = scope.newest_first(rows.join(claimed, on=_SUBJECT, how="anti")).unique(_SUBJECT, keep="first")
    return capped_rows(newest.sort(_SUBJECT), MOST_SCORES)
