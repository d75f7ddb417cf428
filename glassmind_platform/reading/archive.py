"""Members of a zip archive, read within limits."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from backports.zstd import ZstdError, zipfile

from glassmind_platform.reading.limits import (
    MAX_VALUE_BYTES,
    MIB,
    RefusedFileError,
    too_large,
)

_MAX_FRAME_BYTES = 200 * MIB
"""Inspect begins a second zstd frame here, and `zipfile` reads only the first."""


def open_archive(path: Path) -> zipfile.ZipFile:
    with _refusing_damage():
        return zipfile.ZipFile(path)


def read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """Never unpacks more than the size that the archive declares."""
    limit = _MAX_FRAME_BYTES if member.compress_type == zipfile.ZIP_ZSTANDARD else MAX_VALUE_BYTES
    if member.file_size > limit:
        raise too_large(f"the member {member.filename[:80]!r}", limit=limit)
    if member.flag_bits & 1:
        raise RefusedFileError("the zip archive is encrypted; save it again without a password")
    with _refusing_damage(), archive.open(member) as content:
        return content.read(member.file_size + 1)


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except NotImplementedError as error:
        raise RefusedFileError(f"the zip archive cannot be read ({error}); use deflate or zstd") from None
    except (zipfile.BadZipFile, zlib.error, ZstdError, EOFError, OSError, ValueError):
        raise RefusedFileError(
            "the zip archive is cut off or damaged; wait for the run to finish, or copy the file again"
        ) from None
