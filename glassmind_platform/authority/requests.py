"""From a caller's bytes to a typed request, or to a named refusal. Nothing here raises over its input."""

from typing import Any, NamedTuple

import msgspec
from msgspec.structs import asdict

from glassmind_platform.receipts.canonical import canonical_json, load_canonical, sha256_hex
from glassmind_platform.receipts.parsing import parse_receipt
from glassmind_platform.receipts.receipt import DIGESTIBLE_FIELDS, Forecast
from glassmind_platform.recorder import gate_wire as wire
from glassmind_platform.recorder.values import MAX_VALUE_DEPTH, encode_value
from glassmind_platform.redaction.redactor import NO_REDACTION

_decode_hello = msgspec.json.Decoder(wire.Hello).decode
_decode_request = msgspec.json.Decoder(wire.Request).decode


class Sealing(NamedTuple):
    """A request for admission, with its forecast read."""

    binding: wire.Binding
    forecast_sha256: str


class Spending(NamedTuple):
    request: wire.Spend
    action: Any


class Resetting(NamedTuple):
    request: wire.Reset
    options: dict[str, Any]


Parsed = wire.Open | Resetting | Sealing | Spending | wire.End | wire.Close


def parse_token(payload: bytes) -> str | None:
    try:
        return _decode_hello(payload).token
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None


def parse_request(payload: bytes) -> Parsed | wire.Refusal:
    try:
        return _read_values(_decode_request(payload))
    except RecursionError:
        cause = "it is nested too deep"
    except (msgspec.DecodeError, ValueError) as error:
        cause = str(error)
    return wire.Refusal("malformed", f"the request cannot be read: {cause}.\nSee docs/how-to/gate.md.")


def describe(request: Parsed) -> dict[str, Any]:
    """What was attempted, for the record. It holds no nonce and none of the agent's values."""
    if isinstance(request, Sealing):
        return {"op": "admit", "forecast_sha256": request.forecast_sha256, **asdict(request.binding)}
    if isinstance(request, Spending):
        return {"op": "spend", **asdict(request.request.binding)}
    message = request.request if isinstance(request, Resetting) else request
    names = {name: getattr(message, name, None) for name in ("agent", "session", "episode")}
    return {"op": message.__struct_config__.tag, **{key: name for key, name in names.items() if name}}


def _read_values(request: wire.Request) -> Parsed:
    if isinstance(request, wire.Admit):
        return _read_forecast(request)
    if isinstance(request, wire.Spend):
        return Spending(request, _read_json(request.action) if request.action else None)
    if isinstance(request, wire.Reset):
        options = _read_json(request.options)
        if not isinstance(options, dict):
            raise ValueError("options must be an object")
        return Resetting(request, options)
    if isinstance(request, wire.Open) and not set(request.private) <= DIGESTIBLE_FIELDS.keys():
        raise ValueError(f"private takes these names: {', '.join(DIGESTIBLE_FIELDS)}")
    return request


def _read_json(text: msgspec.Raw) -> Any:
    """Integers beyond 2^53 are read as floats, since that is how RFC 8785 spells 1e20."""
    try:
        value = load_canonical(bytes(text))
    except OverflowError:
        raise ValueError("a number is too large") from None
    # What the conversion would cut off is in no digest, so no admission covers it.
    if canonical_json(value) != encode_value(value, NO_REDACTION):
        raise ValueError(f"a value is too large, or nested more than {MAX_VALUE_DEPTH} deep")
    return value


def _read_forecast(request: wire.Admit) -> Sealing:
    forecast_sha256, _, receipt, _ = parse_receipt(bytes(request.forecast))
    if not isinstance(receipt, Forecast):
        raise ValueError("forecast must be a receipt of kind forecast")
    body = receipt.body
    fields = {
        **{name: getattr(receipt, name) for name in ("agent", "session", "episode", "turn", "source")},
        "observation_sha256": body.observation_sha256 or sha256_hex(body.observation),
        "candidate_sha256": body.selected_candidate_sha256 or sha256_hex(body.selected_candidate),
        "action_schema_sha256": request.action_schema_sha256,
    }
    return Sealing(msgspec.convert(fields, wire.Binding), forecast_sha256)
