"""Scores whose name is data: long tables, with a row for each unit and score, and lists of annotations."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator

from glassmind_platform.reading.fields import as_number, mean
from glassmind_platform.reading.naming import Spellings
from glassmind_platform.score_tables import cells
from glassmind_platform.score_tables.columns import (
    ANNOTATION,
    ID_COLUMNS,
    LOOSE_NAME_COLUMNS,
    NAME_COLUMNS,
    SCORE_PREFIX,
    TAG_PREFIX,
    VALUE_COLUMNS,
    is_spread,
)
from glassmind_platform.score_tables.sheet import Row, Sheet

MOST_CATEGORIES = 20
_MOST_UNREPEATED = 3
_MOST_WORDS = 4
_LONGEST_CATEGORY = 40
_TRACE = "trace_id"
_WITHOUT_A_TRACE = ("observation_id", "session_id", "dataset_run_id", "id")
_TEXT_TYPES = ("text", "correction")
_BULKY = re.compile(r"input|output|reference_output|metadata")

Notice = Callable[[str], None]


def from_long_rows(sheet: Sheet, notice: Notice) -> Sheet:
    """Into the columns `episode`, `metric` and `value`, with a number or a verdict for each value."""
    name = sheet.first_of(("metric", "metric_name", *NAME_COLUMNS, *LOOSE_NAME_COLUMNS))
    value = sheet.first_of((*VALUE_COLUMNS, "string_value"))
    if not name or not value:
        return sheet
    units = [key for key in (*ID_COLUMNS, _TRACE) if key in sheet.values and key != name]
    shared = [
        key for key in units or ("question", "input", "prompt") if _has_several_scores(sheet, key, name)
    ]
    is_typed = "data_type" in sheet.values or (_TRACE in sheet.values and value == "value")
    if name in LOOSE_NAME_COLUMNS and not is_typed:
        if not shared or len(sheet.values[name]) == len(sheet.rows):
            return sheet
        notice(f"the column {name!r} is read as a score's name; if it is not, rename it to `test` or `model`")
    is_traced = is_typed and name in LOOSE_NAME_COLUMNS and not set(units) - {"id", _TRACE}
    unit = _TRACE if is_traced else next(iter(shared or units), "")
    if unit == _TRACE:
        sheet = _by_trace(sheet)
    sheet = _with_numbers(sheet.with_one_spelling(name, notice), name, value, notice)
    layout = sheet.layout
    if unit == _TRACE:
        sheet = _averaged(sheet, name, value)
    plain_value = value if value in VALUE_COLUMNS[:3] else "value"
    return sheet.renamed(
        {unit: unit if unit == layout.id else "episode", name: layout.metric or "metric", value: plain_value}
    )


def _has_several_scores(sheet: Sheet, unit: str, name: str) -> bool:
    first: dict[str, str | None] = {}
    return any(
        first.setdefault(row.cells[unit], row.cells.get(name)) != row.cells.get(name)
        for row in sheet.rows
        if unit in row.cells
    )


def _by_trace(sheet: Sheet) -> Sheet:
    """A score that overlapping pages repeat counts once, and one without a trace is a unit by itself."""
    rows = {tuple(row.cells.items()) if "id" in row.cells else row.number: row for row in sheet.rows}.values()
    traced = sheet.holding(
        row.holding(
            {_TRACE: next((row.cells[key] for key in _WITHOUT_A_TRACE if key in row.cells), "")} | row.cells
        )
        for row in rows
    )
    # Here a session is a user's conversation, and no run.
    return traced.renamed({"session_id": TAG_PREFIX + "session_id"})


def _with_numbers(sheet: Sheet, name: str, value: str, notice: Notice) -> Sheet:
    def label(row: Row) -> str:
        return row.cells.get("string_value") or _filled(row.cells.get(value)) or row.cells.get("label", "")

    by_name: dict[str, list[Row]] = defaultdict(list)
    for row in sheet.rows:
        by_name[row.cells.get(name, "")].append(row)
    categories: dict[str, list[str]] = {}
    for metric, rows in by_name.items():
        types = {row.cells.get("data_type", "").lower() for row in rows}
        has_numbers = any(map(cells.is_score, {row.cells.get(value, "") for row in rows}))
        if is_spread(metric.lower()) or not types.isdisjoint(_TEXT_TYPES):
            categories[metric] = []
        elif ("categorical" in types or not has_numbers) and any(map(_filled, map(label, rows))):
            categories[metric] = _categories(metric, map(label, rows), notice)
    if not categories:
        return sheet

    def numbered(row: Row) -> Iterator[Row]:
        metric = row.cells.get(name, "")
        if metric not in categories:
            yield row
            return
        for each, cell in _shares(metric, label(row), categories[metric]).items():
            yield row.holding(row.cells | {name: each, value: cell})

    return sheet.holding(each for row in sheet.rows for each in numbered(row))


def _filled(cell: str | None) -> str:
    return "" if cell is None or cells.is_blank(cell) else cell


def _categories(metric: str, labels: Iterable[str], notice: Notice) -> list[str]:
    """Categories are few, short and repeated. Other text may be an answer, which must name no metric."""
    filled = [label.lower() for label in labels if _filled(label)]
    distinct = sorted(set(filled))
    words = [each for each in distinct if not cells.is_score(each) and not cells.is_missing(each)]
    if len(distinct) > MOST_CATEGORIES:
        flaw = f"more than {MOST_CATEGORIES} values"
    elif any(len(each) > _LONGEST_CATEGORY or len(each.split()) > _MOST_WORDS for each in words):
        flaw = "values too long for categories"
    elif len(words) > max(_MOST_UNREPEATED, len(filled) / 2):
        flaw = "values that seldom repeat"
    else:
        return distinct
    notice(f"the score {metric[:80]!r} is left out, since it is text with {flaw}")
    return []


def _shares(metric: str, label: str, categories: Collection[str]) -> dict[str, str]:
    """A metric for each category. The numbers that stand for categories have no order, and so no mean."""
    shares = {f"{metric}={each}": _filled(label) and str(int(each == label.lower())) for each in categories}
    has_verdicts = any(map(cells.is_score, categories))
    is_plain = has_verdicts and all(cells.is_verdict(each) or cells.is_missing(each) for each in categories)
    return shares | ({metric: label} if is_plain else {})


def _averaged(sheet: Sheet, name: str, value: str) -> Sheet:
    """Several scores of one name on one trace, as on each of its steps, are still about one unit."""
    groups: dict[tuple[str | None, ...], list[Row]] = defaultdict(list)
    layout = sheet.layout
    for row in sheet.rows:
        keys = (_TRACE, name, layout.agent, layout.model, layout.suite, layout.run)
        groups[tuple(row.cells.get(key) for key in keys)].append(row)

    def merged(rows: list[Row]) -> list[Row]:
        found = [cell for row in rows if (cell := _filled(row.cells.get(value)))]
        numbers = [
            cells.read_score(cell, ".") if cells.is_verdict(cell) else as_number(cell) for cell in found
        ]
        if len(rows) == 1 or not numbers or None in numbers:
            return rows
        return [rows[0].holding(rows[0].cells | {value: repr(mean(numbers))})]

    return sheet.holding(row for rows in groups.values() for row in merged(rows))


def from_annotations(sheet: Sheet, notice: Notice) -> Sheet:
    """From `annotation_<name>_score` and `_label`, as Phoenix writes them, into a column for each score."""
    written = sorted(filter(None, map(ANNOTATION.fullmatch, sheet.values)), key=lambda found: len(found[1]))
    spellings = Spellings()
    sheet = sheet.renamed({found[0]: f"annotation_{spellings.of(found[1])}_{found[2]}" for found in written})
    columns = {key: found for key in sheet.values if (found := ANNOTATION.fullmatch(key))}
    names = sorted({found[1] for found in columns.values() if found[2] in ("score", "label")})
    if not names:
        return sheet
    key_of = {(found[1], found[2]): key for key, found in columns.items()}

    def column(name: str, part: str) -> str:
        return key_of.get((name, part), "")

    categories = {
        name: _categories(name, (row.cells.get(column(name, "label"), "") for row in sheet.rows), notice)
        for name in names
        if not any(map(_filled, sheet.values.get(column(name, "score"), ())))
    }

    def scored(row: Row) -> Row:
        scores = {
            name: row.cells.get(column(name, "score"), "null") for name in names if not categories.get(name)
        }
        for name, known in categories.items():
            scores |= _shares(name, row.cells.get(column(name, "label"), ""), known)
        # One export holds these as JSON and the other as text, which must not make two runs of one.
        kept = {
            key: cell for key, cell in row.cells.items() if key not in columns and not _BULKY.fullmatch(key)
        }
        return row.holding(kept | {SCORE_PREFIX + name: cell for name, cell in scores.items()})

    annotated = sheet.holding(map(scored, sheet.rows))
    return annotated if annotated.layout.at else annotated.renamed({"start_time": "started_at"})
