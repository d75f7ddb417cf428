"""What newly settled evidence does to the claims. It is asked two questions, in this order.

1. Does it refute the claim? `fixture` and `sequential` answer, and the claim is then falsified.
2. Does it still support the claim? `support` answers, and if not, the claim is stale.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import takewhile
from typing import Final

import msgspec

from glassmind_platform.audit import events as ev
from glassmind_platform.audit.lot import Lot
from glassmind_platform.audit.state import BACKDATED, AgentState, ClaimRecord, State
from glassmind_platform.audit.timeline import Timeline
from glassmind_platform.claims.claim import DEFAULT_MIN_N, Claim, Rule
from glassmind_platform.claims.measuring import Measurement
from glassmind_platform.claims.sequential import Alarm, Followed, Watch, follow
from glassmind_platform.claims.units import lacks_tags
from glassmind_platform.judging.candidacy import evaluate_candidate, evaluation_of, record_of
from glassmind_platform.judging.evidence import Episodes, rule_for, units_in
from glassmind_platform.judging.readings import (
    Cutoff,
    Reading,
    assess,
    figure_of,
    holds_only_gaps,
    is_surely_short,
    read_lots,
    read_window,
    why_uncovered,
)
from glassmind_platform.judging.staleness import EVAL_CHANGED, mark_stale, outdate
from glassmind_platform.judging.support import Doubt, doubt_of, is_failing, starved
from glassmind_platform.judging.versions import breaks, read_version, read_whole_run, serving, since_signing

_OUT_OF_ORDER: Final = timedelta(minutes=30)
"""Workers that serve side by side deliver this much out of order, with no clock being wrong."""


def judge(
    state: State, settled: ev.EvidenceSettled, evidence: Episodes, follows: ev.EvidenceSettled | None = None
) -> Iterator[ev.AnyEvent]:
    """Log settled evidence, and judge the claims on its suite. `follows` is the version's next."""
    position, before = state.size, state.agent(settled.agent).timeline(settled.suite)
    replaced = before.current
    is_history = (
        settled.is_history and replaced is not None and Lot.of(position, settled).is_older_than(replaced)
    )
    is_trial = _is_trial(state, Lot.of(position, settled), evidence)
    yield msgspec.structs.replace(settled, is_trial=is_trial, is_history=is_history or msgspec.UNSET)
    agent, lot = state.agents[settled.agent], state.lots[position]
    timeline = agent.timeline(settled.suite)
    for claim in state.claims_of(agent.name):
        record = agent.records.get(claim.claim_id)
        is_standing = record is not None and not record.falsified and record.terms.suite == settled.suite
        terms = record.terms if record and is_standing else claim
        rule = rule_for(terms, record.adopted_on if record and is_standing else lot, evidence)
        if terms.suite != settled.suite or (rule == "fixture" and _awaits_a_shard(timeline, lot, follows)):
            continue
        if record and is_standing:
            hearing = _Hearing(agent, record, rule, timeline, lot, evidence)
            yield from hearing.of_standing_claim()
            yield from hearing.of_starvation(2 * timedelta(seconds=state.config.settle_seconds))
        elif _concerns(claim, rule, lot, evidence):
            if record and record.falsified and record is record_of(agent, claim):
                yield from _Hearing(agent, record, rule, timeline, lot, evidence).of_fallen_claim(claim)
            else:
                yield evaluate_candidate(agent, claim, evidence, settled.arrived_at)
    if replaced and timeline.current == lot:
        yield from outdate(agent, timeline, replaced, lot)


def judge_missed(state: State, evidence: Episodes, now: datetime) -> Iterator[ev.AnyEvent]:
    """A claim that is declared again meets what came meanwhile, so a withdrawal dodges no failure."""
    for claim in state.config.claims:
        agent = state.agent(claim.agent)
        record = agent.records.get(claim.claim_id)
        if record is None or record.falsified or not record.missed:
            continue
        rule, timeline = (
            rule_for(record.terms, record.adopted_on, evidence),
            agent.timeline(record.terms.suite),
        )
        for lot in [*record.missed]:
            if record.falsified:
                yield evaluate_candidate(agent, claim, evidence, now)
                break
            yield from _Hearing(agent, record, rule, timeline.through(lot), lot, evidence).of_standing_claim()


@dataclass(frozen=True)
class _Hearing:
    """One lot of evidence, held against the terms that were signed."""

    agent: AgentState
    record: ClaimRecord
    rule: Rule
    timeline: Timeline
    lot: Lot
    evidence: Episodes

    def of_standing_claim(self) -> Iterator[ev.AnyEvent]:
        claim = self.record.terms
        if not _concerns(claim, self.rule, self.lot, self.evidence):
            yield from self._without_news()
        elif self._is_feedback() and not self._still_bears_on_the_claim():
            return
        elif self._is_backdated():
            yield from self._of_backdated()
        elif reading := self._read():
            evaluation = self._evaluation(reading, *assess(claim, reading))
            if reading.is_trial:
                yield evaluation
            elif self.lot.eval_digest != self.record.statement.eval_digest:
                reason = f"on a changed eval, {evaluation.reason}"
                yield msgspec.structs.replace(
                    evaluation, finding="other_eval", reason=reason, is_current=True
                )
                if not self.record.is_stale_by("eval"):
                    since = reading.since_position
                    yield mark_stale(
                        self.agent, self.record, "eval", EVAL_CHANGED, since, reading.measurement
                    )
            else:
                yield from self._ask_both_questions(reading)
        elif claim.where and self.rule == "fixture":
            yield from self._without_its_tags()

    def of_starvation(self, patience: timedelta) -> Iterator[ev.AnyEvent]:
        is_open = self.rule == "sequential" and self.record.state == "live"
        if is_open and (doubt := starved(self.record, self.timeline, self.evidence, patience)):
            yield from self._doubted(doubt)

    def of_fallen_claim(self, declared: Claim) -> Iterator[ev.AnyEvent]:
        fell_on, session = self.record.falsified_on, self.lot.session
        run = self.timeline.run_of(session) if self.rule == "fixture" else None
        if run and fell_on and fell_on.session in run.shards:
            if (pooled := self._read()) and breaks(self.record.terms, pooled):
                evaluation = self._evaluation(pooled, "falsified", figure_of(self.record.terms, pooled))
                yield msgspec.structs.replace(evaluation, is_current=True, versions=self._versions(pooled))
                return
        elif self._is_backdated():
            yield from self._of_backdated()
            return
        yield evaluate_candidate(self.agent, declared, self.evidence, self.lot.arrived_at)

    def _ask_both_questions(self, reading: Reading) -> Iterator[ev.AnyEvent]:
        claim, record, lot = self.record.terms, self.record, self.lot
        followed = self._follow(lot.profile)
        refuted = followed.refuted if followed else self._refuting_run(reading)
        doubt = None if refuted else self._doubt(reading, followed)
        finding, reason = assess(claim, reading)
        if refuted:
            finding, reason, reading = (
                "falsified",
                refuted.reason,
                replace(reading, measurement=refuted.measurement),
            )
        versions = self._versions(reading)
        unsigned = [each for each in versions if self._profile_of(each) not in record.versions]
        # Part of a run that gives no cause for doubt leaves the last whole run to speak for the claim.
        is_aside = (
            self.rule == "fixture" and finding == "thin" and reading.lacking and not (doubt or unsigned)
        )
        is_older = not self._is_feedback() and self._newest().is_older_than(record.current)
        is_current = bool(refuted or doubt) or not (is_aside or is_older)
        is_supported = all(
            each.measurement.value is not None and claim.tolerates(each.measurement.value)
            for each in versions
        )
        yield msgspec.structs.replace(
            self._evaluation(reading, finding, reason),
            is_current=is_current,
            renews=is_current and is_supported and not doubt and finding in ("holds", "within_tolerance"),
            watch=followed.watch if followed else msgspec.UNSET,
            versions=versions or msgspec.UNSET,
        )
        if refuted:
            yield self._falsified(refuted, len(versions))
            return
        if doubt:
            yield from self._doubted(doubt)
        if unsigned and not record.is_stale_by("profile"):
            reason = f"a new version serves on {claim.suite}: the profile changed"
            marked = mark_stale(self.agent, record, "profile", reason, 0, unsigned[-1].measurement)
            yield msgspec.structs.replace(marked, evidence_position=unsigned[-1].evidence_position)

    def _without_news(self) -> Iterator[ev.AnyEvent]:
        """Episodes can hang before a run closes, and late receipts can put judged ones into conflict."""
        claim, settled = self.record.terms, self.lot.settled
        is_judged = self.rule == "sequential" or self.timeline.run_of(settled.session)
        if settled.overdue and not is_judged:
            own = (each for each in self.timeline.newest_first() if each.session == settled.session)
            reading = read_lots(claim, own, self.evidence, Cutoff())
        elif is_judged and settled.session == self.record.current.session:
            reading = self._read()
        else:
            return
        if reading is None or reading.measurement.size < claim.min_n or self.record.is_stale_by("coverage"):
            return
        if reason := why_uncovered(claim, reading.measurement):
            evaluation = self._evaluation(reading, "thin", f"too thin to judge: {reason}")
            yield msgspec.structs.replace(evaluation, is_current=True, rule=self.rule)
            yield from self._doubted(Doubt("coverage", reason, reading.measurement))

    def _without_its_tags(self) -> Iterator[ev.AnyEvent]:
        """The claim's own samples have come again, with nothing that its `where` could go by."""
        claim, settled, current = self.record.terms, self.lot.settled, self.record.current
        own = self.evidence.units(claim, current.session)
        new = self.evidence.units(msgspec.structs.replace(claim, where={}), settled.session).values()
        tags = self.evidence.facts(claim.agent, settled.session).tags
        count = sum(unit.weight for unit in new if unit.episode in own and lacks_tags(claim, unit, tags))
        if count >= claim.min_n and settled.eval_digest == current.eval_digest:
            reason = f"{count:,} of its samples came again without the tags in its `where`"
            yield from self._doubted(Doubt("coverage", reason, Measurement(None, 0, count)))

    def _of_backdated(self) -> Iterator[ev.AnyEvent]:
        """No clock excuses a failure. It may be the past all the same, so it refutes nothing."""
        claim, lot = self.record.terms, self.lot
        reading = self._read() if self.rule == "fixture" else self._read_backdated()
        if reading is None:
            return
        followed = None if lot.is_history else self._follow(BACKDATED)
        alarm = followed and (followed.refuted or followed.doubted)
        is_bad = alarm or is_failing(claim, reading.measurement, beyond_noise=not self._is_late())
        is_alarming = bool(is_bad) and not lot.is_history
        reason = "this evidence is older than the claim's own, so it decides nothing"
        if is_alarming:
            said = (
                alarm.reason
                if alarm
                else why_uncovered(claim, reading.measurement) or figure_of(claim, reading)
            )
            dated, stands_on = (
                f"{each.ended_at:%Y-%m-%d %H:%M:%S} UTC" for each in (lot, self.record.current)
            )
            reason = (
                f"failing evidence came that is dated {dated}, before the claim's own of {stands_on}: {said}"
            )
        evaluation = self._evaluation(reading, "backdated" if is_alarming else "older", reason)
        yield msgspec.structs.replace(evaluation, watch=followed.watch if followed else msgspec.UNSET)
        if is_alarming:
            yield from self._doubted(
                Doubt("clock", reason, alarm.measurement if alarm else reading.measurement)
            )

    def _read_backdated(self) -> Reading | None:
        """Alone, and if that passes, with others like it, since a failure may come in small pieces."""
        claim, current = self.record.terms, self.record.current
        alone = read_lots(claim, [self.lot], self.evidence, Cutoff())
        if alone is None or self.lot.is_history or is_failing(claim, alone.measurement):
            return alone
        since = takewhile(lambda each: each.position > current.position, reversed(self.timeline.arrivals))
        alike = (each for each in since if each.is_older_than(current) and not each.is_history)
        return read_lots(claim, alike, self.evidence, Cutoff(), claim.window) or alone

    def _is_feedback(self) -> bool:
        """It brings only scores for episodes of the past, which is no sign of a wrong clock."""
        settled = self.lot.settled
        return (
            self.rule == "sequential" and bool(settled.scored or settled.corrected) and not settled.episodes
        )

    def _still_bears_on_the_claim(self) -> bool:
        """Feedback does unless its version has stopped, or its episodes are from before the claim's own."""
        record, lot = self.record, self.lot
        versions = serving(record.terms, self.rule, self.timeline, self.evidence, lot.eval_digest)
        cutoff = since_signing(record, lot)
        return any(each.profile == lot.profile for each in versions) and any(
            each.session == lot.session and cutoff.episodes_of(each)
            for each in reversed(self.timeline.arrivals)
        )

    def _is_backdated(self) -> bool:
        if self._is_feedback():
            return False
        lot, record = self._newest(), self.record
        return self._is_late() or (lot.is_older_than(record.adopted_on) and lot.position > record.signed_at)

    def _is_late(self) -> bool:
        lot, current = self._newest(), self.record.current
        slack = _OUT_OF_ORDER if self.rule == "sequential" and not lot.is_history else timedelta()
        return lot.is_older_than(current) and current.ended_at - lot.ended_at > slack

    def _newest(self) -> Lot:
        """A shard is as new as its run."""
        run = self.timeline.run_of(self.lot.session) if self.rule == "fixture" else None
        return run.newest if run else self.lot

    def _read(self) -> Reading | None:
        claim, lot = self.record.terms, self.lot
        if self.rule == "fixture":
            run = self.timeline.run_of(lot.session)
            return read_whole_run(claim, self.record, run, self.evidence) if run else None
        window = read_window(claim, self.timeline, lot, self.evidence, since_signing(self.record, lot))
        # Older episodes may fill the window, but only good new ones can renew the claim.
        if (
            window
            and not window.thin
            and all(unit.value is None for unit in units_in(claim, lot, self.evidence))
        ):
            return replace(window, thin=f'none of the new episodes has a usable "{claim.metric}"')
        return window

    def _follow(self, name: str) -> Followed | None:
        if self.rule == "fixture":
            return None
        claim, is_signed_on = self.record.terms, self.lot.position < self.record.signed_at
        units = self.evidence.units(claim, self.lot.session)
        heard = (*self.lot.settled.scored_in(claim.metric), *self.lot.settled.finished)
        new = [units[each] for each in heard if each in units and not is_signed_on]
        return follow(claim, self.record.watches.get(name, Watch()), new)

    def _refuting_run(self, run: Reading) -> Alarm | None:
        if not breaks(self.record.terms, run):
            return None
        at_best = ", even with every missing unit at its best" if run.thin else ""
        return Alarm(None, run.measurement, figure_of(self.record.terms, run) + at_best)

    def _doubt(self, reading: Reading, followed: Followed | None) -> Doubt | None:
        claim = self.record.terms
        if followed and (alarm := followed.doubted):
            return Doubt("shortfall", alarm.reason, alarm.measurement, alarm.episode)
        measured = reading.measurement
        is_corrected = followed and self.lot.settled.corrected and measured.size >= claim.min_n
        if is_corrected and is_surely_short(claim, measured):
            return Doubt("shortfall", f"after corrections, {figure_of(claim, reading)}", measured)
        doubt = doubt_of(claim, reading, self.evidence)
        size = len(self.lot.settled.episodes)
        if doubt or not followed or (size <= claim.window and reading.lot == self.lot):
            return doubt
        # What is missing may be dated before the window: much came at once, or its clock is slow.
        arrivals = (
            each
            for each in reversed(self.timeline.arrivals)
            if each.has_the_subject_of(self.lot) and not each.is_history
        )
        since = Cutoff(self.record.versions.get(self.lot.profile, 0))
        whole = read_lots(claim, arrivals, self.evidence, since, max(size, claim.window))
        reason = whole and whole.measurement.size >= claim.min_n and why_uncovered(claim, whole.measurement)
        return Doubt("coverage", reason, whole.measurement) if whole and reason else None

    def _doubted(self, doubt: Doubt) -> Iterator[ev.AnyEvent]:
        lot = self.lot
        for change in self.record.changes:
            on = self.agent.holdings.lots[change.evidence_position] if change.evidence_position else None
            if (
                change.cause == doubt.cause != "clock"
                and on
                and (on.suite, on.profile) == (lot.suite, lot.profile)
            ):
                return
        marked = mark_stale(
            self.agent, self.record, doubt.cause, doubt.reason, lot.position + 1, doubt.measurement
        )
        is_setback = doubt.cause in ("shortfall", "clock")
        spent = self._spent(doubt.episode) if is_setback else msgspec.UNSET
        yield msgspec.structs.replace(marked, evidence_position=lot.position, episodes_spent=spent)

    def _falsified(self, alarm: Alarm, versions: int) -> ev.Falsified:
        return ev.Falsified(
            agent=self.agent.name,
            claim_id=self.record.terms.claim_id,
            selfmodel_root=self.agent.checkpoints[-1].root,
            claim_hash=self.record.added.claim_hash,
            reason=alarm.reason + f", in version {self.lot.profile[:12]}" * (versions > 1),
            measurement=alarm.measurement,
            evidence_position=self.lot.position,
            episodes_spent=self._spent(alarm.episode),
        )

    def _spent(self, last: str | None) -> int:
        episodes = self.lot.settled.episodes
        return episodes.index(last) + 1 if last in episodes else max(1, len(episodes))

    def _versions(self, own: Reading) -> tuple[ev.VersionRead, ...]:
        claim, record, timeline = self.record.terms, self.record, self.timeline
        readings = (
            own
            if lot.profile == own.lot.profile
            else read_version(
                claim, self.rule, record, timeline, lot, self.evidence, since_signing(record, lot)
            )
            for lot in serving(claim, self.rule, timeline, self.evidence, record.statement.eval_digest)
        )
        return tuple(each.as_version() for each in readings if each and not each.is_trial)

    def _profile_of(self, version: ev.VersionRead) -> str:
        return self.agent.holdings.lots[version.evidence_position].profile

    def _evaluation(self, reading: Reading, finding: ev.Finding, reason: str) -> ev.ClaimEvaluated:
        return evaluation_of(self.agent, self.record.terms, replace(reading, lot=self.lot), finding, reason)


def _awaits_a_shard(timeline: Timeline, lot: Lot, follows: ev.EvidenceSettled | None) -> bool:
    """A run whose shards come together is judged once, as a whole."""
    if follows is None or not follows.closes_run or not lot.closes_run:
        return False
    return timeline.run_for(Lot.of(lot.position + 1, follows)) is timeline.run_of(lot.session)


def _concerns(claim: Claim, rule: Rule, lot: Lot, evidence: Episodes) -> bool:
    if rule == "fixture":
        return lot.closes_run
    return bool(units_in(claim, lot, evidence)) or holds_only_gaps(claim, lot)


def _is_trial(state: State, lot: Lot, evidence: Episodes) -> bool:
    """Whether the evidence is too small for every claim on its suite."""
    settled = lot.settled
    facts, claims = evidence.facts(settled.agent, settled.session), state.claims_of(settled.agent)
    needs = [
        (rule_for(claim, lot, evidence), claim.min_n) for claim in claims if claim.suite == settled.suite
    ]
    return all(
        not settled.episodes if rule == "sequential" else not settled.closes_run or facts.units < min_n
        for rule, min_n in needs or [("sequential" if facts.is_stream else "fixture", DEFAULT_MIN_N)]
    )
