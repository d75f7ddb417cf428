"""The evidence that the log has admitted and settled: the part of the state that grows with every run."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from operator import attrgetter
from typing import Final

from glassmind_platform.audit import events as ev
from glassmind_platform.audit.entries import Entries
from glassmind_platform.audit.lot import Lot, Lots
from glassmind_platform.audit.timeline import Placing, Timeline

SessionKey = tuple[str, str]

_EVENTS: Final = (ev.EvidenceAdmitted, ev.EvidenceSettled, ev.SignaturesAdmitted, ev.ReceiptsErased)


@dataclass
class SessionProgress:
    arrival_order: int
    first_position: int
    first_arrived_at: datetime
    last_position: int
    last_arrived_at: datetime
    receipts: int = 0
    lots: list[Lot] = field(default_factory=list)

    @property
    def is_done(self) -> bool:
        """Every episode has settled, and no evidence has come since."""
        last = self.lots[-1] if self.lots else None
        return last is not None and last.is_final and last.position > self.last_position


@dataclass
class Held:
    through: int = -1
    sessions: dict[SessionKey, SessionProgress] = field(default_factory=dict)
    touched_at: dict[SessionKey, int] = field(default_factory=dict)
    """For each session, the position of the last event that changed its receipts."""
    placings: dict[int, Placing] = field(default_factory=dict)

    @cached_property
    def timelines(self) -> dict[str, dict[str, Timeline]]:
        """By agent and suite."""
        lots: dict[str, list[Lot]] = {}
        for (agent, _), progress in self.sessions.items():
            lots.setdefault(agent, []).extend(progress.lots)
        timelines: dict[str, dict[str, Timeline]] = {}
        for agent, own in lots.items():
            for lot in sorted(own, key=attrgetter("position")):
                self._add(timelines.setdefault(agent, {}), lot)
        return timelines

    def apply(self, entry: ev.Entry, lots: Lots) -> None:
        self.through = position = entry.position
        match entry.event:
            case ev.EvidenceAdmitted() as event:
                self._admit(event, position)
            case ev.EvidenceSettled() as event:
                self._add(self.timelines.setdefault(event.agent, {}), lot := lots[position])
                self.sessions[event.agent, event.session].lots.append(lot)
            case ev.SignaturesAdmitted() as event:
                self.touched_at |= {(each.agent, each.session): position for each in event.signatures}
            case ev.ReceiptsErased() as event:
                self.touched_at[event.agent, event.session] = position

    def _add(self, by_suite: dict[str, Timeline], lot: Lot) -> None:
        if lot.suite not in by_suite:
            by_suite[lot.suite] = Timeline(self.placings)
        by_suite[lot.suite].add(lot)

    def _admit(self, event: ev.EvidenceAdmitted, position: int) -> None:
        for admitted in event.sessions:
            key, time = (admitted.agent, admitted.session), event.arrived_at
            if key not in self.sessions:
                self.sessions[key] = SessionProgress(len(self.sessions), position, time, position, time)
            progress = self.sessions[key]
            progress.receipts += admitted.receipts
            if admitted.is_evidence:
                progress.last_position, progress.last_arrived_at = position, time
            self.touched_at[key] = position


class Holdings:
    """What a summary says is held is unpacked, and brought up to date, only when something asks for it."""

    def __init__(self, entries: Entries | None = None, unpack: Callable[[], Held] | None = None) -> None:
        self.entries = Entries() if entries is None else entries
        self.lots, self._unpack = Lots(self.entries), unpack
        self._held = None if unpack else Held()

    @property
    def held(self) -> Held:
        if self._held is None:
            assert self._unpack
            held = self._unpack()
            for entry in self.entries.of(*_EVENTS, after=held.through):
                held.apply(entry, self.lots)
            self._held, self._unpack = held, None
        return self._held

    def append(self, entry: ev.Entry) -> None:
        self.entries.append(entry)
        if self._held is not None:
            self._held.apply(entry, self.lots)
