import itertools
import sqlite3
import tracemalloc

import pytest

from glassmind_platform.receipts.predicate_text import describe_observed, describe_predicate
from glassmind_platform.receipts.predicates import Truth, evaluate

TRUE, FALSE, UNKNOWN, FAILURE = Truth.TRUE, Truth.FALSE, Truth.UNKNOWN, Truth.TYPE_FAILURE
STATES = {
    "before": {"n": 1},
    "after": {
        "n": 3,
        "text": "7 up",
        "flag": True,
        "none": None,
        "list": [1, "a", [True]],
        "a/b": {"~": 5},
        "": 0,
    },
}


def check(path, op, value=..., **more):
    return {"path": f"/after/{path}", "op": op} | ({} if value is ... else {"value": value}) | more


@pytest.mark.parametrize(
    ("predicate", "truth"),
    [
        pytest.param(check("n", "eq", 3.0), TRUE, id="1.0 is 1"),
        pytest.param(check("flag", "eq", 1), FALSE, id="true is not 1"),
        pytest.param(check("list", "eq", [1, "a", [1]]), FALSE, id="true is not 1, deep inside"),
        pytest.param(check("n", "eq", "3"), FALSE, id="eq between types is false"),
        pytest.param(check("n", "ne", "3"), TRUE, id="ne between types is true"),
        pytest.param(check("none", "eq", None), TRUE, id="null is a value"),
        pytest.param(check("n", "gt", ref="/before/n"), TRUE, id="two paths"),
        pytest.param(check("n", "le", 3), TRUE, id="le on its edge"),
        pytest.param(check("n", "lt", 3), FALSE, id="lt on its edge"),
        pytest.param(check("text", "ge", "7"), TRUE, id="two strings"),
        pytest.param(check("text", "lt", 3), FAILURE, id="a string against a number"),
        pytest.param(check("none", "lt", 3), FAILURE, id="null against a number"),
        pytest.param(check("flag", "lt", 3), FAILURE, id="a boolean against a number"),
        pytest.param(check("n", "in", [1, 3]), TRUE, id="in"),
        pytest.param(check("flag", "in", [1]), FALSE, id="in, where true is not 1"),
        pytest.param(check("text", "in", "7 up and more"), FAILURE, id="in takes a list"),
        pytest.param(check("list", "contains", "a"), TRUE, id="a list contains"),
        pytest.param(check("text", "contains", "up"), TRUE, id="a string contains"),
        pytest.param(check("text", "contains", 7), FAILURE, id="a string cannot contain a number"),
        pytest.param(check("n", "contains", 3), FAILURE, id="a number contains nothing"),
        pytest.param(check("n", "near", 3.5, tolerance=0.5), TRUE, id="near on its edge"),
        pytest.param(check("n", "near", 3.5, tolerance=0.25), FALSE, id="not near"),
        pytest.param(check("n", "near", 3.1, tolerance=0.1), TRUE, id="near on a decimal edge"),
        pytest.param(check("n", "near", 3), FAILURE, id="near without a tolerance"),
        pytest.param(check("a~1b/~0", "eq", 5), TRUE, id="pointer escapes"),
        pytest.param(check("", "eq", 0), TRUE, id="the empty key"),
        pytest.param(check("list/1", "eq", "a"), TRUE, id="an index"),
        pytest.param(check("list/01", "eq", "a"), UNKNOWN, id="no index has a leading zero"),
        pytest.param(check("list/-1", "eq", [True]), UNKNOWN, id="no index is negative"),
        pytest.param(check("gone", "eq", 1), UNKNOWN, id="an absent path"),
        pytest.param(check("gone", "ne", 1), UNKNOWN, id="an absent path, under ne"),
        pytest.param(check("n/deeper", "eq", 1), UNKNOWN, id="a path through a number"),
        pytest.param(check("n", "eq", ref="/before/gone"), UNKNOWN, id="an absent ref"),
        pytest.param(check("gone", "matches", 1), FAILURE, id="an unknown op"),
        pytest.param(check("n", ["eq"], 1), FAILURE, id="an op that is a list"),
        pytest.param(check("n", "eq"), FAILURE, id="neither value nor ref"),
        pytest.param(check("n", "eq", 3, ref="/before/n"), FAILURE, id="both value and ref"),
        pytest.param({"path": "after/n", "op": "eq", "value": 3}, FAILURE, id="not a pointer"),
        pytest.param({"all": []}, FAILURE, id="an empty all is no pass"),
        pytest.param(
            {"all": [check("n", "eq", 3)], "not": check("n", "eq", 3)}, FAILURE, id="two combinators"
        ),
        pytest.param("after.n == 3", FAILURE, id="code is never run"),
    ],
)
def test_a_predicate_has_the_truth_that_the_format_gives_it(predicate, truth):
    assert evaluate(predicate, STATES) is truth


LEAVES = {"1": check("n", "eq", 3), "0": check("n", "eq", 4), "NULL": check("gone", "eq", 3)}


@pytest.mark.parametrize(("left", "right"), list(itertools.product(LEAVES, repeat=2)))
def test_combinations_agree_with_sqlite(left, right):
    answers = (
        sqlite3.connect(":memory:")
        .execute(f"SELECT {left} AND {right}, {left} OR {right}, NOT {left}")
        .fetchone()
    )
    both = [LEAVES[left], LEAVES[right]]
    ours = [
        evaluate(predicate, STATES) for predicate in ({"all": both}, {"any": both}, {"not": LEAVES[left]})
    ]
    assert ours == [{1: TRUE, 0: FALSE, None: UNKNOWN}[answer] for answer in answers]


@pytest.mark.parametrize("other", LEAVES.values())
def test_a_type_failure_spreads_through_any_combination(other):
    failing = check("text", "lt", 3)
    for predicate in (
        {"all": [other, failing]},
        {"any": [other, failing]},
        {"not": {"any": [failing, other]}},
    ):
        assert evaluate(predicate, STATES) is FAILURE


def test_a_predicate_reads_as_python_beside_what_was_there():
    predicate = {"all": [check("list/0", "gt", ref="/before/n"), {"not": check("gone", "in", ["x"])}]}
    assert describe_predicate(predicate) == '(after.list[0] > before.n) and (not (after.gone in ["x"]))'
    assert describe_observed(predicate, STATES) == "after.list[0] is 1, before.n is 1, after.gone is absent"


def test_long_paths_are_followed_and_not_kept_in_memory():
    length = 10_000
    tracemalloc.start()
    try:
        for number in range(20):
            key = str(number).zfill(length)
            assert evaluate(check(key, "eq", 1), {"after": {key: 1}}) is TRUE
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert kept < 10 * length
