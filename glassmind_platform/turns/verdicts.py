"""Four verdicts for each turn, on axes that never mix: the world model, the goal, the end, the strategy."""

from functools import lru_cache
from hashlib import blake2b
from typing import Any, Final

import msgspec
import polars as pl

from glassmind_platform.receipts.predicates import MISSING, Compiled, States, Truth, compile_predicate
from glassmind_platform.receipts.receipt import ABSENT, ReportedVerdicts
from glassmind_platform.rows import EPISODE_KEY, TURN_KEY

_NULL: Final = msgspec.Raw(b"null")
VERDICT_INPUT_COLUMNS: Final = [
    *TURN_KEY,
    "observation_integrity",
    "forecast_sha256",
    "afterstate_sha256",
    "action_presence",
    "revision_presence",
    "program_decision",
    "action_altered",
]
_AXES: Final[dict[str, Any]] = {
    "world_model_verdict": pl.String,
    "world_model_basis": pl.String,
    "goal_verdict": pl.String,
    "goal_basis": pl.String,
    "terminal_verdict": pl.String,
    "terminal_basis": pl.String,
    "misreported": pl.Boolean,
}
_ODDS: Final[dict[str, Any]] = {"predicted_ppm": pl.List(pl.Int32), "outcome_index": pl.Int32}
"""The forecast's probabilities, and the first outcome that held: one past the end if none did."""
_KEYS: Final[dict[str, Any]] = {"step_key": pl.Int64, "belief_key": pl.Int64}
"""Equal for turns with the same observation, action and afterstate, and for those with the same belief."""
VERDICT_COLUMNS: Final[dict[str, Any]] = {
    **dict.fromkeys(EPISODE_KEY, pl.String),
    "turn": pl.Int64,
    **_AXES,
    "strategy_transition": pl.String,
    **_ODDS,
    **_KEYS,
}


class _Odds(msgspec.Struct, gc=False):
    when: msgspec.Raw
    ppm: int


class _Prediction(msgspec.Struct, gc=False):
    """The parts of a forecast that verdicts read."""

    observation: Any = MISSING
    expected_effect: msgspec.Raw = ABSENT
    falsifier: msgspec.Raw = ABSENT
    expected_progress_predicate: msgspec.Raw = ABSENT
    regress_predicate: msgspec.Raw = ABSENT
    success_predicate: msgspec.Raw = ABSENT
    predicted_outcomes_ppm: list[_Odds] | None = None
    observation_sha256: str | None = None
    selected_candidate: msgspec.Raw = _NULL
    selected_candidate_sha256: str | None = None
    belief_before: Any = None
    belief_before_sha256: str | None = None


class _Result(msgspec.Struct, gc=False):
    """The parts of an afterstate that verdicts read."""

    sealed_afterstate: Any = MISSING
    verdicts: ReportedVerdicts | None = None
    sealed_afterstate_sha256: str | None = None


class _ForecastReceipt(msgspec.Struct, gc=False):
    body: _Prediction


class _AfterstateReceipt(msgspec.Struct, gc=False):
    body: _Result


_decode_forecast = msgspec.json.Decoder(_ForecastReceipt).decode
_decode_afterstate = msgspec.json.Decoder(_AfterstateReceipt).decode
_encode = msgspec.json.Encoder().encode
_NO_PREDICTION: Final = _Prediction()
_NOTHING_TO_JUDGE: Final = ("not_evaluated", "derived", "unknown", "derived", "unknown", "derived", False)
_NO_ODDS: Final = (None, None)
_LONGEST_KEPT_PREDICATE: Final = 2048
_TRUE, _FALSE, _UNKNOWN, _FAILURE = Truth


def judge_packets(packets: pl.DataFrame, texts: pl.DataFrame) -> pl.DataFrame:
    """`texts` holds `receipt_sha256` and `canonical` for the forecasts and afterstates."""
    is_evidence = pl.col("observation_integrity").is_in(["complete", "partial"])
    turns = packets.select(VERDICT_INPUT_COLUMNS)
    for kind in ("forecast", "afterstate"):
        text = texts.select(pl.col("receipt_sha256").alias(f"{kind}_sha256"), pl.col("canonical").alias(kind))
        turns = turns.join(text, on=f"{kind}_sha256", how="left", maintain_order="left")
    inputs = turns.select(
        "forecast",
        pl.when(is_evidence).then("afterstate"),
        pl.col("action_presence") == "observed",
        "action_altered",
    )
    # Predicates are the one part that no column expression can evaluate.
    judged = [_judge_texts(*turn) for turn in inputs.iter_rows()]
    axes, odds, *keys = zip(*judged, strict=True) if judged else ((),) * 4
    findings = [
        *_frame_of_repeats(axes, _AXES),
        *_frame_of_repeats(odds, _ODDS),
        *(pl.Series(name, values, pl.Int64) for name, values in zip(_KEYS, keys, strict=True)),
    ]
    strategy = (
        pl.when(~is_evidence)
        .then(pl.lit("not_applicable"))
        .otherwise(pl.coalesce("program_decision", "revision_presence"))
    )
    return turns.select(*TURN_KEY, strategy_transition=strategy).hstack(findings).select(*VERDICT_COLUMNS)


def _judge_turn(
    prediction: _Prediction,
    reported: ReportedVerdicts | None,
    states: States,
    acted: bool,
    altered: bool | None,
) -> tuple[Any, ...]:
    """Values for `_AXES`. A reported verdict is used only where the rule has no answer of its own."""
    world = _world_model(prediction, states, acted, altered)
    goal = _goal(prediction, states)
    terminal = _terminal(prediction, states)
    if reported is None:
        goal, terminal = goal or "unknown", terminal or "unknown"
        return world or "inconclusive", "derived", goal, "derived", terminal, "derived", False
    axes = (
        (world, reported.dynamics, "inconclusive"),
        (goal, reported.goal, "unknown"),
        (terminal, reported.terminal, "unknown"),
    )
    values: list[Any] = []
    for derived, said, otherwise in axes:
        values += [derived or said or otherwise, "reported" if said and not derived else "derived"]
    return *values, any(derived and said and derived != said for derived, said, _ in axes)


def _judge_texts(
    forecast: str | None, afterstate: str | None, acted: bool, altered: bool | None
) -> tuple[Any, ...]:
    if afterstate is None:
        return _NOTHING_TO_JUDGE, _NO_ODDS, None, None
    prediction = _NO_PREDICTION if forecast is None else _decode_forecast(forecast).body
    result = _decode_afterstate(afterstate).body
    # A state that is not disclosed is `MISSING`, so its paths are unknown.
    states = {"before": prediction.observation, "after": result.sealed_afterstate}
    has_odds = prediction.predicted_outcomes_ppm and acted and not altered
    step = (
        prediction.observation_sha256 or prediction.observation,
        prediction.selected_candidate_sha256 or prediction.selected_candidate,
        result.sealed_afterstate_sha256 or result.sealed_afterstate,
    )
    belief = prediction.belief_before_sha256 or prediction.belief_before
    return (
        _judge_turn(prediction, result.verdicts, states, acted, altered),
        _odds(prediction, states) if has_odds else _NO_ODDS,
        None if forecast is None else _key(step),
        None if belief is None else _key(belief),
    )


def _odds(prediction: _Prediction, states: States) -> tuple[Any, ...]:
    """Values for `_ODDS`. An outcome that cannot be told, ahead of the one that holds, leaves all open."""
    outcomes = prediction.predicted_outcomes_ppm or []
    ppm = tuple([each.ppm for each in outcomes])
    for index, each in enumerate(outcomes):
        truth = _truth(each.when, states)
        if truth is not _FALSE:
            return (ppm, index) if truth is _TRUE else _NO_ODDS
    return ppm, len(outcomes)


def _key(value: Any) -> int:
    return int.from_bytes(blake2b(_encode(value), digest_size=8).digest(), signed=True)


def _frame_of_repeats(rows: tuple[tuple[Any, ...], ...], schema: dict[str, Any]) -> pl.DataFrame:
    """Few rows differ, and copying those is far quicker than converting each."""
    kinds = {row: number for number, row in enumerate(set(rows))}
    return pl.DataFrame(list(kinds), schema=schema, orient="row")[[kinds[row] for row in rows], :]


def _truth(predicate: msgspec.Raw, states: States) -> Truth | None:
    """None where there is no predicate."""
    if not predicate:
        return None
    text = bytes(predicate)
    check = _compiled_once(text) if len(text) < _LONGEST_KEPT_PREDICATE else _compiled(text)
    return None if check is None else check(states)


def _compiled(text: bytes) -> Compiled | None:
    predicate = msgspec.json.decode(text)
    return None if predicate is None else compile_predicate(predicate)


# Agents make the same few predictions again and again.
_compiled_once = lru_cache(maxsize=4096)(_compiled)


def _world_model(prediction: _Prediction, states: States, acted: bool, altered: bool | None) -> str | None:
    effect, falsifier = _truth(prediction.expected_effect, states), _truth(prediction.falsifier, states)
    if not acted or (effect is None and falsifier is None):
        return "not_evaluated"
    if effect is _FAILURE or falsifier is _FAILURE:
        return "parse_failure"
    if altered:
        return "inconclusive"
    if falsifier is _TRUE or effect is _FALSE:
        return "contradicted"
    if effect is _TRUE and falsifier is not _UNKNOWN:
        return "supported"
    return None


def _goal(prediction: _Prediction, states: States) -> str | None:
    if _truth(prediction.regress_predicate, states) is _TRUE:
        return "regress"
    progress = _truth(prediction.expected_progress_predicate, states)
    return "progress" if progress is _TRUE else "neutral" if progress is _FALSE else None


def _terminal(prediction: _Prediction, states: States) -> str | None:
    success = _truth(prediction.success_predicate, states)
    return "satisfied" if success is _TRUE else "unsatisfied" if success is _FALSE else None
