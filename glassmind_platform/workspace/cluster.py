"""Spreading tasks over a Dask cluster. Workers write files, and the run's one commit admits them.

Dask runs a task again when its worker dies. The first try may leave a file behind, which no commit
names and upkeep deletes.
"""

import logging
import pickle
import time
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from importlib.metadata import version
from typing import Any, Final

from glassmind_platform.errors import GlassmindError, UsageError
from glassmind_platform.lake.schema import AUDIT_EVENTS
from glassmind_platform.lake.store import Store, UnreachableError
from glassmind_platform.workspace.workers import Result, Task, Workers

WAIT_FOR_SCHEDULER_SECONDS = 10.0
WAIT_FOR_WORKERS_SECONDS = 60.0
WAIT_FOR_ANSWER_SECONDS = 60.0
_MOST_TASKS_IN_FLIGHT: Final = 64


class ClusterWorkers(Workers):
    def __init__(self, scheduler: str, store: Store) -> None:
        super().__init__()
        self._scheduler, self._store = scheduler, store
        self._client: Any = None

    def start(self) -> None:
        """A cluster's are running already."""

    def map(self, work: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        running: deque[Any] = deque()
        for task in tasks:
            running.append(self._submit(work, task))
            if len(running) >= min(2 * max(self._threads(), 1), _MOST_TASKS_IN_FLIGHT):
                yield self._result(running.popleft())
        while running:
            yield self._result(running.popleft())

    def close(self) -> None:
        super().close()
        if self._client is not None:
            with suppress(TimeoutError):  # A scheduler that hangs has ended the run with a better message.
                self._client.close(WAIT_FOR_SCHEDULER_SECONDS)
            self._client = None

    def _submit(self, work: Callable[[Task], Result], task: Task) -> Any:
        client, key = self._connected(), f"glassmind-{uuid.uuid4().hex}"
        call = pickle.dumps(_RunsWhenLoaded(_release(), pickle.dumps((self._store, work, task))))
        with warnings.catch_warnings():
            # Dask would rather have large arguments scattered, but those die with their worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            try:
                return client.submit(pickle.loads, call, key=key)
            except Exception as error:  # Dask has no one base class for a lost connection.
                raise self._failure(f"was lost: {error}") from None

    def _connected(self) -> Any:
        if self._client is None:
            try:
                from distributed import Client
            except ImportError:
                raise UsageError(
                    "glassmind.toml: [compute] scheduler needs Dask.\nInstall the extra `dask` of Glass Mind."
                ) from None
            logging.getLogger("distributed").setLevel(logging.CRITICAL)
            try:
                self._client = Client(
                    self._scheduler, timeout=WAIT_FOR_SCHEDULER_SECONDS, set_as_default=False
                )
            except (OSError, ValueError, TypeError, ImportError) as error:
                raise self._failure(f"cannot be reached: {error}") from None
        return self._client

    def _threads(self) -> int:
        try:
            return sum(self._client.nthreads(callback_timeout=WAIT_FOR_ANSWER_SECONDS).values())
        except TimeoutError:
            raise self._failure(f"has not answered for {WAIT_FOR_ANSWER_SECONDS:g} s") from None
        except Exception as error:
            raise self._failure(f"was lost: {error}") from None

    def _result(self, future: Any) -> Any:
        from distributed import KilledWorker

        had_workers_at = time.monotonic()
        while True:
            try:
                # The timeout covers fetching the result too, and each call starts that afresh.
                return future.result(timeout=WAIT_FOR_ANSWER_SECONDS if future.done() else 1)
            except CancelledError:
                raise self._failure("was lost, or cancelled a task") from None
            except KilledWorker:
                raise self._failure(
                    "gave up on a task, because each worker that ran it died, perhaps for lack of memory"
                ) from None
            except ModuleNotFoundError as error:
                raise self._failure(
                    f"has a worker that lacks {error.name}; install Glass Mind there"
                ) from None
            except TimeoutError:
                if future.status == "error":
                    raise
                if self._threads():
                    had_workers_at = time.monotonic()
                elif time.monotonic() - had_workers_at > WAIT_FOR_WORKERS_SECONDS:
                    raise self._failure(f"has had no worker for {WAIT_FOR_WORKERS_SECONDS:g} s") from None

    def _failure(self, cause: str) -> GlassmindError:
        return GlassmindError(
            f"The Dask scheduler at {self._scheduler} {cause}.\n"
            "Nothing is lost. Mend the cluster, or take [compute] scheduler out of glassmind.toml."
        )


class _RunsWhenLoaded:
    """Lets a task be `pickle.loads` of some bytes, which is all that Dask itself has to understand.

    Dask loads any other task on the scheduler, which would then need Glass Mind, and again as it reaches
    a worker, which shuts down if that fails. This way, the failure is the task's own and comes back here.
    """

    def __init__(self, release: str, call: bytes) -> None:
        self._arguments = release, call

    def __reduce__(self) -> tuple[Callable[[str, bytes], Any], tuple[str, bytes]]:
        return _run_on_worker, self._arguments


def _run_on_worker(release: str, call: bytes) -> Any:
    """Every release must keep this name and these arguments, or it could not tell which one called."""
    if _release() != release:
        raise GlassmindError(
            f"A Dask worker has Glass Mind {_release()}, and this machine has {release}.\n"
            "Install the same release everywhere, so that the same rules apply."
        )
    store, work, task = pickle.loads(call)
    try:
        if store.has(AUDIT_EVENTS.name):
            return work(task)
    except UnreachableError as error:
        raise GlassmindError(f"On a Dask worker, {error}") from None
    raise GlassmindError(
        f"A Dask worker cannot see the lake at {store.root}.\n"
        "Keep the lake in a bucket, or on a disk that every worker has at that path."
    )


def _release() -> str:
    return version("glassmind-platform")
