"""A running service, a webhook that it alerts, and environments for other people's tools."""

import json
import queue
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import httpx
import psutil
from timing import GLASSMIND

UV = shutil.which("uv") or Path(__file__).parents[1] / ".tools" / "bin" / "uv"


@dataclass(frozen=True)
class Live:
    home: Path
    process: psutil.Popen
    http: httpx.Client
    alerts: "queue.Queue[tuple[float, str]]"
    """When each came, and its title."""

    def states(self, agent: str) -> dict[str, str]:
        return {each["metric"]: each["state"] for each in self.claims(agent)}

    def claims(self, agent: str) -> list[dict[str, Any]]:
        return self.http.get(f"/v1/agents/{agent}").json().get("claims", [])

    def alerted(self, *words: str) -> float:
        while True:
            at, title = self.alerts.get(timeout=300)
            if all(word in title for word in words):
                return at


@contextmanager
def live(home: Path, claims: str = "") -> Iterator[Live]:
    alerts: queue.Queue[tuple[float, str]] = queue.Queue()

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            alerts.put((time.perf_counter(), message["title"]))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Hook) as hook:
        threading.Thread(target=hook.serve_forever, daemon=True).start()
        home.mkdir(exist_ok=True)
        (home / "glassmind.toml").write_text(
            f'[alerts]\nurls = ["json://127.0.0.1:{hook.server_port}"]\n{claims}'
        )
        command = [GLASSMIND, "ui", "--port=0", "--no-dagster-ui", "--json", f"--home={home}"]
        with (home / ".terminal").open("a") as terminal:
            process = psutil.Popen(command, stdout=subprocess.PIPE, stderr=terminal, text=True)
        try:
            url = json.loads("".join(iter(lambda: process.stdout.readline() or "}\n", "}\n")) + "}")["app"]
            with httpx.Client(base_url=url, trust_env=False, timeout=120) as http:
                yield Live(home, process, http, alerts)
        finally:
            children = process.children(recursive=True) if process.poll() is None else []
            if process.poll() is None:
                process.terminate()
            process.wait()
            psutil.wait_procs(children, 30)
            hook.shutdown()


def until(look: Callable[[], Any], what: str, patience: float = 900) -> None:
    deadline = time.monotonic() + patience
    while not look():
        if time.monotonic() > deadline:
            raise SystemExit(f"Never saw {what}.")
        time.sleep(0.2)


def environment_with(folder: Path, *packages: str) -> Path:
    """Its `bin`. It is made once."""
    if not (folder / ".done").exists():
        subprocess.run([UV, "venv", "--quiet", "--clear", "--python", sys.executable, folder], check=True)
        subprocess.run([UV, "pip", "install", "--quiet", "--python", folder, *packages], check=True)
        (folder / ".done").touch()
    return folder / "bin"
