"""The sheets of an Excel workbook, as rows of text."""

import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import date
from typing import Any

from glassmind_platform.reading.fields import as_text
from glassmind_platform.reading.input_file import InputFile
from glassmind_platform.reading.limits import RefusedFileError

UNCALCULATED = "#uncalculated"
"""Stands for a formula that was written by a program, and that no spreadsheet has worked out since."""

NumberedRows = Iterator[tuple[int, list[str]]]


def is_workbook(file: InputFile) -> bool:
    return "xl/workbook.xml" in file.member_names


def visible_sheets(file: InputFile) -> Iterator[tuple[str, NumberedRows]]:
    import openpyxl

    # From a stream, because openpyxl would judge a path by its suffix.
    with file.path.open("rb") as content:
        with _refusing_damage():
            values, formulas = (
                openpyxl.load_workbook(content, read_only=True, data_only=each, keep_links=False)
                for each in (True, False)
            )
        with closing(values), closing(formulas):
            for sheet in values.worksheets:
                if sheet.sheet_state == "visible":
                    yield sheet.title, _rows(sheet, formulas[sheet.title])


def _rows(values: Any, formulas: Any) -> NumberedRows:
    # Some writers state a wrong size, by which rows would be lost.
    values.reset_dimensions()
    formulas.reset_dimensions()
    rows = enumerate(zip(values.iter_rows(), formulas.iter_rows(), strict=True), 1)
    while True:
        with _refusing_damage():
            number, (shown, written) = next(rows, (0, ((), ())))
        if not number:
            return
        yield number, [_text(*cells) for cells in zip(shown, written, strict=True)]


def _text(shown: Any, written: Any) -> str:
    if shown.value is None:
        return UNCALCULATED if written.data_type == "f" and shown.data_type == "n" else ""
    if isinstance(shown.value, bool):
        return str(shown.value).lower()
    return shown.value.isoformat() if isinstance(shown.value, date) else as_text(shown.value)


@contextmanager
def _refusing_damage() -> Iterator[None]:
    """openpyxl has no error of its own for a broken file, and warns of styles that it does not keep."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except Exception:
        raise RefusedFileError("the Excel workbook is cut off or damaged; save it again") from None
