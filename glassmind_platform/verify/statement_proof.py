"""Proving one signed statement in the log. No files, no clock."""

from collections.abc import Collection

from glassmind_platform.audit import events as ev
from glassmind_platform.claims.statements import CLAIM_PREDICATE_TYPE, FAILURE_MODE_PREDICATE_TYPE
from glassmind_platform.proof import dsse
from glassmind_platform.receipts.canonical import digest, load_canonical
from glassmind_platform.receipts.signing import SignatureError


def digest_as_logged(leaf: bytes, field: str) -> str | None:
    """From the leaf's own bytes, since a later release may give the struct further fields."""
    try:
        return digest(load_canonical(leaf)["event"][field])
    except (ValueError, OverflowError, RecursionError):
        return None


def signed_digest(envelope: dsse.Envelope, predicate_type: str, keys: Collection[str]) -> str:
    """Of the statement in an envelope. Raises `SignatureError`, whatever a trusted key put there."""
    return digest(dsse.attested_predicate(envelope, predicate_type, keys))


def why_unsigned(
    event: ev.ClaimAdded | ev.FailureModeAdded, leaf: bytes, keys: Collection[str]
) -> str | None:
    """Why the event's hash, statement and envelope are not one thing signed by one of the keys, or None."""
    if isinstance(event, ev.ClaimAdded):
        stated_hash, predicate_type = event.claim_hash, CLAIM_PREDICATE_TYPE
        if event.claim_id != event.statement.claim_id or not event.statement.agrees_with(event.measurement):
            return "its statement is of another claim or measurement"
    else:
        stated_hash, predicate_type = event.failure_mode_hash, FAILURE_MODE_PREDICATE_TYPE
    if event.agent != event.statement.agent or digest_as_logged(leaf, "statement") != stated_hash:
        return "its hash is not the digest of its statement"
    try:
        signed = signed_digest(event.envelope, predicate_type, keys)
    except SignatureError as error:
        return str(error)
    return None if signed == stated_hash else "its envelope holds another statement"
