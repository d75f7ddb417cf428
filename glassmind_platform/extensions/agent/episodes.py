"""One episode on the record: propose, seal, act through the gate, review, certify, learn."""

from dataclasses import dataclass
from typing import Any, Final

from glassmind_platform.extensions.agent.proposal import Agent, Proposal, Review
from glassmind_platform.extensions.learning.queries.memory import Certifier
from glassmind_platform.extensions.learning.rules.scene import Json
from glassmind_platform.extensions.learning.rules.stops import Stop
from glassmind_platform.receipts.receipt import PPM
from glassmind_platform.recorder.recorder import Episode, Turn

_FORECAST_ARGUMENTS: Final = {
    "expect": "expected_effect",
    "falsifier": "falsifier",
    "progress": "expected_progress_predicate",
    "regress": "regress_predicate",
    "success": "success_predicate",
    "outcomes": "predicted_outcomes_ppm",
    "state": "semantic_state",
    "belief": "belief_before",
    "goal": "goal_hypothesis",
    "mechanism": "mechanism_hypothesis",
    "reason": "reason_code",
    "option": "option_id",
}


class Narrator:
    """What the agent says about one episode's turns. It is made by template, and changes no choice."""

    def __init__(self) -> None:
        self._forecasts = self._surprises = 0
        self._was_surprised = False

    def heads(self, proposal: Proposal) -> list[Json]:
        """The task's lens is as sure as the models are, and the self's as the episode so far warrants."""
        forecast = proposal.forecast
        reason = forecast["reason_code"].replace("_", " ")
        goal = forecast.get("goal_hypothesis") or "find out what earns a reward"
        effect = forecast.get("mechanism_hypothesis", {}).get("effect", "an effect that no model names")
        likeliest = max((each["ppm"] for each in forecast.get("predicted_outcomes_ppm", ())), default=0)
        task = {
            "lens": "task",
            "goal": goal,
            "belief_about_task": f"this action brings {effect}",
            "belief_about_self": f"my forecasts rest on memory {forecast['belief_before']['memory']}",
            "uncertainty": round(1 - likeliest / PPM, 3),
            "planned_next": f"take action {proposal.action}: {reason}",
        }
        own = task | {
            "lens": "correction" if self._was_surprised else "self",
            "belief_about_self": f"{self._surprises} of {self._forecasts} forecasts from memory failed",
            "uncertainty": round((self._surprises + 1) / (self._forecasts + 2), 3),
        }
        return [task, own]

    def statements(self, proposal: Proposal, review: Review, *, is_last: bool) -> list[Json]:
        """The voice speaks after a surprise and at an episode's end. The platform checks what it says."""
        decision, has_forecast = review.revision["program_decision"], "expected_effect" in proposal.forecast
        self._was_surprised = decision != "continue"
        self._forecasts += has_forecast
        self._surprises += self._was_surprised
        if not (self._was_surprised or is_last):
            return []
        verdict = "contradicted" if self._was_surprised else "supported" if has_forecast else "not_evaluated"
        said = (
            (f"I took action {proposal.action}.", "requested_action", proposal.action),
            (f"My forecast was {verdict.replace('_', ' ')}.", "world_model_verdict", verdict),
            (f"I decided to {decision}.", "program_decision", decision),
        )
        return [{"text": text, "field": field, "value": value} for text, field, value in said]


@dataclass
class Played:
    seed: int
    solved: bool = False
    steps: int = 0
    ending: str = "budget"
    """`solved`, `lost`, `out_of_time`, `abstain`, `stop`, or `budget` where the run's steps ran out."""
    reason: str | None = None
    """Why it abstained or stopped."""
    explanation: str | None = None
    contradictions: int = 0
    options_cancelled: int = 0
    uncertified: int = 0
    """Steps that were not learned from, since their packets were not complete."""


def play_episode(
    agent: Agent,
    episode: Episode,
    certifier: Certifier,
    reset: Json,
    *,
    most_steps: int | None = None,
    observed: bool = True,
    carries_on: bool = True,
) -> Played:
    """Unless the agent `carries_on` into another episode, the last steps are not read back for it."""
    played, narrator = Played(reset["seed"]), Narrator() if observed else None
    observation = episode.reset(**reset)
    agent.begin_episode()
    read_back = 0

    def learn() -> None:
        nonlocal read_back
        if waiting := played.steps - read_back:
            transitions, read_back = certifier.certify(), played.steps
            played.uncertified += waiting - len(transitions)
            agent.learn(transitions)

    while played.ending == "budget" and played.steps != most_steps:
        proposal = agent.propose(observation)
        if isinstance(proposal, Stop):
            played.ending, played.reason = proposal.decision, proposal.reason.value
            played.explanation = proposal.explanation
            (episode.stop if proposal.decision == "stop" else episode.abstain)(reason=played.reason)
            break
        turn = _seal(episode, proposal, narrator)
        observation = turn.act()
        review = agent.review(observation)
        revision = dict(review.revision)
        turn.revise(decision := revision.pop("program_decision"), **revision)
        played.steps += 1
        played.contradictions += decision != "continue"
        played.options_cancelled += decision == "cancel" and proposal.option_id is not None
        played.ending = _ending(observation)
        if narrator and (said := narrator.statements(proposal, review, is_last=played.ending != "budget")):
            turn.project("voice", said)
        if review.certify_now and played.ending == "budget":
            learn()
    if carries_on:
        learn()
    else:
        certifier.skip()
    played.solved = played.ending == "solved"
    if played.ending == "budget":
        episode.outcome(status="skipped")
    else:
        scores = {"success": played.solved, "reward": observation["reward"], "steps": played.steps}
        episode.outcome(scores, tags={"ending": played.ending})
    return played


def _seal(episode: Episode, proposal: Proposal, narrator: Narrator | None) -> Turn[int]:
    """All that goes on record before the step."""
    forecast = proposal.forecast
    stated: dict[str, Any] = {
        argument: forecast.get(field) for argument, field in _FORECAST_ARGUMENTS.items()
    }
    turn = episode.forecast(forecast["observation"], proposal.action, **stated)
    if narrator:
        decision = proposal.decision
        how = {name: decision.get(name) for name in ("steps_planned", "option_shortfalls")}
        how["refused"] = proposal.attestation.get("refused")
        turn.decide(
            decision["ranking"],
            ranking_without_option=decision["ranking_without_option"],
            option_candidate=decision.get("option_candidate"),
            trace={name: value for name, value in how.items() if value} or None,
        )
        if dream := proposal.dream:
            program = {name: dream[name] for name in ("program", "first_disagreement", "risk_ppm")}
            turn.dream(dream["branches"], option=proposal.option_id, proposal=program)
        turn.reflect(narrator.heads(proposal))
    turn.attest(proposal.attestation["accepted"])
    return turn


def _ending(afterstate: Json) -> str:
    if afterstate["ended"]:
        return "solved" if afterstate["reward"] > 0 else "lost"
    return "out_of_time" if afterstate.get("out_of_time") else "budget"
