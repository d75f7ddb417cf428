"""The sequential rule: watching one version's episodes, in the order in which they come.

A bet on the means of blocks refutes the claim. While each block's expected mean, given the blocks before
it, is within the tolerance, the wealth E is a non-negative supermartingale. By Ville's inequality it then
reaches 1/alpha, ever, with probability at most alpha. Within a block, episodes may depend on each other
in any way.

The bet is slow where the burden should be the agent's, so two plain measures withdraw support: a streak
of failures, and a long mean beyond the tolerance.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import takewhile
from typing import Final

import msgspec

from glassmind_platform.claims.claim import Claim
from glassmind_platform.claims.measuring import Measurement, Unit, summarize
from glassmind_platform.claims.units import one_for_each_conversation, one_for_each_sample, stretch_of

BLOCK: Final = 10
STAKES: Final = (0.9, 0.45, 0.2, 0.08)
STREAK: Final = 40
STREAK_IN_A_CONVERSATION: Final = 5
LONG_RUN: Final = 1000
_MEMORY: Final = 2000
"""The long mean weighs each new unit by at least one part in this many, so a long healthy past fades."""


class Watch(msgspec.Struct, omit_defaults=True):
    blocks: int = 0
    accounts: tuple[float, ...] = (0.5,) * len(STAKES)
    """What each stake has made of its share."""
    block: tuple[float, ...] = ()
    """The scaled values of the block that is not full yet."""
    streak: int = 0
    count: int = 0
    mean: float = 0
    slump: int = 0
    slump_mean: float = 0
    """Of the latest units: the stretch that falls furthest short of the limit in all."""

    @property
    def e_value(self) -> float:
        return sum(self.accounts) / len(STAKES) + _reserve(self.blocks)


@dataclass(frozen=True)
class Alarm:
    episode: str | None
    """The one that set it off. None for a run as a whole."""
    measurement: Measurement
    reason: str


@dataclass(frozen=True)
class Followed:
    watch: Watch
    refuted: Alarm | None
    doubted: Alarm | None


def follow(claim: Claim, watch: Watch, episodes: Sequence[Unit]) -> Followed:
    """Take new episodes, up to the one that refutes the claim. Those without a value are passed over."""
    watch, doubted = msgspec.structs.replace(watch), None
    lengths, episodes = _lengths(episodes), one_for_each_conversation(episodes)
    units = {unit.episode: unit.value for unit in one_for_each_sample(episodes, "sequential")}
    longest, place = longest_streak(claim), cache(claim.scaled)
    tolerates, m = cache(claim.tolerates), claim.scaled(claim.limit)
    for episode in episodes:
        if episode.value is not None:
            watch.streak = 0 if tolerates(episode.value) else watch.streak + lengths.get(episode.episode, 1)
        if (value := units.get(episode.episode)) is not None:
            _count(claim, watch, value)
            if _bet(watch, place(value), m, claim.alpha):
                slump = _measured(claim, watch.slump_mean, watch.slump)
                return Followed(watch, Alarm(episode.episode, slump, _why_refuted(claim, slump)), doubted)
            is_off_the_scale = not tolerates(value) and claim.is_off_the_scale(value)
            is_telling = watch.count >= (claim.window if is_off_the_scale else LONG_RUN)
            if not doubted and is_telling and not claim.tolerates(watch.mean):
                reason = f"{claim.measure} averages {watch.mean:.6g} in the long run, {beyond(claim)}"
                doubted = Alarm(
                    episode.episode, _measured(claim, watch.mean, min(watch.count, _MEMORY)), reason
                )
        if not doubted and watch.streak >= longest and episode.value is not None:
            slump = _measured(claim, watch.slump_mean if watch.slump else episode.value, watch.slump or 1)
            doubted = Alarm(episode.episode, slump, f"{watch.streak} episodes in a row were {beyond(claim)}")
    return Followed(watch, None, doubted)


def longest_streak(claim: Claim) -> int:
    """Below a half, failures are ordinary, so the streak grows until it is as unlikely as at a half."""
    share = min(0.5, claim.scaled(claim.threshold))
    return math.ceil(STREAK * math.log(0.5) / math.log1p(-share)) if share else STREAK


def streak_at_the_end(claim: Claim, units: Sequence[Unit]) -> int:
    values = (unit.value for unit in reversed(units) if unit.value is not None)
    return sum(1 for _ in takewhile(lambda value: not claim.tolerates(value), values))


def beyond(claim: Claim) -> str:
    return f"{'below' if claim.direction == 'at_least' else 'above'} {claim.limit:g}"


def _lengths(episodes: Sequence[Unit]) -> dict[str, int]:
    """What each conversation adds to a streak, by its last trace. In an outage, people keep trying."""
    turns, sizes, last = Counter[str](), Counter[tuple[str, int]](), {}
    for episode in episodes:
        if stretch := stretch_of(episode, turns):
            sizes[stretch] += 1
            last[stretch] = episode.episode
    return {last[stretch]: min(count, STREAK_IN_A_CONVERSATION) for stretch, count in sizes.items()}


def _count(claim: Claim, watch: Watch, value: float) -> None:
    watch.count += 1
    watch.mean = _mean_with(watch.mean, value, min(watch.count, _MEMORY))
    watch.slump += 1
    watch.slump_mean = _mean_with(watch.slump_mean, value, watch.slump)
    if claim.tolerates(watch.slump_mean):
        watch.slump, watch.slump_mean = 0, 0


def _bet(watch: Watch, x: float, m: float, alpha: float) -> bool:
    """`x` against the limit `m`, both scaled. Says whether the claim is refuted.

    The rest of the block is taken at its best, so it need not be awaited.
    """
    if m == 1:
        return x < 1
    watch.block += (x,)
    is_full = len(watch.block) == BLOCK
    if x >= m and not is_full:
        return False
    payoff = (m - (sum(watch.block) + BLOCK - len(watch.block)) / BLOCK) / (1 - m)
    released = _reserve(watch.blocks) - _reserve(watch.blocks + 1)
    pairs = zip(watch.accounts, STAKES, strict=True)
    accounts = tuple(min((held + released) * (1 + stake * payoff), 1e100) for held, stake in pairs)
    is_refuted = x < m and Watch(watch.blocks + 1, accounts).e_value >= 1 / alpha
    if is_full or is_refuted:
        watch.blocks, watch.accounts, watch.block = watch.blocks + 1, accounts, ()
    return is_refuted


def _reserve(blocks: int) -> float:
    """Wealth held back, so that a late regression still meets a bettor with something to stake."""
    return 0.5 * 100 / (100 + blocks)


def _mean_with(mean: float, value: float, count: int) -> float:
    return mean + (value / count - mean / count)


def _measured(claim: Claim, mean: float, n: int) -> Measurement:
    return summarize([round(mean, 12)], [n], 0, claim.range)


def _why_refuted(claim: Claim, slump: Measurement) -> str:
    if claim.scaled(claim.limit) == 1:
        return (
            f"{claim.measure} is {slump.value:.6g} in an episode, and the claim allows only {claim.limit:g}"
        )
    return (
        f"{claim.measure} is {slump.value:.6g} over the last {slump.n:,} episodes, and has run "
        f"{beyond(claim)} more than chance explains (alpha = {claim.alpha:g})"
    )
