"""The pages, as the service sees them: asked of a process of their own, so that none holds up a post."""

import asyncio
import os
import pickle
import select
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Final, NamedTuple

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from glassmind_platform.server.answers import try_later
from glassmind_platform.server.judge import Judge

_MOST_WAITING: Final = 64
_PATIENCE: Final = 120
"""Seconds for one page, for which all others wait."""
_HEADERS: Final = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Question(NamedTuple):
    page: str
    query: dict[str, str]
    problem: str | None
    """Why the service cannot judge just now."""
    backlog: int


class Answer(NamedTuple):
    status: int
    html: bytes
    policy: str


class Pages:
    def __init__(self, home: Path, judge: Judge) -> None:
        self._home, self._judge = home, judge
        self._thread, self._waiting = ThreadPoolExecutor(1), 0
        self._process = self._start()
        self._is_closed = False

    def routes(self) -> list[Route]:
        """They come last, since any one word is taken for the name of a page."""
        return [Route("/", self._page), Route("/{page}", self._page)]

    def close(self) -> None:
        self._is_closed = True
        self._process.kill()
        self._thread.shutdown(cancel_futures=True)
        self._end()

    async def _page(self, request: Request) -> Response:
        if self._waiting >= _MOST_WAITING:
            raise try_later(503, f"{_MOST_WAITING} pages are asked for, which is the limit. Try again.", 1)
        judge, page = self._judge, request.path_params.get("page", "")
        question = Question(page, dict(request.query_params), judge.problem, judge.backlog)
        self._waiting += 1
        try:
            answer = await asyncio.wrap_future(self._thread.submit(self._ask, question))
        finally:
            self._waiting -= 1
        policy = {"Content-Security-Policy": f"{answer.policy}; frame-ancestors 'none'"}
        return HTMLResponse(answer.html, answer.status, _HEADERS | policy)

    def _ask(self, question: Question) -> Answer:
        """Twice, since the process may have died long ago."""
        for _ in range(2):
            questions, answers = self._process.stdin, self._process.stdout
            assert questions
            assert answers
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                questions.write(pickle.dumps(question))
                questions.flush()
                if not select.select([answers], [], [], _PATIENCE)[0]:
                    self._end()
                    self._process = self._start()
                    raise try_later(503, f"That page was not made in {_PATIENCE} s. Try again.", 1)
                answer: Answer = pickle.load(answers)
                return answer
            if self._is_closed:
                break
            self._end()
            self._process = self._start()
        raise try_later(
            503, "The process that makes the pages ended, perhaps for lack of memory. Try again.", 1
        )

    def _start(self) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.pages_process"],
            env=os.environ | {"GLASSMIND_HOME": str(self._home)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )

    def _end(self) -> None:
        with suppress(OSError), self._process:
            self._process.kill()
