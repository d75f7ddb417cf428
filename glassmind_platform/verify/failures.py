"""How a proof fails: at one place, for one cause."""

from dataclasses import dataclass
from typing import Final

from glassmind_platform.errors import GlassmindError

RESTORE: Final = "Restore the lake from a backup, and find out who can write to it."
REBUILD: Final = "`glassmind rebuild` derives the table again. Find out who can write to the lake."


@dataclass(frozen=True)
class Failure:
    place: str
    """A table, a part of a bundle, or `keys` or `head`."""
    cause: str
    remedy: str


class ProofError(GlassmindError):
    exit_code = 7

    def __init__(self, place: str, cause: str, remedy: str = RESTORE) -> None:
        super().__init__(place, cause, remedy)  # As `args`, they survive the way back from a worker.
        self.failure = Failure(place, cause, remedy)

    def __str__(self) -> str:
        return f"{self.failure.place}: {self.failure.cause}.\n{self.failure.remedy}"
