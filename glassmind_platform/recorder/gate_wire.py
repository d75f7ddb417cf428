"""What a gate and its callers say to each other, and where they find each other.

A frame is a length of four bytes, big-endian, and then that much JSON. The caller sends `Hello`,
and then one request at a time. Each frame gets one reply, which may be a `Refusal`.
"""

from pathlib import Path
from typing import Annotated, Final, Literal

import msgspec
from msgspec import Meta, Raw, Struct

from ..receipts.receipt import ABSENT, MAX_LINE_BYTES, Count, Digest

HEADER_BYTES: Final = 4
MAX_FRAME_BYTES: Final = MAX_LINE_BYTES + 1024
IDLE_SECONDS: Final = 60
"""The gate hangs up on a connection that has been silent for this long."""

GATE_SOURCE: Final = "gate"
BODY_SOURCE: Final = "body"

Role = Literal["actor", "observer"]
Mode = Literal["countersigning", "enforcing"]
RefusalCode = Literal[
    "unauthenticated",
    "oversized",
    "too_slow",
    "malformed",
    "busy",
    "cannot_record",
    "observer",
    "session_exists",
    "unknown_session",
    "session_closed",
    "wrong_mode",
    "second_forecast",
    "not_admitted",
    "already_spent",
    "wrong_source",
    "wrong_observation",
    "wrong_candidate",
    "wrong_action_schema",
    "stale_observation",
    "not_reset",
    "second_reset",
]
Name = Annotated[str, Meta(min_length=1, max_length=2000)]


class Message(Struct, tag_field="op", forbid_unknown_fields=True, omit_defaults=True, frozen=True):
    pass


class Binding(Struct, forbid_unknown_fields=True, frozen=True):
    """All that an admission is good for."""

    agent: Name
    session: Name
    episode: Name
    turn: Count
    source: Name
    observation_sha256: Digest
    candidate_sha256: Digest
    action_schema_sha256: Digest


class Hello(Message, tag="hello", frozen=True):
    v: Literal[1]
    token: str


class Open(Message, tag="open", frozen=True):
    agent: Name
    session: Name
    source: Name
    """The one source whose forecasts are admitted."""
    private: Annotated[tuple[Name, ...], Meta(max_length=16)] = ()
    """The values that an enforcing gate is to record as digests."""


class Reset(Message, tag="reset", frozen=True):
    agent: Name
    session: Name
    episode: Name
    options: Raw


class Admit(Message, tag="admit", frozen=True):
    forecast: Raw
    """The whole receipt, so that the gate works out every digest itself."""
    action_schema_sha256: Digest


class Spend(Message, tag="spend", frozen=True):
    binding: Binding
    nonce: Annotated[str, Meta(max_length=64)]
    action: Raw = ABSENT
    """What an enforcing gate is to run. A countersigning gate takes none."""
    critic_attestation_sha256: Digest | None = None
    option_id: Name | None = None
    sdk_call_id: Name | None = None


class End(Message, tag="end", frozen=True):
    agent: Name
    session: Name
    episode: Name


class Close(Message, tag="close", frozen=True):
    agent: Name
    session: Name


class Welcome(Message, tag="welcome", frozen=True):
    key_id: str
    mode: Mode
    role: Role
    strangers: int
    """Connections turned away unauthenticated since the gate started. This count is their only trace."""


class Admitted(Message, tag="admitted", frozen=True):
    binding: Binding
    nonce: str


class Done(Message, tag="done", frozen=True):
    result: Raw = Raw(b"null")
    """What the body returned, if one ran."""
    error: str | None = None
    """What the body raised."""
    afterstate_sha256: str | None = None


class Refusal(Message, tag="refusal", frozen=True):
    code: RefusalCode
    explanation: str


Request = Open | Reset | Admit | Spend | End | Close
Reply = Welcome | Admitted | Done | Refusal


def frame(message: Message) -> bytes:
    payload = msgspec.json.encode(message)
    return len(payload).to_bytes(HEADER_BYTES) + payload


def state_folder(home: Path) -> Path:
    return home / ".glassmind" / "gate"


def address_file(home: Path) -> Path:
    return state_folder(home) / "address"


def token_file(home: Path, role: Role) -> Path:
    return state_folder(home) / f"{role}.token"
