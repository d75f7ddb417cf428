"""The episodes behind one of a claim's figures, their slices, and how two such sets differ.

Each set is a frame with a row for each episode. The rules that judge give the values, but see each
distinct kind of episode only once, so a large run costs little more than reading it.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Final

import polars as pl

from glassmind_platform.audit.lot import Lot
from glassmind_platform.audit.state import State
from glassmind_platform.claims.claim import Claim, Rule
from glassmind_platform.claims.measuring import Measurement, Unit, summarize
from glassmind_platform.claims.units import repeat_of, sample_of, stretch_of
from glassmind_platform.judging.slices import FEWEST_UNITS, is_known_only_afterwards
from glassmind_platform.receipts.canonical import load_canonical
from glassmind_platform.receipts.receipt import ENDED_WITHOUT_ERROR, PPM
from glassmind_platform.review.evidence import LakeEvidence, units_of
from glassmind_platform.views.evidence import EPISODES, SESSIONS
from glassmind_platform.workspace import Workspace

CHANGES: Final = ("worse", "lost", "gone", "better", "new", "same")
_PLACE: Final = ["session", "episode"]
_DECIDING: Final = ["session", "status", "units", "scores", "tags", "assurance", "ended_by"]
_UNITS: Final[dict[str, Any]] = {
    "session": pl.String,
    "like": pl.String,
    "value": pl.Float64,
    "weight": pl.Int64,
    "conversation": pl.String,
    "slices": pl.List(pl.String),
}
_FARTHEST_BACK: Final = 50_000
"""Episodes, in search of those that a claim on a rare tag is about."""


@dataclass(frozen=True)
class Basis:
    """Which evidence: the run that a lot belongs to, or the window that ends in it."""

    lot: Lot
    rule: Rule
    n: int
    n_missing: int = 0
    episodes_spent: int | None = None
    """Where a window ends before its lot does, as at a fall."""


@dataclass(frozen=True)
class Slice:
    name: str
    """`where`, as canonical JSON."""
    where: dict[str, Any]
    measured: Measurement
    before: float | None


class Samples:
    def __init__(self, workspace: Workspace, state: State) -> None:
        self._workspace, self._state = workspace, state
        self._slices_of = LakeEvidence(workspace).slices

    def behind(self, claim: Claim, basis: Basis) -> pl.DataFrame:
        """Oldest first. Rows with the same `sample` are repeats, which count as one."""
        if basis.rule == "sequential":
            return self._window(claim, basis)
        session = basis.lot.session
        run = self._state.agent(claim.agent).timeline(claim.suite).run_of(session)
        rows = self._episodes(claim, list(run.shards) if run else [session]).sort("session", "position")
        repeats = [(*place, first) for *place, first, _ in self._repeats(claim, rows) if first]
        firsts = pl.DataFrame(repeats, dict.fromkeys([*_PLACE, "sample"], pl.String), orient="row")
        joined = rows.join(firsts, on=_PLACE, how="left", maintain_order="left")
        return joined.with_columns(sample=pl.coalesce("sample", "episode"))

    def _window(self, claim: Claim, basis: Basis) -> pl.DataFrame:
        reach = 2 * (basis.n + basis.n_missing) + 100
        while True:
            places = self._newest_places(claim, basis, reach)
            sessions = places["session"].unique().to_list()
            episodes = self._episodes(claim, sessions, pl.col("episode").is_in(places["episode"].implode()))
            rows = places.join(episodes, on=_PLACE, maintain_order="left")
            samples = [*self._samples_of_window(claim, basis, rows)]
            if len(samples) < rows.height or places.height < reach or reach >= _FARTHEST_BACK:
                return rows.head(len(samples)).with_columns(pl.Series("sample", samples, pl.String)).reverse()
            reach = min(8 * reach, _FARTHEST_BACK)

    def _newest_places(self, claim: Claim, basis: Basis, most: int) -> pl.DataFrame:
        places: dict[tuple[str, str], None] = {}
        lots = self._state.agent(claim.agent).timeline(claim.suite).newest_first()
        for lot in lots:
            is_part = lot.has_the_subject_of(basis.lot) and not lot.is_history
            if lot.position == basis.lot.position or (is_part and lot.position < basis.lot.position):
                spent = basis.episodes_spent if lot.position == basis.lot.position else None
                names = lot.settled.episodes[:spent][len(places) - most :]
                places |= dict.fromkeys((lot.session, name) for name in reversed(names))
            if len(places) >= most:
                break
        return pl.DataFrame(list(places), dict.fromkeys(_PLACE, pl.String), orient="row")

    def _samples_of_window(self, claim: Claim, basis: Basis, newest_first: pl.DataFrame) -> Iterator[str]:
        repeats = {(session, name): rest for session, name, *rest in self._repeats(claim, newest_first)}
        room, seen = {True: basis.n, False: basis.n_missing}, set()
        turns: Counter[str] = Counter()
        for session, name, value, weight, talk in newest_first.select(
            *_PLACE, "value", "weight", "conversation"
        ).iter_rows():
            first, repeat = repeats.get((session, name), ("", 0))
            unit = Unit(name, value, weight, first, repeat, conversation=talk)
            sample = stretch_of(unit, turns) or (session, sample_of(unit, "sequential"))
            if sample not in seen:
                if room[True] <= 0 and (value is not None or room[False] <= 0):
                    return
                room[value is not None] -= weight
                seen.add(sample)
            yield repr(sample)

    def _repeats(self, claim: Claim, rows: pl.DataFrame) -> Iterator[tuple[str, str, Any, Any]]:
        @cache
        def names_in(session: str) -> set[str]:
            lots = self._state.sessions[claim.agent, session].lots
            return {name for lot in lots for name in lot.settled.episodes}

        numbered = rows.filter(pl.col("episode").str.contains("#", literal=True))
        for session, name in numbered.select(_PLACE).iter_rows() if claim.judging_rules else ():
            yield session, name, *repeat_of(name, names_in(session))

    def _episodes(self, claim: Claim, sessions: Sequence[str], where: pl.Expr | None = None) -> pl.DataFrame:
        keys, erasures = [(claim.agent, name) for name in sessions], self._state.erasures
        openings = self._workspace.table(SESSIONS.table).read(
            ["session", "tags", "imported", "producers"], sessions=keys
        )
        is_relevant = pl.element().struct.field("metric").is_in([claim.metric, ENDED_WITHOUT_ERROR])
        was_erased = pl.col("session").is_in([key[1] for key in keys if key in erasures])
        rows = (
            self._workspace.table(EPISODES.table)
            .read([*_DECIDING, "episode", "position", "turns"], sessions=keys, where=where)
            .with_columns(pl.col("scores").list.eval(pl.element().filter(is_relevant)))
            .with_columns(
                like=pl.when(was_erased).then("episode").otherwise(pl.col("episode").first().over(_DECIDING))
            )
        )
        kinds: dict[str, list[dict[str, Any]]] = {}
        for row in rows.filter(pl.col("like") == pl.col("episode")).iter_rows(named=True):
            kinds.setdefault(row["session"], []).append(row | {"ended_at": None})
        units = [
            (name, unit.episode, unit.value, unit.weight, unit.conversation, self._slices(opening, unit))
            for opening in openings.iter_rows(named=True)
            for name in [opening["session"]]
            for unit in units_of(
                claim, opening, kinds.get(name, []), erasures.get((claim.agent, name), ())
            ).values()
        ]
        facts = rows.select(*_PLACE, "like", "position", "status", "turns", "tags")
        return (
            pl.DataFrame(units, _UNITS, orient="row")
            .join(facts, on=["session", "like"], how="left")
            .with_columns(episode=pl.coalesce("episode", "like"))
            .drop("like")
        )

    def _slices(self, opening: Mapping[str, Any], unit: Unit) -> list[str]:
        return sorted({*self._slices_of(opening["tags"]), *self._slices_of(unit.tags)})


def falls_short(claim: Claim) -> pl.Expr:
    """As `not claim.tolerates(value)`. Null for an episode without a value."""
    return claim.sign * ((pl.col("value") * PPM).round() - float(claim.limit_ppm)) < 0


def worst_first(claim: Claim, rows: pl.DataFrame) -> pl.DataFrame:
    """Those that fall short, then those without a value, then the rest. Of equals, the newest."""
    marked = rows.reverse().with_columns(is_short=falls_short(claim))
    kind = pl.col("is_short").cast(pl.Float64).fill_null(0.5)
    return marked.sort(-kind, claim.sign * pl.col("value"), maintain_order=True)


def in_slice(rows: pl.DataFrame, name: str) -> pl.DataFrame:
    return rows.filter(pl.col("slices").list.contains(name))


def measured(claim: Claim, rows: pl.DataFrame) -> Measurement:
    alike = _by_sample(rows).group_by("value").agg(pl.col("weight").sum())
    known = alike.drop_nulls()
    missing = int(alike.filter(pl.col("value").is_null())["weight"].sum())
    return summarize(known["value"].to_list(), known["weight"].to_list(), missing, claim.range)


def slices_of(
    claim: Claim, rows: pl.DataFrame, before: pl.DataFrame | None, most: int, scores: Sequence[str]
) -> tuple[list[Slice], int]:
    """The worst, and how many there are. Those that fall short or lack values are first, the tiny last."""
    now, was = _slice_means(rows), _slice_means(rows.clear() if before is None else before)
    # One that holds every episode, now as before, tells nothing apart.
    partial = was.filter(~pl.col("is_whole"))["slices"]
    is_a_kind = [not is_known_only_afterwards(load_canonical(name), scores) for name in now["slices"]]
    kept = now.filter(
        pl.Series(is_a_kind, dtype=pl.Boolean),
        ~pl.col("is_whole") | pl.col("slices").is_in(partial.implode()),
    )
    worst = kept.sort(
        pl.col("size") < FEWEST_UNITS,
        ~(falls_short(claim) | (pl.col("coverage") < claim.min_coverage)),
        claim.sign * pl.col("value"),
        -pl.col("size"),
        "slices",
        nulls_last=False,
    ).head(most)
    values = dict(was.select("slices", "value").iter_rows())
    slices = [
        Slice(name, load_canonical(name), measured(claim, in_slice(rows, name)), values.get(name))
        for name in worst["slices"]
    ]
    return slices, kept.height


def paired(claim: Claim, before: pl.DataFrame, after: pl.DataFrame, *, by: str = "sample") -> pl.DataFrame:
    """A row for each sample of either, with its `change`, in the order of `CHANGES`.

    No value is neither better nor worse than one: such a sample is `lost`, or `new`.
    Each side names its worst repeat as `session` and `episode`.
    """

    def side(rows: pl.DataFrame) -> pl.DataFrame:
        ranked = rows.with_row_index("order").sort(claim.sign * pl.col("value"), maintain_order=True)
        return (
            ranked.filter(weight=1)
            .group_by(name=by)
            .agg(pl.col("value").mean(), pl.col(_PLACE).first(), pl.col("order").min())
        )

    value, was = pl.col("value"), pl.col("value_before")
    gain = claim.sign * ((value * PPM).round() - (was * PPM).round())
    change = (
        pl.when(pl.col("episode").is_null())
        .then(pl.lit("gone"))
        .when(pl.col("episode_before").is_null() | (value.is_not_null() & was.is_null()))
        .then(pl.lit("new"))
        .when(value.is_null() & was.is_not_null())
        .then(pl.lit("lost"))
        .when(gain < 0)
        .then(pl.lit("worse"))
        .when(gain > 0)
        .then(pl.lit("better"))
        .otherwise(pl.lit("same"))
    )
    both = side(after).join(side(before), on="name", how="full", suffix="_before", coalesce=True)
    ordered = both.with_columns(change=change.cast(pl.Enum(CHANGES)))
    return ordered.sort("change", gain, "order", "order_before")


def _by_sample(rows: pl.DataFrame, *by: str) -> pl.DataFrame:
    return rows.group_by(*by, "sample").agg(pl.col("value").mean(), pl.col("weight").last())


def _slice_means(rows: pl.DataFrame) -> pl.DataFrame:
    tagged = rows.select("slices", "sample", "value", "weight").explode("slices").drop_nulls("slices")
    value, weight = pl.col("value"), pl.col("weight")
    n, size = weight.filter(value.is_not_null()).sum(), weight.sum()
    mean = ((value * weight).sum() / n).fill_nan(None)
    means = _by_sample(tagged, "slices").group_by("slices").agg(mean, size=size, coverage=n / size)
    whole = tagged.group_by("slices").agg(is_whole=pl.len() == rows.height)
    return means.join(whole, on="slices")
