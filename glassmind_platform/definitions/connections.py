"""Keeping Dagster's SQLite event log open for the length of one run.

By itself Dagster makes a new engine and connection for each event, compiles the statement again, and
syncs the file as it closes. For the few hundred events of a run, that is a third of a small run's time.

This swaps two methods that Dagster does not make public. So it is done only to the releases whose source
was read for it, and any other runs slower and unchanged.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, Final

import dagster as dg
import sqlalchemy

_KNOWN_RELEASES: Final = ("1.13.",)
_METHODS: Final = ("conn_string_for_shard", "run_connection", "index_connection")
_BUSY_TIMEOUT_SECONDS: Final = 30


@contextmanager
def kept_open(instance: dg.DagsterInstance) -> Iterator[None]:
    """Any other storage, such as Postgres, is left as it is."""
    storage: Any = instance.event_log_storage
    if not dg.__version__.startswith(_KNOWN_RELEASES) or not all(hasattr(storage, name) for name in _METHODS):
        yield
        return
    of_run, of_index = storage.run_connection, storage.index_connection
    engines: dict[str, sqlalchemy.Engine] = {}

    def connect(shard: str, dagsters_own: Callable[[], Any]) -> AbstractContextManager[sqlalchemy.Connection]:
        if shard not in engines:
            with dagsters_own():  # Makes the file and its tables.
                engines[shard] = _engine(storage.conn_string_for_shard(shard))
            cleanup.callback(engines[shard].dispose)
        return engines[shard].begin()

    with ExitStack() as cleanup:
        storage.run_connection = lambda run_id: connect(run_id, lambda: of_run(run_id))
        storage.index_connection = lambda: connect("index", of_index)
        try:
            yield
        finally:
            storage.run_connection, storage.index_connection = of_run, of_index


def _engine(url: str) -> sqlalchemy.Engine:
    engine = sqlalchemy.create_engine(url, connect_args={"timeout": _BUSY_TIMEOUT_SECONDS})
    # With a write-ahead log this can lose the last events in a power cut, and never damages the file.
    sqlalchemy.event.listen(
        engine, "connect", lambda connection, _: connection.execute("PRAGMA synchronous=NORMAL")
    )
    return engine
