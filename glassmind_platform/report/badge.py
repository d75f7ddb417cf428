"""The status badge. It is green only when something is claimed, and all of it is live."""

from collections.abc import Sequence
from typing import Final

from glassmind_platform.queries.status import AgentStatus
from glassmind_platform.report.rendering import render
from glassmind_platform.report.summary import headline
from glassmind_platform.report.verdict import Tone, verdict_on

COLOURS: Final[dict[Tone, str]] = {
    "falsified": "#b3261e",
    "stale": "#946200",
    "warning": "#946200",
    "unsupported": "#6b7280",
    "unclaimed": "#6b7280",
    "live": "#1a7f4b",
}
_NARROW: Final = frozenset("fijlrt, ")
_WIDE: Final = frozenset("mw")


def claims_badge(agents: Sequence[AgentStatus]) -> str:
    verdict = verdict_on(agents)
    message = "none declared" if verdict.tone == "unclaimed" else headline(agents)
    if verdict.tone == "warning":
        message += f", {verdict.warnings} with a warning"
    return badge_svg("claims", message, COLOURS[verdict.tone])


def badge_svg(label: str, message: str, colour: str, clip_id: str = "corners") -> str:
    """Badges that share a page each need their own `clip_id`."""
    parts = [(label, _text_width(label), "#3a4048"), (message, _text_width(message), colour)]
    return render("badge.svg.jinja", title=f"{label}: {message}", parts=parts, clip_id=clip_id) + "\n"


def _text_width(words: str) -> int:
    """Close to Verdana's at 11 px. The viewer stretches its own font to fit."""
    return round(sum(3.9 if letter in _NARROW else 10 if letter in _WIDE else 6.8 for letter in words))
