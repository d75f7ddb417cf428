"""Writing a file that a user asked for."""

import uuid
from pathlib import Path

from glassmind_platform.errors import UsageError
from glassmind_platform.home import CONFIG_NAME, LOCK_NAME


def require_not_ours(path: Path) -> None:
    """A slip of the shell's completion must not cost a config, a baseline, a key or a table."""
    target = path.resolve()
    if (
        target.name in (CONFIG_NAME, LOCK_NAME)
        or ".glassmind" in target.parts[-4:]
        or any((folder / "_delta_log").is_dir() for folder in target.parents[:2])
    ):
        raise UsageError(f"{path}: Glass Mind needs this file, and does not write over it.\nName another.")


def replace_file(path: Path, content: bytes) -> None:
    """Whole or not at all, so that nobody who reads or serves it sees half."""
    require_not_ours(path)
    if path.exists() and not path.is_file():
        path.write_bytes(content)  # A pipe or a device must stay what it is.
        return
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        draft.write_bytes(content)
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
