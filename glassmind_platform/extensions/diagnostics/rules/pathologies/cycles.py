"""Arrhythmia: the same steps come round again, and the goal comes no nearer.

An agent that says that it may slip, and then slips, is unlucky rather than stuck. Its own odds excuse
a cycle until they say that it should have got out many times over.
"""

from typing import Final

import polars as pl

from glassmind_platform.receipts.receipt import PPM
from glassmind_platform.rows import EPISODE_KEY, TURN_KEY
from glassmind_platform.turns.settings import Windows

_LEAST_DOUBT_PPM: Final = 50_000
"""An outcome that was given more than 95% was not left to chance."""
_ESCAPES_BEYOND_BAD_LUCK: Final = 15
"""When a cycle should have ended this often, staying in it has a chance under e^-15."""


def turns_in_cycles(verdicts: pl.DataFrame, windows: Windows) -> pl.DataFrame:
    """`verdicts` is sorted by turn. Gives the turns' keys, and the length of the shortest cycle of each."""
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
    return pl.concat(found).group_by(TURN_KEY).agg(pl.col("length").min())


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
