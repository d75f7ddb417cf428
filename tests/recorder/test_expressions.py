import functools
import operator

import numpy as np
import pytest

from glassmind_platform.receipts.predicates import Truth, evaluate
from glassmind_platform.recorder.expressions import PredicateTooLargeError, after, before, to_json_predicate
from glassmind_platform.recorder.values import to_json_value
from glassmind_platform.redaction.redactor import Redactor

KEY = "sk-" + "a1B2c3D4" * 4
A, B, C = ({"path": f"/after/{name}", "op": "eq", "value": 1} for name in "abc")


def data(predicate):
    return to_json_predicate(predicate, Redactor())


def compares(path, op, value):
    return {"path": path, "op": op, "value": value}


SPELLINGS = {
    "eq": (after.cell == 4, compares("/after/cell", "eq", 4)),
    "ne": (after != None, compares("/after", "ne", None)),  # noqa: E711
    "lt": (before.n < 4, compares("/before/n", "lt", 4)),
    "le": (after.n <= 4, compares("/after/n", "le", 4)),
    "ge": (after.n >= 4, compares("/after/n", "ge", 4)),
    "the value first": (operator.lt(4, after.n), compares("/after/n", "gt", 4)),
    "a NumPy value first": (np.int64(4) == after.n, compares("/after/n", "eq", 4)),
    "two paths": (after["rows"][0] > before.n, {"path": "/after/rows/0", "op": "gt", "ref": "/before/n"}),
    "RFC 6901 escapes": (after["a/b"]["m~n"] == 1, compares("/after/a~1b/m~0n", "eq", 1)),
    "in": (after.n.is_in({2, 1}), compares("/after/n", "in", [1, 2])),
    "contains": (after.text.contains("ok"), compares("/after/text", "contains", "ok")),
    "near": (after.x.near(1.5, 0.1), compares("/after/x", "near", 1.5) | {"tolerance": 0.1}),
    "a flat chain": ((after.a == 1) & (after.b == 1) & (after.c == 1), {"all": [A, B, C]}),
    "mixed": ((after.a == 1) | ~(after.b == 1) & C, {"any": [A, {"all": [{"not": B}, C]}]}),
    "plain data": ({"any": [A, after.b == 1]}, {"any": [A, B]}),
    "malformed data": ({"all": "of it"}, {"all": "of it"}),
}


@pytest.mark.parametrize(("predicate", "expected"), SPELLINGS.values(), ids=SPELLINGS)
def test_python_spells_the_predicate_language(predicate, expected):
    assert data(predicate) == expected


SLIPS = {
    "and": lambda: after.a == 1 and after.b == 1,
    "or": lambda: after.a == 1 or after.b == 1,
    "not": lambda: not after.done,
    "a chain": lambda: 1 < after.a < 5,
    "in a list": lambda: after.a in [1, 2],
    "in a path": lambda: 1 in after.rows,
    "no parentheses": lambda: after.a == 1 & after.b == 1,
    "a bare path": lambda: (after.a == 1) & after.done,
    "an inverted path": lambda: ~after.done,
    "a bool": lambda: (after.a == 1) & True,
    "arithmetic": lambda: after.n == before.n + 1,
    "a negative index": lambda: after.rows[-1],
    "a path inside a literal": lambda: after.position == [before.x, 0],
    "in a string": lambda: after.a.is_in("abc"),
}


@pytest.mark.parametrize("slip", SLIPS.values(), ids=SLIPS)
def test_what_python_would_get_wrong_raises(slip):
    with pytest.raises(TypeError):
        slip()


@pytest.mark.parametrize(
    ("key", "value"),
    [("n", 2**64), ("n", np.array([1, 2])), ((1, 2), b"ok"), ("note", KEY), ("password", "pw"), (KEY, 1)],
)
def test_a_literal_is_converted_as_the_state_is(key, value):
    states = {"after": to_json_value({key: value}, Redactor())}
    for predicate in (after[key] == value, after[key].is_in([value])):
        assert evaluate(data(predicate), states) is Truth.TRUE
        assert "pw" not in str(data(predicate))
        assert KEY not in str(data(predicate))


def test_a_rule_for_keys_does_not_break_a_test():
    assert to_json_predicate(after.a == 1, Redactor(keys=["path", "value"])) == A


def test_a_predicate_has_at_most_a_thousand_nodes():
    largest = functools.reduce(operator.or_, [after.n == n for n in range(999)])
    assert len(data(largest)["any"]) == 999
    with pytest.raises(PredicateTooLargeError):
        data(~largest)
