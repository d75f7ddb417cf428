"""How a metric is read: which way is better, where it ends, and what change is too small to matter."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Final, Literal

from glassmind_platform.builds.lock import Kind, Level, Suite
from glassmind_platform.builds.results import RECORDED, SuiteKey
from glassmind_platform.claims.claim import TOLERANCE_SHARE, Claim
from glassmind_platform.claims.drafting import is_lower_better

Better = Literal["higher", "lower"]

_SLACK: Final[Mapping[Kind, float]] = {"rate": 0, "score": 0, "amount": 0.1, "time": 0.5}
_TIMES: Final = {"latency", "duration", "time", "seconds", "secs", "sec", "ms", "elapsed", "runtime"}
_AMOUNTS: Final = {"cost", "costs", "price", "spend", "usd", "eur", "dollars", "token", "tokens"}
_UNITS: Final = {"seconds", "ms", "usd", "tokens"}
_MERITS: Final = {"acc", "accuracy", "correct", "pass", "passed", "success", "free", "no", "non", "without"}
_FAULTS: Final = {"failed", "fail", "crashed", "wrong", "incorrect", "toxic", "unsafe", "hallucinated"}


@dataclass(frozen=True)
class Setting:
    """A `[metric.NAME]` block."""

    better: Better | None = None
    tolerance: float | None = None
    gate: bool = True


@dataclass(frozen=True)
class Scale:
    sign: int
    is_rate: bool
    share: float
    """Of a value, by which it may worsen."""
    margin: float
    """By which it may worsen on top of that."""

    @property
    def worst(self) -> float | None:
        return float(self.sign < 0) if self.is_rate else None

    def slack(self, value: float) -> float:
        return self.share * abs(value) + self.margin


@dataclass(frozen=True)
class Scales:
    """What the config says about metrics."""

    settings: Mapping[str, Setting] = field(default_factory=dict)
    claims: Sequence[Claim] = ()

    def is_gated(self, metric: str) -> bool:
        return self.settings.get(metric, Setting()).gate

    def declared_better(self, key: SuiteKey, metric: str) -> Better | None:
        """Claims on both sides of a metric, as for a length, say nothing."""
        claims = (each for each in self.claims if (each.agent, each.suite, each.metric) == (*key, metric))
        directions = {(each.quantile or each).direction for each in claims}
        claimed: Better = "higher" if "at_least" in directions else "lower"
        return self.settings.get(metric, Setting()).better or (claimed if len(directions) == 1 else None)

    def of(self, baseline: Suite, metric: str) -> Scale:
        """A claim's direction counts once it is accepted, so that a new ceiling turns no fall into a gain."""
        level, setting = baseline.metrics[metric], self.settings.get(metric, Setting())
        sign = 1 if (setting.better or level.better) == "higher" else -1
        share, margin = _SLACK[level.kind], 0.0
        if setting.tolerance is not None:
            share, margin = 0.0, setting.tolerance
        elif level.kind == "time" and is_usage(baseline.format, level):
            share, margin = 1, 1000 if "ms" in _words(metric) else 1  # What a busy runner alone can do.
        elif level.held == "as_a_whole" and (level.error is None or level.kind == "score"):
            share = max(share, TOLERANCE_SHARE)
        return Scale(sign, level.kind == "rate", share, margin)


def is_usage(format_name: str, level: Level) -> bool:
    """Tokens, cost and time that a harness notes by itself, and that differ in every run."""
    return level.kind in ("amount", "time") and format_name not in ("table", RECORDED)


def guess(metric: str, values: Collection[float], higher_is_better: bool | None) -> tuple[Kind, Better]:
    """By its file's word, or else by its name and values. `accept` shows it, and the config overrules it."""
    words = _words(metric)
    kind: Kind = "rate" if all(0 <= value <= 1 for value in values) else "score"
    if higher_is_better is not None:
        return kind, "higher" if higher_is_better else "lower"
    is_a_verdict = 1 in values and all(value in (0, 1) for value in values) and not words & _UNITS
    if words & (_TIMES | _AMOUNTS) and not (words & {*_MERITS, "rate", "score"} or is_a_verdict):
        is_a_speed = re.search(r"(per.|/)s(ec|econd)?$", metric.lower())
        return "time" if words & _TIMES or is_a_speed else "amount", "higher" if is_a_speed else "lower"
    is_a_fault = (is_lower_better(metric) or words & _FAULTS) and not words & _MERITS
    return kind, "lower" if is_a_fault else "higher"


def _words(metric: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", metric)}
