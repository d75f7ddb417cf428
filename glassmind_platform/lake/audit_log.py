"""The audit log: leaves of an RFC 6962 tree. The last row of each commit holds the signed tree head."""

from collections.abc import Collection, Sequence
from typing import Any

import polars as pl

from glassmind_platform.errors import LakeError
from glassmind_platform.lake.schema import AUDIT_EVENTS
from glassmind_platform.lake.store import Store
from glassmind_platform.lake.table import Table
from glassmind_platform.proof.merkle import leaf_hash, tree_root
from glassmind_platform.proof.note import TreeHead, open_head, sign_note
from glassmind_platform.receipts.signing import SignatureError, SigningKey, encode_base64


class DamagedLogError(LakeError):
    def __init__(self, store: Store, cause: str) -> None:
        super().__init__(f"{store.uri(AUDIT_EVENTS.name)}: {cause}.\nRestore the lake from a backup.")
        self.cause = cause


def head_text(head: TreeHead, extension: str) -> str:
    """The text of a C2SP checkpoint with one extension line."""
    return f"{head.origin}\n{head.size}\n{encode_base64(head.root)}\n{extension}\n"


class AuditLog:
    def __init__(self, store: Store) -> None:
        self.table = Table(store, AUDIT_EVENTS)
        rows = self.table.read(["position", "entry", "signed_head"]).sort("position")
        self.leaves: list[bytes] = rows["entry"].fill_null("").cast(pl.Binary).to_list()
        self.leaf_hashes = [leaf_hash(leaf) for leaf in self.leaves]
        self.signed_head: str | None = rows["signed_head"][-1] if self.leaves else None

    def check_head(self, trusted_key_ids: Collection[str]) -> None:
        """Raise unless a trusted key signed exactly these leaves."""
        if not self.leaves:
            return
        try:
            head = open_head(self.signed_head or "", trusted_key_ids)
        except SignatureError as error:
            raise DamagedLogError(
                self.table.store, f"its last event has no valid signed head: {error}"
            ) from None
        if (head.size, head.root) != (len(self.leaves), tree_root(self.leaf_hashes)):
            raise DamagedLogError(self.table.store, "its events are not those that its signed head covers")

    def append(self, rows: Sequence[dict[str, Any]], origin: str, extension: str, key: SigningKey) -> None:
        """Commit rows whose `entry` is the leaf. This is the commit point of every decision."""
        leaves = [row["entry"].encode() for row in rows]
        hashes = self.leaf_hashes + [leaf_hash(leaf) for leaf in leaves]
        head = TreeHead(origin, len(hashes), tree_root(hashes))
        signed_head = sign_note(head_text(head, extension), origin, key)
        frame = pl.DataFrame(
            [*rows[:-1], rows[-1] | {"signed_head": signed_head}], dict(AUDIT_EVENTS.columns)
        )
        self.table.append(self.table.write(frame))
        self.leaves, self.leaf_hashes, self.signed_head = self.leaves + leaves, hashes, signed_head
