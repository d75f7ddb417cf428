"""The views that lead from receipts to measurements."""

from collections.abc import Sequence
from typing import Final

import polars as pl

from glassmind_platform.claims.measurements import MEASUREMENT_COLUMNS, measure_sessions
from glassmind_platform.lake.parts import SessionKey, in_sessions
from glassmind_platform.lake.schema import RECEIPTS, TableSpec
from glassmind_platform.receipts.receipt import ABSTENTION
from glassmind_platform.rows import EPISODE_KEY, SESSION_KEY, TURN_KEY
from glassmind_platform.turns import adaptations, episodes, packets, sessions, verdicts
from glassmind_platform.turns import decision_graph as graph
from glassmind_platform.turns.bodies import with_texts
from glassmind_platform.turns.shares import SHARE_GRAPH_COLUMNS, join_reflections
from glassmind_platform.turns.streams import CHAIN_COLUMNS
from glassmind_platform.views.inputs import GrownInputs, Inputs, SessionView


def sessions_with(inputs: Inputs, kinds: Sequence[str]) -> list[SessionKey]:
    """Those that hold or promise one of these kinds. The others need not be read at all."""
    rows = inputs.read(SESSIONS.table, [*SESSION_KEY, "kinds", "producers"]).iter_rows()
    return [
        (agent, session)
        for agent, session, held, producers in rows
        if not {*held, *(each["kind"] for each in producers or ())}.isdisjoint(kinds)
    ]


def receipts_named(inputs: Inputs, ids: pl.Series, columns: Sequence[str]) -> pl.DataFrame:
    if ids.is_empty():
        return RECEIPTS.empty().select(columns)
    return inputs.read(RECEIPTS, columns, pl.col("receipt_sha256").is_in(ids.implode()))


def turns_for_shares(inputs: Inputs, packet_rows: pl.DataFrame) -> pl.DataFrame:
    graph_rows = inputs.read(DECISION_GRAPH.table, SHARE_GRAPH_COLUMNS)
    return join_reflections(packet_rows, graph_rows, inputs.read(ADAPTATIONS.table))


def _sessions(inputs: Inputs) -> pl.DataFrame:
    receipts = inputs.read(RECEIPTS, sessions.SESSION_INPUT_COLUMNS)
    # Ids and texts are slow to read, and a bound on `seq` lets most files of a long session be passed over.
    seq, is_boundary = pl.col("seq"), pl.col("kind").is_in(sessions.BOUNDARY_KINDS)
    places = receipts.filter(is_boundary)
    at_a_boundary = seq.is_in(places["seq"].unique().implode()) & is_boundary
    is_early = seq <= max(places.filter(kind="session_open")["seq"], default=0) + 1
    return sessions.describe_sessions(
        receipts,
        inputs.read(RECEIPTS, ["receipt_sha256", "canonical", *SESSION_KEY, "kind"], at_a_boundary),
        inputs.chains(CHAIN_COLUMNS, is_early),
        inputs.signatures(is_early),
    )


def _packets(inputs: Inputs) -> pl.DataFrame:
    return packets.join_packets(
        inputs.chains(packets.PACKET_INPUT_COLUMNS),
        inputs.read(SESSIONS.table),
        inputs.signatures(),
        inputs.config.trusted_gate_keys,
        inputs.first_turns(),
    )


def _verdicts(inputs: Inputs) -> pl.DataFrame:
    return verdicts.judge_packets(
        inputs.read(PACKETS.table, verdicts.VERDICT_INPUT_COLUMNS),
        inputs.receipts_of_kind(["forecast", "afterstate"]),
    )


def _decision_graph(inputs: Inputs) -> pl.DataFrame:
    deciding = sessions_with(inputs, graph.DECIDING_KINDS)
    if not deciding:
        return DECISION_GRAPH.table.empty()
    chosen, is_kind = in_sessions(deciding), pl.col("kind").is_in
    return graph.attribute_turns(
        inputs.read(PACKETS.table, graph.GRAPH_INPUT_COLUMNS, chosen),
        inputs.receipts_of_kind(graph.DECIDING_KINDS, [*TURN_KEY, "kind"]),
        inputs.read(RECEIPTS, ["receipt_sha256", "choice_sha256"], chosen & is_kind(["forecast", "action"])),
        inputs.read(SESSIONS.table, where=chosen),
    )


def _adaptations(inputs: Inputs) -> pl.DataFrame:
    unfamiliar = adaptations.unfamiliar_sessions(inputs.read(SESSIONS.table))
    surprised = inputs.read(VERDICTS.table, SESSION_KEY, adaptations.is_contradicted).unique().rows()
    if not unfamiliar and not surprised:
        return ADAPTATIONS.table.empty()
    chosen = in_sessions({*unfamiliar, *surprised})
    turns = adaptations.turns_of_interest(
        inputs.read(PACKETS.table, adaptations.ADAPTATION_PACKET_COLUMNS, chosen)
        .join(inputs.read(VERDICTS.table, adaptations.ADAPTATION_VERDICT_COLUMNS, chosen), on=TURN_KEY)
        .with_columns(is_unfamiliar=in_sessions(unfamiliar))
    )
    texts = receipts_named(inputs, adaptations.texts_needed(turns), ["receipt_sha256", "canonical"])
    return adaptations.describe_adaptations(with_texts(turns, texts, "forecast", "revision"))


def _episodes(inputs: Inputs) -> pl.DataFrame:
    judged = inputs.read(VERDICTS.table, episodes.VERDICT_SHARE_COLUMNS)
    return episodes.describe_episodes(
        inputs.chains(episodes.EPISODE_INPUT_COLUMNS),
        inputs.receipts_of_kind(["outcome"]),
        inputs.receipts_of_kind(["score"], ["at", "seq"]),
        inputs.receipts_of_kind(["episode_open"], EPISODE_KEY),
        turns_for_shares(
            inputs, inputs.read(PACKETS.table, episodes.PACKET_SHARE_COLUMNS).join(judged, on=TURN_KEY)
        ),
        inputs.read(SESSIONS.table),
        inputs.signatures(),
    )


def _grown_episodes(inputs: GrownInputs) -> pl.DataFrame | None:
    stored, is_grown = inputs.read_whole(EPISODES.table), inputs.scope.rows
    witnesses = [*episodes.witnesses_among(stored.filter(~is_grown)), *inputs.growth.revising]
    derived = _episodes(inputs.with_episodes(witnesses))
    return episodes.extend_episodes(stored, derived, is_grown, inputs.growth.order)


def _measurements(inputs: Inputs) -> pl.DataFrame:
    return measure_sessions(inputs.read(EPISODES.table), inputs.read(SESSIONS.table))


SESSIONS: Final[SessionView] = SessionView(
    TableSpec(
        "sessions",
        "One row for each session: which agent was tried on what, and whether its record is whole.",
        sessions.SESSION_COLUMNS,
    ),
    _sessions,
)
PACKETS: Final[SessionView] = SessionView(
    TableSpec(
        "packets",
        "One row for each turn: which of its receipts came, and whether they agree with each other.",
        packets.PACKET_COLUMNS,
    ),
    _packets,
    views=(SESSIONS,),
    settings=("trusted_gate_keys",),
    unit="turn",
)
VERDICTS: Final[SessionView] = SessionView(
    TableSpec(
        "verdicts",
        "One row for each turn: did the world do as forecast, and did that bring the goal nearer?",
        verdicts.VERDICT_COLUMNS,
    ),
    _verdicts,
    views=(PACKETS,),
    unit="turn",
)
DECISION_GRAPH: Final[SessionView] = SessionView(
    TableSpec(
        "decision_graph",
        "One row for each turn of a session with a planner or critic: the seven links from option to result.",
        graph.GRAPH_COLUMNS,
    ),
    _decision_graph,
    views=(SESSIONS, PACKETS),
    unit="turn",
)
ADAPTATIONS: Final[SessionView] = SessionView(
    TableSpec(
        "adaptations",
        "One row for each turn that was contradicted or out of distribution: what the agent did about it.",
        adaptations.ADAPTATION_COLUMNS,
    ),
    _adaptations,
    views=(SESSIONS, PACKETS, VERDICTS),
    unit="turn",
)
EPISODES: Final[SessionView] = SessionView(
    TableSpec(
        "episodes",
        "One row for each episode, sample or test: how it ended, and its value for each metric.",
        episodes.EPISODE_COLUMNS,
    ),
    _episodes,
    views=(SESSIONS, PACKETS, VERDICTS, DECISION_GRAPH, ADAPTATIONS),
    rules=(*episodes.TURN_SHARES, ABSTENTION),
    unit="episode",
    extend=_grown_episodes,
)
MEASUREMENTS: Final[SessionView] = SessionView(
    TableSpec(
        "measurements",
        "One row for each session and metric: the mean over its episodes, and how many had no value.",
        MEASUREMENT_COLUMNS,
    ),
    _measurements,
    views=(SESSIONS, EPISODES),
    reads_receipts=False,
)
