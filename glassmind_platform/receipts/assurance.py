"""Who vouches for the order of a turn's events."""

from typing import Final, Literal, get_args

Assurance = Literal["imported", "self_reported", "countersigned", "enforced"]

ASSURANCES: Final[tuple[Assurance, ...]] = get_args(Assurance)
"""From weakest to strongest."""
