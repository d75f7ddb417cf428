"""Which columns each column is derived from, for the UI.

A column that is not listed comes from the column of its name in the nearest table that its view reads.
Failing that, it comes from the text of the receipts or of the audit events, if its view reads them.
"""

from fnmatch import fnmatchcase
from typing import Final

from glassmind_platform.views.decisions import LogView
from glassmind_platform.views.inputs import SessionView

_TEXT: Final = "receipts.canonical"
_CHAIN: Final = "receipts.source receipts.seq receipts.prev"
_UNITS: Final = "episodes.scores episodes.units episodes.status"
_EVENT: Final = "audit_events.entry"

# For each table: patterns of its columns, and their sources. The first match counts.
_SOURCES: Final = {
    "sessions": {
        "agent": "receipts.agent",
        "session": "receipts.session",
        "state opened closed gapped lost_receipts": f"receipts.kind {_CHAIN}",
        "imported": "receipts.source",
        "opening_conflicts": f"{_TEXT} {_CHAIN} receipts.sig_valid",
        "receipts": "receipts.receipt_sha256",
        "kinds": "receipts.kind",
        "started_at ended_at": "receipts.at",
        "*": _TEXT,
    },
    "packets": {
        "conflicts observation_integrity": f"receipts.kind {_CHAIN} receipts.cites_sha256 "
        "receipts.choice_sha256 receipts.nonce_sha256 receipts.option_id receipts.sig_valid",
        "missing missing_producers": "receipts.kind sessions.producers",
        "assurance": "receipts.sig_key receipts.sig_valid receipts.nonce_sha256 sessions.imported",
        "session_open_presence": "sessions.opened",
        "*_presence": "receipts.kind receipts.optional_fields sessions.producers",
        "*_sha256": "receipts.receipt_sha256 receipts.kind",
    },
    "verdicts": {
        "*_verdict *_basis misreported": f"{_TEXT} packets.observation_integrity packets.forecast_sha256 "
        "packets.afterstate_sha256",
        "strategy_transition": "packets.program_decision packets.revision_presence packets.action_presence",
    },
    "episodes": {
        "position": "receipts.source receipts.seq",
        "status whole": f"{_TEXT} packets.observation_integrity",
        "scores": f"{_TEXT} verdicts.world_model_verdict verdicts.goal_verdict",
        "units tags": _TEXT,
        "turns": "packets.turn",
        "ended_at": "receipts.at",
    },
    "calibration": {"bin forecasts *_sum happened": "verdicts.predicted_ppm verdicts.outcome_index"},
    "measurements": {
        "metric": "episodes.scores",
        "value n n_missing n_skipped coverage low high": _UNITS,
        "session_state": "sessions.state",
        "ended_at": "sessions.ended_at",
    },
    "claim_evaluations": {
        "value n n_missing low high e_value finding": _UNITS,
        "session": "sessions.session",
        "suite": "sessions.suite",
        "profile_sha256": "sessions.profile_sha256",
        "eval_digest": "sessions.eval_digest",
        "measured_at": "episodes.ended_at",
    },
    "selfmodel_records": {
        "state falsified_at falsified_reason": "claim_evaluations.finding",
        "model_profile_hash": "sessions.profile",
        "verifier_method_root": "sessions.verifier_sha256",
    },
    "selfmodel_capability_claims": {
        "selfmodel_root": "selfmodel_records.selfmodel_root",
        "state": "claim_evaluations.finding",
        "measured_value n": _UNITS,
        "eval_digest": "sessions.eval_digest",
        "evidence_digest": "receipts.receipt_sha256",
    },
    "selfmodel_failure_modes": {"selfmodel_root": "selfmodel_records.selfmodel_root"},
    "governance": {
        "governance_policy_hash": "selfmodel_records.selfmodel_root selfmodel_records.state",
        "selfmodel_root": "selfmodel_records.selfmodel_root",
        "state": "selfmodel_records.state",
    },
    "alerts": {"value": "claim_evaluations.value", "n": "claim_evaluations.n"},
}


def sources_of(view: SessionView | LogView) -> dict[str, list[tuple[str, str]]]:
    """For each column with known sources, their tables and columns."""
    found = {column: _sources_of_column(view, column).split() for column in view.table.columns}
    return {
        column: [(table, name) for table, _, name in (each.partition(".") for each in sources)]
        for column, sources in found.items()
        if sources
    }


def _sources_of_column(view: SessionView | LogView, column: str) -> str:
    for patterns, sources in _SOURCES.get(view.table.name, {}).items():
        if any(fnmatchcase(column, pattern) for pattern in patterns.split()):
            return sources
    if isinstance(view, LogView):
        return _EVENT
    namesakes = (f"{each.name}.{column}" for each in reversed(view.reads) if column in each.columns)
    return next(namesakes, _TEXT if view.reads_receipts else "")
