"""What one version's newest evidence says about a claim: a run under the fixture rule, or else a window."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Final

from glassmind_platform.audit import events as ev
from glassmind_platform.audit.lot import Lot
from glassmind_platform.audit.timeline import SuiteRun, Timeline
from glassmind_platform.claims.claim import Claim, Rule, ppm
from glassmind_platform.claims.measuring import Measurement, Unit, measure
from glassmind_platform.claims.statements import MeasuredSession
from glassmind_platform.claims.units import sample_of, stretch_of
from glassmind_platform.judging.evidence import Episodes, measured_units

_CUT_SHORT: Final = "the run was cancelled or cut short"


@dataclass(frozen=True)
class Reading:
    rule: Rule
    lot: Lot
    """The newest evidence in it."""
    since_position: int
    measured: tuple[MeasuredSession, ...]
    units: Sequence[Unit]
    measurement: Measurement
    thin: str | None
    """Why it can neither adopt nor renew."""
    run: SuiteRun | None = None
    lacking: int = 0
    """How many units a partial run has yet to bring."""
    is_trial: bool = False

    def as_version(self) -> ev.VersionRead:
        return ev.VersionRead(self.lot.position, self.measurement, self.since_position)


@dataclass(frozen=True)
class Cutoff:
    """Admits only evidence from a point in the audit log on."""

    position: int = 0
    episodes_spent: int = 0
    """Episodes of the event at `position` that came before the point."""
    not_older_than: tuple[Lot, ...] = ()
    """Leaves out what came after one of these, and is dated before it."""
    arrived_after: datetime | None = None

    def __and__(self, other: "Cutoff") -> "Cutoff":
        return Cutoff(
            *max((self.position, self.episodes_spent), (other.position, other.episodes_spent)),
            self.not_older_than + other.not_older_than,
            max(filter(None, (self.arrived_after, other.arrived_after)), default=None),
        )

    def admits(self, lot: Lot) -> bool:
        return (
            lot.position >= self.position
            and not (self.arrived_after and lot.arrived_at <= self.arrived_after)
            and not any(
                lot.position > each.position and lot.is_older_than(each) for each in self.not_older_than
            )
        )

    def admits_all_of(self, lot: Lot) -> bool:
        return self.admits(lot) and not (lot.position == self.position and self.episodes_spent)

    def episodes_of(self, lot: Lot) -> tuple[str, ...]:
        spent = self.episodes_spent if lot.position == self.position else 0
        return lot.settled.episodes[spent:] if self.admits(lot) else ()


def read_run(claim: Claim, run: SuiteRun, evidence: Episodes, full_size: int = 0) -> Reading | None:
    """None where it holds nothing that the claim's `where` is about."""
    shards = [
        lot for name, lot in sorted(run.shards.items()) if not claim.where or evidence.units(claim, name)
    ]
    if not shards:
        return None
    facts = [evidence.facts(claim.agent, lot.session) for lot in shards]
    measured = tuple(
        _measured(lot.session, None, each.lost_receipts) for lot, each in zip(shards, facts, strict=True)
    )
    units, whole = evidence.run(claim, measured)
    is_trial = whole.size < claim.min_n
    is_partial = bool(full_size) and ppm(whole.size / full_size) < ppm(claim.min_coverage)
    flaws = {
        f"the run has {whole.size} units, and min_n is {claim.min_n}": is_trial,
        f"the run has {whole.size} units, against {full_size} in a full one": is_partial,
        _gaps(sum(each.lost_receipts for each in facts)): any(each.lost_receipts for each in facts),
        _CUT_SHORT: any(each.partial for each in facts),
        "the run never closed, so its tail may be lost": any(
            lot.settled.session_state == "unclosed" for lot in shards
        ),
    }
    thin = next((flaw for flaw, has_it in flaws.items() if has_it), why_uncovered(claim, whole))
    positions = sorted(shards, key=lambda lot: lot.position)
    lacking = max(0, full_size - whole.size) if thin else 0
    return Reading(
        "fixture", positions[-1], positions[0].position, measured, units, whole, thin, run, lacking, is_trial
    )


def read_window(
    claim: Claim, timeline: Timeline, version: Lot, evidence: Episodes, cutoff: Cutoff, size: int = 0
) -> Reading | None:
    """The latest `window` units of one version, or `size` of them, whichever sessions they are in."""
    lots = (lot for lot in timeline.newest_first() if lot.has_the_subject_of(version) and not lot.is_history)
    return read_lots(claim, lots, evidence, cutoff, size or claim.window)


def read_lots(
    claim: Claim, newest_first: Iterable[Lot], evidence: Episodes, cutoff: Cutoff, size: float = math.inf
) -> Reading | None:
    lots: dict[int, Lot] = {}
    chosen: dict[str, dict[str, None]] = {}
    samples: set[object] = set()
    turns: Counter[str] = Counter()
    for lot, unit in _units_newest_first(claim, newest_first, evidence, cutoff):
        session = lot.session
        if (sample := stretch_of(unit, turns) or (session, sample_of(unit, "sequential"))) not in samples:
            if size <= 0:
                break
            samples.add(sample)
            size -= unit.weight
        lots[lot.position] = lot
        chosen.setdefault(session, {}).update({unit.episode: None} if unit.episode else {})
    if not lots:
        return None
    lost = _lost_among(claim, lots.values(), evidence)
    measured = tuple(_measured(name, tuple(reversed(chosen[name])), lost[name]) for name in reversed(chosen))
    units = measured_units(claim, "sequential", measured, evidence)
    window, newest = measure(units, claim.range), next(iter(lots.values()))
    just_lost = min(lost[newest.session], newest.settled.lost_receipts or 0)
    flaws = {
        f"{window.size} episodes have settled, and min_n is {claim.min_n}": window.size < claim.min_n,
        _gaps(just_lost): just_lost,
        _CUT_SHORT: evidence.facts(claim.agent, newest.session).partial,
    }
    thin = next((flaw for flaw, has_it in flaws.items() if has_it), why_uncovered(claim, window))
    return Reading("sequential", newest, min(lots), measured, units, window, thin)


def assess(claim: Claim, reading: Reading) -> tuple[ev.Finding, str]:
    """How a reading stands to the threshold and the tolerance, in a word and in a sentence."""
    value = reading.measurement.value
    if reading.thin or value is None:
        return "thin", f"too thin to judge: {reading.thin}"
    said = f"{claim.measure} is {value:.6g} (n = {reading.measurement.n:,})"
    asked = f"{claim.direction.replace('_', ' ')} {claim.threshold:g}"
    if claim.is_met_by(value):
        return "holds", f"{said}, which is {asked}"
    if claim.tolerates(value):
        return "within_tolerance", f"{said}: not {asked}, but within the tolerance of {claim.tolerance:g}"
    return "falls_short", f"{said}: not {asked}, and beyond the tolerance of {claim.tolerance:g}"


def figure_of(claim: Claim, reading: Reading) -> str:
    """What its value says, however thin it is."""
    return assess(claim, replace(reading, thin=None))[1]


def falls_short(claim: Claim, measured: Measurement) -> bool:
    return measured.value is not None and not claim.tolerates(measured.value)


def is_surely_short(claim: Claim, measured: Measurement) -> bool:
    """Even the better end of its interval is beyond the tolerance."""
    end = measured.high if claim.direction == "at_least" else measured.low
    return falls_short(claim, measured) and (end is None or not claim.tolerates(end))


def weakest(claim: Claim, versions: Iterable[ev.VersionRead]) -> ev.VersionRead:
    """The one whose figure stands for the claim. Of equals, the newest."""

    def strength(version: ev.VersionRead) -> tuple[bool, float, int]:
        measured = version.measurement
        value = -math.inf if measured.value is None else claim.sign * measured.value
        return measured.size < claim.min_n, value, -version.evidence_position

    return min(versions, key=strength)


def why_uncovered(claim: Claim, measured: Measurement) -> str | None:
    gated = ""
    if claim.min_assurance in ("countersigned", "enforced"):
        gated = f"; only episodes at assurance {claim.min_assurance} count, from a gate in [trust] gate_keys"
    if not measured.n:
        span = "" if claim.quantile else f" in the range [{claim.range[0]:g}, {claim.range[1]:g}]"
        return f'none of the {measured.size} units has a usable "{claim.metric}"{span}{gated}'
    if ppm(measured.n / measured.size) < ppm(claim.min_coverage):
        covered = f"coverage is {measured.n / measured.size:.3g} ({measured.n} of {measured.size} units)"
        return f"{covered}, and min_coverage is {claim.min_coverage:g}{gated}"
    return None


def holds_only_gaps(claim: Claim, lot: Lot) -> bool:
    """No episode is left to say what was lost, so it counts against any claim on the whole suite."""
    return bool(lot.settled.lost_receipts) and not (lot.settled.episodes or claim.where)


def _units_newest_first(
    claim: Claim, lots: Iterable[Lot], evidence: Episodes, cutoff: Cutoff
) -> Iterator[tuple[Lot, Unit]]:
    for lot in lots:
        if not cutoff.admits(lot):
            continue
        if episodes := cutoff.episodes_of(lot):
            units = evidence.units(claim, lot.session)
            yield from ((lot, units[name]) for name in reversed(episodes) if name in units)
        elif holds_only_gaps(claim, lot) and cutoff.admits_all_of(lot):
            yield lot, Unit("", None, 0)


def _lost_among(claim: Claim, lots: Iterable[Lot], evidence: Episodes) -> dict[str, int]:
    """By session. A receipt that has come since is lost no more."""
    lost: dict[str, int] = {}
    for settled in (lot.settled for lot in lots):
        still = evidence.facts(claim.agent, settled.session).lost_receipts
        lost[settled.session] = min(still, lost.get(settled.session, 0) + (settled.lost_receipts or 0))
    return lost


def _measured(session: str, episodes: tuple[str, ...] | None, lost: int) -> MeasuredSession:
    return MeasuredSession(session, episodes, lost) if lost else MeasuredSession(session, episodes)


def _gaps(lost: int) -> str:
    return f"the session has gaps where {lost} receipts were lost"
