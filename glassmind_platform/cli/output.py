"""Printing. Text from receipts, files and configs stays text: it is never markup or a terminal command."""

import io
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from glassmind_platform.errors import UsageError
from glassmind_platform.redaction.showing import shown, shown_field
from glassmind_platform.report.files import require_not_ours
from glassmind_platform.text import printable

if TYPE_CHECKING:
    from rich.console import Console

STYLES = {"live": "green", "stale": "yellow", "falsified": "bold red", "unsupported": "magenta"}

Cell = str | tuple[str, str]
"""Text, or text with a style."""


def prepare_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def print_json(document: Any) -> None:
    """Dataclasses and structs become objects, and numbers that are not finite become null."""
    if isinstance(document, dict):
        print_redacted_json({name: shown_field(name, value) for name, value in document.items()})
    else:
        print_redacted_json(shown(document))


def print_redacted_json(document: Any) -> None:
    """For a document whose secrets are out already."""
    import msgspec

    sys.stdout.flush()
    sys.stdout.buffer.write(
        msgspec.json.format(msgspec.json.encode(document, enc_hook=lambda other: shown(str(other))), indent=2)
        + b"\n"
    )
    sys.stdout.buffer.flush()


def say(*parts: Cell, to_stderr: bool = False) -> None:
    """One line, which is never folded, so that hashes and commands can be copied."""
    stream = sys.stderr if to_stderr else sys.stdout
    if not stream.isatty():
        print(
            "".join(printable(part if isinstance(part, str) else part[0]) for part in parts),
            file=stream,
            flush=True,
        )
        return
    from rich.text import Text

    _console(to_stderr).print(Text.assemble(*(_styled(part) for part in parts)), soft_wrap=True)


def note(text: str) -> None:
    for line in shown(text).replace("\t", "  ").split("\n"):
        say(line, to_stderr=True)


def fail(message: str, exit_code: int, as_json: bool) -> int:
    note(message)
    if as_json:
        print_json({"error": message.encode(errors="backslashreplace").decode(), "exit_code": exit_code})
    return exit_code


def write_file(option: str, path: Path, content: bytes, *, append: bool = False) -> None:
    require_not_ours(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab" if append else "wb") as file:
            file.write(content)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}.\nGive {option} a file that you can write to.") from None


def table(headers: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    from rich import box
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for header in headers:
        grid.add_column(Text(printable(header)), overflow="fold")
    for row in rows:
        grid.add_row(*(Text(*_styled(cell)) for cell in row))
    _console(to_stderr=False).print(grid)


def styled_state(state: str) -> Cell:
    return state, STYLES.get(state, "")


def day_and_time(moment: datetime | None) -> str:
    return "" if moment is None else f"{moment:%Y-%m-%d %H:%M}"


def _styled(cell: Cell) -> tuple[str, str]:
    return (printable(cell), "") if isinstance(cell, str) else (printable(cell[0]), cell[1])


def _console(to_stderr: bool) -> "Console":
    from rich.console import Console

    is_terminal = (sys.stderr if to_stderr else sys.stdout).isatty()
    return Console(stderr=to_stderr, highlight=False, width=None if is_terminal else 240)
