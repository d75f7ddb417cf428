"""Which sessions may be remembered. A session says so when it opens, before it knows how it will fare."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Final

import polars as pl

from glassmind_platform.extensions.learning.rules.scene import Transition
from glassmind_platform.receipts.canonical import load_canonical

LESSON_SESSION_COLUMNS: Final = ["agent", "session", "conditions", "closed", "partial", "started_at"]
BASELINE_POLICY: Final = "memory"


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
