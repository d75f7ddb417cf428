"""One claim: how it stands and why, its past, its slices, and the samples that got worse."""

from typing import Any, Final

import polars as pl

from glassmind_platform.claims.claim import Claim
from glassmind_platform.queries.samples import (
    Slice,
    falls_short,
    in_slice,
    measured,
    slices_of,
)
from glassmind_platform.receipts.canonical import canonical_json
from glassmind_platform.report.chart import chart_of
from glassmind_platform.report.claims import ShownClaim
from glassmind_platform.report.history import Measured
from glassmind_platform.report.lineage import lots_of
from glassmind_platform.report.pages.episodes import described, pairs_of, worsened_first
from glassmind_platform.report.pages.visit import Visit
from glassmind_platform.report.scope import Capped, Scope, capped

MOST_SLICES: Final = 12
MOST_EPISODES: Final = 8
_MOST_CHECKS: Final = 20
_MOST_VERSIONS: Final = 12
_MOST_CHANGES: Final = 5


def gather(visit: Visit) -> dict[str, Any]:
    scope, claim = visit.scope, visit.claim()
    checks, numbers = claim.history.checks, _checkpoints(scope, claim)
    has_values = any(check.measurement.value is not None for check in checks)
    return {
        "title": claim.status.text,
        "tone": claim.tone,
        "claim": claim,
        "changes": capped(claim.changes, _MOST_CHANGES),
        "chart": chart_of(claim.declared, checks, claim.versions, numbers) if has_values else None,
        "checks": capped(checks[::-1], _MOST_CHECKS),
        "checkpoints": numbers,
        "versions": _last_of_each_version(checks),
        "weak": {canonical_json(each.where).decode(): each for each in claim.status.weak_slices},
        "evidence": _evidence(scope, claim),
    }


def _evidence(scope: Scope, claim: ShownClaim) -> dict[str, Any] | None:
    if claim.basis is None:
        return None
    terms, rows = claim.terms, claim.episodes(claim.basis)
    before = claim.episodes(claim.earlier) if claim.earlier else None
    slices, count = slices_of(terms, rows, before, MOST_SLICES, scope.scores)
    pairs = pairs_of(scope, claim)
    failing = worsened_first(claim, rows.filter(falls_short(terms) | pl.col("value").is_null()), pairs)
    worse = None if pairs is None else pairs.filter(pl.col("change").is_in(["worse", "lost"]))
    # A reader who came from an alert is first shown the worst slice, and the worst episode in it.
    worst = next((each for each in slices[:1] if _is_short(terms, each)), None)
    example = (in_slice(failing, worst.name) if worst else failing).head(1)
    examples = described(scope, claim, pl.concat([example, failing.head(MOST_EPISODES)]))
    return {
        "count": rows.height,
        "readable": measured(terms, rows).n,
        "slices": Capped(slices, count - len(slices)),
        "worst": worst,
        "example": examples[0] if example.height else None,
        "worse": None if worse is None else _first(worse.head(MOST_EPISODES).to_dicts(), worse.height),
        "lost": 0 if worse is None else worse["value"].null_count(),
        "failing": _first(examples[example.height :], failing.height),
        "missing": failing["value"].null_count(),
    }


def _is_short(terms: Claim, part: Slice) -> bool:
    return part.measured.value is not None and not terms.tolerates(part.measured.value)


def _first(rows: list[dict[str, Any]], total: int) -> Capped[dict[str, Any]]:
    return Capped(rows, total - len(rows))


def _checkpoints(scope: Scope, claim: ShownClaim) -> dict[int, int]:
    """By the position of a check's evidence, the first checkpoint that was signed on it."""
    numbers: dict[int, int] = {}
    for number, checkpoint in enumerate(scope.state.agent(claim.agent).checkpoints, start=1):
        if lot := lots_of(scope, checkpoint).get(claim.status.suite):
            numbers.setdefault(lot.position, number)
    return numbers


def _last_of_each_version(checks: list[Measured]) -> Capped[tuple[Measured, Measured | None]]:
    """Newest first, each with that of the version before. A version that fell is shown at its fall."""
    last: dict[str, Measured] = {}
    for check in checks:
        known = last.get(check.lot.profile)
        if known is None or known.mark != "falsified" or check.mark in ("falsified", "met"):
            last[check.lot.profile] = check
    newest = [*reversed(last.values())]
    return capped(list(zip(newest, [*newest[1:], None], strict=False)), _MOST_VERSIONS)
