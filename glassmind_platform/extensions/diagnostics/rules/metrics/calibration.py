"""Do the things to which an agent gives 70% happen 70% of the time?

Each outcome in `predicted_outcomes_ppm` is one forecast of a yes-or-no event: that it is the first to
hold. Sums are taken in whole numbers, so they are the same in any order.
"""

import math
from typing import Any, Final

import polars as pl

from glassmind_platform.receipts.receipt import PPM
from glassmind_platform.rows import SESSION_KEY

BINS: Final = 10
CALIBRATION_INPUT_COLUMNS: Final = [*SESSION_KEY, "predicted_ppm", "outcome_index"]
CALIBRATION_COLUMNS: Final[dict[str, Any]] = {
    "agent": pl.String,
    "session": pl.String,
    "bin": pl.Int64,
    "forecasts": pl.Int64,
    "predicted_sum": pl.Float64,
    "happened": pl.Int64,
    "squared_error_sum": pl.Float64,
}


def calibrate(verdicts: pl.DataFrame) -> pl.DataFrame:
    """Bin 0 holds probabilities from 0 up to 0.1, and bin 9 those from 0.9 to 1. Empty bins have no row."""
    ppm, happened = pl.col("predicted_ppm").cast(pl.Int128), pl.col("place") == pl.col("outcome_index")
    error = ppm - happened.cast(pl.Int128) * PPM
    sums = (
        verdicts.drop_nulls("outcome_index")
        .with_columns(place=pl.int_ranges(pl.col("predicted_ppm").list.len()))
        .explode("predicted_ppm", "place")
        .group_by(*SESSION_KEY, bin=(pl.col("predicted_ppm") * BINS // PPM).clip(upper_bound=BINS - 1))
        .agg(forecasts=pl.len(), ppm=ppm.sum(), happened=happened.sum(), squared=(error * error).sum())
        .sort(*SESSION_KEY, "bin")
    )
    # Polars divides a long column by multiplying with the reciprocal, and a short one exactly.
    return sums.with_columns(
        predicted_sum=pl.Series([total / PPM for total in sums["ppm"]], dtype=pl.Float64),
        squared_error_sum=pl.Series([total / PPM**2 for total in sums["squared"]], dtype=pl.Float64),
    ).select(pl.col(name).cast(dtype) for name, dtype in CALIBRATION_COLUMNS.items())


def brier_score(bins: pl.DataFrame) -> float | None:
    """The mean squared error over some rows of the table: 0 is perfect, and always saying 50% gives 0.25."""
    forecasts = sum(bins["forecasts"])
    return math.fsum(bins["squared_error_sum"]) / int(forecasts) if forecasts else None
