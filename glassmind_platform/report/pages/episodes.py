"""The episodes behind a claim's figure, or one slice of them, worst first."""

from dataclasses import replace
from typing import Any

import polars as pl

from glassmind_platform.judging.slices import UNITS_IN_VIEW, describe_where
from glassmind_platform.queries.samples import in_slice, measured, worst_first
from glassmind_platform.queries.turns import Fault, faults_of
from glassmind_platform.receipts.canonical import canonical_json, load_canonical
from glassmind_platform.report.claims import ShownClaim
from glassmind_platform.report.links import NotFoundError, named
from glassmind_platform.report.pages.visit import Visit
from glassmind_platform.report.scope import Scope


def gather(visit: Visit) -> dict[str, Any]:
    claim, handle = visit.claim(), visit.query.get("slice")
    if (basis := claim.basis) is None:
        raise NotFoundError(f"Claim {claim.status.id} has no evidence yet", "So it has no episodes to show.")
    weak = {canonical_json(each.where).decode(): each for each in claim.status.weak_slices}
    name = handle and named(handle, weak)
    if name and "weak" in visit.query and claim.rule == "sequential" and claim.record:
        # A slice of a stream is watched over far more than the claim's window.
        basis = replace(basis, lot=claim.record.current, n=UNITS_IN_VIEW, n_missing=0, episodes_spent=None)
        rows = in_slice(claim.episodes(basis), name).tail(max(1, weak[name].n))
    else:
        rows = claim.episodes(basis)
        name = handle and (name or named(handle, rows["slices"].explode().drop_nulls().unique()))
        if handle and not name:
            raise NotFoundError("That slice is not in the claim's evidence", "Newer evidence may have come.")
        rows = in_slice(rows, name) if name else rows
    if rows.is_empty():
        raise NotFoundError("Its episodes cannot be read", "`glassmind rebuild` derives them again.")
    ranked = worst_first(claim.terms, rows)
    paged = visit.paged(ranked)
    return {
        "title": f"Episodes where {describe_where(load_canonical(name))}" if name else "All episodes",
        "claim": claim,
        "basis": basis,
        "measured": measured(claim.terms, rows),
        "is_a_slice": bool(name),
        "short": ranked["is_short"].sum(),
        "paged": paged,
        "rows": described(visit.scope, claim, paged.rows),
        "own": claim.query | {"slice": name or None, "weak": visit.query.get("weak")},
    }


def described(scope: Scope, claim: ShownClaim, rows: pl.DataFrame) -> list[dict[str, Any]]:
    """Each with its `fault`, and its count of failed spans."""
    faults = faults_of(scope.workspace, claim.agent, rows)
    return [
        row
        | {
            "fault": faults.get((row["session"], row["episode"]), Fault()),
            "errors": load_canonical(row["tags"] or "{}").get("error_spans"),
        }
        for row in rows.iter_rows(named=True)
    ]
