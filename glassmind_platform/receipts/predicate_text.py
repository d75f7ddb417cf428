"""Predicates in words that read like the Python that makes them."""

import json
from typing import Any, Final

from glassmind_platform.receipts.predicates import MISSING, parts_of, resolve

_SYMBOLS: Final = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


def describe_predicate(predicate: Any) -> str:
    """A malformed predicate is shown as the data that it is."""
    if not isinstance(predicate, dict):
        return describe_value(predicate)
    parts = [f"({describe_predicate(part)})" for part in parts_of(predicate)]
    if parts and len(predicate) == 1:
        return (
            f"not {parts[0]}"
            if "not" in predicate
            else (" and " if "all" in predicate else " or ").join(parts)
        )
    op, path, ref = (predicate.get(name) for name in ("op", "path", "ref"))
    if not isinstance(op, str) or not isinstance(path, str) or ("value" in predicate) == isinstance(ref, str):
        return describe_value(predicate)
    right = describe_path(ref) if isinstance(ref, str) else describe_value(predicate["value"])
    margin = f" ± {describe_value(predicate.get('tolerance'))}" if op == "near" else ""
    return f"{describe_path(path)} {_SYMBOLS.get(op, op)} {right}{margin}"


def describe_path(pointer: str) -> str:
    tokens = [token.replace("~1", "/").replace("~0", "~") for token in pointer.split("/")[1:]]
    return "".join(
        f".{token}" if token.isidentifier() else f"[{token if token.isdigit() else json.dumps(token)}]"
        for token in tokens
    ).lstrip(".")


def describe_value(value: Any, most_characters: int = 200) -> str:
    text = "absent" if value is MISSING else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= most_characters else f"{text[: most_characters - 1]}…"


def describe_observed(predicate: Any, states: dict[str, Any]) -> str:
    """What stood at each path that the predicate looks at."""
    paths = dict.fromkeys(_paths(predicate))
    return ", ".join(f"{describe_path(path)} is {describe_value(resolve(path, states))}" for path in paths)


def _paths(predicate: Any) -> list[str]:
    if not isinstance(predicate, dict):
        return []
    own = [
        predicate[name]
        for name in ("path", "ref")
        if isinstance(predicate.get(name), str) and predicate[name]
    ]
    return own + [path for part in parts_of(predicate) for path in _paths(part)]
