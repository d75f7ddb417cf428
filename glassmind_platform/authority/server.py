"""Connections: who gets a thread, how much they may send, and how long they may take.

Until a caller has shown its token it costs one socket in one loop: no thread, and no byte on disk.
"""

import selectors
import socket
import threading
import time
from collections import Counter
from contextlib import suppress
from typing import Final

from glassmind_platform.authority.gate import Gate
from glassmind_platform.authority.requests import parse_token
from glassmind_platform.authority.rules import role_of
from glassmind_platform.recorder import gate_wire as wire

PATIENCE_SECONDS: Final = 2
"""For a greeting, and for a request from its first byte to its last."""
MAX_STRANGERS: Final = 256
MAX_CALLERS: Final[dict[wire.Role, int]] = {"actor": 512, "observer": 16}
"""Counted apart, so that observers cannot crowd out actors."""

_MAX_HELLO_BYTES: Final = 256
_OBSERVER_PAUSE_SECONDS: Final = 0.05
_TICK_SECONDS: Final = 0.1
_TOO_SLOW: Final = wire.Refusal(
    "too_slow", f"the request took more than {PATIENCE_SECONDS} seconds to arrive.\nSend it in one piece."
)
_UNAUTHENTICATED: Final = wire.Refusal(
    "unauthenticated", "it does not know this token.\nUse the one in .glassmind/gate/actor.token."
)
_OVERSIZED: Final = wire.Refusal(
    "oversized", f"the request is longer than {wire.MAX_FRAME_BYTES // 2**20} MiB.\nSend less."
)
_BUSY: Final = wire.Refusal("busy", "it has too many connections.\nRun fewer actions at once.")


class Server:
    def __init__(self, listener: socket.socket, gate: Gate, tokens: dict[wire.Role, str]) -> None:
        self._listener, self._gate, self._tokens = listener, gate, tokens
        self._selector = selectors.DefaultSelector()
        self._strangers: dict[socket.socket, tuple[float, bytearray]] = {}
        """Oldest first, each with its deadline and what it has sent."""
        self._turned_away = 0
        self._callers: dict[socket.socket, tuple[wire.Role, threading.Thread]] = {}
        self._observers_turn = threading.Lock()

    def run(self, stop: threading.Event) -> None:
        self._listener.setblocking(False)
        self._selector.register(self._listener, selectors.EVENT_READ)
        while not stop.is_set():
            for key, _ in self._selector.select(_TICK_SECONDS):
                if key.data is None:
                    self._accept()
                elif key.data in self._strangers:
                    self._hear(key.data)
            now = time.monotonic()
            for connection in [each for each, (deadline, _) in self._strangers.items() if deadline < now]:
                self._turn_away(connection, _TOO_SLOW)

    def finish(self, seconds: float) -> None:
        """Take no more requests, and give those under way this long to end."""
        self._selector.close()
        for connection in (self._listener, *self._strangers):
            connection.close()
        deadline, callers = time.monotonic() + seconds, self._callers.copy()
        for connection in callers:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RD)
        for _, thread in callers.values():
            thread.join(max(0, deadline - time.monotonic()))

    def _accept(self) -> None:
        try:
            connection, _ = self._listener.accept()
        except OSError:  # Out of descriptors, or the caller has gone.
            if self._strangers:
                self._turn_away(next(iter(self._strangers)), _BUSY)
            else:
                time.sleep(_TICK_SECONDS)
            return
        if len(self._strangers) >= MAX_STRANGERS:
            self._turn_away(next(iter(self._strangers)), _BUSY)
        connection.setblocking(False)
        self._strangers[connection] = (time.monotonic() + PATIENCE_SECONDS, bytearray())
        self._selector.register(connection, selectors.EVENT_READ, connection)

    def _hear(self, connection: socket.socket) -> None:
        received = self._strangers[connection][1]
        try:
            chunk = connection.recv(_missing(received))
        except OSError:
            chunk = b""
        received += chunk
        if not chunk or _stated_length(received) > _MAX_HELLO_BYTES:
            self._turn_away(connection, _UNAUTHENTICATED)
        elif not _missing(received):
            token = parse_token(bytes(received[wire.HEADER_BYTES :]))
            if role := token and role_of(token, self._tokens):
                self._let_in(connection, role)
            else:
                self._turn_away(connection, _UNAUTHENTICATED)

    def _forget(self, connection: socket.socket) -> None:
        del self._strangers[connection]
        self._selector.unregister(connection)

    def _turn_away(self, connection: socket.socket, refusal: wire.Refusal) -> None:
        self._forget(connection)
        self._turned_away += 1
        _hang_up(connection, refusal)

    def _let_in(self, connection: socket.socket, role: wire.Role) -> None:
        self._forget(connection)
        if Counter(each for each, _ in self._callers.copy().values())[role] >= MAX_CALLERS[role]:
            # An observer that is turned away here has attempted nothing, and could do so without pause.
            _hang_up(connection, self._gate.refuse(_BUSY, role) if role == "actor" else _BUSY)
            return
        thread = threading.Thread(target=self._serve, args=(connection, role), daemon=True)
        self._callers[connection] = (role, thread)
        try:
            thread.start()
        except RuntimeError:  # Out of threads.
            del self._callers[connection]
            _hang_up(connection, _BUSY)

    def _serve(self, connection: socket.socket, role: wire.Role) -> None:
        try:
            with suppress(OSError):
                if connection.family != socket.AF_UNIX:
                    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                _send(connection, wire.Welcome(self._gate.key_id, self._gate.mode, role, self._turned_away))
                while isinstance(request := _receive(connection), bytes):
                    self._pace(role)
                    _send(connection, self._gate.answer(role, request))
                if request is not None:
                    self._pace(role)
                    _hang_up(connection, self._gate.refuse(request, role))
        finally:
            del self._callers[connection]
            connection.close()

    def _pace(self, role: wire.Role) -> None:
        """Each of an observer's requests ends up on disk, so all observers together get a few a second."""
        if role == "observer":
            with self._observers_turn:
                time.sleep(_OBSERVER_PAUSE_SECONDS)


def _receive(connection: socket.socket) -> bytes | wire.Refusal | None:
    """The next frame, or why it is refused, or None if the caller is gone or idle."""
    received, deadline = bytearray(), 0.0
    while missing := _missing(received):
        connection.settimeout(max(deadline - time.monotonic(), 1e-3) if received else wire.IDLE_SECONDS)
        try:
            chunk = connection.recv(min(missing, 2**20))
        except TimeoutError:
            return _TOO_SLOW if received else None
        if not chunk:
            return None
        deadline = deadline or time.monotonic() + PATIENCE_SECONDS
        received += chunk
        if _stated_length(received) > wire.MAX_FRAME_BYTES:
            return _OVERSIZED
        if _missing(received) and time.monotonic() > deadline + PATIENCE_SECONDS:
            return _TOO_SLOW  # A trickle that is just quick enough never to time out.
    return bytes(received[wire.HEADER_BYTES :])


def _stated_length(received: bytearray) -> int:
    return int.from_bytes(received[: wire.HEADER_BYTES]) if len(received) >= wire.HEADER_BYTES else 0


def _missing(received: bytearray) -> int:
    return wire.HEADER_BYTES + _stated_length(received) - len(received)


def _send(connection: socket.socket, reply: wire.Reply) -> None:
    connection.settimeout(wire.IDLE_SECONDS)
    connection.sendall(wire.frame(reply))


def _hang_up(connection: socket.socket, refusal: wire.Refusal) -> None:
    with connection, suppress(OSError):
        connection.setblocking(False)
        connection.send(wire.frame(refusal))
        connection.recv(2**16)  # Closing with unread bytes resets the connection, and can lose the refusal.
