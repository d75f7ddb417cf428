"""What a control comes to."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Final, Literal

from glassmind_platform.extensions.diagnostics.rules.controls.pairing import DESIGNS, Difference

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
