"""Seven ways in which an agent's loop goes wrong: one row for each episode and pathology that it shows.

Rows of a session that has not closed are `provisional`: a missing afterstate may be on its way.
"""

from dataclasses import dataclass
from typing import Any, Final

import polars as pl

from glassmind_platform.receipts.receipt import PPM
from glassmind_platform.rows import EPISODE_KEY, SESSION_KEY, TURN_KEY
from glassmind_platform.turns.settings import PLAIN_NAMES, Windows
from glassmind_platform.turns.streams import producers_of

OWNED_KINDS: Final = ("forecast", "decision", "action")
"""The kinds whose source decides or acts."""

PATHOLOGY_PACKET_COLUMNS: Final = [
    *TURN_KEY,
    *("conflicts", "runtime_accepted", "forecast_presence", "admission_presence", "afterstate_presence"),
]
PATHOLOGY_VERDICT_COLUMNS: Final = [
    *TURN_KEY,
    *("world_model_verdict", "goal_verdict", "step_key", "predicted_ppm", "outcome_index"),
]
PATHOLOGY_COLUMNS: Final[dict[str, Any]] = {
    **dict.fromkeys(EPISODE_KEY, pl.String),
    "pathology": pl.String,
    "plain_name": pl.String,
    "turns": pl.List(pl.Int64),
    "detail": pl.String,
    "provisional": pl.Boolean,
}
_LEAST_DOUBT_PPM: Final = 50_000
"""An outcome that was given more than 95% was not left to chance."""
_ESCAPES_BEYOND_BAD_LUCK: Final = 15
"""When a cycle should have ended this often, staying in it has a chance under e^-15."""


@dataclass(frozen=True)
class SessionRows:
    """The rows of some whole sessions."""

    sessions: pl.DataFrame
    episodes: pl.DataFrame
    packets: pl.DataFrame
    verdicts: pl.DataFrame
    adaptations: pl.DataFrame
    graph: pl.DataFrame
    sources: pl.DataFrame
    """The turn, `kind` and `source` of each receipt of the `OWNED_KINDS`."""


def diagnose(chart: SessionRows, windows: Windows) -> pl.DataFrame:
    verdicts = chart.verdicts.sort(TURN_KEY)
    signs = {
        "asystole": _asystole(chart),
        "tachycardia": _tachycardia(verdicts, chart.adaptations, windows),
        "arrhythmia": _arrhythmia(verdicts, windows),
        "fibrillation": _fibrillation(chart),
        "ectopic_beat": _ectopic_beats(chart.packets),
        "ischemia": _ischemia(chart.packets),
        "autoimmune_memory": chart.graph.with_columns(
            detail=pl.col("blocked_out_of_scope").list.first()
        ).drop_nulls("detail"),
    }
    found = pl.concat(
        rows.select(*TURN_KEY, "detail").with_columns(pathology=pl.lit(name)) for name, rows in signs.items()
    )
    return (
        found.sort(*TURN_KEY, "pathology", "detail")
        .group_by(*EPISODE_KEY, "pathology", maintain_order=True)
        .agg(pl.col("detail").first(), turns=pl.col("turn").drop_nulls().unique().sort())
        .join(chart.sessions.select(*SESSION_KEY, "closed"), on=SESSION_KEY, maintain_order="left")
        .with_columns(
            plain_name=pl.col("pathology").replace_strict(PLAIN_NAMES, return_dtype=pl.String),
            provisional=~pl.col("closed"),
        )
        .select(list(PATHOLOGY_COLUMNS))
    )


def _asystole(chart: SessionRows) -> pl.DataFrame:
    """An imported file need not say how its episodes ended, so it is not held to this."""
    recorded = chart.sessions.filter(~pl.col("imported"))
    stalled = chart.episodes.filter(ended_by="nothing").join(recorded, on=SESSION_KEY, how="semi")
    last_turns = chart.packets.join(stalled, on=EPISODE_KEY, how="semi").group_by(EPISODE_KEY)
    return stalled.join(last_turns.agg(pl.col("turn").max()), on=EPISODE_KEY, how="left").with_columns(
        detail=pl.lit("the episode ends with no score, and with neither abstain nor stop")
    )


def _tachycardia(verdicts: pl.DataFrame, adaptations: pl.DataFrame, windows: Windows) -> pl.DataFrame:
    """A forecast that holds, or a belief that changes, ends a streak. A turn that was not judged does not."""
    unmoved = adaptations.filter(belief_changed=False).select(*TURN_KEY, unmoved=True)
    judged = verdicts.clear() if unmoved.height < windows.contradictions_in_a_row else verdicts
    return (
        judged.filter(pl.col("world_model_verdict").is_in(["supported", "contradicted"]))
        .select(TURN_KEY)
        .join(unmoved, on=TURN_KEY, how="left", maintain_order="left")
        .with_columns(streak=pl.struct(*EPISODE_KEY, "unmoved").rle_id())
        .with_columns(length=pl.len().over("streak"))
        .filter(pl.col("unmoved") & (pl.col("length") >= windows.contradictions_in_a_row))
        .with_columns(
            detail=pl.format(
                "{} forecasts in a row are contradicted, with no change of belief on record", "length"
            )
        )
    )


def _fibrillation(chart: SessionRows) -> pl.DataFrame:
    """The owner of a kind is its declared producer, or else the first source of it in the episode."""
    named = producers_of(chart.sessions)
    voices = (
        chart.sources.select(*SESSION_KEY, "kind", "source")
        .unique()
        .join(named, on=[*SESSION_KEY, "kind"], how="left")
    )
    is_shared = (pl.len().over(*SESSION_KEY, "kind") > 1) | (pl.col("source") != pl.col("producer"))
    shared = voices.filter(is_shared)
    sources = chart.sources.clear() if shared.is_empty() else chart.sources
    first = pl.col("source").sort_by("turn", "source").first().over(*EPISODE_KEY, "kind")
    return (
        sources.join(shared, on=[*SESSION_KEY, "kind", "source"])
        .with_columns(owner=pl.coalesce("producer", first))
        .filter(pl.col("source") != pl.col("owner"))
        .with_columns(detail=pl.format('both "{}" and "{}" own the {}', "owner", "source", "kind"))
    )


def _ectopic_beats(packets: pl.DataFrame) -> pl.DataFrame:
    has = pl.col("conflicts").list.contains
    detail = (
        pl.when(has("admission_replayed"))
        .then(pl.lit("the action spends an admission that was spent before"))
        .when(has("unadmitted_action"))
        .then(pl.lit("the action does not cite the turn's admission"))
        .when(has("action_mismatch") & (pl.col("admission_presence") == "observed"))
        .then(pl.lit("the action is not the one that was admitted"))
    )
    return packets.filter(pl.col("conflicts").list.len() > 0).with_columns(detail=detail).drop_nulls("detail")


def _ischemia(packets: pl.DataFrame) -> pl.DataFrame:
    return packets.filter(
        "runtime_accepted", forecast_presence="observed", afterstate_presence="not_observed"
    ).with_columns(detail=pl.lit("an action was forecast and taken, and no afterstate came"))


def _arrhythmia(verdicts: pl.DataFrame, windows: Windows) -> pl.DataFrame:
    """The turns in which the same steps come round again, and the goal comes no nearer.

    An agent that says that it may slip, and then slips, is unlucky rather than stuck. Its own odds excuse
    a cycle until they say that it should have got out many times over. `verdicts` is sorted by turn.
    """
    key, goal = pl.col("step_key"), pl.col("goal_verdict")
    stated = pl.col("predicted_ppm").list.get(pl.col("outcome_index"), null_on_oob=True)
    turns = verdicts.with_columns(episode_number=pl.struct(EPISODE_KEY).rle_id())
    recurs = key.is_not_null() & (pl.len().over("episode_number", key) >= windows.cycle_repeats)
    turns = turns.filter(recurs).select(
        *TURN_KEY,
        "episode_number",
        key,
        gain=(goal == "progress").cast(pl.Int64) - (goal == "regress").cast(pl.Int64),
        doubt=pl.when(pl.col("world_model_verdict") != "contradicted").then(PPM - stated.cast(pl.Int64)),
    )
    longest = min(windows.longest_cycle, turns.height // windows.cycle_repeats)
    found = [_cycles_of(length, turns, windows.cycle_repeats) for length in range(1, max(longest, 1) + 1)]
    shortest = pl.concat(found).group_by(TURN_KEY).agg(pl.col("length").min())
    several = pl.format("the same {} steps come", "length")
    what = pl.when(pl.col("length") == 1).then(pl.lit("the same step comes")).otherwise(several)
    often = f" round {windows.cycle_repeats} times or more without progress"
    return shortest.with_columns(detail=what + often)


def _cycles_of(length: int, turns: pl.DataFrame, repeats: int) -> pl.DataFrame:
    def as_before(column: str, less: int = 0) -> pl.Expr:
        return pl.col(column).shift(length) == pl.col(column) - less

    echoes = (as_before("step_key") & as_before("episode_number") & as_before("turn", length)).fill_null(
        False
    )
    is_gamble = (pl.col("doubt").max() >= _LEAST_DOUBT_PPM).fill_null(False)
    runs = (
        turns.with_row_index("row")
        .with_columns(echoes=echoes)
        .with_columns(run=pl.struct("echoes", "episode_number").rle_id())
        .filter("echoes")
        .group_by("run")
        .agg(
            first=pl.col("row").min().cast(pl.Int64) - length,
            last=pl.col("row").max().cast(pl.Int64),
            is_long=pl.len() >= length * (repeats - 1),
            gain=pl.col("gain").head(length).sum(),
            is_unlucky=is_gamble & (pl.col("doubt").sum() < _ESCAPES_BEYOND_BAD_LUCK * PPM),
        )
        .filter(pl.col("is_long") & (pl.col("gain") <= 0) & ~pl.col("is_unlucky"))
    )
    rows = runs.select(row=pl.int_ranges("first", pl.col("last") + 1)).explode("row")["row"].drop_nulls()
    return turns.select(pl.col(TURN_KEY).gather(rows)).with_columns(length=pl.lit(length))
