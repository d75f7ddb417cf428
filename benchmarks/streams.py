"""Seeded lives of simulated agents, judged by the product's own rules with the episodes held in memory."""

import random
import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from itertools import islice, repeat
from typing import Any

from glassmind_platform.audit import events as ev
from glassmind_platform.audit.state import State
from glassmind_platform.claims.claim import Claim
from glassmind_platform.claims.measuring import Unit
from glassmind_platform.claims.units import units_for
from glassmind_platform.config.claims import ClaimBlock
from glassmind_platform.judging import declarations, review, settling, snapshots
from glassmind_platform.judging.evidence import SessionFacts, Span, measure_run
from glassmind_platform.receipts.canonical import canonical_json, digest, load_canonical
from glassmind_platform.receipts.signing import SigningKey

LIFE = 5000
DELIVERY = 100
KEY = SigningKey.from_text("11" * 32)
Outcomes = Callable[[random.Random], Iterator[float]]


class Life:
    """One agent's audit log. It stands in for the lake. Settling, judging and signing are the product's."""

    def __init__(self, **settings: Any) -> None:
        self.state, self.now = State(), datetime(2030, 1, 1, tzinfo=UTC)
        self._rows: dict[str, tuple[dict[str, Any], list[dict[str, Any]]]] = {}
        self._units: dict[tuple[bytes, str], Mapping[str, Unit]] = {}
        self._log([ev.LakeCreated("simulation", ev.FORMAT_VERSION)])
        self.declare(**settings)

    def declare(self, **settings: Any) -> None:
        named = {"id": "c", "agent": "a", "suite": "s", "metric": "m", "at_least": 0.9}
        self.claim = ClaimBlock(**named | settings).to_claim()
        self._log(declarations.use_config(self.state, ev.ConfigUsed(claims=(self.claim,))))

    def deliver(
        self,
        values: Iterable[float | None],
        *,
        names: Iterable[str] | None = None,
        tags: Iterable[str | None] | None = None,
        profile: str = "v1",
        hours_early: float = 0,
        lost: int = 0,
        imported: bool = False,
    ) -> None:
        """One closed session, and a run. None is an episode without a score."""
        self.now += timedelta(minutes=1)
        name, at = f"s{len(self._rows)}", self.now - timedelta(hours=hours_early)
        ids = names or (f"{name}-{number}" for number in range(10**9))
        episodes = [
            {"episode": episode, "status": "scored", "whole": True, "units": 1, "assurance": "self_reported"}
            | {"scores": [{"metric": "m", "value": value}], "tags": tag, "ended_at": at}
            for value, episode, tag in zip(values, ids, tags or repeat(None), strict=False)
        ]
        session = {"agent": "a", "session": name, "suite": "s", "state": "gapped" if lost else "whole"}
        session |= {
            "opened": True,
            "closed": True,
            "gapped": False,
            "imported": imported,
            "lost_receipts": lost,
        }
        session |= {"profile_sha256": profile, "eval_digest": "e", "verifier_sha256": None}
        self._rows[name] = (session | {"started_at": at, "ended_at": at}, episodes)
        admitted = (ev.AdmittedSession("a", name, len(episodes), True),)
        roots = {"merkle_root": "", "delivery_sha256": ""}
        self._log(
            [ev.EvidenceAdmitted(batch=len(self._rows), arrived_at=self.now, sessions=admitted, **roots)]
        )
        settled = settling.settle(self.state, ("a", name), self, self.now)
        self._log(review.review(self.state, filter(None, [settled]), self, self.now, KEY))

    def snapshot(self) -> None:
        self._log(review.review(self.state, [], self, self.now, KEY))
        self._log(snapshots.snapshot(self.state, "a", self, self.now, KEY))

    @property
    def record(self) -> Any:
        return self.state.agent("a").records.get(self.claim.claim_id)

    @property
    def standing(self) -> str:
        return self.record.state if self.record else "unsupported"

    def session(self, _: str, session: str) -> Mapping[str, Any]:
        return self._rows[session][0]

    def episodes(self, _: str, session: str) -> Sequence[Mapping[str, Any]]:
        return self._rows[session][1]

    def spans(self, *_: str) -> Mapping[str, Span]:
        return {}

    def facts(self, _: str, session: str) -> SessionFacts:
        row, episodes = self._rows[session]
        return SessionFacts(
            row["profile_sha256"], None, not row["imported"], row["lost_receipts"], False, len(episodes)
        )

    def units(self, claim: Claim, session: str) -> Mapping[str, Unit]:
        if (key := (claim.metric.encode(), session)) not in self._units:
            row, episodes = self._rows[session]
            self._units[key] = {
                each.episode: each for each in units_for(claim, episodes, None, not row["imported"])
            }
        return self._units[key]

    def run(self, claim: Claim, measured: Sequence[Any]) -> Any:
        return measure_run(claim, measured, self)

    def digest(self, _: str, measured: Sequence[Any]) -> str:
        return digest([each.session for each in measured])

    def slices(self, tags: str | None) -> Sequence[str]:
        return [canonical_json(load_canonical(tags)).decode()] if tags else []

    def _log(self, events: Iterable[ev.AnyEvent]) -> None:
        for event in events:
            self.state.apply(ev.Entry(self.state.size, self.now, event))


def independent(rate: float) -> Outcomes:
    return lambda luck: iter(lambda: float(luck.random() < rate), None)


def in_bursts(rate: float, mean_length: float) -> Outcomes:
    def outcomes(luck: random.Random) -> Iterator[float]:
        starts, is_failing = (1 - rate) / rate / mean_length, False
        while True:
            is_failing = luck.random() < (1 - 1 / mean_length if is_failing else starts)
            yield float(not is_failing)

    return outcomes


def repeated(rate: float, times: int) -> Outcomes:
    return lambda luck: (value for value in independent(rate)(luck) for _ in range(times))


def signed(luck: random.Random, kinds: int = 0) -> Life:
    """A claim of at least 0.90, adopted on 190 of 200."""
    life = Life()
    life.deliver(luck.sample([1.0] * 190 + [0.0] * 10, 200), tags=_kinds(luck, kinds))
    return life


def live_through(
    life: Life, outcomes: Iterator[float], count: int, *, until: Sequence[str], at_a_time: int = DELIVERY
) -> int | None:
    """How many episodes it took to reach one of these states, or None."""
    for done in range(0, count, at_a_time):
        life.deliver(islice(outcomes, at_a_time))
        if life.standing in until:
            ends = [*life.record.changes * ("stale" in until), *filter(None, [life.record.falsified])]
            return done + (ends[0].episodes_spent or at_a_time)
    return None


def share_of_lives(
    outcomes: Outcomes, count: int, until: Sequence[str], lives: int, luck: random.Random
) -> float:
    ended = (live_through(signed(luck), outcomes(luck), count, until=until) for _ in range(lives))
    return sum(each is not None for each in ended) / lives


def delays(rate: float, healthy: int, until: Sequence[str], lives: int, luck: random.Random) -> list[int]:
    found = []
    for _ in range(lives):
        life = signed(luck)
        life.deliver(islice(independent(0.95)(luck), healthy))
        # A delivery that refutes a claim does not log that it went stale on the way.
        size = 5 if "stale" in until else DELIVERY
        found.append(live_through(life, independent(rate)(luck), LIFE, until=until, at_a_time=size) or LIFE)
    return found


def unsigned_lives(lives: int, luck: random.Random) -> dict[str, float]:
    """An agent at 0.84 that starts with no claim adopted, and takes a snapshot after each delivery."""
    ever = at_the_end = 0
    for _ in range(lives):
        life, outcomes = Life(), independent(0.84)(luck)
        for _ in range(3000 // DELIVERY):
            life.deliver(islice(outcomes, DELIVERY))
            life.snapshot()
        ever, at_the_end = ever + (life.record is not None), at_the_end + (life.standing == "live")
    return {"ever signed": ever / lives, "live at 3,000": at_the_end / lives}


def weak_slices(outcomes: Outcomes, broken: bool, lives: int, luck: random.Random) -> list[int | None]:
    """For each life with twenty kinds of task, after how many episodes a slice was called weak."""
    found: list[int | None] = []
    for _ in range(lives):
        life, values = signed(luck, 20), outcomes(luck)
        for done in range(250, LIFE + 1, 250):
            tags = list(islice(_kinds(luck, 20), 250))
            life.deliver([next(values) * (not broken or tag != '{"kind":0}') for tag in tags], tags=tags)
            if life.record.weak_slices:
                found.append(done)
                break
        else:
            found.append(None)
    return found


def _kinds(luck: random.Random, count: int) -> Iterator[str | None]:
    return iter(lambda: f'{{"kind":{luck.randrange(count)}}}', None) if count else repeat(None)


def simulate(lives: int = 400) -> list[dict[str, Any]]:
    """A row for each promise: what was measured, and whether it holds."""
    luck, not_live, falsified = random.Random(12), ("stale", "falsified"), ("falsified",)

    def share(outcomes: Outcomes, until: Sequence[str], count: int = LIFE) -> float:
        return share_of_lives(outcomes, count, until, lives, luck)

    def delay(rate: float, healthy: int, until: Sequence[str], summary: Callable[..., float]) -> float:
        return summary(delays(rate, healthy, until, lives, luck))

    def false_slices(outcomes: Outcomes) -> float:
        return statistics.fmean(each is not None for each in weak_slices(outcomes, False, lives // 4, luck))

    at_most = [
        ("0.90, independent", "share of lives not live", share(independent(0.9), not_live), 0.05),
        ("0.95, in bursts of mean length 5", "share not live", share(in_bursts(0.95, 5), not_live), 0.05),
        ("0.90, each outcome 5 times", "share not live", share(repeated(0.9, 5), not_live), 0.05),
        ("0.85, the edge", "share falsified", share(independent(0.85), falsified), 0.05),
        ("0.84", "share still live at 3,000", 1 - share(independent(0.84), not_live, 3000), 0.10),
        (
            "0.84, not yet signed",
            "share live at 3,000",
            (unsigned := unsigned_lives(lives, luck))["live at 3,000"],
            0.10,
        ),
        ("0.84, not yet signed", "share ever signed", unsigned["ever signed"], None),
        ("0.95, then all fail", "longest delay to falsified", delay(0, 0, falsified, max), 30),
        ("0.95 for 2,000, then all fail", "longest delay to not live", delay(0, 2000, not_live, max), 45),
        ("0.95, then 0.70", "median delay to falsified", delay(0.7, 0, falsified, statistics.median), 110),
        (
            "0.95 for 2,000, then 0.70",
            "median delay to falsified",
            delay(0.7, 2000, falsified, statistics.median),
            230,
        ),
        ("0.90 on twenty kinds", "share with a false weak slice", false_slices(independent(0.9)), 0.05),
        (
            "0.95 on twenty kinds, in bursts",
            "share with a false weak slice",
            false_slices(in_bursts(0.95, 5)),
            0.05,
        ),
        (
            "0.95, then one kind in twenty fails",
            "median delay to a weak slice",
            statistics.median(
                each or LIFE for each in weak_slices(independent(0.95), True, lives // 4, luck)
            ),
            None,
        ),
    ]
    return [
        {
            "agent": agent,
            "what": what,
            "measured": round(measured, 3),
            "at_most": most,
            "holds": most is None or measured <= most,
        }
        for agent, what, measured, most in at_most
    ]


if __name__ == "__main__":
    rows = simulate()
    print("| The agent | Figure | Measured | At most | Holds |\n|---|---|---|---|---|")
    for row in rows:
        cells = (
            row["agent"],
            row["what"],
            row["measured"],
            row["at_most"] or "",
            "yes" if row["holds"] else "NO",
        )
        print(f"| {' | '.join(map(str, cells))} |")
    raise SystemExit(not all(row["holds"] for row in rows))
