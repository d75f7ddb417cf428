"""Two versions or checkpoints on one claim, sample by sample."""

from dataclasses import dataclass
from typing import Any, Final

import polars as pl

from glassmind_platform.audit.lot import Lot
from glassmind_platform.claims.measuring import Measurement
from glassmind_platform.queries.samples import CHANGES, Basis, measured, paired, slices_of
from glassmind_platform.receipts.canonical import load_canonical
from glassmind_platform.report.claims import ShownClaim
from glassmind_platform.report.lineage import lots_of
from glassmind_platform.report.links import NotFoundError, address_of
from glassmind_platform.report.pages.visit import Visit
from glassmind_platform.report.rendering import moment
from glassmind_platform.report.scope import Capped, Scope, capped
from glassmind_platform.report.standing import worst_first
from glassmind_platform.text import plural
from glassmind_platform.views.evidence import SESSIONS

_MOST_SLICES: Final = 8
_MOST_CHOICES: Final = 50
_MOST_CHANGES: Final = 12
_MOST_CLAIMS: Final = 1000


@dataclass(frozen=True)
class Side:
    basis: Basis
    rows: pl.DataFrame
    measured: Measurement
    mark: str | None


def gather(visit: Visit) -> dict[str, Any]:
    scope = visit.scope
    if "id" not in visit.query:
        claims = (ShownClaim(scope, *each) for each in worst_first(scope.agents))
        comparable = [each for each in claims if len(_timeline(scope, each)) > 1]
        return {"title": "Compare", "claim": None, "claims": capped(comparable, _MOST_CLAIMS)}
    claim = visit.claim()
    before, after = (_side(claim, basis) for basis in _chosen(visit, claim))
    is_pairable = has_own_values(scope, claim, after.basis)
    pairs = paired(
        claim.terms, before.rows, after.rows, by="sample" if claim.rule == "fixture" else "episode"
    )
    counts = dict.fromkeys(CHANGES, 0) | dict(pairs["change"].value_counts().iter_rows())
    slices, count = slices_of(claim.terms, after.rows, before.rows, _MOST_SLICES, scope.scores)
    lots = before.basis.lot, after.basis.lot
    is_paired = is_pairable and counts["new"] + counts["gone"] < pairs.height
    changed = f"{plural(counts['worse'], 'sample')} got worse, and {counts['better']:,} better"
    if counts["lost"]:
        changed += f"; {counts['lost']:,} lost {'its' if counts['lost'] == 1 else 'their'} value"
    return {
        "title": changed if is_paired else "Before and after",
        "claim": claim,
        "sides": {"before": before, "after": after},
        "changes": capped(scope.profile_changes(lots[0].profile, lots[1].profile), _MOST_CHANGES),
        "is_same_eval": lots[0].eval_digest == lots[1].eval_digest,
        "counts": counts,
        "is_paired": is_paired,
        "paged": visit.paged(pairs),
        "slices": Capped(slices, count - len(slices)),
        "choices": _choices(scope, claim, lots),
        "handles": address_of("compare", claim.query).query,
        "own": claim.query | {"before": lots[0].position, "after": lots[1].position},
    }


def has_own_values(scope: Scope, claim: ShownClaim, basis: Basis) -> bool:
    """Some harnesses give each sample the whole run's value, which says nothing of the sample."""
    key = (claim.agent, basis.lot.session)
    stated = scope.workspace.table(SESSIONS.table).read(["conditions"], sessions=[key])["conditions"]
    shared = load_canonical(stated.item() or "{}").get("whole_run_metrics") if len(stated) else None
    return not (isinstance(shared, list) and claim.terms.metric in shared)


def _timeline(scope: Scope, claim: ShownClaim) -> list[Lot]:
    return scope.state.agent(claim.agent).timeline(claim.status.suite).lots


def _chosen(visit: Visit, claim: ShownClaim) -> list[Basis]:
    """By default, the evidence that decides the claim, against the last on which it held."""
    lots = _timeline(visit.scope, claim)
    if len(lots) < 2:
        raise NotFoundError(
            "There is nothing to compare yet", "The claim's suite needs a second run or version."
        )
    by_position, chosen = {lot.position: lot for lot in lots}, {}
    for name in ("before", "after"):
        if (position := visit.number(name)) is not None and position not in by_position:
            raise NotFoundError(
                "That evidence is not on the claim's suite", "The claim may have been edited."
            )
        chosen[name] = None if position is None else claim.basis_at(by_position[position])
    after = chosen["after"] or claim.basis or claim.basis_at(lots[-1])
    if before := chosen["before"] or (claim.status.state != "live" and claim.earlier):
        return [before, after]
    older = lots[: lots.index(after.lot)] or lots[1:2]
    return [claim.basis_at([*older, *(lot for lot in older if lot.profile != after.lot.profile)][-1]), after]


def _side(claim: ShownClaim, basis: Basis) -> Side:
    rows, check = claim.episodes(basis), claim.check_at(basis.lot)
    if check:
        return Side(basis, rows, check.measurement, check.mark)
    return Side(basis, rows, measured(claim.terms, rows), None)


def _choices(scope: Scope, claim: ShownClaim, chosen: tuple[Lot, Lot]) -> dict[str, dict[int, str]]:
    """For each kind of choice, its labels by the position of their evidence. Newest first."""
    lots, versions = _timeline(scope, claim), claim.versions
    newest = {lot.profile: lot for lot in lots}
    numbered = list(enumerate(scope.state.agent(claim.agent).checkpoints, start=1))[-_MOST_CHOICES:]
    signed = [(number, lots_of(scope, each).get(claim.status.suite)) for number, each in numbered]
    checked = {
        lot.position: lot for lot in (*(each.lot for each in claim.history.checks[-_MOST_CHOICES:]), *chosen)
    }
    choices = {
        "Versions": {
            lot.position: str(versions[lot.profile]) for lot in [*newest.values()][::-1][:_MOST_CHOICES]
        },
        "Checkpoints": {
            lot.position: f"Checkpoint {number}: {versions[lot.profile].name}"
            for number, lot in signed[::-1]
            if lot
        },
        "Checks": {
            position: f"{moment(lot.ended_at)}: {versions[lot.profile].name}"
            for position, lot in sorted(checked.items(), reverse=True)
        },
    }
    # The first label of each side is the one shown, and within one version only the dates differ.
    return dict(reversed(choices.items())) if chosen[0].profile == chosen[1].profile else choices
