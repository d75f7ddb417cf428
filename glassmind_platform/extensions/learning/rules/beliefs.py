"""Beliefs: memory as seen from one source, answering what an action would do."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final, NamedTuple

from glassmind_platform.extensions.learning.rules.language import (
    NO_EFFECT,
    Effect,
    Ending,
    Outcome,
    Rule,
    Subject,
)
from glassmind_platform.extensions.learning.rules.mechanisms import (
    Hypothesis,
    MechanismInstance,
    changed_attributes,
    weigh,
)
from glassmind_platform.extensions.learning.rules.memory import (
    Memory,
    ends_lawlessly,
    is_unstable,
    lawless_sources,
)
from glassmind_platform.extensions.learning.rules.scene import Roles, Transition
from glassmind_platform.extensions.learning.rules.stops import Stop, StopReason
from glassmind_platform.receipts.canonical import digest

UNEXPLAINED_TOLERATED: Final = 4
UNEXPLAINED_SHARE_TOLERATED: Final = 0.1


class Situation(NamedTuple):
    action: int
    roles: Roles


Pattern = tuple[int, str, str, tuple[bool, ...]]
"""A situation in outline: kinds, attributes that can change, and which of the others are equal."""


@dataclass(frozen=True, slots=True)
class Outlook:
    """What the credible models expect of one situation."""

    chances: dict[Outcome, float]
    """Most probable first."""
    risk: float
    """The chance that the episode ends with no reward."""
    disagreement_bits: float
    """What seeing the outcome is expected to tell about the models."""

    @property
    def likeliest(self) -> Outcome:
        return next(iter(self.chances))


class GoalHypothesis(NamedTuple):
    hypothesis: Hypothesis
    rule: Rule

    def describe(self, names: Sequence[str] = ()) -> str:
        return f"{self.hypothesis.subject.describe(names)} {self.rule.describe(names)}"


class Beliefs:
    def __init__(self, memory: Memory, source: str) -> None:
        self.set_aside = lawless_sources(memory) - {source}
        """Earlier sources of which nothing is believed."""
        if self.set_aside:
            rows = (row for row in memory.rows() if row["source"] not in self.set_aside)
            memory = Memory.from_rows(memory.ontology, rows)
        self.memory = memory
        self.source = source
        self.version = digest(memory.rows())[:12]
        """Changes whenever a fact is new to this source."""
        self._mechanisms: dict[Subject, MechanismInstance] = {}
        self._outlooks: dict[Situation, Outlook] = {}
        self._patterns: dict[Situation, Pattern] = {}
        self._changeable: set[int] = set()
        self._seen: set[Situation] = set()
        self._seen_patterns: set[Pattern] = set()
        self._confirmed: set[Pattern] = set()
        self._transitions = self._unexplained = 0
        self._lawless: Subject | None = None
        for subject, sources in memory.phases.items():
            for phase in (phase for phases in sources.values() for phase in phases):
                for roles, fact in phase.facts.items():
                    if isinstance(subject.cause, int) and isinstance(fact.result, Effect):
                        self._see(Situation(subject.cause, roles), fact.result)

    def learn(self, transition: Transition) -> None:
        """Take in one certified transition of the present source."""
        if transition.source != self.source:
            raise ValueError(f'a transition of "{transition.source}" was given to the run "{self.source}"')
        shown = self.memory.record(transition)
        self._transitions += 1
        if shown is None:
            self._unexplained += 1
            return
        roles, (effect, _) = shown
        situation = Situation(transition.action, roles)
        if self._overturns_the_controls(situation, effect):
            self._confirmed.clear()
        self._see(situation, effect)
        self._confirmed.add(self.pattern(situation))
        for subject in (Subject.effect_of(transition.action), Subject.ending_of(transition.action, effect)):
            phases = self.memory.phases[subject][self.source]
            if phases[-1].facts[roles].count == 1:
                self._mechanisms.pop(subject, None)
                self._outlooks.clear()
                self.version = digest([self.version, subject, shown])[:12]
                if is_unstable(phases) or ends_lawlessly(subject, phases):
                    self._lawless = subject

    def mechanism(self, subject: Subject) -> MechanismInstance:
        if subject not in self._mechanisms:
            self._mechanisms[subject] = weigh(subject, self.memory.phases.get(subject, {}), self.source)
        return self._mechanisms[subject]

    def mechanisms(self) -> list[MechanismInstance]:
        subjects = sorted(self.memory.phases, key=lambda subject: (subject.about, subject.describe()))
        return [self.mechanism(subject) for subject in subjects]

    def goals(self) -> list[GoalHypothesis]:
        """The credible rules that end in a reward, most probable first."""
        goals = [
            GoalHypothesis(hypothesis, rule)
            for mechanism in self.mechanisms()
            for hypothesis in mechanism.credible
            for rule in hypothesis.model.rules
            if rule.result is Ending.WIN
        ]
        return sorted(goals, key=lambda goal: -goal.hypothesis.posterior)

    def outlook(self, situation: Situation) -> Outlook:
        if situation not in self._outlooks:
            action, roles = situation
            chances = {
                Outcome(effect, ending): chance * ending_chance
                for effect, chance in self.mechanism(Subject.effect_of(action)).chances(roles).items()
                if isinstance(effect, Effect)
                for ending, ending_chance in self.mechanism(Subject.ending_of(action, effect))
                .chances(roles)
                .items()
                if isinstance(ending, Ending)
            }
            self._outlooks[situation] = Outlook(
                dict(sorted(chances.items(), key=lambda item: -item[1])),
                sum(chance for outcome, chance in chances.items() if outcome.ending is Ending.LOSS),
                -sum(chance * math.log2(chance) for chance in chances.values()),
            )
        return self._outlooks[situation]

    def pattern(self, situation: Situation) -> Pattern:
        if situation not in self._patterns:
            action, (ahead, held) = situation
            kept = {0, *self._changeable}
            self._patterns[situation] = (
                action,
                "".join(value for index, value in enumerate(ahead) if index in kept),
                "".join(value for index, value in enumerate(held) if index in kept),
                tuple(a == b for i, (a, b) in enumerate(zip(ahead, held, strict=False)) if i not in kept),
            )
        return self._patterns[situation]

    def has_seen(self, situation: Situation) -> bool:
        return situation in self._seen

    def is_familiar(self, situation: Situation) -> bool:
        """Some source has met a situation of this pattern."""
        return self.pattern(situation) in self._seen_patterns

    def is_confirmed(self, situation: Situation) -> bool:
        """The present source has met this pattern since an action last changed its effect."""
        return self.pattern(situation) in self._confirmed

    def once_had_effect(self, situation: Situation) -> bool:
        """A model that this source contradicted expects something to happen."""
        hypotheses = self.mechanism(Subject.effect_of(situation.action)).hypotheses
        return any(h.contradicted and h.model.predict(situation.roles) != NO_EFFECT for h in hypotheses)

    def is_hazardous(self, roles: Roles) -> bool:
        """Some event would lose the episode here, so an action of unknown effect might."""
        goals = (subject for subject in self.memory.phases if subject.about == "goal")
        return any(Ending.LOSS in self.mechanism(subject).chances(roles) for subject in goals)

    def beyond_language(self) -> Stop | None:
        """Why no model in the language can be right about the present source, if that has shown."""
        if self._unexplained > max(UNEXPLAINED_TOLERATED, UNEXPLAINED_SHARE_TOLERATED * self._transitions):
            return Stop(StopReason.UNEXPLAINED_CHANGE, f"{self._unexplained} of {self._transitions} steps")
        return self._lawless and Stop(StopReason.UNSTABLE_OUTCOME, self._lawless.describe())

    def _overturns_the_controls(self, situation: Situation, effect: Effect) -> bool:
        mechanism = self.mechanism(Subject.effect_of(situation.action))
        known = mechanism.hypotheses[0].facts.get(situation.roles)
        return known is not None and known.result != effect

    def _see(self, situation: Situation, effect: Effect) -> None:
        self._seen.add(situation)
        if not changed_attributes(effect) <= self._changeable:
            self._changeable |= changed_attributes(effect)
            self._patterns.clear()
            self._seen_patterns = {self.pattern(seen) for seen in self._seen}
        self._seen_patterns.add(self.pattern(situation))
