"""The audit event that admits a batch. Anyone can compute it again from the batch's rows."""

from typing import Final

import polars as pl

from glassmind_platform.audit.events import AdmittedSession, EvidenceAdmitted
from glassmind_platform.ingest.order import natural_order
from glassmind_platform.proof.merkle import leaf_hash, tree_root
from glassmind_platform.receipts.canonical import sha256_hex
from glassmind_platform.rows import SESSION_KEY, SIGNATURE_COLUMNS
from glassmind_platform.turns.streams import IMAGINED_OR_COPIED

IDS_PER_LEAF: Final = 1024
_DELIVERY_COLUMNS: Final = ["file", "line", *SIGNATURE_COLUMNS]
ADMISSION_COLUMNS: Final = ["receipt_sha256", *SESSION_KEY, "kind", "batch", "arrived_at", *_DELIVERY_COLUMNS]


def admission_of(receipts: pl.DataFrame) -> EvidenceAdmitted:
    by_id = receipts.select("receipt_sha256", *_DELIVERY_COLUMNS).sort("receipt_sha256")
    places = receipts.group_by(*SESSION_KEY, "file").agg(
        pl.col("line").min(), count=pl.len(), is_evidence=(~pl.col("kind").is_in(IMAGINED_OR_COPIED)).any()
    )
    sessions: dict[tuple[str, str], AdmittedSession] = {}
    for agent, session, _, _, count, is_evidence in sorted(
        places.rows(), key=lambda row: (natural_order(row[2]), row[3])
    ):
        before = sessions.get((agent, session), AdmittedSession(agent, session, 0, False))
        sessions[agent, session] = AdmittedSession(
            agent, session, before.receipts + count, before.is_evidence or is_evidence
        )
    return EvidenceAdmitted(
        batch=receipts["batch"][0],
        arrived_at=receipts["arrived_at"][0],
        sessions=tuple(sessions.values()),
        merkle_root=_root_of_ids(by_id["receipt_sha256"]),
        delivery_sha256=_delivery_digest(by_id),
    )


def _root_of_ids(sorted_ids: pl.Series) -> str:
    """Each leaf is a run of ids as one hex text. A leaf for each id would cost a seventh of the ingest."""
    runs = (
        sorted_ids.slice(start, IDS_PER_LEAF).str.join("").item()
        for start in range(0, len(sorted_ids), IDS_PER_LEAF)
    )
    return tree_root([leaf_hash(run.encode()) for run in runs]).hex()


def _delivery_digest(by_id: pl.DataFrame) -> str:
    """Column by column, in id order: each value as `length:text`, or `-` for null."""
    return sha256_hex("".join(_spelled_out(by_id[name]) for name in _DELIVERY_COLUMNS).encode())


def _spelled_out(column: pl.Series) -> str:
    if column.null_count() == len(column):
        return "-" * len(column)
    text = pl.col(column.name).cast(pl.String)
    spelled = pl.concat_str(text.str.len_bytes(), pl.lit(":"), text).fill_null("-").str.join("")
    return str(column.to_frame().select(spelled).item())
