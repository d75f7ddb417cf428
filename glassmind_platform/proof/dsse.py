"""DSSE envelopes (version 1) around in-toto Statements, signed with Ed25519."""

from collections.abc import Collection
from typing import Any

import msgspec

from glassmind_platform.receipts.canonical import canonical_json, digest, load_canonical
from glassmind_platform.receipts.signing import (
    SignatureError,
    SigningKey,
    decode_base64,
    encode_base64,
    verify_signature,
)

IN_TOTO_PAYLOAD_TYPE = "application/vnd.in-toto+json"
IN_TOTO_STATEMENT_TYPE = "https://in-toto.io/Statement/v1"


class EnvelopeSignature(msgspec.Struct, frozen=True):
    sig: str
    keyid: str = ""


class Envelope(msgspec.Struct, frozen=True, rename="camel"):
    payload: str
    payload_type: str
    signatures: tuple[EnvelopeSignature, ...]


def pre_authentication_encoding(payload_type: str, payload: bytes) -> bytes:
    kind = payload_type.encode()
    return b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)


def seal(payload_type: str, payload: bytes, key: SigningKey) -> Envelope:
    signature = key.sign(pre_authentication_encoding(payload_type, payload))
    signatures = (EnvelopeSignature(sig=encode_base64(signature), keyid=key.key_id),)
    return Envelope(encode_base64(payload), payload_type, signatures)


def unseal(envelope: Envelope, trusted_key_ids: Collection[str]) -> bytes:
    """The payload, if a trusted key signed it. `keyid` is only a hint, so every trusted key is tried."""
    payload = decode_base64(envelope.payload)
    message = pre_authentication_encoding(envelope.payload_type, payload)
    for signature in envelope.signatures:
        if any(verify_signature(key, decode_base64(signature.sig), message) for key in trusted_key_ids):
            return payload
    raise SignatureError("no trusted key signed this envelope")


def attest(subject: str, predicate_type: str, predicate: dict[str, Any], key: SigningKey) -> Envelope:
    """Sign an in-toto Statement whose one subject is the predicate's own digest."""
    statement = _statement(subject, predicate_type, predicate)
    return seal(IN_TOTO_PAYLOAD_TYPE, canonical_json(statement), key)


def attested_predicate(envelope: Envelope, predicate_type: str, trusted_key_ids: Collection[str]) -> Any:
    """The predicate of an envelope that `attest` made with a trusted key. Raises `SignatureError`."""
    payload = unseal(envelope, trusted_key_ids)
    try:
        statement = load_canonical(payload)
        expected = _statement(statement["subject"][0]["name"], predicate_type, statement["predicate"])
        is_as_expected = statement == expected
    except (ValueError, LookupError, TypeError):
        raise SignatureError("the payload is not an in-toto Statement") from None
    except (OverflowError, RecursionError):
        raise SignatureError("the payload has no RFC 8785 form") from None
    if envelope.payload_type != IN_TOTO_PAYLOAD_TYPE or not is_as_expected:
        raise SignatureError(f"the payload is not an in-toto Statement of type {predicate_type}")
    return statement["predicate"]


def _statement(subject: str, predicate_type: str, predicate: dict[str, Any]) -> dict[str, Any]:
    return {
        "_type": IN_TOTO_STATEMENT_TYPE,
        "subject": [{"name": subject, "digest": {"sha256": digest(predicate)}}],
        "predicateType": predicate_type,
        "predicate": predicate,
    }
