"""What fails a build, and the exit code that each kind has."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Final, Literal

FindingKind = Literal[
    "regression",
    "slice",
    "crashes",
    "gone",
    "tests",
    "claim",
    "incomparable",
    "weakened",
    "no_results",
    "refused",
    "thin",
]

EXIT_CODES: Final[Mapping[FindingKind, int]] = {
    "regression": 3,
    "slice": 3,
    "crashes": 3,
    "gone": 3,
    "tests": 3,
    "claim": 3,
    "incomparable": 4,
    "weakened": 4,
    "no_results": 5,
    "refused": 6,
    "thin": 6,
}


@dataclass(frozen=True)
class Finding:
    kind: FindingKind
    message: str
    agent: str | None = None
    suite: str | None = None
    metric: str | None = None
    claim: str | None = None
    samples: list[str] = field(default_factory=list)
    """Those to blame, where no comparison lists them as broken."""

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.kind]


def exit_code_of(findings: Iterable[Finding]) -> int:
    return min((each.exit_code for each in findings), default=0)
