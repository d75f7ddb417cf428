"""Semantic options: a route compiled into a bounded program whose every step can be proved wrong."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

from glassmind_platform.extensions.learning.rules.beliefs import Beliefs, GoalHypothesis, Outlook, Situation
from glassmind_platform.extensions.learning.rules.forecasts import (
    changes_into,
    ends_in,
    is_exactly,
)
from glassmind_platform.extensions.learning.rules.language import Ending, Outcome, Subject
from glassmind_platform.extensions.learning.rules.routes import Move
from glassmind_platform.extensions.learning.rules.scene import Json, Scene
from glassmind_platform.receipts.receipt import PPM

COMPETENCE_FLOOR: Final = 0.6
OUT_OF_DISTRIBUTION_LIMIT: Final = 0.25

# The chance left over is that every model is wrong. Both figures are priors, not measurements.
TRUST_IN_THE_FAMILIAR: Final = 0.99
TRUST_IN_THE_UNFAMILIAR: Final = 0.75


@dataclass(frozen=True, slots=True)
class Step:
    before: Scene
    action: int
    outcome: Outcome
    """The one that the program counts on."""
    outlook: Outlook
    familiar: bool

    @property
    def situation(self) -> Situation:
        return Situation(self.action, self.before.roles)

    @property
    def after(self) -> Scene:
        return self.outcome.effect.on_scene(self.before)

    @property
    def chance(self) -> float:
        return self.outlook.chances[self.outcome]

    @property
    def prediction(self) -> Json:
        return changes_into(self.before, self.after, self.outcome.ending)

    @property
    def progress(self) -> Json:
        """The reward came, or the program's next waypoint was reached."""
        return ends_in(Ending.WIN) if self.outcome.ending is Ending.WIN else self.prediction

    @property
    def falsifier(self) -> Json:
        return {"not": is_exactly(self.before, self.after, self.outcome.ending)}

    @property
    def predicted_outcomes_ppm(self) -> list[Json]:
        trust = TRUST_IN_THE_FAMILIAR if self.familiar else TRUST_IN_THE_UNFAMILIAR
        return [
            {
                "when": is_exactly(self.before, effect.on_scene(self.before), ending),
                "ppm": int(p * trust * PPM),
            }
            for (effect, ending), p in self.outlook.chances.items()
        ]


@dataclass(frozen=True, slots=True)
class SemanticOption:
    id: str
    """Stays the same while the program is compiled again from afterstates that it foresaw."""
    goal: GoalHypothesis | None
    steps: tuple[Step, ...]

    @property
    def competence(self) -> float:
        """The chance of the weakest step."""
        return min(step.chance for step in self.steps)

    @property
    def out_of_distribution(self) -> float:
        """The share of steps whose pattern no source has met."""
        return sum(not step.familiar for step in self.steps) / len(self.steps)

    def shortfalls(self, scene: Scene) -> list[str]:
        """Why it may not outrank exploration here. With none, that is up to the critic."""
        first = self.steps[0].before
        conditions = {
            "not_applicable": (first.at, first.heading) == (scene.at, scene.heading),
            "not_bound": (first.grid, first.held) == (scene.grid, scene.held),
            "no_goal_predicate": self.goal is not None,
            "below_competence_floor": self.competence >= COMPETENCE_FLOOR,
            "out_of_distribution": self.out_of_distribution <= OUT_OF_DISTRIBUTION_LIMIT,
        }
        return [shortfall for shortfall, met in conditions.items() if not met]


def compile_steps(beliefs: Beliefs, scene: Scene, moves: Sequence[Move]) -> tuple[Step, ...]:
    """Bind moves to a real scene. Empty if one counts on what no credible model expects there."""
    steps = []
    for action, outcome in moves:
        situation = Situation(action, scene.roles)
        outlook = beliefs.outlook(situation)
        if outcome not in outlook.chances:
            return ()
        steps.append(Step(scene, action, outcome, outlook, beliefs.is_familiar(situation)))
        scene = outcome.effect.on_scene(scene)
    return tuple(steps)


def goal_reached_by(beliefs: Beliefs, step: Step) -> GoalHypothesis | None:
    """The most probable goal that this step would meet."""
    roles = step.before.roles
    goals = (
        GoalHypothesis(hypothesis, rule)
        for hypothesis in beliefs.mechanism(Subject.ending_of(step.action, step.outcome.effect)).credible
        for rule in hypothesis.model.rules
        if rule.result is Ending.WIN and rule.applies(roles)
    )
    return next(goals, None)
