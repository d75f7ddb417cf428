"""Checks on the reflective plane. With nothing to show, the warnings never call Great Expectations."""

from typing import Final

import polars as pl

from glassmind_platform.audit import events as ev
from glassmind_platform.extensions.diagnostics.queries.pathologies import read_pathologies
from glassmind_platform.extensions.diagnostics.views import CONSENSUS, CORE_METRICS, STATEMENTS
from glassmind_platform.quality.reading import count_written, written
from glassmind_platform.quality.suite import Check, Subject, distinct, equal, one_of
from glassmind_platform.rows import SESSION_KEY, TURN_KEY
from glassmind_platform.runs import Run
from glassmind_platform.views.decisions import CLAIM_EVALUATIONS
from glassmind_platform.views.evidence import DECISION_GRAPH


def _core_figures(run: Run) -> Subject:
    frames = (
        frame.select(
            *SESSION_KEY,
            "metric",
            has_value=pl.col("value").is_not_null(),
            has_turns=pl.col("denominator") > 0,
        )
        for frame in written(run, CORE_METRICS.table)
    )
    return Subject(distinct(frames, [*SESSION_KEY, "metric"]), count_written(run, CORE_METRICS.table))


def _malformed(run: Run) -> Subject:
    frames = [
        frame.explode("problems").drop_nulls("problems").rename({"problems": "problem"})
        for view in (DECISION_GRAPH, CONSENSUS, STATEMENTS)
        for frame in written(run, view.table, [*TURN_KEY, "problems"])
    ]
    return Subject(distinct(frames, TURN_KEY), sum(frame.height for frame in frames))


def _watched_pathologies(run: Run) -> Subject:
    """In the sessions that this run saw end, which includes those that it found to have gone quiet."""
    watched = run.workspace.config.reflection.pathologies.alert_on
    settled = (entry.event for entry in run.decisions if isinstance(entry.event, ev.EvidenceSettled))
    ended = {(each.agent, each.session) for each in settled if each.closes_run} if watched else set()
    rows = [
        {"agent": each.agent, "session": each.session, "episode": each.episode, "pathology": each.pathology}
        for each in read_pathologies(run.workspace, ended)
        if each.pathology in watched
    ]
    return Subject(distinct([pl.DataFrame(rows)], ["episode"]) if rows else pl.DataFrame(), len(rows))


CHECKS: Final = (
    Check(
        name="core_metrics_rest_on_turns",
        table=CORE_METRICS.table,
        blocking=True,
        promise="a core metric has a value exactly when it has turns to count",
        remedy="Run `glassmind rebuild`. If that does not help, this is a fault in Glass Mind.",
        subject=_core_figures,
        expectations=equal("has_value", "has_turns"),
    ),
    Check(
        name="reflective_receipts_are_well_formed",
        table=CORE_METRICS.table,
        blocking=False,
        promise="every decision, attestation, reflection and projection is well formed",
        remedy="Each counts as failing or not observed, and its packet stands. Mend its producer.",
        subject=_malformed,
        expectations=one_of("problem", "none"),
    ),
    Check(
        name="no_watched_pathology_shows",
        table=CLAIM_EVALUATIONS.table,
        blocking=False,
        promise="no session shows a pathology that `alert_on` lists",
        remedy="`glassmind pathologies` lists the turns that show it.",
        subject=_watched_pathologies,
        expectations=one_of("pathology", "none"),
    ),
)
