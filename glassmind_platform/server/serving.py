"""Starting and stopping the service."""

import os
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Final, NamedTuple

import uvicorn

from glassmind_platform.errors import UsageError
from glassmind_platform.server.access import Tokens
from glassmind_platform.server.door import Door
from glassmind_platform.server.judge import Judge
from glassmind_platform.server.pages import Pages
from glassmind_platform.server.routes import application
from glassmind_platform.workspace import Workspace
from glassmind_platform.workspace.links import remember_url

_SECONDS_TO_FINISH: Final = 10


class App(NamedTuple):
    url: str
    is_ready: Callable[[], bool]


@contextmanager
def serving(
    workspace: Workspace, host: str, port: int, tokens: Tokens | None, say: Callable[[str], None]
) -> Iterator[App]:
    with (
        _listening(host, port) as listener,
        closing(Door(workspace)) as door,
        closing(Judge(workspace.home, say)) as judge,
        closing(Pages(workspace.home, judge)) as pages,
    ):
        config = uvicorn.Config(
            application(door, judge, pages, tokens),
            lifespan="off",
            ws="none",
            log_level="error",
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_graceful_shutdown=_SECONDS_TO_FINISH,
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        # A question gives way to the reading of spans several times, by default for 5 ms each.
        sys.setswitchinterval(0.0005)
        url = _url_of(*listener.getsockname()[:2])
        remember_url(workspace, url)
        thread.start()
        try:
            yield App(url, judge.has_reported.is_set)
        finally:
            server.should_exit = True
            thread.join()


def _listening(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        cause = error.strerror if isinstance(error, socket.gaierror) else os.strerror(error.errno or 0)
        raise UsageError(
            f"Port {port} of {host} cannot be used: {cause}.\nChoose another with --app-port or --host."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _url_of(address: str, port: int) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
