"""From a file's bytes to blocks of whole UTF-8 lines, in bounded memory whatever the file holds."""

import codecs
import gzip
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO, Final, NamedTuple

from glassmind_platform.reading.limits import FREE_EXPANSION_BYTES, MAX_EXPANSION
from glassmind_platform.receipts.receipt import MAX_LINE_BYTES

READ_BYTES: Final = 4 * 1024 * 1024

_GZIP: Final = b"\x1f\x8b"
_UTF16: Final = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_KEPT_OF_A_LONG_LINE: Final = MAX_LINE_BYTES + 16


class CutOffError(Exception):
    """The rest of a file cannot be read. The message gives the cause and the remedy."""


class Block(NamedTuple):
    text: bytes
    is_unfinished: bool = False
    """The file's last line, with no line end."""


def is_plain(head: bytes) -> bool:
    """Whether a file that begins so is UTF-8 lines as it stands, so that reading can resume at an offset."""
    return not head.startswith((_GZIP, *_UTF16))


def read_chunks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(READ_BYTES), b"")


def decode_chunks(file: IO[bytes], size: int) -> Iterator[bytes]:
    """A gzip or UTF-16 file as UTF-8."""
    is_gzip = file.read(2) == _GZIP
    file.seek(0)
    chunks = _unzip(file, size) if is_gzip else read_chunks(file)
    first = next(chunks, b"")
    if not first.startswith(_UTF16):
        yield from chain([first], chunks)
        return
    # A lone surrogate passes through as bytes that are not UTF-8, and so spoils only its own line.
    decoder = codecs.getincrementaldecoder("utf-16")("surrogatepass")
    for chunk in chain([first], chunks):
        yield decoder.decode(chunk).encode(errors="surrogatepass")


def whole_lines(chunks: Iterable[bytes]) -> Iterator[Block]:
    """Regroup chunks at line ends. Of a line that is too long, only enough is kept to refuse it."""
    rest = b""
    for chunk in chunks:
        end = chunk.rfind(b"\n") + 1
        if end:
            yield Block(rest + chunk[:end])
            rest = chunk[end:]
        elif len(rest) < _KEPT_OF_A_LONG_LINE:
            rest += chunk
    if rest:
        yield Block(rest, is_unfinished=True)


def _unzip(file: IO[bytes], size: int) -> Iterator[bytes]:
    allowed = max(FREE_EXPANSION_BYTES, MAX_EXPANSION * size)
    unzipped, chunk = gzip.GzipFile(fileobj=file), bytearray()
    try:
        # `read1` hands over what came before any damage, which `read` would drop.
        while more := unzipped.read1(READ_BYTES):
            allowed -= len(more)
            if allowed < 0:
                raise CutOffError(
                    f"the file unzips to over {MAX_EXPANSION} times its size; unzip it yourself"
                )
            chunk += more
            if len(chunk) >= READ_BYTES:
                yield bytes(chunk)
                chunk.clear()
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        yield bytes(chunk)
        raise CutOffError(f"the gzip data is damaged or cut off ({error}); deliver the file again") from None
    yield bytes(chunk)
