"""From the shapes in which tables come to the plain one. A step with nothing to do returns its sheet."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import astuple

from glassmind_platform.reading.limits import RefusedFileError
from glassmind_platform.reading.naming import agent_name, folded
from glassmind_platform.score_tables import cells
from glassmind_platform.score_tables.columns import (
    COMMENT,
    COUNT_COLUMNS,
    EXTRA_PREFIX,
    INDEX,
    LABEL_COLUMNS,
    PROFILE_COLUMNS,
    SCORE_PREFIX,
    TAG_PREFIX,
    VALUE_COLUMNS,
    is_bookkeeping,
    is_ranking,
    is_score_name,
    usual_name,
)
from glassmind_platform.score_tables.named_scores import from_annotations, from_long_rows
from glassmind_platform.score_tables.sheet import Sheet
from glassmind_platform.score_tables.totals import without_totals
from glassmind_platform.score_tables.workbook import UNCALCULATED

_AMOUNT = re.compile(r"(?:.+_)?(?:time|duration|latency|seconds|ms|s|cost|usd|tokens)(?:_.+)?")
_SAME_UNITS = {"USD": "$", "EUR": "€", "sec": "s"}
_MILLISECONDS = {"ms": 1, "s": 1000, "min": 60_000}
_UNIT_IN_A_NAME = re.compile(r".+_\(?(?:(?P<s>s|secs?|seconds)|(?P<min>mins?|minutes))\)?")
_STATE = re.compile(r"(?:.+_)?(?:state|status)")
_ENDINGS = {"success": "completed", "ok": "completed"} | dict.fromkeys(
    ("failure", "failed", "fail"), cells.UNSUCCESSFUL
)

Notice = Callable[[str], None]


def plain(sheet: Sheet, notice: Notice) -> Sheet:
    steps = (
        *(_without_comments, _with_usual_names, _with_one_spelling, _without_units, without_totals),
        # After the totals, which are too coarsely rounded to be checked once they are converted.
        _in_one_unit,
        *(_calculated, _from_a_leaderboard, from_annotations, from_long_rows, _without_bookkeeping),
    )
    for step in steps:
        sheet = step(sheet, notice)
    return sheet


def _without_comments(sheet: Sheet, notice: Notice) -> Sheet:
    if COMMENT not in sheet.values:
        return sheet
    return sheet.holding(row for row in sheet.rows if COMMENT not in row.cells)


def _with_usual_names(sheet: Sheet, notice: Notice) -> Sheet:
    names = {key: usual_name(key.removeprefix(EXTRA_PREFIX)) for key in sheet.values if key != INDEX}
    return sheet.renamed({key: name for key, name in names.items() if name not in sheet.values})


def _with_one_spelling(sheet: Sheet, notice: Notice) -> Sheet:
    layout = sheet.layout
    # Where there is no id, `task` may well be one.
    suite = layout.suite if layout.id or layout.n or not layout.suite.startswith("task") else ""
    for key in filter(None, (layout.agent, layout.model, suite, layout.run)):
        sheet = sheet.with_one_spelling(key, notice)
    return sheet


def _amounts(sheet: Sheet) -> Iterator[tuple[str, dict[str, str]]]:
    """The columns of numbers with units, and the unit of each cell that has one."""
    described = {*astuple(sheet.layout), *PROFILE_COLUMNS, *LABEL_COLUMNS}
    for key, column in sheet.values.items():
        filled = (cell for cell in column if not cells.is_missing(cell))
        if key in described or all(map(cells.is_decimal, column)):
            continue
        if all(cells.is_score(cells.UNIT.sub("", cell)) for cell in filled):
            units = {cell: found[0].strip() for cell in column if (found := cells.UNIT.search(cell))}
            if units:
                yield key, {cell: _SAME_UNITS.get(unit, unit) for cell, unit in units.items()}


def _without_units(sheet: Sheet, notice: Notice) -> Sheet:
    """`$0.25` and `120 ms` are numbers."""
    for key, units in _amounts(sheet):
        if len(set(units.values())) == 1:
            sheet = sheet.respelled(key, {cell: cells.UNIT.sub("", cell) for cell in units})
    return sheet


def _in_one_unit(sheet: Sheet, notice: Notice) -> Sheet:
    """Times are converted. Other mixtures have no mean, which must not cost the table its scores."""
    for key, units in _amounts(sheet):
        mixes = f"the column {key[:40]!r} mixes {' and '.join(sorted(set(units.values())))}"
        if len(set(units.values())) == 1:
            # Only its total was in another unit.
            sheet = sheet.respelled(key, {cell: cells.UNIT.sub("", cell) for cell in units})
        elif is_score_name(key) or key in VALUE_COLUMNS:
            raise RefusedFileError(f"{mixes}; use one unit")
        else:
            named = _UNIT_IN_A_NAME.fullmatch(key)
            unit = (named and named.lastgroup) or "ms"
            times = _times(sheet.values[key], units, unit)
            notice(f"{mixes}, and is read in {unit}" if times else f"{mixes}, and is no metric; use one unit")
            sheet = sheet.respelled(key, times) if times else sheet.renamed({key: TAG_PREFIX + key})
    return sheet


def _times(column: set[str], units: dict[str, str], unit: str) -> dict[str, str]:
    """Empty unless every cell is plainly a time."""
    numbers = {
        cell: cells.UNIT.sub("", cell) for cell in column if cell != "0" and not cells.is_missing(cell)
    }
    marks = cells.decimal_marks(numbers.values())
    with suppress(KeyError, cells.UnreadableCellError):
        scales = {cell: _MILLISECONDS[units[cell]] / _MILLISECONDS[unit] for cell in numbers}
        # With so many decimals, the point cannot pass for a thousands separator.
        return {
            cell: f"{(cells.read_score(numbers[cell], marks) or 0) * scales[cell]:.9f}" for cell in numbers
        }
    return {}


def _from_a_leaderboard(sheet: Sheet, notice: Notice) -> Sheet:
    """Each row is an agent and sums up a run, where in other tables it is a unit."""
    layout, index = sheet.layout, sheet.values.get(INDEX, set())
    has_names = not all(map(cells.is_score, index))
    is_ranked = any(map(is_ranking, sheet.values)) and layout.id in ("", "name")
    if is_ranked and not (layout.agent or layout.model):
        name = sheet.first_of((INDEX,) * has_names + ("name", "system", "llm", "generator"))
        if name and len(sheet.values[name]) == len(sheet.rows):
            # Two releases of one model are rivals here, so the agent keeps the whole name.
            sheet = sheet.holding(
                row.holding(row.cells | {name: "", "agent": row.cells[name], "model": row.cells[name]})
                for row in sheet.rows
            )
    elif is_ranked and not layout.agent:
        sheet = _with_rivals_apart(sheet, layout.model)
    layout = sheet.layout
    names = {INDEX: "id" if has_names and not layout.id and len(index) == len(sheet.rows) else ""}
    if not layout.id and not layout.n:
        names[sheet.first_of(COUNT_COLUMNS)] = "n"
    if is_ranked:
        names = {key: TAG_PREFIX + key for key in sheet.values if key.startswith("n_")} | names
    return sheet.renamed(names)


def _with_rivals_apart(sheet: Sheet, key: str) -> Sheet:
    """Models that would be one agent, such as two releases, keep their whole names."""
    agents = {model: agent_name(model) or model for model in sheet.values[key]}
    uses = Counter(map(folded, agents.values()))
    if len(uses) == len(agents):
        return sheet
    agents |= {model: model for model, agent in agents.items() if uses[folded(agent)] > 1}
    return sheet.holding(
        row.holding(row.cells | {"agent": agents.get(row.cells.get(key, ""), "")}) for row in sheet.rows
    )


def _calculated(sheet: Sheet, notice: Notice) -> Sheet:
    if any(UNCALCULATED in column for column in sheet.values.values()):
        line = next(row.line for row in sheet.rows if UNCALCULATED in row.cells.values())
        raise RefusedFileError(
            "a formula has no value yet; open the workbook in a spreadsheet and save it", line
        )
    return sheet


def _without_bookkeeping(sheet: Sheet, notice: Notice) -> Sheet:
    """That a request succeeded, or how often it was tried, is no result, though it reads as a number."""
    described = {*astuple(sheet.layout), *PROFILE_COLUMNS, *LABEL_COLUMNS}
    readable = [
        key
        for key, column in sheet.values.items()
        if key not in described and any(map(cells.is_score, column))
    ]
    names = {
        key: TAG_PREFIX + key
        for key in readable
        if is_bookkeeping(key) and not key.startswith((SCORE_PREFIX, TAG_PREFIX))
    }
    if sheet.layout.id not in ("", "name"):
        # A sample's rank, as of the right document in a search, is a result.
        names.pop("rank", None)
    results = [key for key in readable if key not in names and not _AMOUNT.fullmatch(key)]

    def has_passes(key: str) -> bool:
        return any(cell.lower() in ("pass", "passed") for cell in sheet.values[key])

    if sheet.layout.status:
        words = {cell: _ENDINGS.get(cell.lower(), cell) for cell in sheet.values["status"]}
        is_ending = "completed" in words.values() and not has_passes("status")
        if is_ending and results and not any(map(is_score_name, results)):
            sheet = sheet.respelled("status", words)
    else:
        states = [
            key
            for key in names
            if _STATE.fullmatch(key) and (has_passes(key) or (key == "state" and not results))
        ]
        names |= dict.fromkeys(states[:1], "status")
    return sheet.renamed(names)
