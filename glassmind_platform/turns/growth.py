"""Which rows of a session its newest receipts can change.

A session has *only grown* if each new receipt comes after the last of its stream, and says nothing about
the receipts before it. Then only the turns and episodes that they name change. These would reach further:

1. A first receipt of its kind from its source, an opening, or anything in a stream that closes or has
   closed, changes what holds for the whole session.
2. A receipt that fills a gap, forks a chain, or names another as the one before it, changes its neighbours.
3. A trusted signature vouches for the unsigned receipts before it.
4. An admission that is spent twice makes one of the actions a replay.
5. Where very many turns are lost, which of them are listed depends on all the others.

Rules 2 and 3 are `links_on`, and rule 4 is for whoever reads the actions.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Final

import polars as pl

from glassmind_platform.turns.packets import MAX_EXTRA_LOST_TURNS
from glassmind_platform.turns.sessions import BOUNDARY_KINDS
from glassmind_platform.turns.streams import FROM_OUTSIDE

OUTLINE_COLUMNS: Final = ["source", "seq", "kind", "episode", "turn", "batch"]
"""They repeat or count up, so a million rows of them are read in a moment, unlike ids and texts."""
LINK_COLUMNS: Final = ["source", "seq", "receipt_sha256", "prev", "sig_key", "sig_valid"]

_MOST_CONDITIONS: Final = 64
_source, _seq, _kind, _episode, _turn = map(pl.col, OUTLINE_COLUMNS[:5])
_is_new = pl.col("is_new")
_speaks = _episode.is_not_null() & _turn.is_not_null() & (_kind != "dream")


@dataclass(frozen=True, eq=False)
class Scope:
    """Some turns or episodes of one session."""

    rows: pl.Expr
    """True for their receipts, and for their rows in a view."""
    neighbours: pl.Expr
    """True for the receipts that decide whether theirs are broken, follow a gap or are vouched for."""
    first_batch: int
    """Of any of these receipts, so that earlier files can be passed over."""


@dataclass(frozen=True, eq=False)
class Growth:
    turns: Scope
    episodes: Scope
    first_turns: Mapping[str, int]
    """For each episode in `turns`, where they begin."""
    order: pl.DataFrame
    """Each `episode` of the session, with its `first_batch`, `outcome_seq`, `last_seq` and `last_turn`."""
    revising: list[str]
    """An episode with a revision, if there is one."""


def heads_before(outline: pl.DataFrame) -> dict[str, int] | None:
    """The last old `seq` of each stream that has new receipts. None where rule 1 or 2 applies."""
    kinds = outline.group_by("source", "kind").agg(
        head=_seq.filter(~_is_new).max(), first_new=_seq.filter(_is_new).min()
    )
    streams = kinds.group_by("source").agg(
        pl.col("head").max(),
        pl.col("first_new").min(),
        is_changed=(pl.col("head").is_null() | (_kind == "session_close")).any()
        | (_kind.is_in(BOUNDARY_KINDS) & pl.col("first_new").is_not_null()).any(),
    )
    grown = streams.drop_nulls("first_new")
    reaches_back = (pl.col("is_changed") | (pl.col("first_new") <= pl.col("head"))).any()
    if grown.height > _MOST_CONDITIONS or grown.select(reaches_back).item():
        return None
    return dict(grown.select("source", "head").iter_rows())


def from_heads(heads: Mapping[str, int]) -> pl.Expr:
    return _any([(_source == source) & (_seq >= seq) for source, seq in heads.items()])


def links_on(links: pl.DataFrame, heads: Mapping[str, int], trusted_keys: Collection[str]) -> bool:
    """`links` holds the receipts `from_heads`."""
    is_trusted = (pl.col("sig_valid") & pl.col("sig_key").is_in(list(trusted_keys))).fill_null(False)
    for source, seq in heads.items():
        stream = links.filter(source=source).with_columns(is_trusted=is_trusted)
        head, following = stream.filter(seq=seq), stream.filter(seq=seq + 1)
        if head.height > 1 or following["prev"].ne_missing(head["receipt_sha256"][0]).any():
            return False
        if stream["is_trusted"].any() and not head["is_trusted"][0]:
            return False
    return True


def growth_of(outline: pl.DataFrame) -> Growth | None:
    """`outline` holds all of a session's receipts, with `is_new`. None where rule 5 applies."""
    named = outline.filter(_is_new).drop_nulls("episode")
    in_episodes = _episode.is_in(named["episode"].unique().implode()).fill_null(False)
    touched = outline.filter(in_episodes)
    spoken = touched.filter(_speaks).select("episode", "turn").unique()
    starts = named.drop_nulls("turn").group_by("episode").agg(start=_turn.min())
    # From the turn before, whose row says what the next one did, and after which some may be lost.
    before = spoken.join(starts, on="episode").filter(_turn < pl.col("start")).group_by("episode")
    firsts = starts.join(before.agg(_turn.max()), on="episode", how="left").fill_null(0)
    by_first = firsts.group_by("turn").agg("episode").rows()
    if len(by_first) > _MOST_CONDITIONS:
        return None
    in_turns = _any([_episode.is_in(names) & (_turn >= first) for first, names in by_first])
    first_turns = dict(firsts.select("episode", "turn").iter_rows())
    order, grown = _order(outline), spoken.filter(in_turns)
    # Digests that collide count too few turns, which only errs towards the whole session.
    old_turns = outline.select(
        (_episode.hash() ^ _turn.cast(pl.UInt64)).filter(_speaks & ~_is_new).n_unique()
    )
    last_turns = grown.group_by("episode").agg(_turn.max())["turn"]
    if not (
        _lists_all_lost(order["last_turn"].drop_nulls(), 0, old_turns.item())
        and _lists_all_lost(last_turns, sum(first_turns.values()), grown.height)
    ):
        return None
    turns, episodes = (_scope(outline, touched, rows) for rows in (in_turns, in_episodes))
    revising = outline["episode"].filter(outline["kind"] == "revision").tail(1).to_list()
    return Growth(turns, episodes, first_turns, order, revising)


def _order(outline: pl.DataFrame) -> pl.DataFrame:
    """Plain aggregates of masked columns, since filtering within each group is several times slower."""
    masked = outline.select(
        "episode",
        first_batch="batch",
        outcome_seq=pl.when(_kind == "outcome").then(_seq),
        last_seq=pl.when(~_kind.is_in(FROM_OUTSIDE)).then(_seq),
        last_turn=pl.when(_speaks).then(_turn),
    )
    return masked.group_by("episode").agg(
        pl.col("first_batch", "outcome_seq").min(), pl.col("last_seq", "last_turn").max()
    )


def _lists_all_lost(last_turns: pl.Series, left_out: int, spoken: int) -> bool:
    lost = sum(last_turns.to_list()) + len(last_turns) - left_out - spoken
    return bool(lost <= spoken + MAX_EXTRA_LOST_TURNS)


def _scope(outline: pl.DataFrame, touched: pl.DataFrame, rows: pl.Expr) -> Scope:
    """Each stream from the receipt before theirs, and from one that shows it to be no onlooker's."""
    own = touched.filter(rows)
    takes_part = ~_kind.is_in([*FROM_OUTSIDE, "session_close"])
    found = []
    for source, start in own.group_by("source").agg(_seq.min()).iter_rows():
        stream = outline.select("seq", "kind").filter(outline["source"] == source)
        earlier = stream.select(before=_seq.filter(_seq < start).max(), inside=_seq.filter(takes_part).max())
        found.append((_source == source) & (_seq >= min({start, *earlier.row(0)} - {None})))
    neighbours = _any(found)
    return Scope(rows, neighbours, outline.select(pl.col("batch").filter(neighbours).min()).item() or 0)


def _any(conditions: list[pl.Expr]) -> pl.Expr:
    return pl.any_horizontal(pl.lit(False), *conditions).fill_null(False)
