"""Routes: the planner, run on what the credible models imagine.

A route may count on any outcome that a credible model expects, and pays for doubt and for risk.
Loose things can be put down anywhere, so exact states are too many. A first search tells states
apart by pose, load and the last cell changed; a second, also by which things have been moved.
Both can miss a route that needs a thing put down on one particular cell.
"""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Final, NamedTuple

from glassmind_platform.extensions.learning.rules.beliefs import Beliefs, Situation
from glassmind_platform.extensions.learning.rules.language import NO_EFFECT, OTHER, Ending, Outcome
from glassmind_platform.extensions.learning.rules.scene import NOTHING, Code, Roles, Scene
from glassmind_platform.extensions.learning.rules.search import Found, cheapest_path

MAX_STATES: Final = 40_000
STEPS_PER_BIT_OF_DOUBT: Final = 2.0
STEPS_PER_CERTAIN_LOSS: Final = 10_000.0


class Move(NamedTuple):
    action: int
    outcome: Outcome
    """The one that the route counts on."""


Target = Callable[[Situation], tuple[float, Outcome] | None]
"""The price of ending a route with this situation, and the outcome expected; None if it may not."""

# Position, heading, load, changed cells, the last cell changed in place, and the cells emptied.
_State = tuple[int, int, Code, dict[int, Code], Hashable, frozenset[int]]


def route_to_reward(beliefs: Beliefs, scene: Scene, actions: Sequence[int]) -> Found[Move]:
    def reward(situation: Situation) -> tuple[float, Outcome] | None:
        outlook = beliefs.outlook(situation)
        win = next((outcome for outcome in outlook.chances if outcome.ending is Ending.WIN), None)
        return None if win is None else (_price(outlook.chances[win], outlook.risk), win)

    return find_route(beliefs, scene, actions, reward, take_risks=True)


def find_route(
    beliefs: Beliefs,
    scene: Scene,
    actions: Sequence[int],
    target: Target,
    *,
    take_risks: bool,
    max_states: int = MAX_STATES,
    patience: int | None = None,
) -> Found[Move]:
    world = _ImaginedWorld(beliefs, scene, actions, target, take_risks)
    if not world.could_hold_a_target():
        return Found([])
    found = cheapest_path(world.start, world.edges, _outline, max_states=max_states, patience=patience)
    if found.moves or found.cut_short or not world.has_loose_things:
        return found
    return cheapest_path(world.start, world.edges, _detail, max_states=max_states, patience=patience)


def _outline(state: _State) -> Hashable:
    return state[0], state[1], state[2], state[4]


def _detail(state: _State) -> Hashable:
    return state[0], state[1], state[2], state[4], state[5]


def _price(chance: float, risk: float) -> float:
    return 1 - STEPS_PER_BIT_OF_DOUBT * math.log2(chance) + STEPS_PER_CERTAIN_LOSS * risk


class _ImaginedWorld:
    """The grid is one list with a rim of `NOTHING`, so that a neighbour is an offset away."""

    def __init__(
        self, beliefs: Beliefs, scene: Scene, actions: Sequence[int], target: Target, take_risks: bool
    ) -> None:
        self._beliefs, self._actions, self._target, self._take_risks = beliefs, actions, target, take_risks
        width = len(scene.grid[0]) + 2
        rim = [NOTHING] * width
        self._cells = [*rim, *(code for row in scene.grid for code in (NOTHING, *row, NOTHING)), *rim]
        self._offsets = (1, width, -1, -width)
        self._choices: dict[tuple[Code, Code], list[tuple[float, Move, Roles | None]]] = {}
        self.has_loose_things = False
        position = (scene.at[1] + 1) * width + scene.at[0] + 1
        self.start: _State = (position, scene.heading, scene.held, {}, None, frozenset())

    def could_hold_a_target(self) -> bool:
        """A quick look that ignores where things are, to spare a search that must fail."""
        codes, loads = set(self._cells) - {NOTHING}, {self.start[2]}
        while fresh := [(a, h) for a in codes for h in loads if (a, h) not in self._choices]:
            for ahead, held in fresh:
                for _, _, after in self._choices_at(ahead, held):
                    if after is None:
                        return True
                    codes.add(after.ahead)
                    loads.add(after.held)
        return False

    def edges(self, state: _State) -> Iterator[tuple[float, Move, _State | None]]:
        position, heading, held, changes, last, emptied = state
        offsets, cells = self._offsets, self._cells
        faced = position + offsets[heading]
        ahead = changes.get(faced) or cells[faced]
        for price, move, after in self._choices_at(ahead, held):
            if after is None:
                yield price, move, None
                continue
            effect = move.outcome.effect
            to = position + effect.forward * offsets[heading] + effect.rightward * offsets[(heading + 1) % 4]
            if cells[to] == NOTHING:
                continue
            turned = (heading + effect.turn) % 4
            if after.ahead == ahead:
                yield price, move, (to, turned, after.held, changes, last, emptied)
                continue
            changed = {**changes, faced: after.ahead}
            if OTHER not in (effect.ahead, effect.held):
                yield price, move, (to, turned, after.held, changed, (faced, after.ahead), emptied)
                continue
            self.has_loose_things = True
            if after.ahead == cells[faced]:
                moved = emptied - {faced}
            else:
                moved = emptied | {faced} if effect.held == OTHER else emptied
            yield price, move, (to, turned, after.held, changed, last, moved)

    def _choices_at(self, ahead: Code, held: Code) -> list[tuple[float, Move, Roles | None]]:
        choices = self._choices.get((ahead, held))
        if choices is None:
            choices = self._choices[ahead, held] = list(self._weigh_choices(Roles(ahead, held)))
        return choices

    def _weigh_choices(self, roles: Roles) -> Iterator[tuple[float, Move, Roles | None]]:
        for action in self._actions:
            situation = Situation(action, roles)
            if arrival := self._target(situation):
                yield arrival[0], Move(action, arrival[1]), None
            outlook = self._beliefs.outlook(situation)
            if outlook.risk and not self._take_risks:
                continue
            for outcome, chance in outlook.chances.items():
                if outcome.ending is Ending.NONE and outcome.effect != NO_EFFECT:
                    yield _price(chance, outlook.risk), Move(action, outcome), outcome.effect.on_roles(roles)
