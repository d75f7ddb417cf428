"""The episodes behind a claim's figure, or one slice of them, worst first."""

from dataclasses import replace
from typing import Any

import polars as pl

from glassmind_platform.judging.slices import UNITS_IN_VIEW, describe_where
from glassmind_platform.queries.samples import in_slice, measured, paired, worst_first
from glassmind_platform.queries.turns import Fault, faults_of
from glassmind_platform.receipts.canonical import canonical_json, load_canonical
from glassmind_platform.report.claims import ShownClaim
from glassmind_platform.report.links import NotFoundError, named
from glassmind_platform.report.pages.compare import has_own_values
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
    ranked = worsened_first(claim, rows, pairs_of(visit.scope, claim))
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


def pairs_of(scope: Scope, claim: ShownClaim) -> pl.DataFrame | None:
    """A run's samples beside those of the run that it is held against."""
    if (
        claim.basis
        and claim.earlier
        and claim.rule == "fixture"
        and has_own_values(scope, claim, claim.basis)
    ):
        return paired(claim.terms, claim.episodes(claim.earlier), claim.episodes(claim.basis))
    return None


def worsened_first(claim: ShownClaim, rows: pl.DataFrame, pairs: pl.DataFrame | None) -> pl.DataFrame:
    """A sample that always failed explains no fall. One that got worse has the value that it `was`."""
    ranked = worst_first(claim.terms, rows)
    if pairs is None:
        return ranked.with_columns(was=None)
    worse = pairs.filter(change="worse").select(sample="name", was="value_before")
    joined = ranked.join(worse, on="sample", how="left", maintain_order="left")
    return joined.sort(
        ~(pl.col("is_short") & pl.col("was").is_not_null()).fill_null(False), maintain_order=True
    )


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
