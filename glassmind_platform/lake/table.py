"""One Delta table, as of the moment it was opened.

A commit is a compare-and-swap: it goes through the handle that was read from, with no retry, so it
lands only if nobody else has committed since. Otherwise it raises `OvertakenError`, and the caller
starts again from a fresh read.
"""

import json
import time
import uuid
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Final
from urllib.parse import unquote

import msgspec
import polars as pl
from deltalake import CommitProperties, DeltaTable, Schema, Transaction, transaction
from deltalake.exceptions import DeltaError, TableNotFoundError
from deltalake.transaction import AddAction, RemoveAction

from glassmind_platform.errors import LakeError
from glassmind_platform.lake.parts import (
    Part,
    SessionKey,
    in_sessions,
    read_parts,
    read_sessions,
    reading,
    scan_parts,
    sessions_in_part,
    unreadable,
    unwritable,
    write_part,
)
from glassmind_platform.lake.schema import TableSpec
from glassmind_platform.lake.store import Store, UnreachableError

MARKS: Final = ".marks"
"""A view without rows is not created. A file in this folder says how far it has been derived."""

_SMALL_PART_BYTES: Final = 1024 * 1024
_MOST_SMALL_PARTS: Final = 32
_COMMIT_TRIES: Final = 4
_PROPERTIES: Final = {
    "delta.checkpointInterval": "20",
    "delta.deletedFileRetentionDuration": "interval 1 hours",
}


class OvertakenError(LakeError):
    """Another writer committed first."""


class Table:
    def __init__(self, store: Store, spec: TableSpec) -> None:
        self.store, self.spec = store, spec
        self._delta: DeltaTable | None = None
        self.parts: dict[str, Part] = {}
        self._marks: dict[str, int | None] = {}  # Delta reads its log again for each that is asked for.
        try:
            if store.has(spec.name):
                self._delta = open_delta(store, spec)
                self.parts = list_parts(self._delta)
        except TableNotFoundError:
            pass
        except (DeltaError, OSError, ValueError) as error:
            raise unreadable(store, spec, error) from error
        self.opened_at = self.version
        if self._delta is None and not spec.holds_truth:
            with reading(store, spec), suppress(msgspec.MsgspecError):  # A power cut may have cut it short.
                self._marks |= msgspec.json.decode(store.get(MARKS, spec.name) or b"", type=dict[str, int])

    @property
    def was_written(self) -> bool:
        """It exists, or it was derived and came out empty."""
        return self._delta is not None or bool(self._marks)

    @property
    def version(self) -> int | None:
        """None until the table is created."""
        return None if self._delta is None else self._delta.version()

    @property
    def is_plain(self) -> bool:
        """Whether any Delta reader sees just the rows in its files: no partitions, mappings or deletions."""
        delta = self._delta
        return delta is None or (
            delta.protocol().min_reader_version == 1 and not delta.metadata().partition_columns
        )

    @property
    def has_its_schema(self) -> bool:
        return self._delta is None or json.loads(self._delta.schema().to_json()) == self.spec.delta_schema()

    @property
    def row_count(self) -> int:
        return sum(part.rows for part in self.parts.values())

    def mark(self, name: str) -> int | None:
        """The number that the last commit with such a mark left."""
        if self._delta is not None and name not in self._marks:
            try:
                self._marks[name] = self._delta.transaction_version(f"glassmind.{name}")
            except (DeltaError, OSError) as error:
                raise unreadable(self.store, self.spec, error) from error
        return self._marks.get(name)

    def locate(self, sessions: Iterable[SessionKey]) -> dict[SessionKey, list[str]]:
        """For each of these sessions, the parts that hold rows of it."""
        found: dict[SessionKey, list[str]] = {session: [] for session in sessions}
        for name in self.parts if found else ():
            for session in found.keys() & sessions_in_part(self.store, self.spec, name):
                found[session].append(name)
        return found

    def read(
        self,
        columns: Sequence[str] | None = None,
        *,
        sessions: Collection[SessionKey] | None = None,
        where: pl.Expr | None = None,
    ) -> pl.DataFrame:
        if sessions is None:
            return read_parts(self.store, self.spec, self.parts, columns, where)
        return read_sessions(self.store, self.spec, self._parts_with(sessions), sessions, columns, where)

    def scan(self) -> pl.LazyFrame:
        return scan_parts(self.store, self.spec, self.parts)

    def write(self, frame: pl.DataFrame) -> list[Part]:
        """Write rows to files that no commit names yet."""
        return [] if frame.is_empty() else [write_part(self.store, self.spec, frame)]

    def append(self, parts: Sequence[Part], marks: Mapping[str, int] | None = None) -> None:
        self._commit(parts, marks=marks)
        self._compact()

    def overwrite(self, parts: Sequence[Part], marks: Mapping[str, int]) -> None:
        """Replace all rows, and the schema with them."""
        self._commit(parts, marks=marks, mode="overwrite")

    def replace_sessions(
        self,
        sessions: Collection[SessionKey],
        parts: Sequence[Part],
        marks: Mapping[str, int],
        in_part: Mapping[SessionKey, pl.Expr] | None = None,
    ) -> None:
        """Swap these sessions' rows for those in `parts`, in one commit. Of those `in_part`, only some."""
        names, others = set(self._parts_with(sessions)), ~in_sessions(sessions)
        for key, rows in (in_part or {}).items():
            is_outdated = in_sessions([key]) & rows
            others &= ~is_outdated
            names.update(
                name
                for name in self._parts_with([key])
                if read_parts(self.store, self.spec, [name], ["session"], is_outdated).height
            )
        outdated = sorted(names)
        kept = [
            part
            for name in outdated
            for part in self.write(read_parts(self.store, self.spec, [name], where=others))
        ]
        self._commit([*kept, *parts], remove=outdated, marks=marks)
        self._compact()

    def replace_parts(self, outdated: Sequence[str], parts: Sequence[Part]) -> None:
        self._commit(parts, remove=outdated)

    def forget_history(self) -> None:
        """Delete every file but those of this version. Only the lake's one writer may.

        The Delta log goes too, since the statistics that other tools write there quote values.
        """
        if self._delta is None:  # A crash before its first commit may have left files.
            for name in self.store.sizes(self.spec.name):
                self.store.delete(self.spec.name, name)
            return
        now = f"_delta_log/{self._delta.version():020}"
        kept = {*self.parts, f"{now}.json", f"{now}.checkpoint.parquet", "_delta_log/_last_checkpoint"}
        try:
            self._delta.create_checkpoint()
            self.store.make_durable(self.spec.name, f"{now}.checkpoint.parquet")
            # Oldest first, so that a crash leaves a log without a gap.
            for name in sorted(self.store.sizes(self.spec.name).keys() - kept):
                if (
                    not name.startswith("_delta_log/")
                    or name[: len(now)] <= now
                    or not name.endswith(".json")
                ):
                    self.store.delete(self.spec.name, name)
        except (DeltaError, OSError) as error:
            raise unwritable(self.store, self.spec, error) from error

    def _parts_with(self, sessions: Iterable[SessionKey]) -> list[str]:
        return sorted({name for names in self.locate(sessions).values() for name in names})

    def _compact(self) -> None:
        """Many small commits would make every read slow, so their files are merged as they pile up."""
        small = [part.name for part in self.parts.values() if part.size < _SMALL_PART_BYTES]
        if len(small) < _MOST_SMALL_PARTS:
            return
        small = sorted(small, key=lambda name: self.parts[name].size)[:_MOST_SMALL_PARTS]
        try:
            self._commit(
                self.write(read_parts(self.store, self.spec, small)), remove=small, data_change=False
            )
        except (LakeError, UnreachableError):
            return  # The rows are committed already, and the next commit tries again.

    def _commit(
        self,
        add: Sequence[Part],
        *,
        remove: Sequence[str] = (),
        marks: Mapping[str, int] | None = None,
        mode: str = "append",
        data_change: bool = True,
    ) -> None:
        now = time.time_ns() // 1_000_000
        actions: list[AddAction | RemoveAction] = [
            AddAction(part.name, part.size, {}, now, data_change, json.dumps({"numRecords": part.rows}))
            for part in add
        ]
        actions += [RemoveAction(name, data_change, now, self.parts[name].size, {}) for name in remove]
        try:
            # This also shows that the files are here, wherever the workers that wrote them ran.
            for part in add:
                self.store.make_durable(self.spec.name, part.name)
            if add or self._delta is not None or self.spec.holds_truth:
                self._land(actions, mode, marks or {})
            else:
                self.store.put(msgspec.json.encode(marks), MARKS, self.spec.name)
        except (DeltaError, OSError) as error:
            raise unwritable(self.store, self.spec, error) from error
        kept = (
            {}
            if mode == "overwrite"
            else {name: part for name, part in self.parts.items() if name not in remove}
        )
        self.parts = kept | {part.name: part for part in add}
        self._marks.update(marks or {})

    def _land(self, actions: list[AddAction | RemoveAction], mode: str, marks: Mapping[str, int]) -> None:
        """Write the next version of the Delta log. Delta fails alike in three cases that differ."""
        commit_id = uuid.uuid4().hex
        properties = CommitProperties(
            custom_metadata={"glassmind.commit": commit_id},
            max_commit_retries=0,
            app_transactions=[Transaction(f"glassmind.{name}", at) for name, at in marks.items()] or None,
        )
        schema = Schema.from_json(json.dumps(self.spec.delta_schema()))
        landing = 0 if self.version is None else self.version + 1
        entry = (self.spec.name, "_delta_log", f"{landing:020}.json")
        for tries in range(1, _COMMIT_TRIES + 1):
            try:
                if self._delta is not None:
                    self._delta.create_write_transaction(actions, mode, schema, commit_properties=properties)
                else:
                    transaction.create_table_with_add_actions(
                        self.store.delta_uri(self.spec.name, to_create=True),
                        schema,
                        [each for each in actions if isinstance(each, AddAction)],
                        name=self.spec.name,
                        description=self.spec.row,
                        configuration=_PROPERTIES,
                        storage_options=self.store.delta_options,
                        commit_properties=properties,
                    )
                break
            except DeltaError as error:
                # 1. It landed, but the answer was lost, and the repeated request failed against the first.
                if commit_id.encode() in (self.store.get(*entry) or b""):
                    break
                # 2. Another commit landed.
                if Table(self.store, self.spec).version != self.version:
                    raise OvertakenError(
                        f"{self.store.uri(self.spec.name)}: another writer committed first"
                    ) from error
                # 3. None did. S3 answers 409 while two writes to a key overlap, and asks for another try.
                if tries == _COMMIT_TRIES:
                    raise
                time.sleep(0.1 * tries)
        self.store.make_durable(*entry)
        # Not the latest version: what this handle has not read, its next commit must not skip.
        if self._delta is not None:
            self._delta.load_as_version(landing)
        else:
            self._delta = open_delta(self.store, self.spec, landing)
            self.store.delete(MARKS, self.spec.name)


def open_delta(store: Store, spec: TableSpec, version: int | None = None) -> DeltaTable:
    return DeltaTable(store.delta_uri(spec.name), version, store.delta_options)


def list_parts(delta: DeltaTable) -> dict[str, Part]:
    actions = delta.get_add_actions()
    if not actions.num_rows:
        return {}
    columns = (actions[name].to_pylist() for name in ("path", "size_bytes", "num_records"))
    parts = (Part(unquote(path), size, rows or 0) for path, size, rows in zip(*columns, strict=True))
    return {part.name: part for part in parts}
