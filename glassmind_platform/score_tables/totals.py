"""Rows of totals among a table's data. They are left out only if they add up: a test may be named so."""

import bisect
import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import astuple
from functools import cache
from itertools import pairwise, takewhile

from glassmind_platform.reading.limits import RefusedFileError
from glassmind_platform.score_tables import cells
from glassmind_platform.score_tables.columns import (
    LABEL_COLUMNS,
    LOOSE_NAME_COLUMNS,
    NAME_COLUMNS,
    PROFILE_COLUMNS,
    is_bookkeeping,
)
from glassmind_platform.score_tables.sheet import Row, Sheet

_MEANS = ("average", "averages", "avg", "mean", "means")
_SUMS = ("sum",)
_EITHER = ("total", "totals", "subtotal", "grand total", "overall")
_SUMMARIES = frozenset((*_MEANS, *_SUMS, *_EITHER))
_STATISTICS = re.compile(
    r"median|min(imum)?|max(imum)?|count|n|sd|std\.?( ?(dev|err))?|var(iance)?|[257][05]%"
)
_HEADS = (*_MEANS, *_SUMS, *_EITHER, "all", "summary", "aggregate")
_HAS_A_HEAD = re.compile("|".join(_HEADS))
_QUALIFIER = re.compile(
    r"macro|micro|(?:un)?weighted|grand|sub|final|of|across|over|scores?|acc(?:uracy)?|pass(?:ed)?|rate|correct"
    r"|(?:result|sample|test|task|case|question|item|row|categorie|subject)s"
)
_FRACTION = re.compile(r"(\d+(?:\.\d+)?) ?(?:/|of|out of) ?([1-9]\d*)")
_MOST_ALIKE = 50
"""More rows of one name in one run are a category, unless each sums up the rows above it."""
_CLOSE = 0.005


def label_of(row: Row, id_column: str = "") -> str:
    label = row.cells.get(id_column) or next((cell for cell in row.cells.values() if cell != "null"), "")
    return label.lower().strip(" .:*")


def count_last_labelled(sheet: Sheet) -> int:
    """How many of the last rows bear the name of a total."""
    names = (label_of(row) in _SUMMARIES for row in reversed(sheet.rows))
    return next((count for count, is_named in enumerate(names) if not is_named), 0)


def without_totals(sheet: Sheet, notice: Callable[[str], None]) -> Sheet:
    totals = _Totals(sheet)
    dropped: set[int] = set()
    start = 0
    for index in list(totals.named):
        if found := totals.summing_up(index, start, notice):
            dropped |= found
            start = index
        else:
            totals.count_as_a_sample(index)
    return (
        sheet.holding(row for index, row in enumerate(sheet.rows) if index not in dropped)
        if dropped
        else sheet
    )


class _Totals:
    def __init__(self, sheet: Sheet) -> None:
        self.sheet, self.rows, self.layout = sheet, sheet.rows, sheet.layout
        self.labels = [label_of(row, self.layout.id) for row in self.rows]
        self._groups: dict[tuple[str, ...], dict[tuple[str | None, ...], list[int]]] = {}
        self._marks: dict[str, set[str]] = {}
        self._number = cache(self._read_number)
        self._has_numbers = cache(self._any_number)
        self._name = self.layout.id or next(
            (key for row in self.rows[:1] for key, cell in row.cells.items() if not cells.is_score(cell)), ""
        )
        self.named = self._candidates()
        alike = defaultdict(list)
        for index in self.named:
            alike[self._kind(index)].append(index)
        above = {index: range(last + 1, index) for last, index in pairwise([-1, *self.named])}
        self._subtotals: set[int] = set()
        for indexes in alike.values():
            if self._are_subtotals(indexes, above):
                self._subtotals.update(indexes)
                continue
            for index in indexes:
                if len(indexes) > _MOST_ALIKE or self._is_likelier_a_sample(index, len(indexes)):
                    del self.named[index]

    def _candidates(self) -> dict[int, str]:
        """The word that makes each row a possible total, or the empty text if it has no name at all."""
        found = {}
        has_heads = _HAS_A_HEAD.search("\n".join(self.labels))
        for index, (row, label) in enumerate(zip(self.rows, self.labels, strict=True)):
            head = self._head(index) if has_heads and _HAS_A_HEAD.search(label) else ""
            # A suite or a score that is named so heads rows that have every other cell too.
            if (head or (self._name and self._name not in row.cells)) and not self._names_a_group(row, label):
                found[index] = head
        return found

    def _head(self, index: int) -> str:
        """`mean` for `Mean score (n=10)`, but nothing for `test_mean` or `mean reversion`."""
        label = self.labels[index]
        # A spreadsheet names a subtotal after the group above it.
        name = label.removeprefix(f"{self.labels[index - 1]} ")
        words = re.findall(r"[^\W_]+", re.sub(r"\([^()]*\)$|\bn ?= ?\d+", "", name))
        others = (word for word in words if word not in _HEADS and not _QUALIFIER.fullmatch(word))
        if label in _SUMMARIES or all(self._figure(self.rows[index], word) is not None for word in others):
            return next((head for head in _HEADS if head in words), "")
        return ""

    def _are_subtotals(self, indexes: list[int], above: dict[int, range]) -> bool:
        """Settled block by block, so that the time does not grow with their number."""
        if len(indexes) < 3 or all(map(self._is_pass_or_fail, indexes)):
            return False
        return all(
            above[index]
            and (figures := self._figures(row := self.rows[index]))
            and not self._wrong_figure(row, self.named[index], figures, above[index], len(above[index]) > 1)
            for index in indexes
        )

    def _is_pass_or_fail(self, index: int) -> bool:
        return {0, 1}.issuperset(self._figures(self.rows[index]).values())

    def _is_likelier_a_sample(self, index: int, uses: int) -> bool:
        """A sample may have lost its id, and a long table may have a score named `total_score`."""
        row, label = self.rows[index], self.labels[index]
        if not self.named[index]:
            return 3 * uses > len(self.rows) or self._is_pass_or_fail(index)
        names = (row.cells.get(key, "").lower() for key in (*NAME_COLUMNS, *LOOSE_NAME_COLUMNS))
        return uses > 1 and label not in _SUMMARIES and label in names

    @property
    def _run_columns(self) -> tuple[str, ...]:
        layout = self.layout
        return layout.agent, layout.model, layout.suite, layout.run, layout.metric, *PROFILE_COLUMNS

    def _kind(self, index: int) -> tuple[str | None, ...]:
        return self.named[index], *map(self.rows[index].cells.get, self._run_columns)

    def count_as_a_sample(self, index: int) -> None:
        del self.named[index]
        for keys, groups in self._groups.items():
            bisect.insort(groups[tuple(map(self.rows[index].cells.get, keys))], index)

    def _names_a_group(self, row: Row, label: str) -> bool:
        return row.cells.get(self.layout.metric, "").lower() == label or any(
            cells.is_verdict(cell) for cell in row.cells.values()
        )

    def _statistics_beside(self, index: int) -> set[int]:
        """The median and the like, around a total. If hardly another row is left, they are the samples."""
        found: set[int] = set()
        for indexes in (range(index - 1, -1, -1), range(index + 1, len(self.rows))):
            found.update(takewhile(lambda each: _STATISTICS.fullmatch(self.labels[each]), indexes))
        return found if len(self.rows) - len(found) - len(self.named) > 1 else set()

    def summing_up(self, index: int, start: int, notice: Callable[[str], None]) -> set[int]:
        """The row, if it is a total of all its peers or of those since `start`, and its statistics."""
        if index in self._subtotals and not self._statistics_beside(index):
            return {index}
        row, head = self.rows[index], self.named[index]
        label, figures = self.labels[index] if head else "", self._figures(row)
        word = head if head in _SUMMARIES else "total"
        described = {
            key: cell
            for key, cell in row.cells.items()
            if key not in figures
            and not cells.is_missing(cell)
            and cell.lower().strip(" .:*") != label
            and (key in self._run_columns or not cells.UNIT.search(cell))
        }
        beside = self._statistics_beside(index)
        # A spreadsheet's total may also sum a column of run numbers.
        named = {key: cell for key, cell in described.items() if not cell.isdigit()}
        everyone = self._peers(described) or self._peers(named)
        peers = [peer for peer in everyone if peer not in beside]
        if not peers:
            return set()
        is_plain = {0, 1}.issuperset(figures.values())
        groups = peers, [peer for peer in peers if start <= peer < index]
        for other in sorted(beside):
            causes = [self._not_its_statistic(other, group) for group in groups if group]
            if all(causes):
                fits = [not self._wrong_figure(row, head, figures, each, True) for each in (peers, everyone)]
                if fits == [True, False] and not is_plain:
                    raise RefusedFileError(
                        f"this row {causes[0]}; correct or delete it, or rename it if it is a sample",
                        self.rows[other].line,
                    )
                notice(
                    f"line {self.rows[other].line} {causes[0]}, "
                    "so it and the rows named like statistics beside it are read as samples"
                )
                peers, beside = everyone, set()
                break
        usual = set.intersection(*(set(self.rows[peer].cells) for peer in peers))
        # No sample has words for a score, as in `Total, 2 passed`.
        is_worded = any(self._is_worded(row, key, peers) for key in described)
        has_gaps = bool(head) and (is_worded or not usual <= row.cells.keys())
        block = [peer for peer in peers if start <= peer < index] if len(self.named) > 1 else []
        is_in_place = has_gaps or index > peers[-1] or (index < peers[0] and len(peers) > 1)
        if not figures:
            is_empty = has_gaps or any(cell.startswith("#") for cell in row.cells.values())
            return {index, *beside} if is_empty else set()
        is_odd = (
            has_gaps
            or any(_FRACTION.search(row.cells[key]) for key in figures)
            or (not (head and described) and self._stands_out(row, figures, peers))
        )
        wrong = [self._wrong_figure(row, head, figures, group, is_odd) for group in (peers, block) if group]
        if None in wrong and (is_odd or self._is_likely(index, start, is_in_place)):
            if not head:
                notice(f"line {row.line} is left out, since it has no name and sums up the others")
            elif is_plain and not has_gaps:
                notice(
                    f"line {row.line} is left out as the {word} of the others"
                    f"{', with the statistics beside it' * bool(beside)}; rename it if it is a sample"
                )
            return {index, *beside}
        if is_odd and wrong[0]:
            key, stated, counted = wrong[0]
            raise RefusedFileError(
                f"this row gives the {word} of {key[:40]!r} as {stated:.10g}, but the rows come to "
                f"{counted:.10g}; correct or delete it, or rename it if it is a sample",
                row.line,
            )
        if is_in_place and head:
            why = "though it may sum up" if None in wrong else "since it does not sum up"
            notice(f"line {row.line} is read as a sample named {label!r}, {why} the others")
        return set()

    def _is_likely(self, index: int, start: int, is_in_place: bool) -> bool:
        """A sample may add up by chance, so the less its name says, the more else must speak for a total."""
        head = self.named[index]
        if not head:
            return is_in_place
        follows_its_like = start < index and self.named.get(start) == head
        is_expected = is_in_place if self.labels[index] in _SUMMARIES else follows_its_like
        return is_expected or not self._is_pass_or_fail(index)

    def _not_its_statistic(self, index: int, peers: Sequence[int]) -> str | None:
        row, label = self.rows[index], self.labels[index]
        figures = {key: number for key in row.cells if (number := self._figure(row, key)) is not None}
        if any(cells.is_verdict(row.cells[key]) for key in figures):
            return f"has a verdict, which no {label} has"
        if not figures and not any(cell.lower().startswith(("#", "nan")) for cell in row.cells.values()):
            return f"gives no {label}"
        for key, figure in figures.items():
            numbers = [each for peer in peers if (each := self._figure(self.rows[peer], key)) is not None]
            expected = _statistic(label, sorted(numbers)) if numbers else [figure]
            if min(abs(figure - each) for each in expected) > _tolerance(row.cells[key], figure, True):
                stated = f"gives the {label} of {key[:40]!r} as {figure:.10g}"
                return f"{stated}, but the rows come to {expected[0]:.10g}"
        return None

    def _is_worded(self, row: Row, key: str, peers: Sequence[int]) -> bool:
        has_a_digit = re.search(r"\d", row.cells[key]) is not None
        return has_a_digit and all(self._figure(self.rows[peer], key) is not None for peer in peers)

    def _figures(self, row: Row) -> dict[str, float]:
        """Of a possible total, which may be written `2/3`."""
        figures = {}
        for key, cell in row.cells.items():
            if (number := self._figure(row, key)) is not None:
                figures[key] = number
            elif (found := _FRACTION.search(cell)) and self._has_numbers(key):
                figures[key] = float(found[1])
        return figures

    def _any_number(self, key: str) -> bool:
        return any(self._number(key, cell) is not None for cell in self.sheet.values[key])

    def _figure(self, row: Row, key: str) -> float | None:
        return self._number(key, row.cells[key]) if key in row.cells else None

    def _read_number(self, key: str, cell: str) -> float | None:
        is_described = key in astuple(self.layout) or key in PROFILE_COLUMNS or key in LABEL_COLUMNS
        if key != self.layout.n and (is_described or is_bookkeeping(key)):
            return None
        if key not in self._marks:
            self._marks[key] = cells.decimal_marks(self.sheet.values[key])
        with suppress(cells.UnreadableCellError):
            return cells.read_score(cell, self._marks[key])
        return None

    def _peers(self, described: dict[str, str]) -> list[int]:
        """The rows of the same model, suite and run, as far as this one names any."""
        keys = tuple(key for key in described if key in self._run_columns)
        if keys not in self._groups:
            self._groups[keys] = defaultdict(list)
            for index, row in enumerate(self.rows):
                if index not in self.named:
                    self._groups[keys][tuple(row.cells.get(key) for key in keys)].append(index)
        return self._groups[keys].get(tuple(described[key] for key in keys), [])

    def _stands_out(self, row: Row, figures: dict[str, float], peers: Sequence[int]) -> bool:
        """Whether its name or its numbers are of another kind than all the others'."""

        def first(row: Row) -> str:
            return row.cells.get(self.layout.id) or next(iter(row.cells.values()))

        names = [first(self.rows[peer]) for peer in peers]
        is_nameless = self._name and self._name not in row.cells
        if not is_nameless and (
            all(re.search(r"\d", name) for name in names)
            or (first(row)[0].isupper() and all(map(str.islower, names)))
        ):
            return True
        for key, figure in figures.items():
            others = {self._figure(self.rows[peer], key) or 0 for peer in peers}
            if figure > 1 >= max(others) or (len(peers) > 2 and others <= {0, 1} and figure not in (0, 1)):
                return True
        return False

    def _wrong_figure(
        self, row: Row, label: str, figures: dict[str, float], peers: Sequence[int], is_rounded: bool
    ) -> tuple[str, float, float] | None:
        for key, figure in figures.items():
            pairs = [
                (number, self._figure(self.rows[peer], self.layout.n) or 1)
                for peer in peers
                if (number := self._figure(self.rows[peer], key)) is not None
            ]
            if not pairs:
                continue
            summed = math.fsum(number for number, _ in pairs)
            weighted = math.fsum(number * n for number, n in pairs) / (math.fsum(n for _, n in pairs) or 1)
            means = [summed / len(pairs), weighted, summed / len(peers)]
            if fraction := _FRACTION.search(row.cells[key]):
                # Passes out of samples must be right in both numbers. Points may be out of any maximum.
                stated = figure / float(fraction[2])
                is_count = {0, 1}.issuperset(number for number, _ in pairs)
                if is_count and min(abs(stated - each) for each in means) > 1e-9:
                    return key, stated, means[0]
                if is_count:
                    continue
            if label in _MEANS and key != self.layout.n:
                expected = means
            else:
                expected = [summed] if label in _SUMS else [summed, *means]
            if min(abs(figure - each) for each in expected) > _tolerance(row.cells[key], figure, is_rounded):
                return key, figure, min(expected[:2], key=lambda each: abs(figure - each))
        return None


def _statistic(label: str, ordered: Sequence[float]) -> list[float]:
    """By each of its usual definitions."""
    n = len(ordered)
    if label in ("count", "n"):
        return [n]
    if label.startswith(("min", "max")):
        return [ordered[0 if label.startswith("min") else -1]]
    if label == "median" or label.endswith("%"):
        place = (n - 1) * (0.5 if label == "median" else int(label[:-1]) / 100)
        low, high = ordered[math.floor(place)], ordered[math.ceil(place)]
        return [low + (high - low) * (place % 1)]
    mean = math.fsum(each / n for each in ordered)
    spread = math.hypot(*(each - mean for each in ordered))
    deviations = [spread / math.sqrt(max(1, n - 1)), spread / math.sqrt(n)]
    if label.startswith("var"):
        return [each * each for each in deviations]
    return [each / math.sqrt(n) for each in deviations] if label.endswith("err") else deviations


def _tolerance(cell: str, figure: float, is_rounded: bool) -> float:
    """Half of its last digit. A row that may as well be a sample must agree to two decimals."""
    decimals = re.search(r"[.,](\d*)\s*%?$", cell)
    half = 0.5 * 10.0 ** -(len(decimals[1]) if decimals else 0) / (100 if cell.endswith("%") else 1)
    return max(_CLOSE, half if is_rounded and (decimals or abs(figure) > 1) else 0) * 1.001
