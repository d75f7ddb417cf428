"""Reading `glassmind.toml`, and putting what is wrong with it into words."""

import difflib
import json
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from glassmind_platform.config.model import Config
from glassmind_platform.errors import UsageError
from glassmind_platform.recorder.inbox import read_toml

Location = tuple[int | str, ...]

_BLOCKS = ("claim", "waiver")
_EXPECTED = {
    "bool_type": "true or false, without quotes",
    "float_type": "a number, without quotes",
    "int_type": "a whole number, without quotes",
    "string_type": "text in quotes",
    "list_type": 'a list, like ["a", "b"]',
    "dict_type": "a table",
    "model_type": "a table",
}


def load_config(path: Path) -> Config:
    try:
        data = read_toml(path)
    except OSError as error:
        raise UsageError(
            f"{path}: {error.strerror}.\nRun `glassmind init` there, or name another --home."
        ) from None
    try:
        return Config.model_validate(data)
    except ValidationError as error:
        problems = (f"{path.name}: {_explain(problem, data)}" for problem in error.errors()[:10])
        raise UsageError("\n".join(problems)) from None


def _explain(problem: ErrorDetails, data: dict[str, Any]) -> str:
    location, kind = problem["loc"], problem["type"]
    message = problem["msg"].removeprefix("Value error, ")
    if not location or (location[0] in _BLOCKS and len(location) == 2 and kind == "value_error"):
        return f"{_place(location, data)} {message}."
    key_at = max(index for index, part in enumerate(location) if isinstance(part, str))
    place, key = _place(location[:key_at], data), str(location[key_at])
    if kind == "extra_forbidden":
        return f'{place} has the unknown key "{key}".\n{_suggest(key, _keys_at(location[:key_at]))}'
    if kind == "missing":
        return f"{place} lacks the key {key}.\nAdd {key} = … to it."
    if len(location) == 1 and key in _BLOCKS:
        return f"{key} is not a list of tables.\nBegin each {key} with [[{key}]], in double brackets."
    said = f"{place} has {key}{_value(location, problem['input'])}"
    if kind == "value_error":
        return f"{said}, which {message}."
    return f"{said}.\nIt must be {_EXPECTED[kind]}." if kind in _EXPECTED else f"{said}.\n{message}."


def _place(location: Location, data: dict[str, Any]) -> str:
    if not location:
        return "the file"
    if (kind := location[0]) in _BLOCKS and isinstance(location[-1], int):
        block = data[str(kind)][location[-1]]
        name = block.get("id") if isinstance(block, dict) else None
        return f'{kind} "{name}"' if isinstance(name, str) and name else f"{kind} number {location[-1] + 1}"
    return f"[{'.'.join(map(str, location))}]"


def _value(location: Location, value: Any) -> str:
    """Short values are quoted back, except where they may be secrets."""
    text = json.dumps(value, default=str, ensure_ascii=False)
    may_be_secret = location[0] in ("alerts", "redaction", "trust") or "command" in location
    return " with a wrong value" if may_be_secret or len(text) > 60 else f" = {text}"


def _keys_at(location: Location) -> list[str]:
    model: type[BaseModel] = Config
    for part in location:
        if isinstance(part, str) and part in model.model_fields:
            annotation = model.model_fields[part].annotation
            options = (annotation, *get_args(annotation))
            model = next(
                (each for each in options if isinstance(each, type) and issubclass(each, BaseModel)), model
            )
    return list(model.model_fields)


def _suggest(key: str, known: list[str]) -> str:
    close = difflib.get_close_matches(key.lower().replace("-", "_"), known, n=1)
    return f"Did you mean {close[0]}?" if close else f"The keys here are: {', '.join(known)}."
