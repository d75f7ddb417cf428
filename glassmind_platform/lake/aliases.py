"""Plain names for folders, since Delta and Dagster put paths into URLs and misread `%41`, `?` or `[`."""

import re
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Final

from glassmind_platform.receipts.canonical import sha256_hex

_PLAIN: Final = re.compile(r"[\w/ .,+=@~()-]*")


def is_plain(path: Path) -> bool:
    return _PLAIN.fullmatch(str(path)) is not None


def plain_folder(folder: Path) -> Path:
    """The folder, or else a link to it that lasts for as long as this process."""
    return folder if is_plain(folder) else _link(folder, "folder")


def plain_table(table: Path) -> Path:
    """Delta resolves a link to the table, so the link is to its log. Delta reads no other file here."""
    return table if is_plain(table.resolve()) else _link(table / "_delta_log", "_delta_log").parent


def _link(target: Path, name: str) -> Path:
    link = Path(_links().name, sha256_hex(bytes(target))[:16], name)
    link.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with suppress(FileExistsError):
        link.symlink_to(target.absolute())
    return link


@cache
def _links() -> "tempfile.TemporaryDirectory[str]":
    usual = Path(tempfile.gettempdir()).resolve()
    return tempfile.TemporaryDirectory(prefix="glassmind-", dir=usual if is_plain(usual) else "/tmp")
