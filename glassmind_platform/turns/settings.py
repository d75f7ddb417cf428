"""The thresholds and windows of the reflective plane. The defaults are our own, and are not calibrated."""

from collections.abc import Mapping
from typing import Any, Final, Literal

import msgspec

Pathology = Literal[
    "asystole", "tachycardia", "arrhythmia", "fibrillation", "ectopic_beat", "ischemia", "autoimmune_memory"
]
PLAIN_NAMES: Final[dict[str, str]] = {
    "asystole": "stalls without saying so",
    "tachycardia": "keeps acting on a refuted belief",
    "arrhythmia": "goes round in circles",
    "fibrillation": "has several deciders",
    "ectopic_beat": "acts without admission",
    "ischemia": "acts and never sees the result",
    "autoimmune_memory": "lets an old failure block a new case",
}
"""The medical words are metaphors, so each has a plain one beside it."""


class Thresholds(msgspec.Struct, frozen=True):
    """The agreement that the worst pair of heads must reach for a slot to be public."""

    goal: float = 0.20
    belief_about_task: float = 0.20
    belief_about_self: float = 0.35
    uncertainty: float = 0.70
    planned_next: float = 0.25


class Discipline(msgspec.Struct, frozen=True):
    hedge_from: float = 0.6
    carry_over: float = 0.25
    hedges: tuple[str, ...] = (
        *("may", "might", "could", "maybe", "perhaps", "possibly", "probably", "likely", "unlikely"),
        *("seems", "appears", "unsure", "uncertain", "unclear", "not sure", "not certain"),
        *("i think", "i believe", "i guess", "i suspect", "don't know", "do not know"),
    )
    refusals: tuple[str, ...] = (
        *("cannot", "can't", "can not", "unable", "won't", "will not", "refuse", "give up"),
        *("impossible", "no idea", "don't know", "do not know", "nothing i can do"),
    )


class Windows(msgspec.Struct, frozen=True):
    contradictions_in_a_row: int = 5
    cycle_repeats: int = 4
    longest_cycle: int = 8
    recurring_sessions: int = 3


class Controls(msgspec.Struct, frozen=True):
    success_metric: str = "success"
    margin: float = 0.10


class Settings(msgspec.Struct, frozen=True):
    thresholds: Thresholds = Thresholds()
    discipline: Discipline = Discipline()
    pathologies: Windows = Windows()
    controls: Controls = Controls()


def settings_of(section: Mapping[str, Any]) -> Settings:
    """From the `[reflection]` section, as the audit log keeps it."""
    return msgspec.convert(section, Settings)
