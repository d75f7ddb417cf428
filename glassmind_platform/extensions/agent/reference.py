"""The reference agent: the learning library's choices, written as the bodies of receipts."""

from collections.abc import Iterable, Mapping
from typing import Any, Final

from glassmind_platform.errors import LakeError, UsageError
from glassmind_platform.extensions.agent.proposal import Proposal, Review
from glassmind_platform.extensions.learning.rules.beliefs import Beliefs
from glassmind_platform.extensions.learning.rules.deliberation import Choice, Deliberation, Plan
from glassmind_platform.extensions.learning.rules.forecasts import ends_in, stands_in
from glassmind_platform.extensions.learning.rules.language import Ending, Outcome, Result, Subject, explain
from glassmind_platform.extensions.learning.rules.mechanisms import MechanismInstance
from glassmind_platform.extensions.learning.rules.memory import (
    Memory,
    OntologyMismatchError,
    UnreadableMemoryError,
)
from glassmind_platform.extensions.learning.rules.printing import describe_rules
from glassmind_platform.extensions.learning.rules.scene import (
    Json,
    Observation,
    Roles,
    Transition,
    read_scene,
)
from glassmind_platform.extensions.learning.rules.stops import Stop
from glassmind_platform.receipts.predicates import Truth, evaluate
from glassmind_platform.receipts.receipt import PPM

ATTRIBUTE_NAMES: Final = ("kind", "colour", "state")
"""Only for printing."""
_NO_EXPERIMENT: Final = ("follow_option", "approach_probe")


class ReferenceAgent:
    """One run of the agent. `source` names the run, and `kept` is `Memory.rows()` of earlier ones."""

    def __init__(
        self,
        ontology: str,
        source: str,
        kept: Iterable[Mapping[str, Any]] = (),
        *,
        options: bool = True,
        curious: bool = False,
    ) -> None:
        try:
            self.beliefs = Beliefs(Memory.from_rows(ontology, kept), source)
        except OntologyMismatchError as error:
            raise foreign_memory(error) from None
        except UnreadableMemoryError as error:
            raise LakeError(f"The agent's memory is damaged: {error}.\nRun: glassmind rebuild") from None
        self._options, self._curious = options, curious
        self.begin_episode()

    def begin_episode(self) -> None:
        self._deliberation = Deliberation(self.beliefs, options=self._options, curious=self._curious)
        self._plan: Plan | None = None

    def propose(self, observation: Observation) -> Proposal | Stop:
        if observation.get("ontology") != self.beliefs.memory.ontology:
            raise foreign_memory(
                OntologyMismatchError(self.beliefs.memory.ontology, str(observation.get("ontology")))
            )
        scene, actions = read_scene(observation), observation["actions"]
        choice = self._deliberation.choose(scene, actions, lambda plan: objections_to(plan, observation))
        if isinstance(choice, Stop):
            self._plan = None
            return choice
        plan = self._plan = choice.plan
        option_id = plan.option.id if plan.option and plan.follows_option else None
        return Proposal(
            action=plan.steps[0].action,
            option_id=option_id,
            decision=_decision(choice, self._deliberation.exploration_ranking(scene, actions), option_id),
            forecast=self._forecast(plan, observation, option_id),
            attestation=_attestation(choice, option_id),
            dream=plan.dream.to_json() | {"option_id": option_id, "memory": self.beliefs.version},
        )

    def review(self, afterstate: Observation) -> Review:
        if self._plan is None:
            raise RuntimeError("there is no proposal to review: call propose() first")
        plan, self._plan = self._plan, None
        step = plan.steps[0]
        effect = explain(step.before, read_scene(afterstate))
        ending = Ending.of(afterstate["reward"], afterstate["ended"])
        outcome = None if effect is None else Outcome(effect, ending)
        shown: dict[Subject, Result | None] = {Subject.effect_of(step.action): effect}
        if effect is not None:
            shown[Subject.ending_of(step.action, effect)] = ending
        refuted: list[str] = []
        deltas: dict[str, int] = {}
        for subject, result in shown.items():
            wrong, shifts = _weigh_against(self.beliefs.mechanism(subject), step.before.roles, result)
            refuted += wrong
            deltas |= shifts
        self._deliberation.wake(outcome)

        surprised = outcome != step.outcome
        revision = {
            "program_decision": ("cancel" if plan.option else "revise") if surprised else "continue",
            "belief_before": self._belief(),
            "belief_after": self._belief() | ({"refuted": refuted} if refuted else {}),
            "hypothesis_changes": [{"model_id": model_id, "change": "refuted"} for model_id in refuted],
            "posterior_deltas_ppm": deltas,
            "memory_candidate": "quarantine" if outcome is None else "hard" if refuted else "soft",
        }
        return Review(revision, certify_now=surprised or plan.awaits_result or ending is not Ending.NONE)

    def learn(self, transitions: Iterable[Transition]) -> None:
        for transition in transitions:
            self.beliefs.learn(transition)

    def rules(self, *, rivals: bool = False) -> str:
        return describe_rules(self.beliefs, ATTRIBUTE_NAMES, rivals=rivals)

    def _belief(self) -> Json:
        return {"memory": self.beliefs.version}

    def _forecast(self, plan: Plan, observation: Observation, option_id: str | None) -> Json:
        step = plan.steps[0]
        models = self.beliefs.mechanism(Subject.effect_of(step.action)).credible
        backing = next(h for h in models if h.model.predict(step.before.roles) == step.outcome.effect)
        forecast = {
            "observation": observation,
            "selected_candidate": step.action,
            "semantic_state": step.before.roles._asdict(),
            "belief_before": self._belief(),
            "mechanism_hypothesis": {
                "model_id": backing.id,
                "effect": step.outcome.effect.describe(ATTRIBUTE_NAMES),
            },
            "reason_code": plan.reason if plan.reason in _NO_EXPERIMENT else f"probe:{plan.reason}",
            "option_id": option_id,
            "expected_effect": step.prediction,
            "falsifier": step.falsifier,
            "regress_predicate": ends_in(Ending.LOSS),
            "success_predicate": ends_in(Ending.WIN),
            "predicted_outcomes_ppm": step.predicted_outcomes_ppm,
        }
        if plan.option and plan.option.goal:
            forecast["goal_hypothesis"] = plan.option.goal.describe(ATTRIBUTE_NAMES)
            forecast["expected_progress_predicate"] = step.progress
        return forecast


def foreign_memory(error: OntologyMismatchError) -> UsageError:
    return UsageError(
        f"The agent's memory does not fit this world: {error}.\n"
        "Give the --permute that it was trained with, or start afresh with --clean."
    )


def _decision(choice: Choice, exploration: list[int], option_id: str | None) -> Json:
    plan = choice.plan
    action = plan.steps[0].action
    ranking = list(dict.fromkeys([action, *exploration]))
    decision: Json = {
        "ranking": ranking,
        "ranking_without_option": exploration if option_id else ranking,
        "option_id": option_id,
        "steps_planned": len(plan.steps),
    }
    if option_id:
        decision["option_candidate"] = action
    elif plan.option:
        decision["option_shortfalls"] = plan.option.shortfalls(plan.steps[0].before)
    return decision


def _attestation(choice: Choice, option_id: str | None) -> Json:
    return {
        "accepted": True,
        "option_id": option_id,
        "last_resort": choice.plan.last_resort,
        "refused": [
            {"candidate": plan.steps[0].action, "option_id": plan.option and plan.option.id, "why": list(why)}
            for plan, why in choice.refused
        ],
    }


def _weigh_against(
    mechanism: MechanismInstance, roles: Roles, result: Result | None
) -> tuple[list[str], dict[str, int]]:
    """The credible models that a result refutes, and how Bayes' rule shifts each posterior."""
    wrong = [h.id for h in mechanism.credible if h.model.predict(roles) != result]
    if not wrong:
        return [], {}
    total = sum(h.posterior for h in mechanism.credible)
    surviving = sum(h.posterior for h in mechanism.credible if h.id not in wrong)
    return wrong, {
        h.id: round(PPM * ((0 if h.id in wrong else h.posterior * total / surviving) - h.posterior))
        for h in mechanism.credible
    }


def objections_to(plan: Plan, observation: Observation) -> list[str]:
    """The critic: why, by the raw observation and the dream, the plan's first step must not be taken."""
    step = plan.steps[0]
    imagined = step.after.to_json() | {
        "ended": step.outcome.ending is not Ending.NONE,
        "reward": int(step.outcome.ending is Ending.WIN),
    }
    as_planned = {"before": observation, "after": imagined}
    risk = max(plan.dream.risk, *(later.outlook.risk for later in plan.steps))
    faults = {
        "unknown_action": step.action not in observation["actions"],
        "stale_binding": evaluate(stands_in(step.before), as_planned) is not Truth.TRUE
        or step.before.to_json()["grid"] != observation["grid"],
        "forecast_refutes_itself": evaluate(step.falsifier, as_planned) is not Truth.FALSE
        or evaluate(step.prediction, as_planned) is not Truth.TRUE,
        "risks_the_episode": risk > 0 and not plan.last_resort,
    }
    return [fault for fault, found in faults.items() if found]
