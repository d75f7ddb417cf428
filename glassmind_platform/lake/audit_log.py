"""The audit log: leaves of an RFC 6962 tree. The last row of each commit holds the signed tree head."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import Any, Final

import polars as pl

from glassmind_platform.errors import LakeError
from glassmind_platform.lake.parts import read_parts, reading
from glassmind_platform.lake.schema import AUDIT_EVENTS
from glassmind_platform.lake.store import Store
from glassmind_platform.lake.table import Table
from glassmind_platform.proof.merkle import GrowingTree, leaf_hash
from glassmind_platform.proof.note import TreeHead, open_head, sign_note
from glassmind_platform.receipts.signing import SignatureError, SigningKey, encode_base64

_HASH_BYTES: Final = 32
_READ_TOGETHER: Final = 1024


class DamagedLogError(LakeError):
    def __init__(self, store: Store, cause: str) -> None:
        super().__init__(f"{store.uri(AUDIT_EVENTS.name)}: {cause}.\nRestore the lake from a backup.")
        self.cause = cause


def head_text(head: TreeHead, extension: str) -> str:
    """The text of a C2SP checkpoint with one extension line."""
    return f"{head.origin}\n{head.size}\n{encode_base64(head.root)}\n{extension}\n"


@dataclass
class Checked:
    """What was found in the log's files, so that the next reader need read only those that are new."""

    hashes: bytearray = field(default_factory=bytearray)
    """Of all leaves, joined."""
    tree: GrowingTree = field(default_factory=GrowingTree)
    signed_head: str | None = None
    files: dict[str, tuple[bytes, list[int]]] = field(default_factory=dict)
    """Each with its SHA-256, and the positions in it."""


class AuditLog:
    def __init__(self, store: Store, checked: Checked | None = None) -> None:
        """Raises `DamagedLogError` unless the log still begins with all that was `checked`."""
        self.table, self._checked = Table(store, AUDIT_EVENTS), checked or Checked()
        self._leaves: dict[int, bytes] = {}
        self.resumed_at, files = self.size, self._checked.files
        gone = [name for name, (digest, _) in files.items() if digest != self._digest_of(name)]
        moved = sorted(position for name in gone for position in files.pop(name)[1])
        rows = self._read([name for name in self.table.parts if name not in files])
        if rows["position"][: len(moved)].to_list() != moved:
            raise DamagedLogError(store, "it lacks events that it once held")
        self._recall(rows[: len(moved)])
        for leaf in rows["entry"][len(moved) :]:
            self._add(leaf)
        if checked:  # Only the log itself can say where it ends, and who signed it.
            rows = self._read(self.table.parts, pl.col("position") >= self.size - 1)
            if rows["position"].to_list() != [self.size - 1]:
                raise DamagedLogError(store, "it does not end where it did")
        if rows.height:
            self._checked.signed_head = rows["signed_head"][-1]

    @property
    def size(self) -> int:
        return len(self._checked.hashes) // _HASH_BYTES

    @property
    def root(self) -> bytes:
        return self._checked.tree.root()

    @property
    def signed_head(self) -> str | None:
        return self._checked.signed_head

    @property
    def unchecked_bytes(self) -> int:
        """What the next reader has to go through again."""
        return sum(len(self._leaves[position]) for position in range(self.resumed_at, self.size))

    def leaf_hash(self, position: int) -> bytes:
        return bytes(self._checked.hashes[position * _HASH_BYTES : (position + 1) * _HASH_BYTES])

    def leaf(self, position: int) -> bytes:
        if position not in self._leaves:
            files = self._checked.files
            holds_it = (name for name in self.table.parts if name not in files or position in files[name][1])
            first = position - position % _READ_TOGETHER
            self._recall(
                self._read([*holds_it], pl.col("position").is_between(first, first + _READ_TOGETHER - 1))
            )
        if position not in self._leaves:
            raise DamagedLogError(self.table.store, f"event {position} is gone")
        return self._leaves[position]

    def checked(self) -> Checked:
        files = self._checked.files
        for name in self.table.parts.keys() - files.keys():
            digest, rows = self._digest_of(name), self._read([name])
            self._recall(rows)
            files[name] = (digest, rows["position"].to_list())
        return replace(self._checked, files={name: files[name] for name in self.table.parts})

    def check_head(self, trusted_key_ids: Collection[str]) -> None:
        """Raise unless a trusted key signed exactly these leaves."""
        if not self.size:
            return
        try:
            head = open_head(self.signed_head or "", trusted_key_ids)
        except SignatureError as error:
            raise DamagedLogError(
                self.table.store, f"its last event has no valid signed head: {error}"
            ) from None
        if (head.size, head.root) != (self.size, self.root):
            raise DamagedLogError(self.table.store, "its events are not those that its signed head covers")

    def append(self, rows: Sequence[dict[str, Any]], origin: str, extension: str, key: SigningKey) -> None:
        """Commit rows whose `entry` is the leaf. This is the commit point of every decision."""
        for row in rows:
            self._add(row["entry"].encode())
        head = sign_note(head_text(TreeHead(origin, self.size, self.root), extension), origin, key)
        frame = pl.DataFrame([*rows[:-1], rows[-1] | {"signed_head": head}], dict(AUDIT_EVENTS.columns))
        self.table.append(self.table.write(frame))
        self._checked.signed_head = head

    def _add(self, leaf: bytes) -> None:
        self._leaves[self.size], hashed = leaf, leaf_hash(leaf)
        self._checked.hashes += hashed
        self._checked.tree.add(hashed)

    def _recall(self, rows: pl.DataFrame) -> None:
        for position, leaf in rows.select("position", "entry").iter_rows():
            if position is None or leaf_hash(leaf) != self.leaf_hash(position):
                raise DamagedLogError(self.table.store, f"event {position} is not what was signed")
            self._leaves[position] = leaf

    def _read(self, files: Collection[str], where: pl.Expr | None = None) -> pl.DataFrame:
        rows = read_parts(self.table.store, AUDIT_EVENTS, files, ["position", "entry", "signed_head"], where)
        return rows.sort("position").with_columns(pl.col("entry").fill_null("").cast(pl.Binary))

    def _digest_of(self, file: str) -> bytes:
        with reading(self.table.store, AUDIT_EVENTS):
            content = self.table.store.get(AUDIT_EVENTS.name, file) if file in self.table.parts else None
        return sha256(content or b"").digest()
