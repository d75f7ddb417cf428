"""Memory: what certified transitions showed, each fact within its scope.

A scope is an ontology, a source, a subject (an action's effect, or a goal) and a phase. A phase
never contradicts itself: a fact that would, opens the next phase of that subject alone. Nothing is
overwritten. A source's rows depend only on its own transitions, in their order, so they can be
derived again for one source at a time.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Final

from glassmind_platform.extensions.learning.rules.language import (
    Effect,
    Ending,
    Outcome,
    Result,
    Subject,
    explain,
)
from glassmind_platform.extensions.learning.rules.scene import Json, Roles, Transition, read_scene
from glassmind_platform.extensions.learning.rules.synthesis import synthesize

CITED_PER_FACT: Final = 3
BRIEF_PHASE_TRANSITIONS: Final = 20
BRIEF_PHASES_TOLERATED: Final = 2
ENDING_RULES_TOLERATED: Final = 3


class OntologyMismatchError(ValueError):
    """Evidence or memory uses other codes than the learner does."""

    def __init__(self, found: object, expected: str) -> None:
        super().__init__(f'it was learned under the ontology "{found}", and this world has "{expected}"')


class UnreadableMemoryError(ValueError):
    """A row is not one that `Memory.rows` wrote."""


@dataclass(slots=True)
class Fact:
    result: Result
    count: int
    evidence: list[str]
    """The first few of the transitions that showed it."""


@dataclass(slots=True, eq=False)
class Phase:
    source: str
    number: int
    facts: dict[Roles, Fact] = field(default_factory=dict)

    def agrees_with(self, others: Mapping[Roles, Fact]) -> bool:
        return all(self.facts[r].result == others[r].result for r in self.facts.keys() & others.keys())


def pool(phases: Iterable[Phase]) -> tuple[dict[Roles, Fact], list[Phase]]:
    """The facts of each phase that agrees with those taken before it, and the phases left out."""
    facts: dict[Roles, Fact] = {}
    left_out = []
    for phase in phases:
        if phase.agrees_with(facts):
            facts = phase.facts | facts
        else:
            left_out.append(phase)
    return facts, left_out


def is_unstable(phases: Sequence[Phase]) -> bool:
    """Whether a source keeps reversing itself: then the cause lies outside the roles."""
    lengths = [sum(fact.count for fact in phase.facts.values()) for phase in phases[1:-1]]
    return sum(length < BRIEF_PHASE_TRANSITIONS for length in lengths) > BRIEF_PHASES_TOLERATED


class Memory:
    def __init__(self, ontology: str) -> None:
        self.ontology = ontology
        self.phases: dict[Subject, dict[str, list[Phase]]] = {}
        """For each subject and source, oldest first."""

    @classmethod
    def derive(cls, ontology: str, transitions: Iterable[Transition]) -> "Memory":
        memory = cls(ontology)
        for transition in transitions:
            memory.record(transition)
        return memory

    def record(self, transition: Transition) -> tuple[Roles, Outcome] | None:
        """Keep what a transition shows. One that the language cannot express gives None."""
        if transition.before.get("ontology") != self.ontology:
            raise OntologyMismatchError(transition.before.get("ontology"), self.ontology)
        before = read_scene(transition.before)
        effect = explain(before, read_scene(transition.after))
        if effect is None:
            return None
        ending = Ending.of(transition.reward, transition.ended)
        self._note(Subject.effect_of(transition.action), before.roles, effect, transition)
        self._note(Subject.ending_of(transition.action, effect), before.roles, ending, transition)
        return before.roles, Outcome(effect, ending)

    def _note(self, subject: Subject, roles: Roles, result: Result, transition: Transition) -> None:
        phases = self.phases.setdefault(subject, {}).setdefault(transition.source, [])
        known = (phases[-1].facts.get(roles) or pool(reversed(phases))[0].get(roles)) if phases else None
        if not phases or (known is not None and known.result != result):
            phases.append(Phase(transition.source, len(phases)))
        fact = phases[-1].facts.setdefault(roles, Fact(result, 0, []))
        fact.count += 1
        if len(fact.evidence) < CITED_PER_FACT:
            fact.evidence.append(transition.evidence)

    def rows(self) -> list[Json]:
        """One flat row for each fact, in a fixed order. Each column has one type."""
        rows = [
            {
                "ontology": self.ontology,
                "source": phase.source,
                "about": subject.about,
                "cause": json.dumps(subject.cause),
                "phase": phase.number,
                "ahead": roles.ahead,
                "held": roles.held,
                "result": json.dumps(fact.result),
                "count": fact.count,
                "evidence": list(fact.evidence),
            }
            for subject, sources in self.phases.items()
            for phases in sources.values()
            for phase in phases
            for roles, fact in phase.facts.items()
        ]
        return sorted(rows, key=lambda row: tuple(row.values()))

    @classmethod
    def from_rows(cls, ontology: str, rows: Iterable[Mapping[str, Any]]) -> "Memory":
        """The inverse of `rows`, in any order. Refuses rows of another ontology."""
        memory = cls(ontology)
        for row in rows:
            if row.get("ontology") != ontology:
                raise OntologyMismatchError(row.get("ontology"), ontology)
            try:
                memory._restore(row)
            except (KeyError, TypeError, ValueError, IndexError) as error:
                raise UnreadableMemoryError(f"a row of memory cannot be read ({error!r})") from error
        return memory

    def _restore(self, row: Mapping[str, Any]) -> None:
        cause, result = json.loads(row["cause"]), json.loads(row["result"])
        subject = Subject(row["about"], Effect(*cause) if isinstance(cause, list) else int(cause))
        phases = self.phases.setdefault(subject, {}).setdefault(row["source"], [])
        phases.extend(Phase(row["source"], number) for number in range(len(phases), row["phase"] + 1))
        phases[row["phase"]].facts[Roles(row["ahead"], row["held"])] = Fact(
            Effect(*result) if subject.about == "effect" else Ending(result),
            row["count"],
            list(row["evidence"]),
        )


def ends_lawlessly(subject: Subject, phases: Sequence[Phase]) -> bool:
    """In one source, an event ended in two ways on the same roles, or needs a rule for case after case.

    So it is where a goal is told in words or depends on a place. Rules can be fitted to any endings, and
    there they would be false. So a source that shows such endings stops, and later ones set aside all that
    it saw: its world is not of the kind that they can learn.
    """
    if subject.about != "goal":
        return False
    # One reversal is enough: a learner shuns what it has seen lose, so a second may never show.
    if len(phases) > 1:
        return True
    endings = {roles: fact.result for roles, fact in phases[0].facts.items()}
    return len(synthesize(endings, subject.default)[0].rules) > ENDING_RULES_TOLERATED


def lawless_sources(memory: Memory) -> set[str]:
    return {
        source
        for subject, sources in memory.phases.items()
        for source, phases in sources.items()
        if ends_lawlessly(subject, phases)
    }
