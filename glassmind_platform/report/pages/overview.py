"""What needs attention, and then every claim."""

from typing import Any, Final

from glassmind_platform.report.claims import ShownClaim
from glassmind_platform.report.pages.health import silent_suites, standing_failures, standing_refusals
from glassmind_platform.report.pages.visit import Visit
from glassmind_platform.report.scope import capped
from glassmind_platform.report.standing import verdict_on, worst_first

MOST_URGENT: Final = 6
MOST_IN_A_FILE: Final = 1000


def gather(visit: Visit) -> dict[str, Any]:
    scope = visit.scope
    claims = [ShownClaim(scope, *each) for each in worst_first(scope.agents)]
    verdict = verdict_on(scope.agents)
    troubles = {
        "failures": len(standing_failures(scope)),
        "silent": len(silent_suites(scope)),
        "refused": len({each.file for each in standing_refusals(scope)}),
    }
    return {
        "title": verdict.sentence,
        "tone": "warning" if verdict.tone == "live" and any(troubles.values()) else verdict.tone,
        "verdict": verdict,
        "urgent": capped([each for each in claims if each.tone != "live"], MOST_URGENT),
        "claims": capped(claims, len(claims) if scope.is_live else MOST_IN_A_FILE),
        "agents": [(agent.agent, verdict_on([agent])) for agent in scope.agents],
        **troubles,
    }
