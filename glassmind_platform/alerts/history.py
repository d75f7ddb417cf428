"""What the alert events add up to: which troubles are news, and which targets have yet to hear."""

from collections import Counter
from collections.abc import Collection, Iterable

from glassmind_platform.audit.events import Event
from glassmind_platform.audit.events.alerts import (
    AlertCleared,
    AlertDelivered,
    AlertRaised,
    AlertUndelivered,
    Trouble,
)
from glassmind_platform.receipts.canonical import digest


class AlertHistory:
    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.alerts: dict[str, AlertRaised] = {}
        self.delivered: dict[str, set[str]] = {}
        self.failures: set[AlertUndelivered] = set()
        self._cleared: set[str] = set()
        self._latest: dict[str, AlertRaised] = {}
        self._times_told: Counter[str] = Counter()
        for event in events:
            self.apply(event)

    def apply(self, event: Event) -> None:
        if isinstance(event, AlertRaised):
            self.alerts[event.alert_id] = self._latest[event.trouble.subject] = event
            self._times_told[event.trouble.subject] += 1
        elif isinstance(event, AlertDelivered):
            self.delivered.setdefault(event.alert_id, set()).add(event.target)
        elif isinstance(event, AlertUndelivered):
            self.failures.add(event)
        elif isinstance(event, AlertCleared):
            self._cleared.add(event.alert_id)

    def is_news(self, trouble: Trouble) -> bool:
        """A claim about which nothing was ever told counts as live, so its first adoption is quiet."""
        last = self._latest.get(trouble.subject)
        if last is None:
            return trouble.kind != "restored"
        return last.trouble.kind != trouble.kind or last.alert_id in self._cleared

    def next_id(self, trouble: Trouble, origin: str) -> str:
        """The same for whoever raises this alert on this log, however often."""
        return digest([origin, trouble.subject, trouble.kind, self._times_told[trouble.subject]])[:16]

    def ended_by(self, scopes: Collection[str]) -> list[AlertCleared]:
        return [
            AlertCleared(alert_id=alert_id)
            for alert_id, alert in self.alerts.items()
            if alert.trouble.scope in scopes and alert_id not in self._cleared
        ]

    def owed(self, targets: Collection[str]) -> dict[str, list[AlertRaised]]:
        """By target, oldest first. Only targets that are owed something are listed.

        A new target gets no history, except what a target that has since gone never had: mending a URL
        makes it a new target.
        """
        owed: dict[str, list[AlertRaised]] = {}
        for alert_id, alert in self.alerts.items():
            meant, delivered = set(alert.targets), self.delivered.get(alert_id, set())
            wants_stand_in = len(meant - delivered - set(targets)) > len(delivered - meant)
            for target in targets:
                if target not in delivered and (target in meant or wants_stand_in):
                    owed.setdefault(target, []).append(alert)
        return owed
