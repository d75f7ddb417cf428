"""Deliberation: which plan gets the next step of an episode.

Plans are offered in this order, and the first that the critic accepts is taken:

1. the rest of the last plan, compiled again from the real scene;
2. for a curious agent, early in an episode, a probe that no source has answered;
3. the route to a reward: an option if it meets every condition, else a test of its doubtful steps;
4. a safe probe;
5. as a last resort, the route to a reward and then a probe, though they risk the episode.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Final

from glassmind_platform.extensions.learning.rules.beliefs import Beliefs, Pattern, Situation
from glassmind_platform.extensions.learning.rules.dreams import DreamRollout, dream
from glassmind_platform.extensions.learning.rules.language import IDLE, Outcome
from glassmind_platform.extensions.learning.rules.options import (
    SemanticOption,
    Step,
    compile_steps,
    goal_reached_by,
)
from glassmind_platform.extensions.learning.rules.probes import Explorer, Question
from glassmind_platform.extensions.learning.rules.routes import Move, route_to_reward
from glassmind_platform.extensions.learning.rules.scene import Scene
from glassmind_platform.extensions.learning.rules.search import Found
from glassmind_platform.extensions.learning.rules.stops import Stop, StopReason
from glassmind_platform.receipts.canonical import digest

CURIOUS_STEPS: Final = 60
MAX_REPLANS: Final = 60
MAX_FRUITLESS_STEPS: Final = 500
GLANCE_STATES: Final = 40


@dataclass(frozen=True, slots=True)
class Plan:
    steps: tuple[Step, ...]
    dream: DreamRollout
    option: SemanticOption | None
    """The program, where it aims at a reward."""
    question: Question | None
    """What its last step asks, where it is a probe."""
    last_resort: bool

    @property
    def follows_option(self) -> bool:
        return self.option is not None and not self.option.shortfalls(self.steps[0].before)

    @property
    def awaits_result(self) -> bool:
        """The next step is an experiment whose result, even if foreseen, is wanted before the one after.

        What all credible models foresaw refutes none of them, and only a new effect can open a route.
        """
        step = self.steps[0]
        return self.dream.first_disagreement == 0 or not (step.familiar or step.outcome == IDLE)

    @property
    def reason(self) -> str:
        if self.dream.first_disagreement == 0:
            return Question.DISPUTED.value
        if self.question is None:
            return "follow_option" if self.follows_option else "test_route"
        return self.question.value if len(self.steps) == 1 else "approach_probe"


@dataclass(frozen=True, slots=True)
class Choice:
    plan: Plan
    refused: tuple[tuple[Plan, Sequence[str]], ...]
    """The plans that ranked higher, each with the critic's objections."""


class Deliberation:
    """One episode's working state. It holds no knowledge, and dies with the episode."""

    def __init__(self, beliefs: Beliefs, *, options: bool = True, curious: bool = False) -> None:
        self._beliefs = beliefs
        self._options = options
        self._curious = curious
        self._plan: Plan | None = None
        self._tried: set[Situation] = set()
        self._tried_patterns: set[Pattern] = set()
        self._steps = self._replans = self._fruitless_steps = 0
        self._route_failed = self._news_failed = self._cut_short = False

    def choose(
        self, scene: Scene, actions: Sequence[int], critic: Callable[[Plan], Sequence[str]]
    ) -> Choice | Stop:
        if stop := self._beliefs.beyond_language():
            return stop
        if self._replans > MAX_REPLANS:
            return Stop(StopReason.TOO_MANY_REPLANS)
        if self._fruitless_steps > MAX_FRUITLESS_STEPS:
            return Stop(StopReason.FRUITLESS_PROBING)
        refused: list[tuple[Plan, Sequence[str]]] = []
        self._cut_short = False
        for plan in filter(None, self._plans(scene, actions)):
            if not (objections := critic(plan)):
                self._plan = plan
                return Choice(plan, tuple(refused))
            refused.append((plan, objections))
        if refused:
            return Stop(StopReason.CRITIC_REFUSED, ", ".join(refused[-1][1]))
        if self._cut_short:
            return Stop(StopReason.SEARCH_BUDGET)
        return Stop(StopReason.NO_ROUTE if self._beliefs.goals() else StopReason.NO_GOAL_KNOWN)

    def wake(self, outcome: Outcome | None) -> None:
        """Note how the chosen step really went. None is a change beyond the language."""
        assert self._plan is not None
        step, *rest = self._plan.steps
        self._steps += 1
        self._fruitless_steps += self._plan.option is None
        if outcome not in step.outlook.chances:
            self._fruitless_steps = 0
            self._route_failed = self._news_failed = False
            if self._beliefs.has_seen(step.situation):
                # The world itself has changed, so what was tried before says little now.
                self._tried.clear()
                self._tried_patterns.clear()
        self._tried.add(step.situation)
        self._tried_patterns.add(self._beliefs.pattern(step.situation))
        self._replans += outcome != step.outcome
        self._plan = replace(self._plan, steps=tuple(rest)) if rest and outcome == step.outcome else None

    def exploration_ranking(self, scene: Scene, actions: Sequence[int]) -> list[int]:
        """What exploration would do instead: head for a probe nearby, or make one here."""
        explorer = self._explorer(actions)
        prices = {a: price[0] for a in actions if (price := explorer.price(Situation(a, scene.roles)))}
        nearby = explorer.next_probe(scene, GLANCE_STATES).moves[:1]
        return list(
            dict.fromkeys([*(move.action for move in nearby), *sorted(prices, key=prices.__getitem__)])
        )

    def _plans(self, scene: Scene, actions: Sequence[int]) -> Iterator[Plan | None]:
        if self._plan is not None:
            yield self._compiled_again(self._plan, scene)
        explorer = self._explorer(actions)
        if self._curious and self._steps < CURIOUS_STEPS and not self._news_failed:
            yield self._probe(replace(explorer, only_news=True), scene)
            self._news_failed = True
        route = None
        searches_now = self._options and not self._route_failed
        if searches_now:
            yield (route := self._route(scene, actions))
            # Searching again is in vain until something happens that no credible model expected.
            self._route_failed = True
        yield self._probe(explorer, scene)
        if self._options:
            route = route if searches_now else self._route(scene, actions)
            yield route and replace(route, last_resort=True)
        yield self._probe(replace(explorer, take_risks=True), scene)

    def _explorer(self, actions: Sequence[int]) -> Explorer:
        return Explorer(self._beliefs, actions, self._tried, self._tried_patterns)

    def _route(self, scene: Scene, actions: Sequence[int]) -> Plan | None:
        if not (steps := self._compile(scene, route_to_reward(self._beliefs, scene, actions))):
            return None
        option_id = "option-" + digest([scene.to_json(), [step.action for step in steps]])[:12]
        option = SemanticOption(option_id, goal_reached_by(self._beliefs, steps[-1]), steps)
        return Plan(steps, dream(self._beliefs, steps), option, None, last_resort=False)

    def _probe(self, explorer: Explorer, scene: Scene) -> Plan | None:
        if not (steps := self._compile(scene, explorer.next_probe(scene))):
            return None
        question = explorer.question(steps[-1].situation)
        return Plan(steps, dream(self._beliefs, steps), None, question, last_resort=explorer.take_risks)

    def _compile(self, scene: Scene, found: Found[Move]) -> tuple[Step, ...]:
        self._cut_short |= found.cut_short
        return compile_steps(self._beliefs, scene, found.moves)

    def _compiled_again(self, plan: Plan, scene: Scene) -> Plan | None:
        steps = compile_steps(self._beliefs, scene, [Move(step.action, step.outcome) for step in plan.steps])
        if not steps:
            return None
        option = plan.option and SemanticOption(
            plan.option.id, goal_reached_by(self._beliefs, steps[-1]), steps
        )
        return replace(plan, steps=steps, dream=dream(self._beliefs, steps), option=option)
