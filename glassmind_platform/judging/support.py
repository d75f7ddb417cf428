"""The second question: does a version's newest evidence still support the claim?

The burden is the agent's. What is found here refutes nothing, and makes the claim stale.
"""

import math
import statistics
from dataclasses import dataclass
from datetime import timedelta
from itertools import takewhile
from typing import Final

from glassmind_platform.audit import events as ev
from glassmind_platform.audit.state import ClaimRecord
from glassmind_platform.audit.timeline import Timeline
from glassmind_platform.claims.claim import Claim
from glassmind_platform.claims.measuring import Measurement, measure
from glassmind_platform.claims.sequential import BLOCK, STREAK
from glassmind_platform.claims.units import is_about_calls, sample_of
from glassmind_platform.judging.evidence import Episodes
from glassmind_platform.judging.readings import (
    Cutoff,
    Reading,
    falls_short,
    figure_of,
    is_surely_short,
    read_run,
    read_window,
    why_uncovered,
)

_FEWEST_BLOCKS: Final = 10
_STANDARD_ERRORS: Final = 3
_FEWEST_TO_FAIL: Final = 5


@dataclass(frozen=True)
class Doubt:
    cause: ev.StaleCause
    reason: str
    measurement: Measurement
    episode: str | None = None
    """The one that raised it. None for the newest evidence as a whole."""


def doubt_of(claim: Claim, reading: Reading, evidence: Episodes) -> Doubt | None:
    measured = reading.measurement
    if measured.size < claim.min_n:
        return None
    if reading.rule == "sequential" and _is_plainly_short(claim, reading):
        return Doubt("shortfall", figure_of(claim, reading), measured)
    if uncovered := why_uncovered(claim, measured):
        return Doubt("coverage", uncovered, measured)
    if reading.rule == "fixture" and falls_short(claim, measured) and _is_worse(claim, reading, evidence):
        return Doubt("partial", f"{reading.thin}, and in it {figure_of(claim, reading)}", measured)
    return None


def starved(record: ClaimRecord, timeline: Timeline, evidence: Episodes, patience: timedelta) -> Doubt | None:
    """A stream goes on, and has long stopped bringing anything that the claim is about.

    Scores may come late, and the mix of tasks moves with the hour, so those get `patience`.
    """
    claim, last, newest = record.terms, record.current, timeline.arrivals[-1]
    is_awaited = claim.where or (newest.settled.imported and not is_about_calls(claim))
    if is_awaited and newest.arrived_at - last.arrived_at < patience:
        return None

    def episodes_from(position: int) -> int:
        since = takewhile(lambda each: each.position >= position, reversed(timeline.arrivals))
        # An older log that comes late says nothing of what the stream brings now.
        timely = (each for each in since if each.position <= last.position or not each.is_older_than(last))
        return sum(each.size for each in timely if not each.is_history)

    without = episodes_from(last.position + 1)
    window = without >= claim.window and read_window(claim, timeline, last, evidence, Cutoff())
    if not window:
        return None
    usual_share = len(window.units) / max(1, episodes_from(window.since_position) - without)
    reason = f'none of the last {without:,} episodes gave it a "{claim.metric}"'
    return (
        Doubt("coverage", reason, Measurement(None, 0, without)) if without * usual_share >= STREAK else None
    )


def is_failing(claim: Claim, measured: Measurement, *, beyond_noise: bool = False) -> bool:
    """Whether evidence that stands alone speaks against the claim."""
    if measured.size >= claim.min_n:
        is_short = is_surely_short if beyond_noise else falls_short
        return is_short(claim, measured) or why_uncovered(claim, measured) is not None
    return measured.n >= _FEWEST_TO_FAIL and is_surely_short(claim, measured)


def _is_plainly_short(claim: Claim, window: Reading) -> bool:
    """For what the bet cannot see: values off its scale, outcomes that sum up many, and a small miss."""
    values = [unit.value for unit in window.units if unit.value is not None]
    if not falls_short(claim, window.measurement):
        return False
    if any(map(claim.is_off_the_scale, values)):
        return True
    if len(values) < window.measurement.n and is_surely_short(claim, window.measurement):
        return True
    means = [statistics.fmean(values[end - BLOCK : end]) for end in range(len(values), BLOCK - 1, -BLOCK)]
    if len(means) < _FEWEST_BLOCKS:
        return False
    margin = _STANDARD_ERRORS * statistics.stdev(means) / math.sqrt(len(means))
    return not claim.tolerates(statistics.fmean(means) + claim.sign * margin)


def _is_worse(claim: Claim, part: Reading, evidence: Episodes) -> bool:
    """A part of a run may hold just the hard samples, so it is compared with how those did before."""
    earlier = part.run and part.run.repeats and read_run(claim, part.run.repeats, evidence)
    samples = {sample_of(unit, "fixture") for unit in part.units}
    before = measure(
        [unit for unit in earlier.units if sample_of(unit, "fixture") in samples] if earlier else []
    )
    if before.value is None or part.measurement.value is None or not part.lacking:
        return True
    return claim.sign * (before.value - part.measurement.value) > claim.tolerance
