"""The body that the enforcing gate runs. It lives in the gate's process, out of the agent's reach."""

from functools import lru_cache

from glassmind_platform.extensions.agent.morphology import Morphology
from glassmind_platform.extensions.agent.world import OpaqueWorld, make_world
from glassmind_platform.extensions.learning.rules.scene import Json


class Body:
    def reset(self, run: str, env_id: str, permute: int | None, morphology: str | None, seed: int) -> Json:
        self._world = _world_of(run, env_id, permute, morphology)
        return self._world.reset(seed=seed)[0]

    def step(self, action: int) -> Json:
        observation, _, _, out_of_time, _ = self._world.step(action)
        return observation | {"out_of_time": True} if out_of_time else observation


@lru_cache(maxsize=1)
def _world_of(run: str, env_id: str, permute: int | None, morphology: str | None) -> OpaqueWorld:
    """One world for all the episodes of a run, since a morphology may count the run's steps."""
    return make_world(env_id, permute=permute, morphology=Morphology(morphology) if morphology else None)
