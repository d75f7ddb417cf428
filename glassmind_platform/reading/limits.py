"""Refusing a foreign file, and the limits on one. docs/reference/importers.md states them."""

from typing import Final

MIB: Final = 1024 * 1024

MAX_VALUE_BYTES: Final = 256 * MIB
"""The most that is held in memory as one piece: a sample, a member of an archive."""
MAX_VALUE_MARKS: Final = 16_000_000
"""Commas and opening brackets in one JSON value. Decoded, `[],` takes twenty times its size."""
MAX_TOKEN_BYTES: Final = 16 * MIB
"""A row of CSV, or an XML tag or comment. Their parsers need many times that in memory or in time."""

MAX_EXPANSION: Final = 500
FREE_EXPANSION_BYTES: Final = 64 * MIB
MAX_JSON_DEPTH: Final = 500
MAX_XML_DEPTH: Final = 200
MAX_TABLE_ROWS: Final = 1_000_000
MAX_TABLE_BYTES: Final = 1024 * MIB


class RefusedFileError(Exception):
    """A file is unknown, cut off or ambiguous. The message gives the cause and the remedy."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


def check_expansion(packed_bytes: int, unpacked_bytes: int) -> None:
    """Refuse a decompression bomb. Small files may compress as well as they like."""
    if unpacked_bytes > max(FREE_EXPANSION_BYTES, MAX_EXPANSION * packed_bytes):
        raise RefusedFileError(
            f"it unpacks to more than {FREE_EXPANSION_BYTES // MIB} MiB and {MAX_EXPANSION} times its size, "
            "which is the limit; if you trust it, import it without compression"
        )


def mismatch(what: str, stated: float, counted: float, line: int | None = None) -> RefusedFileError:
    """The one rule for totals: a file's own figure that its units do not bear out."""
    return RefusedFileError(
        f"it gives {what} as {stated:.10g}, but its results come to {counted:.10g}; "
        "export the run again, or correct the one that is wrong",
        line,
    )


def too_large(what: str, line: int | None = None, limit: int = MAX_VALUE_BYTES) -> RefusedFileError:
    return RefusedFileError(
        f"{what} is larger than {limit // MIB:,} MiB, which is the limit; "
        "export the run again without its largest attachments",
        line,
    )
