"""Which of a build's many tests raise an alarm, so that a build with no regression seldom fails.

Whole metrics get half of the budget, and slices the other half. Within each half:

1. A test that could not raise an alarm whatever the build did takes no share (Tarone).
2. Nor does one that leans towards better, for which the others pay by a fixed factor (conditional testing).
3. The rest go through the procedure of Benjamini and Hochberg. Where nothing regressed, its rate of false
   discoveries is the chance of any false alarm.
"""

from collections.abc import Iterable
from typing import Final

from glassmind_platform.builds.shuffling import Chances

FALSE_ALARMS: Final = 0.01
_HALF: Final = FALSE_ALARMS / 2
_LEANS_BETTER: Final = 0.8


def alarm_level(tests: Iterable[Chances]) -> float:
    """A test raises an alarm if its chance of a result so bad is at most this."""
    chances = sorted(test.worse for test in tests if takes_a_share(test))
    levels = (level_among(len(chances)) * rank for rank in range(1, len(chances) + 1))
    return max((level for level, chance in zip(levels, chances, strict=True) if chance <= level), default=-1)


def takes_a_share(test: Chances) -> bool:
    return test.least <= level_among(1) and test.worse <= _LEANS_BETTER


def level_among(count: int) -> float:
    """What one test must reach when no other of `count` raises an alarm."""
    return _HALF * _LEANS_BETTER / count
