"""The gate's folder: its key, its tokens, and the file in which callers look up where it listens.

Each is made on first need, for its owner's eyes only.
"""

import os
import secrets
import socket
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Final, get_args

from glassmind_platform.errors import GlassmindError, UsageError
from glassmind_platform.receipts.signing import SignatureError, SigningKey
from glassmind_platform.recorder.gate_wire import Role, address_file, state_folder, token_file

_TOKEN_LENGTHS = range(32, 129)
_MAX_PATH_BYTES: Final = 103  # A socket's path has 108 bytes on Linux and 104 on macOS, with its NUL.
_SPARE_PREFIX: Final = "glassmind-gate-"
_SOCKET_NAME: Final = "socket"
_BACKLOG: Final = 1024


def make_state_folder(home: Path) -> Path:
    folder = state_folder(home)
    folder.parent.mkdir(exist_ok=True)
    if not (ignore := folder.parent / ".gitignore").exists():
        ignore.write_text("*\n")
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def load_key(home: Path) -> SigningKey:
    path = state_folder(home) / "key.pem"
    try:
        return SigningKey.from_text(_secret(path, lambda: SigningKey.generate().to_pem()))
    except SignatureError as error:
        raise UsageError(f"{path}: {error}.\nRestore it, or remove it and trust the new key.") from None


def load_tokens(home: Path) -> dict[Role, str]:
    tokens: dict[Role, str] = {}
    for role in get_args(Role):
        path = token_file(home, role)
        token = _secret(path, lambda: secrets.token_hex(32) + "\n")
        if len(token) not in _TOKEN_LENGTHS or not token.isascii() or token in tokens.values():
            raise UsageError(
                f"{path}: a token must be 32 to 128 ASCII characters, and unlike the other.\n"
                "Remove the file, and the gate makes a new one."
            )
        tokens[role] = token
    return tokens


def _write_private(path: Path, text: str) -> None:
    """Never half written, and never readable by others."""
    draft = path.with_name(f".{path.name}.new")
    draft.unlink(missing_ok=True)
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(os.fsencode(text))
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def _secret(path: Path, make: Callable[[], str]) -> str:
    if not path.exists():
        _write_private(path, make())
    if path.stat().st_mode & 0o077:
        raise UsageError(f"{path} is open to other users.\nRun: chmod 600 {path}")
    return path.read_text(errors="replace").strip()


@contextmanager
def listening(home: Path, port: int | None) -> Iterator[tuple[socket.socket, str]]:
    """The listener and its address. The caller holds the ledger's lock, so what is found is a dead gate's."""
    _clear(home)
    try:
        listener, address = _on_unix_socket(home) if port is None else _on_loopback(port)
        with listener:
            _write_private(address_file(home), address + "\n")
            yield listener, address
    finally:
        _clear(home)


def _on_loopback(port: int) -> tuple[socket.socket, str]:
    try:
        listener = socket.create_server(("127.0.0.1", port), backlog=_BACKLOG)
    except (OSError, OverflowError) as error:
        cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
        raise GlassmindError(f"127.0.0.1:{port}: {cause}.\nChoose another port, or 0 for any.") from None
    return listener, f"127.0.0.1:{listener.getsockname()[1]}"


def _on_unix_socket(home: Path) -> tuple[socket.socket, str]:
    path = state_folder(home) / _SOCKET_NAME
    if len(os.fsencode(path)) > _MAX_PATH_BYTES:
        spare = tempfile.gettempdir() if len(os.fsencode(tempfile.gettempdir())) < 60 else "/tmp"
        path = Path(tempfile.mkdtemp(prefix=_SPARE_PREFIX, dir=spare)) / _SOCKET_NAME
    try:
        listener = socket.create_server(str(path), family=socket.AF_UNIX, backlog=_BACKLOG)
    except OSError as error:
        raise GlassmindError(f"{path}: {error.strerror}.\nListen on loopback instead: --port 0.") from None
    path.chmod(0o600)
    return listener, str(path)


def _clear(home: Path) -> None:
    with suppress(OSError):
        last = Path(os.fsdecode(address_file(home).read_bytes()).strip())
        address_file(home).unlink()
        if last.name == _SOCKET_NAME and last.parent.name.startswith(_SPARE_PREFIX) and last.is_socket():
            last.unlink()
            last.parent.rmdir()
    with suppress(OSError):
        (state_folder(home) / _SOCKET_NAME).unlink()
