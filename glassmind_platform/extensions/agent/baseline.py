"""The memory-only baseline: a table of exact states, searched by the same planner.

It heads for a reward that it has had from this very state before, and else for the nearest
action not yet tried. Nothing carries over to a state that differs in any cell.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from glassmind_platform.extensions.agent.proposal import Proposal, Review
from glassmind_platform.extensions.agent.reference import foreign_memory
from glassmind_platform.extensions.learning.rules.forecasts import changes_into, ends_in, is_exactly
from glassmind_platform.extensions.learning.rules.language import Ending
from glassmind_platform.extensions.learning.rules.memory import OntologyMismatchError
from glassmind_platform.extensions.learning.rules.routes import MAX_STATES
from glassmind_platform.extensions.learning.rules.scene import (
    Json,
    Observation,
    Scene,
    Transition,
    read_scene,
)
from glassmind_platform.extensions.learning.rules.search import Found, cheapest_path
from glassmind_platform.extensions.learning.rules.stops import Stop, StopReason
from glassmind_platform.receipts.canonical import digest


class _Entry(NamedTuple):
    after: Scene
    ending: Ending


class MemoryAgent:
    """`kept` is the certified transitions of earlier runs, oldest first: the table is no smaller."""

    def __init__(self, ontology: str, kept: Iterable[Transition] = ()) -> None:
        self._ontology = ontology
        self._table: dict[Scene, dict[int, _Entry]] = {}
        self._version = "empty"
        self.learn(kept)
        self.begin_episode()

    def copy(self) -> "MemoryAgent":
        """An agent that knows the same, and learns apart."""
        twin = MemoryAgent(self._ontology)
        twin._table = {scene: dict(known) for scene, known in self._table.items()}
        twin._version = self._version
        return twin

    def begin_episode(self) -> None:
        self._tried: set[tuple[Scene, int]] = set()
        self._route: list[int] = []
        self._reason = ""
        self._expected: _Entry | None = None

    def propose(self, observation: Observation) -> Proposal | Stop:
        scene, actions = read_scene(observation), observation["actions"]
        if not self._route:
            self._reason, found = "replay_success", self._search(scene, actions, explore=False)
            if not found.moves:
                self._reason, found = "probe:try_something_new", self._search(scene, actions, explore=True)
            if not found.moves:
                return Stop(StopReason.SEARCH_BUDGET if found.cut_short else StopReason.NO_ROUTE)
            self._route = found.moves
        action = self._route.pop(0)
        self._tried.add((scene, action))
        self._expected = self._table.get(scene, {}).get(action)
        forecast: Json = {
            "observation": observation,
            "selected_candidate": action,
            "belief_before": {"memory": self._version},
            "reason_code": self._reason,
            "regress_predicate": ends_in(Ending.LOSS),
            "success_predicate": ends_in(Ending.WIN),
        }
        if self._expected is not None:
            forecast["expected_effect"] = changes_into(scene, *self._expected)
            forecast["falsifier"] = {"not": is_exactly(scene, *self._expected)}
        decision = {"ranking": [action], "ranking_without_option": [action], "option_id": None}
        attestation = {"accepted": action in actions, "option_id": None}
        return Proposal(action, None, decision, forecast, attestation, dream=None)

    def review(self, afterstate: Observation) -> Review:
        seen = _Entry(read_scene(afterstate), Ending.of(afterstate["reward"], afterstate["ended"]))
        is_news = seen != self._expected
        if is_news:
            self._route = []
        belief = {"memory": self._version}
        revision = {
            "program_decision": "cancel" if is_news and self._expected else "continue",
            "belief_before": belief,
            "belief_after": belief
            | ({"entry": "replaced" if self._expected else "added"} if is_news else {}),
        }
        # While something is left to try right here, the next choice does not depend on the last result.
        known = self._table.get(seen.after, {})
        can_wait = self._expected is None and any(
            action not in known and (seen.after, action) not in self._tried
            for action in afterstate["actions"]
        )
        return Review(revision, certify_now=(is_news and not can_wait) or seen.ending is not Ending.NONE)

    def learn(self, transitions: Iterable[Transition]) -> None:
        for transition in transitions:
            if transition.before.get("ontology") != self._ontology:
                raise foreign_memory(OntologyMismatchError(transition.before.get("ontology"), self._ontology))
            entry = _Entry(read_scene(transition.after), Ending.of(transition.reward, transition.ended))
            known = self._table.setdefault(read_scene(transition.before), {})
            if known.get(transition.action) != entry:
                known[transition.action] = entry
                self._version = digest([self._version, transition.before, transition.action])[:12]

    def _search(self, start: Scene, actions: Sequence[int], *, explore: bool) -> Found[int]:
        def edges(scene: Scene) -> Iterator[tuple[float, int, Scene | None]]:
            known = self._table.get(scene, {})
            for action in actions:
                entry = known.get(action)
                if entry is None:
                    if explore and (scene, action) not in self._tried:
                        yield 1, action, None
                elif entry.ending is not Ending.LOSS:
                    yield 1, action, None if entry.ending is Ending.WIN else entry.after

        return cheapest_path(start, edges, lambda scene: scene, max_states=MAX_STATES)
