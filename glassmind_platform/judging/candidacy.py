"""Whether a claim that is not live may enter the next checkpoint: each serving version must earn it."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import reduce
from operator import and_
from typing import Final, Literal

import msgspec

from glassmind_platform.audit import events as ev
from glassmind_platform.audit.lot import Lot
from glassmind_platform.audit.state import AgentState, ClaimRecord, Setback
from glassmind_platform.audit.timeline import Timeline
from glassmind_platform.claims.claim import Claim, Rule
from glassmind_platform.claims.sequential import LONG_RUN, longest_streak, streak_at_the_end
from glassmind_platform.claims.statements import hash_of
from glassmind_platform.judging.evidence import Episodes, rule_for
from glassmind_platform.judging.readings import Cutoff, Reading, assess, is_surely_short, read_window, weakest
from glassmind_platform.judging.versions import read_version, serving, since_signing

PASSING_CAUSES: Final = ("coverage", "partial", "renamed")
"""Nothing has changed or failed, so sound evidence ends these without anyone's decision."""
_OUTDATING_CAUSES: Final = ("eval", "profile", "patches", "policy", "verdict_rules", "horizon", "rollback")


@dataclass(frozen=True)
class Candidacy:
    entry: Literal["adopt", "carry"] | None
    finding: ev.Finding
    reason: str
    reading: Reading | None = None
    """Of the version that keeps it out, or else of the weakest."""
    versions: tuple[ev.VersionRead, ...] = ()
    streaks: tuple[int, ...] = ()
    """For each of `versions`, how many failures in a row its evidence ends with."""


def candidacy(agent: AgentState, claim: Claim, evidence: Episodes, now: datetime) -> Candidacy:
    timeline, record = agent.timeline(claim.suite), record_of(agent, claim)
    newest = timeline.current or next(timeline.newest_first(), None)
    rule = rule_for(claim, newest, evidence) if newest else "fixture"
    case = _Case(claim, rule, record, agent, timeline, evidence, now)
    found = [each for lot in serving(claim, rule, timeline, evidence) if (each := case.of_version(lot))]
    found = [each for each in found if each.finding != "expired"] or found
    if not found:
        tagged = " with the tags in its `where`" if claim.where else ""
        reason = f'no settled evidence of agent "{claim.agent}" on suite "{claim.suite}"{tagged}'
        return Candidacy(None, "no_evidence", reason)
    versions = tuple(version for each in found for version in each.versions)
    deciding = [each for each in found if each.entry is None] or found
    worst = weakest(claim, (each.versions[0] for each in deciding))
    decided = replace(next(each for each in deciding if each.versions[0] is worst), versions=versions)
    ends = (streak_at_the_end(claim, each.reading.units if each.reading else ()) for each in found)
    decided = replace(decided, streaks=tuple(ends))
    if len(found) > 1:
        decided = replace(decided, reason=f"{decided.reason}, in one of {len(found)} serving versions")
    doubts = (change for change in record.changes if change.cause == "coverage") if record else ()
    renewed = record.renewed_on.position if record else 0  # Late scores renew older episodes.
    latest = max(renewed, *(version.evidence_position for version in versions))
    if decided.entry and any(latest < change.since_position for change in doubts):
        return replace(decided, entry=None, finding="too_soon")
    return decided


def evaluate_candidate(
    agent: AgentState, claim: Claim, evidence: Episodes, now: datetime
) -> ev.ClaimEvaluated:
    found = candidacy(agent, claim, evidence, now)
    evaluation = evaluation_of(agent, claim, found.reading, found.finding, found.reason, found.versions)
    return msgspec.structs.replace(
        evaluation, is_current=found.reading is not None and not found.reading.is_trial
    )


def evaluation_of(
    agent: AgentState,
    claim: Claim,
    reading: Reading | None,
    finding: ev.Finding,
    reason: str,
    versions: tuple[ev.VersionRead, ...] = (),
) -> ev.ClaimEvaluated:
    record = agent.records.get(claim.claim_id)
    return ev.ClaimEvaluated(
        agent=agent.name,
        claim_id=claim.claim_id,
        declaration_sha256=hash_of(claim),
        selfmodel_root=agent.newest_checkpoint.root if agent.newest_checkpoint else None,
        claim_hash=record.added.claim_hash if record else None,
        finding=finding,
        reason=reason,
        rule=reading.rule if reading else claim.rule,
        measurement=reading.measurement if reading else None,
        evidence_position=reading.lot.position if reading else None,
        versions=versions or msgspec.UNSET,
    )


def record_of(agent: AgentState, claim: Claim) -> ClaimRecord | None:
    """None also where its id was signed for a claim about something else."""
    record = agent.records.get(claim.claim_id)
    return record if record and record.terms.subject == claim.subject else None


@dataclass(frozen=True)
class _Case:
    claim: Claim
    rule: Rule
    record: ClaimRecord | None
    agent: AgentState
    timeline: Timeline
    evidence: Episodes
    now: datetime

    def of_version(self, version: Lot) -> Candidacy | None:
        """None where the version has shown nothing that the claim is about."""
        claim, setback = self.claim, self._setback(version)
        cutoff, horizon = self._cutoff(version), claim.horizon_seconds
        unexpired = Cutoff(arrived_after=self.now - timedelta(seconds=horizon) if horizon else None)
        reading = self._read(version, cutoff & unexpired)
        if reading is None:
            return self._without_evidence(version, setback, unexpired)
        finding, reason = assess(claim, reading)
        shown = reading.as_version()
        if setback and reading.measurement.size < claim.min_n:
            shown = msgspec.structs.replace(shown, measurement=setback.measurement)
        may_carry = self._may_carry(version)
        if finding == "within_tolerance" and not may_carry:
            reason += "; adoption needs the threshold itself"
        elif wait := self._why_too_soon(version, setback) or self._why_failing_now(reading):
            finding, reason = "too_soon" if finding == "holds" else finding, f"{reason}; {wait}"
        elif may_carry and finding in ("holds", "within_tolerance"):
            # An edit needs a new statement, even where it leaves the assertion alone.
            is_signed = self.record is not None and claim == self.record.statement.declaration
            return Candidacy("carry" if is_signed else "adopt", finding, reason, reading, (shown,))
        elif finding == "holds" and (luck := self._why_unconvincing(reading, cutoff & unexpired)):
            finding, reason = "too_soon", f"{reason}; {luck}"
        return Candidacy("adopt" if finding == "holds" else None, finding, reason, reading, (shown,))

    def _read(self, version: Lot, cutoff: Cutoff) -> Reading | None:
        return read_version(self.claim, self.rule, self.record, self.timeline, version, self.evidence, cutoff)

    def _without_evidence(self, version: Lot, setback: Setback | None, unexpired: Cutoff) -> Candidacy | None:
        earlier = self._read(version, Cutoff())
        if earlier is None:
            return None
        shown = earlier.as_version()
        if not unexpired.admits(earlier.lot):
            reason = (
                f"its evidence came more than {self.claim.validity_horizon} ago, which is the claim's horizon"
            )
            return Candidacy(None, "expired", reason, earlier, (shown,))
        shown = msgspec.structs.replace(shown, measurement=setback.measurement) if setback else shown
        since = "it failed" if setback else "it went stale"
        return Candidacy(None, "no_evidence", f"no evidence has come since {since}", None, (shown,))

    def _setbacks(self) -> list[Setback]:
        """Under any id. A lowered threshold may be signed on the evidence at hand."""
        claim, subject = self.claim, self.claim.subject
        alike = (each for each in self.agent.setbacks if each.terms.subject == subject)
        return [each for each in alike if not claim.asks_less_than(each.terms)]

    def _setback(self, version: Lot) -> Setback | None:
        return next((each for each in self._setbacks()[::-1] if each.lot.profile == version.profile), None)

    def _cutoff(self, version: Lot) -> Cutoff:
        """A failure with a wrong date may be of the version that serves now, whichever it seems to follow."""
        binding = [
            each for each in self._setbacks() if each.is_backdated or each.lot.profile == version.profile
        ]
        last_of_each_kind = {each.is_backdated: each for each in binding}
        cutoffs, record = [Cutoff(), *map(_after, last_of_each_kind.values())], self.record
        if True in last_of_each_kind:
            cutoffs.append(Cutoff(not_older_than=(version,)))
        if record and self.claim == record.terms:
            cutoffs.append(since_signing(record, version))
        for change in record.changes if record else ():
            if change.cause in _OUTDATING_CAUSES and record:
                cutoffs.append(Cutoff(change.since_position, not_older_than=(record.adopted_on,)))
        return reduce(and_, cutoffs)

    def _may_carry(self, version: Lot) -> bool:
        """Whether being within the tolerance is enough."""
        record = self.record
        return (
            record is not None
            and record.state == "stale"
            and not (record.is_stale_by("shortfall") or record.is_stale_by("rollback"))
            and version.eval_digest == record.statement.eval_digest
            and self.claim.asserts_the_same_as(record.terms)
        )

    def _why_too_soon(self, version: Lot, setback: Setback | None) -> str | None:
        """A stream that failed needs a full window more, whatever is edited."""
        if setback is None or rule_for(setback.terms, setback.lot, self.evidence) != "sequential":
            return None
        size = max(self.claim.window, setback.terms.window)
        since = read_window(self.claim, self.timeline, version, self.evidence, _after(setback), size)
        if (count := since.measurement.size if since else 0) < size:
            return f"recovery takes a new profile, or a full window of {size} episodes, and {count} have come"
        return None

    def _why_failing_now(self, reading: Reading) -> str | None:
        streak = streak_at_the_end(self.claim, reading.units) if self.rule == "sequential" else 0
        return f"but its last {streak} episodes all failed" if streak >= longest_streak(self.claim) else None

    def _why_unconvincing(self, window: Reading, cutoff: Cutoff) -> str | None:
        """A stream is looked at again and again, so sooner or later some window of a worse agent passes."""
        claim, measured = self.claim, window.measurement
        if self.rule != "sequential" or measured.value == claim.best:
            return None

        def latest(size: int) -> Reading:
            return read_window(claim, self.timeline, window.lot, self.evidence, cutoff, size) or window

        fallen = self.agent.records.get(claim.claim_id)
        if fallen and fallen.falsified and is_surely_short(claim, tail := latest(claim.min_n).measurement):
            return f"but the last {tail.n} episodes give {tail.value:.3g}"
        worse_end = measured.low if claim.direction == "at_least" else measured.high
        if worse_end is not None and claim.tolerates(worse_end - claim.sign * claim.tolerance / 2):
            return None
        whole = latest(max(LONG_RUN, claim.window)).measurement
        if whole.value is None or claim.is_met_by(whole.value):
            return None
        return f"but the last {whole.n:,} episodes give {whole.value:.3g}, so that may be luck"


def _after(setback: Setback) -> Cutoff:
    settled = setback.lot.settled
    arrived_after = settled.arrived_at if setback.is_backdated else None
    return Cutoff(setback.lot.position, setback.episodes_spent, (setback.lot,), arrived_after)
