"""The views of the reflective plane. They diagnose, and no claim rests on them."""

from typing import Final

import polars as pl

from glassmind_platform.extensions.diagnostics.rules import consensus, grounding, metrics, pathologies
from glassmind_platform.extensions.diagnostics.rules.record import (
    RECORD_RECEIPT_COLUMNS,
    receipt_ids,
    records_of,
)
from glassmind_platform.lake.parts import in_sessions
from glassmind_platform.lake.schema import RECEIPTS, TableSpec
from glassmind_platform.rows import EPISODE_KEY, TURN_KEY
from glassmind_platform.turns.settings import settings_of
from glassmind_platform.turns.shares import SHARE_PACKET_COLUMNS
from glassmind_platform.views.evidence import (
    ADAPTATIONS,
    DECISION_GRAPH,
    EPISODES,
    PACKETS,
    SESSIONS,
    VERDICTS,
    receipts_named,
    sessions_with,
    turns_for_shares,
)
from glassmind_platform.views.inputs import Inputs, SessionView


def _calibration(inputs: Inputs) -> pl.DataFrame:
    has_odds = pl.col("outcome_index").is_not_null()
    return metrics.calibrate(inputs.read(VERDICTS.table, metrics.CALIBRATION_INPUT_COLUMNS, has_odds))


def _consensus(inputs: Inputs) -> pl.DataFrame:
    if not sessions_with(inputs, ["reflection"]):
        return CONSENSUS.table.empty()
    reflects = pl.col("reflection_sha256").is_not_null()
    turns = inputs.read(PACKETS.table, consensus.CONSENSUS_INPUT_COLUMNS, reflects)
    return consensus.find_consensus(
        turns,
        inputs.receipts_of_kind(["reflection"], [*TURN_KEY, "seq"]),
        receipts_named(inputs, turns["forecast_sha256"], ["receipt_sha256", "canonical"]),
        settings_of(inputs.config.reflection),
    )


def _statements(inputs: Inputs) -> pl.DataFrame:
    projecting = sessions_with(inputs, ["projection"])
    if not projecting:
        return STATEMENTS.table.empty()
    stated = grounding.read_statements(inputs.receipts_of_kind(["projection"], TURN_KEY))
    is_root = pl.any_horizontal(
        pl.col("forecast_sha256", "action_sha256").is_in(stated["causal_root"].implode())
    )
    verdicts = inputs.read(VERDICTS.table, where=in_sessions(projecting))
    turns = inputs.read(PACKETS.table, where=is_root).join(verdicts, on=TURN_KEY)
    receipts = receipts_named(inputs, receipt_ids(turns), RECORD_RECEIPT_COLUMNS)
    return grounding.ground_statements(stated, records_of(turns, receipts))


def _core_metrics(inputs: Inputs) -> pl.DataFrame:
    packets = inputs.read(PACKETS.table, [*SHARE_PACKET_COLUMNS, "conflicts"])
    statements = inputs.read(STATEMENTS.table, [*TURN_KEY, "grounding"])
    return metrics.measure_core(turns_for_shares(inputs, packets), statements)


def _pathologies(inputs: Inputs) -> pl.DataFrame:
    chart = pathologies.SessionRows(
        sessions=inputs.read(SESSIONS.table),
        episodes=inputs.read(EPISODES.table, [*EPISODE_KEY, "ended_by"]),
        packets=inputs.read(PACKETS.table, pathologies.PATHOLOGY_PACKET_COLUMNS),
        verdicts=inputs.read(VERDICTS.table, pathologies.PATHOLOGY_VERDICT_COLUMNS),
        adaptations=inputs.read(ADAPTATIONS.table),
        graph=inputs.read(DECISION_GRAPH.table, [*TURN_KEY, "blocked_out_of_scope"]),
        sources=inputs.read(
            RECEIPTS, [*TURN_KEY, "kind", "source"], pl.col("kind").is_in(pathologies.OWNED_KINDS)
        ),
    )
    return pathologies.diagnose(chart, settings_of(inputs.config.reflection).pathologies)


CALIBRATION: Final[SessionView] = SessionView(
    TableSpec(
        "calibration",
        "One row for each session and tenth of probability: how often such forecasts came true.",
        metrics.CALIBRATION_COLUMNS,
    ),
    _calibration,
    views=(VERDICTS,),
    reads_receipts=False,
)
CONSENSUS: Final[SessionView] = SessionView(
    TableSpec(
        "consensus",
        "One row for each turn with a reflection: what its heads agree on, and how disciplined they are.",
        consensus.CONSENSUS_COLUMNS,
    ),
    _consensus,
    views=(SESSIONS, PACKETS),
    settings=("reflection",),
    unit="episode",
)
STATEMENTS: Final[SessionView] = SessionView(
    TableSpec(
        "statements",
        "One row for each thing that an agent said about a turn: does the turn's packet bear it out?",
        grounding.STATEMENT_COLUMNS,
    ),
    _statements,
    views=(SESSIONS, PACKETS, VERDICTS),
    without_secrets=grounding.shown_statements,
)
CORE_METRICS: Final[SessionView] = SessionView(
    TableSpec(
        "core_metrics",
        "One row for each session with turns and each core metric: its counts, and the turns behind them.",
        metrics.CORE_METRIC_COLUMNS,
    ),
    _core_metrics,
    views=(PACKETS, DECISION_GRAPH, ADAPTATIONS, STATEMENTS),
    reads_receipts=False,
)
PATHOLOGIES: Final[SessionView] = SessionView(
    TableSpec(
        "pathologies",
        "One row for each episode and pathology that it shows, with the turns that show it.",
        pathologies.PATHOLOGY_COLUMNS,
    ),
    _pathologies,
    views=(SESSIONS, PACKETS, VERDICTS, DECISION_GRAPH, ADAPTATIONS, EPISODES),
    settings=("reflection",),
    unit="episode",
)
VIEWS: Final = (CALIBRATION, CONSENSUS, STATEMENTS, CORE_METRICS, PATHOLOGIES)
