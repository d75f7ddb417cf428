"""One packet for each turn: which of its receipts came, and whether they agree with each other.

Whether the forecast was right plays no part here. A wrong forecast, fully recorded, is `complete`.
"""

from collections.abc import Collection, Mapping
from typing import Any, Final

import polars as pl

from glassmind_platform.receipts.links import FIELD_BITS, LINK_NAMES, OPTIONAL_FIELDS
from glassmind_platform.rows import EPISODE_KEY, SESSION_KEY, TURN_KEY
from glassmind_platform.turns.streams import (
    CHAIN_COLUMNS,
    check_chains,
    check_signatures,
    check_sources,
    evidence_streams,
    producers_of,
)

ALWAYS_EXPECTED: Final = ("forecast", "action", "afterstate")
TURN_KINDS: Final = (*ALWAYS_EXPECTED, "admission", "decision", "attestation", "revision", "reflection")
PACKET_KINDS: Final = (*TURN_KINDS, "session_open")
PRESENCES: Final = ("observed", "not_observed", "not_applicable")
INTEGRITIES: Final = ("complete", "partial", "not_observed", "inconsistent")

MAX_EXTRA_LOST_TURNS: Final = 1000
"""A session lists at most so many more lost turns than it has turns, or wild numbers would fill the disk."""

PACKET_INPUT_COLUMNS: Final = [*CHAIN_COLUMNS, "episode", "turn", *LINK_NAMES]
PACKET_COLUMNS: Final[dict[str, Any]] = {
    **dict.fromkeys(EPISODE_KEY, pl.String),
    "turn": pl.Int64,
    "observation_integrity": pl.String,
    "conflicts": pl.List(pl.String),
    "missing": pl.List(pl.String),
    "missing_producers": pl.List(pl.String),
    "assurance": pl.String,
    **{f"{name}_presence": pl.String for name in (*PACKET_KINDS, *OPTIONAL_FIELDS)},
    **{f"{kind}_sha256": pl.String for kind in TURN_KINDS},
    "program_decision": pl.String,
    "option_id": pl.String,
    "runtime_accepted": pl.Boolean,
    "action_altered": pl.Boolean,
}

_RECEIPT_FLAGS: Final = ("chain_broken", "wrong_source", "bad_signature", "admission_replayed")
_LINKS_BY_KIND: Final = {
    "forecast": ("choice_sha256", "optional_fields"),
    "action": (
        "cites_sha256",
        "choice_sha256",
        "nonce_sha256",
        "option_id",
        "runtime_accepted",
        "action_altered",
        "vouched",
    ),
    "afterstate": ("cites_sha256", "optional_fields", "vouched"),
    "admission": ("cites_sha256", "nonce_sha256", "vouched"),
    "decision": ("option_id",),
    "attestation": ("option_id",),
    "revision": ("cites_sha256", "optional_fields", "program_decision"),
    "reflection": (),
}


def join_packets(
    receipts: pl.DataFrame,
    sessions: pl.DataFrame,
    signatures: pl.DataFrame,
    trusted_keys: Collection[str],
    first_turns: Mapping[str, int],
) -> pl.DataFrame:
    """`first_turns` names the episodes whose earlier turns are left out, and so are not lost."""
    if receipts["turn"].null_count() == receipts.height:
        return pl.DataFrame(schema=PACKET_COLUMNS)
    chained = check_signatures(check_chains(evidence_streams(receipts)), signatures, trusted_keys)
    of_turns = _flag_replays(check_sources(chained.drop_nulls(["episode", "turn"]), sessions))
    turns = (
        _all_turns(receipts, first_turns)
        .lazy()
        .join(_session_facts(sessions).lazy(), on=SESSION_KEY, how="left")
    )
    for part in (_flags_by_turn(of_turns), *(_kind_by_turn(of_turns, kind) for kind in TURN_KINDS)):
        turns = turns.join(part.lazy(), on=TURN_KEY, how="left", maintain_order="left")
    return (
        turns.with_columns(
            *(_presence(kind).alias(f"{kind}_presence") for kind in PACKET_KINDS),
            conflicts=_where_true(_conflicts()),
        )
        .with_columns(
            *(_field_presence(field).alias(f"{field}_presence") for field in OPTIONAL_FIELDS),
            *(_of(kind, "receipt_sha256").alias(f"{kind}_sha256") for kind in TURN_KINDS),
            missing=_where_true({kind: _is_missing(kind) for kind in PACKET_KINDS}),
            missing_producers=_missing_producers(),
            program_decision=_of("revision", "program_decision"),
            option_id=_of("action", "option_id"),
            runtime_accepted=_of("action", "runtime_accepted"),
            action_altered=_of("action", "action_altered"),
        )
        .with_columns(observation_integrity=_integrity(), assurance=_assurance())
        .select(list(PACKET_COLUMNS))
        .collect()
    )


def _conflicts() -> dict[str, pl.Expr]:
    """Each code with its condition. A null link is no conflict: only what is present is compared."""
    action_nonce = _of("action", "nonce_sha256")
    flagged = {flag: pl.col(flag) for flag in _RECEIPT_FLAGS}
    return flagged | {
        "forecast_mutated": (_count("forecast") > 1) | _cites_another("action", "forecast"),
        "forecast_unbound": _one_each("forecast", "action") & _of("action", "cites_sha256").is_null(),
        "action_mismatch": _differ("forecast", "action", "choice_sha256"),
        "duplicate_step": (_count("action") > 1) | (_count("afterstate") > 1) | (_count("revision") > 1),
        "lineage_mismatch": _cites_another("afterstate", "action")
        | _cites_another("revision", "afterstate")
        | _cites_another("admission", "forecast"),
        "unadmitted_action": _producer("admission").is_not_null()
        & (
            ((_count("action") == 1) & action_nonce.is_null())
            | _differ("admission", "action", "nonce_sha256")
        ),
        "option_mismatch": _differ("decision", "attestation", "option_id")
        | _differ("decision", "action", "option_id")
        | _differ("attestation", "action", "option_id"),
        "chain_broken": pl.col("chain_broken") | pl.col("opening.chain_broken"),
        "bad_signature": pl.col("bad_signature") | pl.col("opening.bad_signature"),
    }


def _presence(kind: str) -> pl.Expr:
    if kind == "session_open":
        return pl.when("opened").then(pl.lit("observed")).otherwise(pl.lit("not_observed"))
    chose_not_to_act = ~_came("action") & _of("revision", "program_decision").is_in(["abstain", "stop"])
    excused = chose_not_to_act
    if kind == "afterstate":
        excused |= ~_of("action", "runtime_accepted")
    if kind not in ALWAYS_EXPECTED:
        excused |= _producer(kind).is_null()
    return _presence_word(_came(kind), excused)


def _field_presence(field: str) -> pl.Expr:
    kind = OPTIONAL_FIELDS[field]
    is_there = (_of(kind, "optional_fields") & FIELD_BITS[field]) != 0
    return _presence_word(is_there, pl.col(f"{kind}_presence") == "not_applicable")


def _presence_word(observed: pl.Expr, excused: pl.Expr) -> pl.Expr:
    absent = pl.when(excused).then(pl.lit("not_applicable")).otherwise(pl.lit("not_observed"))
    return pl.when(observed).then(pl.lit("observed")).otherwise(absent)


def _integrity() -> pl.Expr:
    return (
        pl.when(pl.col("conflicts").list.len() > 0)
        .then(pl.lit("inconsistent"))
        .when(~pl.any_horizontal(_came(kind) for kind in TURN_KINDS))
        .then(pl.lit("not_observed"))
        .when(pl.col("missing").list.len() > 0)
        .then(pl.lit("partial"))
        .otherwise(pl.lit("complete"))
    )


def _assurance() -> pl.Expr:
    admitted = (
        (pl.col("conflicts").list.len() == 0)
        & _one_each("forecast", "admission")
        & _of("admission", "vouched")
        & (_of("action", "nonce_sha256") == _of("admission", "nonce_sha256"))
    )
    return (
        pl.when("imported")
        .then(pl.lit("imported"))
        .when(admitted & _of("action", "vouched") & _of("afterstate", "vouched"))
        .then(pl.lit("enforced"))
        .when(admitted)
        .then(pl.lit("countersigned"))
        .otherwise(pl.lit("self_reported"))
    )


def _missing_producers() -> pl.Expr:
    """The producer of each kind in `missing`, in the same order."""
    producers = (
        pl.when(_is_missing(kind)).then(_producer(kind).fill_null("undeclared"))
        for kind in sorted(PACKET_KINDS)
    )
    return pl.concat_list(producers).list.drop_nulls()


def _where_true(conditions: dict[str, pl.Expr]) -> pl.Expr:
    names = (pl.when(conditions[name]).then(pl.lit(name)) for name in sorted(conditions))
    return pl.concat_list(names).list.drop_nulls()


def _of(kind: str, column: str) -> pl.Expr:
    return pl.col(f"{kind}.{column}")


def _count(kind: str) -> pl.Expr:
    return _of(kind, "count").fill_null(0)


def _came(kind: str) -> pl.Expr:
    return _count(kind) > 0


def _is_missing(kind: str) -> pl.Expr:
    return pl.col(f"{kind}_presence") == "not_observed"


def _producer(kind: str) -> pl.Expr:
    return _of(kind, "producer")


def _one_each(first: str, second: str) -> pl.Expr:
    return (_count(first) == 1) & (_count(second) == 1)


def _cites_another(citing: str, cited: str) -> pl.Expr:
    return _one_each(citing, cited) & (_of(citing, "cites_sha256") != _of(cited, "receipt_sha256"))


def _differ(first: str, second: str, column: str) -> pl.Expr:
    return _one_each(first, second) & (_of(first, column) != _of(second, column))


def _all_turns(receipts: pl.DataFrame, first_turns: Mapping[str, int]) -> pl.DataFrame:
    """The turns that some receipt speaks of, and those that the turn numbers show to be lost."""
    spoken_of = (
        receipts.filter(pl.col("kind") != "dream").select(TURN_KEY).drop_nulls().unique().sort(TURN_KEY)
    )
    same_episode = pl.all_horizontal(pl.col(name) == pl.col(name).shift(1) for name in TURN_KEY[:-1])
    first = (
        pl.col("episode").replace_strict(first_turns, default=0, return_dtype=pl.Int64) if first_turns else 0
    )
    first_lost = pl.when(same_episode).then(pl.col("turn").shift(1) + 1).otherwise(first)
    gaps = spoken_of.with_columns(first_lost=first_lost, width=pl.col("turn") - first_lost)
    if not gaps["width"].max():
        return spoken_of
    allowed = pl.len().over(SESSION_KEY).cast(pl.Int64) + MAX_EXTRA_LOST_TURNS
    width = pl.min_horizontal("width", "allowed")
    room = (pl.col("allowed") - (width.cum_sum() - width).over(SESSION_KEY)).clip(lower_bound=0)
    listed = gaps.with_columns(allowed=allowed).with_columns(width=pl.min_horizontal(width, room))
    numbers = pl.int_ranges("first_lost", pl.col("first_lost") + pl.col("width"))
    lost = listed.filter(pl.col("width") > 0).select(*TURN_KEY[:-1], turn=numbers).explode("turn")
    return pl.concat([spoken_of, lost]).sort(TURN_KEY)


def _session_facts(sessions: pl.DataFrame) -> pl.DataFrame:
    is_tainted_by = pl.col("opening_conflicts").list.contains
    facts = sessions.select(
        *SESSION_KEY,
        "opened",
        "imported",
        *(is_tainted_by(code).alias(f"opening.{code}") for code in ("chain_broken", "bad_signature")),
    )
    named = (
        producers_of(sessions)
        .group_by(SESSION_KEY)
        .agg(pl.col("producer").filter(kind=kind).first().alias(f"{kind}.producer") for kind in PACKET_KINDS)
    )
    return facts.join(named, on=SESSION_KEY, how="left")


def _flag_replays(receipts: pl.DataFrame) -> pl.DataFrame:
    spends = (pl.col("kind") == "action") & pl.col("nonce_sha256").is_not_null()
    first_spent = pl.col("seq").min().over(*SESSION_KEY, "nonce_sha256")
    replays = receipts.filter(spends).filter(pl.col("seq") > first_spent)["receipt_sha256"]
    return receipts.with_columns(admission_replayed=pl.col("receipt_sha256").is_in(replays.implode()))


def _flags_by_turn(receipts: pl.DataFrame) -> pl.DataFrame:
    flagged = receipts.filter(pl.any_horizontal(_RECEIPT_FLAGS))
    return flagged.group_by(TURN_KEY).agg(pl.col(_RECEIPT_FLAGS).any())


def _kind_by_turn(receipts: pl.DataFrame, kind: str) -> pl.DataFrame:
    """A turn's receipt of one kind, and how many it has. Of several, the lowest id stands for them."""
    columns = ["receipt_sha256", *_LINKS_BY_KIND[kind]]
    of_kind = (
        receipts.select(*TURN_KEY, "kind", *columns)
        .filter(kind=kind)
        .with_columns(count=pl.len().over(TURN_KEY))
    )
    if (of_kind["count"] > 1).any():
        of_kind = of_kind.sort("receipt_sha256").unique(TURN_KEY, keep="first")
    return of_kind.select(*TURN_KEY, pl.col(*columns, "count").name.prefix(f"{kind}."))
