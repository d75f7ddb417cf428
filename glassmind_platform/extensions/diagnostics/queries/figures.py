"""Each session's core metrics, calibration and consensus."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from glassmind_platform.extensions.diagnostics.queries.controls import restart_results
from glassmind_platform.extensions.diagnostics.queries.explaining import with_envelope
from glassmind_platform.extensions.diagnostics.rules.controls.pairing import ControlResult
from glassmind_platform.extensions.diagnostics.rules.metrics import (
    BINS,
    METRIC_MEANINGS,
    RESTART_LEARNING_DELTA,
    brier_score,
)
from glassmind_platform.extensions.diagnostics.views import CALIBRATION, CONSENSUS, CORE_METRICS
from glassmind_platform.lake.parts import SessionKey
from glassmind_platform.rows import SESSION_KEY, TURN_KEY
from glassmind_platform.turns.adaptations import OOD_RESPONSES
from glassmind_platform.views.evidence import ADAPTATIONS
from glassmind_platform.workspace import Workspace


@dataclass(frozen=True)
class Metric:
    metric: str
    counts: str
    presence: str = "not_observed"
    value: float | None = None
    numerator: int = 0
    denominator: int = 0
    turns_counted: list[dict[str, Any]] = field(default_factory=list)
    turns_short: list[dict[str, Any]] = field(default_factory=list)
    """Both list only the first few."""


@dataclass(frozen=True)
class ReliabilityBin:
    low: float
    high: float
    forecasts: int
    predicted: float
    happened: float


@dataclass(frozen=True)
class SessionMetrics:
    agent: str
    session: str
    metrics: list[Metric]
    """All nine."""
    brier_score: float | None
    reliability: list[ReliabilityBin]
    ood_responses: dict[str, int] | None


@dataclass(frozen=True)
class SessionConsensus:
    """The means leave out turns with a single head, whose score is 1 by convention."""

    agent: str
    session: str
    turns: int
    single_head_turns: int
    malformed_turns: int
    score: float | None
    discipline: float | None
    governance: float | None
    private_slots: dict[str, int]
    """In how many turns each slot was private."""


def read_metrics(workspace: Workspace, sessions: Sequence[SessionKey]) -> list[SessionMetrics]:
    counted = _by_session(workspace.table(CORE_METRICS.table).read(sessions=sessions))
    binned = _by_session(workspace.table(CALIBRATION.table).read(sessions=sessions).sort("bin"))
    responses = _by_session(
        workspace.table(ADAPTATIONS.table).read(sessions=sessions, where=pl.col("ood_response").is_not_null())
    )
    restarts, found = restart_results(workspace, sessions), []
    for key in sessions:
        rows = {row["metric"]: row for row in counted[key].to_dicts()} if key in counted else {}
        rows[RESTART_LEARNING_DELTA] = _restart_delta(restarts.get(key))
        bins = binned.get(key, CALIBRATION.table.empty())
        metrics = [
            Metric(counts=counts, **rows.get(name, {"metric": name}))
            for name, counts in METRIC_MEANINGS.items()
        ]
        reliability = [
            ReliabilityBin(number / BINS, (number + 1) / BINS, n, predicted / n, happened / n)
            for number, n, predicted, happened in bins["bin", "forecasts", "predicted_sum", "happened"].rows()
        ]
        said = Counter(responses[key]["ood_response"] if key in responses else ())
        on_new_ground = {word: said[word] for word in OOD_RESPONSES} if said else None
        found.append(SessionMetrics(*key, metrics, brier_score(bins), reliability, on_new_ground))
    return found


def read_consensus(workspace: Workspace, sessions: Sequence[SessionKey]) -> list[SessionConsensus]:
    """For those of the sessions that have reflections."""
    columns = [name for name in CONSENSUS.table.columns if name != "envelope"]
    turns = _by_session(workspace.table(CONSENSUS.table).read(columns, sessions=sessions))
    return [_summed_up(key, turns[key]) for key in sessions if key in turns]


def consensus_turns(
    workspace: Workspace, sessions: Sequence[SessionKey], episode: str | None = None, turn: int | None = None
) -> list[dict[str, Any]]:
    """Rows of `consensus`, with each envelope as data."""
    wanted = [
        pl.col(name) == value for name, value in (("episode", episode), ("turn", turn)) if value is not None
    ]
    where = pl.all_horizontal(wanted) if wanted else None
    rows = workspace.table(CONSENSUS.table).read(sessions=sessions, where=where).sort(TURN_KEY)
    return [with_envelope(row) for row in rows.iter_rows(named=True)]


def _summed_up(key: SessionKey, turns: pl.DataFrame) -> SessionConsensus:
    stacked = turns.filter(~pl.col("single_head"))

    def mean(column: str) -> float | None:
        values = stacked[column].drop_nulls()
        return math.fsum(values) / len(values) if len(values) else None

    private = stacked["private_slots"].explode().drop_nulls().value_counts().sort("private_slots")
    return SessionConsensus(
        *key,
        turns=turns.height,
        single_head_turns=turns.filter("single_head").height,
        malformed_turns=turns.filter(pl.col("problems").list.len() > 0).height,
        score=mean("score"),
        discipline=mean("discipline"),
        governance=mean("governance"),
        private_slots=dict(private.iter_rows()),
    )


def _restart_delta(pair: ControlResult | None) -> dict[str, Any]:
    if pair is None or not pair.figures.get("actions"):
        return {"metric": RESTART_LEARNING_DELTA}
    return {
        "metric": RESTART_LEARNING_DELTA,
        "presence": "observed",
        "value": pair.figures["different"] / pair.figures["actions"],
        "numerator": pair.figures["different"],
        "denominator": pair.figures["actions"],
        "turns_counted": [{"episode": each.episode, "turn": each.turn} for each in pair.turns],
    }


def _by_session(rows: pl.DataFrame) -> dict[Any, pl.DataFrame]:
    return rows.partition_by(SESSION_KEY, as_dict=True, include_key=False)
