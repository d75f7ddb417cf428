"""The hash chains: which receipts are broken, which follow a gap, and which a trusted key covers."""

from collections.abc import Collection
from typing import Final

import polars as pl

from glassmind_platform.rows import SESSION_KEY

STREAM_KEY: Final = [*SESSION_KEY, "source"]

IMAGINED_OR_COPIED: Final = ("dream", "projection")
"""Kinds that are never evidence."""
FROM_OUTSIDE: Final = (*IMAGINED_OR_COPIED, "score")
"""Kinds that are no part of what happened in a session, and so neither date it nor keep it open."""

SIGNATURES_SCHEMA: Final = {"receipt_sha256": pl.String, "sig_key": pl.String, "sig_valid": pl.Boolean}
CHAIN_COLUMNS: Final = [*STREAM_KEY, "receipt_sha256", "seq", "prev", "kind"]


def evidence_streams(receipts: pl.DataFrame) -> pl.DataFrame:
    """Leave out the streams of onlookers, who only dream, project or score, and so can spoil nothing."""
    is_outside = pl.col("kind").is_in(FROM_OUTSIDE)
    if not receipts.select(is_outside.any()).item():
        return receipts
    only_looks_on = is_outside.any() & (is_outside | (pl.col("kind") == "session_close")).all()
    return receipts.filter(~only_looks_on.over(STREAM_KEY))


def check_chains(receipts: pl.DataFrame) -> pl.DataFrame:
    """Order by `seq` within each stream, and add `stream`, `chain_broken`, `lost_before` and `linked`.

    A receipt is broken when it shares its `seq`, or its successor names another. A lost successor
    says nothing: absence is not conflict.
    """
    seq, receipt_id = pl.col("seq"), pl.col("receipt_sha256")
    chained = _by_stream(receipts)

    def same_stream(offset: int) -> pl.Expr:
        return pl.col("stream").shift(-offset) == pl.col("stream")

    def neighbour(offset: int, seq_distance: int) -> pl.Expr:
        return (same_stream(offset) & (seq.shift(-offset) == seq + seq_distance)).fill_null(False)

    chained = chained.with_columns(
        shares_seq=neighbour(-1, 0) | neighbour(1, 0),
        disowned=neighbour(1, 1) & (pl.col("prev").shift(-1) != receipt_id),
        lost_before=seq - pl.when(same_stream(-1)).then(seq.shift(1) + 1).otherwise(0),
        linked=neighbour(-1, -1) & (pl.col("prev") == receipt_id.shift(1)),
    )
    if chained["shares_seq"].any():
        # Among receipts that share a `seq` the sort order is arbitrary, so neighbours do not decide.
        named = chained.select("stream", seq - 1, receipt_sha256="prev").unique()
        is_named = pl.struct("stream", "seq", "receipt_sha256").is_in(named.to_struct().implode())
        chained = chained.with_columns(
            disowned=neighbour(1, 1) & ~is_named,
            lost_before=pl.col("lost_before").max().over("stream", "seq"),
            linked=pl.col("linked")
            & ~pl.col("shares_seq")
            & ~pl.col("shares_seq").shift(1, fill_value=False),
        )
    broken = pl.col("shares_seq") | pl.col("disowned")
    return chained.with_columns(chain_broken=broken).drop("shares_seq", "disowned")


def _by_stream(receipts: pl.DataFrame) -> pl.DataFrame:
    """Receipts mostly come stream by stream and in order, and then need no sorting."""
    changes = pl.any_horizontal(pl.col(name).ne_missing(pl.col(name).shift(1)) for name in STREAM_KEY)
    starts, steps_back = receipts.select(changes).to_series(), receipts["seq"].diff() < 0
    if (steps_back & ~starts).any() or receipts.select(STREAM_KEY).filter(starts).is_duplicated().any():
        # Sorting by names is slow, so only the first row of each run is, and the rest by its rank.
        ranks = receipts.select(STREAM_KEY).filter(starts).select(pl.struct(STREAM_KEY).rank("dense"))
        receipts = receipts.sort(pl.lit(ranks.to_series().gather(starts.cum_sum() - 1)), "seq")
        starts = receipts.select(changes).to_series()
    return receipts.with_columns(stream=starts.cum_sum())


def check_signatures(
    chained: pl.DataFrame, signatures: pl.DataFrame, trusted_keys: Collection[str] = ()
) -> pl.DataFrame:
    """Add `bad_signature`, and `vouched` where a trusted key signed the receipt or a later linked one."""
    if signatures.is_empty():
        return chained.with_columns(bad_signature=False, vouched=False)
    trusted = signatures.filter(pl.col("sig_valid") & pl.col("sig_key").is_in(list(trusted_keys)))
    invalid = signatures.filter(~pl.col("sig_valid"))
    is_signed = pl.col("receipt_sha256").is_in(trusted["receipt_sha256"].implode())
    return chained.with_columns(run=(~pl.col("linked")).cum_sum(), signed=is_signed).select(
        *chained.columns,
        bad_signature=pl.col("receipt_sha256").is_in(invalid["receipt_sha256"].implode()),
        vouched=pl.col("signed").cum_max(reverse=True).over("run"),
    )


def check_sources(receipts: pl.DataFrame, sessions: pl.DataFrame) -> pl.DataFrame:
    """Add `wrong_source` where the session names another producer for the receipt's kind."""
    named = receipts.join(
        producers_of(sessions), on=[*SESSION_KEY, "kind"], how="left", maintain_order="left"
    )
    wrong = (pl.col("source") != pl.col("producer")).fill_null(False)
    return named.with_columns(wrong_source=wrong).drop("producer")


def producers_of(sessions: pl.DataFrame) -> pl.DataFrame:
    """One row for each kind that a session names a producer for."""
    rows = sessions.select(*SESSION_KEY, "producers").explode("producers").drop_nulls("producers")
    return rows.unnest("producers").rename({"source": "producer"})
