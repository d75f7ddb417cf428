"""Dagster's event log in SQLite, with its files kept open for the length of a command's run.

Dagster's own class connects anew for each event. So each of a run's hundreds of events compiles its SQL
again, and flushes the file.
"""

from typing import Any, Final, Self

import sqlalchemy
from dagster import EventLogEntry
from dagster._core.storage.event_log import SqliteEventLogStorage

_INDEX: Final = "index"
_PATIENCE_SECONDS: Final = 30


class OpenEventLog(SqliteEventLogStorage):
    def __init__(self, base_dir: str, inst_data: Any = None) -> None:
        self.engines: dict[str | None, sqlalchemy.Engine] = {}
        super().__init__(base_dir, inst_data)

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> Self:
        return cls(config_value["base_dir"], inst_data)

    def store_event(self, event: EventLogEntry) -> None:
        for shard in {event.run_id, _INDEX} - self.engines.keys():
            with self.run_connection(shard):  # Makes its tables.
                url = self.conn_string_for_shard(shard)
            engine = sqlalchemy.create_engine(url, connect_args={"timeout": _PATIENCE_SECONDS})
            # A power cut may then cost the UI its last events, and cannot damage the file.
            sqlalchemy.event.listen(engine, "connect", lambda db, _: db.execute("PRAGMA synchronous=NORMAL"))
            self.engines[shard] = engine
        super().store_event(event)

    def run_connection(self, run_id: str | None = None) -> Any:
        return self.engines[run_id].begin() if run_id in self.engines else super().run_connection(run_id)

    def index_connection(self) -> Any:
        return self.run_connection(_INDEX)

    def dispose(self) -> None:
        while self.engines:
            self.engines.popitem()[1].dispose()
        super().dispose()
