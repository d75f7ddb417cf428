"""Every table of the lake, each after those that it is derived from."""

from typing import Final

from glassmind_platform.extensions.diagnostics import views as reflective
from glassmind_platform.extensions.learning import views as learning
from glassmind_platform.lake.schema import AUDIT_EVENTS, RECEIPTS
from glassmind_platform.views import alerts, decisions, evidence
from glassmind_platform.views.decisions import LogView
from glassmind_platform.views.inputs import SessionView

SESSION_VIEWS: Final = (
    evidence.SESSIONS,
    evidence.PACKETS,
    evidence.VERDICTS,
    evidence.DECISION_GRAPH,
    evidence.ADAPTATIONS,
    evidence.EPISODES,
    evidence.MEASUREMENTS,
    *reflective.DIAGNOSTIC_VIEWS,
    *learning.LEARNING_VIEWS,
)
LOG_VIEWS: Final = (
    decisions.QUARANTINE,
    decisions.CLAIM_EVALUATIONS,
    decisions.SELFMODEL_RECORDS,
    decisions.CAPABILITY_CLAIMS,
    decisions.FAILURE_MODES,
    decisions.GOVERNANCE,
    *alerts.ALERT_VIEWS,
)
VIEWS: Final[tuple[SessionView | LogView, ...]] = (*SESSION_VIEWS, *LOG_VIEWS)
TABLES: Final = {spec.name: spec for spec in (RECEIPTS, AUDIT_EVENTS, *(view.table for view in VIEWS))}
