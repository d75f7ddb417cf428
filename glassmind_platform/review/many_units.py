"""The units of a large session, in which most episodes are alike."""

import polars as pl

from glassmind_platform.claims.claim import Claim
from glassmind_platform.claims.measuring import Unit
from glassmind_platform.claims.units import repeat_of, units_for
from glassmind_platform.receipts.receipt import ENDED_WITHOUT_ERROR


def units_for_many(
    claim: Claim, episodes: pl.DataFrame, session_tags: str | None, is_stream: bool, is_traced: bool = False
) -> dict[str, Unit]:
    """As `units_for`, which here sees only the first of the episodes that differ in just name and time."""
    is_read = pl.element().struct.field("metric").is_in([claim.metric, ENDED_WITHOUT_ERROR])
    scores = pl.col("scores").list.eval(pl.element().filter(is_read))
    facts = episodes.select("status", "units", "tags", "assurance", "ended_by", scores)
    firsts = facts.with_row_index().select(pl.col("index").first().over(facts.columns)).to_series()
    places = firsts.unique()
    rows = facts[places].with_columns(episode=places.cast(pl.String), ended_at=None).to_dicts()
    alike = {int(unit.episode): unit for unit in units_for(claim, rows, session_tags, is_stream, is_traced)}
    names = episodes["episode"].to_list()
    known = set(names) if claim.judging_rules and episodes["episode"].str.contains("#").any() else ()
    units = {}
    for name, at, first in zip(names, episodes["ended_at"].to_list(), firsts.to_list(), strict=True):
        if unit := alike.get(first):
            sample, repeat = repeat_of(name, known) if known else ("", 0)
            units[name] = Unit(
                name, unit.value, unit.weight, sample, repeat, at, unit.tags, unit.conversation
            )
    return units
