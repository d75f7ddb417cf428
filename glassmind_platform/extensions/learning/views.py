"""The views of the learning plane."""

from collections.abc import Sequence
from typing import Any, Final

import polars as pl

from glassmind_platform.extensions.learning.rules import capability
from glassmind_platform.extensions.learning.rules.certified import (
    CERTIFYING_PACKET_COLUMNS,
    LESSON_SESSION_COLUMNS,
    certified_transitions,
    lessons_among,
)
from glassmind_platform.extensions.learning.rules.memory import Memory
from glassmind_platform.extensions.learning.rules.scene import Transition
from glassmind_platform.lake.parts import SessionKey, in_sessions
from glassmind_platform.lake.schema import RECEIPTS, TableSpec
from glassmind_platform.rows import EPISODE_KEY, SESSION_KEY, TURN_KEY
from glassmind_platform.turns.settings import settings_of
from glassmind_platform.views.evidence import EPISODES, PACKETS, SESSIONS, VERDICTS
from glassmind_platform.views.inputs import Inputs, SessionView

_MEMORY_COLUMNS: Final[dict[str, Any]] = {
    **dict.fromkeys((*SESSION_KEY, "ontology", "about", "cause"), pl.String),
    "phase": pl.Int64,
    **dict.fromkeys(("ahead", "held", "result"), pl.String),
    "count": pl.Int64,
    "evidence": pl.List(pl.String),
}


def transitions_of(inputs: Inputs, sessions: Sequence[SessionKey]) -> list[Transition]:
    chosen, has_state = in_sessions(sessions), pl.col("kind").is_in(["forecast", "afterstate"])
    return certified_transitions(
        inputs.read(PACKETS.table, CERTIFYING_PACKET_COLUMNS, chosen),
        inputs.read(RECEIPTS, ["receipt_sha256", "seq", "canonical"], chosen & has_state),
    )


def _capability(inputs: Inputs) -> pl.DataFrame:
    is_complete = pl.col("observation_integrity") == "complete"
    packets = inputs.read(PACKETS.table, capability.CAPABILITY_PACKET_COLUMNS, is_complete)
    if packets.is_empty():
        return CAPABILITY.table.empty()
    verdicts = inputs.read(VERDICTS.table, capability.CAPABILITY_VERDICT_COLUMNS)
    choices = inputs.read(RECEIPTS, [*TURN_KEY, "choice_sha256"], pl.col("kind") == "forecast")
    return capability.model_capability(
        packets.join(verdicts, on=TURN_KEY).join(choices, on=TURN_KEY, how="left"),
        inputs.read(EPISODES.table, [*EPISODE_KEY, "status", "whole", "scores"]),
        inputs.read(SESSIONS.table, [*SESSION_KEY, "suite", "profile_sha256", "conditions"]),
        forecasts=lambda turns: _forecasts_of(inputs, turns),
        success_metric=settings_of(inputs.config.reflection).controls.success_metric,
    )


def _forecasts_of(inputs: Inputs, turns: pl.DataFrame) -> pl.DataFrame:
    columns = [*TURN_KEY, "receipt_sha256", "canonical"]
    if turns.is_empty():
        return RECEIPTS.empty().select(columns)
    near = pl.all_horizontal(
        pl.col(name).is_in(turns[name].unique().implode()) for name in ("episode", "turn")
    )
    found = inputs.read(RECEIPTS, columns, (pl.col("kind") == "forecast") & near)
    return found.join(turns, on=TURN_KEY, how="semi")


def _memory(inputs: Inputs) -> pl.DataFrame:
    rows = []
    for lesson in lessons_among(inputs.read(SESSIONS.table, LESSON_SESSION_COLUMNS)):
        if not lesson.is_baseline:
            transitions = lesson.in_its_ontology(transitions_of(inputs, [lesson.key]))
            place = dict(zip(SESSION_KEY, lesson.key, strict=True))
            rows += [place | row for row in Memory.derive(lesson.ontology, transitions).rows()]
    return pl.DataFrame(rows, _MEMORY_COLUMNS)


CAPABILITY: Final[SessionView] = SessionView(
    TableSpec(
        "capability_model",
        "One row for each session and situation: how often the agent succeeded there, and why it failed.",
        capability.CAPABILITY_COLUMNS,
    ),
    _capability,
    views=(SESSIONS, PACKETS, VERDICTS, EPISODES),
    settings=("reflection",),
)
MEMORY: Final[SessionView] = SessionView(
    TableSpec(
        "agent_memory",
        "One row for each fact that a training run of the reference agent saw, with its evidence.",
        _MEMORY_COLUMNS,
    ),
    _memory,
    views=(SESSIONS, PACKETS),
)
VIEWS: Final[tuple[SessionView, ...]] = (CAPABILITY, MEMORY)
