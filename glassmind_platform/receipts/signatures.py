"""Signatures on receipts. One signs the id under a domain prefix, so it is good for nothing else."""

from glassmind_platform.receipts.receipt import Signature
from glassmind_platform.receipts.signing import (
    SignatureError,
    SigningKey,
    decode_base64,
    encode_base64,
    verify_signature,
)

_DOMAIN = b"glassmind-receipt-v1\n"


def sign_receipt(receipt_id: str, key: SigningKey) -> Signature:
    return Signature(key.key_id, encode_base64(key.sign(_DOMAIN + receipt_id.encode())))


def signature_holds(receipt_id: str, signature: Signature) -> bool:
    """Whether the key that the signature names made it. Whether that key is trusted is another matter."""
    try:
        signed = decode_base64(signature.ed25519)
    except SignatureError:
        return False
    return verify_signature(signature.key, signed, _DOMAIN + receipt_id.encode())
