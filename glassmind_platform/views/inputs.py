"""What a view is, and what its rule may read: sessions or the end of one, from the lake or from memory."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import polars as pl

from glassmind_platform.audit.events import ConfigUsed, LateSignature
from glassmind_platform.lake.parts import SessionKey, read_sessions
from glassmind_platform.lake.schema import RECEIPTS, TableSpec
from glassmind_platform.lake.store import Store
from glassmind_platform.redaction.redactor import Redactor
from glassmind_platform.turns.growth import Growth, Scope
from glassmind_platform.turns.streams import SIGNATURES_SCHEMA


@dataclass(frozen=True)
class Inputs(ABC):
    config: ConfigUsed
    late_signatures: Sequence[LateSignature]

    @abstractmethod
    def read(
        self, table: TableSpec, columns: Sequence[str] | None = None, where: pl.Expr | None = None
    ) -> pl.DataFrame: ...

    def chains(self, columns: Sequence[str], where: pl.Expr | None = None) -> pl.DataFrame:
        """The receipts, for checking their chains. Any that is here only as a link has no episode or turn."""
        return self.read(RECEIPTS, columns, where)

    def first_turns(self) -> dict[str, int]:
        """For each episode whose earlier turns are left out, where it begins."""
        return {}

    def receipts_of_kind(self, kinds: Sequence[str], columns: Sequence[str] = ()) -> pl.DataFrame:
        """With their `canonical` text, which is null for an erased receipt."""
        return self.read(RECEIPTS, ["receipt_sha256", "canonical", *columns], pl.col("kind").is_in(kinds))

    def signatures(self, where: pl.Expr | None = None) -> pl.DataFrame:
        is_signed = pl.col("sig_key").is_not_null()
        first = self.chains(list(SIGNATURES_SCHEMA), _both(is_signed, where))
        late = [(each.receipt_sha256, each.sig_key, each.sig_valid) for each in self.late_signatures]
        return pl.concat([first, pl.DataFrame(late, SIGNATURES_SCHEMA, orient="row")])


@dataclass(frozen=True)
class LakeInputs(Inputs):
    """Names its files, so that a worker reads the very rows that were there when the work was shared out."""

    store: Store
    sessions: Sequence[SessionKey]
    parts: Mapping[str, Sequence[str]]
    through_batch: int

    def read(
        self, table: TableSpec, columns: Sequence[str] | None = None, where: pl.Expr | None = None
    ) -> pl.DataFrame:
        if table.name == RECEIPTS.name:
            where = _both(pl.col("batch") <= self.through_batch, where)
        return read_sessions(self.store, table, self.parts[table.name], self.sessions, columns, where)


@dataclass(frozen=True)
class GrownInputs(LakeInputs):
    """Of one session, the rows in a scope. What is about the whole session is read whole."""

    growth: Growth
    scope: Scope

    def read(
        self, table: TableSpec, columns: Sequence[str] | None = None, where: pl.Expr | None = None
    ) -> pl.DataFrame:
        if "episode" in table.columns:
            where = _both(self.scope.rows, where)
        if table.name == RECEIPTS.name:
            where = _both(pl.col("batch") >= self.scope.first_batch, where)
        return self.read_whole(table, columns, where)

    def read_whole(
        self, table: TableSpec, columns: Sequence[str] | None = None, where: pl.Expr | None = None
    ) -> pl.DataFrame:
        return super().read(table, columns, where)

    def chains(self, columns: Sequence[str], where: pl.Expr | None = None) -> pl.DataFrame:
        rows = self.scope.rows
        linked = (pl.col("batch") >= self.scope.first_batch) & (rows | self.scope.neighbours)
        wanted = list(dict.fromkeys([*columns, "episode", "turn"]))
        receipts = self.read_whole(RECEIPTS, wanted, _both(linked, where))
        return receipts.with_columns(pl.when(rows).then(pl.col("episode", "turn"))).select(columns)

    def first_turns(self) -> dict[str, int]:
        return dict(self.growth.first_turns)

    def with_episodes(self, names: Sequence[str]) -> Self:
        """Without their neighbours, so what depends on their chains may come out wrong."""
        rows = self.scope.rows | pl.col("episode").is_in(names).fill_null(False)
        batches = self.growth.order.filter(rows)["first_batch"]
        return replace(
            self, scope=Scope(rows, self.scope.neighbours, min([self.scope.first_batch, *batches]))
        )


@dataclass(frozen=True)
class MemoryInputs(Inputs):
    frames: dict[str, pl.DataFrame]

    def read(
        self, table: TableSpec, columns: Sequence[str] | None = None, where: pl.Expr | None = None
    ) -> pl.DataFrame:
        frame = self.frames[table.name].lazy()
        return (frame if where is None else frame.filter(where)).select(columns or pl.all()).collect()


@dataclass(frozen=True, eq=False)
class SessionView:
    """A table whose rows for a session depend on that session alone."""

    table: TableSpec
    derive: Callable[[Inputs], pl.DataFrame]
    views: tuple["SessionView", ...] = ()
    """The other views that it reads."""
    reads_receipts: bool = True
    settings: tuple[str, ...] = ()
    """The fields of `ConfigUsed` that it depends on. When one changes, all of it is derived again."""
    rules: tuple[str, ...] = ()
    """Names the rules that fill it without changing its schema. A change has the same effect."""
    without_secrets: Callable[[pl.LazyFrame, Redactor], pl.LazyFrame] | None = None
    """For a table in which only another cell of the row tells that a cell is secret."""
    unit: Literal["session", "episode", "turn"] = "session"
    """What a row depends on, beside its session's opening: a turn with the next, or an episode. Of a long
    session that has only grown, only those units are derived again."""
    extend: Callable[[GrownInputs], pl.DataFrame | None] | None = None
    """In place of `derive` then: the rows of each episode that changes, or None for all."""

    def with_upstream(self) -> list["SessionView"]:
        """Every view that it rests on, each after its own, and last itself."""
        return [*dict.fromkeys(each for view in self.views for each in view.with_upstream()), self]

    @property
    def reads(self) -> list[TableSpec]:
        return [RECEIPTS] * self.reads_receipts + [view.table for view in self.views]

    def basis(self, config: ConfigUsed) -> dict[str, Any]:
        """All that its rows depend on, beside the receipts."""
        return {
            "schema": self.table.delta_schema(),
            "settings": {name: getattr(config, name) for name in ("verdict_rules", *self.settings)},
            "rules": self.rules,
            "views": [view.basis(config) for view in self.views],
        }


def _both(first: pl.Expr, second: pl.Expr | None) -> pl.Expr:
    return first if second is None else first & second


def derive_in_memory(view: SessionView, inputs: MemoryInputs) -> pl.DataFrame:
    """Derive a view, and first those that it reads, from the receipts in `inputs.frames`."""
    if view.table.name not in inputs.frames:
        for upstream in view.views:
            derive_in_memory(upstream, inputs)
        inputs.frames[view.table.name] = view.derive(inputs)
    return inputs.frames[view.table.name]
