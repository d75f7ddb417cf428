"""An event in its place in the log, and the bytes that are hashed for it."""

from contextlib import suppress
from datetime import datetime

import msgspec

from glassmind_platform.audit.events.alerts import AlertEvent
from glassmind_platform.audit.events.base import Event
from glassmind_platform.audit.events.claims import ClaimEvent
from glassmind_platform.audit.events.custody import CustodyEvent
from glassmind_platform.audit.events.evidence import EvidenceEvent
from glassmind_platform.claims.statements import as_json
from glassmind_platform.receipts.canonical import canonical_json, load_canonical, may_hold_large_float

AnyEvent = CustodyEvent | EvidenceEvent | ClaimEvent | AlertEvent


class Entry(msgspec.Struct, frozen=True):
    """An event in its place. Its RFC 8785 form is a leaf of the audit tree."""

    position: int
    at: datetime
    event: AnyEvent


_entry_decoder = msgspec.json.Decoder(Entry)


def encode_entry(entry: Entry) -> bytes:
    return canonical_json(as_json(entry))


def decode_entry(text: bytes | str) -> Entry:
    text = text.encode(errors="replace") if isinstance(text, str) else text
    if may_hold_large_float(text):
        with suppress(ValueError, OverflowError):  # The decoder then says what is wrong with the text.
            text = msgspec.json.encode(load_canonical(text))
    return _entry_decoder.decode(text)


def event_type(event: Event) -> str:
    return str(event.__struct_config__.tag)


def same_event(first: Event, second: Event) -> bool:
    """Equal as JSON, where `true` is not `1`."""
    return canonical_json(as_json(first)) == canonical_json(as_json(second))
