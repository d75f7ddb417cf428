"""One row for each turn with a reflection: its scores, and the envelope that shows how they came about."""

from collections.abc import Iterable
from fractions import Fraction
from typing import Any, Final

import msgspec
import polars as pl

from glassmind_platform.extensions.diagnostics.rules.consensus.agreement import SLOTS, agree_on
from glassmind_platform.extensions.diagnostics.rules.consensus.discipline import RULES, Setting, schema_faults
from glassmind_platform.rows import TURN_KEY
from glassmind_platform.turns.bodies import Body, body_of, with_texts
from glassmind_platform.turns.settings import Settings, Thresholds

MOST_HEADS: Final = 3
CONSENSUS_INPUT_COLUMNS: Final = [*TURN_KEY, "forecast_sha256", "program_decision"]
CONSENSUS_COLUMNS: Final[dict[str, Any]] = {
    "agent": pl.String,
    "session": pl.String,
    "episode": pl.String,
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


def find_consensus(
    packets: pl.DataFrame, reflections: pl.DataFrame, forecasts: pl.DataFrame, settings: Settings
) -> pl.DataFrame:
    """Of a turn's reflections, the last by `seq` counts. An erased one has a row with no figures."""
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
            setting = Setting(
                heads=heads,
                reply=reflection["reply"] if isinstance(reflection.get("reply"), str) else None,
                action=str((body_of(turn["forecast"]) or {}).get("selected_candidate", "")),
                declines=turn["program_decision"] in ("abstain", "stop"),
                earlier_heads=heads_by_turn.get((*episode, number - 1), []),
                rules=settings.discipline,
            )
            heads_by_turn = {(*episode, number): heads}
            row |= _figures(reflection.get("r_t_stack"), setting, settings.thresholds) | {
                "problems": problems
            }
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


def _figures(stack: Any, setting: Setting, thresholds: Thresholds) -> Body:
    heads = setting.heads
    results = [{name: rule(head, setting) for name, rule in RULES.items()} for head in heads]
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
