"""What a table is called and holds, and the two tables that hold truth."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Final

import polars as pl
from deltalake import Schema

from glassmind_platform.rows import RECEIPT_COLUMNS, TIME


@dataclass(frozen=True, eq=False)
class TableSpec:
    name: str
    row: str
    """What one row is, as a sentence."""
    columns: Mapping[str, Any]
    holds_truth: bool = False
    """Every other table is a view, which can be derived again from those that do."""

    def empty(self) -> pl.DataFrame:
        return pl.DataFrame(schema=dict(self.columns))

    def delta_schema(self) -> dict[str, Any]:
        """Its digest is in every view's `basis` mark, so it must not change while the columns do not."""
        return dict(json.loads(Schema.from_arrow(pl.Schema(self.columns)).to_json()))


RECEIPTS: Final = TableSpec(
    "receipts",
    "One row for each receipt: something that a producer said, under the digest of its canonical text.",
    RECEIPT_COLUMNS | {"file": pl.String, "line": pl.Int64, "batch": pl.Int64, "arrived_at": TIME},
    holds_truth=True,
)

AUDIT_EVENTS: Final = TableSpec(
    "audit_events",
    "One row for each decision of the platform, as a leaf of a Merkle tree whose head is signed.",
    {
        "position": pl.Int64,
        "at": TIME,
        "event_type": pl.String,
        "agent": pl.String,
        "claim_id": pl.String,
        "selfmodel_root": pl.String,
        "claim_hash": pl.String,
        "entry": pl.String,
        "signed_head": pl.String,
    },
    holds_truth=True,
)
