"""Taking turns to write to a lake in a bucket, where no lock dies with its holder.

The holder keeps rewriting one object. Whoever sees it unchanged for `EXPIRES_AFTER_SECONDS` takes it
over with a conditional write, so no two clocks are ever compared. The lease only spares writers from
redoing each other's work: what keeps the lake sound is that each commit is a compare-and-swap.
"""

import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from typing import Final

import obstore
from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError
from obstore.store import S3Store

EXPIRES_AFTER_SECONDS = 20.0
_NAME: Final = ".lease"


class Lease:
    """Held from now until `release`."""

    def __init__(self, bucket: S3Store, holder: str) -> None:
        self._bucket, self._holder = bucket, holder
        self._released = threading.Event()
        self._renewing = threading.Thread(target=self._renew, daemon=True)
        self._renewing.start()

    def is_exclusive(self, bucket: S3Store) -> bool:
        """Some servers take a conditional write whatever its condition."""
        try:
            obstore.put(bucket, _NAME, _content(self._holder), mode="create")
        except AlreadyExistsError:
            return True
        return False

    def release(self) -> None:
        self._released.set()
        self._renewing.join()
        with suppress(BaseError, OSError):  # It expires by itself.
            if _tag_if_held(self._bucket, self._holder) is not None:
                obstore.delete(self._bucket, _NAME)

    def _renew(self) -> None:
        while not self._released.wait(EXPIRES_AFTER_SECONDS / 5):
            with suppress(BaseError, OSError):
                if (tag := _tag_if_held(self._bucket, self._holder)) is not None:
                    _take(self._bucket, self._holder, tag)


def acquire(bucket: S3Store, hasty: S3Store, on_wait: Callable[[], None]) -> Lease:
    """`hasty` renews and releases it, so that a run which an outage has ended is not held up again."""
    holder, say_once = uuid.uuid4().hex, cache(on_wait)
    while not _take(bucket, holder, wait_until_free(bucket, say_once, on_sight=say_once)):
        time.sleep(EXPIRES_AFTER_SECONDS / 40)
    return Lease(hasty, holder)


def wait_until_free(
    bucket: S3Store, on_wait: Callable[[], None], on_sight: Callable[[], None] = lambda: None
) -> str | None:
    """Returns the entity tag of a lease that has expired, or None where there is no lease.

    `on_wait` is called once a renewal shows that the holder lives. The daemon takes that for a run under
    way, and would otherwise never start another after a writer was killed.
    """
    first, say_once = None, cache(on_wait)
    while True:
        try:
            tag = obstore.head(bucket, _NAME)["e_tag"]
        except FileNotFoundError:
            return None
        first, seen_at = first or tag, _first_seen(tag)
        if time.monotonic() - seen_at >= EXPIRES_AFTER_SECONDS:
            return tag
        on_sight()
        if tag != first:
            say_once()
        time.sleep(EXPIRES_AFTER_SECONDS / 40)


@lru_cache(maxsize=64)
def _first_seen(_tag: str | None) -> float:
    """No two writes of a lease have one tag, so a process waits out a dead holder only once."""
    return time.monotonic()


def _take(bucket: S3Store, holder: str, from_tag: str | None) -> bool:
    """Write the lease if it is absent, or still has this entity tag."""
    try:
        obstore.put(
            bucket, _NAME, _content(holder), mode="create" if from_tag is None else {"e_tag": from_tag}
        )
    except FileNotFoundError:
        if from_tag is None:
            raise ValueError("the server says that there is no such bucket") from None
        return False
    except (AlreadyExistsError, PreconditionError):
        # A write whose answer was lost is tried again, and then fails against itself.
        return _tag_if_held(bucket, holder) is not None
    return True


def _content(holder: str) -> bytes:
    """An entity tag may be a digest of the content, so that must differ each time."""
    return f"{holder} {uuid.uuid4().hex}".encode()


def _tag_if_held(bucket: S3Store, holder: str) -> str | None:
    try:
        found = obstore.get(bucket, _NAME)
    except FileNotFoundError:
        return None
    tag = found.meta["e_tag"]
    return tag if bytes(found.bytes()).startswith(holder.encode()) else None
