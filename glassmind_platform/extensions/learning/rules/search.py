"""The planner: a bounded search for the cheapest path, whatever the states are."""

import heapq
import math
from collections.abc import Callable, Hashable, Iterable
from itertools import count
from typing import Generic, NamedTuple, TypeVar

State = TypeVar("State")
Move = TypeVar("Move")


class Found(NamedTuple, Generic[Move]):
    moves: list[Move]
    """Empty where there is no path."""
    cut_short: bool = False
    """The budget ran out first, so a path may yet exist."""


def cheapest_path(
    start: State,
    edges: Callable[[State], Iterable[tuple[float, Move, State | None]]],
    identity: Callable[[State], Hashable],
    *,
    max_states: int,
    patience: int | None = None,
) -> Found[Move]:
    """The cheapest moves that end with an edge to None. States of one identity count as one.

    With `patience`, it settles for the best path so far that many states after finding the first.
    """
    order = count()
    trail: list[tuple[int, Move]] = []
    frontier: list[tuple[float, int, int, State, Hashable]] = [(0.0, next(order), -1, start, identity(start))]
    costs = {identity(start): 0.0}
    best_cost, best = math.inf, -1
    while frontier and frontier[0][0] < best_cost and max_states > 0:
        cost, _, came_by, state, key = heapq.heappop(frontier)
        if cost > costs[key]:
            continue
        max_states -= 1
        for price, move, successor in edges(state):
            total = cost + price
            if successor is None:
                if total < best_cost:
                    best_cost, best = total, len(trail)
                    trail.append((came_by, move))
                    max_states = max_states if patience is None else min(max_states, patience)
            elif total < costs.get(key := identity(successor), math.inf):
                costs[key] = total
                heapq.heappush(frontier, (total, next(order), len(trail), successor, key))
                trail.append((came_by, move))
    moves = []
    while best >= 0:
        best, move = trail[best]
        moves.append(move)
    return Found(moves[::-1], cut_short=not moves and bool(frontier))
