"""Result files of other tools, read as receipts. docs/reference/importers.md describes each format."""

from glassmind_platform.importers.dispatch import import_file
from glassmind_platform.importers.formats.harbor import without_working_files
from glassmind_platform.reading.input_file import InputFile
from glassmind_platform.reading.interface import Importer, ImportOptions, Session, Turn, Unit
from glassmind_platform.reading.limits import RefusedFileError
from glassmind_platform.reading.naming import agent_name

__all__ = [
    "ImportOptions",
    "Importer",
    "InputFile",
    "RefusedFileError",
    "Session",
    "Turn",
    "Unit",
    "agent_name",
    "import_file",
    "without_working_files",
]
