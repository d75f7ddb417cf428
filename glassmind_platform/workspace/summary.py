"""What the audit log added up to at some size, so that a reader need fold only what has come since.

It only saves time, and is no stored format. It is passed over unless the lake's key signed it, the same
code wrote it, and the log's files still hold what it was made from. `verify` never reads it.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, Final

import msgspec

from glassmind_platform.audit import events as ev
from glassmind_platform.audit.entries import Entries, Positions
from glassmind_platform.audit.holdings import Held, Holdings
from glassmind_platform.audit.lot import Lots
from glassmind_platform.audit.state import State
from glassmind_platform.lake.audit_log import Checked
from glassmind_platform.lake.store import Store
from glassmind_platform.receipts.signing import SignatureError, SigningKey, verify_signature

FILE_NAME: Final = ".summary"
_KEY_ID, _SIGNATURE, _REST = slice(64), slice(64, 128), slice(128, None)


class Summary(msgspec.Struct):
    log: Checked
    positions: Positions
    state: msgspec.Raw
    held: msgspec.Raw

    def unpacked(self, read: Callable[[int], ev.Entry]) -> State:
        def decoded(packed: msgspec.Raw, kind: Any) -> Any:
            shared = {Holdings: holdings, Lots: holdings.lots}
            return msgspec.msgpack.decode(packed, type=kind, dec_hook=lambda wanted, _: shared[wanted])

        held = self.held
        holdings = Holdings(Entries(self.positions, read), lambda: decoded(held, Held))
        state: State = decoded(self.state, State)
        return state


def write_summary(store: Store, log: Checked, state: State, key: SigningKey) -> None:
    for agent in state.agents.values():
        for claim in state.claims_of(agent.name):
            if (shown := agent.evaluations.get(claim.claim_id)) and shown.rule == "fixture":
                _ = agent.timeline(claim.suite).runs  # Grouping them reads the names of all their samples.
    encode = msgspec.msgpack.Encoder(enc_hook=lambda shared: None).encode
    parts = (msgspec.Raw(encode(each)) for each in (state, state.holdings.held))
    content = encode(Summary(log, state.entries.positions, *parts))
    store.put(key.key_id.encode() + key.sign(_message(content)) + content, FILE_NAME)


def read_summary(store: Store) -> tuple[Summary, str] | None:
    """With the id of the key that signed it."""
    with suppress(OSError, SignatureError, ValueError, msgspec.MsgspecError):
        if found := memoryview(store.get(FILE_NAME) or b""):
            key_id = str(found[_KEY_ID], "ascii")
            if verify_signature(key_id, bytes(found[_SIGNATURE]), _message(found[_REST])):
                return msgspec.msgpack.decode(found[_REST], type=Summary), key_id
    return None


def _message(content: bytes | memoryview) -> bytes:
    return b"glassmind-summary\n" + _code_digest() + sha256(content).digest()


@cache
def _code_digest() -> bytes:
    package = Path(__file__).parent.parent
    files = (file for name in ("audit", "claims") for file in (package / name).rglob("*.py"))
    files_too = (Path(__file__), package / "lake" / "audit_log.py")
    return sha256(b"".join(file.read_bytes() for file in sorted([*files, *files_too]))).digest()
