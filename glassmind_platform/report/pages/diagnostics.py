"""What went on inside an agent: the sections of the core and of the extensions."""

from typing import Any

from glassmind_platform.report.pages.visit import Visit
from glassmind_platform.report.sections import all_sections


def gather(visit: Visit) -> dict[str, Any]:
    """The service shows one agent at a time, since these read every turn. A file has time for all."""
    scope, agents = visit.scope, [each.agent for each in visit.scope.agents]
    if "agent" in visit.query:
        scope = scope.narrowed_to(scope.agent_named(visit["agent"]))
    is_chosen = not scope.is_live or len(scope.agents) <= 1
    gathered = [(section, section.gather(scope)) for section in all_sections()] if is_chosen else []
    return {
        "title": f"Diagnostics of {scope.agents[0].agent}" if len(scope.agents) == 1 else "Diagnostics",
        "scope": scope,
        "agents": agents,
        "is_chosen": is_chosen,
        "several_agents": len(scope.agents) > 1,
        "sections": [(section, data) for section, data in gathered if data is not None],
    }
