"""A claim on a fixed suite, held against one build by the rule that `run` uses."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

import msgspec

from glassmind_platform.builds.labels import stored_id
from glassmind_platform.builds.lock import Suite
from glassmind_platform.builds.results import Run, Session, flaw_of
from glassmind_platform.claims.claim import Claim, ppm
from glassmind_platform.claims.fixture import breaks
from glassmind_platform.claims.measuring import Measurement, Unit, measure
from glassmind_platform.claims.units import one_for_each_conversation, one_for_each_sample, units_for
from glassmind_platform.receipts.receipt import ENDED_WITHOUT_ERROR
from glassmind_platform.text import figure

State = Literal["broken", "no_results", "thin", "holds"]
_WORST_FIRST: Sequence[State] = ("broken", "no_results", "thin", "holds")


@dataclass(frozen=True)
class HeldClaim:
    id: str
    agent: str
    suite: str
    metric: str
    state: State
    reason: str
    measured_value: float | None = None
    n: int = 0


def is_fixed(claim: Claim, baseline: Suite | None, runs: Sequence[Run]) -> bool:
    """A recording is a stream, unless it was accepted as a baseline. What has no results may be either."""
    if claim.rule:
        return claim.rule == "fixture"
    return baseline is not None or not (runs and runs[0][0].is_stream)


def hold(claim: Claim, runs: Sequence[Run], known: Collection[str] = ()) -> HeldClaim:
    """Each run is held alone, and the worst decides. Samples that are not `known` neither help nor harm."""
    names = claim.claim_id, claim.agent, claim.suite, claim.metric
    units = [_units(claim, run, known) for run in runs]
    if known and not any(units):
        units = [_units(claim, run, ()) for run in runs]
    measured = [measure(each, claim.range) for each in units]
    if not any(each.n for each in measured):
        tagged = " with its tags" * bool(claim.where)
        usable = f'a "{claim.metric}" within its range'
        lack = f"no sample{tagged} has {usable}" if runs else f"{claim.agent} has no results on {claim.suite}"
        return HeldClaim(*names, "no_results", lack)
    full_size = max(each.size for each in measured)
    held = [
        HeldClaim(*names, *_assess(claim, each, flaw_of([run]), full_size), each.value, each.n)
        for run, each in zip(runs, measured, strict=True)
    ]
    return min(
        held, key=lambda each: (_WORST_FIRST.index(each.state), claim.sign * (each.measured_value or 0))
    )


def _assess(claim: Claim, run: Measurement, flaw: str | None, full_size: int) -> tuple[State, str]:
    if run.size < claim.min_n:
        return "thin", f"the run has {run.size:,} units, and min_n is {claim.min_n:,}"
    if not flaw and ppm(run.n / full_size) < ppm(claim.min_coverage):
        flaw = f"{run.n:,} of {full_size:,} units have a value, and min_coverage is {claim.min_coverage:g}"
    said = f"{claim.measure} is {figure(run.value)} (n = {run.n:,})"
    asked = f"{claim.direction.replace('_', ' ')} {claim.threshold:g}"
    if breaks(claim, run, is_thin=bool(flaw), lacking=full_size - run.size):
        return "broken", f"{said}: not {asked}, and beyond the tolerance of {claim.tolerance:g}"
    if flaw or run.value is None:
        return "thin", flaw or "no unit has a value"
    if claim.is_met_by(run.value):
        return "holds", f"{said}, which is {asked}"
    return "holds", f"{said}: not {asked}, but within the tolerance of {claim.tolerance:g}"


def _units(claim: Claim, run: Run, known: Collection[str]) -> list[Unit]:
    units = [
        unit
        for session in run
        for unit in _units_of(claim, session)
        if not known
        or unit.weight > 1
        or stored_id(unit.conversation or unit.sample or unit.episode, session.format) in known
    ]
    return one_for_each_conversation(one_for_each_sample(units, "fixture"))


def _units_of(claim: Claim, session: Session) -> list[Unit]:
    rows = [
        {
            "episode": each.name,
            "status": each.status,
            "units": each.units,
            "tags": each.tags,
            "assurance": each.assurance,
            "ended_at": None,
            "ended_by": each.ended_by,
            "scores": [
                {"metric": metric, "value": each.scores[metric]}
                for metric in {claim.metric, ENDED_WITHOUT_ERROR} & each.scores.keys()
            ],
        }
        for each in session.episodes
    ]
    tags = session.opening.get("tags")
    shared = msgspec.json.encode(tags).decode() if tags else None
    return units_for(claim, rows, shared, session.is_stream, session.is_traced)
