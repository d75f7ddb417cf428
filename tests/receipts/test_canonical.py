import json
import struct
import sys

import pytest
import rfc8785
from hypothesis import given, settings
from hypothesis import strategies as st

from glassmind_platform.receipts.canonical import (
    NotCanonicalError,
    canonical_json,
    canonicalize,
    canonicalize_each,
    load_canonical,
)
from support.reference import reference_folder

SAFE = 2**53 - 1
keys = st.text(max_size=4) | st.text("a:\ue000\ufb33\U0001f600\U00010000", max_size=2)
floats = st.floats(allow_nan=False, allow_infinity=False) | st.floats(1e-8, 1e-3) | st.floats(1e14, 1e22)
values = st.recursive(
    st.none() | st.booleans() | st.integers(-SAFE, SAFE) | floats | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(keys, inner, max_size=4),
    max_leaves=12,
)


@settings(max_examples=600)
@given(values, st.booleans())
def test_the_fast_form_equals_the_rfc8785_library(value, escape):
    expected = rfc8785.dumps(value)
    assert canonical_json(value) == expected
    assert canonicalize(json.dumps(value, ensure_ascii=escape).encode())[1] == expected
    assert canonical_json(load_canonical(expected)) == expected


@settings(max_examples=300)
@given(st.lists(values, max_size=3), st.booleans())
def test_many_texts_at_once_equal_the_rfc8785_library(several, escape):
    texts = [json.dumps(value, ensure_ascii=escape).encode() for value in several]
    assert canonicalize_each(texts)[1] == [rfc8785.dumps(value) for value in several]


def test_published_documents_give_their_published_form():
    folder = reference_folder("vectors") / "jcs"
    inputs = sorted((folder / "input").glob("*.json"))
    assert len(inputs) == 6
    for path in inputs:
        assert canonicalize(path.read_bytes())[1] == (folder / "output" / path.name).read_bytes()


def test_published_numbers_give_their_published_spelling():
    rows = [line.split(",") for line in (reference_folder("vectors") / "jcs/numbers.txt").read_text().split()]
    assert len(rows) == 1000
    for bits, spelling in rows:
        (number,) = struct.unpack(">d", bytes.fromhex(bits.zfill(16)))
        assert canonical_json(number).decode() == spelling


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        pytest.param(b'{"a":1,"a":1}', "appears twice", id="duplicate key"),
        pytest.param(b'{"x":[{"a":1,"\\u0061":2}]}', "appears twice", id="duplicate key, escaped"),
        pytest.param(b'{"a":1,"a":"\\u003a"}', "appears twice", id="duplicate behind an escaped colon"),
        pytest.param(b"[9007199254740992]", "integer", id="2^53"),
        pytest.param(b'{"a":\t-9007199254740992}', "integer", id="minus 2^53"),
        pytest.param(b"18446744073709551617", "integer", id="2^64 + 1"),
        pytest.param(b"[NaN]", "NaN", id="NaN"),
        pytest.param(b"[1e400]", "not finite", id="overflow"),
        pytest.param(b'["\\ud83d"]', "surrogate", id="lone surrogate"),
        pytest.param(b'["\xff"]', "UTF-8", id="not UTF-8"),
        pytest.param(b'{"a":', "not JSON", id="cut off"),
        pytest.param(b"[" * 65 + b"]" * 65, "nested", id="65 deep"),
        pytest.param(b"[" * 10**5, "nested", id="very deep"),
    ],
)
def test_text_without_one_meaning_is_refused_with_its_cause(text, cause):
    with pytest.raises(NotCanonicalError, match=cause):
        canonicalize(text)
    for texts in ([text], [b'{"b": 1, "a": 2}', text, b"{}"]):
        with pytest.raises(NotCanonicalError, match=cause):
            canonicalize_each(texts)


def test_a_duplicate_key_is_refused_however_deep_the_value_that_it_hides():
    for depth in range(sys.getrecursionlimit()):
        with pytest.raises(NotCanonicalError, match=r"appears twice|nested"):
            canonicalize_each([b'{"a":' + b"[" * depth + b"0" + b"]" * depth + b',"a":1}'])


@pytest.mark.parametrize("text", [b"[" * 64 + b"]" * 64, b"[9007199254740991]", b'[" 12345678901234567890"]'])
def test_text_at_a_limit_is_taken(text):
    assert canonicalize(text)[1] == text
    assert canonicalize_each([text, text])[1] == [text, text]


@pytest.mark.parametrize("value", [float("nan"), 2**53, {1: 2}, b"bytes", "\ud83d"])
def test_a_value_that_is_not_json_has_no_form(value):
    with pytest.raises(NotCanonicalError):
        canonical_json(value)
