"""A foreign file as importers see it: unpacked, decoded, and with its progress reported."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from glassmind_platform.reading.archive import open_archive
from glassmind_platform.reading.encodings import decode_chunks
from glassmind_platform.reading.json_stream import REMARK_MARKS, JsonStream, Shrinkers
from glassmind_platform.reading.limits import MIB, RefusedFileError, check_expansion

Parsed = TypeVar("Parsed")

CHUNK_BYTES = MIB
_MOST_PARSES = 64  # A run of MMLU has 58 files.
_PREVIEW_CHUNKS = 20  # More than the longest receipt.
_GZIP_MAGIC = b"\x1f\x8b"
_LINE_SUFFIXES = (".jsonl", ".ndjson")


class InputFile:
    """Gzip, byte order marks and UTF-16 are dealt with here. Each reading starts from the beginning."""

    def __init__(self, path: Path, progress: Callable[[int], None] | None = None) -> None:
        self.path = path
        self.size = path.stat().st_size
        with path.open("rb") as file:
            self.magic = file.read(8)
        self._progress = progress
        self._reported = 0

    @property
    def name(self) -> str:
        """The file's name, without `.gz`."""
        return self.path.stem if self.path.suffix.lower() == ".gz" else self.path.name

    @property
    def is_named_json_lines(self) -> bool:
        return self.name.lower().endswith(_LINE_SUFFIXES)

    @property
    def is_zip(self) -> bool:
        return self.magic.startswith(b"PK\x03\x04")

    @cached_property
    def head(self) -> str:
        """About the first MiB of the text, as far as it can be read."""
        with suppress(RefusedFileError):
            return "".join(decode_chunks(islice(self.chunks(report=False), 1)))
        return ""

    @property
    def looks_like_json(self) -> bool:
        lines = (line.lstrip() for line in io.StringIO(self.head))
        data = (line for line in lines if line and not line.startswith(REMARK_MARKS))
        return next(data, "").startswith(("{", "["))

    @cached_property
    def preview(self) -> list[dict[str, Any]]:
        """The first JSON records, perhaps in part. A document is one record; other text has none."""
        if not self.looks_like_json:
            return []
        return JsonStream(decode_chunks(islice(self.chunks(report=False), _PREVIEW_CHUNKS))).preview()

    @property
    def first_record(self) -> dict[str, Any]:
        return self.preview[0] if self.preview else {}

    def widen_preview(self) -> bool:
        """Outline all of a large document, whose telling keys may come last. False if there is no more."""
        if not self.looks_like_json or len(self.preview) != 1:
            return False
        self.preview = JsonStream(decode_chunks(self.chunks(report=False))).preview(most=1)
        return True

    @cached_property
    def member_names(self) -> list[str]:
        """The names in a zip archive; none for any other file."""
        if not self.is_zip:
            return []
        with open_archive(self.path) as archive:
            check_expansion(self.size, sum(member.file_size for member in archive.infolist()))
            return list(dict.fromkeys(archive.namelist()))

    def text(self) -> Iterator[str]:
        """The whole text, in chunks."""
        return decode_chunks(self.chunks(report=True))

    def records(self, shrinkers: Shrinkers | None = None) -> Iterator[tuple[int, dict[str, Any]]]:
        """Each JSON record, after the number of the line on which it ends."""
        stream = JsonStream(self.text())
        for record in stream.records(shrinkers):
            if not isinstance(record, dict):
                raise RefusedFileError("a record is not a JSON object; remove it", stream.line)
            yield stream.line, record

    def document(self, shrinkers: Shrinkers | None = None) -> dict[str, Any]:
        """The file's one JSON object."""
        found = list(islice(self.records(shrinkers), 2))
        if len(found) != 1:
            raise RefusedFileError("it should hold one JSON document; give each run a file of its own")
        return found[0][1]

    def advance_to(self, position: int) -> None:
        """Report that the file is handled up to this byte."""
        further = min(position, self.size) - self._reported
        if further > 0 and self._progress:
            self._reported += further
            self._progress(further)

    def chunks(self, *, report: bool) -> Iterator[bytes]:
        with self.path.open("rb") as raw:
            file = gzip.GzipFile(fileobj=raw) if self.magic.startswith(_GZIP_MAGIC) else raw
            unpacked = 0
            while chunk := _read_chunk(file.read):
                unpacked += len(chunk)
                check_expansion(raw.tell(), unpacked)
                if report:
                    self.advance_to(raw.tell())
                yield chunk


class Parses:
    """Keeps what was last made of files, for as long as they stay as they are."""

    def __init__(self) -> None:
        self._kept: dict[tuple[object, ...], Any] = {}

    def of(self, file: InputFile, parse: Callable[[InputFile], Parsed]) -> Parsed:
        """Whoever gets the answer must not change it."""
        status = file.path.stat()
        key = parse, file.path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        parsed: Parsed = self._kept.pop(key) if key in self._kept else parse(file)
        self._kept[key] = parsed
        if len(self._kept) > _MOST_PARSES:
            del self._kept[next(iter(self._kept))]
        return parsed


def _read_chunk(read: Callable[[int], bytes]) -> bytes:
    try:
        return read(CHUNK_BYTES)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise RefusedFileError("its gzip data is cut off or damaged; copy the file again") from None
