"""The MiniGrid adapter: all that the agent is told about a world.

It passes on the grid as opaque codes, the agent's cell, heading and load, opaque action ids and
the reward. It keeps back the environment's name, the mission text and every meaning.
"""

import random
import string
import sys
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache, partial
from importlib.util import find_spec
from typing import Any, Final, SupportsFloat

import gymnasium

from glassmind_platform.errors import UsageError
from glassmind_platform.extensions.learning.rules.scene import Json
from glassmind_platform.receipts.canonical import digest

SWAP_AFTER_STEPS: Final = 40

_StepResult = tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]
FORMAT: Final = "minigrid/1"
_CHARACTERS: Final = string.digits + string.ascii_lowercase


class DeadKeys(gymnasium.Wrapper[Any, int, Any, int]):
    """No key opens a locked door."""

    def step(self, action: int) -> _StepResult:
        world: Any = self.unwrapped
        faces_lock = getattr(world.grid.get(*world.front_pos), "is_locked", False)
        return self.env.step(world.actions.done if faces_lock and action == world.actions.toggle else action)


class SwappedActions(gymnasium.Wrapper[Any, int, Any, int]):
    """Turning left and going forward trade places after some steps of the run."""

    def __init__(self, env: gymnasium.Env[Any, int], after_steps: int = SWAP_AFTER_STEPS) -> None:
        super().__init__(env)
        world: Any = self.unwrapped
        first, second = int(world.actions.left), int(world.actions.forward)
        self._traded = {first: second, second: first}
        self._steps_left = after_steps

    def step(self, action: int) -> _StepResult:
        self._steps_left -= 1
        return self.env.step(self._traded.get(action, action) if self._steps_left < 0 else action)


_MORPHOLOGIES: Final[dict[str, Callable[[gymnasium.Env[Any, int]], gymnasium.Env[Any, int]]]] = {
    "dead-keys": DeadKeys,
    "swapped-actions": SwappedActions,
    "swapped-at-once": partial(SwappedActions, after_steps=0),
}
"""The same look and another mechanic. The agent is never told that one is in place.

These wrappers are part of the world, beneath the adapter, so they may know what things mean.
"""


@dataclass(frozen=True)
class Labels:
    """How MiniGrid's numbers are shown to the agent."""

    attributes: tuple[str, ...]
    """For objects, colours and states, the character that stands for each number."""
    actions: tuple[int, ...]
    """The id that stands for each action."""

    @property
    def ontology(self) -> str:
        return digest([FORMAT, self.attributes, self.actions])[:12]

    def code(self, numbers: tuple[int, ...]) -> str:
        return "".join(
            characters[number] for characters, number in zip(self.attributes, numbers, strict=True)
        )


def labels_for(permute: int | None) -> Labels:
    """MiniGrid's own numbering, or its relabelling with the seed `permute`."""
    if find_spec("minigrid") is None:
        raise UsageError(
            'The reference agent needs MiniGrid, which comes with the extra "agent".\n'
            "Run: pip install 'glassmind-platform[agent]'"
        )
    from minigrid.core import actions, constants

    tables = constants.OBJECT_TO_IDX, constants.COLOR_TO_IDX, constants.STATE_TO_IDX
    sizes = [*(len(table) for table in tables), len(actions.Actions)]
    orders = [list(range(size)) for size in sizes]
    if permute is not None:
        generator = random.Random(f"permute {permute}")
        for order in orders:
            # Unlike shuffle(), random() is promised to give the same numbers in every Python.
            order.sort(key=lambda _: generator.random())
    *attributes, action_ids = orders
    return Labels(tuple("".join(_CHARACTERS[n] for n in order) for order in attributes), tuple(action_ids))


class OpaqueWorld(gymnasium.Wrapper[Json, int, Any, Any]):
    """A MiniGrid environment whose observations are JSON, and whose actions are opaque ids."""

    def __init__(self, env: gymnasium.Env[Any, Any], labels: Labels) -> None:
        from minigrid.core.constants import OBJECT_TO_IDX

        super().__init__(env)
        assert isinstance(env.action_space, gymnasium.spaces.Discrete)
        self.ontology = labels.ontology
        self.actions = sorted(labels.actions[: int(env.action_space.n)])
        self._labels = labels
        self._bare_cell = labels.code((OBJECT_TO_IDX["empty"], 0, 0))
        self.action_space = gymnasium.spaces.Discrete(len(labels.actions))  # type: ignore[assignment]
        self.observation_space = gymnasium.spaces.Space()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Json, dict[str, Any]]:
        # Some level generators print, and stdout belongs to the command's JSON.
        with redirect_stdout(sys.stderr):
            self.env.reset(seed=seed, options=options)
        return self._observe(0.0, ended=False), {}

    def step(self, action: int) -> tuple[Json, SupportsFloat, bool, bool, dict[str, Any]]:
        if action not in self.actions:
            raise ValueError(f"the action {action!r} is not one of {self.actions}")
        _, reward, ended, out_of_time, _ = self.env.step(self._labels.actions.index(action))
        observation = self._observe(float(reward), ended=bool(ended))
        return observation, float(reward), bool(ended), bool(out_of_time), {}

    def _observe(self, reward: float, *, ended: bool) -> Json:
        world: Any = self.env.unwrapped
        codes = [
            self._bare_cell if cell is None else self._labels.code(cell.encode()) for cell in world.grid.grid
        ]
        return {
            "ontology": self.ontology,
            "actions": list(self.actions),
            "grid": [
                " ".join(codes[start : start + world.width]) for start in range(0, len(codes), world.width)
            ],
            "at": [int(number) for number in world.agent_pos],
            "heading": [int(number) for number in world.dir_vec],
            "holds": None if world.carrying is None else self._labels.code(world.carrying.encode()),
            "reward": reward,
            "ended": ended,
        }


def make_world(env_id: str, *, permute: int | None = None, morphology: str | None = None) -> OpaqueWorld:
    labels = labels_for(permute)
    known = [
        name for name, spec in gymnasium.registry.items() if str(spec.entry_point).startswith("minigrid.")
    ]
    if env_id not in known:
        guesses = get_close_matches(env_id, known, n=3) or [name for name in known if env_id in name][:3]
        remedy = f"Did you mean {' or '.join(guesses)}?" if guesses else f"Its ids look like {known[0]}."
        raise UsageError(f'MiniGrid has no environment "{env_id}".\n{remedy}')
    try:
        # Gymnasium would urge a newer version on each process that makes the one asked for.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            env = gymnasium.make(env_id, disable_env_checker=True)
    except (gymnasium.error.DependencyNotInstalled, ImportError) as error:
        raise UsageError(f'The environment "{env_id}" needs a package that is missing: {error}') from None
    return OpaqueWorld(env if morphology is None else _MORPHOLOGIES[morphology](env), labels)


class Body:
    """What the enforcing gate runs. It lives in the gate's process, out of the agent's reach."""

    def reset(self, run: str, env_id: str, permute: int | None, morphology: str | None, seed: int) -> Json:
        self._world = _world_of(run, env_id, permute, morphology)
        return self._world.reset(seed=seed)[0]

    def step(self, action: int) -> Json:
        observation, _, _, out_of_time, _ = self._world.step(action)
        return observation | {"out_of_time": True} if out_of_time else observation


@lru_cache(maxsize=1)
def _world_of(run: str, env_id: str, permute: int | None, morphology: str | None) -> OpaqueWorld:
    """One world for all the episodes of a run, since a morphology may count the run's steps."""
    return make_world(env_id, permute=permute, morphology=morphology)
