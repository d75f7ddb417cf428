"""Every table of the lake, each after those that it is derived from."""

from functools import cache
from typing import Final

from glassmind_platform.extending import offered
from glassmind_platform.lake.schema import AUDIT_EVENTS, RECEIPTS, TableSpec
from glassmind_platform.views import alerts, decisions, evidence
from glassmind_platform.views.decisions import LogView
from glassmind_platform.views.inputs import SessionView

View = SessionView | LogView

LOG_VIEWS: Final = (
    decisions.QUARANTINE,
    decisions.CLAIM_EVALUATIONS,
    decisions.SELFMODEL_RECORDS,
    decisions.CAPABILITY_CLAIMS,
    decisions.FAILURE_MODES,
    decisions.GOVERNANCE,
    alerts.ALERTS,
)


def session_views() -> tuple[SessionView, ...]:
    return (*evidence.MEASUREMENTS.with_upstream(), *offered("views"))


def all_views() -> tuple[View, ...]:
    return (*session_views(), *LOG_VIEWS)


@cache
def all_tables() -> dict[str, TableSpec]:
    return {spec.name: spec for spec in (RECEIPTS, AUDIT_EVENTS, *(view.table for view in all_views()))}
