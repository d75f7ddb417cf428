"""Ed25519 keys, and signatures on receipts.

A key's id is its public key in hex, so anyone who has the id can verify. A receipt's signature is of its id
under a domain prefix, so it is good for nothing else.
"""

import base64
from functools import lru_cache
from typing import Self

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from glassmind_platform.receipts.receipt import Signature

_DOMAIN = b"glassmind-receipt-v1\n"


class SignatureError(ValueError):
    """A key or a signed document is malformed, or its signature does not verify."""


class SigningKey:
    """A private key. Its `repr` shows only the public id."""

    def __init__(self, private: Ed25519PrivateKey) -> None:
        self._private = private
        self.key_id = private.public_key().public_bytes_raw().hex()

    @classmethod
    def generate(cls) -> Self:
        return cls(Ed25519PrivateKey.generate())

    @classmethod
    def from_text(cls, text: str) -> Self:
        """Read a PKCS #8 PEM key, or a 32-byte seed in hex or base64."""
        from cryptography.hazmat.primitives.serialization import load_pem_private_key

        text = text.strip()
        try:
            if text.startswith("-----"):
                private = load_pem_private_key(text.encode(), password=None)
            else:
                seed = bytes.fromhex(text) if len(text) == 64 else decode_base64(text)
                private = Ed25519PrivateKey.from_private_bytes(seed)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            private = None
        if not isinstance(private, Ed25519PrivateKey):
            raise SignatureError("not an Ed25519 key as unencrypted PEM, or as 32 bytes in hex or base64")
        return cls(private)

    def to_pem(self) -> str:
        from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

        return self._private.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()

    def sign(self, message: bytes) -> bytes:
        return self._private.sign(message)

    def __repr__(self) -> str:
        return f"SigningKey({self.key_id})"


def verify_signature(key_id: str, signature: bytes, message: bytes) -> bool:
    try:
        _public_key(key_id).verify(signature, message)
    except (InvalidSignature, ValueError):
        return False
    return True


def encode_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def decode_base64(text: str) -> bytes:
    """Decode standard or URL-safe base64, as DSSE asks."""
    try:
        return base64.b64decode(text.replace("-", "+").replace("_", "/"), validate=True)
    except ValueError:
        raise SignatureError("not base64") from None


@lru_cache(maxsize=256)
def _public_key(key_id: str) -> Ed25519PublicKey:
    raw = bytes.fromhex(key_id)
    if raw.hex() != key_id:
        raise ValueError("a key id is lower-case hex")
    return Ed25519PublicKey.from_public_bytes(raw)


def sign_receipt(receipt_id: str, key: SigningKey) -> Signature:
    return Signature(key.key_id, encode_base64(key.sign(_DOMAIN + receipt_id.encode())))


def signature_holds(receipt_id: str, signature: Signature) -> bool:
    """Whether the key that the signature names made it. Whether that key is trusted is another matter."""
    try:
        signed = decode_base64(signature.ed25519)
    except SignatureError:
        return False
    return verify_signature(signature.key, signed, _DOMAIN + receipt_id.encode())
