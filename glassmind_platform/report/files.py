"""Writing a file that a user asked for."""

import uuid
from pathlib import Path


def replace_file(path: Path, content: bytes) -> None:
    """Whole or not at all, so that nobody who reads or serves it sees half."""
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
