"""What the columns of a table of scores mean, by their names."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import chain

# For each role, the names that can fill it. The first that the table has wins.
_ROLES = {
    "id": (
        *("episode", "episode_id", "id", "sample_id", "test_id", "task_id", "case_id", "question_id"),
        *("instance_id", "item_id", "example_id", "problem_id", "doc_id", "sample", "test", "test_name"),
        *("test_case", "testcase", "case", "instance", "item", "example", "name"),
    ),
    "agent": ("agent", "agent_name"),
    "model": ("model", "model_name", "model_id"),
    "suite": ("suite", "benchmark", "eval", "task", "task_name", "dataset"),
    "run": ("session", "session_id", "run", "run_id", "run_name"),
    "at": ("at", "timestamp", "datetime", "date", "created_at", "started_at"),
    "status": ("status",),
    "error": ("error", "exception"),
    "n": ("n",),
    "metric": ("metric", "metric_name"),
}
PROFILE_COLUMNS = ("revision", "checkpoint", "commit", "version", "model_version", "prompt_version")
LABEL_COLUMNS = frozenset(
    {"answer", "attempt", "category", "difficulty", "epoch", "expected", "index", "input", "label", "level"}
    | {"output", "prediction", "question", "repeat", "response", "seed", "step", "target", "trial", "year"}
)
"""These describe a unit even where they hold numbers."""

_SCORE_NAME = re.compile(
    r"(?:.+_)?(?:score|reward|acc|accuracy|f1|exact_match|pass_rate)|score_.+"
    r"|(?:is_)?(?:pass|passed|correct|success|resolved|solved)"
)
_ALSO_VALUES = ("pass", "passed", "correct", "success", "resolved", "solved")
_MAYBE_SCORE_NAMES = ("result", "outcome", "grade", "verdict", "value")


def column_key(name: str) -> str:
    """`Sample ID`, `sample-id` and `sample_id` are one column."""
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def is_score_name(key: str) -> bool:
    return _SCORE_NAME.fullmatch(key) is not None


def names_a_score(keys: Collection[str]) -> bool:
    return any(is_score_name(key) for key in keys) or bool(Layout.of(keys).metric and "value" in keys)


def is_header(keys: Collection[str]) -> bool:
    """Whether these names say enough to be the columns of a table of scores."""
    layout = Layout.of(keys)
    names_a_run = layout.agent or layout.model or layout.suite
    has_a_verdict = layout.status or any(name in keys for name in _MAYBE_SCORE_NAMES)
    return names_a_score(keys) or bool(layout.id and (names_a_run or has_a_verdict))


def header_likeness(keys: Collection[str]) -> int:
    """How much a row looks like the header, and not like a title above it or the data below it."""
    familiar = {*chain(*_ROLES.values()), *PROFILE_COLUMNS, *LABEL_COLUMNS, *_MAYBE_SCORE_NAMES}
    return sum(
        3 if is_score_name(key) and key not in _ALSO_VALUES else 2
        for key in keys
        if key in familiar or is_score_name(key)
    )


@dataclass(frozen=True)
class Layout:
    """The column that fills each role, or the empty text."""

    id: str
    agent: str
    model: str
    suite: str
    run: str
    at: str
    status: str
    error: str
    n: str
    metric: str

    @classmethod
    def of(cls, keys: Collection[str]) -> "Layout":
        return cls(
            **{role: next((name for name in names if name in keys), "") for role, names in _ROLES.items()}
        )
