"""What is missing, late or refused, and who owes it. Absence is told as loudly as failure."""

from datetime import datetime, timedelta
from typing import Any, Final

import polars as pl

from glassmind_platform.audit import events as ev
from glassmind_platform.audit.events.alerts import AlertCleared, AlertRaised
from glassmind_platform.audit.silence import last_heard
from glassmind_platform.ingest.bookmarks import load_bookmarks
from glassmind_platform.lake.parts import SessionKey
from glassmind_platform.queries.status import ClaimStatus
from glassmind_platform.receipts.receipt import TRACE_SOURCE
from glassmind_platform.report.pages.visit import Visit
from glassmind_platform.report.scope import Capped, Scope, capped, capped_rows
from glassmind_platform.rows import SESSION_KEY
from glassmind_platform.turns.episodes import TURN_SHARES
from glassmind_platform.views.alerts import ALERTS
from glassmind_platform.views.decisions import QUARANTINE
from glassmind_platform.views.evidence import EPISODES, MEASUREMENTS, PACKETS, SESSIONS
from glassmind_platform.workspace import PRIVATE_FOLDER

MOST_ROWS: Final = 25
_MOST_SESSIONS: Final = 100
_NEWEST: Final = timedelta(days=1)

Rows = Capped[dict[str, object]]


def gather(visit: Visit) -> dict[str, Any]:
    scope = visit.scope
    sessions = _newest_sessions(scope)
    keys = sessions.select(SESSION_KEY).rows()
    flawed = sessions.filter((pl.col("state") != "whole") | pl.col("partial"))
    silent, scores = silent_suites(scope), _scores(scope, sessions)
    found: dict[str, Any] = {
        "failures": capped(
            [each for each in standing_failures(scope) if each.trouble.kind != "suite_failed"], MOST_ROWS
        ),
        "silent": capped(silent, MOST_ROWS),
        "commands": capped(_failed_commands(scope), MOST_ROWS),
        "unmeasured": capped(_unmeasured_claims(scope, {each[:2] for each in silent}), MOST_ROWS),
        "sessions": capped_rows(flawed, MOST_ROWS),
        "episodes": _unscored_episodes(scope, sessions, scores),
        "scores": _missing_scores(scope, scores),
        "receipts": _missing_receipts(scope, sessions),
        "conflicts": _most_first(_turns_by(scope, keys, "conflicts"), ["agent", "conflicts"]),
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
        "has_turns": sessions["has_turns"].any(),
        "most_sessions": _MOST_SESSIONS,
        "ever_refused": scope.workspace.table(QUARANTINE.table).row_count,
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
    """What alerted and has not ended. Claims, silences, files and sessions have lists of their own."""
    failing: dict[str, AlertRaised] = {}
    for entry in scope.state.entries_of(AlertRaised, AlertCleared):
        if isinstance(event := entry.event, AlertCleared):
            failing.pop(event.alert_id, None)
        elif isinstance(event, AlertRaised) and event.trouble.scope:
            failing[event.alert_id] = event
    return [
        alert
        for alert in reversed(failing.values())
        if alert.trouble.kind not in ("falsified", "stale", "restored", "silence")
        and not alert.trouble.is_its_own_scope
        and (scope.only_agent is None or alert.agent in (None, scope.only_agent))
    ]


def standing_refusals(scope: Scope) -> list[ev.Refusal]:
    """Those whose files still hold them, as for the check that Dagster shows."""
    workspace = scope.workspace
    marks = load_bookmarks(workspace.home / PRIVATE_FOLDER / "bookmarks.json", workspace.ledger.log)
    return [refusal for mark in marks.values() for refusal in mark.refusals]


def _newest_sessions(scope: Scope) -> pl.DataFrame:
    """Each suite's last day of evidence. So Health recovers, and costs no more in an old lake."""
    columns = [*SESSION_KEY, "suite", "state", "partial", "lost_receipts", "producers", "imported", "kinds"]
    ranked = scope.read(SESSIONS.table, columns).join(scope.session_ranks, on=SESSION_KEY).sort("rank")
    dated_at, suite = pl.col("dated_at"), ("agent", "suite")
    is_trace = pl.element().struct.field("source") == TRACE_SOURCE
    return ranked.filter(
        dated_at > dated_at.max().over(suite) - _NEWEST, pl.int_range(pl.len()).over(suite) < _MOST_SESSIONS
    ).with_columns(
        is_traced=pl.col("producers").list.eval(is_trace).list.any().fill_null(False),
        has_turns=pl.col("kinds").list.eval(pl.element().is_in(["forecast", "action"])).list.any(),
    )


def _unmeasured_claims(scope: Scope, silent: set[tuple[str, str]]) -> list[tuple[str, ClaimStatus]]:
    """Their suite is heard from, and has nothing that they are about."""
    return [
        (agent.agent, claim)
        for agent in scope.agents
        for claim in agent.claims
        if claim.state == "unsupported" and not claim.n and (agent.agent, claim.suite) not in silent
    ]


def _failed_commands(scope: Scope) -> list[ev.SuiteRan]:
    latest = {(ran.suite, ran.agent): ran for ran in scope.state.events_of(ev.SuiteRan)}
    return [ran for ran in latest.values() if ran.failure and scope.only_agent in (None, ran.agent)]


def _scores(scope: Scope, sessions: pl.DataFrame) -> pl.DataFrame:
    """Only some traces get feedback, and some episodes have turns. There, a claim says what is owed."""
    return scope.workspace.table(MEASUREMENTS.table).read(
        [*SESSION_KEY, "suite", "metric", "n", "n_missing"],
        sessions=sessions.filter(~pl.col("is_traced")).select(SESSION_KEY).rows(),
        where=~pl.col("metric").is_in(list(TURN_SHARES)),
    )


def _unscored_episodes(scope: Scope, sessions: pl.DataFrame, scores: pl.DataFrame) -> Rows:
    """A session that has some score for every episode is not read."""
    by, status = [*SESSION_KEY, "status", "units"], pl.col("status")
    doubted = sessions.join(scores.filter(n_missing=0), on=SESSION_KEY, how="anti")
    read = scope.workspace.table(EPISODES.table).read
    ended_badly = read(
        by, sessions=doubted.select(SESSION_KEY).rows(), where=~status.is_in(["scored", "skipped"])
    )
    # Such an outcome has no score of its own, but may have been given one since.
    bare = read(
        [*by, "scores"],
        sessions=doubted.filter(~pl.col("is_traced")).select(SESSION_KEY).rows(),
        where=(status == "scored") & (pl.col("ended_by") == "nothing"),
    )
    is_given = ~pl.element().struct.field("metric").is_in(list(TURN_SHARES))
    empty = bare.filter(~pl.col("scores").list.eval(is_given).list.any())
    return _most_first(
        pl.concat([ended_badly, empty.select(by)]).rename({"units": "count"}), ["agent", "status"]
    )


def _missing_scores(scope: Scope, scores: pl.DataFrame) -> Rows:
    totals = (
        scores.group_by("agent", "suite", "metric")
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


def _refused(scope: Scope) -> Capped[ev.Refusal]:
    """A file only counts them: what was refused belongs to no agent, and was never fit to publish."""
    return capped(standing_refusals(scope), MOST_ROWS if scope.is_live else 0)


def _undelivered(scope: Scope) -> Rows:
    failed = pl.col("delivery_errors").list.len() > 0
    rows = scope.read(ALERTS.table, ["position", "headline", "delivery_errors"], failed)
    return capped_rows(rows.sort("position", descending=True), MOST_ROWS if scope.is_live else 0)


def _missing_receipts(scope: Scope, sessions: pl.DataFrame) -> Rows:
    """A trace or a harness has no forecasts, and owes none."""
    keys = sessions.select(SESSION_KEY).rows()
    turns = _turns_by(scope, keys, "missing", "missing_producers").join(sessions, on=SESSION_KEY)
    owed = turns.filter(~pl.col("imported") | (pl.col("missing") != "forecast"))
    return _most_first(owed, ["agent", "missing", "missing_producers"])


def _turns_by(scope: Scope, sessions: list[SessionKey], *lists: str) -> pl.DataFrame:
    """Turns, counted for each entry of these list columns of `packets`, which run in parallel."""
    by = [*SESSION_KEY, *lists]
    turns = scope.workspace.table(PACKETS.table).read(
        by, sessions=sessions, where=pl.col(lists[0]).list.len() > 0
    )
    return turns.group_by(by).agg(count=pl.len().cast(pl.Int64)).explode(lists)


def _most_first(counts: pl.DataFrame, by: list[str]) -> Rows:
    totals = counts.group_by(by).agg(pl.col("count").sum(), sessions=pl.col("session").n_unique())
    return capped_rows(totals.sort(-pl.col("count"), *by), MOST_ROWS)
