"""Episodes of one session that settled together."""

from datetime import datetime
from typing import Self

import msgspec

from glassmind_platform.audit.entries import Entries
from glassmind_platform.audit.events import EvidenceSettled


class Lots:
    """The log's lots, by position."""

    def __init__(self, entries: Entries) -> None:
        self._entries = entries

    def __getitem__(self, position: int) -> "Lot":
        return Lot.of(position, self.event(position), self)

    def event(self, position: int) -> EvidenceSettled:
        event = self._entries[position].event
        if position < 0 or not isinstance(event, EvidenceSettled):
            raise KeyError(position)
        return event


class _Unlogged(Lots):
    def __init__(self, event: EvidenceSettled) -> None:
        self._event = event

    def event(self, position: int) -> EvidenceSettled:
        return self._event


class Lot(msgspec.Struct, frozen=True, array_like=True):
    """An `evidence_settled` event in brief. Whatever walks through all lots should need no more.

    One lot may be several objects, so compare lots with `==`.
    """

    position: int
    session: str
    suite: str
    profile: str
    eval_digest: str
    size: int
    is_history: bool
    is_trial: bool
    is_final: bool
    closes_run: bool
    started_at: datetime
    began_at: datetime
    """When the first of its episodes ended."""
    ended_at: datetime
    arrived_at: datetime
    source: Lots

    @classmethod
    def of(cls, position: int, event: EvidenceSettled, source: Lots | None = None) -> Self:
        return cls(
            position,
            event.session,
            event.suite,
            event.profile_sha256,
            event.eval_digest,
            len(event.episodes),
            bool(event.is_history),
            event.is_trial,
            event.is_final,
            event.closes_run,
            event.started_at,
            event.first_at or event.started_at,
            event.ended_at,
            event.arrived_at,
            source or _Unlogged(event),
        )

    @property
    def settled(self) -> EvidenceSettled:
        """The whole event, which may have to be read from the lake."""
        return self.source.event(self.position)

    def is_older_than(self, other: "Lot") -> bool:
        """Sessions overlap, so evidence is older only if it both began and ended earlier."""
        return self.started_at < other.started_at and self.ended_at < other.ended_at

    def has_the_subject_of(self, other: "Lot") -> bool:
        """The same profile on the same eval."""
        return self.profile == other.profile and self.eval_digest == other.eval_digest
