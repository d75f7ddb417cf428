"""The only door from the record into learning: certified transitions, of sessions that may be remembered.

A session says that it may when it opens, before it knows how it will fare.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Final

import polars as pl

from glassmind_platform.extensions.learning.rules.scene import (
    Transition,
    UnreadableObservationError,
    read_scene,
)
from glassmind_platform.receipts.canonical import load_canonical

CERTIFYING_PACKET_COLUMNS: Final = [
    *("session", "observation_integrity", "runtime_accepted", "action_altered"),
    *("forecast_sha256", "afterstate_sha256"),
]
LESSON_SESSION_COLUMNS: Final = ["agent", "session", "conditions", "closed", "partial", "started_at"]
BASELINE_POLICY: Final = "memory"


def certified_transitions(packets: pl.DataFrame, texts: pl.DataFrame) -> list[Transition]:
    """One for each complete packet whose action ran as chosen, and whose states are disclosed and readable.

    `texts` holds `receipt_sha256`, `seq` and `canonical` for the forecasts and afterstates. Transitions
    come by session, each in the order of its forecasts.
    """
    turns = packets.filter(
        pl.col("observation_integrity") == "complete", pl.col("runtime_accepted"), ~pl.col("action_altered")
    )
    forecasts = texts.select("seq", forecast_sha256="receipt_sha256", forecast="canonical")
    afterstates = texts.select(afterstate_sha256="receipt_sha256", afterstate="canonical")
    rows = (
        turns.join(forecasts, on="forecast_sha256")
        .join(afterstates, on="afterstate_sha256")
        .sort("session", "seq", "forecast_sha256")
        .select("forecast", "afterstate", "afterstate_sha256", "session")
        .drop_nulls()
    )
    return [transition for row in rows.iter_rows() if (transition := _read(*row))]


def _read(forecast: str, afterstate: str, evidence: str, source: str) -> Transition | None:
    chosen: Any = load_canonical(forecast)["body"]
    before, action = chosen.get("observation"), chosen.get("selected_candidate")
    after = load_canonical(afterstate)["body"].get("sealed_afterstate")
    try:
        read_scene(before)
        read_scene(after)
    except UnreadableObservationError:
        return None
    reward, ended = after.get("reward"), after.get("ended")
    if type(action) is not int or type(reward) not in (int, float) or type(ended) is not bool:
        return None
    return Transition(before, action, after, reward, ended, evidence, source)


@dataclass(frozen=True)
class Lesson:
    """A training run that came to its end."""

    key: tuple[str, str]
    ontology: str
    conditions: dict[str, Any]

    @property
    def is_baseline(self) -> bool:
        return self.conditions.get("policy") == BASELINE_POLICY

    def in_its_ontology(self, transitions: Iterable[Transition]) -> list[Transition]:
        return [each for each in transitions if each.before.get("ontology") == self.ontology]


def lessons_among(sessions: pl.DataFrame) -> list[Lesson]:
    """Oldest first. A run that is going on, or was cut short, is none: memory never holds half of one."""
    finished = sessions.filter(
        "closed", ~pl.col("partial"), pl.col("conditions").str.contains("keeps_memory")
    )
    lessons = []
    for row in finished.sort("started_at", "agent", "session").iter_rows(named=True):
        conditions = load_canonical(row["conditions"])
        if conditions.get("keeps_memory") is True and isinstance(conditions.get("ontology"), str):
            lessons.append(Lesson((row["agent"], row["session"]), conditions["ontology"], conditions))
    return lessons
