"""Slices: one kind of task can break outright while the whole stays within the tolerance.

Each tag value is held against its own past. A unit passes if its value is within the tolerance.
"""

import json
import math
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, groupby, takewhile
from typing import Any, Final, NamedTuple

from glassmind_platform.audit import events as ev
from glassmind_platform.audit.lot import Lot
from glassmind_platform.audit.state import ClaimRecord
from glassmind_platform.audit.timeline import Timeline
from glassmind_platform.claims.claim import Claim, Rule
from glassmind_platform.claims.measuring import Measurement, Unit, measure
from glassmind_platform.judging.evidence import Evidence, measured_units, rule_for, units_in
from glassmind_platform.judging.readings import Cutoff, Reading, is_surely_short, read_run, read_window
from glassmind_platform.judging.versions import read_version, serving, since_signing
from glassmind_platform.receipts.canonical import canonical_json, load_canonical
from glassmind_platform.receipts.receipt import CONVERSATION_TAG, COUNT_TAGS

WEAK_SLICE: Final = "weak_slice"
UNITS_IN_VIEW: Final = 4000
FEWEST_UNITS: Final = 5
"""Before a collapse, and in it."""
LEAST_FALL: Final = 0.25
"""In the share that passes: against the slice's own past, and against the other units of the same time."""
_NEIGHBOURS_AS_ONE: Final = 5
_UNITS_RECALLED: Final = 1000


class SeenSlice(NamedTuple):
    where: dict[str, Any]
    measured: Measurement
    is_tried: bool
    is_short: bool


class _Slices:
    """Units in order, and for each slice the places of its own."""

    def __init__(self, claim: Claim, readings: Iterable[Reading], evidence: Evidence) -> None:
        self.units: list[Unit] = []
        self.places: dict[str, list[int]] = {}
        self.newest_from = 0
        for reading in readings:
            self.newest_from = len(self.units)
            for each in reading.measured:
                shared = evidence.slices(evidence.facts(claim.agent, each.session).tags)
                units = measured_units(claim, reading.rule, [each], evidence)
                names = {tags: {*shared, *evidence.slices(tags)} for tags in {unit.tags for unit in units}}
                for place, unit in enumerate(units, len(self.units)):
                    for name in names[unit.tags] if unit.episode else ():
                        self.places.setdefault(name, []).append(place)
                self.units += units
        passes = {
            value: value is not None and claim.tolerates(value)
            for value in {unit.value for unit in self.units}
        }
        self.passed = [float(passes[unit.value]) for unit in self.units]
        self.passed_before = [0.0, *accumulate(self.passed)]

    def share(self, places: Sequence[int]) -> float:
        return sum(map(self.passed.__getitem__, places)) / len(places)


def weigh_slices(record: ClaimRecord, timeline: Timeline, evidence: Evidence) -> Iterator[ev.AnyEvent]:
    """Log the slices that are weak in any serving version, and make each new one a failure mode."""
    claim, rule = record.terms, rule_for(record.terms, record.adopted_on, evidence)
    known = {canonical_json(each.where).decode(): each for each in record.weak_slices}
    views = [
        _Slices(claim, readings, evidence)
        for version in serving(claim, rule, timeline, evidence, record.statement.eval_digest)
        for readings in _past_and_present(record, rule, timeline, version, evidence)
        if known or rule == "sequential" or len(readings) > 1  # A run with no past has nothing to fall from.
    ]
    if not views:
        return
    weak = dict(found for view in views for found in _weak_slices(claim, view, rule, known))
    listed = tuple(weak[name] for name in sorted(weak))
    if listed != record.weak_slices:
        yield ev.SlicesWeighed(agent=claim.agent, claim_id=claim.claim_id, weak=listed)
    for name in sorted(weak.keys() - known.keys()):
        found = weak[name]
        value = "not measured" if found.measured_value is None else f"{found.measured_value:.3g}"
        yield ev.FailureModeFound(
            agent=claim.agent,
            kind=WEAK_SLICE,
            name=f"{claim.claim_id} where {describe_where(found.where)}",
            text=f"On {claim.suite} where {describe_where(found.where)}, {claim.measure} is {value} "
            f"(n = {found.n:,}); {found.passed_before:.0%} of such units passed before",
            sessions=(record.current.session,),
        )


def seen_slices(
    record: ClaimRecord, timeline: Timeline, evidence: Evidence, scores: Collection[str]
) -> list[SeenSlice]:
    """Each slice in the evidence that a claim answers for, once for each serving version that has it."""
    claim, rule = record.terms, rule_for(record.terms, record.adopted_on, evidence)
    seen = []
    for version in serving(claim, rule, timeline, evidence, record.statement.eval_digest):
        cutoff = since_signing(record, version)
        reading = (
            read_window(claim, timeline, version, evidence, cutoff, _UNITS_RECALLED)
            if rule == "sequential"
            else read_version(claim, rule, record, timeline, version, evidence, cutoff)
        )
        slices = _Slices(claim, filter(None, [reading]), evidence)
        for name, places in slices.places.items():
            if not is_known_only_afterwards(where := load_canonical(name), scores):
                measured = measure([slices.units[place] for place in places], claim.range)
                is_tried = measured.n >= FEWEST_UNITS
                seen.append(
                    SeenSlice(where, measured, is_tried, is_tried and is_surely_short(claim, measured))
                )
    return seen


def is_known_only_afterwards(where: Mapping[str, object], scores: Collection[str]) -> bool:
    """Counts, and the marks of these scores, tell how a task went, and not what kind it was."""
    marks = {f"has_{name.partition('=')[0]}" for name in scores}
    return any(name in (*COUNT_TAGS, CONVERSATION_TAG) or name in marks for name in where)


def describe_where(where: Mapping[str, object]) -> str:
    return ", ".join(f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in where.items())


def _past_and_present(
    record: ClaimRecord, rule: Rule, timeline: Timeline, version: Lot, evidence: Evidence
) -> Iterator[list[Reading]]:
    """A run follows the one before it, and the one that was signed. A stream follows its forerunner's."""
    claim = record.terms
    if rule == "sequential":
        shared = evidence.facts(claim.agent, version.session).tags
        newest = units_in(claim, version, evidence)
        is_tagged = shared or not newest or any(unit.tags for unit in newest)
        if is_tagged and (
            present := read_window(claim, timeline, version, evidence, Cutoff(), UNITS_IN_VIEW)
        ):
            room = UNITS_IN_VIEW - present.measurement.size
            lots = [each for each in timeline.lots if each.eval_digest == version.eval_digest]
            earlier = [*takewhile(lambda each: each.profile != version.profile, lots)][-1:] * (room > 0)
            pasts = (read_window(claim, timeline, each, evidence, Cutoff(), room) for each in earlier)
            yield [*filter(None, pasts), present]
        return
    present = read_version(claim, rule, record, timeline, version, evidence, Cutoff())
    if present and present.run and not present.is_trial:
        runs = dict.fromkeys([present.run.repeats, timeline.run_of(record.adopted_on.session)])
        pasts = (read_run(claim, run, evidence) for run in runs if run and run is not present.run)
        yield from [[past, present] for past in pasts if past] or [[present]]


def _weak_slices(
    claim: Claim, slices: _Slices, rule: Rule, known: Mapping[str, ev.WeakSlice]
) -> Iterator[tuple[str, ev.WeakSlice]]:
    watched = {name: places for name, places in slices.places.items() if len(places) >= 2 * FEWEST_UNITS}
    for name, before in known.items():
        newest = [place for place in slices.places.get(name, ()) if place >= slices.newest_from]
        newest = newest[-max(FEWEST_UNITS, before.n) :] if rule == "sequential" else newest
        if len(newest) < min(FEWEST_UNITS, before.n or FEWEST_UNITS):
            yield name, before
        elif slices.share(newest) < before.passed_before - LEAST_FALL / 2:
            yield name, _weak(claim, slices, name, newest, before.passed_before)
    for name, places in watched.items():
        if name not in known and (start := _collapse(slices, places, rule, claim.alpha / len(watched))):
            found = _weak(claim, slices, name, places[start:], slices.share(places[:start]))
            if (
                found.measured_value is None
                or found.n < len(places) - start
                or not claim.is_met_by(found.measured_value)
            ):
                yield name, found


def _weak(claim: Claim, slices: _Slices, name: str, places: Sequence[int], before: float) -> ev.WeakSlice:
    measured = measure([slices.units[place] for place in places], claim.range)
    return ev.WeakSlice(load_canonical(name), measured.value, measured.n, round(before, 6))


def _collapse(slices: _Slices, places: Sequence[int], rule: Rule, alpha: float) -> int | None:
    """How many of the slice's units came before it collapsed, by the likelihood ratio of the best split."""
    if rule == "sequential":
        groups = _neighbours(places)
        starts, shares = [group[0] for group in groups], map(slices.share, groups)
    else:
        starts, shares = list(places), map(slices.passed.__getitem__, places)
    totals, count, first = [0.0, *accumulate(shares)], len(starts), bisect_left(starts, slices.newest_from)
    splits = range(first, count) if rule == "sequential" else [first]
    best, split = max(
        ((_gain(totals[at], at, totals[-1] - totals[at], count - at), at) for at in splits), default=(0.0, 0)
    )
    # The budget is also shared among the places at which the slice could have broken, and looks at it.
    if best < math.log((count**2 if rule == "sequential" else count) / alpha):
        return None
    start = bisect_left(places, starts[split]) if split < count else len(places)
    own = places[start:]
    since = own[0] if rule == "sequential" else slices.newest_from
    others = len(slices.units) - since - len(own)
    others_passed = slices.passed_before[-1] - slices.passed_before[since] - slices.share(own) * len(own)
    return start if others and others_passed / others - slices.share(own) >= LEAST_FALL else None


def _neighbours(places: Sequence[int]) -> list[list[int]]:
    """One outage fails episodes that follow each other, so a few such count as one."""
    stretches = groupby(enumerate(places), lambda pair: (pair[1] - pair[0], pair[1] // _NEIGHBOURS_AS_ONE))
    return [[place for _, place in stretch] for _, stretch in stretches]


def _gain(passed_before: float, before: int, passed_after: float, after: int) -> float:
    """How much likelier two rates are than one, as a logarithm. Nothing unless the rate fell far."""
    if min(before, after) < FEWEST_UNITS or passed_before / before - passed_after / after < LEAST_FALL:
        return 0
    apart = _log_likelihood(passed_before, before) + _log_likelihood(passed_after, after)
    return apart - _log_likelihood(passed_before + passed_after, before + after)


def _log_likelihood(passed: float, count: int) -> float:
    return sum(part * math.log(part / count) for part in (passed, count - passed) if part > 1e-9)
