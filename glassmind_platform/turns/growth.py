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

OUTLINE_COLUMNS: Final = ["source", "seq", "kind", "episode", "turn"]
"""They repeat or count up, so a million rows of them are read in a moment, unlike ids and texts."""
LINK_COLUMNS: Final = ["source", "seq", "receipt_sha256", "prev", "sig_key", "sig_valid"]

_MOST_CONDITIONS: Final = 64
_source, _seq, _kind, _episode, _turn = map(pl.col, OUTLINE_COLUMNS)
_is_new = pl.col("is_new")


@dataclass(frozen=True, eq=False)
class Scope:
    """Some turns or episodes of one session."""

    rows: pl.Expr
    """True for their receipts, and for their rows in a view."""
    neighbours: pl.Expr
    """True for the receipts that decide whether theirs are broken, follow a gap or are vouched for."""


@dataclass(frozen=True, eq=False)
class Growth:
    turns: Scope
    episodes: Scope
    first_turns: Mapping[str, int]
    """For each episode in `turns`, where they begin."""
    order: pl.DataFrame
    """Each `episode` of the session, with its `outcome_seq` and `last_seq`."""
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
    spoken = (
        outline.filter(_turn.is_not_null() & _episode.is_not_null() & (_kind != "dream"))
        .group_by("episode", "turn")
        .agg(_is_new.all())
    )
    starts = named.drop_nulls("turn").group_by("episode").agg(start=_turn.min())
    # From the turn before, whose row says what the next one did, and after which some may be lost.
    before = spoken.join(starts, on="episode").filter(_turn < pl.col("start")).group_by("episode")
    firsts = starts.join(before.agg(_turn.max()), on="episode", how="left").select(
        "episode", _turn.fill_null(0)
    )
    by_first = firsts.group_by("turn").agg("episode").rows()
    in_turns = _any([_episode.is_in(names) & (_turn >= first) for first, names in by_first])
    first_turns = dict(firsts.iter_rows())
    if len(by_first) > _MOST_CONDITIONS or not (
        _lists_all_lost(spoken)
        and _lists_all_lost(spoken.filter(~_is_new))
        and _lists_all_lost(spoken.filter(in_turns), sum(first_turns.values()))
    ):
        return None
    own = outline.filter(_episode.is_not_null() & ~_kind.is_in(FROM_OUTSIDE))
    order = own.group_by("episode").agg(
        outcome_seq=_seq.filter(_kind == "outcome").min(), last_seq=_seq.max()
    )
    revising = own.filter(kind="revision")["episode"].head(1).to_list()
    return Growth(_scope(outline, in_turns), _scope(outline, in_episodes), first_turns, order, revising)


def _lists_all_lost(spoken: pl.DataFrame, left_out: int = 0) -> bool:
    numbered = spoken.group_by("episode").agg(_turn.max().cast(pl.Int128) + 1)["turn"].sum() - left_out
    return bool(numbered - spoken.height <= spoken.height + MAX_EXTRA_LOST_TURNS)


def _scope(outline: pl.DataFrame, rows: pl.Expr) -> Scope:
    """Each stream from the receipt before theirs, and one more that shows it to be no onlooker's."""
    starts = outline.filter(rows).group_by("source").agg(start=_seq.min())
    takes_part = ~_kind.is_in([*FROM_OUTSIDE, "session_close"])
    found = []
    for source, start in starts.iter_rows():
        is_own = _source == source
        before, witness = outline.select(
            before=_seq.filter(is_own & (_seq < start)).max(), witness=_seq.filter(is_own & takes_part).max()
        ).row(0)
        found.append(is_own & (_seq >= min(each for each in (start, before, witness) if each is not None)))
    return Scope(rows, _any(found))


def _any(conditions: list[pl.Expr]) -> pl.Expr:
    return pl.any_horizontal(pl.lit(False), *conditions).fill_null(False)
