"""The one conversion from any Python value to redacted JSON that a receipt can hold.

It never raises, consumes an iterator or changes the value. docs/how-to/recorder.md has the table.
"""

import base64
import dataclasses
import math
import os
import re
from collections import deque
from collections.abc import Iterable, Mapping, MappingView, Set
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from numbers import Number
from types import SimpleNamespace
from typing import Any, Final
from uuid import UUID

from ..receipts.canonical import (
    MAX_SAFE_INTEGER,
    canonical_json,
    encode_prepared,
    sha256_hex,
)
from ..redaction.redactor import REDACTED, Redactor

MAX_VALUE_BYTES: Final = 2**20
"""No kind of receipt has more than 15 values, so a line stays under 16 MiB."""
MAX_VALUE_DEPTH: Final = 48
"""Leaves 16 of a receipt's 64 levels for whatever surrounds the value."""

CYCLE: Final = "<cycle>"
TOO_DEEP: Final = "<nested too deep>"

# Work is counted in characters, and a value that needs more than this is not even hashed.
_MAX_WORK = 2**28
_WORK_PER_ITEM = 32
_MAX_BYTES_PER_WORK = 6  # A control character is spelled \u0000.
_MAX_DECIMAL_BITS = 2**18  # Beyond this, finding decimal digits takes seconds.
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


def to_json_value(value: object, redactor: Redactor, *, max_depth: int = MAX_VALUE_DEPTH) -> Any:
    """A redacted copy of the value, made of dicts, lists and JSON scalars.

    A result of more than `MAX_VALUE_BYTES` is replaced by `omitted(…)`, which keeps its digest.
    """
    conversion = _Conversion(redactor)
    plain = conversion.run(value, max_depth)
    if conversion.work * _MAX_BYTES_PER_WORK <= MAX_VALUE_BYTES:
        return plain
    canonical = conversion.encode(plain)
    return plain if len(canonical) <= MAX_VALUE_BYTES else omitted(canonical)


def encode_value(value: object, redactor: Redactor) -> bytes:
    """The RFC 8785 form of the converted value, even where it is longer than `MAX_VALUE_BYTES`."""
    conversion = _Conversion(redactor)
    return conversion.encode(conversion.run(value, MAX_VALUE_DEPTH))


def omitted(canonical: bytes) -> dict[str, Any]:
    """What stands in for a value that is too large to keep."""
    return {"$omitted": "too large", "sha256": sha256_hex(canonical), "bytes": len(canonical)}


def to_json_text(text: str, redactor: Redactor) -> str:
    """Redacted text that UTF-8 can encode: a lone surrogate is spelled out, as in `\\ud83d`."""
    text = redactor.text(text)
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def to_json_key(key: object, redactor: Redactor) -> str:
    """The name that a mapping's key gets, unless another key of that mapping has it already."""
    plain = to_json_value(key, redactor)
    return plain if isinstance(plain, str) else canonical_json(plain).decode()


class _TooLargeError(Exception):
    pass


class _Conversion:
    """One walk over one value. `room` is how many more levels of nesting are allowed."""

    __slots__ = ("_done", "_has_exponents", "_open", "_redactor", "work")

    def __init__(self, redactor: Redactor) -> None:
        self.work = 0
        self._redactor = redactor
        self._has_exponents = False
        self._open: set[int] = set()
        # By id and room: the result, its work, and the object, held so that its id is not used again.
        self._done: dict[tuple[int, int], tuple[Any, int, object]] = {}

    def run(self, value: object, room: int) -> Any:
        try:
            return self._convert(value, room)
        except _TooLargeError:
            return {"$omitted": "too large"}

    def encode(self, plain: Any) -> bytes:
        return canonical_json(plain) if self._has_exponents else encode_prepared(plain)

    def _spend(self, work: int) -> None:
        self.work += work
        if self.work > _MAX_WORK:
            raise _TooLargeError

    def _convert(self, value: Any, room: int) -> Any:
        kind = type(value)
        if kind is str:
            self._spend(len(value))
            text = to_json_text(value, self._redactor)
            if len(text) > len(value):
                self._spend(len(text) - len(value))
            return text
        if kind is int:
            return value if -MAX_SAFE_INTEGER <= value <= MAX_SAFE_INTEGER else self._big_integer(value)
        if kind is float:
            return self._float(value)
        if kind is bool or value is None:
            return value
        return self._once(value, room)

    def _once(self, value: Any, room: int) -> Any:
        """Convert a shared object once, but charge for each use: an exponential value fails at once."""
        identity = id(value)
        if identity in self._open:
            return CYCLE
        if earlier := self._done.get((identity, room)):
            self._spend(earlier[1])
            return earlier[0]
        self._open.add(identity)
        work_before = self.work
        try:
            if type(value) is dict:
                plain = self._object(value, room)
            elif type(value) is list or type(value) is tuple:
                plain = self._array(value, room)
            else:
                plain = self._other(value, room)
        except _TooLargeError:
            raise
        except Exception as error:
            plain = f"<unreadable {type(value).__name__}: {type(error).__name__}>"
        self._open.remove(identity)
        self._done[identity, room] = (plain, self.work - work_before, value)
        return plain

    def _big_integer(self, number: int) -> str:
        self._spend(number.bit_length())
        # `str` refuses more than 4,300 digits.
        return str(Decimal(number)) if number.bit_length() <= _MAX_DECIMAL_BITS else hex(number)

    def _float(self, number: float) -> int | float | str:
        if 1e-4 <= abs(number) <= MAX_SAFE_INTEGER or not number:
            return int(number) if number.is_integer() else number
        if math.isfinite(number):
            self._has_exponents = True
            return number
        return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"

    def _array(self, items: Any, room: int, *, is_ordered: bool = True) -> Any:
        if room <= 0:
            return TOO_DEEP
        self._spend(len(items) * _WORK_PER_ITEM)
        plain = [self._convert(item, room - 1) for item in items]
        if is_ordered:
            self._redactor.hide_named_items(plain)
        return plain

    def _object(self, mapping: Mapping[Any, Any], room: int) -> Any:
        if room <= 0:
            return TOO_DEEP
        self._spend(len(mapping) * _WORK_PER_ITEM)
        redactor = self._redactor
        fields = {}
        renamed = []
        for key, item in list(mapping.items()):
            plain = self._convert(item, room - 1)
            name = self._convert(key, room - 1)
            if type(name) is not str:
                name = self._convert(self.encode(name).decode(), room)
            if redactor.hides(name, plain):
                plain = REDACTED
            if type(key) is str and name == key:
                fields[name] = plain
            else:
                renamed.append((name, type(key).__name__, plain))
        if renamed:
            _add_without_collisions(fields, renamed)
        for name in redactor.paired_secrets(fields):
            fields[name] = REDACTED
        return fields

    def _other(self, value: Any, room: int) -> Any:
        if isinstance(value, Enum):
            return self._convert(value.value, room)
        if hasattr(type(value), "tolist") and not isinstance(value, memoryview):
            return self._tensor(value, room)
        if (scalar := _as_scalar(value)) is not None:
            return self._convert(scalar, room)
        if isinstance(value, bytes | bytearray | memoryview):
            return self._bytes(bytes(value))
        if getattr(type(value), "__pydantic_root_model__", False):
            return self._convert(value.root, room)
        if (fields := _as_mapping(value)) is not None:
            return self._object(fields, room)
        if isinstance(value, Set):
            items = self._array(value, room, is_ordered=False)
            return sorted(items, key=self._set_order) if type(items) is list else items
        if isinstance(value, list | tuple | deque | range | MappingView):
            return self._array(value, room)
        return self._convert(_ADDRESS.sub("", repr(value)), room)

    def _tensor(self, value: Any, room: int) -> Any:
        """NumPy's arrays and scalars, and whatever else follows its `tolist`."""
        shape = getattr(value, "shape", ())
        work = math.prod(shape) * _WORK_PER_ITEM
        if self.work + work > _MAX_WORK:
            raise _TooLargeError
        dtype = getattr(value, "dtype", None)
        dtype_kind = getattr(dtype, "kind", "O")
        if dtype_kind in "mM":
            value = value.astype(str)
        elif dtype_kind in "fc" and getattr(dtype, "char", "") in ("g", "G"):
            value = value.astype(float if dtype_kind == "f" else complex)  # Long doubles list as themselves.
        elif _holds_small_integers(value, dtype_kind) and work and len(shape) <= room:
            self._spend(work)
            return value.tolist()  # An image needs no walk.
        return self._convert(value.tolist(), room)

    def _bytes(self, data: bytes) -> Any:
        try:
            return self._convert(data.decode(), 0)
        except UnicodeDecodeError:
            self._spend(len(data))
            redacted = self._redactor.text(data.decode("latin-1")).encode("latin-1")
            return "base64:" + base64.b64encode(redacted).decode()

    def _set_order(self, plain: Any) -> tuple[int, Any]:
        if type(plain) in (int, float):
            return 0, plain
        return (1, plain) if type(plain) is str else (2, self.encode(plain))


def _holds_small_integers(array: Any, dtype_kind: str) -> bool:
    return type(array).__name__ == "ndarray" and dtype_kind in "biu" and array.itemsize <= 4


def _add_without_collisions(fields: dict[str, Any], renamed: list[tuple[str, str, Any]]) -> None:
    copies: dict[str, int] = {}
    for wanted, _, plain in sorted(renamed, key=lambda entry: entry[:2]):
        name = wanted
        while name in fields:
            copies[wanted] = copies.get(wanted, 1) + 1
            name = f"{wanted}#{copies[wanted]}"
        fields[name] = plain


def _as_scalar(value: Any) -> str | int | float | None:
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int.__int__(value)
    if isinstance(value, float):
        return float.__float__(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    return str(value) if isinstance(value, Number | UUID) else None


def _as_mapping(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, BaseException):
        return {"type": type(value).__name__, "message": _message(value)}
    if isinstance(value, SimpleNamespace):
        return vars(value)
    names = _field_names(value)
    return None if names is None else {name: getattr(value, name) for name in names if hasattr(value, name)}


def _message(error: BaseException) -> str:
    try:
        return _ADDRESS.sub("", str(error))
    except Exception:
        return "<unreadable>"


def _field_names(value: Any) -> Iterable[str] | None:
    """A record's fields, without those that its author keeps out of its `repr`."""
    kind = type(value)
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind) if field.repr]
    if hasattr(kind, "__attrs_attrs__"):
        return [field.name for field in kind.__attrs_attrs__ if field.repr]
    if hasattr(kind, "__pydantic_fields_set__"):
        # Not `model_dump`, which runs the model's serializers and drains its iterators.
        shown = [name for name, field in kind.model_fields.items() if field.repr and not field.exclude]
        return [*shown, *(value.model_extra or ())]
    names: Iterable[str] | None = getattr(
        kind, "_fields" if isinstance(value, tuple) else "__struct_fields__", None
    )
    return names
