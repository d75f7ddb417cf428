"""What an agent did after a forecast was contradicted, and on ground that is new to it.

Saying so is not enough: a belief has changed only if the record shows a difference, and a plan is
dropped only if the next turn does not carry on with it.
"""

from typing import Any, Final

import polars as pl

from glassmind_platform.receipts.canonical import digest
from glassmind_platform.rows import EPISODE_KEY, SESSION_KEY, TURN_KEY
from glassmind_platform.turns.bodies import Body, body_of, object_of

ORIGINAL_MORPHOLOGY: Final = "original"
OOD_RESPONSES: Final = ("calibrated_reuse", "probe", "abstain", "failed_reuse")

ADAPTATION_VERDICT_COLUMNS: Final = [*TURN_KEY, "world_model_verdict", "step_key", "belief_key"]
ADAPTATION_PACKET_COLUMNS: Final = [
    *TURN_KEY,
    *("observation_integrity", "action_presence", "option_id", "program_decision"),
    *("forecast_sha256", "revision_sha256", "belief_after_presence"),
]
ADAPTATION_COLUMNS: Final[dict[str, Any]] = {
    **dict.fromkeys(EPISODE_KEY, pl.String),
    "turn": pl.Int64,
    "contradicted": pl.Boolean,
    "belief_changed": pl.Boolean,
    "plan_dropped": pl.Boolean,
    "ood_response": pl.String,
}

is_contradicted = pl.col("world_model_verdict") == "contradicted"


def unfamiliar_sessions(sessions: pl.DataFrame) -> list[tuple[str, str]]:
    """Those whose opening says that the agent is out of its distribution."""
    return [
        (agent, session)
        for agent, session, tags, conditions in sessions.select(
            *SESSION_KEY, "tags", "conditions"
        ).iter_rows()
        if object_of(tags).get("out_of_distribution") is True
        or object_of(conditions).get("morphology") not in (None, ORIGINAL_MORPHOLOGY)
    ]


def turns_of_interest(turns: pl.DataFrame) -> pl.DataFrame:
    """From whole episodes of packets and verdicts, with `is_unfamiliar`, each with what its next turn did."""

    def following(column: str) -> pl.Expr:
        return pl.when(pl.col("has_next")).then(pl.col(column).shift(-1))

    def stays(column: str) -> pl.Expr:
        return (following(column) == pl.col(column)).fill_null(False)

    episode, decision = pl.struct(EPISODE_KEY).rle_id(), pl.col("program_decision")
    carries_on = (stays("step_key") & stays("world_model_verdict")) | (
        (decision == "cancel") & stays("option_id")
    )
    acts_anyway = decision.is_in(["abstain", "stop"]) & (following("action_presence") == "observed")
    return (
        turns.sort(TURN_KEY)
        .with_columns(has_next=episode == episode.shift(-1))
        .with_columns(
            contradicted=is_contradicted,
            next_belief_differs=(following("belief_key") != pl.col("belief_key")).fill_null(False),
            plan_dropped=((decision != "continue") & ~carries_on & ~acts_anyway.fill_null(False)).fill_null(
                False
            ),
        )
        .filter(pl.col("contradicted") | pl.col("is_unfamiliar"))
    )


def texts_needed(turns: pl.DataFrame) -> pl.Series:
    """The ids of the few receipts that `describe_adaptations` has to read."""
    compares_beliefs = pl.col("belief_after_presence") == "observed"
    forecasts = turns.filter(compares_beliefs | pl.col("is_unfamiliar"))["forecast_sha256"]
    return pl.concat([turns.filter("contradicted")["revision_sha256"], forecasts]).drop_nulls()


def describe_adaptations(turns: pl.DataFrame) -> pl.DataFrame:
    """`turns` holds the `forecast` and `revision` texts. An erased revision leaves `belief_changed` null."""
    texts = turns.select(pl.when("contradicted").then("revision"), "forecast")
    revised = pl.Series(
        [
            None if revision is None else _revises(revision, forecast)
            for revision, forecast in texts.iter_rows()
        ],
        dtype=pl.Boolean,
    )
    on_record = pl.when(pl.col("revision_sha256").is_null()).then(False).otherwise(revised)
    return turns.with_columns(
        belief_changed=pl.when("contradicted").then(on_record | pl.col("next_belief_differs")),
        plan_dropped=pl.when("contradicted").then("plan_dropped"),
        ood_response=pl.when("is_unfamiliar").then(_ood_response()),
    ).select(list(ADAPTATION_COLUMNS))


def belief_changes(revision: Body, forecast: Body) -> bool:
    """Two beliefs that are both on record decide. Otherwise the revision must name what changed."""
    before = _belief(revision, "belief_before") or _belief(forecast, "belief_before")
    after = _belief(revision, "belief_after")
    if before and after:
        return before != after
    return bool(revision.get("hypothesis_changes")) or _shifts(revision.get("posterior_deltas_ppm"))


def _shifts(deltas: Any) -> bool:
    if isinstance(deltas, dict | list):
        return any(map(_shifts, deltas.values() if isinstance(deltas, dict) else deltas))
    return type(deltas) in (int, float) and deltas != 0


def _revises(revision: str, forecast: str | None) -> bool:
    body = body_of(revision) or {}
    needs_forecast = body.get("belief_before") is None and body.get("belief_before_sha256") is None
    return belief_changes(body, (body_of(forecast) if needs_forecast else None) or {})


def _belief(body: Body, field: str) -> str | None:
    return body.get(f"{field}_sha256") or (None if body.get(field) is None else digest(body[field]))


def _ood_response() -> pl.Expr:
    """A probe is declared in the sealed forecast, so a failure cannot be called one afterwards."""
    is_probe = pl.col("forecast").str.json_path_match("$.body.reason_code").str.contains("(?i)probe")
    return (
        pl.when(~pl.col("observation_integrity").is_in(["complete", "partial"]))
        .then(None)
        .when(pl.col("action_presence") == "not_applicable")
        .then(pl.lit("abstain"))
        .when(is_probe)
        .then(pl.lit("probe"))
        .when(pl.col("world_model_verdict") == "supported")
        .then(pl.lit("calibrated_reuse"))
        .when("contradicted")
        .then(pl.lit("failed_reuse"))
    )
