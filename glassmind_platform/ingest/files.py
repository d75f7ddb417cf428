"""Which files a run reads, and in what order."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any

from glassmind_platform.errors import UsageError
from glassmind_platform.home import CONFIG_NAME, LOCK_NAME
from glassmind_platform.importers import without_working_files
from glassmind_platform.ingest.order import natural_order
from glassmind_platform.redaction import showing

if TYPE_CHECKING:
    from glassmind_platform.workspace import Workspace

_LARGE_BYTES = 24 * 1024 * 1024


@dataclass(frozen=True)
class Source:
    """Files and folders, with what their result files do not say. No paths means the inbox."""

    paths: Sequence[Path] = ()
    agent: str | None = None
    suite: str | None = None
    profile: Mapping[str, Any] = field(default_factory=dict)
    run: str | None = None
    """Names the run, whose results are then new evidence even when they equal those of another."""
    is_output: bool = False
    """Of a suite's command, which need not write anything."""
    is_history: bool = False
    """It fills in the past, so a failure in it that is older than a claim is no news."""


@dataclass(frozen=True)
class InputFile:
    path: Path
    name: str
    """As tables and messages show it: relative to the workspace, where it lies inside."""
    may_grow: bool
    """In the inbox, where an unfinished last line waits for its end."""
    source: Source
    is_fetched: bool = False
    """Copied from a bucket, where an object is whole or absent."""


def require_paths(paths: Sequence[Path]) -> None:
    for path in paths:
        if not path.exists():
            raise UsageError(f"{path}: there is no such file or folder.\nCheck the path. Nothing was read.")


def is_large(paths: Sequence[Path]) -> bool:
    """A guess at whether reading them will take workers."""
    files = (file for path in paths for file in (_walk(path, set()) if path.is_dir() else [path]))
    with suppress(OSError):
        return any(size > _LARGE_BYTES for size in accumulate(file.stat().st_size for file in files))
    return False


def find_files(workspace: "Workspace", source: Source) -> list[InputFile]:
    """Each file once, in natural order."""
    require_paths(source.paths)
    inbox = workspace.inbox.resolve()
    own = {Path(workspace.store.root).resolve(), workspace.home / CONFIG_NAME, workspace.home / LOCK_NAME}
    roots = [path.resolve() if path.is_dir() else _in_real_folder(path) for path in source.paths]
    if not roots and inbox.exists():
        roots = [inbox]
    found: set[Path] = set()
    for root in roots:
        inside = list(_walk(root, own)) if root.is_dir() else [root]
        # A named folder that holds nothing stands for itself, and so is refused.
        found.update(inside or [root] * (root != inbox and not source.is_output))
    files = (
        InputFile(path, shown_name(path, workspace.home), path.is_relative_to(inbox), source)
        for path in without_working_files(found)
    )
    remote = [] if source.paths else _in_bucket(workspace, source)
    return sorted([*files, *remote], key=lambda file: natural_order(file.name))


def files_under(paths: Sequence[Path], own: set[Path]) -> list[Path]:
    """As `find_files`, where there is no workspace."""
    require_paths(paths)
    roots = [path.resolve() if path.is_dir() else _in_real_folder(path) for path in paths]
    found = {path for root in roots for path in (root.is_dir() and list(_walk(root, own))) or [root]}
    return sorted(without_working_files(found), key=lambda path: natural_order(str(path)))


def _in_bucket(workspace: "Workspace", source: Source) -> list[InputFile]:
    if workspace.bucket_inbox is None:
        return []
    from glassmind_platform.ingest.mirror import mirror

    copies = mirror(workspace.bucket_inbox, workspace.private("inbox-copy"))
    wanted = without_working_files(copies.values())
    return [
        InputFile(path, showing.shown_name(url, showing.DEFAULT_RULES), True, source, is_fetched=True)
        for url, path in copies.items()
        if path in wanted
    ]


def _in_real_folder(path: Path) -> Path:
    """A link keeps its own name, which may say what the file holds."""
    return path.parent.resolve() / path.name


def _walk(root: Path, own: set[Path]) -> Iterator[Path]:
    """Hidden files and the workspace's own are passed over. An unreadable folder is given as it is."""
    unreadable: list[OSError] = []
    visited = {root}
    for folder, folders, names in os.walk(root, onerror=unreadable.append, followlinks=True):
        real = {Path(folder, name).resolve(): name for name in sorted(folders) if not name.startswith(".")}
        folders[:] = [name for path, name in real.items() if path not in visited and path not in own]
        visited.update(real)
        paths = (Path(folder, name) for name in names if not name.startswith("."))
        yield from (path for path in paths if path not in own and (path.is_file() or not path.exists()))
    yield from (Path(error.filename) for error in unreadable)


def shown_name(path: Path, home: Path) -> str:
    name = str(path.relative_to(home) if path.is_relative_to(home) else path)
    # The name goes into the audit log, which cannot be erased.
    return showing.shown_name(os.fsencode(name).decode(errors="backslashreplace"), showing.DEFAULT_RULES)
