import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from glassmind_platform.receipts.canonical import NotCanonicalError
from glassmind_platform.receipts.parsing import parse_receipt
from glassmind_platform.receipts.signing import SigningKey, signature_holds
from glassmind_platform.receipts.stream import Stream
from support.receipts import CASES, id_of

SAFE = 2**53 - 1
json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-SAFE, SAFE)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.floats(2.0**52, 1e22)
    | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=12,
)


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


def test_a_stream_writes_a_published_case_byte_for_byte():
    lines = (CASES / "runtime-refuses.jsonl").read_bytes().splitlines(keepends=True)
    stream = Stream("walker", "runtime-refuses", "agent")
    for line in lines:
        given = json.loads(line)
        place = {"episode": given.get("episode"), "turn": given.get("turn")}
        assert stream.append(given["kind"], given["body"], at=given["at"], **place) == (id_of(given), line)


@given(value=json_values, name=st.text(min_size=1))
def test_ingest_and_another_library_give_every_line_the_same_id(value, name):
    stream = Stream(name, name, name)
    receipt_id, line = stream.append("decision", {"x": value}, at=None, episode=name, turn=0)
    assert parse_receipt(line)[0] == receipt_id == id_of(json.loads(line))
    assert json.loads(line)["body"] == {"x": value}


@pytest.mark.parametrize("value", [2.0**53, -(2.0**53), 1e20, 1e21, SAFE, '":100000000000000000000,'])
def test_a_large_whole_float_stays_a_float_and_nothing_else_changes(value):
    receipt_id, line = Stream("a", "s", "agent").append("projection", {"x": [value, value]}, at=None)
    assert repr(json.loads(line)["body"]["x"]) == repr([value, value])
    assert parse_receipt(line)[0] == receipt_id


def test_a_signature_verifies_and_does_not_change_the_id():
    key = SigningKey.generate()
    receipt_id, line = Stream("a", "s", "gate", key).append("projection", {"x": 1e20}, at=None)
    parsed_id, _, _, signature = parse_receipt(line)
    assert parsed_id == receipt_id == Stream("a", "s", "gate").append("projection", {"x": 1e20}, at=None)[0]
    assert signature.key == key.key_id
    assert signature_holds(receipt_id, signature)


@pytest.mark.parametrize(
    "value",
    [
        pytest.param(float("nan"), id="NaN"),
        pytest.param(2**53, id="an unsafe integer"),
        pytest.param(nested(63), id="65 levels"),
        pytest.param("x" * 2**24, id="16 MiB"),
    ],
)
def test_a_body_that_ingest_would_refuse_is_refused_and_leaves_no_gap(value):
    stream = Stream("a", "s", "agent")
    with pytest.raises(NotCanonicalError):
        stream.append("projection", {"x": value}, at=None)
    _, line = stream.append("projection", {"x": nested(62)}, at=None)
    assert parse_receipt(line)[2].seq == 0
