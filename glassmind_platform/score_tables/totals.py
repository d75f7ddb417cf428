"""Rows of totals among a table's data. They are left out only if they add up: a test may be named so."""

import bisect
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import astuple
from itertools import takewhile

from glassmind_platform.reading.limits import RefusedFileError
from glassmind_platform.score_tables import cells
from glassmind_platform.score_tables.columns import LABEL_COLUMNS, PROFILE_COLUMNS, is_bookkeeping
from glassmind_platform.score_tables.sheet import Row, Sheet

_MEANS = ("average", "averages", "avg", "mean", "means")
_SUMS = ("sum",)
_EITHER = ("total", "totals", "subtotal", "grand total", "overall")
_SUMMARIES = frozenset((*_MEANS, *_SUMS, *_EITHER))
_STATISTICS = re.compile(
    r"median|min(imum)?|max(imum)?|count|n|sd|std\.?( ?(dev|err))?|var(iance)?|[257][05]%"
)
_MOST_ALIKE = 50
"""More rows of one name in one run are a category, and no subtotals."""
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
        # A suite or a score that is named so heads rows that have every other cell too.
        self.named = {
            index: label
            for index, label in enumerate(self.labels)
            if label in _SUMMARIES and not self._names_a_group(self.rows[index], label)
        }
        uses = Counter(map(self._kind, self.named))
        self.named = {
            index: label for index, label in self.named.items() if uses[self._kind(index)] <= _MOST_ALIKE
        }
        self._groups: dict[tuple[str, ...], dict[tuple[str | None, ...], list[int]]] = {}
        self._marks: dict[str, set[str]] = {}

    @property
    def _run_columns(self) -> tuple[str, ...]:
        layout = self.layout
        return layout.agent, layout.model, layout.suite, layout.run, layout.metric, *PROFILE_COLUMNS

    def _kind(self, index: int) -> tuple[str | None, ...]:
        return self.labels[index], *map(self.rows[index].cells.get, self._run_columns)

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
        row, label = self.rows[index], self.labels[index]
        figures = {key: number for key in row.cells if (number := self._figure(row, key)) is not None}
        described = {
            key: cell
            for key, cell in row.cells.items()
            if key not in figures and not cells.is_missing(cell) and cell.lower().strip(" .:*") != label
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
                fits = [not self._wrong_figure(row, label, figures, each, True) for each in (peers, everyone)]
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
        has_gaps = not usual <= row.cells.keys()
        block = [peer for peer in peers if start <= peer < index] if len(self.named) > 1 else []
        is_in_place = has_gaps or index > peers[-1] or (index < peers[0] and len(peers) > 1)
        if not figures:
            is_empty = has_gaps or any(cell.startswith("#") for cell in row.cells.values())
            return {index, *beside} if is_empty else set()
        is_odd = has_gaps or (not described and self._stands_out(row, figures, peers))
        wrong = [self._wrong_figure(row, label, figures, group, is_odd) for group in (peers, block) if group]
        if None in wrong and (is_in_place or is_odd or not is_plain):
            if is_plain and not has_gaps:
                notice(
                    f"line {row.line} is left out as the {label} of the others"
                    f"{', with the statistics beside it' * bool(beside)}; rename it if it is a sample"
                )
            return {index, *beside}
        if is_odd and wrong[0]:
            key, stated, counted = wrong[0]
            raise RefusedFileError(
                f"this row gives the {label} of {key[:40]!r} as {stated:.10g}, but the rows come to "
                f"{counted:.10g}; correct or delete it, or rename it if it is a sample",
                row.line,
            )
        if is_in_place:
            notice(
                f"line {row.line} is read as a sample named {label!r}, since it does not sum up the others"
            )
        return set()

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

    def _figure(self, row: Row, key: str) -> float | None:
        is_described = key in astuple(self.layout) or key in PROFILE_COLUMNS or key in LABEL_COLUMNS
        if key not in row.cells or (key != self.layout.n and (is_described or is_bookkeeping(key))):
            return None
        if key not in self._marks:
            self._marks[key] = cells.decimal_marks(self.sheet.values[key])
        with suppress(cells.UnreadableCellError):
            return cells.read_score(row.cells[key], self._marks[key])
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
        if all(re.search(r"\d", name) for name in names) or (
            first(row)[0].isupper() and all(map(str.islower, names))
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
