"""What both exports say about a turn."""

from typing import Any, Final

from glassmind_platform.extensions.diagnostics.rules.self_report.record import TurnRecord
from glassmind_platform.receipts.predicate_text import describe_predicate, describe_value

_COLUMNS: Final = (
    *("session", "episode", "turn", "observation_integrity", "assurance", "option_id"),
    *("world_model_verdict", "goal_verdict", "terminal_verdict", "strategy_transition"),
    *("conflicts", "missing", "missing_producers"),
)


def findings_of(record: TurnRecord) -> dict[str, Any]:
    """What was not observed is left out, and `missing` names it."""
    findings = {name: record.packet[name] for name in _COLUMNS}
    forecast, action = record.body("forecast"), record.body("action")
    if "requested_action" in action:
        findings["action"] = describe_value(action["requested_action"], 1000)
    for name in ("expected_effect", "falsifier"):
        if forecast.get(name) is not None:
            findings[name] = describe_predicate(forecast[name])
    return {name: value for name, value in findings.items() if value not in (None, [])}
