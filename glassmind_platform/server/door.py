"""The way in for every post: within the limits, read, stored, and only then acknowledged."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Final, TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from glassmind_platform.config.loading import load_config
from glassmind_platform.config.model import Config
from glassmind_platform.errors import GlassmindError, UsageError
from glassmind_platform.home import CONFIG_NAME
from glassmind_platform.ingest.held import keeping_of
from glassmind_platform.queries.standing import Stamp, stamp_of
from glassmind_platform.server import posts
from glassmind_platform.server.answers import try_later
from glassmind_platform.traces.waiting import FILE_NAME, WaitingRoom
from glassmind_platform.workspace import Workspace

Result = TypeVar("Result")

MOST_AT_ONCE: Final = 32
_SECONDS_FOR_A_BODY: Final = 30
_SECONDS_FAILING: Final = 30
_BACKLOG_COUNTED_EVERY: Final = 0.25


class Door:
    def __init__(self, workspace: Workspace) -> None:
        self.room = WaitingRoom(workspace.private(FILE_NAME))
        self.keeping, self.config = keeping_of(workspace), Config()
        self.taken: Counter[str] = Counter()
        self._failing_until = 0.0
        self._config_path: Path = workspace.home / CONFIG_NAME
        self._config_stamp: Stamp = None
        # SQLite has one writer, and Python one core. A second thread would only slow the readers down.
        self._thread = ThreadPoolExecutor(1)
        self._at_once = 0
        self._allowance, self._allowed_at = float("inf"), time.monotonic()
        self._backlog, self._counted_at = 0, 0.0

    @property
    def is_failing(self) -> bool:
        """Not for ever: a load balancer would send no post that could show otherwise."""
        return time.monotonic() < self._failing_until

    def close(self) -> None:
        self._thread.shutdown()
        self.room.close()

    async def take(self, request: Request, store: Callable[[bytes], Result]) -> Result:
        """`store` gets the unpacked body, on the one thread that may use `room`."""
        self._follow_the_config()
        self._require_allowance()
        if self._at_once >= MOST_AT_ONCE:
            raise try_later(503, f"{MOST_AT_ONCE} posts are under way, which is the limit. Try again.", 1)
        self._at_once += 1
        try:
            body, encoding = await _body_of(request), request.headers.get("content-encoding", "")
            work = self._thread.submit(self._store, store, body, encoding.strip().lower())
            return await asyncio.wrap_future(work)
        finally:
            self._at_once -= 1

    def _store(self, store: Callable[[bytes], Result], body: bytes, encoding: str) -> Result:
        try:
            if (now := time.monotonic()) - self._counted_at > _BACKLOG_COUNTED_EVERY:
                self._backlog, self._counted_at = self.room.backlog(time.time()), now
            if self._backlog >= self.config.service.max_backlog:
                raise try_later(503, "More waits to be judged than [service] max_backlog. Try again.", 5)
            stored = store(posts.unpacked(body, encoding))
        except GlassmindError as error:
            self._failing_until = time.monotonic() + _SECONDS_FAILING
            raise try_later(503, str(error), 5) from None
        self._failing_until = 0
        return stored

    def _follow_the_config(self) -> None:
        """While it is broken the last good one holds. Without any, the rules of redaction are unknown."""
        if (stamp := stamp_of(self._config_path)) != self._config_stamp:
            with suppress(UsageError):
                self.config = load_config(self._config_path)
                self.keeping = keeping_of(Workspace(self._config_path.parent, self.config))
                self._config_stamp = stamp
        if self._config_stamp is None:
            raise try_later(503, f"{CONFIG_NAME} is broken. `glassmind status` says how.", 5)

    def _require_allowance(self) -> None:
        rate, now = self.config.service.max_posts_per_second, time.monotonic()
        self._allowance, self._allowed_at = min(rate, self._allowance + (now - self._allowed_at) * rate), now
        if self._allowance < 1:
            raise try_later(429, "Posts come faster than [service] max_posts_per_second. Batch them.", 1)
        self._allowance -= 1


async def _body_of(request: Request) -> bytes:
    if int(request.headers.get("content-length", 0)) > posts.MOST_BYTES:
        raise posts.too_large()
    body = bytearray()
    try:
        async with asyncio.timeout(_SECONDS_FOR_A_BODY):
            async for chunk in request.stream():
                body += chunk
                if len(body) > posts.MOST_BYTES:
                    raise posts.too_large()
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(
            408, f"The body did not come within {_SECONDS_FOR_A_BODY} s. Send it again."
        ) from None
    return bytes(body)
