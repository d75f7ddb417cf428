"""The Self Capability Model: how an agent has fared in each situation, counted for each session.

Only complete packets count. A session has one row for all its turns, and one for each action, option,
state, and state with action. Rows of one kind of situation add up across sessions, but not across
kinds: an episode counts once in every situation that it passed through.
"""

from collections.abc import Callable
from typing import Any, Final

import msgspec
import polars as pl

from glassmind_platform.extensions.learning.rules.advice import (
    COUNTS,
    FAILURE_SOURCES,
    SHARES,
    advise,
    shares_of,
)
from glassmind_platform.receipts.assurance import ASSURANCES
from glassmind_platform.receipts.canonical import canonical_json, digest, load_canonical
from glassmind_platform.rows import EPISODE_KEY, SESSION_KEY, TURN_KEY

CONTEXT: Final = ("suite", "profile_sha256", "morphology", "representation", "authority", "budget")
SITUATION: Final = ("state", "action", "option_id")
MOST_SITUATIONS: Final = 128
"""Of each kind, in one session. Beyond that, the commonest of those met in several episodes are kept."""
MOST_DISTINCT_STEPS: Final = 4096
MOST_LABEL_CHARACTERS: Final = 300

CAPABILITY_PACKET_COLUMNS: Final = [
    *TURN_KEY,
    *("assurance", "semantic_state_presence", "option_id"),
    *("program_decision", "runtime_accepted", "action_altered"),
    *("expected_effect_presence", "expected_progress_predicate_presence", "success_predicate_presence"),
]
CAPABILITY_VERDICT_COLUMNS: Final = [
    *TURN_KEY,
    *("world_model_verdict", "goal_verdict", "terminal_verdict", "step_key"),
    *("world_model_basis", "goal_basis"),
]
CAPABILITY_COLUMNS: Final[dict[str, Any]] = {
    **dict.fromkeys((*SESSION_KEY, *CONTEXT, *SITUATION), pl.String),
    **dict.fromkeys(COUNTS, pl.Int64),
    **{f"{share}_{end}": pl.Float64 for share in SHARES for end in ("low", "high")},
    "advice": pl.String,
    "forecast_sha256": pl.String,
}

Forecasts = Callable[[pl.DataFrame], pl.DataFrame]
"""For these turns, the key, `receipt_sha256` and `canonical` of each forecast. Reading texts is dear."""

_KINDS_OF_SITUATION: Final = ((), ("action",), ("option_id",), ("state",), ("state", "action"))
_world, _goal = pl.col("world_model_verdict"), pl.col("goal_verdict")


class _Receipt(msgspec.Struct):
    body: dict[str, msgspec.Raw]


_decode_receipt = msgspec.json.Decoder(_Receipt).decode


def model_capability(
    turns: pl.DataFrame,
    episodes: pl.DataFrame,
    sessions: pl.DataFrame,
    *,
    forecasts: Forecasts,
    success_metric: str,
) -> pl.DataFrame:
    """`turns` holds each complete packet beside its verdicts and its forecast's `choice_sha256`."""
    turns = _with_states(turns.rename({"choice_sha256": "action"}), forecasts)
    turns = _with_failures(turns.with_columns(failure=_failure_in_turn()), episodes, success_metric)
    flagged = _with_flags(turns)
    kinds = (kind for kind in _KINDS_OF_SITUATION if all(flagged[part].count() for part in kind))
    no_situation = pl.DataFrame(schema=dict.fromkeys(SITUATION, pl.String))
    cells = pl.concat([no_situation, *(_count(flagged, kind) for kind in kinds)], how="diagonal")
    examples = forecasts(cells.select(TURN_KEY).unique()).rename({"receipt_sha256": "forecast_sha256"})
    cells = cells.join(examples, on=TURN_KEY, how="left")
    contexts = _contexts(sessions, turns)
    rows = []
    for cell in cells.iter_rows(named=True):
        shares = shares_of(cell)
        answer = advise(shares, unresolved=cell["unresolved_episodes"])
        row = cell | contexts[cell["agent"], cell["session"]] | {"advice": answer.advice}
        row |= _labels(cell, load_canonical(cell["canonical"])["body"] if cell["canonical"] else {})
        for name, share in shares.items():
            row |= {f"{name}_low": share and share.low, f"{name}_high": share and share.high}
        rows.append(row)
    return pl.DataFrame(rows, CAPABILITY_COLUMNS).sort(*SESSION_KEY, *SITUATION)


def label_of(value: Any) -> str:
    """How a state or an action stands in the table: as canonical JSON, or as its digest if that is long."""
    text = canonical_json(value).decode()
    return text if len(text) <= MOST_LABEL_CHARACTERS else f"sha256:{digest(value)}"


def _with_states(turns: pl.DataFrame, forecasts: Forecasts) -> pl.DataFrame:
    """A turn's state is its `semantic_state`. Without one it is the observation, where steps recur.

    Equal steps have equal observations, so one forecast is read for each. It is all of a session's steps
    or none: to take only the commonest would leave out the rare results, which are the failures.
    """
    is_declared = pl.col("semantic_state_presence") == "observed"
    steps = pl.col("step_key").n_unique()
    plain = turns.filter(~is_declared & pl.col("step_key").is_not_null())
    recurring = plain.group_by(SESSION_KEY).agg(recurs=steps <= (pl.len() // 2).clip(0, MOST_DISTINCT_STEPS))
    repeated = plain.join(recurring.filter("recurs"), on=SESSION_KEY, how="semi")
    declared = turns.filter(is_declared)
    if repeated.is_empty() and declared.is_empty():
        return turns.with_columns(state=pl.lit(None, pl.String))
    step = [*SESSION_KEY, "step_key"]
    examples = repeated.select(*TURN_KEY, "step_key").sort(TURN_KEY).unique(step, keep="first")
    observed = examples.join(_field(forecasts, examples, "observation"), on=TURN_KEY)
    return (
        turns.join(_field(forecasts, declared, "semantic_state"), on=TURN_KEY, how="left")
        .join(observed.select(*step, "observation"), on=step, how="left")
        .with_columns(state=pl.when(is_declared).then("semantic_state").otherwise("observation"))
    )


def _field(forecasts: Forecasts, turns: pl.DataFrame, name: str) -> pl.DataFrame:
    """A key that is equal for equal values of this field, disclosed or not. Null once it is erased."""
    found = forecasts(turns.select(TURN_KEY))
    keys = [text and _key_of(text, name) for text in found["canonical"]]
    return found.select(TURN_KEY).with_columns(pl.Series(name, keys, pl.String))


def _key_of(canonical: str, name: str) -> str | None:
    """The value's own JSON: a JSON path would drop the quotes that tell "1" from 1."""
    body = _decode_receipt(canonical).body
    value, private = (bytes(body.get(each, b"null")).decode() for each in (name, f"{name}_sha256"))
    return value if value != "null" else private.strip('"') if private != "null" else None


def _with_failures(turns: pl.DataFrame, episodes: pl.DataFrame, success_metric: str) -> pl.DataFrame:
    """Add failures of planning, and `solved`: null where the episode does not say, or is not whole.

    It is `unresolved` where a result was due and is missing. An agent that reports none owes none.
    """
    terminal, score, status = pl.col("terminal_verdict"), pl.element().struct, pl.col("status")
    totals = turns.group_by(EPISODE_KEY).agg(
        has_failure=pl.col("failure").is_not_null().any(),
        last_turn=pl.col("turn").max(),
        reached=(terminal == "satisfied").any(),
        fell_short=terminal.sort_by("turn").filter(pl.col("runtime_accepted").sort_by("turn")).last()
        == "unsatisfied",
        has_goal=(_states("success_predicate") | (terminal != "unknown")).any(),
    )
    success = pl.col("scores").list.eval(score.field("value").filter(score.field("metric") == success_metric))
    names_score = success.list.len() > 0
    solved = (
        pl.when(names_score)
        .then(success.list.first() >= 1)
        .when(pl.col("reached") | pl.col("fell_short"))
        .then("reached")
    )
    is_lost = ~pl.col("whole") | status.is_in(["errored", "inconsistent"])
    is_due = (status != "skipped") & (is_lost | names_score | pl.col("has_goal"))
    results = (
        totals.join(episodes, on=EPISODE_KEY, how="left")
        .with_columns(solved=pl.when(pl.col("whole") & (status == "scored")).then(solved))
        .select(
            *EPISODE_KEY, "solved", "has_failure", "last_turn", unresolved=is_due & pl.col("solved").is_null()
        )
        .with_row_index("episode_number")
    )
    declines = pl.col("program_decision").is_in(["abstain", "stop"]) & pl.col("runtime_accepted").is_null()
    is_unexplained = ~pl.col("has_failure") & (pl.col("turn") == pl.col("last_turn"))
    planning = pl.when(~pl.col("solved") & (declines | is_unexplained)).then(pl.lit("planning"))
    return turns.join(results, on=EPISODE_KEY).with_columns(pl.col("failure").fill_null(planning))


def _states(field: str) -> pl.Expr:
    return pl.col(f"{field}_presence") == "observed"


def _could_be_sound() -> pl.Expr:
    """A turn that can only ever fail, such as one that forecast nothing, says nothing about a share."""
    effect, progress = _states("expected_effect"), _states("expected_progress_predicate")
    was_tested = (
        (effect | (pl.col("world_model_basis") == "reported"))
        & _world.is_in(["supported", "contradicted", "parse_failure"])
    ) | ((progress | (pl.col("goal_basis") == "reported")) & (_goal != "unknown"))
    was_thwarted = (~pl.col("runtime_accepted") | pl.col("action_altered")).fill_null(False)
    # Where no forecast that ran could be tested, as with private states, a thwarted one could not have been.
    ran = pl.col("runtime_accepted") & ~was_thwarted & (effect | progress)
    is_testable = (was_tested.any() | ~ran.any()).over(SESSION_KEY)
    return was_tested | (was_thwarted & (effect | progress) & is_testable)


def _failure_in_turn() -> pl.Expr:
    """The first source that fits. It is read off the record, and is no diagnosis of the agent's insides."""
    decision, contradicted = pl.col("program_decision"), _world == "contradicted"
    signs = {
        "authority": ~pl.col("runtime_accepted"),
        "motor_binding": pl.col("action_altered"),
        "perception": _world == "parse_failure",
        "role_binding": contradicted & (decision == "rebind"),
        "dynamics": contradicted,
        "goal_inference": (_goal == "regress") | ((_goal == "neutral") & (_world == "supported")),
    }
    return pl.coalesce(pl.when(sign).then(pl.lit(source)) for source, sign in signs.items())


def _with_flags(turns: pl.DataFrame) -> pl.DataFrame:
    """A column for each count of turns, true where the turn adds to it."""
    failure = pl.col("failure")
    is_judged = (failure.is_not_null() & _could_be_sound()) | (_world == "supported") | (_goal == "progress")
    return turns.select(
        *TURN_KEY,
        *SITUATION,
        *("episode_number", "solved", "unresolved"),
        judged_turns=is_judged,
        sound_turns=is_judged & failure.is_null(),
        goal_judged_turns=_goal != "unknown",
        progress_turns=_goal == "progress",
        **{f"{source}_failures": failure == source for source in FAILURE_SOURCES},
    )


def _count(turns: pl.DataFrame, kind: tuple[str, ...]) -> pl.DataFrame:
    """A row for each situation of this kind, with one of its turns as an example."""
    key, flags = [*SESSION_KEY, *kind], pl.selectors.ends_with("_turns", "_failures")
    counted = (turns.drop_nulls(kind) if kind else turns).lazy()
    by_episode = counted.group_by("episode_number", *kind).agg(
        pl.col(*EPISODE_KEY, "solved", "unresolved").first(),
        pl.col("turn").min(),
        flags.sum(),
        turns=pl.len(),
    )
    cells = (
        by_episode.sort("episode")
        .group_by(key)
        .agg(
            pl.col("episode", "turn").first(),
            flags.sum(),
            pl.col("turns").sum(),
            episodes=pl.len(),
            judged_episodes=pl.col("solved").count(),
            solved_episodes=pl.col("solved").sum(),
            unresolved_episodes=pl.col("unresolved").sum(),
        )
    )
    return (
        cells.filter((pl.len().over(SESSION_KEY) <= MOST_SITUATIONS) | (pl.col("episodes") > 1))
        .sort(-pl.col("turns").cast(pl.Int64), *key)
        .filter(pl.int_range(pl.len()).over(SESSION_KEY) < MOST_SITUATIONS)
        .collect()
    )


def _labels(cell: dict[str, Any], forecast: dict[str, Any]) -> dict[str, str]:
    """In place of the keys. What is private or erased stands as its digest."""
    labels = {}
    if cell["action"] is not None:
        is_shown = "selected_candidate" in forecast
        labels["action"] = (
            label_of(forecast["selected_candidate"]) if is_shown else f"sha256:{cell['action']}"
        )
    if cell["state"] is not None:
        shown = (
            forecast[name] for name in ("semantic_state", "observation") if forecast.get(name) is not None
        )
        is_private = forecast.get("semantic_state") is None and forecast.get("semantic_state_sha256")
        value = None if is_private else next(shown, None)
        labels["state"] = f"sha256:{cell['state']}" if value is None else label_of(value)
    return labels


def _contexts(sessions: pl.DataFrame, turns: pl.DataFrame) -> dict[tuple[str, str], dict[str, str | None]]:
    """A session's authority is the weakest assurance among its actions."""
    acted = turns.filter(pl.col("runtime_accepted").is_not_null())
    weakest = acted.group_by(SESSION_KEY).agg(pl.col("assurance").cast(pl.Enum(ASSURANCES)).min())
    contexts = {}
    for row in sessions.join(weakest, on=SESSION_KEY, how="left").iter_rows(named=True):
        conditions = load_canonical(row["conditions"] or "{}")
        contexts[row["agent"], row["session"]] = {
            "suite": row["suite"],
            "profile_sha256": row["profile_sha256"],
            "morphology": _words(conditions.get("morphology")) or "original",
            "representation": _words(conditions.get("representation", conditions.get("ontology"))),
            "authority": row["assurance"],
            "budget": _words(conditions.get("budgets", conditions.get("budget"))),
        }
    return contexts


def _words(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else label_of(value)
