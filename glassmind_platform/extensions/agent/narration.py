"""What the agent says about its own turns. It is made by template, and changes no choice."""

from glassmind_platform.extensions.agent.proposal import Proposal, Review
from glassmind_platform.extensions.learning.rules.scene import Json
from glassmind_platform.receipts.receipt import PPM


class Narrator:
    """One episode's reflections and projections."""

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
