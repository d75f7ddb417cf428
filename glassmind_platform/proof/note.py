"""Signed tree heads in the C2SP signed-note and tlog-checkpoint formats."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from hashlib import sha256

from glassmind_platform.receipts.signing import (
    SignatureError,
    SigningKey,
    decode_base64,
    encode_base64,
    verify_signature,
)

_KEY_ID = re.compile("[0-9a-fA-F]{64}")
_ED25519 = b"\x01"
_SIGNATURE_LINE = re.compile(r"— ([^\s+]+) (\S+)")
_HEAD = re.compile(r"([^\n]+)\n(0|[1-9][0-9]{0,18})\n([A-Za-z0-9+/]{43}=)\n(?:[^\n]+\n)*")


@dataclass(frozen=True)
class TreeHead:
    origin: str
    """Names the log. It is also the name of the key that signs the head."""
    size: int
    root: bytes


def verifier_key(name: str, key_id: str) -> str:
    """The public key in the form that other signed-note tools read."""
    public = encode_base64(_ED25519 + bytes.fromhex(key_id))
    return f"{name}+{_key_hint(name, key_id).hex()}+{public}"


def sign_note(text: str, name: str, key: SigningKey) -> str:
    signature = _key_hint(name, key.key_id) + key.sign(text.encode())
    return f"{text}\n— {name} {encode_base64(signature)}\n"


def open_note(note: str, trusted_key_ids: Collection[str]) -> str:
    """A note's text, if a trusted key signed it. Signatures of other keys are passed over."""
    text, signatures = _split_note(note)
    for name, signature in signatures:
        for key_id in filter(_KEY_ID.fullmatch, trusted_key_ids):  # A damaged log may name anything.
            is_this_key = signature[:4] == _key_hint(name, key_id)
            if is_this_key and verify_signature(key_id, signature[4:], text.encode()):
                return text
    raise SignatureError("no trusted key signed this note")


def open_head(note: str, trusted_key_ids: Collection[str]) -> TreeHead:
    open_note(note, trusted_key_ids)
    return read_head_unverified(note)


def read_head_unverified(note: str) -> TreeHead:
    match = _HEAD.fullmatch(_split_note(note)[0])
    if match is None:
        raise SignatureError("not a checkpoint: it needs an origin, a size and a root, a line each")
    return TreeHead(match[1], int(match[2]), decode_base64(match[3]))


def _key_hint(name: str, key_id: str) -> bytes:
    return sha256(name.encode() + b"\n" + _ED25519 + bytes.fromhex(key_id)).digest()[:4]


def _split_note(note: str) -> tuple[str, list[tuple[str, bytes]]]:
    text, gap, block = note.rpartition("\n\n")
    lines = [_SIGNATURE_LINE.fullmatch(line) for line in block.split("\n")[:-1]]
    if not gap or not block.endswith("\n") or not all(lines):
        raise SignatureError("not a signed note: it needs text, a blank line and signature lines")
    return text + "\n", [(line[1], decode_base64(line[2])) for line in lines if line]
