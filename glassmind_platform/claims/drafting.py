"""From a measurement to a claim that it meets, with room for sampling noise."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context
from typing import Any, Final

from glassmind_platform.claims.claim import DEFAULT_MIN_N
from glassmind_platform.claims.measuring import Measurement, wilson_interval
from glassmind_platform.directions import better_by_name

# Two runs differ by noise of √2 standard errors, and three of those trip about 1 comparison in 700.
_MARGIN_IN_STANDARD_ERRORS: Final = 3 * math.sqrt(2)
NOT_A_RATE: Final = "it is not a rate, so it needs a range and a direction that only you know"


@dataclass(frozen=True)
class Draft:
    settings: dict[str, Any]
    basis: str

    def toml(self) -> str:
        lines = [f"{key} = {_toml(value)}" for key, value in self.settings.items()]
        return "\n".join([f"# {self.basis}", "[[claim]]", *lines, ""])


def draft_claim(
    names: dict[str, str], measured: Measurement, *, is_fixture: bool, at_most: bool | None = None
) -> Draft | str:
    """`names` holds id, agent, suite and metric. Returns the reason where no honest claim can be drafted."""
    value, n = measured.value, measured.n
    if value is None or measured.coverage is None or measured.coverage < 0.95:
        return f"only {n} of {measured.size} units have a value"
    if not 0 <= value <= 1 or measured.low is None or measured.high is None or measured.high > 1:
        return NOT_A_RATE
    if n < (2 if is_fixture else DEFAULT_MIN_N):
        return f"n = {n} is too few"
    at_most = is_lower_better(names["metric"]) if at_most is None else at_most
    goodness = 1 - value if at_most else value
    threshold = math.floor(round(100 * wilson_interval(goodness, n)[0], 6)) / 100
    # Wilson's interval stands in for the standard error, which is 0 at a perfect score.
    standard_error = (
        (goodness - wilson_interval(goodness, n)[0]) / 1.96
        if goodness == 1
        else math.sqrt(goodness * (1 - goodness) / n)
    )
    limit = math.floor(round(100 * (goodness - _MARGIN_IN_STANDARD_ERRORS * standard_error), 6)) / 100
    if limit <= 0:
        return f"with n = {n}, noise alone could take it to {int(at_most)}; add samples, or write it by hand"
    settings: dict[str, Any] = dict(names)
    settings["at_most" if at_most else "at_least"] = round(1 - threshold if at_most else threshold, 2)
    settings["tolerance"] = round(max(threshold - limit, 0.01 * (threshold > 0.01)), 2)
    if n < DEFAULT_MIN_N:
        settings["min_n"] = n
    floor = threshold - settings["tolerance"]
    falls = f"above {1 - floor:.2f}" if at_most else f"below {floor:.2f}"
    return Draft(
        settings,
        f"Measured {value:.3f} with n = {n}. Falsified {falls}; tighten that if runs are deterministic.",
    )


def draft_ceiling(names: dict[str, str], values: Sequence[float]) -> Draft | str:
    """For an amount that has no worst value, such as a trace's latency."""
    if len(values) < DEFAULT_MIN_N:
        return f"n = {len(values)} is too few"
    p95, p99 = (sorted(values)[math.ceil(share * len(values)) - 1] for share in (0.95, 0.99))
    bound = float(Context(prec=2, rounding=ROUND_CEILING).create_decimal(f"{max(1.5 * p95, p99):.9g}"))
    return Draft(
        {**names, "statistic": "p95", "at_most": int(bound) if bound.is_integer() else bound},
        f"Measured a 95th percentile of {p95:.3g} with n = {len(values)}. The bound leaves room above that.",
    )


def is_lower_better(metric: str, stated: Mapping[str, Any] | None = None) -> bool:
    """As a session's `higher_is_better` has it, where a filter may follow a comma, or else by the name."""
    word = (stated or {}).get(metric, (stated or {}).get(metric.partition(",")[0]))
    if isinstance(word, bool):
        return not word
    return better_by_name(metric) == "lower"


def _toml(value: Any) -> str:
    """JSON's escapes are TOML's too, except that TOML also forbids the bare DEL."""
    text = json.dumps(value, ensure_ascii=False)
    return re.sub("[\x7f-\x9f]", lambda match: f"\\u{ord(match[0]):04x}", text)
