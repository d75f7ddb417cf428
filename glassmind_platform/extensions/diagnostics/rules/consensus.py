"""What the heads of a reflection agree on, and whether each keeps its discipline. Never evidence.

The slots on which all heads agree are public, and the rest are private. Agreement is worked out in exact
fractions, so that 1 - |0.2 - 0.5| reaches a threshold of 0.7. Nothing here understands language: it counts
words that texts share.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations
from typing import Any, Final

import msgspec
import polars as pl

from glassmind_platform.receipts.predicates import json_equal
from glassmind_platform.rows import EPISODE_KEY, TURN_KEY
from glassmind_platform.turns.bodies import Body, body_of, with_texts
from glassmind_platform.turns.settings import Discipline, Settings, Thresholds

_WORD = re.compile(r"[^\W_]+")
SLOTS: Final = ("goal", "belief_about_task", "belief_about_self", "uncertainty", "planned_next")
TEXT_SLOTS: Final = tuple(slot for slot in SLOTS if slot != "uncertainty")
MOST_HEADS: Final = 3
CONSENSUS_INPUT_COLUMNS: Final = [*TURN_KEY, "forecast_sha256", "program_decision"]
CONSENSUS_COLUMNS: Final[dict[str, Any]] = {
    **dict.fromkeys(EPISODE_KEY, pl.String),
    "turn": pl.Int64,
    "score": pl.Float64,
    "discipline": pl.Float64,
    "governance": pl.Float64,
    "private_slots": pl.List(pl.String),
    "single_head": pl.Boolean,
    "problems": pl.List(pl.String),
    "reflection_sha256": pl.String,
    "envelope": pl.String,
}

_RESULTS: Final = {True: "pass", False: "fail", None: "not_applicable"}


def words_of(text: Any) -> frozenset[str]:
    """Lower-cased runs of letters and digits, longer than two characters. What is not text has none."""
    return frozenset(word for word in _runs(text) if len(word) > 2)


def phrases_in(text: str, phrases: Iterable[str]) -> list[str]:
    """Those that the text holds as whole words, whatever its case and punctuation."""
    spaced = f" {' '.join(_runs(text))} "
    return [each for each in phrases if (runs := _runs(each)) and f" {' '.join(runs)} " in spaced]


def _runs(text: Any) -> list[str]:
    return [run.lower() for run in _WORD.findall(text)] if isinstance(text, str) else []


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


LENSES: Final = ("task", "self", "meta", "perception", "correction")

_NO_STEP: Final = frozenset({"", "none", "nothing", "n/a", "done", "-"})
_FILLER: Final = words_of(
    "the and then that this with for from into will not but any more further next now "
    "you your sorry help anything here task request continue proceed"
)
_FEWEST_WORDS_OF_A_PLAN: Final = 3


@dataclass(frozen=True)
class Context:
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


def _schema(head: Body, _: Context) -> bool:
    return not schema_faults(head)


def _override_equality(head: Body, _: Context) -> bool | None:
    overrides = head.get("overrides")
    if overrides is None or overrides == {}:
        return None
    return isinstance(overrides, dict) and all(
        slot in head and json_equal(head[slot], value) for slot, value in overrides.items()
    )


def _done_marker(head: Body, _: Context) -> bool | None:
    return None if head.get("done") is None else head["done"] is (_next_step(head) is None)


def _hedging(head: Body, context: Context) -> bool | None:
    is_unsure = is_uncertainty(head.get("uncertainty")) and head["uncertainty"] >= context.rules.hedge_from
    if context.reply is None or not is_unsure:
        return None
    return bool(phrases_in(context.reply, context.rules.hedges))


def _non_helplessness(head: Body, context: Context) -> bool | None:
    step = _next_step(head)
    if step is None:
        return None
    refusals = phrases_in(step, context.rules.refusals)
    rest = words_of(step) - words_of(" ".join(refusals)) - _FILLER
    return context.declines or not refusals or len(rest) >= _FEWEST_WORDS_OF_A_PLAN


def _carry_over(head: Body, context: Context) -> bool | None:
    same_lens = [each for each in context.earlier_heads if each.get("lens") == head.get("lens")]
    earlier = next(iter(same_lens or context.earlier_heads), {})
    plan = words_of(_next_step(earlier)) - _FILLER
    if not plan:
        return None
    if any(each.get("lens") == "correction" and _words_in(each) for each in context.heads):
        return True
    shown = _words_in(head) | words_of(context.reply) | words_of(context.action)
    return len(plan & shown) / len(plan) >= context.rules.carry_over


def _next_step(head: Body) -> str | None:
    step = head.get("planned_next")
    return step if isinstance(step, str) and step.strip(" .!\n").lower() not in _NO_STEP else None


def _words_in(head: Body) -> frozenset[str]:
    return frozenset().union(*(words_of(head.get(slot)) for slot in TEXT_SLOTS))


RULES: Final[dict[str, Callable[[Body, Context], bool | None]]] = {
    "schema": _schema,
    "override_equality": _override_equality,
    "done_marker": _done_marker,
    "hedging": _hedging,
    "non_helplessness": _non_helplessness,
    "carry_over": _carry_over,
}
"""The discipline of a single head. Each rule passes, fails, or lacks its input and gives None."""


def find_consensus(
    packets: pl.DataFrame, reflections: pl.DataFrame, forecasts: pl.DataFrame, settings: Settings
) -> pl.DataFrame:
    """One row for each turn with a reflection: its scores, and the envelope that shows how they came about.

    Of a turn's reflections, the last by `seq` counts. An erased one has a row with no figures.
    """
    rows: list[Body] = []
    heads_by_turn: dict[tuple[Any, ...], list[Body]] = {}
    last = (
        reflections.sort("seq", "receipt_sha256")
        .unique(TURN_KEY, keep="last")
        .select(*TURN_KEY, reflection_sha256="receipt_sha256", reflection="canonical")
    )
    turns = with_texts(packets.join(last, on=TURN_KEY), forecasts, "forecast")
    for turn in turns.iter_rows(named=True):
        *episode, number = (turn[key] for key in TURN_KEY)
        row: Body = {key: turn[key] for key in (*TURN_KEY, "reflection_sha256")} | {"problems": []}
        reflection = body_of(turn["reflection"])
        if reflection is not None:
            heads, problems = _read_heads(reflection)
            context = Context(
                heads=heads,
                reply=reflection["reply"] if isinstance(reflection.get("reply"), str) else None,
                action=str((body_of(turn["forecast"]) or {}).get("selected_candidate", "")),
                declines=turn["program_decision"] in ("abstain", "stop"),
                earlier_heads=heads_by_turn.get((*episode, number - 1), []),
                rules=settings.discipline,
            )
            heads_by_turn = {(*episode, number): heads}
            row |= _figures(reflection.get("r_t_stack"), context, settings.thresholds)
            row["problems"] = problems
        rows.append(row)
    return pl.DataFrame(rows, CONSENSUS_COLUMNS)


def _read_heads(reflection: Body) -> tuple[list[Body], list[str]]:
    """A head that is no object stands as an empty one: it fails its schema, and agrees with nobody."""
    stack = reflection.get("r_t_stack")
    if not isinstance(stack, list) or not 1 <= len(stack) <= MOST_HEADS:
        return [], [f"reflection: r_t_stack must be a list of 1 to {MOST_HEADS} heads"]
    problems = [
        f"reflection: head {number}: {fault}"
        for number, head in enumerate(stack, start=1)
        for fault in (schema_faults(head) if isinstance(head, dict) else ["it must be an object"])
    ]
    if not isinstance(reflection.get("reply"), str | None):
        problems.append("reflection: reply must be a string")
    heads = [head if isinstance(head, dict) else {} for head in stack]
    return heads if any(heads) else [], problems


def _figures(stack: Any, context: Context, thresholds: Thresholds) -> Body:
    heads = context.heads
    results = [{name: rule(head, context) for name, rule in RULES.items()} for head in heads]
    shares = [_share_passed(each.values()) for each in results]
    discipline = min(shares, default=Fraction(0))
    slots = {slot: agree_on(slot, heads, thresholds) for slot in SLOTS} if heads else {}
    public = {slot: each.value for slot, each in slots.items() if each.private_because is None}
    score = Fraction(1) if len(heads) == 1 else Fraction(len(public), len(SLOTS))
    private = [slot for slot in SLOTS if slot not in public]
    figures = {
        "score": float(score) if heads else None,
        "governance": float(discipline * score) if heads else None,
        "private_slots": private,
        "single_head": len(heads) == 1,
    }
    envelope = {
        "r_t_stack": stack,
        "discipline": {
            "score": float(discipline),
            "checks": _checks(results[shares.index(discipline)] if heads else {"schema": False}),
            "per_head": [
                {"lens": head.get("lens"), "score": float(share), "checks": _checks(result)}
                for head, share, result in zip(heads, shares, results, strict=True)
            ],
        },
        "consensus": figures
        | {
            "public_r_t": public,
            "private_reasons": {
                slot: slots[slot].private_because if heads else "not_observed: no head can be read"
                for slot in private
            },
            "per_slot_agreement": {slot: slots[slot].agreement if heads else None for slot in SLOTS},
            "thresholds": thresholds,
        },
    }
    return figures | {"discipline": float(discipline), "envelope": msgspec.json.encode(envelope).decode()}


def _share_passed(results: Iterable[bool | None]) -> Fraction:
    applicable = [each for each in results if each is not None]
    return Fraction(sum(applicable), len(applicable))


def _checks(results: dict[str, bool | None]) -> list[dict[str, str]]:
    return [{"rule": name, "result": _RESULTS[result]} for name, result in results.items()]
