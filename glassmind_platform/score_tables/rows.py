"""The rows of a CSV, TSV, JSON, Excel or Parquet table, all as text under normalised column names."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

from glassmind_platform.reading.fields import as_count, as_object, as_objects, as_text
from glassmind_platform.reading.input_file import InputFile
from glassmind_platform.reading.limits import (
    MAX_TABLE_BYTES,
    MAX_TABLE_ROWS,
    MAX_TOKEN_BYTES,
    MIB,
    RefusedFileError,
    check_expansion,
    mismatch,
    too_large,
)
from glassmind_platform.score_tables.cells import is_missing, is_score
from glassmind_platform.score_tables.columns import (
    COMMENT,
    EXTRA_PREFIX,
    INDEX,
    SCORE_PREFIX,
    column_key,
    header_likeness,
    is_header,
    is_score_name,
    names_a_score,
)
from glassmind_platform.score_tables.sheet import Row, Sheet
from glassmind_platform.score_tables.workbook import is_workbook, visible_sheets

_LISTS_OF_SCORES = ("annotations", "scores", "metrics", "evaluations", "feedback")
_SUBJECTS = {
    "trace": "trace_id",
    "observation": "observation_id",
    "session": "session_id",
    "experiment": "dataset_run_id",
}
_DELIMITERS = ",;\t"
_ROWS_ABOVE_THE_HEADER = 20
_LONGEST_HEADER = 100_000
_TABLE_SUFFIXES = (".csv", ".tsv")
_UNIT_OR_RULE = re.compile(r"-*|[%$€£¥]|m?s|sec(?:onds)?|tokens|USD|EUR|\(\D*\)|\[\D*\]")
_COMMENT = re.compile(r"```|(?:#|//) +[^\d ]")
_REMEMBERED_TEXTS = 65_536


def is_table(file: InputFile) -> bool:
    if _is_parquet(file) or is_workbook(file):
        return True
    if file.preview:
        records = _page_of(file.first_record) or file.preview
        # A lone object with a name and a model is more likely a config than a result.
        fits = is_header if len(file.preview) > 1 else names_a_score
        return any(fits(_flat_cells(record)) for record in records)
    if file.is_zip or file.is_named_json_lines or file.head.lstrip().startswith(("{", "<")):
        return False
    return _find_header(file) is not None


def read_sheets(file: InputFile, notice: Callable[[str], None]) -> list[Sheet]:
    if is_workbook(file):
        return _workbook_sheets(file, notice)
    found = (
        _parquet_rows(file)
        if _is_parquet(file)
        else _json_rows(file)
        if file.preview
        else _delimited_rows(file)
    )
    return [Sheet(_held(found))]


def _workbook_sheets(file: InputFile, notice: Callable[[str], None]) -> list[Sheet]:
    sheets, others = [], []
    for name, rows in visible_sheets(file):
        start = list(islice(rows, _ROWS_ABOVE_THE_HEADER))
        likeness = [header_likeness({column_key(cell) for cell in cells}) for _, cells in start]
        if any(likeness):
            (line, header), *first = start[likeness.index(max(likeness)) :]
            keys = _header_keys(header, line)
            filled = (
                (line, cells + [""] * (len(keys) - len(cells)))
                for line, cells in chain(first, rows)
                if any(cells)
            )
            sheets.append((is_header(keys), Sheet(_held(_data_rows(keys, filled)), name)))
        elif any(any(cells) for _, cells in start):
            others.append(name)
    # Beside a sure table, a sheet that merely has a familiar word on it holds notes.
    is_any_sure = any(is_sure and sheet.rows for is_sure, sheet in sheets)
    tables = [sheet for is_sure, sheet in sheets if sheet.rows and (is_sure or not is_any_sure)]
    if not tables:
        raise RefusedFileError(
            "no sheet of the workbook holds a table of scores; head its columns id and score"
        )
    for name in others + [sheet.name for _, sheet in sheets if all(sheet is not table for table in tables)]:
        notice(f"the sheet {name!r} is left out, since it holds no table of scores")
    return tables if tables[1:] else [Sheet(tables[0].rows)]


def _page_of(record: dict[str, Any]) -> list[dict[str, Any]]:
    """The rows of an API's answer, as Langfuse gives them."""
    return as_objects(record.get("data")) if record.keys() <= {"data", "meta"} else []


def _json_rows(file: InputFile) -> Iterator[Row]:
    stated, listed = 0, 0
    for line, record in file.records():
        page = _page_of(record)
        if page:
            stated, listed = (
                as_count(as_object(record.get("meta")).get("totalItems")) or 0,
                listed + len(page),
            )
        yield from (Row(line, _flat_cells(each)) for each in page or [record])
    if listed < stated:
        raise mismatch("the number of rows on all its pages", stated, listed)


def _held(found: Iterable[Row]) -> list[Row]:
    """Within the limits. Most cells and all column names repeat, and are held once."""
    rows: list[Row] = []
    texts: dict[str, str] = {}
    once, size = texts.setdefault, 0
    for row in found:
        cells = {}
        for key, cell in row.cells.items():
            cells[once(key, key)] = once(cell, cell)
            size += len(cell)
        if not cells:
            continue
        if size > MAX_TABLE_BYTES:
            raise too_large("the text of its cells", row.line, MAX_TABLE_BYTES)
        if len(rows) == MAX_TABLE_ROWS:
            raise _too_many_rows()
        if len(texts) > _REMEMBERED_TEXTS:
            texts.clear()
        rows.append(Row(row.line, cells, len(rows)))
    return rows


def _too_many_rows() -> RefusedFileError:
    return RefusedFileError(f"it has more than {MAX_TABLE_ROWS:,} rows, which is the limit; split it by run")


def _is_parquet(file: InputFile) -> bool:
    return file.magic.startswith(b"PAR1")


def _flat_cells(record: dict[str, Any]) -> dict[str, str]:
    cells: dict[str, Any] = {}
    for name, value in record.items():
        key = column_key(name)
        if isinstance(value, dict) and key in ("scores", "metrics", "tags", "metadata"):
            prefix = SCORE_PREFIX if key in ("scores", "metrics") else ""
            cells = {prefix + column_key(inner): item for inner, item in value.items()} | cells
        elif isinstance(value, list) and key in _LISTS_OF_SCORES:
            cells |= _annotations(value)
        elif isinstance(value, dict) and key == "subject":
            ids = {
                "trace_id": value.get("traceId"),
                _SUBJECTS.get(as_text(value.get("kind"))): value.get("id"),
            }
            cells |= {EXTRA_PREFIX + column: each for column, each in ids.items() if column}
        else:
            cells[key] = value
    return {key: text for key, value in cells.items() if key and (text := _typed_cell(key, value))}


def _annotations(listed: list[Any]) -> dict[str, Any]:
    """In the columns that Phoenix's CSV has for them."""
    cells: dict[str, Any] = {}
    for each in as_objects(listed):
        if name := column_key(as_text(each.get("name") or each.get("key") or each.get("metric"))):
            prefix = f"{EXTRA_PREFIX}annotation_{name}"
            if f"{prefix}_score" in cells:
                raise RefusedFileError(f"one row has two scores named {name[:40]!r}; give each its own name")
            score = each.get("score", each.get("value"))
            is_word = isinstance(score, str) and not is_score(score)
            cells |= {
                f"{prefix}_score": None if is_word else score,
                f"{prefix}_label": score if is_word else each.get("label"),
            }
    return cells


def _typed_cell(key: str, value: Any) -> str:
    if value is None or isinstance(value, list | dict | bytes):
        # A null score keeps its column known, should every row have one.
        return "null" if value is None and is_score_name(key) else ""
    return str(value).lower() if isinstance(value, bool) else as_text(value) or str(value).strip()


def _parquet_rows(file: InputFile) -> Iterator[Row]:
    import pyarrow
    import pyarrow.parquet

    try:
        metadata = pyarrow.parquet.read_metadata(file.path)
        if metadata.num_rows > MAX_TABLE_ROWS:
            raise _too_many_rows()
        groups = (metadata.row_group(index) for index in range(metadata.num_row_groups))
        check_expansion(file.size, sum(group.total_byte_size for group in groups))
        # That size counts a repeated text once, so it must stay in its dictionary until its row is read.
        columns = [metadata.schema.column(index).path for index in range(metadata.num_columns)]
        with pyarrow.parquet.ParquetFile(file.path, read_dictionary=columns) as parquet:
            number = 0
            for batch in parquet.iter_batches():
                names = batch.schema.names
                for cells in zip(*batch.columns, strict=True):
                    number += 1
                    record = {name: cell.as_py() for name, cell in zip(names, cells, strict=True)}
                    yield Row(number, _flat_cells(record))
                file.advance_to(file.size * number // max(1, metadata.num_rows))
    except (pyarrow.ArrowException, OSError):
        raise RefusedFileError("the Parquet file is cut off or damaged; write it again") from None


def _find_header(file: InputFile) -> tuple[int, str] | None:
    """The number of lines above the header, such as a title, and the delimiter."""
    named_a_table = file.name.lower().endswith(_TABLE_SUFFIXES)
    lines = list(islice(_lines([file.head.replace("\0", "")]), _ROWS_ABOVE_THE_HEADER))
    candidates = []
    for delimiter in _DELIMITERS:
        rows = [
            next(csv.reader([line[:_LONGEST_HEADER]], delimiter=delimiter, skipinitialspace=True), [])
            for line in lines
        ]
        for index, cells in enumerate(rows):
            keys = {column_key(cell) for cell in cells}
            # Under another name, it takes a row of the same width to tell a header from prose.
            is_plain_table = len(cells) > 1 and len(cells) in map(len, rows[index + 1 : index + 2])
            likeness = header_likeness(keys)
            if likeness and (named_a_table or (is_plain_table and is_header(keys))):
                candidates.append((-likeness, index, -len(cells), delimiter))
    if not candidates:
        return None
    _, index, _, delimiter = min(candidates, key=lambda candidate: candidate[:3])
    return index, delimiter


def _lines(chunks: Iterable[str]) -> Iterator[str]:
    """Split at CR, LF and CRLF only, since a cell may hold other line separators."""
    unfinished: list[str] = []
    for chunk in chunks:
        unfinished.append(chunk)
        if "\n" in chunk or "\r" in chunk:
            *lines, last = io.StringIO("".join(unfinished), newline="")
            unfinished = [last]
            yield from lines
        elif sum(map(len, unfinished)) > MAX_TOKEN_BYTES:
            raise _row_too_long(None)
    yield "".join(unfinished)


def _row_too_long(line: int | None) -> RefusedFileError:
    return RefusedFileError(
        f"one row is larger than {MAX_TOKEN_BYTES // MIB} MiB, which is the limit; "
        "look for a quote that is never closed, or leave out the longest column",
        line,
    )


def _delimited_rows(file: InputFile) -> Iterator[Row]:
    above, delimiter = _find_header(file) or (0, ",")
    rows = _split_rows(islice(enumerate(_lines(file.text()), 1), above, None), delimiter)
    keys = _header_keys(next(rows)[1], above + 1)
    yield from _data_rows(keys, (row for row in rows if any(row[1])))


def _split_rows(lines: Iterator[tuple[int, str]], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row's cells, after the number of the line on which it ends."""
    number = last_end = size = 0

    def checked() -> Iterator[str]:
        nonlocal number, size
        for number, line in lines:
            size += len(line)
            if size > MAX_TOKEN_BYTES:
                raise _row_too_long(last_end + 1)
            if "\0" not in line:
                yield line
                continue
            if line.endswith("\0"):
                raise RefusedFileError(
                    "it ends in zero bytes, as a crash or an unfinished copy leaves; copy it again", number
                )
            yield line.replace("\0", "")

    # The limit is the process's, and its default of 128 KiB is less than a model's answer can be.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TOKEN_BYTES))
    try:
        for cells in csv.reader(checked(), delimiter=delimiter, skipinitialspace=True, strict=True):
            last_end, size = number, 0
            yield number, list(map(str.strip, cells))
    except csv.Error as error:
        raise RefusedFileError(
            f"it is cut off, or a quote is misplaced ({error}); export it again", number
        ) from None


def _header_keys(cells: list[str], line: int) -> list[str]:
    keys = ["" if re.fullmatch(r"Unnamed: \d+", cell) else column_key(cell) for cell in cells]
    for key, uses in Counter(keys).items():
        if key and uses > 1:
            raise RefusedFileError(f"two columns are named {key!r}; rename one", line)
    return keys


def _data_rows(keys: list[str], rows: Iterator[tuple[int, list[str]]]) -> Iterator[Row]:
    width = max(index for index, key in enumerate(keys) if key) + 1
    unnamed = keys.index("") if "" in keys else -1
    names = [INDEX if index == unnamed else key for index, key in enumerate(keys)]
    # Most rows begin as no comment, header or row of units can, and have a cell for each column.
    begins_oddly = re.compile(rf"{_COMMENT.pattern}|(?:{_UNIT_OR_RULE.pattern})\Z").match
    full = len(keys) if all(names) else -1
    current, short_rows = next(rows, None), 0
    while current:
        (line, cells), current = current, next(rows, None)
        is_full = len(cells) == full and all(cells)
        if is_full and not begins_oddly(cells[0]) and column_key(cells[0]) != keys[0]:
            yield Row(line, dict(zip(names, cells, strict=False)))
            continue
        is_last = current is None
        if _COMMENT.match(cells[0]) and not _is_data(cells, keys, width):
            yield Row(line, {COMMENT: "yes"} | _named(names, cells))
            continue
        if any(cells[len(keys) :]):
            raise RefusedFileError(
                "this row has more cells than the header; put quotes around cells that hold the separator",
                line,
            )
        # Some programs leave out empty cells at a row's end, but not in the last row alone.
        if len(cells) < width and is_last and not short_rows:
            raise RefusedFileError("the last row is cut off; complete it or remove it", line)
        short_rows += len(cells) < width
        if not _belongs_to_the_header(cells, keys):
            yield Row(line, _named(names, cells))


def _is_data(cells: list[str], keys: list[str], width: int) -> bool:
    """A prompt may begin as a comment does, but a comment has no score, nor an empty place for one."""
    rest = cells[1:]
    if len(cells) < width:
        return any(is_score_name(key) and is_score(cell) for key, cell in zip(keys[1:], rest, strict=False))
    return any(map(is_score, rest)) or (len(cells) <= len(keys) and any(rest) and any(map(is_missing, rest)))


def _named(names: list[str], cells: list[str]) -> dict[str, str]:
    named = zip(names, cells, strict=False)
    return {key: text for key, cell in named if key and (text := cell or _typed_cell(key, None))}


def _belongs_to_the_header(cells: list[str], keys: list[str]) -> bool:
    """A row of units or dashes, or the header again where two files were joined."""
    if len(keys) > 1 and all(_UNIT_OR_RULE.fullmatch(cell) for cell in cells):
        return True
    return all(column_key(cell) == key for cell, key in zip(cells, keys, strict=False))
