"""When each claimed suite was last heard from."""

from datetime import datetime

from glassmind_platform.audit.state import State


def last_heard(state: State) -> dict[tuple[str, str], datetime | None]:
    """By agent and suite, when its latest settled evidence arrived. None where it has none."""
    claimed = dict.fromkeys((claim.agent, claim.suite) for claim in state.config.claims)
    return {
        (agent, suite): max((lot.arrived_at for lot in state.agent(agent).timeline(suite).lots), default=None)
        for agent, suite in claimed
    }
