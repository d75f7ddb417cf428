"""RFC 8785 canonical JSON, and SHA-256 digests of it.

msgspec's sorted output is RFC 8785 except for whole floats, exponents, and keys that sort
differently in UTF-16. Floats are prepared before encoding and such keys are sorted again, so the
result always equals the `rfc8785` library's. A property test holds the two together.
"""

import hashlib
import json
import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
import rfc8785

MAX_SAFE_INTEGER = 2**53 - 1
MAX_NESTING = 64

# Below this, msgspec and ECMAScript disagree about when to write an exponent.
_SMALLEST_PLAIN_FLOAT = 1e-5

_sorted_encoder = msgspec.json.Encoder(order="sorted")
_plain_encoder = msgspec.json.Encoder()


class NotCanonicalError(ValueError):
    """A value or a text has no RFC 8785 form."""


def sha256_hex(data: bytes | msgspec.Raw) -> str:
    return hashlib.sha256(data).hexdigest()


def digest(value: Any) -> str:
    """The lower-case hex SHA-256 of a JSON value's RFC 8785 form."""
    return sha256_hex(canonical_json(value))


def canonical_json(value: Any) -> bytes:
    """The RFC 8785 form of a value made of dicts, lists, tuples and JSON scalars."""
    return encode_prepared(_prepare(value))


def prepare_float(number: float) -> int | float | msgspec.Raw:
    """A stand-in for a finite float that `encode_prepared` spells as RFC 8785 does."""
    if _SMALLEST_PLAIN_FLOAT <= abs(number) <= MAX_SAFE_INTEGER:
        return int(number) if number.is_integer() else number
    if not math.isfinite(number):
        raise NotCanonicalError("a number is not finite")
    return msgspec.Raw(rfc8785.dumps(number)) if number else 0


def encode_prepared(value: Any) -> bytes:
    """The RFC 8785 form of a value with safe integers, text keys, and floats from `prepare_float`."""
    try:
        text = _sorted_encoder.encode(value)
    except UnicodeEncodeError as error:
        raise NotCanonicalError("a string holds a lone surrogate") from error
    return _plain_encoder.encode(_in_utf16_order(value)) if _may_sort_otherwise(text) else text


def canonicalize(text: bytes) -> tuple[Any, bytes]:
    """Parse JSON text strictly, and return the prepared value and its RFC 8785 form.

    Refuses what would let two different texts share a digest: duplicate keys and integers that a
    double cannot hold. Also refuses nesting beyond `MAX_NESTING`.
    """
    try:
        value = _preparing_decoder.decode(text)
    except RecursionError:
        raise NotCanonicalError(_TOO_DEEP) from None
    except (msgspec.DecodeError, ValueError) as error:
        raise NotCanonicalError(_explain_parse_failure(text, error)) from None
    if _may_pass_a_limit(b"\0" + text):
        _check_limits(value, depth=1)
    canonical = encode_prepared(value)
    if _may_repeat_a_key(text, canonical):
        try:
            json.loads(text, object_pairs_hook=_refuse_duplicates)
        except RecursionError:  # In a value that its duplicate replaced, and that no limit has seen.
            raise NotCanonicalError(_TOO_DEEP) from None
    return value, canonical


def canonicalize_each(texts: Sequence[bytes]) -> tuple[list[Any], list[bytes]]:
    """As `canonicalize` for each text, and twice as fast where none of them needs a closer look."""
    joined = b"\0".join([b"", *texts])
    if not _may_pass_a_limit(joined):
        with suppress(msgspec.DecodeError, ValueError, RecursionError):
            values = list(map(_preparing_decoder.decode, texts))
            forms = list(map(_sorted_encoder.encode, values))
            joined_forms = b"\0".join([b"", *forms])
            if not _may_sort_otherwise(joined_forms) and not _may_repeat_a_key(joined, joined_forms):
                return values, forms
    pairs = [canonicalize(text) for text in texts]
    return [value for value, _ in pairs], [form for _, form in pairs]


def may_hold_large_float(text: bytes) -> bool:
    """RFC 8785 spells 1e20 as an integer, which only `load_canonical` reads back as the float that it is."""
    return text.translate(_OUTLINE).rfind(_LONG_INTEGER) >= 0  # Twice as quick as from the front.


def load_canonical(text: bytes | str) -> Any:
    """Parse text that `canonical_json` wrote, so that encoding the result gives that text again."""
    return json.loads(text, parse_int=_integer_or_large_float)


def _prepare_float_text(text: str) -> int | float | msgspec.Raw:
    number = float(text)
    # The common case without a further call: a fraction that needs no exponent.
    return number if number % 1 > _SMALLEST_PLAIN_FLOAT < abs(number) else prepare_float(number)


_TOO_DEEP = f"values are nested more than {MAX_NESTING} deep"
_preparing_decoder = msgspec.json.Decoder(float_hook=_prepare_float_text)
# Digits become 0, and whatever can stand before a number becomes ':'. One search then finds long ones.
_OUTLINE = bytes.maketrans(b"123456789,[- \t\r\n\0", b"000000000::::::::")
_LONG_INTEGER = b":" + b"0" * len(str(MAX_SAFE_INTEGER))
_AS_BRACE = bytes.maketrans(b"[", b"{")
_ALL_BUT_OPENERS = bytes(set(range(256)) - set(b"{[\0"))


def _may_pass_a_limit(texts: bytes) -> bool:
    """Each text comes after a NUL, which JSON cannot hold."""
    openers = texts.translate(_AS_BRACE, _ALL_BUT_OPENERS)
    return b"{" * (MAX_NESTING + 1) in openers or may_hold_large_float(texts)


def _may_sort_otherwise(text: bytes) -> bool:
    """Code points and UTF-16 units sort differently only where U+E000..U+FFFF is involved."""
    return not text.isascii() and (b"\xee" in text or b"\xef" in text)


def _may_repeat_a_key(text: bytes, canonical: bytes) -> bool:
    """A dropped duplicate takes its colon with it, unless an escaped colon makes up for it."""
    return canonical != text and (canonical.count(b":") != text.count(b":") or b"\\u003" in text)


def _prepare(value: Any) -> Any:
    if value is None or isinstance(value, str | bool):
        return value
    if isinstance(value, int):
        return _safe_integer(value)
    if isinstance(value, float):
        return prepare_float(float(value))
    if isinstance(value, dict):
        if not all(isinstance(key, str) for key in value):
            raise NotCanonicalError("an object has a key that is not a string")
        return {key: _prepare(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_prepare(item) for item in value]
    raise NotCanonicalError(f"a {type(value).__name__} is not a JSON value")


def _safe_integer(number: int) -> int:
    if abs(number) > MAX_SAFE_INTEGER:
        raise NotCanonicalError("an integer lies beyond ±(2^53 - 1); send it as a string")
    return number


def _integer_or_large_float(text: str) -> int | float:
    number = int(text)
    return number if abs(number) <= MAX_SAFE_INTEGER else float(number)


def _in_utf16_order(value: Any) -> Any:
    if isinstance(value, dict):
        keys = sorted(value, key=lambda key: key.encode("utf-16-be"))
        return {key: _in_utf16_order(value[key]) for key in keys}
    if isinstance(value, list | tuple):
        return [_in_utf16_order(item) for item in value]
    return value


def _check_limits(value: Any, depth: int) -> None:
    if type(value) is int:
        _safe_integer(value)
    elif isinstance(value, dict | list):
        if depth > MAX_NESTING:
            raise NotCanonicalError(_TOO_DEEP)
        for item in value.values() if isinstance(value, dict) else value:
            _check_limits(item, depth + 1)


def _refuse_duplicates(pairs: list[tuple[str, Any]]) -> None:
    seen: set[str] = set()
    for key, _ in pairs:
        if key in seen:
            raise NotCanonicalError(f"the key {key[:60]!r} appears twice in one object")
        seen.add(key)


def _explain_parse_failure(text: bytes, error: Exception) -> str:
    """Name the cause where the standard parser, which is laxer, shows what it is."""

    def refuse_constant(name: str) -> None:
        raise NotCanonicalError(f"{name} is not a JSON number; send null or a string")

    try:
        canonical_json(json.loads(text.decode(), parse_constant=refuse_constant))
    except NotCanonicalError as cause:
        return str(cause)
    except UnicodeDecodeError as cause:
        return f"byte {cause.start + 1} is not UTF-8"
    except json.JSONDecodeError as cause:
        if cause.msg == "Extra data":
            return f"not JSON: more follows the value at column {cause.pos + 1}; end each with a line feed"
        return f"not JSON: {cause.msg.removesuffix(' at')} at column {cause.pos + 1}"
    except (RecursionError, ValueError):
        pass
    return f"not JSON: {error}"
