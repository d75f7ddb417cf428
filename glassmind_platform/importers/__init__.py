"""Result files of other tools, read as receipts. docs/reference/importers.md describes each format."""

from glassmind_platform.importers.dispatch import import_file
from glassmind_platform.importers.interface import Importer, ImportOptions, Session, Turn, Unit
from glassmind_platform.importers.interface.naming import agent_name
from glassmind_platform.importers.reading.input_file import InputFile
from glassmind_platform.importers.reading.limits import RefusedFileError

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
]
