"""Where the gate listens, and the file in which its callers look that up."""

import os
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Final

from glassmind_platform.authority.credentials import write_private
from glassmind_platform.errors import GlassmindError
from glassmind_platform.recorder.gate_wire import address_file, state_folder

_MAX_PATH_BYTES: Final = 103  # A socket's path has 108 bytes on Linux and 104 on macOS, with its NUL.
_SPARE_PREFIX: Final = "glassmind-gate-"
_SOCKET_NAME: Final = "socket"
_BACKLOG: Final = 1024


@contextmanager
def listening(home: Path, port: int | None) -> Iterator[tuple[socket.socket, str]]:
    """The listener and its address. The caller holds the ledger's lock, so what is found is a dead gate's."""
    _clear(home)
    try:
        listener, address = _on_unix_socket(home) if port is None else _on_loopback(port)
        with listener:
            write_private(address_file(home), address + "\n")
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
