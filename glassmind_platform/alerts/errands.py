"""The messages that bring one target up to date. These rules are pure.

A URL may name several recipients, and each gets one message with all that it alone is owed. A pager gets an
incident for each alert instead, which is resolved when the trouble ends.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from glassmind_platform.alerts.message import Message, compose
from glassmind_platform.runs import Alert


@dataclass(frozen=True)
class Errand:
    message: Message
    alert_ids: list[str] = field(default_factory=list)
    only: list[str] = field(default_factory=list)
    """The recipients that it is for. Without any, it is for all but those to `skip`."""
    skip: list[str] = field(default_factory=list)
    incident: str | None = None
    resolves: bool = False


def for_readers(
    alerts: Sequence[Alert], reached: Mapping[str, Collection[str]], workspace_name: str
) -> Iterator[Errand]:
    """`reached` has, by alert, the recipients that have it. They go first: the others may stall."""

    def errand(owed: Sequence[Alert]) -> Errand:
        return Errand(compose(owed, workspace_name), [alert.id for alert in owed])

    known = sorted({recipient for alert in alerts for recipient in reached[alert.id]})
    alike: dict[tuple[int, ...], list[str]] = {}
    for recipient in known:
        lacks = tuple(index for index, alert in enumerate(alerts) if recipient not in reached[alert.id])
        alike.setdefault(lacks, []).append(recipient)
    for lacks, recipients in alike.items():
        if lacks:
            yield replace(errand([alerts[index] for index in lacks]), only=recipients)
    yield replace(errand(alerts), skip=known)


def for_a_pager(
    alerts: Sequence[Alert], opened: Collection[str], ended: Collection[str], workspace_name: str
) -> Iterator[Errand]:
    """An alert's id is its incident's key, so one that is sent again opens no second incident.

    A claim that is stale and then falls gets a new incident, since an open one would page nobody.
    """
    for alert in alerts:
        if alert.kind != "restored":
            errand = Errand(compose([alert], workspace_name), [alert.id], incident=alert.id)
            if alert.id not in opened:
                yield errand
            if alert.id in ended:
                yield replace(errand, resolves=True)
