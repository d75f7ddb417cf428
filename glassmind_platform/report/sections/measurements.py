"""The newest value of each metric that no claim speaks of."""

from typing import Final

import polars as pl

from glassmind_platform.report.scope import Capped, Scope, capped_rows
from glassmind_platform.rows import SESSION_KEY
from glassmind_platform.views.evidence import MEASUREMENTS

MOST_ROWS: Final = 50
_SUBJECT: Final = ("agent", "suite", "metric")


def gather(scope: Scope) -> Capped[dict[str, object]] | None:
    columns = [*SESSION_KEY, "suite", "metric", "value", "low", "high", "n", "n_missing"]
    claimed = pl.DataFrame(
        [(claim.agent, claim.suite, claim.metric) for claim in scope.state.config.claims],
        dict.fromkeys(_SUBJECT, pl.String),
        orient="row",
    )
    unclaimed = scope.read(MEASUREMENTS.table, columns).join(claimed, on=_SUBJECT, how="anti")
    newest = scope.newest_first(unclaimed).unique(_SUBJECT, keep="first").sort(_SUBJECT)
    return capped_rows(newest, MOST_ROWS) or None
