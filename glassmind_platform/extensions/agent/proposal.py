"""The seam between an agent and whatever records it, admits its steps and certifies them.

For each turn: `propose`, take the step, `review`. When a review says `certify_now`, and when an
episode ends, pass `learn` the transitions certified since the last time, oldest first. An agent
has no way to act or to write: it only returns the bodies of receipts.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from glassmind_platform.extensions.learning.rules.scene import Json, Observation, Transition
from glassmind_platform.extensions.learning.rules.stops import Stop


@dataclass(frozen=True, slots=True)
class Proposal:
    action: int
    option_id: str | None
    """For the `action` receipt. None unless an option outranked exploration."""
    decision: Json
    forecast: Json
    attestation: Json
    """Lacks `commitment_sha256`, which is known once the forecast is sealed."""
    dream: Json | None


@dataclass(frozen=True, slots=True)
class Review:
    revision: Json
    """Lacks `afterstate_sha256`. It is provisional: memory changes only in `learn`."""
    certify_now: bool


class Agent(Protocol):
    def begin_episode(self) -> None: ...

    def propose(self, observation: Observation) -> Proposal | Stop:
        """A stop is a turn with no action, which ends the episode."""

    def review(self, afterstate: Observation) -> Review: ...

    def learn(self, transitions: Iterable[Transition]) -> None: ...
