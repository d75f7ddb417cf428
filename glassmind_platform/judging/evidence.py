"""The episodes behind the audit log, as the rules need them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from glassmind_platform.audit.lot import Lot
from glassmind_platform.claims.claim import Claim, Rule
from glassmind_platform.claims.measuring import Measurement, Unit, measure
from glassmind_platform.claims.statements import MeasuredSession
from glassmind_platform.claims.units import one_for_each_conversation, one_for_each_sample


@dataclass(frozen=True)
class SessionFacts:
    profile: Any
    tags: str | None
    is_stream: bool
    """The agent was recorded or traced. Otherwise a harness ran it on a fixed set of samples."""
    lost_receipts: int
    partial: bool
    units: int


class Span(NamedTuple):
    """When an episode's first and last receipts were written: in seconds, or by `seq` without times."""

    began: float
    ended: float


class Units(Protocol):
    def facts(self, agent: str, session: str) -> SessionFacts: ...

    def units(self, claim: Claim, session: str) -> Mapping[str, Unit]:
        """The session's episodes that the claim is about, by name and in order."""
        ...


class Episodes(Units, Protocol):
    def run(self, claim: Claim, measured: tuple[MeasuredSession, ...]) -> tuple[list[Unit], Measurement]:
        """As `measure_run`. One review asks about the same run several times."""
        ...


class Evidence(Episodes, Protocol):
    def digest(self, agent: str, measured: Sequence[MeasuredSession]) -> str:
        """The Merkle root of the ids of the receipts that were measured."""
        ...

    def slices(self, tags: str | None) -> Sequence[str]:
        """For each value of each tag, `{name: value}` as canonical JSON, fit for the audit log."""
        ...


def rule_for(claim: Claim, lot: Lot, evidence: Episodes) -> Rule:
    is_stream = not lot.settled.imported or evidence.facts(claim.agent, lot.session).is_stream
    return claim.rule or ("sequential" if is_stream else "fixture")


def units_in(claim: Claim, lot: Lot, evidence: Episodes) -> list[Unit]:
    units = evidence.units(claim, lot.session)
    settled = lot.settled
    names = (*settled.corrected_in(claim.metric), *settled.scored_in(claim.metric), *settled.episodes)
    return [units[name] for name in names if name in units]


def measure_run(
    claim: Claim, measured: Sequence[MeasuredSession], evidence: Units
) -> tuple[list[Unit], Measurement]:
    units = measured_units(claim, "fixture", measured, evidence)
    return units, measure(units, claim.range)


def measured_units(
    claim: Claim, rule: Rule, measured: Sequence[MeasuredSession], evidence: Units
) -> list[Unit]:
    """What a statement's value is the mean of."""
    units: list[Unit] = []
    for each in measured:
        known = evidence.units(claim, each.session)
        named = known.values() if each.episodes is None else filter(None, map(known.get, each.episodes))
        chosen = one_for_each_sample(list(named), rule)
        facts = evidence.facts(claim.agent, each.session)
        if not claim.judging_rules and rule == "sequential" and (facts.lost_receipts or facts.partial):
            chosen = [unit._replace(value=None) for unit in chosen]
        units += [*chosen, Unit("", None, each.lost)] if each.lost else chosen
    return one_for_each_conversation(units)
