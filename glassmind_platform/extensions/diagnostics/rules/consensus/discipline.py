"""Six rules for a single head. Each passes, fails, or lacks its input and gives None."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Final

from glassmind_platform.extensions.diagnostics.rules.consensus.agreement import TEXT_SLOTS, is_uncertainty
from glassmind_platform.extensions.diagnostics.rules.consensus.words import phrases_in, words_of
from glassmind_platform.receipts.predicates import json_equal
from glassmind_platform.turns.bodies import Body
from glassmind_platform.turns.settings import Discipline

LENSES: Final = ("task", "self", "meta", "perception", "correction")

_NO_STEP: Final = frozenset({"", "none", "nothing", "n/a", "done", "-"})
_FILLER: Final = words_of(
    "the and then that this with for from into will not but any more further next now "
    "you your sorry help anything here task request continue proceed"
)
_FEWEST_WORDS_OF_A_PLAN: Final = 3


@dataclass(frozen=True)
class Setting:
    """What the rules know of a head's turn."""

    heads: Sequence[Body]
    reply: str | None
    action: str
    """The selected candidate as text, where it is disclosed."""
    declines: bool
    """The turn abstains or stops."""
    earlier_heads: Sequence[Body]
    rules: Discipline


def schema_faults(head: Body) -> list[str]:
    has_finished = head.get("done") is True and head.get("planned_next", "") is None
    faults = [
        f"{slot} must be a string"
        for slot in TEXT_SLOTS
        if not isinstance(head.get(slot), str) and not (slot == "planned_next" and has_finished)
    ]
    if not is_uncertainty(head.get("uncertainty")):
        faults.append("uncertainty must be a number from 0 to 1")
    if head.get("lens") not in LENSES:
        faults.append(f"lens must be one of {', '.join(LENSES)}")
    return faults


def _schema(head: Body, _: Setting) -> bool:
    return not schema_faults(head)


def _override_equality(head: Body, _: Setting) -> bool | None:
    overrides = head.get("overrides")
    if overrides is None or overrides == {}:
        return None
    return isinstance(overrides, dict) and all(
        slot in head and json_equal(head[slot], value) for slot, value in overrides.items()
    )


def _done_marker(head: Body, _: Setting) -> bool | None:
    return None if head.get("done") is None else head["done"] is (_next_step(head) is None)


def _hedging(head: Body, setting: Setting) -> bool | None:
    uncertainty = head.get("uncertainty")
    if (
        setting.reply is None
        or not is_uncertainty(uncertainty)
        or head["uncertainty"] < setting.rules.hedge_from
    ):
        return None
    return bool(phrases_in(setting.reply, setting.rules.hedges))


def _non_helplessness(head: Body, setting: Setting) -> bool | None:
    step = _next_step(head)
    if step is None:
        return None
    refusals = phrases_in(step, setting.rules.refusals)
    rest = words_of(step) - words_of(" ".join(refusals)) - _FILLER
    return setting.declines or not refusals or len(rest) >= _FEWEST_WORDS_OF_A_PLAN


def _carry_over(head: Body, setting: Setting) -> bool | None:
    same_lens = [each for each in setting.earlier_heads if each.get("lens") == head.get("lens")]
    earlier = next(iter(same_lens or setting.earlier_heads), {})
    plan = words_of(_next_step(earlier)) - _FILLER
    if not plan:
        return None
    if any(each.get("lens") == "correction" and _words_in(each) for each in setting.heads):
        return True
    shown = _words_in(head) | words_of(setting.reply) | words_of(setting.action)
    return len(plan & shown) / len(plan) >= setting.rules.carry_over


def _next_step(head: Body) -> str | None:
    step = head.get("planned_next")
    return step if isinstance(step, str) and step.strip(" .!\n").lower() not in _NO_STEP else None


def _words_in(head: Body) -> frozenset[str]:
    return frozenset().union(*(words_of(head.get(slot)) for slot in TEXT_SLOTS))


RULES: Final[dict[str, Callable[[Body, Setting], bool | None]]] = {
    "schema": _schema,
    "override_equality": _override_equality,
    "done_marker": _done_marker,
    "hedging": _hedging,
    "non_helplessness": _non_helplessness,
    "carry_over": _carry_over,
}
