"""Reading from the lake what the rules in `troubles` need.

Every run adds evaluations and sessions, and few of them matter for long. So a survey reads those that are
new, and those that still mattered to the last one. Without its bookmark it reads all, and finds the same.
"""

import contextlib
from datetime import datetime
from typing import Final, NamedTuple

import msgspec
import polars as pl

from glassmind_platform.alerts import claim_troubles, troubles
from glassmind_platform.alerts.failures import check_scope, failed_check
from glassmind_platform.alerts.wording import LOG_SCOPE, SILENCE_SCOPE
from glassmind_platform.audit import events as ev
from glassmind_platform.audit.events.alerts import Trouble
from glassmind_platform.ingest.bookmarks import load_bookmarks
from glassmind_platform.ingest.files import shown_name
from glassmind_platform.lake.parts import SessionKey
from glassmind_platform.lake.schema import TableSpec
from glassmind_platform.rows import SESSION_KEY
from glassmind_platform.runs import Run
from glassmind_platform.views.evidence import PACKETS, SESSIONS
from glassmind_platform.workspace import PRIVATE_FOLDER, Workspace

_HAVE_THEIR_OWN_RULE: Final = (
    "nothing_was_quarantined",
    "sessions_are_whole",
    "packets_are_consistent",
    "claimed_suites_have_evidence",
    "coverage_is_above_its_floor",
)
"""These checks fail anew with every run that meets the same trouble, or a session that is still running."""
_SESSION_COLUMNS: Final = [*SESSION_KEY, "state", "opened", "closed", "lost_receipts", "kinds"]


class Findings(NamedTuple):
    troubles: list[Trouble]
    scopes: list[str]
    """What was looked at. An earlier trouble of such a scope has ended, unless it was found again."""

    def and_(self, other: "Findings") -> "Findings":
        return Findings(self.troubles + other.troubles, self.scopes + other.scopes)


class _Bookmark(msgspec.Struct, frozen=True):
    position: int = -1
    at: datetime | None = None
    """Of the entry at `position`, by which another log is told from this one."""
    reviewed_through: int = -1
    positions: list[int] = []
    flawed_sessions: list[SessionKey] = []


class Survey:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._state = workspace, workspace.state
        self._path = workspace.home / PRIVATE_FOLDER / "surveyed.json"
        state, last = self._state, self._last_bookmark()
        recent = [
            *(state.entries[position] for position in last.positions),
            *state.entries_of(ev.ClaimEvaluated, ev.SuiteRan, after=last.position),
        ]
        self._lasting = troubles.still_mattering(state, recent)
        self._touched = state.touched_after(last.reviewed_through)
        self._flawed = last.flawed_sessions
        self._size, self._reviewed_through = state.size, state.reviewed_through

    def logged(self) -> Findings:
        found = list(troubles.logged_troubles(self._state, self._lasting))
        return Findings(found, [LOG_SCOPE, *claim_troubles.met_claims(self._state)])

    def absences(self) -> Findings:
        """What has not come in time. True only while no input is waiting to be read."""
        state, now = self._state, self._workspace.clock()
        rows = self._read(SESSIONS.table, _SESSION_COLUMNS, [*self._flawed, *self._touched]).sort(SESSION_KEY)
        flawed, whole = rows.filter(pl.col("state") != "whole"), rows.filter(state="whole")
        self._flawed = flawed.select(SESSION_KEY).rows()
        return Findings(
            [
                *troubles.silent_suites(state, now, self._workspace.config.evidence.silence),
                *troubles.broken_sessions(state, flawed.iter_rows(named=True), now),
            ],
            [SILENCE_SCOPE, *(troubles.session_scope(*key) for key in whole[SESSION_KEY].rows())],
        )

    def after(self, run: Run) -> Findings:
        checks = [check for check in run.checks if check.name not in _HAVE_THEIR_OWN_RULE]
        found = self.logged().and_(self.absences()) if run.intake else self.logged()
        return found.and_(
            Findings(
                [
                    *troubles.inconsistent_sessions(self._conflicts().iter_rows(named=True)),
                    *claim_troubles.returned_falls(self._state, run.intake.copied if run.intake else ()),
                    # A blocking check fails the run, and is told as its cause.
                    *(failed_check(check) for check in checks if not check.passed and not check.blocking),
                ],
                [*(check_scope(check) for check in checks if check.passed), *self._mended(run)],
            )
        )

    def leave_bookmark(self) -> None:
        """Once all that a whole run's survey found has been told."""
        if not self._size:
            return
        last, positions = self._state.entries[self._size - 1], [each.position for each in self._lasting]
        mark = _Bookmark(last.position, last.at, self._reviewed_through, positions, self._flawed)
        with contextlib.suppress(OSError):
            self._path.write_bytes(msgspec.json.encode(mark))

    def _last_bookmark(self) -> _Bookmark:
        with contextlib.suppress(OSError, msgspec.MsgspecError):
            mark = msgspec.json.decode(self._path.read_bytes(), type=_Bookmark)
            if 0 <= mark.position < self._state.size and self._state.entries[mark.position].at == mark.at:
                return mark
        return _Bookmark()

    def _mended(self, run: Run) -> list[str]:
        """Only a run over the whole inbox shows that a file there is mended or gone."""
        workspace = self._workspace
        if not run.intake or run.source.paths or not self._state.entries.last_position(ev.EvidenceRefused):
            return []
        marks = load_bookmarks(self._path.with_name("bookmarks.json"), workspace.ledger.log)
        refused = {name for name, mark in marks.items() if mark.refusals}
        refused |= {refusal.file for refusal in run.intake.refusals}
        inbox = f"{shown_name(workspace.inbox, workspace.home)}/"
        return troubles.mended_files(self._state, lambda file: file.startswith(inbox) and file not in refused)

    def _conflicts(self) -> pl.DataFrame:
        is_inconsistent = pl.col("observation_integrity") == "inconsistent"
        turns = self._read(PACKETS.table, [*SESSION_KEY, "conflicts"], self._touched, is_inconsistent)
        codes = pl.col("conflicts").list.explode().unique().sort()
        return turns.group_by(SESSION_KEY).agg(codes, turns=pl.len()).sort(SESSION_KEY)

    def _read(
        self, spec: TableSpec, columns: list[str], sessions: list[SessionKey], where: pl.Expr | None = None
    ) -> pl.DataFrame:
        if not sessions:
            return spec.empty().select(columns)
        return self._workspace.table(spec).read(columns, sessions=set(sessions), where=where)
