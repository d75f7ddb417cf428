"""How a metric is read: which way is better, where it ends, and what change is too small to matter."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Final

from glassmind_platform.builds.lock import Kind, Level, Suite
from glassmind_platform.builds.results import RECORDED, SuiteKey
from glassmind_platform.claims.claim import TOLERANCE_SHARE, Claim
from glassmind_platform.directions import AMOUNTS, TIMES, UNITS, Better, better_by_name, is_a_speed, words_of

_SLACK: Final[Mapping[Kind, float]] = {"rate": 0, "score": 0, "amount": 0.1, "time": 0.5}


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

    def is_unsure(self, baseline: Suite, metric: str) -> bool:
        """Higher was only guessed to be better, and nothing has said so since."""
        is_said = self.settings.get(metric, Setting()).better or (
            self.declared_better(baseline.key, metric) == "higher"
        )
        return baseline.metrics[metric].guessed and not is_said

    def of(self, baseline: Suite, metric: str) -> Scale:
        """A claim's direction counts once it is accepted, so that a new ceiling turns no fall into a gain."""
        level, setting = baseline.metrics[metric], self.settings.get(metric, Setting())
        sign = 1 if (setting.better or level.better) == "higher" else -1
        share, margin = _SLACK[level.kind], 0.0
        if setting.tolerance is not None:
            share, margin = 0.0, setting.tolerance
        elif level.kind == "time" and is_usage(baseline.format, level):
            share, margin = 1, 1000 if "ms" in words_of(metric) else 1  # What a busy runner alone can do.
        elif level.held == "as_a_whole" and (level.error is None or level.kind == "score"):
            share = max(share, TOLERANCE_SHARE)
        return Scale(sign, level.kind == "rate", share, margin)


def is_usage(format_name: str, level: Level) -> bool:
    """Tokens, cost and time that a harness notes by itself, and that differ in every run."""
    return level.kind in ("amount", "time") and format_name not in ("table", RECORDED)


def guess(
    metric: str, values: Collection[float], higher_is_better: bool | None
) -> tuple[Kind, Better | None]:
    """By its file's word, or else by its name and values. `accept` shows it, and the config overrules it."""
    words, better = set(words_of(metric)), better_by_name(metric)
    kind: Kind = "rate" if all(0 <= value <= 1 for value in values) else "score"
    if higher_is_better is not None:
        return kind, "higher" if higher_is_better else "lower"
    if is_a_speed(metric):
        return "time", better
    if better == "lower" and words & (TIMES | AMOUNTS):
        is_a_verdict = 1 in values and all(value in (0, 1) for value in values) and not words & UNITS
        if is_a_verdict or words & {"rate", "score"}:  # `latency_score` may be a time, or a mark for one.
            is_a_fault = better_by_name("_".join(words - TIMES - AMOUNTS)) == "lower"
            return kind, better if is_a_fault else None
        return "time" if words & TIMES else "amount", better
    return kind, better
