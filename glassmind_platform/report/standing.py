"""How the claims stand as a whole: in words that need no introduction, and as a badge."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final, Literal

from glassmind_platform.queries.status import AgentStatus, ClaimStatus
from glassmind_platform.report.rendering import render
from glassmind_platform.report.summary import WORST_FIRST, headline

Tone = Literal["falsified", "stale", "unsupported", "warning", "live", "unclaimed"]

MEANINGS: Final = {
    "falsified": "Met once, then broken by later evidence.",
    "stale": "Met once, but things have changed or the evidence is old.",
    "unsupported": "Stated, but not yet backed by evidence.",
    "live": "Met by evidence, and not overturned since.",
}
_SAID_OF_ONE_AND_MANY: Final[dict[Tone, tuple[str, str]]] = {
    "falsified": ("no longer holds", "no longer hold"),
    "stale": ("needs checking again", "need checking again"),
    "unsupported": ("is not yet backed by evidence", "are not yet backed by evidence"),
    "live": ("holds", "hold"),
}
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


@dataclass(frozen=True)
class Verdict:
    tone: Tone
    """`live` only if something is claimed, and every claim is live without a warning."""
    sentence: str
    counts: dict[str, int]
    warnings: int
    """Live claims that come with a warning."""


def tone_of(claim: ClaimStatus) -> Tone:
    return "warning" if claim.state == "live" and _is_warned(claim) else claim.state


def _is_warned(claim: ClaimStatus) -> bool:
    return bool(claim.warning or claim.weak_slices)


def verdict_on(agents: Sequence[AgentStatus]) -> Verdict:
    claims = [claim for agent in agents for claim in agent.claims]
    counts = {state: sum(claim.state == state for claim in claims) for state in WORST_FIRST}
    warnings = sum(tone_of(claim) == "warning" for claim in claims)
    if not claims:
        return Verdict("unclaimed", "Nothing is claimed, so nothing is checked", counts, warnings)
    worst = min((claim.state for claim in claims), key=WORST_FIRST.index)
    count = counts[worst]
    sentence = f"{_subject(count, len(claims))} {_SAID_OF_ONE_AND_MANY[worst][count > 1]}"
    if worst == "live" and warnings:
        some = f"{warnings:,} " if count > 1 else ""
        return Verdict("warning", f"{sentence}, {some}with a warning", counts, warnings)
    return Verdict(worst, sentence, counts, warnings)


def worst_first(agents: Sequence[AgentStatus]) -> list[tuple[str, ClaimStatus]]:
    """Each claim with its agent's name. Whatever is cut from the end of this list is the healthiest."""
    claims = [(agent.agent, claim) for agent in agents for claim in agent.claims]
    return sorted(claims, key=lambda pair: (WORST_FIRST.index(pair[1].state), not _is_warned(pair[1])))


def _subject(count: int, total: int) -> str:
    if count < total:
        return f"{count:,} of {total:,} claims"
    return {1: "The claim", 2: "Both claims"}.get(total, f"All {total:,} claims")


def claims_badge(agents: Sequence[AgentStatus]) -> str:
    """It is green only when something is claimed, and all of it is live."""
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
