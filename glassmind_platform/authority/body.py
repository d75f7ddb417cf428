"""The user's code, which an enforcing gate runs actions through.

A callable that takes the action is a body without state. A callable that takes nothing makes a body
for each episode, with `reset(**options)`, `step(action)` and, if it likes, `close()`.
"""

import inspect
import logging
import pkgutil
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from glassmind_platform.errors import UsageError
from glassmind_platform.receipts.canonical import load_canonical
from glassmind_platform.recorder.values import encode_value
from glassmind_platform.redaction.redactor import NO_REDACTION

log = logging.getLogger("glassmind.gate")


class Body(NamedTuple):
    name: str
    call: Callable[..., Any]
    has_state: bool


class Effect(NamedTuple):
    """What came of calling the user's code."""

    result: bytes = b"null"
    """In RFC 8785 form and not redacted: this is what the agent gets."""
    error: BaseException | None = None

    @property
    def value(self) -> Any:
        return load_canonical(self.result)


def load_body(name: str) -> Body:
    """Import `module:callable`. The current folder is searched first, as `python -m` would."""
    if not all(name.partition(":")):
        raise UsageError(f"--body {name}: that names no callable.\nWrite it as module:callable.")
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    try:
        call = pkgutil.resolve_name(name)
    except Exception as error:
        raise UsageError(
            f"--body {name}: {type(error).__name__}: {error}.\n"
            "Start the gate in a folder from which Python can import it."
        ) from None
    if not (_takes(call) or _takes(call, "action")):
        raise UsageError(
            f"--body {name}: that is no body.\nName a function that takes the action, or a callable that "
            "takes nothing and returns an object with reset() and step()."
        )
    return Body(name, call, has_state=_takes(call))


def effect_of(call: Callable[..., Any], *arguments: object) -> Effect:
    try:
        return Effect(encode_value(_awaited(call(*arguments)), NO_REDACTION))
    except BaseException as error:  # Even a `sys.exit` in the body must leave its afterstate.
        return Effect(error=error)


class EpisodeBody:
    """One episode's body. Hold `lock` from looking at `observation_sha256` until the step is over."""

    def __init__(self, unrecorded_options: dict[str, Any]) -> None:
        self.lock = threading.Lock()
        self.observation_sha256: str | None = None
        self.unrecorded_options: dict[str, Any] | None = unrecorded_options
        """What it was reset with, until its first admission says so."""
        self._instance: Any = None

    def reset(self, body: Body, options: dict[str, Any]) -> Any:
        import gymnasium  # Slow to import, and a gate without a body never needs it.

        made = body.call()
        self._instance = _Gymnasium(made) if isinstance(made, gymnasium.Env) else made
        return self._instance.reset(**options)

    def step(self, action: Any) -> Any:
        return self._instance.step(action)

    def close(self) -> None:
        with self.lock:
            instance, self._instance, self.observation_sha256 = self._instance, None, None
            if hasattr(instance, "close") and (error := effect_of(instance.close).error):
                log.warning("A body's close() raised %s.", type(error).__name__)


class _Gymnasium:
    """Gives `reset` and `step` one shape, so that `before` and `after` have the same paths."""

    _FIELDS = ("observation", "reward", "terminated", "truncated", "info")

    def __init__(self, env: Any) -> None:
        self._env = env
        self.close = env.close

    def reset(self, **options: Any) -> dict[str, Any]:
        observation, info = self._env.reset(**options)
        return dict(zip(self._FIELDS, (observation, 0, False, False, info), strict=True))

    def step(self, action: Any) -> dict[str, Any]:
        space = self._env.action_space
        if isinstance(action, list) and space.shape:  # An array came as a list.
            (action,) = space.from_jsonable([action])
        return dict(zip(self._FIELDS, self._env.step(action), strict=True))


def _takes(call: Any, *arguments: object) -> bool:
    try:
        inspect.signature(call).bind(*arguments)
    except (TypeError, ValueError):
        return False
    return True


def _awaited(result: Any) -> Any:
    if not inspect.iscoroutine(result):
        return result
    import asyncio

    return asyncio.run(result)
