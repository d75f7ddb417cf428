"""One row for each session: what it is about, and whether its record is whole."""

from typing import Any, Final

import polars as pl

from glassmind_platform.receipts.canonical import canonical_json, digest, load_canonical
from glassmind_platform.receipts.receipt import IMPORT_SOURCE_PREFIX
from glassmind_platform.rows import SESSION_KEY, TIME
from glassmind_platform.turns.streams import (
    FROM_OUTSIDE,
    STREAM_KEY,
    check_chains,
    check_signatures,
    evidence_streams,
    producers_of,
)

SESSION_INPUT_COLUMNS: Final = [*STREAM_KEY, "seq", "kind", "at"]
BOUNDARY_KINDS: Final = ("session_open", "session_close")

_OPENING_COLUMNS: Final[dict[str, Any]] = {
    **dict.fromkeys(SESSION_KEY, pl.String),
    "suite": pl.String,
    "profile": pl.String,
    "profile_sha256": pl.String,
    "suite_definition": pl.String,
    "verifier": pl.String,
    "verifier_sha256": pl.String,
    "eval_digest": pl.String,
    "producers": pl.List(pl.Struct({"kind": pl.String, "source": pl.String})),
    "tags": pl.String,
    "conditions": pl.String,
    "modes": pl.String,
}
SESSION_COLUMNS: Final[dict[str, Any]] = _OPENING_COLUMNS | {
    "state": pl.String,
    "opened": pl.Boolean,
    "closed": pl.Boolean,
    "gapped": pl.Boolean,
    "partial": pl.Boolean,
    "imported": pl.Boolean,
    "opening_conflicts": pl.List(pl.String),
    "receipts": pl.Int64,
    "lost_receipts": pl.Int64,
    "kinds": pl.List(pl.String),
    "started_at": TIME,
    "ended_at": TIME,
}


def describe_sessions(
    receipts: pl.DataFrame, boundaries: pl.DataFrame, beginnings: pl.DataFrame, signatures: pl.DataFrame
) -> pl.DataFrame:
    """`boundaries` holds the opening and closing receipts, with their `canonical` text.

    `beginnings` holds the links of the receipts up to the one after each opening.
    """
    chained = check_signatures(check_chains(beginnings), signatures)
    readable = boundaries.drop_nulls("canonical").sort("receipt_sha256")
    all_openings = _read_openings(readable.filter(kind="session_open"))
    openings = all_openings.unique(SESSION_KEY, keep="first")
    totals = receipts.group_by(SESSION_KEY).agg(receipts=pl.len(), kinds=pl.col("kind").unique().sort())
    sessions = totals
    for part in (
        openings,
        _stream_health(evidence_streams(receipts), openings),
        _opening_conflicts(chained, all_openings),
        _cut_short(readable.filter(kind="session_close")),
    ):
        sessions = sessions.join(part, on=SESSION_KEY, how="left")
    sessions = sessions.with_columns(
        pl.col("closed", "partial", "imported").fill_null(False),
        pl.col("lost_receipts").fill_null(0),
        pl.col("opening_conflicts").fill_null([]),
        opened=pl.col("suite").is_not_null(),
    ).with_columns(gapped=pl.col("lost_receipts") > 0)
    state = (
        pl.when(~pl.col("opened"))
        .then(pl.lit("unopened"))
        .when("gapped")
        .then(pl.lit("gapped"))
        .when(~pl.col("closed"))
        .then(pl.lit("unclosed"))
        .otherwise(pl.lit("whole"))
    )
    return sessions.with_columns(state=state).select(list(SESSION_COLUMNS)).cast(pl.Schema(SESSION_COLUMNS))


def tags_as_object(tags: dict[str, Any] | list[str] | None) -> dict[str, Any]:
    """A list of labels is short for an object in which each is true."""
    return dict.fromkeys(tags, True) if isinstance(tags, list) else tags or {}


def _read_openings(openings: pl.DataFrame) -> pl.DataFrame:
    rows = []
    for agent, session, canonical in openings.select(*SESSION_KEY, "canonical").iter_rows():
        body = load_canonical(canonical)["body"]
        profile, suite, verifier = body["profile"], body["suite"], body.get("verifier")
        rows.append(
            {
                "agent": agent,
                "session": session,
                "suite": suite["name"],
                "profile": canonical_json(profile).decode(),
                "profile_sha256": digest(profile),
                "suite_definition": _json_text(suite),
                "verifier": _json_text(verifier),
                "verifier_sha256": None if verifier is None else digest(verifier),
                "eval_digest": digest({"suite": suite, "verifier": verifier}),
                "producers": [{"kind": kind, "source": name} for kind, name in body["producers"].items()],
                "tags": _json_text(tags_as_object(body.get("tags")) or None),
                "conditions": _json_text(body.get("conditions")),
                "modes": _json_text(body.get("modes")),
            }
        )
    return pl.DataFrame(rows, schema=_OPENING_COLUMNS)


def _json_text(value: Any) -> str | None:
    return None if value is None else canonical_json(value).decode()


def _stream_health(receipts: pl.DataFrame, openings: pl.DataFrame) -> pl.DataFrame:
    seq, time = pl.col("seq"), pl.col("at").filter(~pl.col("kind").is_in(FROM_OUTSIDE))
    streams = receipts.group_by(STREAM_KEY).agg(
        closed=((pl.col("kind") == "session_close") & (seq == seq.max())).any(),
        lost_receipts=seq.max() + 1 - seq.n_unique(),
        started_at=time.min(),
        ended_at=time.max(),
    )
    # A named producer that has not spoken at all may still be on its way, so the session stays open.
    awaited = producers_of(openings).filter(~pl.col("kind").is_in(FROM_OUTSIDE))
    silent = awaited.select(*SESSION_KEY, source="producer", closed=False).join(
        streams, on=STREAM_KEY, how="anti"
    )
    return (
        pl.concat([streams, silent], how="diagonal")
        .group_by(SESSION_KEY)
        .agg(
            pl.col("closed").all(),
            pl.col("lost_receipts").clip(upper_bound=10**12).sum(),
            pl.col("started_at").min(),
            pl.col("ended_at").max(),
            imported=pl.col("source").str.starts_with(IMPORT_SOURCE_PREFIX).any(),
        )
    )


def _opening_conflicts(chained: pl.DataFrame, all_openings: pl.DataFrame) -> pl.DataFrame:
    """What taints every packet: a broken or badly signed opening, or two that tell different stories."""
    marks = chained.filter(kind="session_open").select(*SESSION_KEY, "bad_signature", "chain_broken")
    stories = pl.struct("profile_sha256", "eval_digest", "producers").n_unique()
    rivals = all_openings.group_by(SESSION_KEY).agg(bad_signature=False, chain_broken=stories > 1)
    flags = pl.concat([marks, rivals]).group_by(SESSION_KEY).agg(pl.all().any())
    codes = [pl.when(code).then(pl.lit(code)) for code in ("bad_signature", "chain_broken")]
    return flags.select(*SESSION_KEY, opening_conflicts=pl.concat_list(codes).list.drop_nulls())


def _cut_short(closings: pl.DataFrame) -> pl.DataFrame:
    says_partial = pl.col("canonical").str.json_path_match("$.body.partial") == "true"
    return closings.group_by(SESSION_KEY).agg(partial=says_partial.any())
