"""An inbox in a bucket, copied to this machine so that it is read like any folder."""

import json
import os
from pathlib import Path, PurePosixPath
from typing import Final

import obstore
from obstore.exceptions import PreconditionError
from obstore.store import S3Store

from glassmind_platform.lake.bucket import talking_to
from glassmind_platform.lake.store import Store
from glassmind_platform.receipts.canonical import sha256_hex

PIECE_BYTES = 16 * 1024 * 1024
"""The client gives a request 30 seconds for its whole body, so a large object is fetched in pieces."""
_MOST_NAME_BYTES: Final = 200


def mirror(url: str, folder: Path) -> dict[str, Path]:
    """Fetch what is new or changed, drop what is gone, and return each object's copy by its URL."""
    index = folder / "tags.json"
    with Store(str(folder)).exclusive(lambda: None), talking_to(url) as bucket:
        listed = {each["path"]: each for each in obstore.list(bucket).collect() if each["size"]}
        copies = {key: _copy_of(key, folder) for key in listed if "/." not in f"/{key}"}
        # By what is on disk and not by the index, which a crash may have left without some copies.
        for stray in set(folder.glob("*/*")) - set(copies.values()):
            stray.unlink()
        known = _read_tags(index)
        held = {key: tag for key, tag in known.items() if key in copies and copies[key].exists()}
        try:
            for key, copy in copies.items():
                tag = f"{listed[key]['e_tag']} {listed[key]['size']}"
                if held.get(key) != tag and _fetch(bucket, key, copy):
                    held[key] = tag
        finally:
            if held != known:
                index.write_text(json.dumps(held))
    return {f"{url}/{key}": copies[key] for key in held}


def _read_tags(index: Path) -> dict[str, str]:
    try:
        return dict(json.loads(index.read_text()))
    except (OSError, ValueError):
        return {}


def _copy_of(key: str, folder: Path) -> Path:
    """Siblings stay siblings and keep their names, which importers read. No key can name a path outside."""
    path = PurePosixPath(key)
    name = path.name if len(os.fsencode(path.name)) <= _MOST_NAME_BYTES else sha256_hex(key.encode())
    return folder / sha256_hex(str(path.parent).encode())[:16] / name


def _fetch(bucket: S3Store, key: str, copy: Path) -> bool:
    """False where the object was deleted or replaced meanwhile. The next look finds what became of it."""
    copy.parent.mkdir(exist_ok=True)
    draft = copy.with_name(".draft")
    try:
        found = obstore.head(bucket, key)
        with draft.open("wb") as file:
            for start in range(0, found["size"], PIECE_BYTES):
                span = (start, min(start + PIECE_BYTES, found["size"]))
                piece = obstore.get(bucket, key, options={"range": span, "if_match": found["e_tag"]})
                file.write(piece.bytes())
    except (FileNotFoundError, PreconditionError):
        draft.unlink(missing_ok=True)
        return False
    draft.replace(copy)
    return True
