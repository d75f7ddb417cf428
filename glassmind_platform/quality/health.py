"""The health of the evidence. These warn, and block nothing."""

from functools import partial
from typing import Final

import polars as pl

from glassmind_platform.audit import events as ev
from glassmind_platform.audit.silence import last_heard
from glassmind_platform.claims.claim import ppm
from glassmind_platform.ingest.bookmarks import load_bookmarks
from glassmind_platform.quality.reading import count_written, written
from glassmind_platform.quality.suite import MOST_OFFENDERS, Check, Subject, distinct, one_of
from glassmind_platform.rows import EPISODE_KEY, SESSION_KEY, TURN_KEY
from glassmind_platform.runs import Run
from glassmind_platform.text import plural
from glassmind_platform.views.decisions import CLAIM_EVALUATIONS, QUARANTINE
from glassmind_platform.views.evidence import EPISODES, PACKETS, SESSIONS
from glassmind_platform.workspace import PRIVATE_FOLDER

_warning = partial(Check, blocking=False)


def _claimed_suites(run: Run) -> Subject:
    workspace = run.workspace
    heard, now = last_heard(workspace.state), workspace.clock()
    rows = [
        {
            "agent": agent,
            "suite": suite,
            "evidence": "none"
            if at is None
            else "none lately"
            if (now - at).total_seconds() > workspace.config.evidence.silence
            else "recent",
        }
        for (agent, suite), at in heard.items()
    ]
    return Subject(pl.DataFrame(rows), len({(claim.agent, claim.suite) for claim in workspace.config.claim}))


def _coverage(run: Run) -> Subject:
    declared = {(claim.agent, claim.claim_id): claim for claim in run.workspace.state.config.claims}
    events = (entry.event for entry in run.decisions if isinstance(entry.event, ev.ClaimEvaluated))
    measured = [(each, each.measurement) for each in events if each.measurement and each.measurement.size]
    rows = [
        {
            "agent": event.agent,
            "claim": event.claim_id,
            "coverage": ppm(measurement.n / measurement.size) / 1e6,
            "min_coverage": ppm(declared[event.agent, event.claim_id].min_coverage) / 1e6,
        }
        for event, measurement in measured
    ]
    frames = (
        [pl.DataFrame(rows).with_columns(is_enough=pl.col("coverage") >= pl.col("min_coverage"))]
        if rows
        else []
    )
    return Subject(distinct(frames, ["agent", "claim"]), len(measured))


def _session_states(run: Run) -> Subject:
    frames = written(run, SESSIONS.table, [*SESSION_KEY, "state"])
    return Subject(distinct(frames, SESSION_KEY), len(run.sessions_to_check()))


def _conflicts(run: Run) -> Subject:
    frames = (
        frame.with_columns(pl.col("conflicts").list.join(" and ").replace("", "none"))
        for frame in written(run, PACKETS.table, [*TURN_KEY, "conflicts"])
    )
    return Subject(distinct(frames, TURN_KEY), count_written(run, PACKETS.table))


def _episode_conflicts(run: Run) -> Subject:
    frames = (
        frame.select(EPISODE_KEY, inconsistent=pl.col("status") == "inconsistent")
        for frame in written(run, EPISODES.table, [*EPISODE_KEY, "status"])
    )
    return Subject(distinct(frames, EPISODE_KEY), count_written(run, EPISODES.table))


def _refusals(run: Run) -> Subject:
    """Also those of earlier runs, for as long as their files hold them."""
    workspace = run.workspace
    marks = load_bookmarks(workspace.home / PRIVATE_FOLDER / "bookmarks.json", workspace.ledger.log)
    found = [
        *(run.intake.refusals if run.intake else ()),
        *(r for mark in marks.values() for r in mark.refusals),
    ]
    rows = list(dict.fromkeys((each.file, each.line, each.reason) for each in found))
    if len(rows) > MOST_OFFENDERS:
        rest = rows[MOST_OFFENDERS - 1 :]
        files = plural(len({file for file, _, _ in rest}), "file")
        rows[MOST_OFFENDERS - 1 :] = [(files, None, f"{len(rest):,} more; see the `quarantine` table")]
    frame = pl.DataFrame(rows, {"file": pl.String, "line": pl.Int64, "reason": pl.String}, orient="row")
    return Subject(frame, len(rows))


HEALTH_CHECKS: Final = (
    _warning(
        name="nothing_was_quarantined",
        table=QUARANTINE.table,
        promise="all input was taken",
        remedy="Mend each file and deliver it again, or remove it.",
        subject=_refusals,
        expectations=[("ExpectColumnValuesToBeNull", {"column": "reason"})],
    ),
    _warning(
        name="sessions_are_whole",
        table=SESSIONS.table,
        promise="every session is opened, closed and without gaps",
        remedy="A session that is still running is unclosed. Otherwise, look for its lost receipts.",
        subject=_session_states,
        expectations=one_of("state", "whole"),
    ),
    _warning(
        name="packets_are_consistent",
        table=PACKETS.table,
        promise="the receipts of every turn agree with each other",
        remedy="Such turns are evidence for nothing. `conflicts` in the `packets` table says what is wrong.",
        subject=_conflicts,
        expectations=one_of("conflicts", "none"),
    ),
    _warning(
        name="episodes_are_consistent",
        table=EPISODES.table,
        promise="no episode has conflicting turns, outcomes or openings",
        remedy="Such episodes count as missing. One cause is a session name that was used twice.",
        subject=_episode_conflicts,
        expectations=one_of("inconsistent", False),
    ),
    _warning(
        name="claimed_suites_have_evidence",
        table=CLAIM_EVALUATIONS.table,
        promise="every claimed suite has recent evidence",
        remedy="Run the suite, and check that its results reach the workspace.",
        subject=_claimed_suites,
        expectations=one_of("evidence", "recent"),
    ),
    _warning(
        name="coverage_is_above_its_floor",
        table=CLAIM_EVALUATIONS.table,
        promise="each claim's new evidence has the coverage that it asks for",
        remedy="Find out why episodes errored or were lost: the `episodes` table has their status.",
        subject=_coverage,
        expectations=one_of("is_enough", True),
    ),
)
