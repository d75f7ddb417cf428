"""When episodes settle or are overdue, and in which order their sessions are replayed."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from itertools import islice
from typing import Any, Final, Protocol

from msgspec import UNSET
from msgspec.structs import replace

from glassmind_platform.audit.events import EvidenceAdmitted, EvidenceSettled
from glassmind_platform.audit.holdings import SessionKey, SessionProgress
from glassmind_platform.audit.lot import Lot
from glassmind_platform.audit.state import State
from glassmind_platform.judging.evidence import Span

Row = Mapping[str, Any]
_ByMetric = dict[str, tuple[str, ...]]

PATIENCE: Final = 4
"""An episode is overdue after this many times what 95% of the suite's episodes take."""
GRACE_SECONDS: Final = 60
"""For receipts to travel, where only our own clock says that an episode is late."""
_FEWEST_DURATIONS: Final = 5
_ENOUGH_DURATIONS: Final = 200
_MOST_SESSIONS_ASKED: Final = 50


class Sessions(Protocol):
    def session(self, agent: str, session: str) -> Row:
        """Its row in `sessions`."""
        ...

    def episodes(self, agent: str, session: str) -> Sequence[Row]:
        """In order, with their `episode`, `status`, `whole` and `ended_at`."""
        ...

    def spans(self, agent: str, session: str) -> Mapping[str, Span]: ...

    def late_scores(self, agent: str, session: str, after_batch: int) -> Iterable[tuple[str, str, bool]]:
        """The episode and metric of each score that came since, and whether it is their first."""
        ...


def settle(
    state: State, key: SessionKey, lake: Sessions, now: datetime, *, at_once: bool = False
) -> EvidenceSettled | None:
    """What is newly settled or overdue in a session.

    An episode settles when its outcome has come and nothing of it is missing, when its session has
    closed without a gap, or else as it stands once the session has been quiet for long enough.
    """
    session, episodes, progress = lake.session(*key), lake.episodes(*key), state.sessions[key]
    if not session["opened"]:
        return None
    is_quiet = at_once or (now - progress.last_arrived_at).total_seconds() >= state.config.settle_seconds
    is_final = is_quiet or (session["closed"] and not session["gapped"])
    already = {name for lot in progress.lots for name in lot.settled.finished}
    told = {name for lot in progress.lots for name in lot.settled.overdue or ()}
    unsettled = [each for each in episodes if each["episode"] not in already]
    waiting = {each["episode"] for each in unsettled if not (is_final or each["whole"])}
    overdue = _overdue(state, key, waiting - told, lake, now)
    waiting -= overdue
    # One that was overdue and never ended has been counted, in its own time.
    new = [
        each
        for each in unsettled
        if each["episode"] not in waiting and not (each["episode"] in told and each["status"] == "no_outcome")
    ]
    last = progress.lots[-1] if progress.lots else None
    has_news = last is None or last.position < progress.last_position
    has_ended = is_final or session["closed"]
    scored, corrected = _feedback(state, key, last, already, lake) if last and has_news else ({}, {})
    has_changed = has_ended and (has_news or (last and is_final != last.is_final))
    if not (new or scored or corrected or has_changed):
        return None
    settled = _settled(session, episodes, progress, _in_order(new), overdue, is_final, now)
    closes_run = settled.closes_run or (has_ended and bool(scored or corrected))
    return replace(settled, scored=scored or UNSET, corrected=corrected or UNSET, closes_run=closes_run)


def in_replay_order(state: State, settled: Iterable[EvidenceSettled]) -> list[EvidenceSettled]:
    """By date, and then by arrival, which within one run is natural file-name order."""
    return sorted(
        settled, key=lambda each: (each.started_at, state.sessions[each.agent, each.session].arrival_order)
    )


def _settled(
    session: Row,
    episodes: Sequence[Row],
    progress: SessionProgress,
    new: Sequence[Row],
    overdue: set[str],
    is_final: bool,
    now: datetime,
) -> EvidenceSettled:
    earlier = [lot.settled for lot in progress.lots]
    has_news = not earlier or progress.lots[-1].position < progress.last_position
    has_ended = is_final or session["closed"]
    # A run is judged once. Only more episodes, or the receipts that it lacked, make it worth judging again.
    judged = next((each for each in reversed(earlier) if each.closes_run), None)
    is_mended = judged is not None and judged.session_state != "whole" == session["state"]
    own_times = [each["ended_at"] for each in (episodes if has_ended else new) if each["ended_at"]]
    latest = session["ended_at"] if overdue else max(own_times, default=session["ended_at"])
    ended_at = min(latest or (judged.ended_at if judged else now), progress.last_arrived_at)
    return EvidenceSettled(
        agent=session["agent"],
        session=session["session"],
        suite=session["suite"],
        episodes=tuple(each["episode"] for each in new),
        overdue=tuple(each["episode"] for each in new if each["episode"] in overdue) or UNSET,
        lost_receipts=max(0, session["lost_receipts"] - sum(each.lost_receipts or 0 for each in earlier))
        or UNSET,
        closes_run=has_ended and (judged is None or is_mended or (has_news and bool(new))),
        is_final=is_final,
        session_state=session["state"],
        imported=session["imported"],
        profile_sha256=session["profile_sha256"],
        eval_digest=session["eval_digest"],
        verifier_sha256=session["verifier_sha256"],
        started_at=min(session["started_at"] or now, progress.first_arrived_at, ended_at),
        first_at=min([ended_at, *(each["ended_at"] for each in new if each["ended_at"])]),
        ended_at=ended_at,
        arrived_at=progress.last_arrived_at,
    )


def _feedback(
    state: State, key: SessionKey, last: Lot, settled: set[str], lake: Sessions
) -> tuple[_ByMetric, _ByMetric]:
    """First scores and corrections. A crash was counted when it came, and no score changes that."""
    if "score" not in lake.session(*key)["kinds"]:
        return {}, {}
    earlier = (each.event for each in state.entries.newest_first(EvidenceAdmitted, before=last.position))
    batch = next(each.batch for each in earlier if isinstance(each, EvidenceAdmitted))
    scored = (each["episode"] for each in lake.episodes(*key) if each["status"] == "scored")
    places = {name: place for place, name in enumerate(scored) if name in settled}
    late = (each for each in lake.late_scores(*key, batch) if each[0] in places)
    found: dict[bool, dict[str, list[str]]] = {True: {}, False: {}}
    for episode, metric, is_first in sorted(late, key=lambda each: places[each[0]]):
        found[is_first].setdefault(metric, []).append(episode)
    first, again = ({metric: tuple(names) for metric, names in each.items()} for each in found.values())
    return first, again


def _in_order(episodes: list[Row]) -> list[Row]:
    """The table lists those without an outcome last, where they would crowd the others out of a window."""
    is_mixed = any(each["status"] == "no_outcome" for each in episodes)
    is_dated = all(each["ended_at"] for each in episodes)
    return sorted(episodes, key=lambda each: each["ended_at"]) if is_mixed and is_dated else episodes


def _overdue(state: State, key: SessionKey, waiting: set[str], lake: Sessions, now: datetime) -> set[str]:
    if not waiting:
        return set()
    session, spans = lake.session(*key), lake.spans(*key)
    durations, latest = _durations(key, lake), max(span.ended for span in spans.values())
    if session["ended_at"]:
        others = (lot.settled for lot in state.agent(key[0]).timeline(session["suite"]).newest_first())
        names = dict.fromkeys(
            each.session for each in islice(others, _MOST_SESSIONS_ASKED) if not each.imported
        )
        for name in names:
            if (
                len(durations) < _ENOUGH_DURATIONS
                and name != key[1]
                and lake.session(key[0], name)["ended_at"]
            ):
                durations += _durations((key[0], name), lake)
        # The session's own clock may be ahead of ours, so the time since its last receipt came counts too.
        waited = (now - state.sessions[key].last_arrived_at).total_seconds()
        latest = max(latest, max(now.timestamp(), latest + waited) - GRACE_SECONDS)
    if len(durations) < _FEWEST_DURATIONS:
        return set()
    patience = PATIENCE * sorted(durations)[len(durations) * 95 // 100]
    return {name for name in waiting if name in spans and latest - spans[name].began > patience}


def _durations(key: SessionKey, lake: Sessions) -> list[float]:
    """Of finished episodes. One that left nothing but its outcome began when the one before it ended."""
    spans, durations, previous = lake.spans(*key), [], None
    for episode in lake.episodes(*key):
        if episode["status"] == "scored" and (span := spans.get(episode["episode"])):
            began = previous if span.began == span.ended and previous is not None else span.began
            durations.append(span.ended - began)
            previous = span.ended
    return [each for each in durations if each > 0]
