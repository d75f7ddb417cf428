"""A lake, or an inbox, under a prefix of an S3 bucket.

Delta, Polars and obstore all reach S3 through the same Rust client, and read the same AWS_* variables.
"""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from typing import Any, Final

import obstore
from obstore.exceptions import BaseError
from obstore.store import S3Store

from glassmind_platform.errors import LakeError
from glassmind_platform.lake import lease
from glassmind_platform.lake.store import Store, UnreachableError

PATIENCE_SECONDS = 60.0
"""For how long a request is tried again: long enough for a server to restart in the middle of a run."""
_SHORT_PATIENCE_SECONDS: Final = 3
_MOST_RETRIES: Final = 200
_LONGEST_PAUSE_SECONDS: Final = 2
# Delta and Polars pass on only the client's words. A 404, 409, 412 or 416 is about the file.
_FAILED_REQUEST: Final = re.compile(
    r"HTTP error|Received redirect|status code:? (?!404|409|412|416)[345]\d\d"
)
_DECORATION: Final = re.compile(r"\x1b\[\d+m|↳")


@dataclass(frozen=True)
class BucketStore(Store):
    def uri(self, *parts: str) -> str:
        return "/".join([self.root, *parts])

    def delta_uri(self, table: str, *, to_create: bool = False) -> str:
        return self.uri(table)

    @property
    def delta_options(self) -> dict[str, str]:
        """By itself, Delta gives up after about four seconds."""
        return {
            "max_retries": str(_MOST_RETRIES),
            "retry_timeout": f"{PATIENCE_SECONDS * 1000:.0f}ms",
            "backoff_config.max_backoff": f"{_LONGEST_PAUSE_SECONDS}s",
        }

    @property
    def polars_options(self) -> dict[str, Any]:
        retries = {
            "max_retries": _MOST_RETRIES,
            "retry_timeout_ms": round(PATIENCE_SECONDS * 1000 / 2),  # Polars starts over once.
            "retry_max_backoff_ms": _LONGEST_PAUSE_SECONDS * 1000,
        }
        # Wherever boto3 is installed, Polars would take its credentials, and not those that the others use.
        return {"storage_options": retries, "credential_provider": None}

    def as_outage(self, error: BaseException | str) -> UnreachableError | None:
        return _unreachable(self.root, error) if _FAILED_REQUEST.search(_words_of(error)) else None

    def has(self, *parts: str) -> bool:
        path = "/".join(parts)
        with talking_to(self.root) as bucket:
            if next(iter(obstore.list(bucket, path, chunk_size=1)), None):
                return True
            try:
                return bool(obstore.head(bucket, path))
            except FileNotFoundError:
                return False

    def get(self, *parts: str) -> bytes | None:
        with talking_to(self.root) as bucket:
            try:
                return bytes(obstore.get(bucket, "/".join(parts)).bytes())
            except FileNotFoundError:
                return None

    def put(self, data: bytes, *parts: str) -> None:
        with talking_to(self.root) as bucket:
            obstore.put(bucket, "/".join(parts), data, use_multipart=False)

    def delete(self, *parts: str) -> None:
        with talking_to(self.root) as bucket:
            obstore.delete(bucket, "/".join(parts))

    def _files(self, *parts: str) -> dict[str, tuple[int, float]]:
        folder = "/".join(parts)
        with talking_to(self.root) as bucket:
            listed = obstore.list(bucket, folder).collect()
        return {
            each["path"].removeprefix(f"{folder}/"): (each["size"], each["last_modified"].timestamp())
            for each in listed
        }

    def make_durable(self, *parts: str) -> None:
        """S3 answers a write only once it is durable. This only raises if there is no such file."""
        with talking_to(self.root) as bucket:
            try:
                obstore.head(bucket, "/".join(parts))
            except FileNotFoundError:
                raise FileNotFoundError(f"{parts[-1]} was written, but is not in this bucket") from None

    @contextmanager
    def exclusive(self, on_wait: Callable[[], None]) -> Iterator[None]:
        with talking_to(self.root) as bucket:
            held = lease.acquire(bucket, _connect(self.root, _SHORT_PATIENCE_SECONDS), on_wait)
        try:
            with talking_to(self.root) as bucket:
                if not held.is_exclusive(bucket):
                    raise LakeError(
                        f"{self.root}: the server ignores If-None-Match, so that writers could overwrite "
                        "each other's commits.\nUse one with conditional writes. No table was changed."
                    )
            yield
        finally:
            held.release()

    @contextmanager
    def at_rest(self, on_wait: Callable[[], None]) -> Iterator[None]:
        """A reader may have no right to write, so it waits for the writer but cannot hold off the next."""
        with talking_to(self.root) as bucket:
            lease.wait_until_free(bucket, on_wait)
        yield


@contextmanager
def talking_to(url: str) -> Iterator[S3Store]:
    try:
        yield _client(url, frozenset(each for each in os.environ.items() if each[0].startswith("AWS_")))
    except (BaseError, ValueError) as error:
        raise _unreachable(url, error) from None


def _unreachable(url: str, error: BaseException | str) -> UnreachableError:
    _client.cache_clear()  # Or each step of giving up would wait out the same outage again.
    cause = _words_of(error)[:400]
    if "object with invalid path" in cause:
        return UnreachableError(
            f"{url}: the objects cannot be listed: {cause}\nRename or delete that object. A key may hold no "
            "control character, and no empty, `.` or `..` part."
        )
    return UnreachableError(
        f"{url}: the bucket cannot be reached: {cause}\nNothing is lost. Check that it exists, and check "
        "AWS_ENDPOINT_URL, AWS_REGION, the credentials and, for plain HTTP, AWS_ALLOW_HTTP=true."
    )


def _words_of(error: BaseException | str) -> str:
    return " ".join(_DECORATION.sub("", str(error).split("\n\nDebug source")[0]).split())


@lru_cache(maxsize=16)
def _client(url: str, _settings: frozenset[tuple[str, str]]) -> S3Store:
    """The first request gives up quickly, so that a wrong address is an error and not a long wait."""
    if not os.environ.get("AWS_ENDPOINT_URL", "https://").lower().startswith(("http://", "https://")):
        raise ValueError("AWS_ENDPOINT_URL does not begin with http:// or https://")  # The client panics.
    next(iter(obstore.list(_connect(url, _SHORT_PATIENCE_SECONDS), "none", chunk_size=1)), None)
    return _connect(url, PATIENCE_SECONDS)


def _connect(url: str, patience: float) -> S3Store:
    pauses = {
        "init_backoff": timedelta(seconds=0.1),
        "max_backoff": timedelta(seconds=_LONGEST_PAUSE_SECONDS),
    }
    retries = {
        "max_retries": _MOST_RETRIES,
        "retry_timeout": timedelta(seconds=patience),
        "backoff": pauses | {"base": 2},
    }
    return S3Store.from_url(url, retry_config=retries)  # type: ignore[arg-type]
