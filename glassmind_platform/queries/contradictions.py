"""The first forecasts that the world contradicted, with what was expected beside what was observed."""

from dataclasses import dataclass
from typing import Any, Final

import polars as pl

from glassmind_platform.lake.parts import SessionKey
from glassmind_platform.lake.schema import RECEIPTS
from glassmind_platform.receipts.canonical import load_canonical
from glassmind_platform.receipts.predicate_text import describe_observed, describe_predicate, describe_value
from glassmind_platform.rows import EPISODE_KEY, TURN_KEY
from glassmind_platform.views.evidence import EPISODES, PACKETS, VERDICTS
from glassmind_platform.workspace import Workspace

NOT_DISCLOSED: Final = "not disclosed"


@dataclass(frozen=True)
class Contradiction:
    session: str
    episode: str
    turn: int
    observation_integrity: str
    action: str
    expected: str
    observed: str
    forecast_sha256: str
    afterstate_sha256: str


def first_contradictions(workspace: Workspace, session: SessionKey, count: int) -> list[Contradiction]:
    is_contradicted = pl.col("world_model_verdict") == "contradicted"
    contradicted = workspace.table(VERDICTS.table).read(TURN_KEY, sessions=[session], where=is_contradicted)
    if contradicted.is_empty():
        return []
    order = workspace.table(EPISODES.table).read([*EPISODE_KEY, "position"], sessions=[session])
    first = contradicted.join(order, on=EPISODE_KEY).sort("position", "turn").head(count)
    in_episodes = pl.col("episode").is_in(first["episode"].implode())
    packet_columns = [*TURN_KEY, "observation_integrity", "forecast_sha256", "afterstate_sha256"]
    packets = workspace.table(PACKETS.table).read(packet_columns, sessions=[session], where=in_episodes)
    turns = first.join(packets, on=TURN_KEY, maintain_order="left")
    is_wanted = pl.col("receipt_sha256").is_in([*turns["forecast_sha256"], *turns["afterstate_sha256"]])
    texts = workspace.table(RECEIPTS).read(
        ["receipt_sha256", "canonical"], sessions=[session], where=in_episodes & is_wanted
    )
    bodies = {
        receipt_id: workspace.redactor.outbound.data(load_canonical(text)["body"])
        for receipt_id, text in texts.drop_nulls().iter_rows()
    }
    return [
        _contradiction(
            turn, bodies.get(turn["forecast_sha256"], {}), bodies.get(turn["afterstate_sha256"], {})
        )
        for turn in turns.iter_rows(named=True)
    ]


def expected_and_observed(forecast: dict[str, Any], afterstate: dict[str, Any]) -> tuple[str, str]:
    """From the bodies of a turn's receipts: what it forecast, and what stood where that looked."""
    effect, falsifier = forecast.get("expected_effect"), forecast.get("falsifier")
    expected = [describe_predicate(effect)] if effect is not None else []
    expected += [f"not ({describe_predicate(falsifier)})"] if falsifier is not None else []
    disclosed = (("before", forecast, "observation"), ("after", afterstate, "sealed_afterstate"))
    states = {name: body[field] for name, body, field in disclosed if field in body}
    observed = describe_observed({"all": [effect, falsifier]}, states) if "after" in states else NOT_DISCLOSED
    return " and ".join(expected), observed


def _contradiction(
    turn: dict[str, Any], forecast: dict[str, Any], afterstate: dict[str, Any]
) -> Contradiction:
    expected, observed = expected_and_observed(forecast, afterstate)
    return Contradiction(
        session=turn["session"],
        episode=turn["episode"],
        turn=turn["turn"],
        observation_integrity=turn["observation_integrity"],
        action=describe_value(forecast["selected_candidate"])
        if "selected_candidate" in forecast
        else NOT_DISCLOSED,
        expected=expected,
        observed=observed,
        forecast_sha256=turn["forecast_sha256"],
        afterstate_sha256=turn["afterstate_sha256"],
    )
