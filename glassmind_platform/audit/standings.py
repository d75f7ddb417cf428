"""Where each adopted claim stands, as a second Merkle tree whose root is in every signed head.

An inclusion proof shows that an event is in the log, and never that a later one is not. So the head
also signs each claim's state, and a bundle cannot leave a falsification out.
"""

import re
from collections.abc import Sequence
from datetime import datetime

import msgspec

from glassmind_platform.audit.state import Standing, State
from glassmind_platform.claims.statements import as_json
from glassmind_platform.proof.merkle import leaf_hash, tree_root
from glassmind_platform.receipts.canonical import canonical_json
from glassmind_platform.receipts.signing import SignatureError, decode_base64, encode_base64

_LINE = re.compile(r"claims (0|[1-9][0-9]{0,18}) ([A-Za-z0-9+/]{43}=)")


class ClaimStanding(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A stored format: its RFC 8785 form is a leaf."""

    agent: str
    claim_id: str
    claim_hash: str
    state: Standing
    expires_at: datetime | None

    def leaf(self) -> bytes:
        return canonical_json(as_json(self))


def standings_of(state: State) -> list[ClaimStanding]:
    return [
        ClaimStanding(name, claim_id, record.added.claim_hash, record.state, record.expires_at)
        for name, agent in sorted(state.agents.items())
        for claim_id, record in sorted(agent.records.items())
    ]


def standings_line(standings: Sequence[ClaimStanding]) -> str:
    """The checkpoint's extension line."""
    root = tree_root([leaf_hash(each.leaf()) for each in standings])
    return f"claims {len(standings)} {encode_base64(root)}"


def read_standings_line(signed_head: str) -> tuple[int, bytes]:
    """The size and root, from a head whose signature has been checked."""
    match = _LINE.fullmatch(signed_head.split("\n")[3])
    if match is None:
        raise SignatureError("the head does not say where the claims stand")
    return int(match[1]), decode_base64(match[2])
