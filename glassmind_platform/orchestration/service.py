"""Dagster's webserver and daemon for one workspace, started and stopped as one."""

import contextlib
import json
import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import IO, Any, Final

from filelock import lock_descriptor

from glassmind_platform.assets.claims import LOCATION
from glassmind_platform.config.model import Config
from glassmind_platform.custody.run_history import DAEMON_LOG
from glassmind_platform.engine.plan import plan
from glassmind_platform.errors import GlassmindError, UsageError
from glassmind_platform.home import CONFIG_NAME, find_home
from glassmind_platform.lake.aliases import plain_folder
from glassmind_platform.orchestration.console import PREFIX
from glassmind_platform.orchestration.instance import cancel_abandoned_runs, dagster_home, open_instance
from glassmind_platform.orchestration.outline import outline_of
from glassmind_platform.orchestration.pulse import Pulse
from glassmind_platform.orchestration.status import Status
from glassmind_platform.workspace import Workspace

_HOST: Final = "127.0.0.1"
_LOCATIONS_FILE: Final = f"""\
load_from:
  - python_module:
      module_name: glassmind_platform.orchestration.location
      location_name: {LOCATION}
"""
_LOAD_STATE: Final = """{ workspaceOrError { ... on Workspace { locationEntries {
    locationOrLoadError { __typename ... on PythonError { message } } } } } }"""
_STARTUP_SECONDS: Final = 300
_GRACE_SECONDS: Final = 20
_CLAIMS_THAT_FIT: Final = 12
_LOG_BYTES: Final = 10 * 1024 * 1024


class _Log(RotatingFileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """On a full disk, each line would bring a traceback to the terminal."""


class Service:
    def __init__(self, workspace: Workspace, port: int | None, say: Callable[[str], None]) -> None:
        """Without a port, only the daemon runs."""
        self.port = _free_port() if port == 0 else port
        self.url = f"http://{_HOST}:{self.port}" if self.port else None
        self.folder = dagster_home(workspace)
        self.log = self.folder / DAEMON_LOG
        self.pulse = Pulse(workspace, say)
        self._workspace, self._say = workspace, say

    @property
    def lineage_url(self) -> str | None:
        """With every plane opened, which Dagster's own link does not do."""
        if self.url is None:
            return None
        claims = outline_of(self._workspace.home).claims
        agents = [each.group for each in claims] if len(claims) <= _CLAIMS_THAT_FIT else []
        planes = dict.fromkeys([*(stage.group for stage in plan()), "claims", *agents])
        return f"{self.url}/asset-groups?expanded={','.join(f'global@global:{each}' for each in planes)}"

    def run(self, stop: threading.Event, on_ready: Callable[[], None]) -> None:
        """Until `stop` is set. Raises if Dagster cannot start, or ends by itself."""
        with open_instance(self._workspace) as instance:
            cancel_abandoned_runs(instance)
            if self.url:  # Or the UI would open on what was true when it last ran.
                with contextlib.suppress(OSError):  # The sensor tries again.
                    Status().show(self._workspace.home, instance)
        with self._dagster() as process:
            deadline = time.monotonic() + _STARTUP_SECONDS
            while not stop.wait(0.25) and not self._is_ready():
                if process.poll() is not None or time.monotonic() > deadline:
                    raise GlassmindError(f"Dagster did not start.\nSee {self.log}.")
            if not stop.is_set():
                on_ready()
            while not stop.wait(1):
                # A service manager may signal all processes at once.
                if process.poll() is not None and not stop.wait(1):
                    raise GlassmindError(f"Dagster stopped by itself.\nSee {self.log}, and start again.")
                self.pulse.feel()

    @contextlib.contextmanager
    def only_one(self) -> Iterator[None]:
        """To be held around `run`."""
        with (self.folder / "ui.lock").open("a+") as lock:
            if not lock_descriptor(lock.fileno(), blocking=False):
                lock.seek(0)
                raise UsageError(
                    f"{self._workspace.home}: `glassmind ui` is running here already, {lock.read()}.\n"
                    "Use that one, or stop it first."
                )
            lock.truncate(0)
            lock.write(f"at {self.url} " * bool(self.url) + f"as process {os.getpid()}")
            lock.flush()
            self._lock = lock
            if self.port:
                _require_free(self.port)
            yield

    @contextlib.contextmanager
    def _dagster(self) -> Iterator["subprocess.Popen[bytes]"]:
        locations = self.folder / "workspace.yaml"
        locations.write_text(_LOCATIONS_FILE)
        program = (
            ["dagster", "dev", "--host", _HOST, "--port", str(self.port)]
            if self.port
            else ["dagster-daemon", "run"]
        )
        options = ["--workspace", str(locations), "--log-level=warning"]
        settings = {
            "GLASSMIND_HOME": str(self._workspace.home),
            "DAGSTER_HOME": str(plain_folder(self.folder)),
            "DAGSTER_DISABLE_TELEMETRY": "1",
            "PYTHONSAFEPATH": "1",
        }
        process = subprocess.Popen(
            [sys.executable, "-m", f"{__package__}.service_process", *program, *options],
            cwd=self.folder,
            env=os.environ | settings,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=[self._lock.fileno()],  # So that the lock lasts for as long as the daemon does.
            start_new_session=True,
        )
        assert process.stdin and process.stdout  # noqa: PT018
        relay = threading.Thread(target=self._relay, args=[process.stdout], daemon=True)
        relay.start()
        try:
            yield process
        finally:
            process.stdin.close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_GRACE_SECONDS)
            # The output ends only when the last child has.
            for each in (signal.SIGTERM, signal.SIGKILL):
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, each)
                relay.join(_GRACE_SECONDS)
            process.wait()

    def _relay(self, output: IO[bytes]) -> None:
        log = _Log(self.log, maxBytes=_LOG_BYTES, backupCount=1, encoding="utf-8", delay=True)
        with output, contextlib.suppress(OSError), contextlib.closing(log):
            for line in (each.decode(errors="replace").rstrip() for each in output):
                with contextlib.suppress(OSError):  # Dagster would block if nobody read on.
                    log.emit(logging.makeLogRecord({"msg": self._workspace.redactor.outbound.sentence(line)}))
                    if line.startswith(PREFIX):
                        self._say(line.removeprefix(PREFIX))

    def _is_ready(self) -> bool:
        if self.url is None:
            return True
        found = (self._ask(_LOAD_STATE, timeout=5) or {}).get("workspaceOrError", {})
        states = [entry["locationOrLoadError"] or {} for entry in found.get("locationEntries", [])]
        for state in states:
            if "message" in state:
                raise GlassmindError(f"Dagster cannot load Glass Mind: {state['message']}\nSee {self.log}.")
        return any(states)

    def _ask(self, query: str, timeout: float) -> dict[str, Any] | None:
        request = urllib.request.Request(
            f"{self.url}/graphql", json.dumps({"query": query}).encode(), {"Content-Type": "application/json"}
        )
        without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with without_proxy.open(request, timeout=timeout) as response:
                data: dict[str, Any] | None = json.load(response).get("data")
        except (OSError, ValueError):
            return None
        return data


def workspace_to_serve(home: Path | None) -> tuple[Workspace, str | None]:
    """Also what is wrong with it. A service that restarts with a broken config must come up and alert."""
    found = find_home(home)
    try:
        return Workspace.open(home), None
    except GlassmindError as error:
        if found is None or not (found / CONFIG_NAME).exists():
            raise
        return Workspace(found, Config()), str(error)


def _free_port() -> int:
    with socket.create_server((_HOST, 0)) as server:
        port: int = server.getsockname()[1]
    return port


def _require_free(port: int) -> None:
    try:
        socket.create_server((_HOST, port)).close()
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise UsageError(f"Port {port} cannot be used: {cause}.\nChoose another with --port.") from None
