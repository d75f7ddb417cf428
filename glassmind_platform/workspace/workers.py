"""Spreading tasks over this machine's cores. A small job stays in this process."""

import atexit
import gc
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from itertools import chain, islice
from typing import Final, TypeVar

from glassmind_platform.errors import GlassmindError

Task = TypeVar("Task")
Result = TypeVar("Result")

_TASKS_WORTH_A_POOL: Final = 3
_MOST_PROCESSES: Final = 8


class Workers:
    def __init__(self) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self.cores = min(cores, _MOST_PROCESSES)
        self._pool: ProcessPoolExecutor | None = None

    def start(self) -> None:
        """Ahead of a large job, so that they load while this process does."""
        for _ in range(self.cores if self.cores > 1 else 0):
            self._started().submit(int)

    def map(self, work: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        """Results in the order of the tasks, of which only a few are held at a time."""
        tasks = iter(tasks)
        first = list(islice(tasks, _TASKS_WORTH_A_POOL))
        is_small = len(first) < _TASKS_WORTH_A_POOL or self.cores == 1
        yield from (map if is_small else self.map_here)(work, chain(first, tasks))

    def map_here(self, work: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        """In other processes of this machine, however few the tasks are."""
        running: deque[Future[Result]] = deque()
        try:
            for task in tasks:
                running.append(self._started().submit(work, task))
                if len(running) > 2 * self.cores:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        except BrokenExecutor as error:
            self.close()
            raise GlassmindError(
                "A worker process died, perhaps for lack of memory. Nothing is lost; run again."
            ) from error

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)
            self._pool = None

    def _started(self) -> ProcessPoolExecutor:
        if self._pool is None:
            # Delta's runtime does not survive a fork.
            self._pool = ProcessPoolExecutor(
                self.cores, multiprocessing.get_context("spawn"), _prepare_worker
            )
        return self._pool


def _prepare_worker() -> None:
    os.environ["POLARS_MAX_THREADS"] = "1"
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Tasks make millions of objects and next to no cycles.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    if parent is not None:
        parent.join()
        os._exit(1)
