"""The one plan: each table in its turn, what it is made from, and the checks that follow it.

A stage catches up with whatever its inputs hold, and commits nothing when there is nothing new. So any
stage can be run again, and a run that was cut short is completed by the next.

A stage commits to its own table alone. Only what `receipts` admits and what `alerts` tells also goes into
the audit log, in which every decision must stand.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from glassmind_platform.alerts.telling import tell_of_run
from glassmind_platform.custody.erasing import finish_erasures
from glassmind_platform.engine.last_runs import remembered
from glassmind_platform.errors import GlassmindError
from glassmind_platform.extending import offered
from glassmind_platform.ingest.files import Source
from glassmind_platform.ingest.intake import ingest
from glassmind_platform.lake.schema import AUDIT_EVENTS, RECEIPTS, TableSpec
from glassmind_platform.quality.health import HEALTH_CHECKS
from glassmind_platform.quality.honesty import HONESTY_CHECKS
from glassmind_platform.quality.suite import Check, run_check
from glassmind_platform.review.baselines import log_baseline
from glassmind_platform.review.decisions import review_claims, take_snapshots, views_judged
from glassmind_platform.runs import CheckOutcome, Run
from glassmind_platform.views import decisions, evidence
from glassmind_platform.views.alerts import ALERTS
from glassmind_platform.views.catalog import View
from glassmind_platform.views.inputs import SessionView
from glassmind_platform.views.refresh import refresh
from glassmind_platform.workspace import Workspace


@dataclass(frozen=True)
class Stage:
    table: TableSpec
    group: str
    reads: Sequence[TableSpec] = ()
    decide: Callable[[Run], None] | None = None
    view: View | None = None
    """The rule for its rows. The two tables that hold truth have none."""

    @property
    def checks(self) -> list[Check]:
        every = (*HONESTY_CHECKS, *HEALTH_CHECKS, *offered("checks"))
        return [check for check in every if check.table is self.table]

    def run(self, run: Run, *, decides: bool = True) -> int | None:
        """Returns the number of rows that it derived."""
        if self.decide and decides:
            self.decide(run)
        rows = refresh(run.workspace, self.view) if self.view else None
        run.stages_run.add(self.table.name)
        return rows

    def check(self, run: Run) -> list[CheckOutcome]:
        run.read_once.clear()
        outcomes = [run_check(check, run) for check in self.checks]
        run.checks += outcomes
        return outcomes


@cache
def plan() -> tuple[Stage, ...]:
    return (
        Stage(RECEIPTS, "evidence", decide=_take_in),
        _derived(decisions.QUARANTINE, "evidence", RECEIPTS),
        _derived(evidence.SESSIONS, "evidence"),
        _derived(evidence.PACKETS, "reflection"),
        _derived(evidence.VERDICTS, "reflection"),
        _derived(evidence.DECISION_GRAPH, "reflection"),
        _derived(evidence.ADAPTATIONS, "reflection"),
        _derived(evidence.EPISODES, "reflection"),
        _derived(evidence.MEASUREMENTS, "selfmodel"),
        *(_derived(view, "research") for view in offered("views")),
        Stage(AUDIT_EVENTS, "selfmodel", [view.table for view in views_judged()], _judge),
        _derived(decisions.CLAIM_EVALUATIONS, "selfmodel", AUDIT_EVENTS),
        _derived(decisions.SELFMODEL_RECORDS, "selfmodel", AUDIT_EVENTS),
        _derived(decisions.CAPABILITY_CLAIMS, "selfmodel", decisions.SELFMODEL_RECORDS.table),
        _derived(decisions.FAILURE_MODES, "selfmodel", decisions.SELFMODEL_RECORDS.table),
        _derived(decisions.GOVERNANCE, "governance", decisions.CAPABILITY_CLAIMS.table),
        Stage(ALERTS.table, "governance", [decisions.GOVERNANCE.table], _alert, ALERTS),
    )


def run_plan(run: Run, *, undecided: Collection[TableSpec] = (), checked: bool = True) -> Run:
    """In this process, without Dagster. The stages of the `undecided` tables only derive their rows."""
    with run.workspace.writing(), remembered(run):
        for stage in plan():
            stage.run(run, decides=stage.table not in undecided)
            if checked and (failure := blocked_by(stage.check(run))):
                raise failure
    return run


def admit_only(workspace: Workspace, files: Sequence[Path]) -> None:
    """Take in these files, and leave no view behind. Checks, claims and alerts wait for the next run."""
    run_plan(Run(workspace, Source(files)), undecided=[AUDIT_EVENTS, ALERTS.table], checked=False)


def blocked_by(outcomes: Sequence[CheckOutcome]) -> GlassmindError | None:
    reports = [
        "\n  ".join([f"The check {each.name} failed. {each.message}", *each.offenders[:5]])
        for each in outcomes
        if each.blocking and not each.passed
    ]
    return GlassmindError("\n".join(reports)) if reports else None


def _derived(view: View, group: str, *follows: TableSpec) -> Stage:
    return Stage(view.table, group, view.reads if isinstance(view, SessionView) else follows, view=view)


def _take_in(run: Run) -> None:
    finish_erasures(run.workspace)
    run.intake = ingest(run.workspace, run.source)


def _judge(run: Run) -> None:
    history = run.intake.history if run.intake else set()
    if run.snapshot:
        run.decisions += log_baseline(run.workspace)
        run.decisions += take_snapshots(run.workspace, run.snapshot_agent, history)
    else:
        run.decisions += review_claims(run.workspace, history)


def _alert(run: Run) -> None:
    run.told = tell_of_run(run)
