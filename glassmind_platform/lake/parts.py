"""A table's Parquet files. Anyone may write one; it counts only once a commit names it."""

import io
import json
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Final

import polars as pl

from glassmind_platform.errors import GlassmindError, LakeError
from glassmind_platform.lake.schema import TableSpec
from glassmind_platform.lake.store import Store
from glassmind_platform.rows import SESSION_KEY

SessionKey = tuple[str, str]

SESSIONS_IN_FOOTER: Final = "glassmind.sessions"


@dataclass(frozen=True)
class Part:
    name: str
    size: int
    rows: int


def write_part(store: Store, spec: TableSpec, frame: pl.DataFrame) -> Part:
    """The footer lists the file's sessions, so that finding a session reads no data."""
    frame = frame.select(list(spec.columns)).cast(pl.Schema(spec.columns))
    footer = (
        {SESSIONS_IN_FOOTER: json.dumps(_sessions_of(frame.lazy()))} if "session" in spec.columns else None
    )
    buffer, name = io.BytesIO(), f"part-{uuid.uuid4().hex}.parquet"
    frame.write_parquet(buffer, compression="zstd", compression_level=1, metadata=footer)
    with writing(store, spec):
        store.put(buffer.getvalue(), spec.name, name)
    return Part(name, buffer.tell(), frame.height)


def scan_parts(store: Store, spec: TableSpec, names: Collection[str]) -> pl.LazyFrame:
    if not names:
        return spec.empty().lazy()
    return pl.scan_parquet([store.uri(spec.name, name) for name in names], glob=False, **store.polars_options)


def read_parts(
    store: Store,
    spec: TableSpec,
    names: Collection[str],
    columns: Sequence[str] | None = None,
    where: pl.Expr | None = None,
) -> pl.DataFrame:
    rows = scan_parts(store, spec, names)
    with reading(store, spec):
        return (rows if where is None else rows.filter(where)).select(columns or list(spec.columns)).collect()


def read_sessions(
    store: Store,
    spec: TableSpec,
    names: Collection[str],
    sessions: Collection[SessionKey],
    columns: Sequence[str] | None = None,
    where: pl.Expr | None = None,
) -> pl.DataFrame:
    """Comparing names is half the cost of a narrow read, and a file of no other session needs none."""
    wanted = frozenset(sessions)
    own = [name for name in names if sessions_in_part(store, spec, name) <= wanted]
    is_wanted = in_sessions(sessions) if where is None else in_sessions(sessions) & where
    shares = (own, where), (sorted(set(names) - set(own)), is_wanted)
    frames = [read_parts(store, spec, some, columns, rows) for some, rows in shares if some]
    return pl.concat(frames) if frames else read_parts(store, spec, [], columns)


def in_sessions(sessions: Collection[SessionKey]) -> pl.Expr:
    by_agent: dict[str, list[str]] = {}
    for agent, session in sessions:
        by_agent.setdefault(agent, []).append(session)
    if len(by_agent) > 8:
        keys = pl.DataFrame(list(sessions), SESSION_KEY, orient="row").to_struct()
        return pl.struct(SESSION_KEY).is_in(keys.implode())
    each = ((pl.col("agent") == agent) & pl.col("session").is_in(names) for agent, names in by_agent.items())
    return pl.any_horizontal(pl.lit(False), *each) if len(by_agent) != 1 else next(each)


def sessions_in_part(store: Store, spec: TableSpec, name: str) -> frozenset[SessionKey]:
    with reading(store, spec):
        return _sessions_in_file(store, spec, name)


@contextmanager
def reading(store: Store, spec: TableSpec) -> Iterator[None]:
    try:
        yield
    except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise unreadable(store, spec, error) from error


@contextmanager
def writing(store: Store, spec: TableSpec) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise unwritable(store, spec, error) from error


def unreadable(store: Store, spec: TableSpec, error: BaseException | str) -> GlassmindError:
    remedy = (
        "Restore it from a backup." if spec.holds_truth else "Run `glassmind rebuild` to derive it again."
    )
    return store.as_outage(error) or LakeError(
        f"{store.uri(spec.name)}: the table cannot be read: {_first_line(error)}\n{remedy}"
    )


def unwritable(store: Store, spec: TableSpec, error: BaseException) -> GlassmindError:
    return store.as_outage(error) or LakeError(
        f"{store.uri(spec.name)}: the table cannot be written: {_first_line(error)}\n"
        "Nothing is lost. Clear the cause and run again."
    )


def _first_line(error: BaseException | str) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:300]


@lru_cache(maxsize=65_536)
def _sessions_in_file(store: Store, spec: TableSpec, name: str) -> frozenset[SessionKey]:
    """Files never change, so the answer keeps. One that another tool wrote has no list, and is read."""
    listed = pl.read_parquet_metadata(store.uri(spec.name, name), **store.polars_options).get(
        SESSIONS_IN_FOOTER
    )
    sessions = _sessions_of(scan_parts(store, spec, [name])) if listed is None else json.loads(listed)
    return frozenset((agent, session) for agent, session in sessions)


def _sessions_of(rows: pl.LazyFrame) -> list[tuple[str, ...]]:
    return rows.select(SESSION_KEY).unique().collect().rows()
