"""Evidence ancestry: nothing that was imagined or retold may confirm what it came from.

A forecast may cite a dream, since dreams propose. A receipt that says what happened, or what was
learned from it, may cite neither a dream nor a projection.
"""

from collections.abc import Iterable
from typing import Final

import polars as pl

from glassmind_platform.extensions.diagnostics.rules.controls.pairing import Finding, Place

CITING_KINDS: Final = ("afterstate", "revision", "outcome", "projection")
ANCESTRY_COLUMNS: Final = ["session", "episode", "turn", "kind", "receipt_sha256", "prev", "canonical"]

_MOST_PLACES: Final = 20


def check_ancestry(derived_ids: pl.Series, receipts: Iterable[pl.DataFrame]) -> Finding:
    """`derived_ids` names the dreams and projections. `receipts` holds the `CITING_KINDS`."""
    if derived_ids.is_empty():
        return Finding("not_comparable", "there is no dream or projection to trace")
    found = pl.concat(_faults(each, derived_ids) for each in receipts).sort(
        "session", "episode", "turn", "fault"
    )
    faults = found.drop_nulls("fault")
    figures = {"dreams_and_projections": derived_ids.len(), "faults": faults.height}
    if found.is_empty():
        reason = f"nothing rests on what it imagined or said (dreams and projections: {derived_ids.len():,})"
        return Finding("pass", reason, figures)
    if faults.is_empty():
        place = Place.of(found.row(0, named=True))
        reason = f"a receipt was erased at {place}, and what it cited is not known"
        return Finding("not_comparable", reason, figures, [place])
    places = [Place.of(row) for row in faults.head(_MOST_PLACES).iter_rows(named=True)]
    return Finding("fail", f"{faults['fault'][0]}, at {places[0]}", figures, places)


def _faults(receipts: pl.DataFrame, derived_ids: pl.Series) -> pl.DataFrame:
    """An erased receipt has a row with no fault."""
    kind, text, derived = pl.col("kind"), pl.col("canonical"), derived_ids.implode()
    cited = text.str.extract_all("[0-9a-f]{64}").list.eval(pl.element().is_in(derived)).list.sum()
    # Following a projection in a stream is not citing it.
    cites_derived = cited > pl.col("prev").is_in(derived).fill_null(False).cast(pl.UInt32)
    root = pl.when(kind == "projection").then(text).str.json_path_match("$.body.causal_root")
    fault = (
        pl.when((kind != "projection") & cites_derived)
        .then(pl.format("the {} cites a dream or projection", kind))
        .when(root.is_in(derived))
        .then(pl.lit("a projection has a dream or projection as its causal root"))
    )
    return receipts.filter(fault.is_not_null() | text.is_null()).select(
        "session", "episode", "turn", fault=fault
    )
