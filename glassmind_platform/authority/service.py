"""A gate's life: from its folder to a listening socket, and back."""

import os
import signal
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from glassmind_platform.authority.body import load_body
from glassmind_platform.authority.credentials import load_key, load_tokens, make_state_folder
from glassmind_platform.authority.gate import Gate
from glassmind_platform.authority.ledger import open_database
from glassmind_platform.authority.listening import listening
from glassmind_platform.authority.server import Server
from glassmind_platform.errors import GlassmindError, UsageError
from glassmind_platform.home import CONFIG_NAME, find_home
from glassmind_platform.recorder.gate_wire import Mode
from glassmind_platform.recorder.inbox import load_settings

_TIDY_EVERY_SECONDS: Final = 5
GRACE_SECONDS: Final = 10
"""How long a gate that is told to stop waits for the actions that it is running."""


@dataclass(frozen=True)
class GateInfo:
    key_id: str
    """The public key in hex, as `[trust] gate_keys` takes it."""
    mode: Mode
    address: str
    home: str


def serve(
    home: str | os.PathLike[str] | None = None,
    *,
    body: str | None = None,
    port: int | None = None,
    fsync: bool = False,
    on_ready: Callable[[GateInfo], object] | None = None,
) -> None:
    """Be a workspace's gate until SIGINT or SIGTERM. Call it from the main thread.

    `body`, as `module:callable`, makes it enforcing. `port` has it listen on loopback, where 0 means
    any port. `fsync` makes each decision outlast a power cut, and not only the gate's own death.
    """
    workspace, stop = _workspace(home), threading.Event()
    inbox, redactor = load_settings(None, workspace)
    with ExitStack() as stack:
        try:
            ledger_path = make_state_folder(workspace) / "ledger.sqlite"
            database = stack.enter_context(closing(open_database(ledger_path, fsync=fsync)))
            key, tokens = load_key(workspace), load_tokens(workspace)
            gate = Gate(database, key, inbox, redactor, None if body is None else load_body(body))
            gate.tidy(at_once=True)
            listener, address = stack.enter_context(listening(workspace, port))
        except OSError as error:
            raise GlassmindError(
                f"{error.filename or workspace}: {error.strerror}.\nThe gate must be able to write there."
            ) from None
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, lambda *_: stop.set()))
        server = Server(listener, gate, tokens)
        stack.callback(gate.stop)
        stack.callback(server.finish, GRACE_SECONDS)
        stack.callback(stop.set)
        threading.Thread(target=_keep_tidy, args=(gate, stop), daemon=True).start()
        if on_ready:
            on_ready(GateInfo(key.key_id, gate.mode, address, str(workspace)))
        server.run(stop)


def _workspace(home: str | os.PathLike[str] | None) -> Path:
    found = find_home(home)
    if found is None or not (found / CONFIG_NAME).is_file():
        raise UsageError(
            f"There is no {CONFIG_NAME} in {found or f'{Path.cwd()} or above it'}.\n"
            "Run `glassmind init` there, or name a workspace with --home."
        )
    return found


def _keep_tidy(gate: Gate, stop: threading.Event) -> None:
    while not stop.wait(_TIDY_EVERY_SECONDS):
        gate.tidy()
