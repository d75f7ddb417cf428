"""What a check is, and how it is run.

Great Expectations passes most expectations on nulls, and all of them on an empty table. So every
suite here also counts its rows against a number from somewhere else, and forbids nulls where it looks.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Final

import polars as pl

from glassmind_platform.lake.schema import TableSpec
from glassmind_platform.quality.expectations import Expectation, validator
from glassmind_platform.receipts.predicate_text import describe_value
from glassmind_platform.redaction.showing import shown
from glassmind_platform.runs import CheckOutcome, Run

MOST_OFFENDERS: Final = 20


@dataclass(frozen=True)
class Subject:
    """The rows that a suite validates."""

    rows: pl.DataFrame
    expected_count: int
    """How many there must be, by another table or the audit log. A `rows` column counts for that many."""


@dataclass(frozen=True, kw_only=True)
class Check:
    name: str
    table: TableSpec
    blocking: bool
    """True for the platform's own honesty, and false for the health of the evidence."""
    promise: str
    remedy: str
    subject: Callable[[Run], Subject]
    expectations: Sequence[Expectation]


def run_check(check: Check, run: Run) -> CheckOutcome:
    subject = check.subject(run)
    rows = (
        subject.rows
        if "rows" in subject.rows.columns
        else subject.rows.with_columns(rows=pl.repeat(1, pl.len()))
    )
    if rows.is_empty():
        missing = [f"expected {subject.expected_count} rows, and found none"] * (subject.expected_count > 0)
        return _outcome(check, missing, "Nothing new to check.")
    # Expectations look at a row's own values. Asked once for each combination, the question seldom changes.
    named = {
        value for _, given in check.expectations for key, value in given.items() if key.startswith("column")
    }
    alike = rows.with_row_index("place").group_by(sorted(named)).agg("place").sort(sorted(named))
    results = validator.validate(check.name, alike.drop("place").to_dict(as_series=False), check.expectations)
    unexpected = {index for result in results for index in result.unexpected_rows}
    places = sorted(place for index in unexpected for place in alike["place"][index])[:MOST_OFFENDERS]
    offenders = [_describe(rows.row(index, named=True)) for index in places]
    offenders += [
        f"{each.expectation} failed" for each in results if not each.success and not each.unexpected_rows
    ]
    count, found = subject.expected_count, rows["rows"].sum()
    if found != count:
        offenders.append(f"expected {count} rows, and found {found}")
    return _outcome(check, offenders, f"Holds for {count:,} rows.")


def distinct(frames: Iterable[pl.DataFrame], example: Sequence[str]) -> pl.DataFrame:
    """Each combination of values once, with how many rows have it and the `example` columns of the first.

    A million packets come to a handful of combinations, and an expectation on a row's own values says
    the same of them as of all the rows.
    """
    counted = (frame if "rows" in frame.columns else frame.with_columns(rows=1) for frame in frames)
    merged = [_merge(frame, example) for frame in counted]
    return _merge(pl.concat(merged), example) if merged else pl.DataFrame()


def one_of(column: str, *values: Any) -> list[Expectation]:
    return [
        *never_null(column),
        ("ExpectColumnValuesToBeInSet", {"column": column, "value_set": list(values)}),
    ]


def equal(first: str, second: str) -> list[Expectation]:
    return [
        *never_null(first, second),
        ("ExpectColumnPairValuesToBeEqual", {"column_A": first, "column_B": second}),
    ]


def never_null(*columns: str) -> list[Expectation]:
    return [("ExpectColumnValuesToNotBeNull", {"column": column}) for column in columns]


def _merge(frame: pl.DataFrame, example: Sequence[str]) -> pl.DataFrame:
    values = [name for name in frame.columns if name not in (*example, "rows")]
    merged = frame.group_by(values, maintain_order=True).agg(
        pl.col(example).first(), pl.col("rows").cast(pl.Int64).sum()
    )
    return merged.select(*example, *values, "rows")


def _describe(row: dict[str, Any]) -> str:
    alike = row.pop("rows")
    values = ", ".join(f"{name} = {describe_value(shown(value), 120)}" for name, value in row.items())
    return values if alike == 1 else f"{values}, and {alike - 1:,} more like it"


def _outcome(check: Check, offenders: list[str], if_passed: str) -> CheckOutcome:
    message = f"It is not true that {check.promise}. {check.remedy}" if offenders else if_passed
    return CheckOutcome(check.name, not offenders, check.blocking, message, shown(offenders))
