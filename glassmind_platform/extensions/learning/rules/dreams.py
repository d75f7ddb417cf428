"""Dreams: a program rolled out under every credible model. They propose, and are never evidence.

Models that imagine the same future share a branch, and a branch splits where they part.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Final

from glassmind_platform.extensions.learning.rules.beliefs import Beliefs
from glassmind_platform.extensions.learning.rules.language import Effect, Ending, Outcome, Result, Subject
from glassmind_platform.extensions.learning.rules.mechanisms import Hypothesis
from glassmind_platform.extensions.learning.rules.options import Step
from glassmind_platform.extensions.learning.rules.scene import Json, Roles, Scene
from glassmind_platform.receipts.receipt import PPM

MIN_HORIZON: Final = 4
MAX_HORIZON: Final = 8


@dataclass(frozen=True, slots=True)
class DreamTrace:
    """One imagined future."""

    probability: float
    models: dict[Subject, tuple[Hypothesis, ...]]
    """Those that imagine it, for each subject met on the way."""
    scenes: tuple[Scene, ...]
    """The real scene, and then one for each step."""
    outcomes: tuple[Outcome, ...] = ()

    @property
    def ending(self) -> Ending:
        return self.outcomes[-1].ending if self.outcomes else Ending.NONE

    def to_json(self) -> Json:
        return {
            "model_ids": [hypothesis.id for group in self.models.values() for hypothesis in group],
            "probability_ppm": round(self.probability * PPM),
            "states": [
                scene.body | _cell_changed(before, scene)
                for before, scene in zip(self.scenes, self.scenes[1:], strict=False)
            ],
            "goal_result": self.ending.value,
        }


@dataclass(frozen=True, slots=True)
class DreamRollout:
    steps: tuple[Step, ...]
    branches: tuple[DreamTrace, ...]
    """Most probable first."""

    @property
    def first_disagreement(self) -> int | None:
        """The first step, from 0, on whose outcome the models differ."""
        outcomes = zip(*(branch.outcomes for branch in self.branches), strict=False)
        return next((index for index, imagined in enumerate(outcomes) if len(set(imagined)) > 1), None)

    @property
    def risk(self) -> float:
        """The chance of losing before a real afterstate could show that the program is off course."""
        planned = tuple(step.outcome for step in self.steps)
        return sum(
            branch.probability
            for branch in self.branches
            if branch.ending is Ending.LOSS and branch.outcomes[:-1] == planned[: len(branch.outcomes) - 1]
        )

    def to_json(self) -> Json:
        return {
            "epistemic_status": "imagined_only",
            "causal_evidence": False,
            "program": [step.action for step in self.steps],
            "branches": [branch.to_json() for branch in self.branches],
            "first_disagreement": self.first_disagreement,
            "risk_ppm": round(self.risk * PPM),
        }


def dream(beliefs: Beliefs, steps: Sequence[Step], horizon: int = MAX_HORIZON) -> DreamRollout:
    """Imagine `horizon` steps of a program, or all of a shorter one."""
    if not MIN_HORIZON <= horizon <= MAX_HORIZON:
        raise ValueError(f"a dream looks {MIN_HORIZON} to {MAX_HORIZON} steps ahead, not {horizon}")
    branches = [DreamTrace(1.0, {}, (steps[0].before,))]
    for step in steps[:horizon]:
        branches = [grown for branch in branches for grown in _advance(beliefs, branch, step.action)]
    return DreamRollout(tuple(steps[:horizon]), tuple(sorted(branches, key=lambda b: -b.probability)))


def _advance(beliefs: Beliefs, branch: DreamTrace, action: int) -> Iterator[DreamTrace]:
    scene = branch.scenes[-1]
    if branch.ending is not Ending.NONE:
        yield branch
        return
    for effect, moved in _split(beliefs, branch, Subject.effect_of(action), scene.roles):
        assert isinstance(effect, Effect)
        scenes = (*branch.scenes, effect.on_scene(scene))
        for ending, ended in _split(beliefs, moved, Subject.ending_of(action, effect), scene.roles):
            assert isinstance(ending, Ending)
            outcomes = (*branch.outcomes, Outcome(effect, ending))
            yield DreamTrace(ended.probability, ended.models, scenes, outcomes)


def _split(
    beliefs: Beliefs, branch: DreamTrace, subject: Subject, roles: Roles
) -> Iterator[tuple[Result, DreamTrace]]:
    hypotheses = branch.models.get(subject) or beliefs.mechanism(subject).credible
    groups: dict[Result, list[Hypothesis]] = {}
    for hypothesis in hypotheses:
        groups.setdefault(hypothesis.model.predict(roles), []).append(hypothesis)
    total = sum(hypothesis.posterior for hypothesis in hypotheses)
    for result, group in groups.items():
        probability = branch.probability * sum(hypothesis.posterior for hypothesis in group) / total
        models = {**branch.models, subject: tuple(group)}
        yield result, replace(branch, probability=probability, models=models)


def _cell_changed(before: Scene, after: Scene) -> Json:
    cell = before.faced_cell
    return {} if after.grid == before.grid else {"cell": list(cell), "becomes": after.code_at(cell)}
