"""Dagster's event log in SQLite, with its files kept open for the length of a command's run.

Dagster's own class connects anew for each event. So each of a run's hundreds of events compiles its SQL
again, and flushes the file.
"""

from contextlib import suppress
from typing import Any, Final, Self

import sqlalchemy
from dagster import EventLogEntry
from dagster._core.storage.event_log import SqlEventLogStorageMetadata, SqliteEventLogStorage

_INDEX: Final = "index"
_PATIENCE_SECONDS: Final = 30


class OpenEventLog(SqliteEventLogStorage):
    def __init__(self, base_dir: str, inst_data: Any = None) -> None:
        self.engines: dict[str | None, sqlalchemy.Engine] = {}
        self._tables: set[str] = set()
        super().__init__(base_dir, inst_data)

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> Self:
        return cls(config_value["base_dir"], inst_data)

    def store_event(self, event: EventLogEntry) -> None:
        for shard in {event.run_id, _INDEX} - self.engines.keys():
            engine = _engine(self.conn_string_for_shard(shard))
            if shard != _INDEX:
                # Dagster flushes after each table. It makes whatever a reader's race has left out.
                with suppress(sqlalchemy.exc.OperationalError), engine.connect() as db:
                    db.exec_driver_sql("PRAGMA journal_mode=WAL")
                    SqlEventLogStorageMetadata.create_all(db)
                    db.commit()
            with self.run_connection(shard):  # Stamps its version.
                self.engines[shard] = engine
        super().store_event(event)

    def run_connection(self, run_id: str | None = None) -> Any:
        return self.engines[run_id].begin() if run_id in self.engines else super().run_connection(run_id)

    def index_connection(self) -> Any:
        return self.run_connection(_INDEX)

    def has_table(self, table_name: str) -> bool:
        """Dagster asks before each event."""
        if table_name not in self._tables and super().has_table(table_name):
            self._tables.add(table_name)
        return table_name in self._tables

    def dispose(self) -> None:
        while self.engines:
            self.engines.popitem()[1].dispose()
        super().dispose()


def _engine(url: str) -> sqlalchemy.Engine:
    engine = sqlalchemy.create_engine(url, connect_args={"timeout": _PATIENCE_SECONDS})
    # A power cut may then cost the UI its last events, and cannot damage the file.
    sqlalchemy.event.listen(engine, "connect", lambda db, _: db.execute("PRAGMA synchronous=NORMAL"))
    return engine
