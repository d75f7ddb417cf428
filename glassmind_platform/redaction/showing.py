"""The way out. The lake keeps receipts as they were hashed, so all that is shown comes by here.

The rules are those of the workspace that this thread opened last, and until then the defaults.
"""

import dataclasses
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Final, TypeVar

import msgspec

from .redactor import Redactor

Value = TypeVar("Value")

DEFAULT_RULES: Final = Redactor().outbound
_rules = ContextVar("rules", default=DEFAULT_RULES)


def show_by(redactor: Redactor) -> None:
    _rules.set(redactor.outbound)


def rules_in_force() -> Redactor:
    return _rules.get()


def shown(value: Value) -> Value:
    """A copy without secrets, of text, of JSON data, or of records that hold those at any depth."""
    hidden: Value = _shown(value, _rules.get())
    return hidden


def shown_name(name: str, redactor: Redactor | None = None) -> str:
    """Names that differ only in their secrets stay apart."""
    hidden = (redactor or _rules.get()).text(name)
    if hidden == name:
        return name
    return f"{hidden}~{hashlib.sha256(name.encode(errors='backslashreplace')).hexdigest()[:8]}"


@contextmanager
def errors_shown() -> Iterator[None]:
    """For an error that others will print or store. It keeps its type, and so do its causes."""
    try:
        yield
    except Exception as raised:
        seen: list[BaseException] = []
        error: BaseException | None = raised
        while error is not None and error not in seen:
            seen.append(error)
            error.args = shown(error.args)
            if isinstance(error, OSError) and error.filename is not None:
                error.filename = shown(str(error.filename))
            error = error.__cause__ or error.__context__
        raise


def _shown(value: Any, redactor: Redactor) -> Any:
    """A record's field names are the platform's own, and say nothing of secrets. A dict's may."""
    if isinstance(value, str):
        return redactor.json_text(value) if value.startswith(("{", "[")) else redactor.sentence(value)
    if isinstance(value, dict):
        plain = {key: item if _is_json(item) else _shown(item, redactor) for key, item in value.items()}
        return redactor.data(plain)
    if isinstance(value, list | tuple):
        items = [_shown(item, redactor) for item in value]
        redactor.hide_named_items(items)
        return getattr(value, "_make", type(value))(items)
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.replace(value, **_changed_fields(value, value.__struct_fields__, redactor))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = tuple(field.name for field in dataclasses.fields(value) if field.init)
        changed = _changed_fields(value, names, redactor)
        return dataclasses.replace(value, **changed) if changed else value
    return value


def _changed_fields(record: object, names: tuple[str, ...], redactor: Redactor) -> dict[str, Any]:
    fields = {name: getattr(record, name) for name in names}
    hidden = {name: shown_field(name, item, redactor) for name, item in fields.items()}
    return {name: item for name, item in hidden.items() if item != fields[name]}


def shown_field(name: str, value: Any, redactor: Redactor | None = None) -> Any:
    """As `shown`, for one of the platform's own fields, which may hold a proof or scores."""
    redactor = redactor or _rules.get()
    if redactor.is_proof(name, value):
        return value
    if name == "scores" and isinstance(value, dict):
        return redactor.scores(value)
    return _shown(value, redactor)


def _is_json(value: Any) -> bool:
    if isinstance(value, list | dict):
        return all(map(_is_json, value.values() if isinstance(value, dict) else value))
    return value is None or isinstance(value, str | int | float)
