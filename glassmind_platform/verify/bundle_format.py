"""The bundle: one claim, with all that is needed to check it, as one JSON document. A stored format."""

import re
from typing import Any, Final, Literal

import msgspec

from glassmind_platform.audit.standings import ClaimStanding

BUNDLE_FORMAT: Final = "glassmind-bundle-v1"
MAX_BUNDLE_BYTES: Final = 512 * 1024 * 1024
MAX_BUNDLE_ENTRIES: Final = 10_000
_ANY_FORMAT: Final = re.compile(r"glassmind-bundle-v[1-9][0-9]{0,8}")


class _Part(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Nothing may ride along in a bundle that is not checked."""


class ProvenEntry(_Part, frozen=True):
    entry: str
    """The leaf of the audit tree. Its `position` is its index."""
    proof: list[str]


class ProvenStanding(_Part, frozen=True):
    claim: ClaimStanding
    index: int
    proof: list[str]


class BundledReceipt(_Part, frozen=True):
    id: str
    canonical: str | None = None
    links: dict[str, Any] | None = None
    """In place of the text, for an erased receipt."""
    signatures: list[tuple[str, str]] = msgspec.field(default_factory=list)
    """Each a key id and a signature."""


class Bundle(_Part, frozen=True):
    format: Literal["glassmind-bundle-v1"]
    signed_head: str
    standing: ProvenStanding
    entries: list[ProvenEntry]
    """In order: the claim, its checkpoint, why it is not live, keys, erasures, and the log's last event."""
    receipts: list[BundledReceipt]
    """The measured sessions in full, as they were when the claim was signed."""


class _Named(msgspec.Struct):
    """The one field that every format keeps in its place."""

    format: str


def newer_format(text: bytes) -> str | None:
    """The format that the text names, if it is that of a later release."""
    try:
        name = msgspec.json.decode(text, type=_Named).format
    except (msgspec.MsgspecError, RecursionError, UnicodeError):
        return None
    return name if name != BUNDLE_FORMAT and _ANY_FORMAT.fullmatch(name) else None
