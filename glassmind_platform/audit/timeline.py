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
class Step:
    """An `evidence_settled` event, with its position in the audit log."""

    position: int
    settled: EvidenceSettled

    @property
    def profile(self) -> str:
        return self.settled.profile_sha256

    def is_older_than(self, other: "Step") -> bool:
        """Sessions overlap, so evidence is older only if it both began and ended earlier."""
        mine, theirs = self.settled, other.settled
        return mine.started_at < theirs.started_at and mine.ended_at < theirs.ended_at

    def has_the_subject_of(self, other: "Step") -> bool:
        """The same profile on the same eval."""
        return (self.profile, self.settled.eval_digest) == (other.profile, other.settled.eval_digest)


@dataclass(eq=False)
class Run:
    """Closed sessions of one profile and eval that share no sample: the shards of one run."""

    repeats: "Run | None"
    """The run before it on some of the same samples."""
    shards: dict[str, Step] = field(default_factory=dict)
    samples: set[str] = field(default_factory=set)

    @property
    def last(self) -> Step:
        """The shard that came last."""
        return next(reversed(self.shards.values()))

    @property
    def newest(self) -> Step:
        return max(self.shards.values(), key=lambda step: (step.settled.ended_at, step.position))

    def takes(self, step: Step, samples: Collection[str]) -> bool:
        first = next(iter(self.shards.values()))
        is_awaited = self.repeats is not None and len(self.samples) < len(self.repeats.samples)
        return (
            step.has_the_subject_of(first)
            and self.samples.isdisjoint(samples)
            and (is_awaited or step.settled.arrived_at - first.settled.arrived_at < SHARDS_WITHIN)
            and not (self.repeats and step.is_older_than(self.repeats.newest))
            and not (step.settled.is_history and not first.settled.is_history)
        )


@dataclass
class Timeline:
    steps: list[Step] = field(default_factory=list)
    """By date."""
    arrivals: list[Step] = field(default_factory=list)
    """The same, as they were logged."""
    _runs: list[Run] = field(default_factory=list)
    _run_of: dict[str, Run] = field(default_factory=dict)
    _unclosed: dict[str, set[str]] = field(default_factory=dict)
    _open: dict[tuple[str, str], tuple[Run, Run]] = field(default_factory=dict)
    """By profile and eval: the newest run, and the one that was last added to, which may be an old one."""
    _grouped: int = 0

    def add(self, step: Step) -> None:
        index = len(self.steps)
        while index and step.is_older_than(self.steps[index - 1]):
            index -= 1
        self.steps.insert(index, step)
        self.arrivals.append(step)

    def through(self, last: Step) -> "Timeline":
        """As it was when this step had just come."""
        if self.arrivals[-1] is last:
            return self
        earlier = Timeline()
        for step in self.arrivals[: self.arrivals.index(last) + 1]:
            earlier.add(step)
        return earlier

    def newest_first(self) -> Iterator[Step]:
        return reversed(self.steps)

    @property
    def current(self) -> Step | None:
        """The evidence that says what the suite's profile and eval are now."""
        return self.current_given(())

    def current_given(self, accepted: Collection[int]) -> Step | None:
        """As `current`, where claims have since accepted the steps at these positions, however small."""
        counting = (
            step for step in self.newest_first() if not step.settled.is_trial or step.position in accepted
        )
        return next(counting, None)

    @property
    def runs(self) -> list[Run]:
        """Oldest first. Grouped only when asked for, since a stream has no use for them."""
        for step in self.arrivals[self._grouped :]:
            session = step.settled.session
            self._unclosed.setdefault(session, set()).update(step.settled.episodes)
            if step.settled.closes_run:
                self._close(step, self._unclosed.pop(session))
        self._grouped = len(self.arrivals)
        return self._runs

    def run_of(self, session: str) -> Run | None:
        return self._run_of.get(session) if self.runs else None

    def run_for(self, step: Step) -> Run | None:
        """The run that a closing session would be a shard of."""
        settled = step.settled
        return self.run_of(settled.session) or self._taking(
            step, {*self._unclosed.get(settled.session, ()), *settled.episodes}
        )

    def _taking(self, step: Step, samples: Collection[str]) -> Run | None:
        open_runs = self._open.get((step.profile, step.settled.eval_digest), ())
        return next((run for run in open_runs if run.takes(step, samples)), None)

    def _close(self, step: Step, samples: set[str]) -> None:
        session, version = step.settled.session, (step.profile, step.settled.eval_digest)
        run = self._run_of.get(session) or self._taking(step, samples) or self._new_run(step, samples)
        run.shards.pop(session, None)
        run.shards[session], self._run_of[session] = step, run
        run.samples |= samples
        newest = self._open.get(version, (run,))[0]
        self._open[version] = newest if run.newest.is_older_than(newest.newest) else run, run

    def _new_run(self, step: Step, samples: set[str]) -> Run:
        index = len(self._runs)
        while index and step.is_older_than(self._runs[index - 1].newest):
            index -= 1
        earlier = (
            run
            for run in reversed(self._runs[max(0, index - RUNS_RECALLED) : index])
            if run.last.settled.eval_digest == step.settled.eval_digest
            and not run.samples.isdisjoint(samples)
        )
        self._runs.insert(index, Run(next(earlier, None)))
        return self._runs[index]
