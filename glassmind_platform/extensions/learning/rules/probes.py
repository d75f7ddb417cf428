"""Probes: real steps taken to learn, the safe ones first and the most telling among those."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from enum import StrEnum
from typing import Final

from glassmind_platform.extensions.learning.rules.beliefs import Beliefs, Pattern, Situation
from glassmind_platform.extensions.learning.rules.language import IDLE, Outcome
from glassmind_platform.extensions.learning.rules.routes import (
    MAX_STATES,
    STEPS_PER_CERTAIN_LOSS,
    Move,
    find_route,
)
from glassmind_platform.extensions.learning.rules.scene import Scene
from glassmind_platform.extensions.learning.rules.search import Found

PATIENCE_STATES: Final = 2500
STEPS_PER_BIT_LEARNED: Final = 3.0
HAZARD_DETOUR_STEPS: Final = 150.0


class Question(StrEnum):
    """What a probe asks."""

    DISPUTED = "tell_models_apart"
    UNFAMILIAR = "try_something_new"
    UNCONFIRMED_EFFECT = "confirm_an_effect"
    UNCONFIRMED_IDLE = "confirm_no_effect"
    UNSEEN = "try_a_variant"
    SECOND_CHANCE = "try_again"


# How many steps farther the agent will walk to ask the first question than to ask this one.
_DETOUR_STEPS: Final = {
    Question.DISPUTED: 0.0,
    Question.UNFAMILIAR: 0.0,
    Question.UNCONFIRMED_EFFECT: 8.0,
    Question.UNCONFIRMED_IDLE: 40.0,
    Question.SECOND_CHANCE: 60.0,
    Question.UNSEEN: 100.0,
}


@dataclass(frozen=True, slots=True)
class Explorer:
    beliefs: Beliefs
    actions: Sequence[int]
    tried: Set[Situation]
    """In this episode. It keeps the agent from repeating a probe, and is never kept."""
    tried_patterns: Set[Pattern]
    only_news: bool = False
    """Ask only what no source has answered."""
    take_risks: bool = False

    def question(self, situation: Situation) -> Question | None:
        beliefs, outlook = self.beliefs, self.beliefs.outlook(situation)
        if outlook.risk and not self.take_risks:
            return None
        if situation in self.tried:
            return None
        if len(outlook.chances) > 1:
            return Question.DISPUTED
        if not beliefs.is_familiar(situation) and beliefs.pattern(situation) not in self.tried_patterns:
            return Question.UNFAMILIAR
        return None if self.only_news else self._question_about_the_familiar(situation)

    def _question_about_the_familiar(self, situation: Situation) -> Question | None:
        beliefs, outlook = self.beliefs, self.beliefs.outlook(situation)
        idle = outlook.likeliest == IDLE
        is_untried = beliefs.pattern(situation) not in self.tried_patterns
        if is_untried and not beliefs.is_confirmed(situation):
            return Question.UNCONFIRMED_IDLE if idle else Question.UNCONFIRMED_EFFECT
        worth_repeating = not outlook.risk and (not idle or beliefs.once_had_effect(situation))
        if worth_repeating and is_untried:
            return Question.SECOND_CHANCE
        return None if beliefs.has_seen(situation) else Question.UNSEEN

    def price(self, situation: Situation) -> tuple[float, Outcome] | None:
        question = self.question(situation)
        if question is None:
            return None
        outlook = self.beliefs.outlook(situation)
        blind = question is Question.UNFAMILIAR and self.beliefs.is_hazardous(situation.roles)
        price = (
            1
            + _DETOUR_STEPS[question]
            + STEPS_PER_BIT_LEARNED * max(0.0, 1 - outlook.disagreement_bits)
            + STEPS_PER_CERTAIN_LOSS * outlook.risk
            + HAZARD_DETOUR_STEPS * blind
        )
        return price, outlook.likeliest

    def next_probe(self, scene: Scene, max_states: int = MAX_STATES) -> Found[Move]:
        """The way to the best probe within reach. Its last move is the probe."""
        return find_route(
            self.beliefs,
            scene,
            self.actions,
            self.price,
            take_risks=self.take_risks,
            max_states=max_states,
            patience=PATIENCE_STATES,
        )
