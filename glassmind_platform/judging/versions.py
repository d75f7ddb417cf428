"""Which versions serve, and the newest evidence of each. A version is a profile."""

from collections.abc import Iterator, Sequence
from itertools import islice

from glassmind_platform.audit.state import ClaimRecord
from glassmind_platform.audit.timeline import RUNS_RECALLED, Lot, SuiteRun, Timeline
from glassmind_platform.claims import fixture
from glassmind_platform.claims.claim import Claim, Rule
from glassmind_platform.judging.evidence import Episodes
from glassmind_platform.judging.readings import Cutoff, Reading, read_run, read_window
from glassmind_platform.judging.support import doubt_of


def serving(
    claim: Claim, rule: Rule, timeline: Timeline, evidence: Episodes, eval_digest: str | None = None
) -> list[Lot]:
    """The last lot of each version that serves on an eval, by default the newest. The newest comes last.

    A version stops when a new one begins after its last episode. Once two have overlapped, or an older
    one is heard again, one stops only after a full window of the others' episodes.
    """
    lots = [lot for lot in _counting(claim, rule, timeline, evidence) if not lot.settled.is_history]
    eval_digest = eval_digest or (lots[-1].settled.eval_digest if lots else None)
    lots = [lot for lot in lots if lot.settled.eval_digest == eval_digest]
    last: dict[str, int] = {}
    active: set[str] = set()

    def not_outlived(end: int) -> set[str]:
        return {each for each in active if not _is_outlived(claim, rule, lots[last[each] : end], evidence)}

    for index, lot in enumerate(lots):
        profile = lot.settled.profile_sha256
        if profile not in last:
            active, began = not_outlived(index), lot.settled.first_at or lot.settled.started_at
            if len(active) == 1 and lots[last[min(active)]].settled.ended_at <= began:
                active = set()
        last[profile] = index
        active.add(profile)
    return [lots[index] for index in sorted(last[each] for each in not_outlived(len(lots)))]


def read_version(
    claim: Claim,
    rule: Rule,
    record: ClaimRecord | None,
    timeline: Timeline,
    version: Lot,
    evidence: Episodes,
    cutoff: Cutoff,
) -> Reading | None:
    """Its window, or its newest run. A thin run hides the one before it only if it gives cause for doubt."""
    if rule == "sequential":
        return read_window(claim, timeline, version, evidence, cutoff)
    passed_over = None
    for run in reversed(timeline.runs):
        is_other = not run.last.has_the_subject_of(version) or run.last.settled.is_history
        if is_other or not all(map(cutoff.admits_all_of, run.shards.values())):
            continue
        if reading := read_whole_run(claim, record, run, evidence):
            if not reading.thin or breaks(claim, reading) or doubt_of(claim, reading, evidence):
                return reading
            passed_over = passed_over if passed_over and not passed_over.is_trial else reading
    return passed_over


def read_whole_run(
    claim: Claim, record: ClaimRecord | None, run: SuiteRun, evidence: Episodes
) -> Reading | None:
    """Held to the size that was signed, and to that of the runs which it repeats. An edit starts afresh."""
    if record and claim != record.terms and not record.falsified:
        return read_run(claim, run, evidence)
    is_signed = record is not None and record.statement.eval_digest == run.last.settled.eval_digest
    sizes = [record.statement.n + record.statement.n_missing] if record and is_signed else []
    earlier = (
        each
        for each in islice(_repeated(run), RUNS_RECALLED)
        if not record or each.last.position >= record.adopted_on.position
    )
    largest = max(earlier, key=lambda each: len(each.samples), default=None)
    if largest and len(largest.samples) > len(run.samples) and (full := read_run(claim, largest, evidence)):
        sizes.append(full.measurement.size)
    return read_run(claim, run, evidence, max(sizes, default=0))


def breaks(claim: Claim, run: Reading) -> bool:
    return not run.is_trial and fixture.breaks(
        claim, run.measurement, is_thin=bool(run.thin), lacking=run.lacking
    )


def since_signing(record: ClaimRecord, version: Lot) -> Cutoff:
    """A claim answers for the evidence that it was signed on and all since, and not for the time before."""
    return Cutoff(record.versions.get(version.profile, 0), not_older_than=(record.adopted_on,))


def _repeated(run: SuiteRun) -> Iterator[SuiteRun]:
    while run.repeats:
        run = run.repeats
        yield run


def _counting(claim: Claim, rule: Rule, timeline: Timeline, evidence: Episodes) -> list[Lot]:
    """Without trials, which say nothing of what serves, unless there is nothing else."""
    if rule == "sequential":
        return [lot for lot in timeline.lots if lot.settled.episodes]
    runs = [
        run
        for run in timeline.runs
        if len(run.samples) >= claim.min_n
        or sum(_size(claim, session, evidence) for session in run.shards) >= claim.min_n
    ]
    sessions = {session for run in runs or timeline.runs for session in run.shards}
    return [lot for lot in timeline.lots if lot.settled.session in sessions]


def _size(claim: Claim, session: str, evidence: Episodes) -> int:
    facts = evidence.facts(claim.agent, session)
    return facts.units + facts.lost_receipts


def _is_outlived(claim: Claim, rule: Rule, lots: Sequence[Lot], evidence: Episodes) -> bool:
    """Whether the first lot's version is. Only what also came no sooner counts, so no clock retires one."""
    own, room = lots[0].settled, claim.window
    if rule == "fixture":  # Versions that take turns would otherwise retire each other with every run.
        room = max(room, 1 + evidence.facts(claim.agent, own.session).units)
    for lot in (each.settled for each in lots[1:] if each.settled.arrived_at >= own.arrived_at):
        units = evidence.units(claim, lot.session)
        known = (units[name] for name in lot.episodes if name in units)
        room -= sum(unit.weight for unit in known if (unit.at or lot.ended_at) >= own.ended_at)
        if room <= 0:
            return True
    return False
