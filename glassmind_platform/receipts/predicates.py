"""The predicate language: tests on the states before and after an action, as data.

Logic has three values, as in SQL: an absent or undisclosed path is unknown, never false. A type
failure is a fourth result, and spreads outward through any combination.
"""

import math
import operator
import re
from collections.abc import Callable
from enum import Enum
from functools import lru_cache
from typing import Any, Final

MAX_NODES: Final = 1000


class Truth(Enum):
    TRUE = "true"
    FALSE = "false"
    UNKNOWN = "unknown"
    TYPE_FAILURE = "type_failure"


class Missing(Enum):
    """What `resolve` gives for a path that leads nowhere."""

    MISSING = "missing"


MISSING: Final = Missing.MISSING
_TRUE, _FALSE, _UNKNOWN, _FAILURE = Truth

_NUMBERS: Final = (int, float)
_ORDER_OPS: Final[dict[str, Callable[[Any, Any], bool]]] = {
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
}
OPS: Final = ("eq", "ne", *_ORDER_OPS, "in", "contains", "near")
_COMBINATORS: Final = frozenset({"all", "any", "not"})
_POINTER = re.compile(r"(?:/(?:[^/~]|~[01])*)*")
_LONGEST_KEPT_POINTER: Final = 256
_ARRAY_INDEX = re.compile(r"0|[1-9][0-9]{0,15}")


States = dict[str, Any]
"""`{"before": …, "after": …}`. A state that is not disclosed is left out."""
Compiled = Callable[[States], Truth]


def evaluate(predicate: Any, states: States) -> Truth:
    return compile_predicate(predicate)(states)


def compile_predicate(predicate: Any) -> Compiled:
    """Read a predicate once, to try it on many states. A malformed one always gives a type failure."""
    if type(predicate) is not dict:
        return _malformed
    if _COMBINATORS.isdisjoint(predicate):
        return _test(predicate)
    if len(predicate) != 1:
        return _malformed
    ((combinator, operand),) = predicate.items()
    if combinator == "not":
        return _negation(compile_predicate(operand))
    # An empty list would hold, or fail, without looking at anything.
    if type(operand) is not list or not operand:
        return _malformed
    parts = list(map(compile_predicate, operand))
    return _combination(parts, _FALSE, _TRUE) if combinator == "all" else _combination(parts, _TRUE, _FALSE)


def resolve(pointer: str, states: dict[str, Any]) -> Any:
    """The value that a JSON Pointer (RFC 6901) names, or `MISSING`."""
    tokens = _tokens(pointer)
    return MISSING if tokens is None else _follow(tokens, states)


def count_nodes(predicate: Any) -> int:
    """Each test and each combinator is one node."""
    return 1 + sum(count_nodes(part) for part in parts_of(predicate))


def parts_of(predicate: Any) -> list[Any]:
    """The predicates that a combinator combines. A test has none."""
    if not isinstance(predicate, dict):
        return []
    parts = [predicate["not"]] if "not" in predicate else []
    for combinator in ("all", "any"):
        if isinstance(predicate.get(combinator), list):
            parts += predicate[combinator]
    return parts


def json_equal(left: Any, right: Any) -> bool:
    """Equality of JSON values: `1.0` is `1`, and `true` is not."""
    if left != right:
        return False
    if type(left) is list:
        return all(map(json_equal, left, right))
    if type(left) is dict:
        return all(json_equal(item, right[key]) for key, item in left.items())
    return (type(left) is bool) == (type(right) is bool)


def _malformed(_: States) -> Truth:
    return _FAILURE


def _negation(part: Compiled) -> Compiled:
    def check(states: States) -> Truth:
        truth = part(states)
        return _FALSE if truth is _TRUE else _TRUE if truth is _FALSE else truth

    return check


def _combination(parts: list[Compiled], deciding: Truth, otherwise: Truth) -> Compiled:
    """A type failure outweighs the deciding value, and that an unknown."""

    def check(states: States) -> Truth:
        result = otherwise
        for part in parts:
            truth = part(states)
            if truth is _FAILURE:
                return truth
            if truth is not otherwise and result is not deciding:
                result = truth
        return result

    return check


def _test(test: dict[str, Any]) -> Compiled:
    op, path, ref, value = test.get("op"), test.get("path"), test.get("ref"), test.get("value")
    tokens = _tokens(path) if type(path) is str else None
    ref_tokens = _tokens(ref) if type(ref) is str else None
    if tokens is None or op not in OPS or ("value" in test) == ("ref" in test):
        return _malformed
    if not (_can_stand_right(op, value) if "value" in test else ref_tokens is not None):
        return _malformed
    compare = _COMPARISONS[op] if op != "near" else _nearness(test.get("tolerance"))
    if compare is None:
        return _malformed

    def check(states: States) -> Truth:
        left, right = _follow(tokens, states), value if ref_tokens is None else _follow(ref_tokens, states)
        if left is MISSING or right is MISSING:
            return _UNKNOWN
        holds = compare(left, right)
        return _TRUE if holds else _FAILURE if holds is None else _FALSE

    return check


def _can_stand_right(op: str, value: Any) -> bool:
    if op in _ORDER_OPS:
        return type(value) in _NUMBERS or type(value) is str
    if op == "in":
        return type(value) is list
    return op != "near" or type(value) in _NUMBERS


_Comparison = Callable[[Any, Any], bool | None]
"""None where the types do not fit the op."""


def _ordering(holds: _Comparison) -> _Comparison:
    def compare(left: Any, right: Any) -> bool | None:
        both_numbers = type(left) in _NUMBERS and type(right) in _NUMBERS
        return holds(left, right) if both_numbers or (type(left) is str and type(right) is str) else None

    return compare


def _nearness(tolerance: Any) -> _Comparison | None:
    def compare(left: Any, right: Any) -> bool | None:
        if type(left) not in _NUMBERS or type(right) not in _NUMBERS:
            return None
        # 1.1 is within 0.1 of 1, though in binary the difference comes out a shade larger.
        distance = abs(left - right)
        return bool(distance <= tolerance) or math.isclose(distance, tolerance, rel_tol=1e-9)

    return compare if type(tolerance) in _NUMBERS and tolerance >= 0 else None


def _is_in(wanted: Any, items: Any) -> bool | None:
    return any(json_equal(item, wanted) for item in items) if type(items) is list else None


def _contains(whole: Any, part: Any) -> bool | None:
    return part in whole if type(whole) is str and type(part) is str else _is_in(part, whole)


_COMPARISONS: Final[dict[str, _Comparison]] = {
    "eq": json_equal,
    "ne": lambda left, right: not json_equal(left, right),
    **{op: _ordering(holds) for op, holds in _ORDER_OPS.items()},
    "in": _is_in,
    "contains": _contains,
}


def _tokens(pointer: str) -> tuple[str, ...] | None:
    return _split_once(pointer) if len(pointer) <= _LONGEST_KEPT_POINTER else _split(pointer)


def _split(pointer: str) -> tuple[str, ...] | None:
    if not _POINTER.fullmatch(pointer):
        return None
    return tuple(token.replace("~1", "/").replace("~0", "~") for token in pointer.split("/")[1:])


_split_once = lru_cache(maxsize=4096)(_split)


def _follow(tokens: tuple[str, ...], value: Any) -> Any:
    for token in tokens:
        if type(value) is dict:
            value = value.get(token, MISSING)
        elif type(value) is list and _ARRAY_INDEX.fullmatch(token) and int(token) < len(value):
            value = value[int(token)]
        else:
            return MISSING
    return value
