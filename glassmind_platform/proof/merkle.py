"""Merkle trees as in RFC 6962, with the verification steps of RFC 9162, section 2.1."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from hashlib import sha256


def leaf_hash(data: bytes) -> bytes:
    return sha256(b"\x00" + data).digest()


def _node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


def tree_root(leaf_hashes: Sequence[bytes]) -> bytes:
    """The Merkle tree hash. Pairing level by level builds the same tree as the RFC's recursion."""
    level = list(leaf_hashes)
    if not level:
        return sha256().digest()
    while len(level) > 1:
        unpaired = level[-1:] if len(level) % 2 else []
        pairs = zip(level[::2], level[1::2], strict=False)
        level = [sha256(b"\x01" + left + right).digest() for left, right in pairs] + unpaired
    return level[0]


@dataclass
class GrowingTree:
    """The root at each size in turn, from the roots of the whole subtrees so far."""

    peaks: list[tuple[int, bytes]] = field(default_factory=list)
    """Each with its height."""

    def add(self, node: bytes) -> None:
        height = 0
        while self.peaks and self.peaks[-1][0] == height:
            node, height = _node_hash(self.peaks.pop()[1], node), height + 1
        self.peaks.append((height, node))

    def root(self) -> bytes:
        nodes = [node for _, node in reversed(self.peaks)] or [tree_root([])]
        return reduce(lambda right, left: _node_hash(left, right), nodes)


def root_of_digests(hex_digests: Iterable[str]) -> str:
    """The hex root of the tree whose leaves are these digests, as bytes, in the order given."""
    return tree_root([sha256(b"\x00" + bytes.fromhex(each)).digest() for each in hex_digests]).hex()


def inclusion_proof(leaf_hashes: Sequence[bytes], index: int) -> list[bytes]:
    if not 0 <= index < len(leaf_hashes):
        raise ValueError(f"a tree of {len(leaf_hashes)} leaves has no leaf {index}")
    if len(leaf_hashes) == 1:
        return []
    left, right = _split(leaf_hashes)
    if index < len(left):
        return [*inclusion_proof(left, index), tree_root(right)]
    return [*inclusion_proof(right, index - len(left)), tree_root(left)]


def verify_inclusion(leaf: bytes, index: int, size: int, proof: Sequence[bytes], root: bytes) -> bool:
    if not 0 <= index < size or not _are_hashes(leaf, root, *proof):
        return False
    sides = _sibling_sides(index, size - 1)
    if len(sides) != len(proof):
        return False
    node = leaf
    for sibling, on_left in zip(proof, sides, strict=True):
        node = _node_hash(sibling, node) if on_left else _node_hash(node, sibling)
    return node == root


def _sibling_sides(index: int, last: int) -> list[bool]:
    """For each sibling on the way from a node to the root, whether it stands on the left."""
    sides = []
    while last:
        if index & 1 or index < last:
            sides.append(bool(index & 1))
        index, last = index >> 1, last >> 1
    return sides


def _split(leaf_hashes: Sequence[bytes]) -> tuple[Sequence[bytes], Sequence[bytes]]:
    largest_power_below = 1 << ((len(leaf_hashes) - 1).bit_length() - 1)
    return leaf_hashes[:largest_power_below], leaf_hashes[largest_power_below:]


def _are_hashes(*values: bytes) -> bool:
    return all(len(value) == sha256().digest_size for value in values)
