"""From lines of text to valid receipts with their ids, or to the reason why one is none."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from hashlib import sha256
from operator import attrgetter
from typing import Any, NamedTuple, Union, get_args

import msgspec

from glassmind_platform.receipts.canonical import (
    NotCanonicalError,
    canonicalize_each,
    encode_prepared,
    sha256_hex,
)
from glassmind_platform.receipts.links import Body, Links, links_of
from glassmind_platform.receipts.predicates import MAX_NODES, count_nodes
from glassmind_platform.receipts.receipt import (
    MAX_LINE_BYTES,
    PPM,
    PREDICATE_FIELDS,
    REQUIRED_VALUES,
    AnyReceipt,
    Signature,
)

KINDS = tuple(kind.__struct_config__.tag for kind in get_args(AnyReceipt))
LINE_TOO_LONG = f"the line is longer than {MAX_LINE_BYTES // 2**20} MiB; send large values as digests"

_decoder: msgspec.json.Decoder[AnyReceipt] = msgspec.json.Decoder(AnyReceipt)


def _value_fields(kind: Any) -> tuple[tuple[str, ...], frozenset[str]]:
    """A kind's required values, and the fields that may hold the digest of a value."""
    names = getattr(kind.__annotations__["body"], "__struct_fields__", ())
    digests = frozenset(f"{name}_sha256" for name in names if f"{name}_sha256" in names)
    return REQUIRED_VALUES.get(kind.__struct_config__.tag, ()), digests


def _with_plain_values(struct: Any) -> Any:
    """The same struct for values that are parsed already, none of which is `Raw`."""
    if not (isinstance(struct, type) and issubclass(struct, msgspec.Struct)):
        return Any if struct is msgspec.Raw else struct
    fields = [
        (field.name, _with_plain_values(field.type), field.default)
        for field in msgspec.structs.fields(struct)
        if field.required or field.type is not msgspec.Raw
    ]
    config = struct.__struct_config__
    return msgspec.defstruct(
        struct.__name__, fields, kw_only=True, gc=False, tag=config.tag, tag_field=config.tag_field
    )


@cache
def _plain_receipts() -> Any:
    return list[Union[*map(_with_plain_values, get_args(AnyReceipt))]]  # type: ignore[misc]


_VALUE_FIELDS = dict(zip(KINDS, map(_value_fields, get_args(AnyReceipt)), strict=True))


class InvalidReceiptError(ValueError):
    """A line is not a receipt. The message gives the cause."""


class ParsedLines(NamedTuple):
    """A list for each aspect, with an item for each line."""

    ids: list[str]
    texts: list[bytes]
    """The canonical texts that were hashed."""
    envelopes: list[Any]
    """The receipts' typed fields, such as `seq` and `at`."""
    kinds: list[str]
    links: list[Links]
    signatures: list[Signature | None]


def parse_receipt(line: bytes) -> tuple[str, bytes, AnyReceipt, Signature | None]:
    """Return a line's receipt id, the canonical text that was hashed, the receipt and its signature."""
    parsed = parse_lines([line])
    return parsed.ids[0], parsed.texts[0], _decoder.decode(parsed.texts[0]), parsed.signatures[0]


def parse_lines(lines: Sequence[bytes], most_bytes: int = MAX_LINE_BYTES) -> ParsedLines:
    """All or none: one bad line raises its `InvalidReceiptError`.

    Each rule passes over all the lines, which takes half the time of all rules for each line.
    """
    if max(map(len, lines), default=0) > most_bytes:
        raise InvalidReceiptError(LINE_TOO_LONG)
    try:
        untyped, texts = canonicalize_each(lines)
    except NotCanonicalError as error:
        raise InvalidReceiptError(str(error)) from None
    if set(map(type, untyped)) - {dict}:
        raise InvalidReceiptError("a receipt is a JSON object, and this line holds something else")
    signatures: list[Signature | None] = [None] * len(lines)
    for index in [index for index, fields in enumerate(untyped) if "sig" in fields]:
        signatures[index] = _signature(untyped[index].pop("sig"))
        texts[index] = encode_prepared(untyped[index])
    envelopes = _typed(texts, untyped)
    kinds, bodies = [fields["kind"] for fields in untyped], [fields["body"] for fields in untyped]
    previous = list(map(attrgetter("prev"), envelopes))
    if [each is None for each in previous] != [each.seq == 0 for each in envelopes]:
        raise InvalidReceiptError("prev must be null when seq is 0, and the previous receipt's id otherwise")
    _check_bodies(kinds, bodies, texts)
    links = links_of(kinds, bodies)
    _check_hex("prev", previous)
    _check_hex("the receipt id that the body cites", [each.cites_sha256 for each in links])
    ids = [sha256(text).hexdigest() for text in texts]
    return ParsedLines(ids, texts, envelopes, kinds, links, signatures)


def _typed(texts: list[bytes], untyped: list[dict[str, Any]]) -> list[Any]:
    """Checking the values is quicker than parsing the texts again, but only the texts can be refused:
    a float that needs an exponent is a stand-in among the values."""
    with suppress(msgspec.ValidationError):
        return list(msgspec.convert(untyped, _plain_receipts()))
    receipts, decode = [], _decoder.decode
    try:
        for text in texts:
            receipts.append(decode(text))
    except msgspec.ValidationError as error:
        raise InvalidReceiptError(_explain(untyped[len(receipts)], error)) from None
    return receipts


def _signature(value: Any) -> Signature | None:
    try:
        return None if value is None else msgspec.convert(value, Signature)
    except msgspec.ValidationError:
        raise InvalidReceiptError('sig must be {"key": key id, "ed25519": base64}') from None


def _explain(fields: dict[str, Any], error: msgspec.ValidationError) -> str:
    if type(fields.get("v")) is int and fields["v"] > 1:
        return f"this is version {fields['v']} of the receipt format; upgrade Glass Mind to read it"
    if fields.get("kind") not in KINDS:
        return f"kind must be one of {', '.join(KINDS)}"
    return f"not a valid {fields['kind']} receipt: {str(error)[-300:]}"


def _check_hex(name: str, digests: Iterable[str | None]) -> None:
    if "".join(filter(None, digests)).encode().translate(None, b"0123456789abcdef"):
        raise InvalidReceiptError(f"{name} must be 64 lower-case hex digits")


def _check_bodies(kinds: list[str], bodies: list[Body], texts: list[bytes]) -> None:
    """The rules that span several fields."""
    for kind, body, text in zip(kinds, bodies, texts, strict=True):
        required, digest_fields = _VALUE_FIELDS[kind]
        for name in required:
            if name not in body and body.get(f"{name}_sha256") is None:
                raise InvalidReceiptError(f"a {kind} receipt needs {name} or {name}_sha256 in its body")
        if not digest_fields.isdisjoint(body):
            _check_digests(body, digest_fields)
        if kind == "forecast":
            _check_predictions(body, len(text))
        elif kind == "dream" and body["causal_evidence"]:
            raise InvalidReceiptError("a dream must say causal_evidence: false")


def _check_digests(body: Body, digest_fields: frozenset[str]) -> None:
    for digest_field in sorted(digest_fields):
        name, stated = digest_field.removesuffix("_sha256"), body.get(digest_field)
        if name in body and stated is not None and sha256_hex(encode_prepared(body[name])) != stated:
            raise InvalidReceiptError(f"{digest_field} is not the digest of the RFC 8785 form of {name}")


def _check_predictions(body: Body, size: int) -> None:
    outcomes = body.get("predicted_outcomes_ppm")
    if outcomes and sum(outcome["ppm"] for outcome in outcomes) > PPM:
        raise InvalidReceiptError(f"predicted_outcomes_ppm sums to more than {PPM}")
    if size < 2 * MAX_NODES:  # Each node takes at least two bytes.
        return
    predicates = [(name, body.get(name)) for name in PREDICATE_FIELDS]
    predicates += [("predicted_outcomes_ppm", each["when"]) for each in outcomes or ()]
    for name, predicate in predicates:
        if count_nodes(predicate) > MAX_NODES:
            raise InvalidReceiptError(f"a predicate in {name} has more than {MAX_NODES:,} nodes")
