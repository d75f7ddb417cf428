"""Check a bundle's signatures and inclusion proofs without Glass Mind.

    pip install cryptography rfc8785
    python check_bundle.py BUNDLE PUBLIC_KEY_HEX

The key must be the one that signed the head. `glassmind verify --bundle` also follows key rotations,
and computes the claim's value again from the receipts.
"""

import json
import sys
from base64 import b64decode
from hashlib import sha256
from pathlib import Path

import rfc8785
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey


def require(holds: bool, what: str) -> None:
    if not holds:
        print(f"Not verified: {what}", file=sys.stderr)
        sys.exit(7)


def is_signed(key: str, signature: bytes, message: bytes) -> bool:
    try:
        Ed25519PublicKey.from_public_bytes(bytes.fromhex(key)).verify(signature, message)
    except InvalidSignature:
        return False
    return True


def is_included(leaf: bytes, index: int, size: int, proof: list[str], root: bytes) -> bool:
    """RFC 9162, section 2.1.3.2."""
    node, last = sha256(b"\x00" + leaf).digest(), size - 1
    if not 0 <= index <= last:
        return False
    for sibling in map(bytes.fromhex, proof):
        if last == 0:
            return False
        if index % 2 or index == last:
            node = sha256(b"\x01" + sibling + node).digest()
            while index and index % 2 == 0:
                index, last = index // 2, last // 2
        else:
            node = sha256(b"\x01" + node + sibling).digest()
        index, last = index // 2, last // 2
    return last == 0 and node == root


bundle, key = json.loads(Path(sys.argv[1]).read_bytes()), sys.argv[2]

# 1. The head is a C2SP checkpoint: origin, size, root, and one line for the tree of the claims' states.
text, signature_line = bundle["signed_head"].split("\n\n")
require(
    is_signed(key, b64decode(signature_line.split()[2])[4:], f"{text}\n".encode()), "the head's signature"
)
origin, size, root, claims_line = text.split("\n")
_, claim_count, claims_root = claims_line.split()

# 2. Each event is in the log, and the last one dates the head.
entries = [json.loads(each["entry"]) for each in bundle["entries"]]
for each, entry in zip(bundle["entries"], entries, strict=True):
    leaf, position = each["entry"].encode(), entry["position"]
    require(is_included(leaf, position, int(size), each["proof"], b64decode(root)), f"event {position}")
require(entries[-1]["position"] == int(size) - 1, "the log's last event is missing")

# 3. The head signs the claim's state.
standing = bundle["standing"]
claim, index, proof = standing["claim"], standing["index"], standing["proof"]
leaf = rfc8785.dumps(claim)
require(is_included(leaf, index, int(claim_count), proof, b64decode(claims_root)), "the claim's state")

# 4. The claim is an in-toto Statement in a DSSE envelope, signed by one of the log's keys.
events = [entry["event"] for entry in entries]
keys = [event["key_id"] for event in events if event["event_type"] == "key_added"]
envelopes = [
    event["envelope"] for event in events if event["event_type"] == "selfmodel_capability_claim_added"
]
require(len(envelopes) == 1, "the signed claim is missing")
payload, kind = b64decode(envelopes[0]["payload"]), envelopes[0]["payloadType"].encode()
message = b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)
signature = b64decode(envelopes[0]["signatures"][0]["sig"])
require(any(is_signed(each, signature, message) for each in keys), "the claim's signature")
statement = json.loads(payload)["predicate"]
require(sha256(rfc8785.dumps(statement)).hexdigest() == claim["claim_hash"], "the claim's hash")

print(f"{statement['agent']}/{statement['claim_id']}: {statement['measured_value']:g} (n = {statement['n']})")
print(f"{claim['state']} when last known, at {entries[-1]['at']}")
