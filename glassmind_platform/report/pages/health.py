"""What is missing, late or refused, and who owes it. Absence is told as loudly as failure."""

from datetime import datetime, timedelta
from typing import Any, Final

import polars as pl

from glassmind_platform.audit import events as ev
from glassmind_platform.audit.events.alerts import AlertCleared, AlertRaised
from glassmind_platform.audit.silence import last_heard
from glassmind_platform.receipts.receipt import TRACE_SOURCE
from glassmind_platform.report.pages.visit import Visit
from glassmind_platform.report.scope import Capped, Scope, capped, capped_rows
from glassmind_platform.rows import SESSION_KEY
from glassmind_platform.turns.episodes import TURN_SHARES
from glassmind_platform.views.alerts import ALERTS
from glassmind_platform.views.decisions import QUARANTINE
from glassmind_platform.views.evidence import EPISODES, MEASUREMENTS, PACKETS, SESSIONS, VERDICTS

MOST_ROWS: Final = 25

Rows = Capped[dict[str, object]]


def gather(visit: Visit) -> dict[str, Any]:
    scope = visit.scope
    sessions = scope.read(
        SESSIONS.table, [*SESSION_KEY, "state", "partial", "lost_receipts", "producers", "imported"]
    )
    flawed = sessions.filter((pl.col("state") != "whole") | pl.col("partial"))
    found: dict[str, Any] = {
        "failures": capped(standing_failures(scope), MOST_ROWS),
        "silent": capped(silent_suites(scope), MOST_ROWS),
        "commands": capped(_failed_commands(scope), MOST_ROWS),
        "sessions": capped_rows(scope.newest_first(flawed), MOST_ROWS),
        "episodes": _unscored_episodes(scope),
        "scores": _missing_scores(scope, sessions),
        "receipts": _missing_receipts(scope, sessions),
        "conflicts": _most_first(_turns_by(scope, "conflicts"), ["agent", "conflicts"]),
        "refused": _refused(scope),
        "undelivered": _undelivered(scope),
    }
    counts = {name: len(rows) + rows.left_out for name, rows in found.items()}
    if any(counts.values()):
        title, tone = "Something is missing, late or refused", "warning"
    elif sessions.is_empty():
        title, tone = "No evidence has been observed at all", "unclaimed"
    else:
        title, tone = "Nothing is known to be missing, late or refused", "live"
    return found | {
        "title": title,
        "tone": tone,
        "counts": counts,
        "has_evidence": not sessions.is_empty(),
        "has_turns": scope.has_rows(PACKETS.table),
        "has_probabilities": scope.has_rows(VERDICTS.table, pl.col("outcome_index").is_not_null()),
    }


def silent_suites(scope: Scope) -> list[tuple[str, str, datetime | None]]:
    """Claimed suites that were never heard from, or not for `[evidence] silence`."""
    agents, patience = {each.agent for each in scope.agents}, scope.workspace.config.evidence.silence
    return [
        (agent, suite, heard)
        for (agent, suite), heard in last_heard(scope.state).items()
        if agent in agents and (heard is None or scope.now - heard > timedelta(seconds=min(patience, 1e10)))
    ]


def standing_failures(scope: Scope) -> list[AlertRaised]:
    """Jobs and checks that failed, and have not passed since. Newest first."""
    failing: dict[str, AlertRaised] = {}
    for entry in scope.state.entries_of(AlertRaised, AlertCleared):
        if isinstance(event := entry.event, AlertCleared):
            failing.pop(event.alert_id, None)
        elif isinstance(event, AlertRaised) and event.trouble.scope:
            failing[event.alert_id] = event
    return [*reversed(failing.values())]


def _failed_commands(scope: Scope) -> list[ev.SuiteRan]:
    latest = {(ran.suite, ran.agent): ran for ran in scope.state.events_of(ev.SuiteRan)}
    return [ran for ran in latest.values() if ran.failure and scope.only_agent in (None, ran.agent)]


def _unscored_episodes(scope: Scope) -> Rows:
    by, status = [*SESSION_KEY, "status", "units"], pl.col("status")
    ended_badly = scope.count(EPISODES.table, by, ~status.is_in(["scored", "skipped"]))
    # Such an outcome has no score of its own, but may have been given one since.
    bare = scope.read(
        EPISODES.table, [*by, "scores"], (status == "scored") & (pl.col("ended_by") == "nothing")
    )
    is_given = ~pl.element().struct.field("metric").is_in(list(TURN_SHARES))
    empty = bare.filter(~pl.col("scores").list.eval(is_given).list.any())
    counts = pl.concat([ended_badly, empty.group_by(by).agg(count=pl.len().cast(pl.Int64))])
    return _most_first(counts.with_columns(pl.col("count") * pl.col("units")), ["agent", "status"])


def _missing_scores(scope: Scope, sessions: pl.DataFrame) -> Rows:
    """Only some traces get feedback, and some episodes have turns. There, a claim says what is owed."""
    columns = [*SESSION_KEY, "suite", "metric", "n", "n_missing"]
    rows = scope.read(MEASUREMENTS.table, columns, ~pl.col("metric").is_in(list(TURN_SHARES)))
    is_trace = pl.element().struct.field("source") == TRACE_SOURCE
    traced = sessions.filter(pl.col("producers").list.eval(is_trace).list.any())
    totals = (
        rows.join(traced, on=SESSION_KEY, how="anti")
        .group_by("agent", "suite", "metric")
        .agg(pl.col("n", "n_missing").sum())
        .filter(pl.col("n_missing") > 0)
    )
    owed = {(row["agent"], row["suite"], row["metric"]): row for row in totals.iter_rows(named=True)}
    for agent in scope.agents:
        for claim in (each for each in agent.claims if each.n_missing):
            names = {"agent": agent.agent, "suite": claim.suite, "metric": claim.metric}
            counts = {"n": claim.n, "n_missing": claim.n_missing}
            owed.setdefault((agent.agent, claim.suite, claim.metric), names | counts)
    return capped(
        [owed[key] for key in sorted(owed, key=lambda key: (-owed[key]["n_missing"], key))], MOST_ROWS
    )


def _refused(scope: Scope) -> Rows:
    """A file only counts them: what was refused belongs to no agent, and was never fit to publish."""
    table = scope.workspace.table(QUARANTINE.table)
    if not scope.is_live:
        return Capped([], table.row_count)
    rows = table.read(["file", "line", "reason", "refused_at"])
    return capped_rows(rows.sort("refused_at", "file", "line", descending=[True, False, False]), MOST_ROWS)


def _undelivered(scope: Scope) -> Rows:
    failed = pl.col("delivery_errors").list.len() > 0
    rows = scope.read(ALERTS.table, ["position", "headline", "delivery_errors"], failed)
    return capped_rows(rows.sort("position", descending=True), MOST_ROWS if scope.is_live else 0)


def _missing_receipts(scope: Scope, sessions: pl.DataFrame) -> Rows:
    """A trace or a harness has no forecasts, and owes none."""
    turns = _turns_by(scope, "missing", "missing_producers").join(sessions, on=SESSION_KEY)
    owed = turns.filter(~pl.col("imported") | (pl.col("missing") != "forecast"))
    return _most_first(owed, ["agent", "missing", "missing_producers"])


def _turns_by(scope: Scope, *lists: str) -> pl.DataFrame:
    """Turns, counted for each entry of these list columns of `packets`, which run in parallel."""
    counts = scope.count(PACKETS.table, [*SESSION_KEY, *lists], pl.col(lists[0]).list.len() > 0)
    return counts.explode(lists)


def _most_first(counts: pl.DataFrame, by: list[str]) -> Rows:
    totals = counts.group_by(by).agg(pl.col("count").sum(), sessions=pl.col("session").n_unique())
    return capped_rows(totals.sort(-pl.col("count"), *by), MOST_ROWS)
