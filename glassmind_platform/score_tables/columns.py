"""What the columns of a table of scores mean, by their names."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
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

SCORE_PREFIX = "score_:"
"""Marks a column that is a score whatever its name, as one from an object named `scores` is."""
TAG_PREFIX = "tag_:"
"""Marks a column that is a tag whatever it holds."""
EXTRA_PREFIX = "extra_:"
"""Marks a cell that the first release did not read, so that the ids which it gave can be worked out."""
INDEX = EXTRA_PREFIX + "index"
"""The first column without a name, as pandas writes it."""
COMMENT = EXTRA_PREFIX + "comment"

ID_COLUMNS = _ROLES["id"]
COUNT_COLUMNS = ("n_total", "n_samples", "num_samples", "sample_size", "n_examples", "num_examples")
NAME_COLUMNS = (
    "score_name",
    "scorer_name",
    "evaluator_name",
    "evaluation_name",
    "annotation_name",
    "feedback_key",
)
LOOSE_NAME_COLUMNS = ("scorer", "evaluator", "criterion", "measure", "variable", "eval_name", "key", "name")
"""These name a score only where the rows bear that out."""
VALUE_COLUMNS = ("value", "score", "result", "metric_value", "score_value")
ANNOTATION = re.compile(
    r"annotation_(.+?)_(score|label|explanation|metadata|annotator_kind|trace_id|error|start_time|end_time)"
)

_USUAL_NAMES = {
    name.replace("_", ""): name
    for name in (
        *chain(*_ROLES.values(), PROFILE_COLUMNS, COUNT_COLUMNS, NAME_COLUMNS, VALUE_COLUMNS),
        *("trace_id", "observation_id", "dataset_run_id", "data_type", "string_value"),
    )
    if name != "test_case"
}
_SPREAD = re.compile(
    r"(?:.+_)?(?:stderr|std_?err(?:or)?|standard_error|std|std_?dev|sem|ci|ci95)(?:,.*)?"
    r"|(?:.+_)?ci(?:95)?_(?:low|high|lo|hi|lower|upper)|(?:lower|upper)_(?:ci|bound)|.+std(?:err|dev)"
)
_COUNTED = (
    "row|line|run|job|batch|shard|fold|chunk|page|step|turn|epoch|trial|attempt|repeat|repetition|worker|thread"
    "|sample|item|example|instance|episode|doc|document|question|problem|task|test|case|prompt|message|token"
    "|answer|choice|option|label|class|target|gold|correct|pred|predicted|prediction|start|end|original|data|dataset"
)
_BOOKKEEPING_ENDING = re.compile(r"(?:.+_)?(?:state|seed|version)|.+_at")
# Matched without underscores, since `updatedAt` has lost its capital by now.
_BOOKKEEPING = re.compile(
    r".*(?:status|idx|timestamp|uuid|(?:exit|return|status|http|error|response)code|edat)"
    r"|(?:execution|run|job|task|http|request)state|(?:random|rng)seed|(?:schema|api|app|sdk|data|dataset)version"
    # Any other index, such as Jaccard's, is a measure.
    rf"|(?:.*(?:{_COUNTED}))?index|(?:{_COUNTED}|user|span|request|project|process|parent|experiment)id|pid|port"
    r"|(?:n|num|max)?(?:retries|retrycount)|(?:is|from)?cached?|cachehit|stream(?:ing)?"
    r"|(?:start|end|finish|created?|creation|updated?)(?:time|date|ts|at)"
    r"|(?:repetition|attempt|trial|epoch|row|line|run)(?:number|num|no)|repetition|row|order|rank|shard|fold|#"
    r"|temperature|top[pk]|max(?:new)?tokens|batchsize|(?:n|num)?(?:few)?shots?"
)
_GAP = re.compile(r"[\s-]+")
_RANKING = re.compile(r"(?:.+_)?(?:win_?rate|elo)(?:_.+)?|rank|arena_(?:score|rating)")


def usual_name(key: str) -> str:
    """`traceId` is `trace_id`."""
    return _USUAL_NAMES.get(key, key)


def is_spread(key: str) -> bool:
    return _SPREAD.fullmatch(key) is not None


def is_bookkeeping(key: str) -> bool:
    return bool(
        is_spread(key) or _BOOKKEEPING_ENDING.fullmatch(key) or _BOOKKEEPING.fullmatch(key.replace("_", ""))
    )


def is_ranking(key: str) -> bool:
    return _RANKING.fullmatch(key) is not None


def column_key(name: str) -> str:
    """`Sample ID`, `sample-id` and `sample_id` are one column."""
    return name.lower() if name.isalnum() and name.isascii() else _GAP.sub("_", name.strip().lower())


@lru_cache(maxsize=4096)
def is_score_name(key: str) -> bool:
    return _SCORE_NAME.fullmatch(key) is not None


def names_a_score(keys: Collection[str]) -> bool:
    keys = {usual_name(key.removeprefix(EXTRA_PREFIX)) for key in keys}
    has_units = keys & {*ID_COLUMNS, "trace_id", "question"} - {"name"}
    is_named = keys & {*_ROLES["metric"], *NAME_COLUMNS} or (has_units and keys & {*LOOSE_NAME_COLUMNS})
    has_values = is_named and not keys.isdisjoint((*VALUE_COLUMNS, "string_value"))
    return bool(has_values) or any(is_score_name(key) or ANNOTATION.fullmatch(key) for key in keys)


def is_header(keys: Collection[str]) -> bool:
    """Whether these names say enough to be the columns of a table of scores."""
    layout = Layout.of(set(map(usual_name, keys)))
    names_a_run = layout.agent or layout.model or layout.suite
    has_a_verdict = layout.status or any(name in keys for name in _MAYBE_SCORE_NAMES)
    is_leaderboard = any(is_ranking(key) and key != "rank" for key in keys)
    return names_a_score(keys) or is_leaderboard or bool(layout.id and (names_a_run or has_a_verdict))


def header_likeness(keys: Collection[str]) -> int:
    """How much a row looks like the header, and not like a title above it or the data below it."""
    familiar = {*chain(*_ROLES.values()), *PROFILE_COLUMNS, *LABEL_COLUMNS, *_MAYBE_SCORE_NAMES}
    return sum(
        3 if is_score_name(key) and key not in _ALSO_VALUES else 2
        for key in keys
        if usual_name(key) in familiar or is_score_name(key) or is_ranking(key)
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
