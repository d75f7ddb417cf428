"""Typed reasons for taking no further step."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Final, Literal


class StopReason(StrEnum):
    UNEXPLAINED_CHANGE = "unexplained_change"
    UNSTABLE_OUTCOME = "unstable_outcome"
    NO_GOAL_KNOWN = "no_goal_known"
    NO_ROUTE = "no_route"
    SEARCH_BUDGET = "search_budget"
    TOO_MANY_REPLANS = "too_many_replans"
    FRUITLESS_PROBING = "fruitless_probing"
    CRITIC_REFUSED = "critic_refused"


_EXPLANATIONS: Final = {
    StopReason.UNEXPLAINED_CHANGE: "the world changes in ways that no effect in the language describes",
    StopReason.UNSTABLE_OUTCOME: "like situations go differently, for a cause that no role shows",
    StopReason.NO_GOAL_KNOWN: "no credible model knows a reward, and nothing within reach is left to try",
    StopReason.NO_ROUTE: "no credible model reaches a reward, and nothing within reach is left to try",
    StopReason.SEARCH_BUDGET: "the search ran out of states before it found a route or a probe",
    StopReason.TOO_MANY_REPLANS: "too many forecasts of this episode were contradicted",
    StopReason.FRUITLESS_PROBING: "a long run of probes has shown nothing new",
    StopReason.CRITIC_REFUSED: "the critic refused every plan",
}
_BEYOND_LANGUAGE: Final = (StopReason.UNEXPLAINED_CHANGE, StopReason.UNSTABLE_OUTCOME)


@dataclass(frozen=True, slots=True)
class Stop:
    reason: StopReason
    detail: str = ""

    @property
    def decision(self) -> Literal["stop", "abstain"]:
        """`stop` holds for the rest of the run, and `abstain` for this episode."""
        return "stop" if self.reason in _BEYOND_LANGUAGE else "abstain"

    @property
    def explanation(self) -> str:
        return _EXPLANATIONS[self.reason] + (f" ({self.detail})" if self.detail else "")
