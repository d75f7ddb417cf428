"""Each time that a claim was measured, in the order of the evidence."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Final, Literal

import polars as pl

from glassmind_platform.audit import events as ev
from glassmind_platform.audit.lot import Lot
from glassmind_platform.audit.state import State
from glassmind_platform.claims.claim import Claim
from glassmind_platform.claims.measuring import Measurement
from glassmind_platform.claims.statements import hash_of

Mark = Literal["met", "tolerated", "short", "falsified", "unjudged", "unmeasured"]

MARKS: Final[dict[Mark, str]] = {
    "met": "meets the claim",
    "tolerated": "within the tolerance",
    "short": "past the limit",
    "falsified": "falsified the claim",
    "unjudged": "not judged",
    "unmeasured": "no value observed",
}
_WHY_UNJUDGED: Final = {
    "thin": "too little evidence",
    "other_eval": "the test had changed",
    "older": "older than the claim",
    "backdated": "failing, and dated before the claim",
}


@dataclass(frozen=True)
class Measured:
    lot: Lot
    measurement: Measurement
    mark: Mark
    why_unjudged: str | None = None
    adopted: bool = False
    episodes_spent: int | None = None
    """Where it fell before the end of its lot."""


@dataclass(frozen=True)
class History:
    checks: list[Measured]
    left_out: int
    """Checks from when the claim was about another suite, metric or set of episodes."""
    was_moved: bool
    """Some check was judged against another threshold or tolerance than today's."""


class Histories:
    """One pass over the audit log serves every claim."""

    def __init__(self, state: State, measurements: Callable[[Claim], pl.DataFrame]) -> None:
        self._state, self._measurements = state, measurements
        self._falls: dict[tuple[str, int], int] = {}
        self._evaluations: dict[tuple[str, str], list[ev.ClaimEvaluated]] = defaultdict(list)
        self._declarations: dict[tuple[str, str], list[Claim]] = defaultdict(list)
        self._adoptions: set[tuple[str, int]] = set()
        for entry in state.entries_of(ev.ClaimEvaluated, ev.ClaimAdded, ev.Falsified, ev.ConfigUsed):
            match entry.event:
                case ev.ClaimEvaluated() as event:
                    self._evaluations[event.agent, event.claim_id].append(event)
                case ev.ClaimAdded() as event:
                    self._adoptions.add((event.claim_id, event.evidence_position))
                case ev.Falsified() as event:
                    self._falls[event.claim_id, event.evidence_position] = event.episodes_spent
                case ev.ConfigUsed() as event:
                    for claim in event.claims:
                        known = self._declarations[claim.agent, claim.claim_id]
                        known += [claim] if claim not in known[-1:] else []

    def latest(self, claim: Claim, most: int) -> list[Measured]:
        """Enough for a glance, at little cost however long the history is."""
        events = self._evaluations[claim.agent, claim.claim_id][-2 * most - 8 :]
        checks = self._judged(claim, events).checks
        return checks[-most:]

    def of(self, claim: Claim) -> History:
        history = self._judged(claim, self._evaluations[claim.agent, claim.claim_id])
        lots = self._state.agent(claim.agent).timeline(claim.suite).lots
        earlier = self._before(claim, history.checks, lots) if history.checks else []
        return replace(history, checks=[*earlier, *history.checks])

    def _judged(self, claim: Claim, events: Sequence[ev.ClaimEvaluated]) -> History:
        key = (claim.agent, claim.claim_id)
        edited = [each for each in self._declarations[key] if each != claim]
        declarations = {hash_of(each): each for each in edited}
        checks: dict[int, Measured] = {}
        elsewhere, was_moved = set(), False
        for event in events:
            position, declared = event.evidence_position, declarations.get(event.declaration_sha256, claim)
            if position is None or event.measurement is None:
                continue
            if declared is not claim and not _measure_the_same(declared, claim):
                elsewhere.add(position)
            elif position not in checks or checks[position].mark != "falsified":
                was_moved |= (declared.threshold, declared.tolerance) != (claim.threshold, claim.tolerance)
                checks[position] = Measured(
                    self._state.lots[position],
                    event.measurement,
                    _mark(claim, event.finding, event.measurement),
                    _WHY_UNJUDGED.get(event.finding),
                    adopted=(claim.claim_id, position) in self._adoptions,
                    episodes_spent=self._falls.get((claim.claim_id, position)),
                )
        lots = self._state.agent(claim.agent).timeline(claim.suite).lots
        newest = islice(
            (checks[lot.position] for lot in reversed(lots) if lot.position in checks), len(checks)
        )
        return History([*newest][::-1], len(elsewhere - checks.keys()), was_moved)

    def _before(self, claim: Claim, judged: Sequence[Measured], lots: Sequence[Lot]) -> list[Measured]:
        """Whole sessions from before the first check, so that a claim declared late still has a past."""
        if claim.where or claim.min_assurance or claim.quantile:
            return []  # `measurements` holds the mean over all episodes, which is not this claim's.
        if judged[0].lot == lots[0]:
            return []
        rows = self._measurements(claim).filter(pl.col("n") >= claim.min_n)
        figures = rows.select("session", "value", "n", "n_missing", "low", "high")
        unseen = {session: Measurement(*measured) for session, *measured in figures.iter_rows()}
        for check in judged:
            unseen.pop(check.lot.session, None)
        first, earlier = judged[0].lot, []
        for lot in lots:
            if lot == first:
                break
            if lot.closes_run and lot.eval_digest == first.eval_digest and lot.session in unseen:
                earlier.append(Measured(lot, unseen.pop(lot.session), "unjudged", "before the claim"))
        return earlier


def _measure_the_same(one: Claim, other: Claim) -> bool:
    return all(
        getattr(one, name) == getattr(other, name)
        for name in ("suite", "metric", "range", "where", "quantile")
    )


def _mark(claim: Claim, finding: ev.Finding, measurement: Measurement) -> Mark:
    if measurement.value is None:
        return "unmeasured"
    if finding == "falsified":
        return "falsified"
    if finding in _WHY_UNJUDGED:
        return "unjudged"
    if claim.is_met_by(measurement.value):
        return "met"
    return "tolerated" if claim.tolerates(measurement.value) else "short"
