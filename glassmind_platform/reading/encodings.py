"""From bytes to text, however the file was saved.

The text enters receipts' ids, so these rules are part of a stored format. A statistical detector would
answer differently from one release to the next, and misread all of a UTF-8 file for one stray byte.
"""

import codecs
import re
from collections.abc import Iterator
from itertools import chain

_WINDOWS_FALLBACK = "glassmind-windows-1252"
_DECLARED = re.compile(rb"\s*<\?xml[^>]{0,100}encoding=[\"'](?!utf|us-ascii)([\w-]+)", re.IGNORECASE)
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def decode_chunks(chunks: Iterator[bytes]) -> Iterator[str]:
    """Never fails: bytes that are not UTF-8 are read as Windows-1252, as Excel writes them."""
    first = next(chunks, b"")
    encoding = _encoding_of(first)
    errors = _WINDOWS_FALLBACK if encoding == "utf-8-sig" else "replace"
    yield from codecs.iterdecode(chain([first], chunks), encoding, errors)


def _encoding_of(start: bytes) -> str:
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    if re.match(rb"(?:[^\0]\0){4}", start):
        return "utf-16-le"
    if re.match(rb"(?:\0[^\0]){4}", start):
        return "utf-16-be"
    if (declared := _DECLARED.match(start[:1024])) and _reads_ascii(declared[1].decode()):
        return declared[1].decode()
    return "utf-8-sig"


def _reads_ascii(encoding: str) -> bool:
    try:
        return b"<?xml".decode(encoding, "replace") == "<?xml"
    except (LookupError, ValueError):
        return False


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeDecodeError):
        raise error
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_WINDOWS_FALLBACK, _as_windows_1252)
