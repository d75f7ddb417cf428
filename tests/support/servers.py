"""Real servers on loopback: a webhook and a mail server that can be down, and Dagster."""

import email
import email.policy
import json
import os
import signal
import socket
import socketserver
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path

HOST = "127.0.0.1"


def free_port():
    with socket.create_server((HOST, 0)) as server:
        return server.getsockname()[1]


def eventually(look, what, patience=240):
    """What `look` returns, once that is true. The patience only ends a test that would hang."""
    deadline = time.monotonic() + patience
    while not (found := look()):
        assert time.monotonic() < deadline, f"never saw {what}"
        time.sleep(0.25)
    return found


class Server(socketserver.ThreadingTCPServer):
    """Owns its port from the start, and refuses connections until `start`."""

    daemon_threads = True

    def __init__(self, handler):
        super().__init__((HOST, 0), handler, bind_and_activate=False)
        self.server_bind()
        self.port = self.server_address[1]
        self.messages = []
        self.released = threading.Event()
        self._is_up = False

    def start(self):
        self.server_activate()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        self._is_up = True
        return self

    def __exit__(self, *_):
        self.released.set()
        if self._is_up:
            self.shutdown()
        self.server_close()


class Webhook(Server):
    """`messages` holds the JSON of each POST that it took, and `fetched` the path of each GET."""

    def __init__(self):
        super().__init__(_WebhookHandler)
        self.url = f"json://{HOST}:{self.port}/hook"
        self.status, self.stalls, self.fetched = 200, False, []


class _WebhookHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        while self.server.stalls:
            # A byte now and then defeats any timeout on a single read.
            with suppress(OSError):
                self.wfile.write(b"H")
            if self.server.released.wait(0.2):
                return
        if self.server.status == 200:
            self.server.messages.append(json.loads(body))
        self._answer()

    def do_GET(self):
        self.server.fetched.append(self.path)
        self._answer()

    def _answer(self):
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(self.path)))
        self.end_headers()
        self.wfile.write(self.path.encode())  # As some servers do, secrets and all.

    def log_message(self, *_):
        pass


class MailServer(Server):
    """`messages` holds each mail, parsed."""

    def __init__(self):
        super().__init__(_SmtpHandler)
        self.url = (
            f"mailto://{HOST}:{self.port}?from=glassmind@example.test&to=team@example.test&mode=insecure"
        )


class _SmtpHandler(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            verb = line[:4].upper()
            if verb == b"DATA":
                self.wfile.write(b"354 go on\r\n")
                text = b"".join(each.removeprefix(b".") for each in iter(self.rfile.readline, b".\r\n"))
                self.server.messages.append(email.message_from_bytes(text, policy=email.policy.default))
            self.wfile.write(b"221 bye\r\n" if verb == b"QUIT" else b"250 ok\r\n")


def graphql(url, query, **variables):
    body = json.dumps({"query": query, "variables": variables}).encode()
    request = urllib.request.Request(f"{url}/graphql", body, {"Content-Type": "application/json"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=120) as response:
        return json.load(response)["data"]


class Daemon:
    """A running `glassmind ui`."""

    def __init__(self, process, terminal):
        self.process, self._terminal = process, terminal
        self.greeting = json.loads("".join(iter(lambda: process.stdout.readline() or "}\n", "}\n")) + "}")
        assert "url" in self.greeting, self.greeting
        self.url, self.app = self.greeting["url"], self.greeting["app"]

    @property
    def terminal(self):
        return self._terminal.read_text()

    def runs(self):
        """Newest first, each with its `jobName`, `status` and `tags`."""
        query = "{ runsOrError { ... on Runs { results { jobName status tags { key value } } } } }"
        found = graphql(self.url, query)["runsOrError"]["results"]
        return [run | {"tags": {tag["key"]: tag["value"] for tag in run["tags"]}} for run in found]

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(120)


@contextmanager
def glassmind_ui(home, *options, **environment):
    terminal = Path(home).parent / "terminal.txt"
    command = [sys.executable, "-m", "glassmind_platform.cli", "ui", "--port=0", "--json", f"--home={home}"]
    with terminal.open("w") as errors:
        process = subprocess.Popen(
            [*command, *options],
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            env=os.environ | environment,
        )
    with process:
        try:
            yield Daemon(process, terminal)
        finally:
            process.terminate()


def processes_of(home):
    """The ids of the processes that were started for this workspace. Linux only."""
    mark, found = f"GLASSMIND_HOME={home}".encode(), []
    for path in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            if mark in path.read_bytes().split(b"\0"):
                found.append(int(path.parent.name))
    return found
