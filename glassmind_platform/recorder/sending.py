"""Sending receipts to the service. They are written to a file as ever, and a thread posts what is new in it.

So the agent never waits for the network, and nothing is lost while the service is down. The service counts
a receipt once, so whatever had no answer is simply sent again.
"""

import fcntl
import gzip
import os
import re
import threading
import time
from contextlib import closing, suppress
from multiprocessing.util import Finalize
from pathlib import Path
from typing import IO, Final
from urllib.parse import urlsplit

from ..errors import UsageError
from .inbox import log

URL: Final = "GLASSMIND_URL"
WRITE_TOKEN: Final = "GLASSMIND_WRITE_TOKEN"
SPOOL: Final = ".spool"
"""Hidden, so that ingest passes it over where it lies in a workspace's inbox."""

_SECONDS_AT_EXIT: Final = 2
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.5, 8
_TIMEOUT: Final = 30
_POST_BYTES: Final = 1024 * 1024
_UNIQUELY_NAMED = re.compile(r".*-[0-9a-f]{12}\.[0-9a-f]{12}\.jsonl")

_senders: dict[tuple[int, Path, str], "Sender"] = {}


def service_url(given: str | None) -> str | None:
    url = os.environ.get(URL) if given is None else given
    with suppress(ValueError, TypeError, AttributeError):
        parts = urlsplit(url or "")
        if not url or (parts.scheme in ("http", "https") and parts.hostname and parts.port != 0):
            return url or None
    raise UsageError(f'url= or {URL} is not the URL of the service. Write one like "http://localhost:4318".')


def sender_for(folder: Path, url: str) -> "Sender":
    """One for each process, since a thread does not outlive a fork."""
    key = (os.getpid(), folder, url)
    if key not in _senders and _senders.setdefault(key, new := Sender(folder, url)) is new:
        new.start()
        # After the sessions' own finalizers, and also in a `multiprocessing` child.
        Finalize(None, send_before_exit, exitpriority=-101)
    return _senders[key]


def send_before_exit() -> None:
    """One more try, and not for long. What is left goes with the next recorder that uses the folder."""
    deadline = time.monotonic() + _SECONDS_AT_EXIT
    own = [_senders.pop(key) for key in list(_senders) if key[0] == os.getpid()]
    for sender in own:
        sender.is_last_round.set()
    for sender in own:
        sender.join(max(0, deadline - time.monotonic()))


class Sender(threading.Thread):
    def __init__(self, folder: Path, url: str) -> None:
        super().__init__(name="glassmind-sender", daemon=True)
        self.own: set[str] = set()
        """The stems of this process's files. Another's are left to it for as long as it writes them."""
        self.is_last_round = threading.Event()
        self._folder, self._url = folder, urlsplit(url)
        self._sent: dict[Path, int] = {}

    def run(self) -> None:
        pause, said = _SHORTEST_PAUSE, ""
        while True:
            is_last = self.is_last_round.wait(pause)
            try:
                for path in sorted(self._folder.glob("*.jsonl"), key=lambda each: each.stem not in self.own):
                    with suppress(FileNotFoundError), path.open("rb") as file:
                        self._send_file(path, file)
                pause, said = _SHORTEST_PAUSE, ""
            except Exception as error:
                pause = min(2 * pause, _LONGEST_PAUSE)
                if said != (said := str(error) or type(error).__name__):
                    log.warning(
                        "Receipts are kept in %s until the service takes them: %s", self._folder, said
                    )
            if is_last:
                return

    def _send_file(self, path: Path, file: IO[bytes]) -> None:
        # A writer locks its file before the first line, so an empty one may be just beginning.
        is_finished = os.fstat(file.fileno()).st_size > 0 and not _is_being_written(file)
        if not (is_finished or path.stem in self.own):
            return
        file.seek(self._sent.get(path, 0))
        while lines := b"".join(line for line in file.readlines(_POST_BYTES) if line.endswith(b"\n")):
            self._post(lines)
            self._sent[path] = file.seek(self._sent.get(path, 0) + len(lines))
        if is_finished:
            self._sent.pop(path, None)
            self.own.discard(path.stem)
            # An empty file keeps a name that the user chose from being used for a second session.
            path.unlink() if _UNIQUELY_NAMED.fullmatch(path.name) else os.truncate(path, 0)

    def _post(self, lines: bytes) -> None:
        """Not with urllib, which would follow a redirect without the body and take that for success."""
        from http.client import HTTPConnection, HTTPSConnection

        url, headers = self._url, {"Content-Type": "application/x-ndjson", "Content-Encoding": "gzip"}
        if token := os.environ.get(WRITE_TOKEN, "").split():
            headers["Authorization"] = f"Bearer {token[0]}"
        connect = HTTPSConnection if url.scheme == "https" else HTTPConnection
        with closing(connect(url.netloc.rpartition("@")[2], timeout=_TIMEOUT)) as connection:
            path = url.path.rstrip("/").removesuffix("/v1/receipts") + "/v1/receipts"
            connection.request("POST", path, gzip.compress(lines, 1), headers)
            answer = connection.getresponse()
            text = answer.read(1000).decode(errors="replace")
        if answer.status == 400 and "is no receipt" in text:
            log.warning("The service refused lines that were torn: %s", text)
        elif answer.status != 200 or '"accepted"' not in text:
            raise ConnectionError(f"it answered {answer.status}: {text[:200]!r}")


def _is_being_written(file: IO[bytes]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        return True
    fcntl.flock(file, fcntl.LOCK_UN)
    return False
