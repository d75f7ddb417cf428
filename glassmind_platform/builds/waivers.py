"""Samples whose fall is known, and excused until a date."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from glassmind_platform.builds.lock import Suite
from glassmind_platform.claims.units import tag_fits


@dataclass(frozen=True)
class Waiver:
    agent: str | None
    suite: str
    metric: str | None
    samples: Sequence[str]
    where: Mapping[str, Any]
    reason: str
    expires: date
    """The last day on which it holds."""

    def is_about(self, suite: Suite, metric: str) -> bool:
        return (
            self.suite == suite.suite and self.agent in (None, suite.agent) and self.metric in (None, metric)
        )

    def covers(self, baseline: Suite, build: Suite) -> set[str]:
        """The baseline's tags go first, so that a sample cannot be moved into a waived slice."""
        named, covered = set(self.samples), set()
        for key in baseline.samples.keys() | build.samples.keys():
            sides = [each for each in (build.samples.get(key), baseline.samples.get(key)) if each]
            if self.where:
                tags = sides[0].tags | sides[-1].tags
                if all(name in tags and tag_fits(tags[name], wanted) for name, wanted in self.where.items()):
                    covered.add(key)
            elif key in named or sides[0].name in named:
                covered.add(key)
        return covered
