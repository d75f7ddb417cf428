"""From a path to its importer, and from every kind of failure to a refusal."""

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from glassmind_platform.errors import LakeError
from glassmind_platform.importers.receipts import (
    Lines,
    Outcomes,
    session_lines,
    session_outcomes,
    session_receipts,
)
from glassmind_platform.importers.registry import load_registry
from glassmind_platform.reading.input_file import InputFile
from glassmind_platform.reading.interface import Importer, ImportOptions, Session
from glassmind_platform.reading.limits import RefusedFileError
from glassmind_platform.recorder.values import to_json_value

Part = TypeVar("Part")
_Describe = Callable[[str, Session, ImportOptions], Iterator[Part]]

_RECEIPT_FIELDS = frozenset(("v", "kind", "agent", "session", "source", "seq", "prev", "body"))
_LINES_SEARCHED_FOR_A_RECEIPT = 1000

_logger = logging.getLogger(__name__)


def import_file(
    path: Path, options: ImportOptions, progress: Callable[[int], None] | None = None
) -> Iterator[bytes] | None:
    """The receipt lines of a foreign file, session after session, or None for native receipts.

    None is also the answer for an empty file, and for a file named as JSON Lines that no importer
    recognises. It is given after a look at the file's start only.

    Raises `RefusedFileError` and nothing else, here or while iterating; whatever the file yielded
    before must then be discarded. `progress` is called with the number of further bytes handled.
    """
    return _import(path, options, progress, session_receipts)


def import_lines(
    path: Path, options: ImportOptions, progress: Callable[[int], None] | None = None
) -> Iterator[Lines] | None:
    """As `import_file`, many lines at a time, and with their session."""
    return _import(path, options, progress, session_lines)


def import_outcomes(path: Path, options: ImportOptions) -> Iterator[Outcomes] | None:
    """As `import_file`, for a reader that stores nothing, and so need not wait for the hashing."""
    return _import(path, options, None, session_outcomes)


def _import(
    path: Path, options: ImportOptions, progress: Callable[[int], None] | None, describe: _Describe[Part]
) -> Iterator[Part] | None:
    with _refusing("it could not be recognised", options):
        if path.exists() and not path.is_file():
            raise RefusedFileError("it is not a regular file; save it to one first")
        file = InputFile(path, progress)
        if _holds_receipts(file):
            return None
        if _is_receipt(
            file.first_record
        ):  # Asked first, since their fields would pass for a table's columns.
            raise RefusedFileError("its receipts are indented or in an array; write one receipt on each line")
        importer = _find_importer(file)
        if importer is None and file.is_named_json_lines:
            return None
        if importer is None and file.widen_preview():
            importer = _find_importer(file)
        if importer is None:
            if _is_blank(file):
                return None
            raise _unknown_format(file)
        return _parts(importer, file, options, describe)


def _parts(
    importer: Importer, file: InputFile, options: ImportOptions, describe: _Describe[Part]
) -> Iterator[Part]:
    with _refusing(f"the {importer.name} importer could not read it", options):
        for session in importer.read(file, options):
            yield from describe(importer.name, session, options)
        file.advance_to(file.size)


def _holds_receipts(file: InputFile) -> bool:
    if file.is_zip:
        return False
    for line in file.head.split("\n", _LINES_SEARCHED_FOR_A_RECEIPT)[:_LINES_SEARCHED_FOR_A_RECEIPT]:
        if '"kind"' in line:
            with suppress(ValueError, RecursionError):
                if _is_receipt(json.loads(line)):
                    return True
    # The first receipt may be longer than the head, or cut off.
    first_line = file.head.lstrip().partition("\n")[0]
    return first_line.startswith("{") and '"' in first_line and _is_receipt(file.first_record)


def _is_receipt(record: Any) -> bool:
    """Loosely, so that a receipt with a mistake is quarantined with its own cause."""
    if not isinstance(record, dict):
        return False
    return len(_RECEIPT_FIELDS & record.keys()) >= 5 and not record.keys().isdisjoint(("v", "prev", "body"))


def _find_importer(file: InputFile) -> Importer | None:
    for importer in load_registry().importers:
        try:
            if importer.recognises(file):
                return importer
        except RefusedFileError:
            raise
        except Exception as error:
            _logger.warning("the %s importer failed on %s (%r)", importer.name, file.path.name, error)
    return None


def _is_blank(file: InputFile) -> bool:
    return not file.head.strip() and not any(chunk.strip() for chunk in file.text())


def _unknown_format(file: InputFile) -> RefusedFileError:
    if file.looks_like_json and len(file.preview) == 1 and not file.head.lstrip().startswith("["):
        file.document()  # Broken JSON is the better explanation, where it applies.
    registry = load_registry()
    names = ", ".join(importer.name for importer in registry.importers)
    return RefusedFileError(
        f"it holds neither receipts nor a known format ({names}); "
        "export the results as a table with the columns id and score"
        + "".join(f"; {sentence}" for sentence in registry.broken)
    )


@contextmanager
def _refusing(failure: str, options: ImportOptions) -> Iterator[None]:
    """One bad file must never stop a run. Messages may quote the file, so they are redacted."""

    def refusal(message: str, line: int | None = None) -> RefusedFileError:
        return RefusedFileError(str(to_json_value(message, options.redactor)), line)

    try:
        yield
    except RefusedFileError as error:
        raise refusal(str(error), error.line) from None
    except LakeError:
        raise  # No fault of the file, which must be read again.
    except OSError as error:
        cause = error.strerror or type(error).__name__
        raise refusal(f"it cannot be read ({cause}); put that right and run again") from error
    except Exception as error:
        raise refusal(
            f"{failure} ({type(error).__name__}); if its harness wrote it like this, report a bug"
        ) from error
