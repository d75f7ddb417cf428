import json
from hashlib import sha256

import pytest

from glassmind_platform.proof import merkle
from support.reference import reference_folder


@pytest.fixture
def vectors():
    return json.loads((reference_folder("vectors") / "rfc6962.json").read_text())


def unhex(values):
    return [bytes.fromhex(value) for value in values]


def test_published_leaves_give_the_published_roots(vectors):
    leaves = [merkle.leaf_hash(leaf) for leaf in unhex(vectors["leaves"])]
    assert leaves == unhex(vectors["leaf_hashes"])
    assert [merkle.tree_root(leaves[:size]) for size in range(9)] == unhex(vectors["roots_by_size"])


def test_published_inclusion_proofs_get_the_published_answer(vectors):
    assert len(vectors["inclusion"]) == 98
    for case in vectors["inclusion"]:
        leaf, root = unhex([case["leaf_hash"], case["root"]])
        valid = merkle.verify_inclusion(
            leaf, case["leaf_index"], case["tree_size"], unhex(case["proof"]), root
        )
        assert valid == case["valid"], case["name"]


def test_three_leaves_give_the_root_that_the_rfc_defines():
    a, b, c = (sha256(b"\x00" + bytes([byte]) * 32).digest() for byte in (1, 2, 3))
    expected = sha256(b"\x01" + sha256(b"\x01" + a + b).digest() + c).hexdigest()
    assert merkle.root_of_digests(["01" * 32, "02" * 32, "03" * 32]) == expected


@pytest.mark.parametrize("size", [1, 2, 3, 7, 8, 13, 33])
def test_every_proof_verifies_and_only_for_its_own_tree(size):
    leaves = [merkle.leaf_hash(bytes([number])) for number in range(size)]
    root, other = merkle.tree_root(leaves), merkle.leaf_hash(b"other")
    for index in range(size):
        path = merkle.inclusion_proof(leaves, index)
        assert merkle.verify_inclusion(leaves[index], index, size, path, root)
        assert not merkle.verify_inclusion(other, index, size, path, root)
