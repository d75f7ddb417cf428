import dataclasses
import enum
import json
from collections import defaultdict, deque, namedtuple
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import numpy as np
import pydantic
import pytest
import rfc8785
from hypothesis import given
from hypothesis import strategies as st

from glassmind_platform.receipts.parsing import parse_receipt
from glassmind_platform.receipts.stream import Stream
from glassmind_platform.recorder.values import encode_value, to_json_value
from glassmind_platform.redaction.redactor import Redactor
from support.receipts import digest_of

KEY = "sk-" + "a1B2c3D4" * 4
REDACTOR = Redactor()


def convert(value):
    return to_json_value(value, REDACTOR)


class Move(enum.Enum):
    LEFT = 0


class Label(str):
    pass


@dataclasses.dataclass
class Login:
    user: str
    password: str
    hidden: str = dataclasses.field(default="x", repr=False)


class Reply(pydantic.BaseModel, extra="allow"):
    text: str
    pin: pydantic.SecretStr


class Shown:
    def __init__(self, text):
        self.text = text

    def __repr__(self):
        return self.text.format()


CONVERSIONS = {
    "not finite": ([float("nan"), float("inf"), -float("inf")], ["NaN", "Infinity", "-Infinity"]),
    "floats": ([5.0, -0.0, 1e-7, 1e20, 0.5], [5, 0, 1e-7, 1e20, 0.5]),
    "the largest safe integer": (2**53 - 1, 9007199254740991),
    "big integers": ([2**53 + 1, -(2**64)], ["9007199254740993", "-18446744073709551616"]),
    "more digits than str gives": (10**5000, "1" + "0" * 5000),
    "broken text": ("a\ud83d\0é", "a\\ud83d\0é"),
    "a subclass of str": (Label("a"), "a"),
    "bytes": ([b"ok", bytearray(b"\xff\x00"), memoryview(b"a")], ["ok", "base64:/wA=", "a"]),
    "a key in bytes": ([KEY.encode(), b"\xff " + KEY.encode()], ["[REDACTED]", "base64:/yBbUkVEQUNURURd"]),
    "NumPy scalars": ([np.int64(3), np.bool(True), np.float32(0.5), np.longdouble(2)], [3, True, 0.5, 2]),
    "NumPy arrays": ([np.eye(2, dtype=np.uint8), np.array([np.nan])], [[[1, 0], [0, 1]], ["NaN"]]),
    "a big NumPy integer": (np.array([2**63], dtype=np.uint64), ["9223372036854775808"]),
    "a NumPy date": (np.datetime64("2026-03-01"), "2026-03-01"),
    "other keys": ({(1, 2): 1, None: 2, Move.LEFT: 3}, {"[1,2]": 1, "null": 2, "0": 3}),
    "keys that collide": ({1: "a", "1": "b", "1#2": "c"}, {"1": "b", "1#2": "c", "1#3": "a"}),
    "secrets as keys": ({KEY: 1, KEY + "x": 2}, {"[REDACTED]": 1, "[REDACTED]#2": 2}),
    "a set": ({"b", 10, "a", 9, (1,)}, [9, 10, "a", "b", [1]]),
    "sequences": ([(1,), deque([2]), range(2), {"a": 3}.values()], [[1], [2], [0, 1], [3]]),
    "a mapping": (defaultdict(list, a=[1]), {"a": [1]}),
    "a named tuple": (namedtuple("Point", "x y")(1, 2), {"x": 1, "y": 2}),
    "a dataclass": (Login("ann", "pw"), {"user": "ann", "password": "[REDACTED]"}),
    "a model": (Reply(text="a", pin="1", n=2), {"text": "a", "pin": "SecretStr('**********')", "n": 2}),
    "a root model": (pydantic.RootModel[list[int]]([1]), [1]),
    "times": ([datetime(2026, 3, 1, tzinfo=UTC), timedelta(minutes=1)], ["2026-03-01T00:00:00+00:00", 60]),
    "text-like": ([Path("/a"), Decimal("1.10")], ["/a", "1.10"]),
    "a UUID": (UUID(int=0), "00000000-0000-0000-0000-000000000000"),
    "an exception": (ValueError(f"bad {KEY}"), {"type": "ValueError", "message": "bad [REDACTED]"}),
    "an object": (object(), "<object object>"),
    "a key in a repr": (Shown(f"Client({KEY})"), "Client([REDACTED])"),
    "a repr that raises": ([Shown(None), 1], ["<unreadable Shown: AttributeError>", 1]),
}


@pytest.mark.parametrize(("value", "expected"), CONVERSIONS.values(), ids=CONVERSIONS)
def test_each_kind_of_value_is_converted_as_documented(value, expected):
    assert json.dumps(convert(value), sort_keys=True) == json.dumps(expected, sort_keys=True)
    assert encode_value(value, REDACTOR) == rfc8785.dumps(expected)


def test_a_cycle_is_marked_and_mere_sharing_is_not():
    shared = [1]
    value = {"a": shared, "b": [shared], "c": shared}
    value["self"] = value
    assert convert(value) == {"a": [1], "b": [[1]], "c": [1], "self": "<cycle>"}


def test_a_deep_value_is_cut_at_48_levels():
    value = []
    for _ in range(5000):
        value = [value]
    assert json.dumps(convert(value)) == "[" * 48 + '"<nested too deep>"' + "]" * 48


def test_a_large_value_keeps_its_digest():
    value = {"output": "x" * 2**20}
    assert convert(value) == {"$omitted": "too large", "sha256": digest_of(value), "bytes": 2**20 + 13}


def test_a_value_that_could_never_be_written_out_is_given_up():
    doubling = [0]
    for _ in range(45):
        doubling = [doubling, doubling]
    for value in (doubling, range(10**12), np.broadcast_to(0, (10**6, 10**6))):
        assert convert(value) == {"$omitted": "too large"}


def test_no_iterator_is_consumed():
    class Lazy(pydantic.BaseModel):
        items: Iterable[int]

    generator, model = (n for n in range(3)), Lazy(items=iter([1, 2]))
    convert([generator, model])
    assert (list(generator), list(model.items)) == ([0, 1, 2], [1, 2])


scalars = st.none() | st.integers() | st.floats() | st.binary() | st.text(st.characters()) | st.dates()
anything = st.recursive(
    scalars | st.frozensets(scalars),
    lambda inner: st.lists(inner) | st.dictionaries(scalars | st.tuples(scalars), inner),
    max_leaves=12,
)


@given(anything)
def test_any_value_becomes_json_that_ingest_takes(value):
    plain = convert(value)
    receipt_id, line = Stream("a", "s", "agent").append("projection", {"x": plain}, at=None)
    assert parse_receipt(line)[0] == receipt_id
    assert encode_value(value, REDACTOR) == rfc8785.dumps(plain)
