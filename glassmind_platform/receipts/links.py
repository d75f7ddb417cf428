"""What a receipt says about its neighbours, as a flat row.

Packets are joined from these columns alone. They hold digests and flags but no content, so they
stay when a receipt is erased.
"""

from typing import Any, Final

from msgspec import Raw, Struct

from glassmind_platform.receipts.canonical import sha256_hex
from glassmind_platform.receipts.receipt import (
    Action,
    Admission,
    Afterstate,
    AnyReceipt,
    Attestation,
    Decision,
    Forecast,
    Revision,
)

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
_NULL: Final = Raw(b"null")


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


def links_of(receipt: AnyReceipt, body: dict[str, Any]) -> Links:
    """`body` is the receipt's, untyped."""
    if type(receipt) is Forecast:
        forecast = receipt.body
        choice = forecast.selected_candidate_sha256 or sha256_hex(forecast.selected_candidate)
        return Links(choice_sha256=choice, optional_fields=_field_bits(body), option_id=forecast.option_id)
    if type(receipt) is Action:
        return _action_links(receipt)
    if type(receipt) is Afterstate:
        return Links(receipt.body.action_sha256, optional_fields=_field_bits(body))
    if type(receipt) is Revision:
        cites, decision = receipt.body.afterstate_sha256, receipt.body.program_decision
        return Links(cites, optional_fields=_field_bits(body), program_decision=decision)
    if type(receipt) is Admission:
        return Links(receipt.body.commitment_sha256, nonce_sha256=receipt.body.nonce_sha256)
    if type(receipt) in (Decision, Attestation) and type(body.get("option_id")) is str:
        return Links(option_id=body["option_id"])
    return _NO_LINKS


def _action_links(receipt: Action) -> Links:
    action = receipt.body
    requested = action.requested_action_sha256 or sha256_hex(action.requested_action)
    accepted = action.accepted_action_sha256
    if accepted is None and action.accepted_action and action.accepted_action != _NULL:
        accepted = sha256_hex(action.accepted_action)
    return Links(
        action.commitment_sha256,
        choice_sha256=requested,
        option_id=action.option_id,
        nonce_sha256=action.motor_admission_nonce_sha256,
        runtime_accepted=action.runtime_accepted is not False,
        action_altered=accepted is not None and accepted != requested,
    )


def _field_bits(body: dict[str, Any]) -> int:
    bits = 0
    for key in body:
        if key in _BITS_BY_KEY and body[key] is not None:
            bits |= _BITS_BY_KEY[key]
    return bits
