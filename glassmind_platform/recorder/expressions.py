"""Predicates written as Python: `after.cell == 4` builds the data that `predicates` evaluates.

Python does not let a class define `and`, `or`, `not`, `in` or chained comparisons, so each of them
raises here. Otherwise it would keep half of the predicate and say nothing.
"""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any, Final, NoReturn

from ..receipts.predicates import MAX_NODES
from ..redaction.redactor import Redactor
from .values import MAX_VALUE_DEPTH, to_json_key, to_json_text, to_json_value

# A receipt, its body, and the list and object around a predicted outcome take 4 of the 64 levels.
_ROOM: Final = 60
_TEST_KEYS: Final = frozenset({"path", "op", "value", "ref", "tolerance"})
_KEYS = Redactor()


class Predicate:
    """A statement about the states before and after an action. Combine with `&`, `|` and `~`."""

    __slots__ = ("_data",)

    def __init__(self, data: Mapping[str, Any]) -> None:
        self._data = data

    def __and__(self, other: "Predicate | Mapping[str, Any]") -> "Predicate":
        return _combine("all", self, other)

    def __rand__(self, other: Mapping[str, Any]) -> "Predicate":
        return _combine("all", other, self)

    def __or__(self, other: "Predicate | Mapping[str, Any]") -> "Predicate":
        return _combine("any", self, other)

    def __ror__(self, other: Mapping[str, Any]) -> "Predicate":
        return _combine("any", other, self)

    def __invert__(self) -> "Predicate":
        return Predicate({"not": self._data})

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "a predicate is neither true nor false until the platform checks it. Write (a) & (b), "
            "(a) | (b) and ~(a) for `and`, `or` and `not`; (1 < after.x) & (after.x < 5) for a chain; "
            "and after.x.is_in([1, 2]) for `in`."
        )

    def __repr__(self) -> str:
        return f"Predicate({self._data!r})"


class StatePath:
    """A place in a state. Use `after["name"]` for a field that is a method here, or begins with `_`."""

    __slots__ = ("_pointer",)
    __array_ufunc__ = None  # Makes NumPy hand `np.int64(4) == after.cell` over to us.

    def __init__(self, pointer: str) -> None:
        self._pointer = pointer

    def __getattr__(self, name: str) -> "StatePath":
        if name.startswith("_"):
            raise AttributeError(f"write [{name!r}] for a field whose name begins with an underscore")
        return StatePath(f"{self._pointer}/{name}")

    def __getitem__(self, key: object) -> "StatePath":
        if isinstance(key, slice | StatePath) or (isinstance(key, int) and key < 0):
            raise TypeError("a path takes a fixed key, or an index counted from 0")
        step = to_json_text(key, _KEYS) if type(key) is str else to_json_key(key, _KEYS)
        return StatePath(f"{self._pointer}/{step.replace('~', '~0').replace('/', '~1')}")

    def __eq__(self, other: object) -> Predicate:  # type: ignore[override]
        return self._test("eq", other)

    def __ne__(self, other: object) -> Predicate:  # type: ignore[override]
        return self._test("ne", other)

    def __lt__(self, other: object) -> Predicate:
        return self._test("lt", other)

    def __le__(self, other: object) -> Predicate:
        return self._test("le", other)

    def __gt__(self, other: object) -> Predicate:
        return self._test("gt", other)

    def __ge__(self, other: object) -> Predicate:
        return self._test("ge", other)

    def is_in(self, options: "Iterable[object] | StatePath") -> Predicate:
        """This value is one of the options."""
        if isinstance(options, str | bytes):
            raise TypeError("is_in takes a list of options; for a substring, write after.text.contains(…)")
        return self._test("in", options if isinstance(options, StatePath | set) else list(options))

    def contains(self, part: object) -> Predicate:
        """This list has the item, or this string has the substring."""
        return self._test("contains", part)

    def near(self, number: "float | StatePath", tolerance: float) -> Predicate:
        """This number differs from the other by at most the tolerance."""
        return Predicate({**self._test("near", number)._data, "tolerance": tolerance})

    def _test(self, op: str, other: object) -> Predicate:
        if isinstance(other, StatePath):
            return Predicate({"path": self._pointer, "op": op, "ref": other._pointer})
        if _holds_expression(other, levels=3):
            raise TypeError(
                "compare a path with a value or with one other path, and put each comparison in "
                "parentheses: (after.x == before.x) & (after.y == 1)"
            )
        return Predicate({"path": self._pointer, "op": op, "value": other})

    def _needs_comparison(self, *_: object) -> NoReturn:
        raise TypeError(
            f"{self!r} is a path, not yet a predicate. Compare it, and put each comparison in "
            "parentheses: (after.done == True) & (after.x == 1). For `in`, write after.items.contains(1)."
        )

    __bool__ = __invert__ = __and__ = __rand__ = __or__ = __ror__ = _needs_comparison
    __contains__ = __iter__ = _needs_comparison

    def __repr__(self) -> str:
        return self._pointer


before: Final = StatePath("/before")
"""The observation that the forecast was made on."""
after: Final = StatePath("/after")
"""The afterstate."""


class PredicateTooLargeError(ValueError):
    """Ingest would refuse a receipt that holds this predicate."""

    def __init__(self) -> None:
        super().__init__(f"a predicate has more than {MAX_NODES:,} nodes, or is nested too deep")


def to_json_predicate(predicate: object, redactor: Redactor) -> Any:
    """A predicate as plain data, its literals converted and redacted exactly as states are.

    A malformed one is kept as it was stated: judging it is the platform's job.
    """
    nodes = 0

    def convert(node: object, room: int) -> Any:
        nonlocal nodes
        nodes += 1
        if nodes > MAX_NODES or room < 1:
            raise PredicateTooLargeError
        if isinstance(node, Predicate):
            node = node._data
        if isinstance(node, dict) and len(node) == 1:
            ((combinator, operand),) = node.items()
            if combinator == "not":
                return {"not": convert(operand, room - 1)}
            if combinator in ("all", "any") and isinstance(operand, list | tuple):
                return {combinator: [convert(part, room - 2) for part in operand]}
        return _to_json_test(node, redactor, min(room - 1, MAX_VALUE_DEPTH))

    return convert(predicate, _ROOM)


def _to_json_test(node: object, redactor: Redactor, depth: int) -> Any:
    if isinstance(node, dict) and node.keys() <= _TEST_KEYS:
        # One by one, so that a rule for keys named "path" or "value" leaves the test whole.
        test = {key: to_json_value(item, redactor, max_depth=depth) for key, item in node.items()}
    else:
        test = to_json_value(node, redactor, max_depth=depth)
    if type(test) is dict and "value" in test and type(test.get("path")) is str:
        test["value"] = redactor.literal_of(test)
    return test


def _combine(combinator: str, *operands: object) -> Predicate:
    parts: list[object] = []
    for operand in operands:
        data = operand._data if isinstance(operand, Predicate) else operand
        if not isinstance(data, Mapping):
            raise TypeError("& and | join two predicates: (after.done == True) & (after.x == 1)")
        # Flat, so that a long chain of `&` does not run into the limit on nesting.
        inner = data.get(combinator) if len(data) == 1 else None
        parts += inner if isinstance(inner, list) and inner else [data]
    return Predicate({combinator: parts})


def _holds_expression(value: object, levels: int) -> bool:
    """Finds the slip in `after.position == [before.x, 0]`, without walking a large literal."""
    if isinstance(value, (list, tuple, dict)):
        items = value.values() if isinstance(value, dict) else value
        return levels > 0 and any(_holds_expression(item, levels - 1) for item in islice(items, 32))
    return isinstance(value, (StatePath, Predicate))
