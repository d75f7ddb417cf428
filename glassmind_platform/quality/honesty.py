"""The platform's own honesty. When one of these fails, nothing is judged and no snapshot is taken."""

import hashlib
from functools import partial
from typing import Final

import msgspec
import polars as pl

from glassmind_platform.claims.statements import CLAIM_PREDICATE_TYPE
from glassmind_platform.lake.schema import RECEIPTS
from glassmind_platform.proof import dsse
from glassmind_platform.quality.reading import count_written, written
from glassmind_platform.quality.suite import Check, Subject, distinct, equal, never_null, one_of
from glassmind_platform.receipts.canonical import digest
from glassmind_platform.receipts.signing import SignatureError
from glassmind_platform.rows import SESSION_KEY, TURN_KEY
from glassmind_platform.runs import Run
from glassmind_platform.turns.packets import INTEGRITIES, PACKET_COLUMNS, PACKET_KINDS, PRESENCES, TURN_KINDS
from glassmind_platform.views.decisions import CAPABILITY_CLAIMS, SELFMODEL_RECORDS
from glassmind_platform.views.evidence import MEASUREMENTS, PACKETS, SESSIONS, VERDICTS

_REBUILD: Final = "Run `glassmind rebuild`. If that does not help, this is a fault in Glass Mind."
_PRESENCE_COLUMNS: Final = [name for name in PACKET_COLUMNS if name.endswith("_presence")]
_blocking = partial(Check, blocking=True, remedy=_REBUILD)


def _lines(run: Run) -> Subject:
    intake = run.intake
    if intake is None or not intake.lines:
        return Subject(pl.DataFrame(), 0)
    in_these_batches = pl.col("batch").is_in(intake.batches)
    stored = (
        run.workspace.table(RECEIPTS).read(["batch"], sessions=intake.sessions, where=in_these_batches).height
    )
    counts = {"taken": stored, "repeated": intake.repeated, "refused": intake.refused_lines}
    unaccounted = intake.lines - sum(counts.values())
    return Subject(pl.DataFrame([counts | {"lines_read": intake.lines, "unaccounted": unaccounted}]), 1)


def _session_receipts(run: Run) -> Subject:
    known = run.workspace.state.sessions
    frames = (
        frame.with_columns(
            admitted=pl.Series(
                [known[key].receipts for key in frame[SESSION_KEY].iter_rows()], dtype=pl.Int64
            )
        ).with_columns(lacking=pl.col("admitted") - pl.col("receipts"))
        for frame in written(run, SESSIONS.table, [*SESSION_KEY, "receipts"])
    )
    return Subject(distinct(frames, SESSION_KEY), len(run.sessions_to_check()))


def _packet_shapes(run: Run) -> pl.DataFrame:
    """The distinct packets, with each id reduced to whether it is there."""
    if "packet_shapes" not in run.read_once:
        ids = [f"{kind}_sha256" for kind in TURN_KINDS]
        lists = ["conflicts", "missing", "missing_producers"]
        columns = [*TURN_KEY, "observation_integrity", *lists, *_PRESENCE_COLUMNS, *ids]
        frames = (
            frame.with_columns(pl.col(ids).is_not_null()) for frame in written(run, PACKETS.table, columns)
        )
        run.read_once["packet_shapes"] = distinct(frames, TURN_KEY)
    return run.read_once["packet_shapes"]


def _packets_by(run: Run, cases: dict[str, dict[str, pl.Expr]]) -> Subject:
    """For each packet, one row for each case: a column or a kind, with what is asked of it."""
    shapes = _packet_shapes(run)
    frames = (
        []
        if shapes.is_empty()
        else [
            shapes.select(*TURN_KEY, "rows", about=pl.lit(name), **columns) for name, columns in cases.items()
        ]
    )
    return Subject(distinct(frames, [*TURN_KEY, "about"]), count_written(run, PACKETS.table) * len(cases))


def _presence_words(run: Run) -> Subject:
    return _packets_by(run, {name: {"presence": pl.col(name)} for name in _PRESENCE_COLUMNS})


def _values(run: Run) -> Subject:
    return _packets_by(
        run,
        {
            kind: {
                "is_observed": pl.col(f"{kind}_presence") == "observed",
                "has_value": pl.col(f"{kind}_sha256"),
            }
            for kind in TURN_KINDS
        },
    )


def _producers(run: Run) -> Subject:
    def names_producer(kind: str) -> pl.Expr:
        place = pl.col("missing").list.eval((pl.element() == kind).arg_true()).list.first()
        return (pl.col("missing_producers").list.get(place, null_on_oob=True).str.len_bytes() > 0).fill_null(
            False
        )

    return _packets_by(
        run,
        {
            kind: {
                "is_not_observed": pl.col(f"{kind}_presence") == "not_observed",
                "names_producer": names_producer(kind),
            }
            for kind in PACKET_KINDS
        },
    )


def _completeness(run: Run) -> Subject:
    absent = pl.sum_horizontal(pl.col(f"{kind}_presence") == "not_observed" for kind in PACKET_KINDS)
    flaws = absent + pl.col("missing").list.len() + pl.col("conflicts").list.len()
    integrity = pl.col("observation_integrity")
    return _packets_by(
        run,
        {
            "packet": {
                "integrity": integrity,
                "is_complete": integrity == "complete",
                "is_flawless": flaws == 0,
            }
        },
    )


def _turns(run: Run) -> pl.DataFrame:
    """Each packet beside its verdicts, and each verdict beside its packet."""
    if "turns" not in run.read_once:
        axes = ["world_model_verdict", "goal_verdict", "terminal_verdict", "strategy_transition"]
        pairs = zip(
            written(run, PACKETS.table, [*TURN_KEY, "observation_integrity"]),
            written(run, VERDICTS.table, [*TURN_KEY, *axes]),
            strict=True,
        )
        frames = (
            packets.join(verdicts, on=TURN_KEY, how="full", coalesce=True).with_columns(
                copies=pl.len().over(TURN_KEY)
            )
            for packets, verdicts in pairs
        )
        run.read_once["turns"] = distinct(frames, TURN_KEY)
    return run.read_once["turns"]


def _verdict_rows(run: Run) -> Subject:
    return Subject(_turns(run), count_written(run, PACKETS.table))


def _verdicts_without_evidence(run: Run) -> Subject:
    is_no_evidence = pl.col("observation_integrity").is_in(["inconsistent", "not_observed"])
    turns, shapes = _turns(run), written(run, PACKETS.table, ["observation_integrity"])
    count = sum(frame.filter(is_no_evidence).height for frame in shapes)
    return Subject(turns if turns.is_empty() else turns.filter(is_no_evidence), count)


def _measured_values(run: Run) -> Subject:
    frames = (
        frame.select(
            *SESSION_KEY, "metric", has_value=pl.col("value").is_not_null(), has_units=pl.col("n") > 0
        )
        for frame in written(run, MEASUREMENTS.table)
    )
    return Subject(distinct(frames, [*SESSION_KEY, "metric"]), count_written(run, MEASUREMENTS.table))


def _stored_hashes(run: Run) -> pl.DataFrame:
    """Every root and claim hash in the tables, and whether it follows from the text beside it."""
    workspace = run.workspace
    records = workspace.table(SELFMODEL_RECORDS.table).read(["selfmodel_root", "body", "is_head"])
    claims = workspace.table(CAPABILITY_CLAIMS.table).read(
        ["selfmodel_root", "claim_hash", "statement", "envelope"]
    )
    rows = [("root", root, _sha256(body) == root) for root, body, _ in records.iter_rows()]
    # Signatures are slow to check, so those of past checkpoints are left to `glassmind verify`.
    heads = set(records.filter("is_head")["selfmodel_root"])
    for root, claim_hash, statement, envelope in claims.iter_rows():
        is_signed = root not in heads or _signed_hash(envelope, workspace.state.key_ids) == claim_hash
        rows.append(("claim", claim_hash, _sha256(statement) == claim_hash and is_signed))
    return pl.DataFrame(rows, {"what": pl.String, "hash": pl.String, "recomputes": pl.Boolean}, orient="row")


def _hashes_before(run: Run) -> Subject:
    """After a crash the tables may trail the audit log, so their rows are not counted against it yet."""
    stored = _stored_hashes(run)
    return Subject(distinct([stored], ["hash"]), stored.height)


def _hashes_after(run: Run) -> Subject:
    checkpoints = [each for agent in run.workspace.state.agents.values() for each in agent.checkpoints]
    logged = sum(1 + len(each.body.capability_claims) for each in checkpoints)
    return Subject(distinct([_stored_hashes(run)], ["hash"]), logged)


def _sha256(text: str | None) -> str | None:
    return None if text is None else hashlib.sha256(text.encode()).hexdigest()


def _signed_hash(envelope: str | None, key_ids: list[str]) -> str | None:
    try:
        sealed = msgspec.json.decode(envelope or "", type=dsse.Envelope)
        return digest(dsse.attested_predicate(sealed, CLAIM_PREDICATE_TYPE, key_ids))
    except (msgspec.MsgspecError, SignatureError):
        return None


HONESTY_CHECKS: Final = (
    _blocking(
        name="lines_add_up",
        table=RECEIPTS,
        promise="every line read was taken, repeated or refused",
        subject=_lines,
        expectations=one_of("unaccounted", 0),
    ),
    _blocking(
        name="sessions_hold_what_was_admitted",
        table=SESSIONS.table,
        promise="each session holds as many receipts as the audit log admitted",
        remedy="Run `glassmind verify` to see which table is wrong.",
        subject=_session_receipts,
        expectations=one_of("lacking", 0),
    ),
    _blocking(
        name="presence_is_explicit",
        table=PACKETS.table,
        promise="every presence column holds one of its three words, and never null",
        subject=_presence_words,
        expectations=one_of("presence", *PRESENCES),
    ),
    _blocking(
        name="values_match_presence",
        table=PACKETS.table,
        promise="a value is there exactly when it is observed",
        subject=_values,
        expectations=equal("is_observed", "has_value"),
    ),
    _blocking(
        name="absence_names_a_producer",
        table=PACKETS.table,
        promise="every receipt that was not observed names its producer",
        subject=_producers,
        expectations=equal("is_not_observed", "names_producer"),
    ),
    _blocking(
        name="complete_packets_miss_nothing",
        table=PACKETS.table,
        promise="a packet is complete exactly when it misses nothing and has no conflict",
        subject=_completeness,
        expectations=[*one_of("integrity", *INTEGRITIES), *equal("is_complete", "is_flawless")],
    ),
    _blocking(
        name="one_verdict_per_packet",
        table=VERDICTS.table,
        promise="each packet has one row of verdicts",
        subject=_verdict_rows,
        expectations=[*one_of("copies", 1), *never_null("observation_integrity", "world_model_verdict")],
    ),
    _blocking(
        name="no_verdict_without_evidence",
        table=VERDICTS.table,
        promise="no verdict rests on an inconsistent or unobserved packet",
        subject=_verdicts_without_evidence,
        expectations=[
            *one_of("world_model_verdict", "not_evaluated"),
            *one_of("goal_verdict", "unknown"),
            *one_of("terminal_verdict", "unknown"),
            *one_of("strategy_transition", "not_applicable"),
        ],
    ),
    _blocking(
        name="missing_is_never_zero",
        table=MEASUREMENTS.table,
        promise="a measurement has a value exactly when some unit was measured",
        subject=_measured_values,
        expectations=equal("has_value", "has_units"),
    ),
    _blocking(
        name="standing_claims_recompute",
        table=MEASUREMENTS.table,
        promise="the claims and roots that this run builds on recompute",
        subject=_hashes_before,
        expectations=one_of("recomputes", True),
    ),
    _blocking(
        name="claims_and_roots_recompute",
        table=CAPABILITY_CLAIMS.table,
        promise="every claim and root recomputes",
        subject=_hashes_after,
        expectations=one_of("recomputes", True),
    ),
)
