"""Reading a table as a stranger would: every row of every file that its Delta log names.

The platform's own reads skip files by what their footers and statistics say. Here nothing is skipped
on their word, and the footers are themselves checked against the rows.
"""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Final

import polars as pl

from glassmind_platform.errors import LakeError
from glassmind_platform.lake.parts import SESSIONS_IN_FOOTER, Part, SessionKey, in_sessions
from glassmind_platform.lake.schema import TableSpec
from glassmind_platform.lake.store import Store
from glassmind_platform.lake.table import Table
from glassmind_platform.rows import SESSION_KEY
from glassmind_platform.verify.failures import REBUILD, RESTORE, ProofError

_UNREADABLE: Final = (OSError, ValueError, pl.exceptions.PolarsError, pl.exceptions.PanicException)


@dataclass(frozen=True)
class Files:
    """Some files of a table. It can be handed to a worker."""

    store: Store
    spec: TableSpec
    names: tuple[str, ...]

    def read(self, columns: Iterable[str] | None = None, where: pl.Expr | None = None) -> pl.DataFrame:
        with self.reading():
            rows = self.scan() if where is None else self.scan().filter(where)
            return rows.select(list(columns or self.spec.columns)).collect()

    def read_slice(self, offset: int, length: int) -> pl.DataFrame:
        with self.reading():
            return self.scan().slice(offset, length).collect()

    def of_sessions(self, sessions: Collection[SessionKey]) -> pl.DataFrame:
        return self.read(where=in_sessions(sessions))

    def scan(self) -> pl.LazyFrame:
        if not self.names:
            return self.spec.empty().lazy()
        return pl.scan_parquet(
            [self.store.uri(self.spec.name, name) for name in self.names],
            glob=False,
            use_statistics=False,
            cache=False,
            hive_partitioning=False,
            **self.store.polars_options,
        )

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except _UNREADABLE as error:
            damage = wrong(self.spec, f"a file cannot be read: {_first_line(error)}")
            raise self.store.as_outage(error) or damage from None


@dataclass(frozen=True)
class Survey:
    """A table whose files are what its Delta log says they are."""

    table: Table
    by_session: Mapping[SessionKey, list[str]]

    def files(self, names: Iterable[str] | None = None) -> Files:
        chosen = self.table.parts if names is None else names
        return Files(self.table.store, self.table.spec, tuple(sorted(set(chosen))))

    def files_of(self, sessions: Iterable[SessionKey]) -> Files:
        return self.files(name for key in sessions for name in self.by_session.get(key, ()))


def wrong(spec: TableSpec, cause: str) -> ProofError:
    return ProofError(spec.name, cause, RESTORE if spec.holds_truth else REBUILD)


def open_table(store: Store, spec: TableSpec) -> Table | ProofError:
    """The failure is returned, so that it can be raised in its turn."""
    try:
        return Table(store, spec)
    except LakeError as error:
        return wrong(spec, f"its Delta log cannot be read: {_first_line(error.__cause__ or error)}")


def unless_missing(table: Table | ProofError) -> Table | ProofError:
    if isinstance(table, ProofError) or table.was_written:
        return table
    spec = table.spec
    if spec.holds_truth:
        return wrong(spec, "the table is missing")
    remedy = (
        "`glassmind rebuild` derives it. Only a first run that was cut short, or an upgrade, explains this."
    )
    return ProofError(spec.name, "the table is missing", remedy)


def survey(table: Table | ProofError) -> Survey:
    if isinstance(table, ProofError):
        raise table
    spec = table.spec
    if not table.is_plain:
        raise wrong(spec, "it uses partitions or Delta features that make readers see other rows")
    if not table.has_its_schema:
        raise wrong(spec, "its columns are not those of the table")
    sizes = table.store.sizes(spec.name)
    by_session: dict[SessionKey, list[str]] = {}
    for part in table.parts.values():
        if sizes.get(part.name) != part.size:
            state = "has another size than the Delta log says" if part.name in sizes else "is missing"
            raise wrong(spec, f"its file {part.name} {state}")
        for key in _sessions_in(Files(table.store, spec, (part.name,)), part):
            by_session.setdefault(key, []).append(part.name)
    return Survey(table, by_session)


def first_difference(stored: pl.DataFrame, derived: pl.DataFrame) -> str | None:
    """How two tables differ as bags of rows, in words that quote keys and never content."""
    if stored.sort(pl.all()).equals(derived.sort(pl.all())):
        return None
    columns = stored.columns
    extra = stored.join(derived, on=columns, how="anti", nulls_equal=True).sort(columns)
    lacking = derived.join(stored, on=columns, how="anti", nulls_equal=True).sort(columns)
    if not extra.is_empty() and not lacking.is_empty():
        row = extra.row(0, named=True)
        candidates = lacking.head(1000).iter_rows(named=True)
        changed, right = min(
            (([name for name in columns if each[name] != row[name]], each) for each in candidates),
            key=lambda pair: len(pair[0]),
        )
        return f"the row {_name(right)} is wrong in {', '.join(changed[:5])}"
    if not lacking.is_empty():
        return f"the row {_name(lacking.row(0, named=True))} is missing"
    if not extra.is_empty():
        return f"the row {_name(extra.row(0, named=True))} follows from nothing"
    counts = [frame.group_by(columns).len("#") for frame in (stored, derived)]
    repeated = counts[0].join(counts[1], on=[*columns, "#"], how="anti", nulls_equal=True)
    return f"the row {_name(repeated.row(0, named=True))} stands {repeated['#'][0]} times"


_NAMING_COLUMNS: Final = (
    "agent",
    "session",
    "episode",
    "turn",
    "metric",
    "claim_id",
    "file",
    "line",
    "position",
)


def _name(row: Mapping[str, object]) -> str:
    named = [name for name in _NAMING_COLUMNS if name in row] or list(row)[:1]
    return f"({', '.join(f'{name} {str(row[name])[:60]}' for name in named)})"


def _sessions_in(file: Files, part: Part) -> set[SessionKey]:
    spec, uri = file.spec, file.store.uri(file.spec.name, part.name)
    with file.reading():
        if file.scan().collect_schema() != spec.empty().schema:
            raise wrong(spec, f"its file {part.name} has other columns than the table")
        listed = pl.read_parquet_metadata(uri, **file.store.polars_options).get(SESSIONS_IN_FOOTER)
        has_sessions = spec.columns.keys() >= set(SESSION_KEY)
        keys = file.read(SESSION_KEY if has_sessions else list(spec.columns)[:1])
        if keys.height != part.rows:
            raise wrong(
                spec, f"its file {part.name} has {keys.height} rows, and the Delta log says {part.rows}"
            )
        sessions = set(keys.unique().rows()) if has_sessions else set()
        if has_sessions and listed is not None and not _lists_exactly(listed, sessions):
            raise wrong(spec, f"the footer of {part.name} lists other sessions than its rows have")
    return sessions


def _lists_exactly(listed: str, sessions: set[SessionKey]) -> bool:
    try:
        return {tuple(each) for each in json.loads(listed)} == sessions
    except (ValueError, TypeError, RecursionError):
        return False


def _first_line(error: BaseException) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:200].rstrip(".")
