"""What a receipt says about its neighbours, as a flat row.

Packets are joined from these columns alone. They hold digests and flags but no content, so they
stay when a receipt is erased.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, Final

from msgspec import Struct

from glassmind_platform.receipts.canonical import encode_prepared, sha256_hex

OPTIONAL_FIELDS: Final = {
    "semantic_state": "forecast",
    "belief_before": "forecast",
    "goal_hypothesis": "forecast",
    "mechanism_hypothesis": "forecast",
    "expected_effect": "forecast",
    "falsifier": "forecast",
    "expected_progress_predicate": "forecast",
    "regress_predicate": "forecast",
    "success_predicate": "forecast",
    "predicted_outcomes_ppm": "forecast",
    "semantic_delta": "afterstate",
    "belief_after": "revision",
}
"""Fields whose presence a packet shows, with the kind that carries each. Stored lakes fix the order."""

FIELD_BITS: Final = {name: 1 << position for position, name in enumerate(OPTIONAL_FIELDS)}
_BITS_BY_KEY: Final = FIELD_BITS | {f"{name}_sha256": bit for name, bit in FIELD_BITS.items()}
_LONGEST_KEPT_CHOICE: Final = 256

Body = dict[str, Any]
"""Of a valid receipt, as `canonicalize` gives it."""


class Links(Struct, frozen=True, gc=False):
    cites_sha256: str | None = None
    """The forecast that an action or admission cites, an afterstate's action, a revision's afterstate."""
    choice_sha256: str | None = None
    """The digest of a forecast's selected candidate, or of an action's requested action."""
    optional_fields: int = 0
    """The `FIELD_BITS` of the optional fields that are present."""
    program_decision: str | None = None
    option_id: str | None = None
    nonce_sha256: str | None = None
    runtime_accepted: bool | None = None
    action_altered: bool | None = None
    """The runtime accepted another action than the one requested."""


LINK_NAMES: Final = Links.__struct_fields__
_NO_LINKS: Final = Links()


def links_of(kinds: list[str], bodies: list[Body]) -> list[Links]:
    return [
        _BY_KIND[kind](body) if kind in _BY_KIND else _NO_LINKS
        for kind, body in zip(kinds, bodies, strict=True)
    ]


def _forecast(body: Body) -> Links:
    choice = body.get("selected_candidate_sha256") or _digest(body["selected_candidate"])
    return Links(None, choice, _field_bits(body), option_id=body.get("option_id"))


def _action(body: Body) -> Links:
    requested = body.get("requested_action_sha256") or _digest(body["requested_action"])
    accepted = body.get("accepted_action_sha256")
    if accepted is None and body.get("accepted_action") is not None:
        accepted = _digest(body["accepted_action"])
    return Links(
        body.get("commitment_sha256"),
        requested,
        option_id=body.get("option_id"),
        nonce_sha256=body.get("motor_admission_nonce_sha256"),
        runtime_accepted=body.get("runtime_accepted") is not False,
        action_altered=accepted is not None and accepted != requested,
    )


def _option(body: Body) -> Links:
    return Links(option_id=body["option_id"]) if type(body.get("option_id")) is str else _NO_LINKS


_BY_KIND: Final[dict[str, Callable[[Body], Links]]] = {
    "forecast": _forecast,
    "action": _action,
    "afterstate": lambda body: Links(body["action_sha256"], None, _field_bits(body)),
    "revision": lambda body: Links(
        body.get("afterstate_sha256"), None, _field_bits(body), body["program_decision"]
    ),
    "admission": lambda body: Links(body["commitment_sha256"], nonce_sha256=body["nonce_sha256"]),
    "decision": _option,
    "attestation": _option,
}


def _digest(choice: Any) -> str:
    text = encode_prepared(choice)
    return _digest_once(text) if len(text) <= _LONGEST_KEPT_CHOICE else sha256_hex(text)


# Agents choose among few actions, and an action repeats its forecast's choice.
_digest_once = lru_cache(maxsize=1024)(sha256_hex)


def _field_bits(body: Body) -> int:
    bits = 0
    for key in body:
        if key in _BITS_BY_KEY and body[key] is not None:
            bits |= _BITS_BY_KEY[key]
    return bits
