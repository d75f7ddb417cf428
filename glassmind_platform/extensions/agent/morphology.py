"""Worlds with the same look and another mechanic.

These wrappers are part of the world, beneath the adapter, so they may know what things mean.
The agent is never told that one is in place.
"""

from enum import StrEnum
from typing import Any, Final, SupportsFloat

import gymnasium

SWAP_AFTER_STEPS: Final = 40

_StepResult = tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]


class Morphology(StrEnum):
    DEAD_KEYS = "dead-keys"
    SWAPPED_ACTIONS = "swapped-actions"
    SWAPPED_AT_ONCE = "swapped-at-once"


class DeadKeys(gymnasium.Wrapper[Any, int, Any, int]):
    """No key opens a locked door."""

    def step(self, action: int) -> _StepResult:
        world: Any = self.unwrapped
        faces_lock = getattr(world.grid.get(*world.front_pos), "is_locked", False)
        return self.env.step(world.actions.done if faces_lock and action == world.actions.toggle else action)


class SwappedActions(gymnasium.Wrapper[Any, int, Any, int]):
    """Two actions, given by MiniGrid's names, trade places after some steps of the run."""

    def __init__(
        self,
        env: gymnasium.Env[Any, int],
        pair: tuple[str, str] = ("left", "forward"),
        after_steps: int = SWAP_AFTER_STEPS,
    ) -> None:
        super().__init__(env)
        world: Any = self.unwrapped
        first, second = (int(world.actions[name]) for name in pair)
        self._traded = {first: second, second: first}
        self._steps_left = after_steps

    def step(self, action: int) -> _StepResult:
        self._steps_left -= 1
        return self.env.step(self._traded.get(action, action) if self._steps_left < 0 else action)


def reshape(env: gymnasium.Env[Any, int], morphology: Morphology) -> gymnasium.Env[Any, int]:
    match Morphology(morphology):
        case Morphology.DEAD_KEYS:
            return DeadKeys(env)
        case Morphology.SWAPPED_ACTIONS:
            return SwappedActions(env)
        case Morphology.SWAPPED_AT_ONCE:
            return SwappedActions(env, after_steps=0)
