"""The rows of totals that a spreadsheet has below its data. A test or a suite may have such a name too."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress

from glassmind_platform.score_tables import cells

Cells = Mapping[str, str]

_TOTALS = ("total", "totals", "sum", "average", "mean", "overall")


def count_totals(rows: Sequence[Cells]) -> int:
    """How many of the last rows sum up the others."""
    end = len(rows)
    while end and _is_total(rows[end - 1], rows[: end - 1]):
        end -= 1
    return len(rows) - end


def _label(row: Cells) -> str:
    return next((cell for cell in row.values() if cell != "null"), "").lower().rstrip(":")


def _is_total(row: Cells, above: Sequence[Cells]) -> bool:
    label = _label(row)
    if label not in _TOTALS or any(map(cells.is_verdict, row.values())):
        return False
    if any(_label(other) == label for other in above):
        return False
    numbers = {key: number for key, cell in row.items() if (number := _number(cell)) is not None}
    # Means may be rounded or weighted, so only a row that could be a plain pass or fail is added up.
    if not numbers or not {0, 1}.issuperset(numbers.values()):
        return True
    data = [other for other in above if _label(other) not in _TOTALS]
    return all(_adds_up(number, [other.get(key, "") for other in data]) for key, number in numbers.items())


def _adds_up(total: float, column: list[str]) -> bool:
    numbers = [number for cell in column if (number := _number(cell)) is not None]
    whole = math.fsum(numbers)
    return bool(numbers) and any(abs(total - each) <= 0.005 for each in (whole, whole / len(numbers)))


def _number(cell: str) -> float | None:
    with suppress(cells.UnreadableCellError):
        return cells.read_score(cell, ["."])
    return None
