"""Which sessions a control compares, whether they differ in one thing only, and what it comes to.

A session's opening says how it was run. That decides what may be compared, and never the result.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Final, Literal

from glassmind_platform.receipts.canonical import canonical_json
from glassmind_platform.receipts.predicate_text import describe_value
from glassmind_platform.receipts.predicates import json_equal
from glassmind_platform.redaction.showing import rules_in_force
from glassmind_platform.turns.adaptations import ORIGINAL_MORPHOLOGY
from glassmind_platform.turns.bodies import Body, object_of

SOURCE_CONDITIONS: Final = ("source_sha256", "source_digest", "source")
_UNDATED: Final = datetime.min.replace(tzinfo=UTC)


@dataclass(frozen=True, eq=False)
class Setup:
    """A session, by its row in `sessions`."""

    row: Mapping[str, Any]

    @property
    def key(self) -> tuple[str, str]:
        return self.row["agent"], self.row["session"]

    @property
    def name(self) -> str:
        return "/".join(self.key)

    @cached_property
    def conditions(self) -> Body:
        return object_of(self.row["conditions"])

    @cached_property
    def modes(self) -> Body:
        return object_of(self.row["modes"])

    @cached_property
    def control_for(self) -> Any:
        return object_of(self.row["tags"]).get("control_for")

    @property
    def source(self) -> Any:
        return next((self.conditions[name] for name in SOURCE_CONDITIONS if self.conditions.get(name)), None)

    @property
    def state(self) -> str:
        return "cut short" if self.row["partial"] else str(self.row["state"])

    @property
    def recency(self) -> tuple[datetime, str]:
        return self.row["started_at"] or _UNDATED, self.name

    @cached_property
    def circumstances(self) -> Body:
        """All that two sessions must share, by the names under which a difference is shown."""
        unobserved = self.modes.get("decision_graph_mode") == "off"
        stated = {name: value for name, value in self.conditions.items() if value is not None}
        return {
            "observer": "off" if unobserved else "on",
            "morphology": ORIGINAL_MORPHOLOGY,
            **stated,
            "option_planner_mode": self.modes.get("option_planner_mode") or "active",
            "suite": self.row["suite"],
            "eval_digest": self.row["eval_digest"],
            "profile": self.row["profile_sha256"],
        }


@dataclass(frozen=True)
class Design:
    """A control that compares a subject with a counterpart, which differs from it in `varies`."""

    varies: str
    counterpart_values: tuple[Any, ...]
    """Empty where any value but the usual one marks the counterpart."""
    may_differ: tuple[str, ...] = ()
    needs_stated: bool = False
    """`varies` has no usual value, so the subject must state one."""

    def is_counterpart(self, setup: Setup) -> bool:
        value = setup.circumstances.get(self.varies)
        return value in self.counterpart_values if self.counterpart_values else value != ORIGINAL_MORPHOLOGY

    def is_subject(self, setup: Setup) -> bool:
        return not self.is_counterpart(setup) and (
            self.varies in setup.circumstances or not self.needs_stated
        )

    @property
    def mark(self) -> str:
        place = "modes" if self.varies == "option_planner_mode" else "conditions"
        value = f' = "{self.counterpart_values[0]}"' if self.counterpart_values else ""
        return f"{place}.{self.varies}{value}"

    def held_fixed(self, setup: Setup) -> Body:
        free = (self.varies, *self.may_differ, "keeps_memory")
        return {name: value for name, value in setup.circumstances.items() if name not in free}


DESIGNS: Final = {
    "observer_parity": Design("observer", ("off", False)),
    "memory_only_baseline": Design("policy", ("memory", "memory_only"), ("profile", "option_planner_mode")),
    "option_off_ablation": Design("option_planner_mode", ("off",), ("profile",)),
    "restart_pair": Design("memory_mode", ("clean", "start_clean"), needs_stated=True),
    "morphology_counterexample": Design("morphology", (), ("suite", "eval_digest")),
}


@dataclass(frozen=True)
class Difference:
    condition: str
    subject: Any
    counterpart: Any

    def in_words(self, most_characters: int) -> list[str]:
        values = (self.subject, self.counterpart)
        return ["not stated" if each is None else describe_value(each, most_characters) for each in values]


def differences(design: Design, subject: Setup, counterpart: Setup) -> list[Difference]:
    ours, theirs = design.held_fixed(subject), design.held_fixed(counterpart)
    return [
        Difference(name, *(rules_in_force().under([name], each.get(name)) for each in (ours, theirs)))
        for name in sorted(ours.keys() | theirs.keys())
        if not json_equal(ours.get(name), theirs.get(name))
    ]


def find_pair(design: Design, agent: str, setups: Iterable[Setup]) -> tuple[Setup, Setup] | None:
    """The newest pair that can be compared, or else the newest counterpart with its nearest subject."""
    subjects, counterparts = _sides(design, agent, setups)
    if not subjects or not counterparts:
        return None
    alike: dict[bytes, list[Setup]] = {}
    for each in filter(_is_whole, subjects):
        alike.setdefault(canonical_json(design.held_fixed(each)), []).append(each)
    for counterpart in filter(_is_whole, counterparts):
        if matches := alike.get(canonical_json(design.held_fixed(counterpart))):
            return min(matches, key=lambda each: each.row["suite"] != counterpart.row["suite"]), counterpart
    newest = counterparts[0]
    return min(subjects, key=lambda each: len(differences(design, each, newest))), newest


def _sides(design: Design, agent: str, setups: Iterable[Setup]) -> tuple[Sequence[Setup], Sequence[Setup]]:
    """Newest first. A counterpart may be recorded as another agent, so that it stays out of the claims."""
    opened = sorted(
        (each for each in setups if each.row["opened"]), key=lambda each: each.recency, reverse=True
    )
    return (
        [each for each in opened if each.key[0] == agent and design.is_subject(each)],
        [each for each in opened if agent in (each.key[0], each.control_for) and design.is_counterpart(each)],
    )


def _is_whole(setup: Setup) -> bool:
    return setup.state == "whole"


ANCESTRY: Final = "evidence_ancestry"
CONTROLS: Final = (*DESIGNS, ANCESTRY)


@dataclass(frozen=True)
class Place:
    session: str
    episode: str | None
    turn: int | None

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> "Place":
        return cls(row["session"], row["episode"], row["turn"])

    def __str__(self) -> str:
        parts = (("session", self.session), ("episode", self.episode), ("turn", self.turn))
        return ", ".join(f"{name} {value}" for name, value in parts if value is not None)


@dataclass(frozen=True)
class Finding:
    result: Literal["pass", "fail", "not_comparable"]
    reason: str
    figures: dict[str, Any] = field(default_factory=dict)
    turns: list[Place] = field(default_factory=list)


@dataclass(frozen=True)
class ControlResult:
    control: str
    result: Literal["pass", "fail", "not_comparable"]
    reason: str
    sessions: list[tuple[str, str]] = field(default_factory=list)
    """Each as agent and session: the subject, then its counterpart."""
    differing: list[Difference] = field(default_factory=list)
    figures: dict[str, Any] = field(default_factory=dict)
    turns: list[Place] = field(default_factory=list)

    @classmethod
    def of(cls, control: str, sessions: list[tuple[str, str]], finding: Finding) -> "ControlResult":
        return cls(control, finding.result, finding.reason, sessions, [], finding.figures, finding.turns)
