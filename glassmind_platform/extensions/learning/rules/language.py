"""The language of transition models: a condition on roles and relations, then what follows.

What follows an action is an `Effect`. What follows an effect is an `Ending`. The two are learned
apart, so a goal outlives a change of controls and the controls outlive a change of goal.
"""

from collections.abc import Sequence
from enum import StrEnum
from functools import lru_cache
from typing import Final, Literal, NamedTuple

from glassmind_platform.extensions.learning.rules.scene import HEADINGS, NOTHING, Code, Roles, Scene

Change = str
"""What a role becomes: `KEEP`, `OTHER`, `CLEAR`, or a code in which `SAME` leaves an attribute be."""

KEEP: Final[Change] = ""
OTHER: Final[Change] = "="
CLEAR: Final[Change] = "-"
SAME: Final = "."

_ANY_KIND_BITS: Final = 3.0
_MOVES: Final = {(1, 0): "forward", (-1, 0): "back", (0, 1): "right", (0, -1): "left"}
_TURNS: Final = {1: "right", 2: "around", 3: "left"}


class Ending(StrEnum):
    NONE = "none"
    WIN = "win"
    LOSS = "loss"

    @classmethod
    def of(cls, reward: float, ended: bool) -> "Ending":
        return cls.NONE if not ended else cls.WIN if reward > 0 else cls.LOSS

    def describe(self, _names: Sequence[str] = ()) -> str:
        return {
            Ending.NONE: "the episode goes on",
            Ending.WIN: "the episode ends with a reward",
            Ending.LOSS: "the episode ends with no reward",
        }[self]


class Effect(NamedTuple):
    forward: int = 0
    rightward: int = 0
    turn: int = 0
    """Quarter turns to the right."""
    ahead: Change = KEEP
    held: Change = KEEP

    def on_roles(self, roles: Roles) -> Roles:
        return Roles(
            _changed(roles.ahead, self.ahead, roles.held), _changed(roles.held, self.held, roles.ahead)
        )

    def on_scene(self, scene: Scene) -> Scene:
        roles, grid = scene.roles, scene.grid
        ahead, held = self.on_roles(roles)
        if ahead != roles.ahead:
            x, y = scene.faced_cell
            grid = (*grid[:y], (*grid[y][:x], ahead, *grid[y][x + 1 :]), *grid[y + 1 :])
        (x, y), (dx, dy) = scene.at, HEADINGS[scene.heading]
        at = x + self.forward * dx - self.rightward * dy, y + self.forward * dy + self.rightward * dx
        return Scene(grid, at, (scene.heading + self.turn) % 4, held)

    def bound_to(self, roles: Roles) -> "Effect":
        """The effect as it would be observed on these roles. No cell can vanish or appear."""
        after = self.on_roles(roles)
        if (after.ahead == NOTHING) != (roles.ahead == NOTHING) or SAME in after.ahead + after.held:
            return NO_EFFECT
        if self.forward > 0 and roles.ahead == NOTHING:
            return NO_EFFECT
        return Effect(self.forward, self.rightward, self.turn, *_changes(roles, after))

    def describe(self, names: Sequence[str] = ()) -> str:
        parts = [
            f"move {_MOVES[self.forward, self.rightward]}" if self.forward or self.rightward else "",
            f"turn {_TURNS[self.turn]}" if self.turn else "",
            _describe_change("held", self.held, "ahead", names),
            _describe_change("ahead", self.ahead, "held", names),
        ]
        return ", ".join(filter(None, parts)) or "nothing changes"


NO_EFFECT: Final = Effect()
Result = Effect | Ending


class Outcome(NamedTuple):
    effect: Effect
    ending: Ending


IDLE: Final = Outcome(NO_EFFECT, Ending.NONE)


class Subject(NamedTuple):
    """What a model is about: the effect of an action, or the ending that an event brings."""

    about: Literal["effect", "goal"]
    cause: int | Effect

    @classmethod
    def effect_of(cls, action: int) -> "Subject":
        return cls("effect", action)

    @classmethod
    def ending_of(cls, action: int, effect: Effect) -> "Subject":
        """An ending belongs to the effect, and to the action only where nothing else happened."""
        return cls("goal", action if effect == NO_EFFECT else effect)

    @property
    def default(self) -> Result:
        return NO_EFFECT if self.about == "effect" else Ending.NONE

    def describe(self, names: Sequence[str] = ()) -> str:
        if isinstance(self.cause, Effect):
            return f"after [{self.cause.describe(names)}]"
        return f"action {self.cause}" if self.about == "effect" else f"after an idle action {self.cause}"


class Clause(NamedTuple):
    """One test on the roles."""

    form: Literal["ahead", "held", "holding", "empty_handed", "equal", "unequal"]
    attribute: int = 0
    value: str = ""

    @property
    def cost(self) -> float:
        """Its length in bits, which is the prior. Things are often unequal by mere chance."""
        return {"equal": 1.5, "unequal": 4.0}.get(self.form, 2.5 if self.attribute else 1.0)

    @property
    def names_kind_ahead(self) -> bool:
        return self.form == "ahead" and self.attribute == 0

    def describe(self, names: Sequence[str] = ()) -> str:
        name = _attribute_name(self.attribute, names)
        return {
            "holding": "something is held",
            "empty_handed": "nothing is held",
            "equal": f"ahead.{name} = held.{name}",
            "unequal": f"ahead.{name} != held.{name}",
        }.get(self.form, f"{self.form}.{name} = {self.value}")


class Rule(NamedTuple):
    condition: frozenset[Clause]
    result: Result

    @property
    def cost(self) -> float:
        return 1 + sum(clause.cost for clause in self.condition) + _ANY_KIND_BITS * self.spans_kinds

    @property
    def spans_kinds(self) -> bool:
        """It tests an attribute whatever the thing ahead is, which is more often chance than law."""
        tests_attribute = any(clause.attribute for clause in self.condition)
        return tests_attribute and not any(clause.names_kind_ahead for clause in self.condition)

    def applies(self, roles: Roles) -> bool:
        return self.condition <= clauses_true_of(roles)

    def describe(self, names: Sequence[str] = ()) -> str:
        condition = " and ".join(clause.describe(names) for clause in sorted(self.condition))
        return f"{f'if {condition}' if condition else 'always'}: {self.result.describe(names)}"


class Model(NamedTuple):
    """A program: the first rule that applies decides, and else the default."""

    rules: tuple[Rule, ...]
    default: Result

    @property
    def cost(self) -> float:
        return sum(rule.cost for rule in self.rules)

    def predict(self, roles: Roles) -> Result:
        result = next((rule.result for rule in self.rules if rule.applies(roles)), self.default)
        return result.bound_to(roles) if isinstance(result, Effect) else result


@lru_cache(maxsize=16384)
def clauses_true_of(roles: Roles) -> frozenset[Clause]:
    pairs = enumerate(zip(roles.ahead, roles.held, strict=False))
    return frozenset(
        [
            Clause("holding" if roles.held else "empty_handed"),
            *(Clause("ahead", index, value) for index, value in enumerate(roles.ahead or CLEAR)),
            *(Clause("held", index, value) for index, value in enumerate(roles.held)),
            *(Clause("equal" if a == b else "unequal", index) for index, (a, b) in pairs if index),
        ]
    )


def explain(before: Scene, after: Scene) -> Effect | None:
    """The effect that turns one scene into the other, or None where the language has none."""
    dx, dy = HEADINGS[before.heading]
    shift_x, shift_y = after.at[0] - before.at[0], after.at[1] - before.at[1]
    if abs(shift_x) + abs(shift_y) > 1:
        return None
    effect = Effect(
        shift_x * dx + shift_y * dy,
        shift_y * dx - shift_x * dy,
        (after.heading - before.heading) % 4,
        *_changes(before.roles, Roles(after.code_at(before.faced_cell), after.held)),
    )
    return effect if effect.bound_to(before.roles).on_scene(before) == after else None


def _changes(before: Roles, after: Roles) -> tuple[Change, Change]:
    return _change(before.ahead, after.ahead, before.held), _change(before.held, after.held, before.ahead)


def _change(old: Code, new: Code, other: Code) -> Change:
    if new == old:
        return KEEP
    if new == NOTHING:
        return CLEAR
    if new == other:
        return OTHER
    if new[:1] != old[:1] or len(new) != len(old):
        return new
    return "".join(SAME if a == b else b for a, b in zip(old, new, strict=True))


def _changed(old: Code, change: Change, other: Code) -> Code:
    if change in (KEEP, OTHER, CLEAR):
        return old if change == KEEP else other if change == OTHER else NOTHING
    return "".join((old[i : i + 1] or SAME) if value == SAME else value for i, value in enumerate(change))


def _describe_change(role: str, change: Change, other: str, names: Sequence[str]) -> str:
    if SAME in change:
        changed = ((_attribute_name(i, names), value) for i, value in enumerate(change) if value != SAME)
        return ", ".join(f"{role}.{name} becomes {value}" for name, value in changed)
    words = {OTHER: f"what was {other}", CLEAR: "nothing"}
    return f"{role} becomes {words.get(change, change)}" if change != KEEP else ""


def _attribute_name(index: int, names: Sequence[str]) -> str:
    return names[index] if index < len(names) else "kind" if index == 0 else f"attribute{index}"
