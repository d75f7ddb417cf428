"""The slots on which all heads agree are public, and the rest are private.

Agreement is worked out in exact fractions, so that 1 - |0.2 - 0.5| reaches a threshold of 0.7.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations
from typing import Any, Final

from glassmind_platform.extensions.diagnostics.rules.consensus.words import words_of
from glassmind_platform.turns.bodies import Body
from glassmind_platform.turns.settings import Thresholds

SLOTS: Final = ("goal", "belief_about_task", "belief_about_self", "uncertainty", "planned_next")
TEXT_SLOTS: Final = tuple(slot for slot in SLOTS if slot != "uncertainty")


@dataclass(frozen=True)
class SlotAgreement:
    agreement: float | None
    """Of the worst pair. None where some head does not fill the slot."""
    value: Any = None
    private_because: str | None = None


def agree_on(slot: str, heads: Sequence[Body], thresholds: Thresholds) -> SlotAgreement:
    values = [head.get(slot) for head in heads]
    is_number = slot == "uncertainty"
    for number, value in enumerate(values, start=1):
        if not (is_uncertainty(value) if is_number else words_of(value)):
            lack = "no number from 0 to 1" if is_number else "no words"
            return SlotAgreement(None, private_because=f"not_observed: head {number} has {lack} for it")
    compare = _closeness if is_number else _jaccard
    worst = min((compare(*pair) for pair in combinations(values, 2)), default=Fraction(1))
    threshold = getattr(thresholds, slot)
    if worst < _exact(threshold):
        reason = f"the heads agree {float(worst):.3g}, under {threshold:g}"
        return SlotAgreement(float(worst), private_because=reason)
    return SlotAgreement(
        float(worst), float(sum(map(_exact, values)) / len(values)) if is_number else values[0]
    )


def is_uncertainty(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value <= 1


def _closeness(first: Any, second: Any) -> Fraction:
    return 1 - abs(_exact(first) - _exact(second))


def _jaccard(first: Any, second: Any) -> Fraction:
    ours, theirs = words_of(first), words_of(second)
    return Fraction(len(ours & theirs), len(ours | theirs))


def _exact(number: Any) -> Fraction:
    return Fraction(repr(number))
