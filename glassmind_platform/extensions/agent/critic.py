"""The critic: it checks a plan against the raw observation and the dream, and can refuse it."""

from glassmind_platform.extensions.learning.rules import Ending, Plan
from glassmind_platform.extensions.learning.rules.forecasts import stands_in
from glassmind_platform.extensions.learning.rules.scene import Observation
from glassmind_platform.receipts.predicates import Truth, evaluate


def objections_to(plan: Plan, observation: Observation) -> list[str]:
    """Why the plan's first step must not be taken. With no objection, it is accepted."""
    step = plan.steps[0]
    imagined = step.after.to_json() | {
        "ended": step.outcome.ending is not Ending.NONE,
        "reward": int(step.outcome.ending is Ending.WIN),
    }
    as_planned = {"before": observation, "after": imagined}
    risk = max(plan.dream.risk, *(later.outlook.risk for later in plan.steps))
    faults = {
        "unknown_action": step.action not in observation["actions"],
        "stale_binding": evaluate(stands_in(step.before), as_planned) is not Truth.TRUE
        or step.before.to_json()["grid"] != observation["grid"],
        "forecast_refutes_itself": evaluate(step.falsifier, as_planned) is not Truth.FALSE
        or evaluate(step.prediction, as_planned) is not Truth.TRUE,
        "risks_the_episode": risk > 0 and not plan.last_resort,
    }
    return [fault for fault, found in faults.items() if found]
