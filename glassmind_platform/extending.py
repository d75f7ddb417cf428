"""How an extension plugs in: it is a package in `extensions/`, with a module for each part that it brings.

| Module     | Lists, under its own name in capitals                          |
|------------|----------------------------------------------------------------|
| `views`    | `SessionView`s. Each becomes a stage of the plan, and a table. |
| `checks`   | `Check`s, each run after the stage of its table.               |
| `finders`  | `Finder`s of failure modes, asked whenever claims are judged.  |
| `sections` | `Section`s of the report, whose templates lie beside them.     |
| `commands` | `Typer` apps, whose commands join those of `glassmind`.        |

A part is imported only when it is needed, so an extension's `__init__` imports nothing.
"""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from pkgutil import iter_modules
from typing import Any, Final, Literal

EXTENSIONS: Final = Path(__file__).with_name("extensions")


@cache
def offered(part: Literal["views", "checks", "finders", "sections", "commands"]) -> tuple[Any, ...]:
    names = (f"{__package__}.extensions.{each.name}.{part}" for each in iter_modules([str(EXTENSIONS)]))
    modules = (import_module(name) for name in names if find_spec(name))
    return tuple(item for module in modules for item in getattr(module, part.upper()))
