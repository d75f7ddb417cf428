"""The settled evidence of one agent on one suite, from oldest to newest, and the runs that it makes up."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Final

from glassmind_platform.audit.events import EvidenceSettled

SHARDS_WITHIN: Final = timedelta(hours=12)
"""So that a nightly run on fresh samples is judged alone, and not as one more shard of the first."""
RUNS_RECALLED: Final = 100


@dataclass(frozen=True)
class Lot:
    """Episodes of one session that settled together: an `evidence_settled` event, and its position."""

    position: int
    settled: EvidenceSettled

    @property
    def profile(self) -> str:
        return self.settled.profile_sha256

    def is_older_than(self, other: "Lot") -> bool:
        """Sessions overlap, so evidence is older only if it both began and ended earlier."""
        mine, theirs = self.settled, other.settled
        return mine.started_at < theirs.started_at and mine.ended_at < theirs.ended_at

    def has_the_subject_of(self, other: "Lot") -> bool:
        """The same profile on the same eval."""
        return (self.profile, self.settled.eval_digest) == (other.profile, other.settled.eval_digest)


@dataclass(eq=False)
class SuiteRun:
    """Closed sessions of one profile and eval that share no sample: the shards of one run."""

    repeats: "SuiteRun | None"
    """The run before it on some of the same samples."""
    shards: dict[str, Lot] = field(default_factory=dict)
    samples: set[str] = field(default_factory=set)

    @property
    def last(self) -> Lot:
        """The shard that came last."""
        return next(reversed(self.shards.values()))

    @property
    def newest(self) -> Lot:
        return max(self.shards.values(), key=lambda lot: (lot.settled.ended_at, lot.position))

    def takes(self, lot: Lot, samples: Collection[str]) -> bool:
        first = next(iter(self.shards.values()))
        is_awaited = self.repeats is not None and len(self.samples) < len(self.repeats.samples)
        return (
            lot.has_the_subject_of(first)
            and self.samples.isdisjoint(samples)
            and (is_awaited or lot.settled.arrived_at - first.settled.arrived_at < SHARDS_WITHIN)
            and not (self.repeats and lot.is_older_than(self.repeats.newest))
            and not (lot.settled.is_history and not first.settled.is_history)
        )


@dataclass
class Timeline:
    lots: list[Lot] = field(default_factory=list)
    """By date."""
    arrivals: list[Lot] = field(default_factory=list)
    """The same, as they were logged."""
    _runs: list[SuiteRun] = field(default_factory=list)
    _run_of: dict[str, SuiteRun] = field(default_factory=dict)
    _unclosed: dict[str, set[str]] = field(default_factory=dict)
    _open: dict[tuple[str, str], tuple[SuiteRun, SuiteRun]] = field(default_factory=dict)
    """By profile and eval: the newest run, and the one that was last added to, which may be an old one."""
    _grouped: int = 0

    def add(self, lot: Lot) -> None:
        index = len(self.lots)
        while index and lot.is_older_than(self.lots[index - 1]):
            index -= 1
        self.lots.insert(index, lot)
        self.arrivals.append(lot)

    def through(self, last: Lot) -> "Timeline":
        """As it was when this lot had just come."""
        if self.arrivals[-1] is last:
            return self
        earlier = Timeline()
        for lot in self.arrivals[: self.arrivals.index(last) + 1]:
            earlier.add(lot)
        return earlier

    def newest_first(self) -> Iterator[Lot]:
        return reversed(self.lots)

    @property
    def current(self) -> Lot | None:
        """The evidence that says what the suite's profile and eval are now."""
        return self.current_given(())

    def current_given(self, accepted: Collection[int]) -> Lot | None:
        """As `current`, where claims have since accepted the lots at these positions, however small."""
        counting = (
            lot for lot in self.newest_first() if not lot.settled.is_trial or lot.position in accepted
        )
        return next(counting, None)

    @property
    def runs(self) -> list[SuiteRun]:
        """Oldest first. Grouped only when asked for, since a stream has no use for them."""
        for lot in self.arrivals[self._grouped :]:
            session = lot.settled.session
            self._unclosed.setdefault(session, set()).update(lot.settled.episodes)
            if lot.settled.closes_run:
                self._close(lot, self._unclosed.pop(session))
        self._grouped = len(self.arrivals)
        return self._runs

    def run_of(self, session: str) -> SuiteRun | None:
        return self._run_of.get(session) if self.runs else None

    def run_for(self, lot: Lot) -> SuiteRun | None:
        """The run that a closing session would be a shard of."""
        settled = lot.settled
        return self.run_of(settled.session) or self._taking(
            lot, {*self._unclosed.get(settled.session, ()), *settled.episodes}
        )

    def _taking(self, lot: Lot, samples: Collection[str]) -> SuiteRun | None:
        open_runs = self._open.get((lot.profile, lot.settled.eval_digest), ())
        return next((run for run in open_runs if run.takes(lot, samples)), None)

    def _close(self, lot: Lot, samples: set[str]) -> None:
        session, version = lot.settled.session, (lot.profile, lot.settled.eval_digest)
        run = self._run_of.get(session) or self._taking(lot, samples) or self._new_run(lot, samples)
        run.shards.pop(session, None)
        run.shards[session], self._run_of[session] = lot, run
        run.samples |= samples
        newest = self._open.get(version, (run,))[0]
        self._open[version] = newest if run.newest.is_older_than(newest.newest) else run, run

    def _new_run(self, lot: Lot, samples: set[str]) -> SuiteRun:
        index = len(self._runs)
        while index and lot.is_older_than(self._runs[index - 1].newest):
            index -= 1
        earlier = (
            run
            for run in reversed(self._runs[max(0, index - RUNS_RECALLED) : index])
            if run.last.settled.eval_digest == lot.settled.eval_digest and not run.samples.isdisjoint(samples)
        )
        self._runs.insert(index, SuiteRun(next(earlier, None)))
        return self._runs[index]
