"""Reading from the lake what the rules in `troubles` need."""

from typing import Final

import polars as pl

from glassmind_platform.alerts import troubles
from glassmind_platform.alerts.failures import check_scope, failed_check
from glassmind_platform.audit.events.alerts import Trouble
from glassmind_platform.rows import SESSION_KEY
from glassmind_platform.runs import Run
from glassmind_platform.views.evidence import PACKETS, SESSIONS
from glassmind_platform.workspace import Workspace

_HAVE_THEIR_OWN_RULE: Final = (
    "nothing_was_quarantined",
    "sessions_are_whole",
    "packets_are_consistent",
    "claimed_suites_have_evidence",
    "coverage_is_above_its_floor",
)
"""These checks fail anew with every run that meets the same trouble, or a session that is still running."""
_SESSION_COLUMNS: Final = [*SESSION_KEY, "state", "opened", "closed", "lost_receipts", "kinds"]


def absences(workspace: Workspace) -> list[Trouble]:
    """What has not come in time. True only while no input is waiting to be read."""
    state, now = workspace.state, workspace.clock()
    flawed = workspace.table(SESSIONS.table).read(_SESSION_COLUMNS, where=pl.col("state") != "whole")
    return [
        *troubles.silent_suites(state, now, workspace.config.evidence.silence),
        *troubles.broken_sessions(state, flawed.sort(SESSION_KEY).iter_rows(named=True), now),
    ]


def survey_run(run: Run) -> tuple[list[Trouble], list[str]]:
    """The troubles after a run, and the scopes of the checks that it passed."""
    workspace = run.workspace
    checks = [check for check in run.checks if check.name not in _HAVE_THEIR_OWN_RULE]
    found = [
        *troubles.logged_troubles(workspace.state),
        *(absences(workspace) if run.intake else []),
        *troubles.inconsistent_sessions(_conflicts(workspace).iter_rows(named=True)),
        # A blocking check fails the run, and is told as its cause.
        *(failed_check(check) for check in checks if not check.passed and not check.blocking),
    ]
    return found, [check_scope(check) for check in checks if check.passed]


def _conflicts(workspace: Workspace) -> pl.DataFrame:
    turns = workspace.table(PACKETS.table).read(
        [*SESSION_KEY, "conflicts"], where=pl.col("observation_integrity") == "inconsistent"
    )
    codes = pl.col("conflicts").list.explode().unique().sort()
    return turns.group_by(SESSION_KEY).agg(codes, turns=pl.len()).sort(SESSION_KEY)
