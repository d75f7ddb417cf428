"""From the counts of the capability model to an answer: reuse, probe or abstain?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Final, Literal

from glassmind_platform.claims.measuring import wilson_interval
from glassmind_platform.extensions.learning.rules.options import COMPETENCE_FLOOR
from glassmind_platform.text import plural

FAILURE_SOURCES: Final = (
    *("perception", "role_binding", "dynamics", "goal_inference"),
    *("planning", "motor_binding", "authority"),
)
SHARES: Final = {
    "solved": ("solved_episodes", "judged_episodes"),
    "sound": ("sound_turns", "judged_turns"),
    "progress": ("progress_turns", "goal_judged_turns"),
}
"""Each with the counts that are its numerator and denominator."""
COUNTS: Final = (
    *("turns", "episodes"),
    *(count for pair in SHARES.values() for count in reversed(pair)),
    *(f"{source}_failures" for source in FAILURE_SOURCES),
    "unresolved_episodes",
)
_DECIDING: Final = {"solved": "episodes solved", "sound": "turns without a failure"}

Counts = Mapping[str, Any]


@dataclass(frozen=True)
class Share:
    count: int
    of: int
    value: float
    low: float
    high: float

    @classmethod
    def from_counts(cls, count: int, of: int) -> "Share | None":
        """None where nothing was judged: that is no evidence, and never a share of 0."""
        return cls(count, of, count / of, *wilson_interval(count / of, of)) if of else None

    def __str__(self) -> str:
        return f"{self.count:,} of {self.of:,} ({self.low:.0%} to {self.high:.0%})"


@dataclass(frozen=True)
class Advice:
    advice: Literal["reuse", "probe", "abstain"]
    reason: str


def shares_of(counts: Counts) -> dict[str, Share | None]:
    return {name: Share.from_counts(counts[k], counts[n]) for name, (k, n) in SHARES.items()}


def failures_of(counts: Counts) -> dict[str, Share]:
    """Each source's share of all turns, the commonest first. A share of 0 needs a turn that was judged."""
    shares = {
        source: Share.from_counts(counts[f"{source}_failures"], counts["turns"])
        for source in sorted(FAILURE_SOURCES, key=lambda source: -counts[f"{source}_failures"])
    }
    return {
        source: share for source, share in shares.items() if share and (share.count or counts["judged_turns"])
    }


def advise(
    shares: Mapping[str, Share | None], floor: float = COMPETENCE_FLOOR, unresolved: int = 0
) -> Advice:
    """Abstain if an interval lies under the floor, reuse if all clear it, and otherwise find out more.

    `unresolved` episodes lack a result that was due. They are no failures, but reuse must not rest on them.
    """
    known = {words: share for name, words in _DECIDING.items() if (share := shares[name])}
    if not known:
        return Advice("probe", "nothing here has been judged")
    for words, share in known.items():
        if share.high < floor:
            return Advice("abstain", f"the share of {words} is under {floor:.0%}")
    for words, share in known.items():
        if share.low < floor:
            return Advice("probe", f"the share of {words} may lie on either side of {floor:.0%}")
    solved = shares["solved"]
    if unresolved and (not solved or solved.count / (solved.of + unresolved) < floor):
        return Advice("probe", f"the result of {plural(unresolved, 'episode')} is missing")
    return Advice("reuse", f"{' and '.join(known)} are over {floor:.0%}")


def add_up(rows: Sequence[Counts]) -> dict[str, int]:
    return {name: sum(row[name] for row in rows) for name in COUNTS}


def sessions_since_change(newest_first: Sequence[Counts]) -> int:
    """How many of these sessions to pool: a long good past must not hide that the world has changed."""
    pooled = add_up(())
    for number, session in enumerate(newest_first):
        later, earlier = shares_of(pooled), shares_of(session)
        for name in _DECIDING:
            ours, theirs = later[name], earlier[name]
            if ours and theirs and (ours.high < theirs.low or theirs.high < ours.low):
                return number
        pooled = add_up([pooled, session])
    return len(newest_first)
