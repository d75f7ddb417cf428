"""Which versions serve, and the newest evidence of each. A version is a profile."""

from collections.abc import Iterator, Sequence
from itertools import islice

from glassmind_platform.audit.lot import Lot
from glassmind_platform.audit.state import ClaimRecord
from glassmind_platform.audit.timeline import RUNS_RECALLED, Stints, SuiteRun, Timeline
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
    heard = timeline.stints if rule == "sequential" else Stints(_in_full_runs(claim, timeline, evidence))
    stints = heard.on.get(eval_digest or heard.newest_eval, [])
    last: dict[str, int] = {}
    active: set[str] = set()

    def not_outlived(end: int) -> set[str]:
        return {
            each
            for each in active
            if not _is_outlived(claim, rule, stints[last[each]][-1], stints[last[each] + 1 : end], evidence)
        }

    for index, first in enumerate(stint[0] for stint in stints):
        if first.profile not in last:
            active = not_outlived(index)
            if len(active) == 1 and stints[last[min(active)]][-1].ended_at <= first.began_at:
                active = set()
        last[first.profile] = index
        active.add(first.profile)
    return [stints[index][-1] for index in sorted(last[each] for each in not_outlived(len(stints)))]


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
        is_other = not run.last.has_the_subject_of(version) or run.last.is_history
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
    is_signed = record is not None and record.statement.eval_digest == run.last.eval_digest
    sizes = [record.statement.n + record.statement.n_missing] if record and is_signed else []
    earlier = (
        each
        for each in islice(_repeated(run), RUNS_RECALLED)
        if not record or each.last.position >= record.adopted_on.position
    )
    largest = max(earlier, key=lambda each: each.size, default=None)
    if largest and largest.size > run.size and (full := read_run(claim, largest, evidence)):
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


def _in_full_runs(claim: Claim, timeline: Timeline, evidence: Episodes) -> list[Lot]:
    """Without trials, which say nothing of what serves, unless there is nothing else."""
    runs = [
        run
        for run in timeline.runs
        if run.size >= claim.min_n
        or sum(_size(claim, session, evidence) for session in run.shards) >= claim.min_n
    ]
    sessions = {session for run in runs or timeline.runs for session in run.shards}
    return [lot for lot in timeline.lots if lot.session in sessions]


def _size(claim: Claim, session: str, evidence: Episodes) -> int:
    facts = evidence.facts(claim.agent, session)
    return facts.units + facts.lost_receipts


def _is_outlived(claim: Claim, rule: Rule, last: Lot, later: Sequence[list[Lot]], evidence: Episodes) -> bool:
    """Whether the version of `last` is. Only what also came no sooner counts, so no clock retires one."""
    room = claim.window
    if rule == "fixture" and later:  # Versions that take turns would otherwise retire each other every time.
        room = max(room, 1 + evidence.facts(claim.agent, last.session).units)
    for lot in (each for stint in later for each in stint if each.arrived_at >= last.arrived_at):
        units = evidence.units(claim, lot.session)
        known = (units[name] for name in lot.settled.episodes if name in units)
        room -= sum(unit.weight for unit in known if (unit.at or lot.ended_at) >= last.ended_at)
        if room <= 0:
            return True
    return False
