"""Verifying a bundle against public keys that the auditor holds. No lake, no files, no clock."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Final, TypeVar

import msgspec
import polars as pl

from glassmind_platform.audit import events as ev
from glassmind_platform.audit.standings import read_standings_line
from glassmind_platform.audit.state import Standing
from glassmind_platform.audit.trust import trusted_keys
from glassmind_platform.claims.statements import ClaimStatement
from glassmind_platform.lake.parts import SessionKey
from glassmind_platform.proof.merkle import leaf_hash, verify_inclusion
from glassmind_platform.proof.note import TreeHead, open_head, read_head_unverified
from glassmind_platform.receipts.canonical import NotCanonicalError, digest
from glassmind_platform.receipts.parsing import InvalidReceiptError
from glassmind_platform.receipts.signing import SignatureError
from glassmind_platform.review.evidence import bound_receipts
from glassmind_platform.rows import RECEIPT_COLUMNS, SESSION_KEY, TIME
from glassmind_platform.turns import VERDICT_RULES_VERSION
from glassmind_platform.verify.bundle_format import (
    BUNDLE_FORMAT,
    MAX_BUNDLE_BYTES,
    MAX_BUNDLE_ENTRIES,
    Bundle,
    BundledReceipt,
    newer_format,
)
from glassmind_platform.verify.failures import ProofError
from glassmind_platform.verify.measuring import (
    DerivedEvidence,
    derive_sessions,
    digest_as_logged,
    sessions_of,
    why_other_evidence,
    why_other_value,
    why_unsigned,
)
from glassmind_platform.verify.receipt_proof import holds, rows_of_texts

Kind = TypeVar("Kind", bound=ev.Event)

_LONGEST_HEAD: Final = 4096
_ASK_AGAIN: Final = "Do not rely on this bundle. Ask its sender for a new one, and check their public key."


@dataclass(frozen=True)
class ProvenClaim:
    """What `glassmind verify --bundle --json` prints."""

    agent: str
    claim_id: str
    state: Standing
    reason: str | None
    """Why it is not live."""
    state_known_at: datetime
    """The time of the last event under the head. The claim may have fallen since."""
    expires_at: datetime | None
    claim_hash: str
    selfmodel_root: str
    statement: ClaimStatement
    receipts: int
    """Those that `evidence_digest` binds. Whoever carried the bundle may have added or dropped others."""
    erased: list[str]
    """Among those."""
    signed_by: str
    revoked_keys: list[str]
    signed_head: str


def verify_bundle(text: bytes, pinned: Collection[str]) -> ProvenClaim:
    bundle = _decode(text)

    # 1. A trusted key signed the head, and every entry is a leaf under it.
    entries = _decode_entries(bundle)
    head, signer, trusted = _prove_head(bundle, entries, pinned)
    for proven, entry in zip(bundle.entries, entries, strict=True):
        if not _is_included(proven.entry.encode(), entry.position, head.size, proven.proof, head.root):
            raise _wrong("entries", f"event {entry.position} is not in the log that the head signs")
    if entries[-1].position != head.size - 1:
        raise _wrong("entries", "the log's last event, which dates the head, is missing")

    # 2. The same head signs where the claim stood.
    standing = bundle.standing
    try:
        count, root = read_standings_line(bundle.signed_head)
    except SignatureError as error:
        raise _wrong("signed_head", str(error)) from None
    if not _is_included(standing.claim.leaf(), standing.index, count, standing.proof, root):
        raise _wrong("standing", "this is not the state of the claim that the head signs")

    # 3. The claim is signed, and its checkpoint lists it.
    added = _prove_claim(bundle, entries, trusted)

    # 4. The receipts are those that it was signed on, and give its value.
    try:
        bound = _prove_evidence(bundle.receipts, added.statement, entries)
    except (TypeError, OverflowError, pl.exceptions.PolarsError):
        # The signer is the party under audit, and may have signed links that are no links.
        raise _wrong("receipts", "they cannot be joined into packets") from None
    reasons = [each.reason for each in _about(entries, ev.Falsified) if each.claim_hash == added.claim_hash]
    reasons += [
        each.reason for each in _about(entries, ev.MarkedStale) if each.claim_hash == added.claim_hash
    ]
    return ProvenClaim(
        agent=added.agent,
        claim_id=added.claim_id,
        state=standing.claim.state,
        reason="; ".join(dict.fromkeys(reasons)) if reasons and standing.claim.state != "live" else None,
        state_known_at=entries[-1].at,
        expires_at=standing.claim.expires_at,
        claim_hash=added.claim_hash,
        selfmodel_root=added.selfmodel_root,
        statement=added.statement,
        receipts=len(bound),
        erased=[each.id for each in bundle.receipts if each.canonical is None and each.id in bound],
        signed_by=signer,
        revoked_keys=[each.key_id for each in _about(entries, ev.KeyRevoked)],
        signed_head=bundle.signed_head,
    )


def _wrong(part: str, cause: str) -> ProofError:
    return ProofError(f"bundle {part}".strip(), cause, _ASK_AGAIN)


def _about(entries: Sequence[ev.Entry], kind: type[Kind]) -> list[Kind]:
    return [entry.event for entry in entries if isinstance(entry.event, kind)]


def _decode(text: bytes) -> Bundle:
    if len(text) > MAX_BUNDLE_BYTES:
        raise _wrong("", f"it is larger than {MAX_BUNDLE_BYTES >> 20} MiB")
    text = text.removeprefix(b"\xef\xbb\xbf")
    try:
        bundle = msgspec.json.decode(text, type=Bundle)
    except (msgspec.MsgspecError, RecursionError, UnicodeError) as error:
        if newer := newer_format(text):
            cause = f"its format is {newer}, and this release reads up to {BUNDLE_FORMAT}"
            raise ProofError("bundle", cause, "Upgrade Glass Mind, and verify it again.") from None
        raise _wrong("", f"it is not a {BUNDLE_FORMAT} document: {str(error)[:200]}") from None
    if not 0 < len(bundle.entries) <= MAX_BUNDLE_ENTRIES or len(bundle.signed_head) > _LONGEST_HEAD:
        raise _wrong("", "it has no entries, too many, or an overlong head")
    return bundle


def _decode_entries(bundle: Bundle) -> list[ev.Entry]:
    try:
        entries = [ev.decode_entry(each.entry) for each in bundle.entries]
    except (msgspec.MsgspecError, RecursionError) as error:
        raise _wrong("entries", f"an event cannot be read: {str(error)[:200]}") from None
    positions = [entry.position for entry in entries]
    if positions != sorted(set(positions)):
        raise _wrong("entries", "the events are out of order")
    return entries


def _prove_head(
    bundle: Bundle, entries: Sequence[ev.Entry], pinned: Collection[str]
) -> tuple[TreeHead, str, set[str]]:
    signer = next((each.key_id for each in reversed(_about(entries, ev.KeyAdded))), "")
    try:
        origin = read_head_unverified(bundle.signed_head).origin
        trusted = trusted_keys(pinned, (entry.event for entry in entries), origin, signer)
        if signer not in trusted:
            raise SignatureError(f"its key {signer[:64]} is not the given one, and was not endorsed by it")
        return open_head(bundle.signed_head, [signer]), signer, trusted
    except ValueError as error:
        raise _wrong("signed_head", str(error)) from None


def _is_included(leaf: bytes, index: int, size: int, proof: Sequence[str], root: bytes) -> bool:
    try:
        return verify_inclusion(leaf_hash(leaf), index, size, [bytes.fromhex(node) for node in proof], root)
    except ValueError:
        return False


def _prove_claim(bundle: Bundle, entries: Sequence[ev.Entry], trusted: Collection[str]) -> ev.ClaimAdded:
    claim_hash = bundle.standing.claim.claim_hash
    listing: set[str | None] = set()
    for proven, entry in zip(bundle.entries, entries, strict=True):
        event, leaf = entry.event, proven.entry.encode()
        if isinstance(event, ev.SnapshotLanded) and claim_hash in event.body.capability_claims:
            listing.add(digest_as_logged(leaf, "body"))
        elif isinstance(event, ev.ClaimAdded) and event.claim_hash == claim_hash:
            if cause := why_unsigned(event, leaf, trusted):
                raise _wrong("claim", cause)
            if event.selfmodel_root not in listing:
                raise _wrong("claim", "the checkpoint that lists it is missing")
            return event
    raise _wrong("claim", "its signed statement is missing")


def _prove_evidence(
    receipts: Sequence[BundledReceipt], statement: ClaimStatement, entries: Sequence[ev.Entry]
) -> set[str]:
    """Returns the ids of the receipts that the statement binds."""
    erasures: dict[SessionKey, list[ev.ReceiptsErased]] = {}
    erased: dict[str, str] = {}
    for erasure in _about(entries, ev.ReceiptsErased):
        erased |= erasure.receipts
        erasures.setdefault((erasure.agent, erasure.session), []).append(erasure)
    rows = _rows(receipts, erased)
    if rows["receipt_sha256"].is_duplicated().any():
        raise _wrong("receipts", "a receipt stands in it twice")
    if set(rows.select(SESSION_KEY).unique().rows()) != set(sessions_of(statement)):
        raise _wrong("receipts", "they are not of the sessions that the claim names")
    signatures = [
        ev.LateSignature("", "", each.id, key, ed25519, bool(holds(each.id, key, ed25519)))
        for each in receipts
        for key, ed25519 in each.signatures
    ]
    config = next(iter(_about(entries, ev.ConfigUsed)), ev.ConfigUsed())
    evidence = DerivedEvidence(erasures, derive_sessions(rows, config, signatures))
    if cause := why_other_evidence(statement, evidence):
        raise _wrong("claim", cause)
    if cause := why_other_value(statement, evidence):
        if statement.verdict_rules != VERDICT_RULES_VERSION:
            rules = f"it was measured under {statement.verdict_rules[:80]}. Under {VERDICT_RULES_VERSION}"
            raise ProofError("bundle claim", f"{rules}, {cause}", "Verify it with a release of those rules.")
        raise _wrong("claim", cause)
    return set(bound_receipts(rows, statement.evidence))


def _rows(receipts: Sequence[BundledReceipt], erased: dict[str, str]) -> pl.DataFrame:
    readable = [each for each in receipts if each.canonical is not None]
    try:
        rows = rows_of_texts(each.canonical or "" for each in readable)
    except InvalidReceiptError as error:
        raise _wrong("receipts", f"one is not a receipt: {error}") from None
    for each, found in zip(readable, rows.select("receipt_sha256", "canonical").iter_rows(), strict=True):
        if (each.id, each.canonical) != found or each.links is not None:
            raise _wrong("receipts", f"{each.id[:64]} is not the digest of its text")
    blank = [each for each in receipts if each.canonical is None]
    for each in blank:
        if not _has_logged_links(each, erased):
            raise _wrong("receipts", f"{each.id[:64]} has no text, and is not as an erasure left it")
    kept = pl.DataFrame([each.links for each in blank], RECEIPT_COLUMNS | {"at": pl.String})
    return pl.concat([rows, kept.with_columns(pl.col("at").cast(pl.Int64).cast(TIME))])


def _has_logged_links(receipt: BundledReceipt, erased: dict[str, str]) -> bool:
    try:
        return digest(receipt.links) == erased.get(receipt.id)
    except (NotCanonicalError, RecursionError):
        return False
