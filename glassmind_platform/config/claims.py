"""A `[[claim]]` block. Whatever passes here is a claim that evidence could adopt and could falsify."""

import re
from typing import Annotated, Self

from msgspec import UNSET
from pydantic import Field, field_validator, model_validator

from glassmind_platform.claims.claim import (
    DEFAULT_MIN_N,
    JUDGING_RULES,
    NEXT_CHECKPOINT,
    Claim,
    Direction,
    Errors,
    Quantile,
    Rule,
    default_errors,
    default_tolerance,
    ppm,
)
from glassmind_platform.config.values import Section, Text, Where, seconds_of
from glassmind_platform.receipts.assurance import Assurance
from glassmind_platform.receipts.canonical import canonical_json

_Number = Annotated[float, Field(ge=-1e15, le=1e15)]
_Count = Annotated[int, Field(ge=1, le=10**12)]


class ClaimBlock(Section):
    id: Text
    text: str | None = None
    agent: Text
    suite: Text
    metric: Text
    at_least: _Number | None = None
    at_most: _Number | None = None
    statistic: str = "mean"
    errors: Errors | None = None
    tolerance: Annotated[_Number, Field(ge=0)] | None = None
    rule: Rule | None = None
    horizon: str = "30d"
    min_n: _Count | None = None
    min_coverage: Annotated[float, Field(ge=0, le=1)] = 0.95
    alpha: Annotated[float, Field(ge=1e-12, lt=1)] = 0.05
    window: _Count = 200
    range: Annotated[list[_Number], Field(min_length=2, max_length=2)] = [0, 1]
    where: Where = {}
    min_assurance: Assurance | None = None

    @field_validator("horizon")
    @classmethod
    def _is_a_horizon(cls, horizon: str) -> str:
        if horizon != NEXT_CHECKPOINT and not seconds_of(horizon):
            raise ValueError(f'has passed before it begins. Write a longer time, or "{NEXT_CHECKPOINT}"')
        return horizon

    @field_validator("statistic")
    @classmethod
    def _is_a_statistic(cls, written: str) -> str:
        statistic = {"median": "p50"}.get(written.strip().lower(), written.strip().lower())
        if statistic != "mean" and not (
            re.fullmatch(r"p\d\d?(\.\d{1,4})?", statistic) and float(statistic[1:])
        ):
            raise ValueError('is not a statistic. Write "mean", or a percentile such as "p95"')
        return statistic

    @model_validator(mode="after")
    def _can_be_adopted_and_falsified(self) -> Self:
        if (self.at_least is None) == (self.at_most is None):
            found = "no threshold" if self.at_least is None else "two thresholds"
            raise ValueError(f"has {found}.\nWrite either at_least or at_most")
        if ppm(self.range[0]) >= ppm(self.range[1]):
            raise ValueError(
                f"has range = {self.range}.\nWrite the lowest value first, and then a higher one"
            )
        claim = self.to_claim()
        if claim.quantile and claim.threshold < 0.5:
            raise ValueError(
                f'has statistic = "{self.statistic}" with {claim.quantile.direction}, which only '
                f"{claim.threshold:.0%} of episodes need keep to.\nFor {1 - claim.threshold:.0%} of them, "
                f'write statistic = "p{100 - float(self.statistic[1:]):g}"'
            )
        _check_threshold(claim)
        if claim.min_n > claim.window and (claim.rule == "sequential" or "window" in self.model_fields_set):
            raise ValueError(
                f"has min_n = {claim.min_n}, which a window of {claim.window} episodes can never reach.\n"
                "Raise window or lower min_n"
            )
        return self

    def to_claim(self) -> Claim:
        threshold = self.at_most if self.at_least is None else self.at_least
        assert threshold is not None
        direction: Direction = "at_most" if self.at_least is None else "at_least"
        span, quantile = (self.range[0], self.range[1]), None
        text = f"{self.metric} is {direction.replace('_', ' ')} {threshold:g} on {self.suite}"
        if self.where:
            text += f" where {canonical_json(self.where).decode()}"
        if self.statistic != "mean":
            quantile, below = Quantile(self.statistic, direction, threshold), float(self.statistic[1:]) / 100
            threshold = round(below if direction == "at_most" else 1 - below, 9)
            direction, span, text = "at_least", (0, 1), f"{self.statistic} of {text}"
        return Claim(
            claim_id=self.id,
            claim_text=self.text or text,
            agent=self.agent,
            suite=self.suite,
            metric=self.metric,
            direction=direction,
            threshold=threshold,
            tolerance=default_tolerance(direction, threshold, span)
            if self.tolerance is None
            else self.tolerance,
            rule=self.rule,
            validity_horizon=self.horizon,
            horizon_seconds=None if self.horizon == NEXT_CHECKPOINT else seconds_of(self.horizon),
            min_n=self.min_n or min(DEFAULT_MIN_N, self.window),
            min_coverage=self.min_coverage,
            alpha=self.alpha,
            window=self.window if "window" in self.model_fields_set else max(self.window, self.min_n or 0),
            range=span,
            where=self.where,
            min_assurance=self.min_assurance,
            judging_rules=JUDGING_RULES,
            errors=self.errors or default_errors(self.metric, direction, span),
            quantile=quantile or UNSET,
        )


def _check_threshold(claim: Claim) -> None:
    lowest, highest = claim.range
    written = f"{claim.direction} = {claim.threshold:g}"
    if not lowest <= claim.threshold <= highest:
        remedy = "Set range to the lowest and highest value that the metric can take"
        if claim.range == (0, 1) and 1 < claim.threshold <= 100:
            remedy = f"Write {claim.direction} = {claim.threshold / 100:g}, or set range = [0, 100]"
        raise ValueError(
            f'has {written}, but "{claim.metric}" lies between {lowest:g} and {highest:g}.\n{remedy}'
        )
    if claim.tolerates(claim.worst):
        raise ValueError(
            f"could never be falsified: with {written} and tolerance = {claim.tolerance:g}, even "
            f"{claim.worst:g} would pass.\nTighten the threshold or the tolerance, or set the metric's range"
        )
