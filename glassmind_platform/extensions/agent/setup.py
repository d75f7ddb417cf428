"""How one run of the agent is set up, and how its opening receipt says so."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any, Final

from glassmind_platform.extensions.learning.rules.certified import BASELINE_POLICY, Lesson
from glassmind_platform.receipts.canonical import digest, sha256_hex

AGENT: Final = "reference"
CONTROL_AGENT: Final = "reference-control"
"""Runs that are hobbled on purpose go by this name, so that they stay out of the agent's claims."""

_ACTING: Final = {"forecast": "planner", "attestation": "critic", "revision": "planner"}
_OBSERVING: Final = {"decision": "planner", "reflection": "observer", "projection": "voice"}


@dataclass(frozen=True, kw_only=True)
class Setup:
    env_id: str
    seed: int
    steps: int | None = None
    """The budget of a training run."""
    episodes: int | None = None
    """The length of an evaluation."""
    permute: int | None = None
    morphology: str | None = None
    policy: str = "models"
    options: bool = True
    clean: bool = False
    adapt: bool = False
    """Each episode of an evaluation starts from what the one before it showed."""
    observed: bool = True
    """Otherwise only the receipts that acting needs are written."""

    @property
    def is_training(self) -> bool:
        return self.steps is not None

    @property
    def is_baseline(self) -> bool:
        return self.policy == BASELINE_POLICY

    @property
    def agent(self) -> str:
        is_hobbled = self.clean or not self.options or not self.observed
        return CONTROL_AGENT if self.is_baseline or (is_hobbled and not self.is_training) else AGENT

    def opening(self, ontology: str, lessons: Sequence[Lesson]) -> dict[str, Any]:
        """The recorder's arguments. `lessons` are all that were kept in this ontology, used or not."""
        has_options = self.options and not self.is_baseline
        dreams = {} if self.is_baseline else {"dream": "dreamer"}
        return {
            "suite": self.env_id + (f"+{self.morphology}" if self.morphology else ""),
            "profile": {
                "policy": self.policy,
                "options": has_options,
                "source_sha256": source_sha256(),
                "training": digest([each.key for each in lessons])[:12] if lessons else None,
            }
            # In the profile, since another suite would pass for new ground on the ladder.
            | ({"adapts": True} if self.adapt else {}),
            "producers": _ACTING | (_OBSERVING | dreams if self.observed else {}),
            "tags": {"mode": "train" if self.is_training else "play"}
            | ({"control_for": AGENT} if self.agent != AGENT else {}),
            "conditions": {
                "source_sha256": source_sha256(),
                "policy": self.policy,
                "seed": self.seed,
                "episodes": self.episodes,
                "budgets": {"steps": self.steps} if self.is_training else None,
                "ontology": ontology,
                "permute": self.permute,
                "morphology": self.morphology,
                "training": [each.key[1] for each in lessons],
                "memory_mode": "clean" if self.clean else "kept",
                "adapts": self.adapt or self.is_training,
                "keeps_memory": self.is_training,
            },
            "modes": {
                "decision_graph_mode": "observe" if self.observed else "off",
                "option_planner_mode": "active" if has_options else "off",
                "execution_owner": "gate",
                "observer_motor_authority": False,
            },
        }


@cache
def source_sha256() -> str:
    """Of the code that learns and decides, so that an edit cannot pass for learning."""
    return digest(
        {
            f"{package}/{module.name}": sha256_hex(module.read_bytes())
            for package in ("agent", "learning.rules")
            for module in files(f"glassmind_platform.extensions.{package}").iterdir()
            if module.name.endswith(".py")
        }
    )
