"""Running the importers of several files at once, ahead of their turns.

A worker's work stands only where the file's own turn would have given the same: the file is as it was,
and its names are spelled as the files before it decide. Anything else is imported again in its turn,
and so is a file that is refused, or that holds spans.
"""

import os
import pickle
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Final, NamedTuple

from backports import zstd

from glassmind_platform.importers import ImportOptions, RefusedFileError
from glassmind_platform.importers.dispatch import import_lines
from glassmind_platform.importers.receipts import Lines
from glassmind_platform.ingest.files import InputFile, shown_name
from glassmind_platform.lake.parts import SessionKey
from glassmind_platform.reading.naming import Spellings
from glassmind_platform.redaction.redactor import Redactor
from glassmind_platform.workspace.workers import Workers

BYTES_PER_TASK: Final = 512 * 1024
_TASKS_WORTH_A_POOL: Final = 2


class Given(NamedTuple):
    """The input of this run, and by name that of earlier ones."""

    home: Path
    paths: Collection[Path]
    names: Collection[str]

    def has(self, path: Path) -> bool:
        return path in self.paths or shown_name(path, self.home) in self.names

    def files(self) -> set[Path]:
        return {*self.paths, *(self.home / name for name in self.names)}


class Known(NamedTuple):
    """What the importers of a run are told of the workspace."""

    redactor: Redactor
    given: Given
    sessions: Collection[SessionKey]
    agents: Spellings
    suites: Spellings

    def options(self) -> ImportOptions:
        return ImportOptions(
            redactor=self.redactor,
            is_given=self.given.has,
            given_files=self.given.files,
            known_sessions=self.sessions,
            agents=self.agents,
            suites=self.suites,
        )


def for_file(options: ImportOptions, file: InputFile, **more: Any) -> ImportOptions:
    source = file.source
    return replace(
        options, agent=source.agent, suite=source.suite, profile=source.profile, run=source.run, **more
    )


class _Asked(Spellings):
    """Remembers its answers, and leaves the spellings that it starts from as they are."""

    def __init__(self, spellings: Spellings) -> None:
        self._spellings = spellings.copy()
        self.answers: dict[str, str] = {}

    def of(self, name: str) -> str:
        return self.answers.setdefault(name, self._spellings.of(name))


@dataclass
class Imported:
    status: os.stat_result
    agents: dict[str, str]
    suites: dict[str, str]
    notices: list[str] = field(default_factory=list)
    blocks: list[bytes] = field(default_factory=list)
    """Compressed, since several files' receipts wait in memory."""

    def stands(self, status: os.stat_result, options: ImportOptions) -> bool:
        """Asks for each name as the import would have, which settles the spelling of a new one."""
        asked = (options.agents, self.agents), (options.suites, self.suites)
        return _version(status) == _version(self.status) and all(
            spellings.of(name) == answer for spellings, answers in asked for name, answer in answers.items()
        )

    def replay(self, options: ImportOptions) -> Iterator[Lines]:
        for message in self.notices:
            options.notice(message)
        for block in self.blocks:
            yield pickle.loads(zstd.decompress(block))


def import_ahead(workers: Workers, files: Sequence[InputFile], known: Known) -> Iterator[Imported | None]:
    """An item for each file. Those that were read before are mostly passed over, and so are left alone."""
    sizes = [0 if file.name in known.given.names else _size_if_foreign(file.path) for file in files]
    tasks: list[list[InputFile]] = []
    filled = BYTES_PER_TASK
    for file, size in zip(files, sizes, strict=True):
        if size:
            if filled >= BYTES_PER_TASK:
                tasks.append([])
                filled = 0
            tasks[-1].append(file)
            filled += size
    if len(tasks) - (filled < BYTES_PER_TASK) < _TASKS_WORTH_A_POOL or workers.cores == 1:
        return iter([None] * len(files))
    told = pickle.dumps(known._replace(sessions=frozenset(known.sessions)))
    done = workers.map_here(_import_some, ((told, task) for task in tasks))
    imports = (each for some in done for each in some)
    return (next(imports) if size else None for size in sizes)


def _size_if_foreign(path: Path) -> int:
    """A guess, which decides only where a file is read."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as content:
                start = content.read(16 * 1024)
            return 0 if b'"seq"' in start and b'"prev"' in start else path.stat().st_size
    return 0


def _import_some(task: tuple[bytes, list[InputFile]]) -> list[Imported | None]:
    known: Known = pickle.loads(task[0])
    options = known.options()
    return [_import(file, options) for file in task[1]]


def _import(file: InputFile, options: ImportOptions) -> Imported | None:
    agents, suites = _Asked(options.agents), _Asked(options.suites)
    with suppress(OSError, RefusedFileError):
        imported = Imported(file.path.stat(), agents.answers, suites.answers)
        own = for_file(
            options, file, agents=agents, suites=suites, notice=imported.notices.append, hold_traces=_decline
        )
        if (found := import_lines(file.path, own)) is not None:
            imported.blocks = [zstd.compress(pickle.dumps(each), 1) for each in found]
            return imported
    return None


def _decline(*_: object) -> None:
    raise RefusedFileError("only the run itself can hold spans")


def _version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
