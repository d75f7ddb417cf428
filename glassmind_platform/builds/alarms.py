"""Which of a build's many tests raise an alarm, so that a build with no regression seldom fails.

Whole metrics get half of the budget, and slices the other half. Within each half:

1. A test that could not raise an alarm whatever the build did takes no share (Tarone).
2. Nor does one that leans towards better, for which the others pay by a fixed factor (conditional testing).
3. The rest go through the procedure of Benjamini and Hochberg. Where nothing regressed, its rate of false
   discoveries is the chance of any false alarm.
"""

from collections.abc import Iterable, Sequence
from typing import Final

from glassmind_platform.builds.shuffling import Chances

FALSE_ALARMS: Final = 0.01
_HALF: Final = FALSE_ALARMS / 2
_LEANS_BETTER: Final = 0.8
_NO_WORSE: Final = 0.5


def alarm_level(tests: Iterable[Chances], cut: float = _LEANS_BETTER) -> float:
    """A test raises an alarm if its chance of a result so bad is at most this."""
    chances = sorted(test.worse for test in tests if takes_a_share(test, cut))
    levels = (level_among(len(chances), cut) * rank for rank in range(1, len(chances) + 1))
    return max((level for level, chance in zip(levels, chances, strict=True) if chance <= level), default=-1)


def level_for_slices(tests: Sequence[Chances]) -> float:
    """Nine losses and no gain, 1 in 512, must raise an alarm wherever no other slice does worse.

    They do among two slices. Among more, only those that did worse take a share, at a higher price. The
    choice rests on how many samples moved and not on which way, so it costs no false alarms.
    """
    able = sum(test.least <= level_among(1) for test in tests)
    return alarm_level(tests, _LEANS_BETTER if able <= 2 else _NO_WORSE)


def takes_a_share(test: Chances, cut: float = _LEANS_BETTER) -> bool:
    return test.least <= level_among(1, cut) and test.worse <= cut


def level_among(count: int, cut: float = _LEANS_BETTER) -> float:
    """What one test must reach when no other of `count` raises an alarm."""
    return _HALF * cut / count
