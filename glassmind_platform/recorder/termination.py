"""SIGTERM closes the sessions, and then ends the process as it would have."""

import os
import signal
import weakref
from contextlib import suppress
from functools import partial

from .sending import send_before_exit
from .session import Session

_sessions: weakref.WeakSet[Session] = weakref.WeakSet()


def close_on_sigterm(session: Session) -> None:
    """An agent with a handler of its own may go on working after it, and closes its sessions by exiting."""
    _sessions.add(session)
    if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        with suppress(ValueError):  # Only the main thread may set a handler.
            signal.signal(signal.SIGTERM, _terminate)


def _terminate(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    _close([each for each in [*_sessions] if not each.is_inherited])


def _close(sessions: list[Session]) -> None:
    for index, session in enumerate(sessions):
        if session.if_in_a_write(partial(_close, sessions[index:])):
            return
        with suppress(Exception):  # Not even a strict recorder may keep the process alive.
            session.interrupt()
    send_before_exit()
    signal.raise_signal(signal.SIGTERM)
    os._exit(128 + signal.SIGTERM)  # The first process of a container does not die of a signal.
