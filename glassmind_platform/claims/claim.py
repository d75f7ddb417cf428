"""A declared claim, and how values compare with it. Comparisons are in whole parts per million."""

import re
from typing import Any, Final, Literal

import msgspec
from msgspec import UNSET, UnsetType

from glassmind_platform.receipts.assurance import Assurance
from glassmind_platform.receipts.canonical import canonical_json
from glassmind_platform.receipts.receipt import PPM

Rule = Literal["fixture", "sequential"]
Direction = Literal["at_least", "at_most"]
Errors = Literal["failure", "missing"]

JUDGING_RULES: Final = "judging-v2"
NEXT_CHECKPOINT: Final = "next-checkpoint"
DEFAULT_MIN_N: Final = 20
TOLERANCE_SHARE: Final = 0.05
_AN_AMOUNT = re.compile(
    r"(^|[^a-z])(costs?|price|spend|usd|eur|dollars|latency|duration|time|seconds|secs?|ms|s|tokens|steps)"
    r"($|[^a-z])"
)


def ppm(value: float) -> int:
    return round(max(-1e300, min(value, 1e300)) * PPM)


def default_tolerance(direction: Direction, threshold: float, span: tuple[float, float]) -> float:
    """A twentieth of the range, or half the way to the best value if that is less."""
    best = span[1] if direction == "at_least" else span[0]
    return round(min(TOLERANCE_SHARE * (span[1] - span[0]), abs(best - threshold) / 2), 9)


def default_errors(metric: str, direction: Direction, span: tuple[float, float]) -> Errors:
    """A crash is a failure. Only a ceiling on an amount, such as a cost, has no value to give it."""
    is_amount = span != (0, 1) or _AN_AMOUNT.search(metric.lower())
    is_rate = re.search(r"rate|share|percent|pct", metric.lower())
    return "missing" if direction == "at_most" and is_amount and not is_rate else "failure"


class Quantile(msgspec.Struct, frozen=True):
    """What each episode is held to. The claim is then about the share of episodes that keep to it."""

    statistic: str
    direction: Direction
    bound: float

    def is_kept_by(self, value: float) -> bool:
        return value >= self.bound if self.direction == "at_least" else value <= self.bound

    def __str__(self) -> str:
        return f"{self.direction.replace('_', ' ')} {self.bound:g}"


class Claim(msgspec.Struct, frozen=True, kw_only=True):
    """A declaration with every default filled in. A signed statement holds all of it."""

    claim_id: str
    claim_text: str
    agent: str
    suite: str
    metric: str
    direction: Direction
    threshold: float
    tolerance: float
    rule: Rule | None
    """None leaves it to the evidence: `fixture` for a harness's results, `sequential` for the rest."""
    validity_horizon: str
    horizon_seconds: float | None
    """None for a claim that lasts until the next checkpoint."""
    min_n: int
    min_coverage: float
    alpha: float
    window: int
    range: tuple[float, float]
    where: dict[str, Any]
    min_assurance: Assurance | None
    judging_rules: str | UnsetType = UNSET
    """Unset in what was signed under format version 1, which `verify` measures as it was then."""
    errors: Errors | UnsetType = UNSET
    quantile: Quantile | UnsetType = UNSET

    @property
    def subject(self) -> bytes:
        """What it is about. History belongs to this, and not to the id."""
        choices = {
            name: sorted({canonical_json(each).decode() for each in as_choices(wanted)})
            for name, wanted in self.where.items()
        }
        return canonical_json([self.agent, self.suite, self.metric, choices])

    @property
    def best(self) -> float:
        return self.range[1] if self.direction == "at_least" else self.range[0]

    @property
    def worst(self) -> float:
        return self.range[0] if self.direction == "at_least" else self.range[1]

    @property
    def sign(self) -> int:
        return 1 if self.direction == "at_least" else -1

    @property
    def limit_ppm(self) -> int:
        """The worst value that is still within the tolerance."""
        return ppm(self.threshold) - self.sign * ppm(self.tolerance)

    @property
    def limit(self) -> float:
        return self.limit_ppm / PPM

    def is_met_by(self, value: float) -> bool:
        return self.sign * (ppm(value) - ppm(self.threshold)) >= 0

    def tolerates(self, value: float) -> bool:
        return self.sign * (ppm(value) - self.limit_ppm) >= 0

    def is_too_good_to_be_true(self, value: float) -> bool:
        """Beyond the good end of the range, as a percentage is for a rate."""
        return self.sign * (ppm(value) - ppm(self.best)) > 0

    def is_off_the_scale(self, value: float) -> bool:
        return self.sign * (ppm(value) - ppm(self.worst)) < 0

    def scaled(self, value: float) -> float:
        """The value's place in the range: 0 at the worst end, 1 at the best."""
        return min(1.0, max(0.0, (ppm(value) - ppm(self.worst)) / (ppm(self.best) - ppm(self.worst))))

    def asserts_the_same_as(self, other: "Claim") -> bool:
        fields = ("subject", "direction", "threshold", "range", "quantile")
        same_errors = not (self.errors and other.errors) or self.errors == other.errors
        return same_errors and all(getattr(self, name) == getattr(other, name) for name in fields)

    def asks_less_than(self, other: "Claim") -> bool:
        """Whether an agent could meet this threshold and miss the other's."""
        mine, theirs = self.quantile, other.quantile
        if self.direction != other.direction or bool(mine) != bool(theirs):
            return True
        if mine and theirs and (mine.direction != theirs.direction or not theirs.is_kept_by(mine.bound)):
            return True
        return not other.is_met_by(self.threshold)

    @property
    def measure(self) -> str:
        """What is averaged."""
        return f"the share with {self.metric} {self.quantile}" if self.quantile else self.metric

    def describe_threshold(self) -> str:
        if self.quantile:
            return f"{self.quantile.statistic} of {self.metric} {self.quantile}"
        return f"{self.metric} {self.direction.replace('_', ' ')} {self.threshold:g}"


def as_choices(tag: Any) -> list[Any]:
    return tag if isinstance(tag, list) else [tag]
