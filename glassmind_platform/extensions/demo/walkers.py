"""Two ways to cross FrozenLake. Each plans on its own idea of the ice, and never reads the simulator's."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Final

import gymnasium

from glassmind_platform.recorder.recorder import Recorder, after

AGENT: Final = "walker"
SUITE: Final = "frozen-lake"
LAKE: Final = ("SFFF", "FHFH", "FFFH", "HFFG")
MOVES: Final = ("left", "down", "right", "up")

_SIDE: Final = len(LAKE)
_TILES: Final = "".join(LAKE)
_GOAL: Final = _TILES.index("G")
_OFFSETS: Final = ((0, -1), (1, 0), (0, 1), (-1, 0))
_DISCOUNT: Final = 0.99


@dataclass(frozen=True)
class Walker:
    expected_grip: float
    """The chance, as the walker believes, that a move goes where it was aimed and not sideways."""

    @property
    def profile(self) -> dict[str, object]:
        return {"planner": "value iteration", "expects_to_slip": self.expected_grip < 1}

    def landings(self, cell: int, move: int) -> dict[int, float]:
        """Where the walker thinks that it may land, with the chance of each cell."""
        sideways = (1 - self.expected_grip) / 2
        chances: dict[int, float] = {}
        for turned, chance in ((0, self.expected_grip), (-1, sideways), (1, sideways)):
            if chance:
                target = _neighbour(cell, (move + turned) % len(MOVES))
                chances[target] = chances.get(target, 0) + chance
        return chances

    @cached_property
    def policy(self) -> list[int]:
        worth = [float(tile == "G") for tile in _TILES]
        for _ in range(500):
            worth = [
                worth[cell] if tile in "GH" else max(self._prospects(cell, worth))
                for cell, tile in enumerate(_TILES)
            ]
        prospects = (self._prospects(cell, worth) for cell in range(len(_TILES)))
        return [each.index(max(each)) for each in prospects]

    def _prospects(self, cell: int, worth: Sequence[float]) -> list[float]:
        return [
            _DISCOUNT * sum(chance * worth[target] for target, chance in self.landings(cell, move).items())
            for move in range(len(MOVES))
        ]


def play(walker: Walker, inbox: Path, session: str, *, grip: float, episodes: int, seed: int) -> int:
    """Record a session on ice whose real grip the walker is not told. Returns the goals reached."""
    env = gymnasium.make("FrozenLake-v1", desc=list(LAKE), is_slippery=grip < 1, success_rate=grip)
    goals = 0
    with Recorder(AGENT, suite=SUITE, profile=walker.profile, session=session, inbox=inbox) as recorder:
        for number in range(episodes):
            with recorder.episode(f"e{number + 1}") as episode:
                cell, is_over = env.reset(seed=seed + number)[0], False
                while not is_over:
                    move = walker.policy[cell]
                    landings = walker.landings(cell, move)
                    turn = episode.forecast(
                        {"cell": cell},
                        MOVES[move],
                        expect=after.cell.is_in(sorted(landings))
                        if len(landings) > 1
                        else after.cell == min(landings),
                        outcomes=[(after.cell == target, chance) for target, chance in landings.items()],
                        success=after.cell == _GOAL,
                    )
                    cell, _, ended, timed_out, _ = turn.act(
                        lambda name: env.step(MOVES.index(name)), afterstate=lambda step: {"cell": step[0]}
                    )
                    is_over = ended or timed_out
                episode.outcome({"success": cell == _GOAL})
                goals += cell == _GOAL
    return goals


def _neighbour(cell: int, move: int) -> int:
    row, column = (place + offset for place, offset in zip(divmod(cell, _SIDE), _OFFSETS[move], strict=True))
    return row * _SIDE + column if 0 <= row < _SIDE and 0 <= column < _SIDE else cell
