"""A plain table of scores, for home-made harnesses: a unit for each row, a session for each run."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import astuple, replace
from datetime import datetime, timedelta
from functools import cache, lru_cache, partial
from typing import Any, TypeVar

from glassmind_platform.reading.fields import (
    as_count,
    as_text,
    earliest,
    fingerprint,
    fingerprints_by_name,
    short_labels,
)
from glassmind_platform.reading.input_file import InputFile
from glassmind_platform.reading.interface import Importer, ImportOptions, Session, Unit
from glassmind_platform.reading.limits import RefusedFileError
from glassmind_platform.reading.naming import agent_name, natural_order
from glassmind_platform.receipts.receipt import OutcomeStatus
from glassmind_platform.score_tables import cells
from glassmind_platform.score_tables.columns import (
    EXTRA_PREFIX,
    LABEL_COLUMNS,
    PROFILE_COLUMNS,
    SCORE_PREFIX,
    TAG_PREFIX,
    Layout,
    is_score_name,
)
from glassmind_platform.score_tables.crashes import earned, telling_columns
from glassmind_platform.score_tables.rows import is_table, read_sheets
from glassmind_platform.score_tables.shapes import plain
from glassmind_platform.score_tables.sheet import Row, Sheet
from glassmind_platform.score_tables.totals import count_last_labelled

T = TypeVar("T")

_LONGEST_QUOTED_CELL = 40
_MOST_LAST_TOTALS = 6
_MOST_SHARED = 65_536
_PAUSE_BETWEEN_RUNS = timedelta(hours=1)
_VALUE_COLUMNS = ["value", "score", "result"]


def read(file: InputFile, options: ImportOptions) -> Iterator[Session]:
    sheets = read_sheets(file, options.notice)
    several_suites = len(sheets) > 1
    while sheets:
        yield from _sessions(sheets.pop(0), options, several_suites=several_suites)


def _sessions(written: Sheet, options: ImportOptions, *, several_suites: bool) -> list[Session]:
    """Apart from `read`, so that the rows are freed before the receipts are made."""
    sheet = plain(written, options.notice)
    if not sheet.rows:
        raise RefusedFileError("the table has a header but no rows; export it again")
    table = _Table(sheet, several_suites=several_suites)
    may_differ = sheet is not written or table.crash_columns or count_last_labelled(written)
    may_be_known = options.known_sessions and may_differ
    former = cache(partial(_first_readings, written)) if may_be_known else None
    sessions = [
        replace(table.session(run), formerly=partial(_among, former, run)) if former else table.session(run)
        for run in table.runs()
    ]
    if all(session.at for session in sessions):
        sessions.sort(key=lambda session: session.at.timestamp() if session.at else 0)
    return sessions


def _first_readings(written: Sheet) -> dict[int, list[Session]]:
    """By row, the sessions of the first release, which knew one shape, dropped last rows by name
    and believed the score of a row that crashed."""
    sheet = written.renamed({key: "" for key in written.values if key.startswith(EXTRA_PREFIX)})
    sessions: dict[int, list[Session]] = defaultdict(list)
    for dropped in range(min(count_last_labelled(sheet), _MOST_LAST_TOTALS) + 1):
        with suppress(RefusedFileError):
            table = _Table(sheet.holding(sheet.rows[: len(sheet.rows) - dropped]), several_suites=False)
            table.crash_columns = {}
            for run in table.runs():
                session = table.session(run)
                for row in run:
                    sessions[row.number].append(session)
    return sessions


def _among(former: Callable[[], dict[int, list[Session]]], run: list[Row]) -> Iterable[Session]:
    return {id(each): each for row in run for each in former().get(row.number, ())}.values()


class _Table:
    def __init__(self, sheet: Sheet, *, several_suites: bool) -> None:
        self.rows, self.values, self.name = sheet.rows, sheet.values, sheet.name
        self.layout = self._layout()
        self.several_suites = several_suites or len(self.values.get(self.layout.suite, ())) > 1
        self.score_columns = self._score_columns()
        self.scores = self._read_scores()
        orders = cells.date_orders(self.values.get(self.layout.at, ()))
        self.times = self._read_column(self.layout.at, lambda cell: cells.read_time(cell, orders))
        self.not_tags = {*astuple(self.layout), *self.score_columns, *PROFILE_COLUMNS}
        self.crash_columns = telling_columns(self.values)
        self._shared: dict[str, Any] = {}
        self._tags = lru_cache(_MOST_SHARED)(_read_tags)

    def _layout(self) -> Layout:
        layout = Layout.of(self.values)
        if all(len(self.values.get(key, ())) == len(self.rows) > 1 for key in (layout.id, layout.run)):
            # Some tools call each unit's execution a run.
            layout = replace(layout, run="")
        if layout.suite.startswith("task") and not (layout.id or layout.n or layout.metric):
            # Where nothing else tells the rows of a run apart and `task` does, each task is one unit.
            by_task = replace(
                layout, id=layout.suite, suite=Layout.of(self.values.keys() - {layout.suite}).suite
            )
            keys = [
                (*_run_key(row, by_task), row.cells.get(layout.at), row.cells.get(by_task.id))
                for row in self.rows
            ]
            if len(set(keys)) == len(keys) and len(self.values[by_task.id]) > 1:
                return by_task
        return layout

    def _score_columns(self) -> list[str]:
        described = {*astuple(self.layout), *PROFILE_COLUMNS, *LABEL_COLUMNS}
        others = [
            key
            for key in sorted(self.values)
            if key not in described and not key.endswith("_id") and not key.startswith(TAG_PREFIX)
        ]
        if self.layout.metric:
            found = [key for key in _VALUE_COLUMNS if key in others][:1]
        else:
            found = [key for key in others if self._holds_scores(key)]
        if (
            self.layout.status
            and not any(map(is_score_name, found))
            and self._holds_scores(self.layout.status)
        ):
            found.append(self.layout.status)
        if not found:
            raise RefusedFileError("no column of the table holds scores; add one named score, with numbers")
        return found

    def _holds_scores(self, key: str) -> bool:
        """By its name, or by most of its cells. A stray word among numbers is then refused, not ignored."""
        filled = [cell for cell in self.values[key] if not cells.is_missing(cell)]
        readable = sum(map(cells.is_score, filled))
        if is_score_name(key):
            # Names such as `score_reason` may well head a column of text.
            return readable > 0 or not filled or "_" not in key
        return 2 * readable > len(filled)

    def _read_scores(self) -> dict[str, dict[str, float | None]]:
        marks = {key: cells.decimal_marks(self.values[key]) for key in self.score_columns}
        anywhere = set().union(*marks.values())

        def reader(key: str) -> Callable[[str], float | None]:
            return lambda cell: cells.read_score(cell, marks[key] or anywhere)

        return {key: self._read_column(key, reader(key)) for key in self.score_columns}

    def _read_column(self, key: str, read_cell: Callable[[str], T]) -> dict[str, T]:
        meanings: dict[str, T] = {}
        errors: dict[str, cells.UnreadableCellError] = {}
        for cell in self.values.get(key, ()):
            try:
                meanings[cell] = read_cell(cell)
            except cells.UnreadableCellError as error:
                errors[cell] = error.with_traceback(None)
        if errors:
            line, cell = next((row.line, row.cells[key]) for row in self.rows if row.cells.get(key) in errors)
            shown = repr(cell) if len(cell) <= _LONGEST_QUOTED_CELL else "the text"
            column = key.removeprefix(SCORE_PREFIX)
            raise RefusedFileError(f"{shown} in the column {column!r} {errors[cell]}", line)
        return meanings

    def runs(self) -> Iterator[list[Row]]:
        groups: dict[tuple[str | None, ...], list[Row]] = defaultdict(list)
        layout = self.layout
        required = [key for key in (layout.agent or layout.model, layout.suite) if key]
        telling = [key for key in _run_columns(layout) if key in self.values]
        for row in self.rows:
            for key in required:
                if key not in row.cells:
                    raise RefusedFileError(f"this row has no {key}, although others do; fill it in", row.line)
            groups[tuple(map(row.cells.get, telling)) if telling else ()].append(row)
        for rows in groups.values():
            yield from [rows] if layout.run else self._split_by_date(rows)

    def _split_by_date(self, rows: list[Row]) -> list[list[Row]]:
        """A table that is appended to has the same units again under each date."""
        if not self.layout.at or not (self.layout.id or self.layout.n or self.layout.metric):
            return [rows]
        by_date: dict[datetime | None, list[Row]] = defaultdict(list)
        for row in rows:
            by_date[self._time(row)].append(row)
        most_uses = max(Counter(map(self._unit_key, rows)).values())
        if len(by_date) <= most_uses:
            return list(by_date.values())
        if most_uses == 1 or None in by_date:
            return [rows]
        runs = self._split_at_pauses({moment: group for moment, group in by_date.items() if moment})
        return runs if len(runs) <= most_uses else [rows]

    def _split_at_pauses(self, by_time: dict[datetime, list[Row]]) -> list[list[Row]]:
        """Where each row has a time of its own, a run begins with a pause after which units come again."""
        stretches: list[list[Row]] = []
        last = None
        for moment in sorted(by_time):
            if last is None or moment - last >= _PAUSE_BETWEEN_RUNS:
                stretches.append([])
            stretches[-1] += by_time[moment]
            last = moment
        runs: list[list[Row]] = [[]]
        seen: set[tuple[str | None, ...]] = set()
        for stretch in stretches:
            keys = set(map(self._unit_key, stretch))
            if not seen.isdisjoint(keys):
                runs.append([])
                seen.clear()
            runs[-1] += stretch
            seen |= keys
        return [sorted(run, key=lambda row: row.line) for run in runs]

    def _unit_key(self, row: Row) -> tuple[str | None, ...]:
        return row.cells.get(self.layout.id), row.cells.get(self.layout.metric)

    def _time(self, row: Row) -> datetime | None:
        return self.times.get(row.cells.get(self.layout.at, ""))

    def session(self, rows: list[Row]) -> Session:
        first, layout = rows[0].cells, self.layout
        units, remarks = self._units(rows)
        if layout.metric:
            units = _merge_metrics(units)
        units.sort(key=lambda unit: natural_order(unit.name))
        units = _without_empty_metrics(units)
        profile = {key: first[key] for key in PROFILE_COLUMNS if key in first}
        return Session(
            agent=first.get(layout.agent) or agent_name(first.get(layout.model, "")),
            suite=first.get(layout.suite, self.name or "scores"),
            units=_with_has_tags(units, self._once) if layout.metric else units,
            identity=[
                _run_key(rows[0], layout) + ((self.name,) if self.name and not layout.suite else ()),
                sorted(_fingerprints(units)),
                sorted(remarks),
            ],
            profile=profile | ({"model": first[layout.model]} if layout.model in first else {}),
            conditions={"run": first[layout.run]} if layout.run in first else {},
            at=earliest(unit.at for unit in units),
            one_of_several_suites=self.several_suites,
        )

    def _units(self, rows: list[Row]) -> tuple[list[Unit], list[str]]:
        """And a digest of each row's remarks. Rows that differ only in id and time are read once."""
        layout, units, remarks = self.layout, [], []
        read: dict[tuple[str, ...], tuple[Unit, str]] = {}
        for number, row in enumerate(rows, 1):
            rest = row.cells.copy()
            name, at = _unit_name(rest.pop(layout.id, "")), self.times.get(rest.pop(layout.at, ""))
            if (known := read.get(key := (*rest, *rest.values()))) is None:
                if len(read) > _MOST_SHARED:
                    read.clear()
                known = read[key] = self._unnamed(row)
            like, name = known[0], name or ("(all)" if layout.metric else f"row {number}")
            units.append(Unit(name, like.scores, like.status, like.tags, like.n, at))
            remarks.append(known[1])
        return units, remarks

    def _unnamed(self, row: Row) -> tuple[Unit, str]:
        layout = self.layout
        scores = {
            self._metric_name(row, key): self.scores[key].get(row.cells.get(key, ""))
            for key in self.score_columns
        }
        n = as_count(row.cells[layout.n]) if layout.n in row.cells else None
        if layout.n in row.cells and not n:
            raise RefusedFileError("n must be a whole number of units, 1 or more; correct it", row.line)
        tags, remarks = self._tags(
            tuple([each for each in row.cells.items() if each[0] not in self.not_tags])
        )
        status = self._status(row, scores)
        if (
            status != "skipped"
            and self.crash_columns
            and (kept := earned(row.cells, self.crash_columns, scores))
        ):
            scores, status = kept, "errored" if set(kept.values()) == {None} else "scored"
        return Unit("", self._once(scores), status, tags, n), remarks

    def _once(self, value: T) -> T:
        """Most rows repeat the scores and tags of others. By `repr`, since `1 == True`."""
        if len(self._shared) > _MOST_SHARED:
            self._shared.clear()
        shared: T = self._shared.setdefault(repr(value), value)
        return shared

    def _metric_name(self, row: Row, key: str) -> str:
        if self.layout.metric:
            return row.cells.get(self.layout.metric, key)
        return "pass_rate" if key == self.layout.status else key.removeprefix(SCORE_PREFIX)

    def _status(self, row: Row, scores: dict[str, float | None]) -> OutcomeStatus:
        words = {row.cells.get(key, "").lower() for key in (self.layout.status, *self.score_columns)}
        if not words.isdisjoint(cells.SKIPPED):
            return "skipped"
        error = row.cells.get(self.layout.error, "")
        has_error = not words.isdisjoint((*cells.ERRORED, cells.UNSUCCESSFUL)) or not (
            not error or cells.is_missing(error) or error.lower() in ("0", "false")
        )
        if not has_error:
            return "scored"
        verdicts = [value for name, value in scores.items() if is_score_name(name)] or list(scores.values())
        return "errored" if all(value is None for value in verdicts) else "scored"


def _run_key(row: Row, layout: Layout) -> tuple[str, ...]:
    return tuple(row.cells.get(key, "") for key in _run_columns(layout))


def _run_columns(layout: Layout) -> tuple[str, ...]:
    return layout.agent, layout.model, layout.suite, layout.run, *PROFILE_COLUMNS


def _fingerprints(units: list[Unit]) -> Iterator[str]:
    alike: dict[tuple[object, ...], Callable[[str], str]] = {}
    for unit in units:
        if (of_name := alike.get(key := (id(unit.scores), unit.status, unit.n, unit.at))) is None:
            if len(alike) > _MOST_SHARED:
                alike.clear()
            of_name = alike[key] = fingerprints_by_name(unit.scores, unit.status, unit.n, unit.at)
        yield of_name(unit.name)


def _read_tags(remarks: tuple[tuple[str, str], ...]) -> tuple[dict[str, Any], str]:
    """Those that are fit to be tags, and a digest of all."""
    values = {key.removeprefix(TAG_PREFIX): _tag_value(cell) for key, cell in remarks}
    return short_labels(values), fingerprint(values)


def _unit_name(cell: str) -> str:
    """`3.0` is `3`, and `TRUE` is `True`."""
    return as_text(_tag_value(cell)) if cell.endswith((".0", "e", "E")) else cell.strip()


def _tag_value(cell: str) -> str | int | bool:
    """So that `where = {level = 3}` finds the cell `3`. The text `007` stays text."""
    digits = cell.removesuffix(".0")
    if digits.isascii() and digits.isdigit() and len(digits) < 16 and str(int(digits)) == digits:
        return int(digits)
    return {"true": True, "false": False}.get(cell.lower(), cell)


def _without_empty_metrics(units: list[Unit]) -> list[Unit]:
    """In a table of several suites, a column that is empty for one of them is no metric of it."""
    distinct = {id(unit.scores): unit.scores or {} for unit in units}.values()
    used = {name for scores in distinct for name, value in scores.items() if value is not None}
    if not used or all(map(used.issuperset, distinct)):
        return units
    return [
        replace(unit, scores={name: value for name, value in (unit.scores or {}).items() if name in used})
        for unit in units
    ]


def _with_has_tags(units: list[Unit], once: Callable[[dict[str, Any]], dict[str, Any]]) -> list[Unit]:
    """So that a score which only some units were given can be claimed among those."""
    return [
        replace(
            unit,
            tags=once({**unit.tags, **{f"has_{name.split('=')[0]}": True for name in unit.scores or ()}}),
        )
        for unit in units
    ]


def _merge_metrics(rows: list[Unit]) -> list[Unit]:
    """From a row for each unit and metric. The second row of a metric belongs to the unit's second trial."""
    trials: Counter[tuple[str, ...]] = Counter()
    units: dict[tuple[str, int, int | None], Unit] = {}
    for row in rows:
        metric = (row.name, *(row.scores or ()))
        trials[metric] += 1
        key = (row.name, trials[metric], row.n)
        known = units.get(key, row)
        status = known.status if known.status == row.status else "scored"
        units[key] = replace(known, scores={**(known.scores or {}), **(row.scores or {})}, status=status)
    return list(units.values())


IMPORTER = Importer("table", is_table, read)
