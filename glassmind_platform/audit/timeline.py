"""The settled evidence of one agent on one suite, from oldest to newest, and the runs that it makes up."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from typing import Final, NamedTuple

from glassmind_platform.audit.lot import Lot

SHARDS_WITHIN: Final = timedelta(hours=12)
"""So that a nightly run on fresh samples is judged alone, and not as one more shard of the first."""
RUNS_RECALLED: Final = 100


class Placing(NamedTuple):
    """Where a lot that closed went. Kept, so that its samples need not be read to group the runs again."""

    run: int
    repeats: int | None
    size: int


@dataclass(eq=False)
class SuiteRun:
    """Closed sessions of one profile and eval that share no sample: the shards of one run."""

    number: int
    repeats: "SuiteRun | None"
    """The run before it on some of the same samples."""
    shards: dict[str, Lot] = field(default_factory=dict)
    lots: list[Lot] = field(default_factory=list)
    size: int = 0
    """How many samples it has."""

    @cached_property
    def samples(self) -> set[str]:
        return _samples_in(self.lots)

    @property
    def last(self) -> Lot:
        """The shard that came last."""
        return next(reversed(self.shards.values()))

    @property
    def newest(self) -> Lot:
        return max(self.shards.values(), key=lambda lot: (lot.ended_at, lot.position))

    def takes(self, lot: Lot, samples: Collection[str]) -> bool:
        first = next(iter(self.shards.values()))
        is_awaited = self.repeats is not None and self.size < self.repeats.size
        return (
            lot.has_the_subject_of(first)
            and (is_awaited or lot.arrived_at - first.arrived_at < SHARDS_WITHIN)
            and not (self.repeats and lot.is_older_than(self.repeats.newest))
            and not (lot.is_history and not first.is_history)
            and self.samples.isdisjoint(samples)
        )


class Stints:
    """Lots that are not of the past, by eval, in stretches of one profile."""

    def __init__(self, by_date: Iterable[Lot] = ()) -> None:
        self.on: dict[str, list[list[Lot]]] = {}
        self.newest_eval = ""
        for lot in by_date:
            self.add(lot)

    def add(self, lot: Lot) -> None:
        if not lot.is_history:
            stints, self.newest_eval = self.on.setdefault(lot.eval_digest, []), lot.eval_digest
            if not stints or stints[-1][0].profile != lot.profile:
                stints.append([])
            stints[-1].append(lot)


@dataclass
class Timeline:
    placings: dict[int, Placing] = field(default_factory=dict)
    """By the lot's position."""
    lots: list[Lot] = field(default_factory=list)
    """By date."""
    arrivals: list[Lot] = field(default_factory=list)
    """The same, as they were logged."""
    _stints: Stints | None = None
    _runs: list[SuiteRun] = field(default_factory=list)
    _numbered: dict[int | None, SuiteRun] = field(default_factory=dict)
    _run_of: dict[str, SuiteRun] = field(default_factory=dict)
    _unclosed: dict[str, list[Lot]] = field(default_factory=dict)
    _open: dict[tuple[str, str], tuple[SuiteRun, SuiteRun]] = field(default_factory=dict)
    """By profile and eval: the newest run, and the one that was last added to, which may be an old one."""
    _grouped: int = 0

    def add(self, lot: Lot) -> None:
        index = len(self.lots)
        while index and lot.is_older_than(self.lots[index - 1]):
            index, self._stints = index - 1, None
        self.lots.insert(index, lot)
        self.arrivals.append(lot)
        if self._stints and lot.size:
            self._stints.add(lot)

    def through(self, last: Lot) -> "Timeline":
        """As it was when this lot had just come."""
        if self.arrivals[-1] == last:
            return self
        earlier = Timeline(self.placings)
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
        return next(
            (lot for lot in self.newest_first() if not lot.is_trial or lot.position in accepted), None
        )

    @property
    def stints(self) -> Stints:
        """Of the lots that bring episodes."""
        self._stints = self._stints or Stints(lot for lot in self.lots if lot.size)
        return self._stints

    @property
    def runs(self) -> list[SuiteRun]:
        """Oldest first. Grouped only when asked for, since a stream has no use for them."""
        for lot in self.arrivals[self._grouped :]:
            self._unclosed.setdefault(lot.session, []).append(lot)
            if lot.closes_run:
                self._close(self._unclosed.pop(lot.session))
        self._grouped = len(self.arrivals)
        return self._runs

    def run_of(self, session: str) -> SuiteRun | None:
        return self._run_of.get(session) if self.runs else None

    def run_for(self, lot: Lot) -> SuiteRun | None:
        """The run that a closing session would be a shard of."""
        return self.run_of(lot.session) or self._taking(
            lot, _samples_in([*self._unclosed.get(lot.session, ()), lot])
        )

    def _taking(self, lot: Lot, samples: Collection[str]) -> SuiteRun | None:
        open_runs = self._open.get((lot.profile, lot.eval_digest), ())
        return next((run for run in open_runs if run.takes(lot, samples)), None)

    def _close(self, lots: list[Lot]) -> None:
        lot = lots[-1]
        placing = self.placings[lot.position] = self.placings.get(lot.position) or self._place(lots)
        if not (run := self._numbered.get(placing.run)):
            run = self._numbered[placing.run] = SuiteRun(placing.run, self._numbered.get(placing.repeats))
            self._runs.insert(self._index_for(lot), run)
        run.shards.pop(lot.session, None)
        run.shards[lot.session], self._run_of[lot.session], run.size = lot, run, placing.size
        run.lots += lots
        if "samples" in vars(run):
            run.samples.update(_samples_in(lots))
        version = (lot.profile, lot.eval_digest)
        newest = self._open.get(version, (run,))[0]
        self._open[version] = newest if newest is run or run.newest.is_older_than(newest.newest) else run, run

    def _place(self, lots: list[Lot]) -> Placing:
        lot, samples = lots[-1], _samples_in(lots)
        if run := self._run_of.get(lot.session) or self._taking(lot, samples):
            return Placing(run.number, None, run.size + len(samples - run.samples))
        index = self._index_for(lot)
        earlier = (
            run.number
            for run in reversed(self._runs[max(0, index - RUNS_RECALLED) : index])
            if run.last.eval_digest == lot.eval_digest and not run.samples.isdisjoint(samples)
        )
        return Placing(len(self._runs), next(earlier, None), len(samples))

    def _index_for(self, lot: Lot) -> int:
        index = len(self._runs)
        while index and lot.is_older_than(self._runs[index - 1].newest):
            index -= 1
        return index


def _samples_in(lots: Iterable[Lot]) -> set[str]:
    return {name for lot in lots for name in lot.settled.episodes}
