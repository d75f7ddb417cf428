"""Where a recorder writes: the folder that the workspace names, and one new file in it for each session."""

import codecs
import fcntl
import logging
import os
import re
import tomllib
import unicodedata
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from ..errors import UsageError
from ..home import CONFIG_NAME, find_home
from ..redaction.redactor import Redactor

log = logging.getLogger("glassmind.recorder")

_FILE_NAME = re.compile(r"[\w-]+\.[\w-]+\.[0-9a-f]{12}\.jsonl")
_RECENT_FILES = 16
_CROWD = 256
_crowded: set[Path] = set()
"""Folders with so many files that a process looks through them only once."""


def load_settings(
    inbox: str | os.PathLike[str] | None, home: Path | None = None, *, is_sent: bool = False
) -> tuple[Path, Redactor]:
    """The folder to write to, and the workspace's redaction rules, which hold for any folder."""
    home = find_home(home)
    path = (home or Path.cwd()) / CONFIG_NAME
    config = _read_config(path)
    rules = _table(config, "redaction", path)
    if unknown := sorted(rules.keys() - {"patterns", "keys"}):
        raise UsageError(f'{path}: [redaction] has no setting "{unknown[0]}". Write patterns or keys.')
    try:
        redactor = Redactor(**rules)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None

    if inbox is not None:
        if "://" in os.fspath(inbox):
            raise UsageError("inbox= is a URL. Name a local folder, or give the service's URL as url=.")
        return Path(inbox).expanduser().absolute(), redactor
    named = _table(config, "storage", path).get("inbox", "inbox")
    if not isinstance(named, str):
        raise UsageError(f'{path}: [storage] inbox must be a string. Write inbox = "inbox".')
    local = path.parent / "inbox"
    if is_sent:
        return local if "://" in named else path.parent / Path(named).expanduser(), redactor
    if "://" in named:
        log.warning(
            "The inbox is remote, so receipts go to %s. Upload them, or run `glassmind run` here.", local
        )
        return local, redactor
    if home is None:
        log.warning("No %s was found, so receipts go to %s. Run `glassmind init` here.", CONFIG_NAME, local)
    return path.parent / Path(named).expanduser(), redactor


def _read_config(path: Path) -> dict[str, Any]:
    try:
        return read_toml(path)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        # Going on without the user's redaction rules would write their secrets down.
        raise UsageError(f"{path} cannot be read: {error}. Correct it, and start again.") from None


def read_toml(path: Path) -> dict[str, Any]:
    """The commands read the config through this too, so that they take the same files as the recorder."""
    content = path.read_bytes()
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = re.sub(r"\r\n?", "\n", content.decode("utf-16" if is_utf16 else "utf-8-sig"))
    except UnicodeDecodeError:
        raise UsageError(f"{path}: the file is not UTF-8 text.\nSave it as UTF-8.") from None
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise UsageError(f"{path}: its values are nested too deeply.\nFlatten them.") from None
    except ValueError as error:
        raise UsageError(f"{path}: not valid TOML: {error}.\n{_remedy(str(error), text)}.") from None


def _remedy(error: str, text: str) -> str:
    """For what pasting and typing leave in a file. The line is not quoted, since it may hold a secret."""
    place = re.search(r"line (\d+), column (\d+)\)$", error)
    rest = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :] if place else ""
    if not rest[:1].isascii():
        return (
            f"It has a {unicodedata.name(rest[0], 'strange character')} there. Type it again in plain ASCII"
        )
    if rest.startswith("```"):
        return "Remove the code fence"
    if error.startswith(("Unescaped", "Invalid hex")):
        return "Put text that has backslashes in single quotes"
    if re.match(r",\d| ?%", rest):
        return "Write a number like 0.38 or 1000, with no comma or percent sign"
    return "Correct that line"


def _table(config: dict[str, Any], name: str, path: Path) -> dict[str, Any]:
    table = config.get(name, {})
    if not isinstance(table, dict):
        raise UsageError(f"{path}: {name} must be a table. Write [{name}] on a line of its own.")
    return table


class SessionFile:
    """A file that only this object writes, so nothing is ever appended to another writer's torn line.

    Lines go straight to the operating system: they outlive the process, though not a power cut.
    """

    def __init__(self, folder: Path, agent: str, session: str) -> None:
        self.session = session
        """The name that was asked for, with a suffix if the folder has a session of that name."""
        self._folder, self._agent = folder, agent
        self._descriptor: int | None = None
        self._torn = False
        _end_torn_lines(folder, _file_prefix(agent))
        with suppress(OSError):  # Each write tries again, and reports the cause.
            while not self._create(self.session):
                self.session = with_unique_suffix(session)
        if self.session != session:
            log.warning("Session %r was recorded before, so this one is named %r.", session, self.session)

    def write(self, line: bytes) -> None:
        while self._descriptor is None:
            self._create(with_unique_suffix(self.session))
        pending = b"\n" + line if self._torn else line
        while pending:
            written = os.write(self._descriptor, pending)
            self._torn = not pending.endswith(b"\n", 0, written)
            pending = pending[written:]

    def close(self) -> None:
        """Raises `OSError` if the lines that were written did not stay."""
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is None:
            return
        try:
            if os.fstat(descriptor).st_nlink == 0:
                raise FileNotFoundError("the session's file was deleted while it was being written")
        finally:
            os.close(descriptor)

    def remove(self) -> None:
        if self._descriptor is not None:
            with suppress(OSError):
                self.close()
                (self._folder / f"{file_stem(self._agent, self.session)}.jsonl").unlink()

    def _create(self, session: str) -> bool:
        """False if the name is taken."""
        path = self._folder / f"{file_stem(self._agent, session)}.jsonl"
        self._folder.mkdir(parents=True, exist_ok=True)
        try:
            self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o666)
        except FileExistsError:
            return False
        with suppress(OSError):  # Tells `_end_torn_lines` that the writer is alive.
            fcntl.flock(self._descriptor, fcntl.LOCK_EX)
        return True


def file_stem(agent: str, session: str) -> str:
    identity = sha256(f"{agent}\0{session}".encode()).hexdigest()[:12]
    return f"{_file_prefix(agent)}{_slug(session)}.{identity}"


def with_unique_suffix(name: str) -> str:
    return f"{name}-{os.urandom(6).hex()}"


def _file_prefix(agent: str) -> str:
    return f"{_slug(agent)}."


def _slug(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9-]+", "_", name[:60]).strip("_-") or "x"


def _end_torn_lines(folder: Path, prefix: str) -> None:
    """Ingest waits for the end of an unfinished line. Once its writer is dead, end it, so that it shows."""
    if folder in _crowded:
        return
    with suppress(OSError):
        paths = list(folder.iterdir())
        if len(paths) > _CROWD:
            _crowded.add(folder)
        ours = [path for path in paths if path.name.startswith(prefix) and _FILE_NAME.fullmatch(path.name)]
        for path in sorted(ours, key=os.path.getmtime)[-_RECENT_FILES:]:
            with suppress(OSError), path.open("r+b", buffering=0) as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                file.seek(-1, os.SEEK_END)
                if file.read(1) != b"\n":
                    log.warning("%s ends in a torn line. Ingest will quarantine it.", path)
                    file.write(b"\n")
