"""A gate's life, from its folder to a listening socket and back: in this process, or in one of its own."""

import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Final, Self

from glassmind_platform.authority.body import load_body
from glassmind_platform.authority.folder import listening, load_key, load_tokens, make_state_folder
from glassmind_platform.authority.gate import Gate
from glassmind_platform.authority.ledger import open_database
from glassmind_platform.authority.server import Server
from glassmind_platform.errors import GlassmindError, UsageError
from glassmind_platform.home import CONFIG_NAME, find_home
from glassmind_platform.recorder.gate_wire import Mode
from glassmind_platform.recorder.inbox import load_settings

_CHILD: Final = f"from {__name__} import _serve_parent; _serve_parent()"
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


class GateProcess:
    """Made by `start_gate`. The gate stops at the end of a `with` block, or with this process."""

    def __init__(self, process: "subprocess.Popen[bytes]", info: GateInfo) -> None:
        self.key_id, self.mode, self.address, self.home = info.key_id, info.mode, info.address, info.home
        self.pid = process.pid
        self._process = process

    def stop(self) -> None:
        _end(self._process)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def start_gate(
    home: str | os.PathLike[str] | None = None,
    *,
    body: str | None = None,
    port: int | None = None,
    fsync: bool = False,
) -> GateProcess:
    """Start `serve` with these arguments in a child process, and return once it is listening."""
    settings = {"home": home and os.fspath(home), "body": body, "port": port, "fsync": fsync}
    process = subprocess.Popen(
        [sys.executable, "-P", "-c", _CHILD, json.dumps(settings)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        # The body is found wherever this process would find it.
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        # Ctrl-C is for the parent, which may still have a session to close.
        process_group=0,
    )
    assert process.stdout is not None
    try:
        with process.stdout:
            report = json.loads(process.stdout.readline() or "{}")
        if "ready" in report:
            return GateProcess(process, GateInfo(**report["ready"]))
        failure = UsageError if report.get("is_usage") else GlassmindError
        raise failure(report.get("error", "The gate ended before it was ready.\nIts stderr says why."))
    except BaseException:
        _end(process)
        raise


def _end(process: "subprocess.Popen[bytes]") -> None:
    with process:
        process.terminate()
        try:
            process.wait(GRACE_SECONDS * 2)
        except subprocess.TimeoutExpired:
            process.kill()


def _serve_parent() -> None:
    """The process that `start_gate` runs. It says one line of JSON, and stops when its parent is gone."""
    # The pipes are the parent's alone: a body that prints or reads must not meet them.
    from_parent, to_parent = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    def report(**fields: object) -> None:
        os.write(to_parent, json.dumps(fields).encode() + b"\n")

    def stop_with_parent() -> None:
        os.read(from_parent, 1)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=stop_with_parent, daemon=True).start()
    try:
        serve(**json.loads(sys.argv[1]), on_ready=lambda info: report(ready=asdict(info)))
    except GlassmindError as error:
        report(error=str(error), is_usage=isinstance(error, UsageError))
