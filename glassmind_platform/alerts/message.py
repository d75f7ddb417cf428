"""Many alerts as one message, in which text stays text for every service."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Final, get_args

from glassmind_platform.audit.events.alerts import AlertKind
from glassmind_platform.runs import Alert
from glassmind_platform.text import plural, printable

_GRAVEST_FIRST: Final[tuple[AlertKind, ...]] = get_args(AlertKind)
_LENGTHS: Final = (28_000, 3500, 1500, 800, 400, 120)
"""Services take from a whole e-mail down to an SMS."""
_LONGEST_TITLE: Final = 140
_COUNTED_AS: Final[dict[AlertKind, str]] = {
    "falsified": "falsified claim",
    "run_failed": "failure",
    "key_lost": "lost signing key",
    "stale": "stale claim",
    "unsupported": "unsupported claim",
    "withdrawn": "withdrawn claim",
    "weakened": "weakened claim",
    "silence": "silent suite",
    "suite_failed": "failed suite command",
    "check_failed": "failed check",
    "thin_evidence": "thinly measured claim",
    "failure_mode": "failure mode",
    "restored": "restored claim",
}
_MENTION = re.compile(r"(?<!\w)@|@(?=everyone|here|channel|all|room)", re.IGNORECASE)
_ANGLE_QUOTES: Final = str.maketrans("<>", "\u2039\u203a")


@dataclass(frozen=True)
class Message:
    title: str
    bodies: list[str]
    """From the fullest to the shortest. A target gets the first that fits its service."""
    severity: str
    """One of Apprise's notification types."""
    fields: dict[str, Any] = field(default_factory=dict)
    """For a program at a JSON webhook."""


def compose(alerts: Sequence[Alert], workspace_name: str) -> Message:
    ordered = _in_telling_order(alerts)
    counts = Counter(alert.kind for alert in ordered)
    summary = ", ".join(plural(count, _COUNTED_AS[kind]) for kind, count in counts.items())
    title = inert(f"Glass Mind ({workspace_name}): {alerts[0].headline if len(alerts) == 1 else summary}")
    is_grave = bool(counts.keys() & {"falsified", "run_failed"})
    return Message(
        title[:_LONGEST_TITLE],
        list(dict.fromkeys(_body(ordered, length) for length in _LENGTHS)),
        "failure" if is_grave else "success" if counts.keys() == {"restored"} else "warning",
        {"url": ordered[0].url, "alerts": [_fields(alert) for alert in ordered]},
    )


def inert(line: str) -> str:
    """One line with no tag, mention or disguised link.

    Chat services read `<!channel>` and `@everyone` even in plain text, and each has escapes of its own.
    Look-alike and invisible characters work for all of them.
    """
    return _MENTION.sub("@\u2060", printable(line).translate(_ANGLE_QUOTES)).replace("](", "] (")


def _fields(alert: Alert) -> dict[str, Any]:
    names = ("id", "kind", "headline", "agent", "claim", "threshold", "value", "n", "url")
    values = {name: getattr(alert, name) for name in names}
    return {name: inert(value) if isinstance(value, str) else value for name, value in values.items()}


def _in_telling_order(alerts: Sequence[Alert]) -> list[Alert]:
    """The gravest first. What befell one claim stays in order, so that its last word is true."""
    rank: dict[tuple[str | None, str], int] = {}
    for alert in alerts:
        key = (alert.agent, alert.claim or alert.id)
        rank[key] = min(rank.get(key, len(_GRAVEST_FIRST)), _GRAVEST_FIRST.index(alert.kind))
    return sorted(alerts, key=lambda alert: rank[alert.agent, alert.claim or alert.id])


def _body(alerts: Sequence[Alert], length: int) -> str:
    """As many as fit are told in full, those after them by a line each, and the rest by their count."""
    room = length - len(f"And {len(alerts):,} more: glassmind alerts list")
    blocks: list[str] = []
    for alert in alerts:
        line = inert(f"{alert.headline} (alert {alert.id})")[: length // 2]
        if len(linked := f"{line} {inert(alert.url)}") <= length // 2:
            line = linked
        if len(line) >= room:
            break
        blocks.append(line)
        room -= len(line) + 1
    rest = [f"And {len(alerts) - len(blocks):,} more: glassmind alerts list"] * (len(blocks) < len(alerts))
    for index, alert in enumerate(alerts[: len(blocks)]):
        full = "".join(f"{inert(line)}\n" for line in alert.lines())
        room -= len(full) - len(blocks[index])
        if room < 0:
            break
        blocks[index] = full
    return "\n".join([*blocks, *rest]).rstrip()
