"""Calling a gate, from threads or from an event loop.

Nothing is ever sent twice: a request whose reply was lost may have been carried out.
"""

import os
import re
import socket
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Final, Self, TypeVar

import msgspec

from ..errors import GlassmindError, UsageError
from ..home import CONFIG_NAME, find_home
from . import gate_wire as wire

TOKEN_VARIABLE: Final = "GLASSMIND_GATE_TOKEN"

Answer = TypeVar("Answer", wire.Welcome, wire.Admitted, wire.Done)

_LOOPBACK = re.compile(r"(?:127\.0\.0\.1|localhost):(\d{1,5})")
_CHUNK_BYTES = 2**16
_decode_reply = msgspec.json.Decoder(wire.Reply).decode


class GateError(GlassmindError):
    """The gate did not see an action through."""


class GateDownError(GateError):
    """The gate cannot be reached, or did not answer."""


class GateRefusedError(GateError):
    """The gate said no, and nothing was run. `code` names the rule."""

    def __init__(self, code: str, explanation: str) -> None:
        super().__init__(code, explanation)
        self.code = code

    def __str__(self) -> str:
        return "The gate refused ({}): {}".format(*self.args)


class BodyError(GateError):
    """An enforcing gate's body raised an exception."""


class GateClient:
    """The way to one gate. Threads, tasks and forked children may share it.

    `address` is a socket's path or `127.0.0.1:PORT`. `timeout` is in seconds, and does not limit how
    long an enforcing gate's body may take.
    """

    def __init__(self, address: str | os.PathLike[str], token: str, *, timeout: float = 10) -> None:
        self.home: Path | None = None
        """The workspace through which the gate was found, if it was."""
        self._address, self._timeout = os.fspath(address), timeout
        _endpoint(self._address)
        self._hello = wire.frame(wire.Hello(1, token))
        self._idle: deque[tuple[socket.socket, int, float]] = deque()

    @classmethod
    def of_workspace(
        cls, home: str | os.PathLike[str] | None = None, *, role: wire.Role = "actor", timeout: float = 10
    ) -> Self:
        """The gate that runs in a workspace, wherever it listens now or after a restart."""
        found = find_home(home)
        if found is None:
            raise UsageError(
                f"There is no {CONFIG_NAME} in {Path.cwd()} or above it, and so no gate.\n"
                "Name its workspace, as in gate='path/to/workspace'."
            )
        address = _read(wire.address_file(found))
        client = cls(address, _read(wire.token_file(found, role)), timeout=timeout)
        client.home = found
        return client

    def status(self) -> wire.Welcome:
        """The gate's key and mode. This is all that an observer's token is good for."""
        with self._failures_named(), self._new_socket() as connection:
            return self._greet(connection)

    def call(self, request: wire.Request, answer: type[Answer]) -> Answer:
        with self._failures_named():
            connection = self._reused()
            if connection is None:
                with _closed_on_error(connection := self._new_socket()):
                    self._greet(connection)
        with self._failures_named(request), _closed_on_error(connection):
            reply = _exchange(connection, _framed(request), self._patience(request))
        return self._settle(connection, reply, answer)

    async def call_async(self, request: wire.Request, answer: type[Answer]) -> Answer:
        with self._failures_named():
            connection = self._reused()
            if connection is None:
                with _closed_on_error(connection := self._new_socket()):
                    await self._greet_async(connection)
        with self._failures_named(request), _closed_on_error(connection):
            reply = await _exchange_async(connection, _framed(request), self._patience(request))
        return self._settle(connection, reply, answer)

    def disconnect(self) -> None:
        """Close the connections that are not in use. The next call makes a new one."""
        while connection := self._reused():
            connection.close()

    def _new_socket(self) -> socket.socket:
        if self.home is not None:
            self._address = _read(wire.address_file(self.home))
        if isinstance(_endpoint(self._address), str):
            return socket.socket(socket.AF_UNIX)
        connection = socket.socket()
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection

    def _greet(self, connection: socket.socket) -> wire.Welcome:
        connection.settimeout(self._timeout)
        connection.connect(_endpoint(self._address))
        return _expect(_exchange(connection, self._hello, self._timeout), wire.Welcome)

    async def _greet_async(self, connection: socket.socket) -> None:
        import asyncio

        connection.setblocking(False)
        async with asyncio.timeout(self._timeout):
            await asyncio.get_running_loop().sock_connect(connection, _endpoint(self._address))
        _expect(await _exchange_async(connection, self._hello, self._timeout), wire.Welcome)

    def _reused(self) -> socket.socket | None:
        """Takes no lock, which a fork or a signal handler could find held."""
        while True:
            try:
                connection, pid, since = self._idle.pop()
            except IndexError:
                return None
            is_fresh = time.monotonic() - since < wire.IDLE_SECONDS / 2
            if pid == os.getpid() and is_fresh and _is_quiet(connection):
                return connection
            connection.close()

    def _settle(self, connection: socket.socket, reply: wire.Reply, answer: type[Answer]) -> Answer:
        if isinstance(reply, answer):
            self._idle.append((connection, os.getpid(), time.monotonic()))
        else:
            connection.close()  # After some refusals the gate hangs up.
        return _expect(reply, answer)

    def _patience(self, request: wire.Request) -> float | None:
        return None if _runs_body(request) else self._timeout

    @contextmanager
    def _failures_named(self, sent: wire.Request | None = None) -> Iterator[None]:
        try:
            yield
        except (OSError, msgspec.DecodeError) as error:
            cause = getattr(error, "strerror", None) or str(error) or "timed out"
            effect = "Its body may have run" if _runs_body(sent) else "No action was run"
            raise GateDownError(
                f"The gate at {self._address} does not answer: {cause}. {effect}.\n"
                "Start it with `glassmind gate`."
            ) from None


def find_gate(gate: bool | str | os.PathLike[str] | GateClient) -> GateClient:
    """What `Recorder(gate=…)` means: this workspace's gate, another workspace's, or an address."""
    if isinstance(gate, GateClient):
        return gate
    if isinstance(gate, bool):
        return GateClient.of_workspace()
    if not isinstance(gate, str | os.PathLike):
        raise UsageError("gate= takes True, a workspace's folder, a gate's address or a GateClient.")
    if Path(gate).expanduser().is_dir():
        return GateClient.of_workspace(gate)
    if token := os.environ.get(TOKEN_VARIABLE, "").strip():
        return GateClient(gate, token)
    raise UsageError(
        f"gate={os.fspath(gate)!r} is no folder, and as an address it needs a token.\n"
        f"Write gate=True, or set {TOKEN_VARIABLE} to what is in .glassmind/gate/actor.token."
    )


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes()).strip()
    except FileNotFoundError:
        cause = f"No gate is running in {path.parents[2]}"
    except OSError as error:
        cause = f"{path}: {error.strerror}"
    raise GateDownError(f"{cause}. No action was run.\nStart one there with `glassmind gate`.")


def _endpoint(address: str) -> str | tuple[str, int]:
    if (loopback := _LOOPBACK.fullmatch(address)) and int(loopback[1]) < 2**16:
        return "127.0.0.1", int(loopback[1])
    if "://" in address or (":" in address and "/" not in address):
        raise UsageError(f"{address!r} is no gate's address. Write a socket's path, or 127.0.0.1:PORT.")
    return address


def _runs_body(request: wire.Request | None) -> bool:
    return isinstance(request, wire.Reset) or (isinstance(request, wire.Spend) and bool(request.action))


def _expect(reply: wire.Reply, answer: type[Answer]) -> Answer:
    if isinstance(reply, wire.Refusal):
        raise GateRefusedError(reply.code, reply.explanation)
    if not isinstance(reply, answer):
        raise GateDownError("The gate's answer does not fit the request.\nRun the same version on both ends.")
    return reply


def _framed(request: wire.Request) -> bytes:
    """Of a request that is too long only the length is sent, since the gate reads no further."""
    data = wire.frame(request)
    return data if len(data) - wire.HEADER_BYTES <= wire.MAX_FRAME_BYTES else data[: wire.HEADER_BYTES]


def _is_quiet(connection: socket.socket) -> bool:
    """False once the other end has hung up, as it has after a restart."""
    connection.setblocking(False)
    with suppress(OSError):
        try:
            connection.recv(1, socket.MSG_PEEK)
        except BlockingIOError:
            return True
    return False


@contextmanager
def _closed_on_error(connection: socket.socket) -> Iterator[None]:
    try:
        yield
    except BaseException:
        connection.close()
        raise


def _exchange(connection: socket.socket, data: bytes, timeout: float | None) -> wire.Reply:
    connection.settimeout(timeout)
    connection.sendall(data)
    received = bytearray()
    while (reply := _completed(received, connection.recv(_CHUNK_BYTES))) is None:
        pass
    return reply


async def _exchange_async(connection: socket.socket, data: bytes, timeout: float | None) -> wire.Reply:
    import asyncio

    loop, received = asyncio.get_running_loop(), bytearray()
    async with asyncio.timeout(timeout):
        await loop.sock_sendall(connection, data)
        while (reply := _completed(received, await loop.sock_recv(connection, _CHUNK_BYTES))) is None:
            pass
    return reply


def _completed(received: bytearray, chunk: bytes) -> wire.Reply | None:
    if not chunk:
        raise ConnectionError("it hung up")
    received += chunk
    if len(received) < wire.HEADER_BYTES + int.from_bytes(received[: wire.HEADER_BYTES]):
        return None
    reply: wire.Reply = _decode_reply(bytes(received[wire.HEADER_BYTES :]))
    return reply
