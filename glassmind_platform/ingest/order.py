"""Natural file-name order, which breaks ties between evidence of the same date."""

import re

_DIGITS = re.compile(r"([0-9]{1,100})")


def natural_order(name: str) -> tuple[list[int | str], str]:
    """Sorts step9 before step10. `verify` recomputes logged orders with it, and natsort's differs."""
    pieces = _DIGITS.split(name.casefold())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], name
