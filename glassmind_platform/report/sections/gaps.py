"""What was expected and never came, and from whom. Absence is told as loudly as failure."""

from dataclasses import dataclass
from typing import Final

import polars as pl

from glassmind_platform.report.scope import Capped, Scope, capped, capped_rows
from glassmind_platform.rows import SESSION_KEY
from glassmind_platform.views.decisions import QUARANTINE
from glassmind_platform.views.evidence import EPISODES, PACKETS, SESSIONS, VERDICTS

MOST_ROWS: Final = 15

Rows = Capped[dict[str, object]]


@dataclass(frozen=True)
class Gaps:
    has_evidence: bool
    has_turns: bool
    has_probabilities: bool
    silent_suites: Capped[tuple[str, str]]
    receipts: Rows
    conflicts: Rows
    sessions: Rows
    episodes: Rows
    refused_lines: int
    """Only counted: what was refused belongs to no agent, and its text was never fit to publish."""

    @property
    def is_empty(self) -> bool:
        lists = (self.silent_suites, self.receipts, self.conflicts, self.sessions, self.episodes)
        return not any(lists) and not self.refused_lines


def gather(scope: Scope) -> Gaps:
    sessions = scope.read(SESSIONS.table, [*SESSION_KEY, "state", "partial", "lost_receipts"])
    flawed = sessions.filter((pl.col("state") != "whole") | pl.col("partial"))
    claimed = {(agent.agent, claim.suite) for agent in scope.agents for claim in agent.claims}
    silent = [(agent, suite) for agent, suite in claimed if not scope.state.agent(agent).timeline(suite).lots]
    unscored = ~pl.col("status").is_in(["scored", "skipped"])
    return Gaps(
        has_evidence=not sessions.is_empty(),
        has_turns=scope.has_rows(PACKETS.table),
        has_probabilities=scope.has_rows(VERDICTS.table, pl.col("outcome_index").is_not_null()),
        silent_suites=capped(sorted(silent), MOST_ROWS),
        receipts=_turns_by(scope, "missing", "missing_producers"),
        conflicts=_turns_by(scope, "conflicts"),
        sessions=capped_rows(scope.newest_first(flawed), MOST_ROWS),
        episodes=_most_first(
            scope.count(EPISODES.table, [*SESSION_KEY, "status", "units"], unscored).with_columns(
                pl.col("count") * pl.col("units")
            ),
            ["agent", "status"],
        ),
        refused_lines=scope.workspace.table(QUARANTINE.table).row_count,
    )


def _turns_by(scope: Scope, *lists: str) -> Rows:
    """Turns, counted for each entry of these list columns of `packets`, which run in parallel."""
    counts = scope.count(PACKETS.table, [*SESSION_KEY, *lists], pl.col(lists[0]).list.len() > 0)
    return _most_first(counts.explode(lists), ["agent", *lists])


def _most_first(counts: pl.DataFrame, by: list[str]) -> Rows:
    totals = counts.group_by(by).agg(pl.col("count").sum(), sessions=pl.col("session").n_unique())
    return capped_rows(totals.sort(-pl.col("count"), *by), MOST_ROWS)
