"""Reading an episode's dreams beside what happened, to show them. Nothing is derived from this."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

import polars as pl

from glassmind_platform.lake.parts import SessionKey
from glassmind_platform.lake.schema import RECEIPTS
from glassmind_platform.rows import SESSION_KEY, TURN_KEY
from glassmind_platform.turns.bodies import Body, body_of
from glassmind_platform.views.evidence import EPISODES, PACKETS, VERDICTS
from glassmind_platform.workspace import Workspace

_TURNS_BEFORE_THE_SURPRISE: Final = 3


@dataclass(frozen=True)
class DreamedTurn:
    number: int
    dream: Body | None
    """The last of the turn's dreams."""
    forecast: Body
    afterstate: Body
    """Empty where it is missing or erased, or its packet is inconsistent."""
    verdict: str


@dataclass(frozen=True)
class DreamedEpisode:
    agent: str
    session: str
    episode: str
    length: int
    turns: list[DreamedTurn]


def surprised_sessions(workspace: Workspace, sessions: Sequence[SessionKey]) -> set[SessionKey]:
    """Those with a turn that was dreamed, and whose forecast was contradicted."""
    is_wrong, is_dream = pl.col("world_model_verdict") == "contradicted", pl.col("kind") == "dream"
    wrong = workspace.table(VERDICTS.table).read(TURN_KEY, sessions=sessions, where=is_wrong)
    if wrong.is_empty():
        return set()
    dreams = workspace.table(RECEIPTS).read(
        TURN_KEY, sessions=wrong.select(SESSION_KEY).unique().rows(), where=is_dream
    )
    return set(wrong.join(dreams, on=TURN_KEY, how="semi").select(SESSION_KEY).rows())


def read_dreamed_episode(workspace: Workspace, key: SessionKey, most_turns: int) -> DreamedEpisode | None:
    """The turns around the first dream whose forecast was contradicted, or else from the first dream."""
    only, place, receipts = [key], ["episode", "turn"], workspace.table(RECEIPTS)
    is_dream = pl.col("kind") == "dream"
    dreams = receipts.read([*place, "seq", "receipt_sha256"], sessions=only, where=is_dream)
    turns = (
        workspace.table(VERDICTS.table)
        .read([*place, "world_model_verdict"], sessions=only)
        .join(workspace.table(EPISODES.table).read(["episode", "position"], sessions=only), on="episode")
        .join(dreams.sort("seq", "receipt_sha256").unique(place, keep="last"), on=place, how="left")
    )
    is_wrong = pl.col("world_model_verdict") == "contradicted"
    dreamed = turns.drop_nulls("receipt_sha256").sort(~is_wrong, "position", "turn")
    if dreamed.is_empty():
        return None
    episode, focus, was_wrong = dreamed.select(*place, is_wrong).row(0)
    of_episode = turns.filter(episode=episode).sort("turn")
    packets = workspace.table(PACKETS.table).read(
        ["turn", "forecast_sha256", "afterstate_sha256"],
        sessions=only,
        where=(pl.col("episode") == episode) & (pl.col("observation_integrity") != "inconsistent"),
    )
    shown = (
        of_episode.filter(pl.col("turn") >= focus - _TURNS_BEFORE_THE_SURPRISE * was_wrong)
        .head(most_turns)
        .join(packets, on="turn", how="left", maintain_order="left")
        .select("turn", "receipt_sha256", "forecast_sha256", "afterstate_sha256", "world_model_verdict")
    )
    is_wanted = pl.col("receipt_sha256").is_in([each for row in shown.rows() for each in row[1:4] if each])
    texts = receipts.read(["receipt_sha256", "canonical"], sessions=only, where=is_wanted)
    bodies = {
        receipt_id: workspace.redactor.outbound.data(body_of(text)) for receipt_id, text in texts.iter_rows()
    }
    return DreamedEpisode(
        *key,
        episode,
        of_episode.height,
        [
            DreamedTurn(
                number, bodies.get(dream), bodies.get(forecast) or {}, bodies.get(after) or {}, verdict
            )
            for number, dream, forecast, after, verdict in shown.iter_rows()
        ],
    )
