"""What a learner sees: a grid of opaque codes, a pose, and what it holds.

A code has one character for each attribute of a thing. The first is taken to be its kind; no
character means anything else until transitions show it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Final, NamedTuple

Code = str
Vector = tuple[int, int]
Json = dict[str, Any]
Observation = Mapping[str, Any]

NOTHING: Final[Code] = ""
"""Empty hands, and whatever lies outside the grid."""

HEADINGS: Final[tuple[Vector, ...]] = ((1, 0), (0, 1), (-1, 0), (0, -1))
"""Each is a quarter turn to the right of the one before; rows count downward."""


class UnreadableObservationError(ValueError):
    """An observation is not in the form that `read_scene` documents."""


class Roles(NamedTuple):
    """The things that a rule can speak of."""

    ahead: Code
    held: Code


class Scene(NamedTuple):
    grid: tuple[tuple[Code, ...], ...]
    at: Vector
    heading: int
    """An index into `HEADINGS`."""
    held: Code

    @property
    def faced_cell(self) -> Vector:
        dx, dy = HEADINGS[self.heading]
        return self.at[0] + dx, self.at[1] + dy

    @property
    def roles(self) -> Roles:
        return Roles(self.code_at(self.faced_cell), self.held)

    def code_at(self, cell: Vector) -> Code:
        x, y = cell
        return self.grid[y][x] if 0 <= y < len(self.grid) and 0 <= x < len(self.grid[y]) else NOTHING

    @property
    def body(self) -> Json:
        """The pose and the load, as an observation states them."""
        return {"at": list(self.at), "heading": list(HEADINGS[self.heading]), "holds": self.held or None}

    def to_json(self) -> Json:
        return {"grid": [" ".join(row) for row in self.grid], **self.body}


@dataclass(frozen=True, slots=True)
class Transition:
    """One real step from a complete packet. Nothing else is learned from."""

    before: Observation
    action: int
    after: Observation
    reward: float
    ended: bool
    """The world ended the episode. Running out of time does not count."""
    evidence: str
    """The id of the receipt that sealed the afterstate."""
    source: str
    """The run that took the step, such as its session. It must not name the environment."""


def read_scene(observation: Observation) -> Scene:
    """Read `{"grid": ["250 100", …], "at": [x, y], "heading": [dx, dy], "holds": code or null}`."""
    try:
        grid = tuple(tuple(row.split()) for row in observation["grid"])
        (x, y), (dx, dy) = observation["at"], observation["heading"]
        scene = Scene(grid, (x, y), HEADINGS.index((dx, dy)), observation["holds"] or NOTHING)
        well_formed = (
            scene.code_at(scene.at) != NOTHING
            and len({len(row) for row in grid}) == 1
            and ("".join(observation["grid"]) + scene.held).replace(" ", "").isalnum()
        )
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise UnreadableObservationError(
            'an observation needs "grid" (rows of codes), "at", "heading" (a unit step) and "holds"'
        ) from error
    if not well_formed:
        raise UnreadableObservationError(
            'an observation\'s "grid" must be a rectangle of letter-and-digit codes, with "at" inside it'
        )
    return scene
