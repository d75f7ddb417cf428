"""A build's results as they were read, and the runs that they make up."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Final, NamedTuple

SuiteKey = tuple[str, str]
"""An agent and a suite."""

RECORDED: Final = "receipts"
"""The format of a session that no importer made."""
CUT_SHORT: Final = "the run was cancelled or cut short"
_SUMMARY: Final = "(all)"


class Episode(NamedTuple):
    name: str
    status: str
    scores: Mapping[str, float | None]
    tags: str | None = None
    """An object, as JSON."""
    units: int = 1
    assurance: str = "imported"
    ended_by: str | None = None
    conversation: str = ""

    @property
    def is_a_sample(self) -> bool:
        """Rather than the sum of samples that its file does not list."""
        return self.units == 1 and self.name != _SUMMARY


@dataclass
class Session:
    agent: str
    format: str
    opening: Mapping[str, Any]
    """The body of its `session_open` receipt."""
    episodes: list[Episode] = field(default_factory=list)
    flaw: str | None = None
    """Why some of its episodes may be missing."""

    @property
    def key(self) -> SuiteKey:
        return self.agent, self.opening["suite"]["name"]

    @property
    def is_stream(self) -> bool:
        return self.format == RECORDED or self.is_traced

    @property
    def is_traced(self) -> bool:
        return self.format == "otel"

    def condition(self, name: str) -> Any:
        conditions = self.opening.get("conditions")
        return conditions.get(name) if isinstance(conditions, dict) else None

    def says_higher_is_better(self, metric: str) -> bool | None:
        """lm-evaluation-harness writes a metric's filter after a comma."""
        verifier = self.opening.get("verifier")
        said = self.condition("higher_is_better") or (
            isinstance(verifier, dict) and verifier.get("higher_is_better")
        )
        word = said.get(metric, said.get(metric.partition(",")[0])) if isinstance(said, dict) else None
        return word if isinstance(word, bool) else None

    @cached_property
    def names(self) -> set[str]:
        return {episode.name for episode in self.episodes}


Run = list[Session]
"""Shards, which share no sample."""


@dataclass(frozen=True)
class Build:
    suites: Mapping[SuiteKey, Sequence[Run]]
    refusals: Sequence[str] = ()
    """A sentence for each file that could not be read."""
    notices: Sequence[str] = ()
    """What the user should know about files that were read nevertheless."""


def runs_of(sessions: Iterable[Session]) -> dict[SuiteKey, list[Run]]:
    """A session that repeats a sample starts a new run, so running the failures again lifts nothing."""
    suites: dict[SuiteKey, list[Run]] = {}
    for session in sessions:
        runs = suites.setdefault(session.key, [])
        run = next((run for run in runs if all(each.names.isdisjoint(session.names) for each in run)), None)
        if run is None:
            runs.append([session])
        else:
            run.append(session)
    return dict(sorted(suites.items()))


def flaw_of(runs: Iterable[Run]) -> str | None:
    return next((session.flaw for run in runs for session in run if session.flaw), None)
