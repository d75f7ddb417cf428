"""What one run of the pipeline has done so far, and the report and exit code that it comes to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Final

import polars as pl

from glassmind_platform.alerts.claim_troubles import returned_falls
from glassmind_platform.audit import events as ev
from glassmind_platform.claims.claim import ppm
from glassmind_platform.engine.repeats import judge_input_once
from glassmind_platform.engine.unjudged import unjudged_claims
from glassmind_platform.ingest.intake import NAME_THE_RUN, Intake
from glassmind_platform.lake.parts import SessionKey
from glassmind_platform.queries.status import EXIT_CODES, AgentStatus, ClaimState, exit_code, read_status
from glassmind_platform.rows import SESSION_KEY
from glassmind_platform.runs import Alert, CheckOutcome, Run, Undelivered
from glassmind_platform.text import plural
from glassmind_platform.traces.waiting import SCORES_WAIT_DAYS
from glassmind_platform.views.evidence import MEASUREMENTS
from glassmind_platform.workspace import Workspace

EXIT_INPUT_TROUBLE: Final = 6
_REFUSALS_LISTED: Final = 20
_MEASUREMENTS_LISTED: Final = 1000
_TOLD_OTHERWISE: Final = ("nothing_was_quarantined", "coverage_is_above_its_floor")


@dataclass(frozen=True)
class StateChange:
    agent: str
    claim: str
    before: ClaimState
    after: ClaimState


@dataclass(frozen=True)
class Fall:
    agent: str
    claim: str
    reason: str
    measured_value: float | None
    n: int
    is_over: bool
    """The claim was signed again in the same run."""


@dataclass(frozen=True)
class Landed:
    agent: str
    selfmodel_root: str


@dataclass(frozen=True)
class Ingested:
    files: int
    lines: int
    taken: int
    repeated: int
    refused_lines: int
    refused_files: int
    refusals: list[ev.Refusal]
    """The first few. The `quarantine` table has them all."""
    waiting: list[str]


@dataclass(frozen=True, kw_only=True)
class RunReport:
    """What `glassmind run --json` prints."""

    exit_code: int
    agents: list[AgentStatus]
    changes: list[StateChange]
    """Each claim's state before the whole run and after it, where they differ."""
    checkpoints: list[Landed]
    lake: str
    created_lake: bool
    ingested: Ingested
    measurements: list[dict[str, Any]]
    """Of the sessions that this run read, claimed metrics first, up to a limit."""
    measurement_count: int
    falls: list[Fall]
    """Each that this run found, also where better evidence followed."""
    thin_evidence: list[str]
    failed_commands: list[str]
    not_judged: list[str]
    """Why input that was named did not reach any claim."""
    checks: list[CheckOutcome]
    alerts: list[Alert]
    """Those that this run raised."""
    undelivered: list[Undelivered]

    def trouble(self) -> list[str]:
        """Whatever went wrong short of a claim's state, a line each."""
        read = self.ingested
        lines = [
            f"{each.file}{f':{each.line}' if each.line else ''}: {each.reason}" for each in read.refusals
        ]
        if (more := read.refused_lines + read.refused_files - len(read.refusals)) > 0:
            lines.append(f"{more:,} more were refused; see `glassmind query 'SELECT * FROM quarantine'`")
        lines += [f"{file}: it is still being written, and waits for its end" for file in read.waiting]
        lines += [
            f"claim {each.claim} fell, and was then signed again: {each.reason}"
            for each in self.falls
            if each.is_over
        ]
        lines += self.failed_commands + self.thin_evidence + self.not_judged
        warnings = (each for each in self.checks if not each.passed and each.name not in _TOLD_OTHERWISE)
        return lines + [f"{each.message} ({'; '.join(each.offenders[:3])})" for each in warnings]


def report_on(run: Run, commands: Sequence[ev.SuiteRan] = (), *, snapshot: bool = False) -> RunReport:
    workspace, intake = run.workspace, run.intake or Intake()
    agents, measurements = read_status(workspace), _measurements(workspace, intake.sessions)
    events = [entry.event for entry in run.decisions]
    thin = [f"claim {each.claim_id}: {each.reason}" for each in _thin_evidence(events).values()]
    failed = [f"suite {each.suite}: {each.failure}" for each in commands if each.failure]
    counts: dict[str, Any] = {name: getattr(intake, name) for name in Ingested.__dataclass_fields__}
    falls = [] if intake.is_history else _falls(events, agents)
    returned = [each.headline for each in returned_falls(workspace.state, intake.copied)]
    refused = [f"input was refused in {each.file}" for each in intake.refusals[:1]]
    found = {
        EXIT_CODES["falsified"]: [f"claim {each.claim} fell: {each.reason}" for each in falls],
        EXIT_CODES["stale"]: _doubts(events, agents),
        EXIT_INPUT_TROUBLE: thin + refused + returned,
    }
    earlier = judge_input_once(workspace, intake, found, exit_code(agents), snapshot)
    codes = [exit_code(agents), EXIT_INPUT_TROUBLE * bool(failed), earlier.exit_code if earlier else 0]
    unjudged = unjudged_claims(run, agents)
    codes.append(EXIT_CODES["unsupported"] * bool(unjudged))
    recalled = [f"when this input was first given, {each}" for each in earlier.reasons] if earlier else []
    return RunReport(
        exit_code=min(filter(None, [*codes, *(code for code in found if found[code])]), default=0),
        agents=agents,
        changes=[
            StateChange(agent.agent, claim.id, before, claim.state)
            for agent in agents
            for claim in agent.claims
            if (before := run.states_before.get((agent.agent, claim.id), "unsupported")) != claim.state
        ],
        checkpoints=[
            Landed(each.agent, each.selfmodel_root) for each in events if isinstance(each, ev.SnapshotLanded)
        ],
        lake=workspace.store.root,
        created_lake=intake.created_lake,
        ingested=replace(Ingested(**counts), refusals=intake.refusals[:_REFUSALS_LISTED]),
        measurements=_with_one_interval(measurements.head(_MEASUREMENTS_LISTED).to_dicts(), events, agents),
        measurement_count=measurements.height,
        falls=falls,
        thin_evidence=thin,
        failed_commands=failed,
        not_judged=_why_not_judged(run, intake, measurements) + returned + recalled + unjudged,
        checks=run.checks,
        alerts=run.told.alerts,
        undelivered=run.told.undelivered,
    )


def _falls(events: Sequence[ev.AnyEvent], agents: Sequence[AgentStatus]) -> list[Fall]:
    states = {(agent.agent, claim.id): claim.state for agent in agents for claim in agent.claims}
    return [
        Fall(
            each.agent,
            each.claim_id,
            each.reason,
            each.measurement.value,
            each.measurement.n,
            states.get((each.agent, each.claim_id)) != "falsified",
        )
        for each in events
        if isinstance(each, ev.Falsified)
    ]


def _what_waits(intake: Intake) -> Iterator[str]:
    if count := intake.unfinished_traces:
        yield (
            f"the root span of {plural(count, 'trace')} has not come. A run takes them when it does, or else "
            'after [traces] wait; if roots are never exported, write wait = "0s"'
        )
    if count := intake.stray_scores:
        yield f"the episode of {plural(count, 'score')} has not come. They wait for {SCORES_WAIT_DAYS} days"


def _doubts(events: Sequence[ev.AnyEvent], agents: Sequence[AgentStatus]) -> list[str]:
    """Of the claims that this input has left stale by its own results."""
    stale = {(agent.agent, claim.id) for agent in agents for claim in agent.claims if claim.state == "stale"}
    return [
        f"claim {each.claim_id} went stale: {each.reason}"
        for each in events
        if isinstance(each, ev.MarkedStale)
        and each.cause in ("partial", "clock", "shortfall")
        and (each.agent, each.claim_id) in stale
    ]


def _why_not_judged(run: Run, intake: Intake, measurements: pl.DataFrame) -> list[str]:
    claimed = {(each.agent, each.suite) for each in run.workspace.config.claim}
    if waiting := list(_what_waits(intake)):
        return waiting
    if not intake.was_named or not claimed:
        return []
    # What a failed run took in is judged by this one.
    if not (intake.taken or intake.refusals or intake.waiting or run.unreviewed):
        return [f"this input was taken in before, and is not judged again. {NAME_THE_RUN}"]
    older = [entry.event for entry in run.decisions if isinstance(entry.event, ev.ClaimEvaluated)]
    if not intake.is_history and (
        names := sorted({each.claim_id for each in older if each.finding == "older"})
    ):
        return [f"some input is dated before the evidence of {', '.join(names)}, and was taken as the past"]
    found = measurements.select("agent", "suite").unique(maintain_order=True).rows()
    if not found or claimed.intersection(found):
        return []
    listed = ", ".join(f"{agent} on {suite}" for agent, suite in found[:3])
    return [f"no claim is about this input ({listed}), so it was not judged. Check --agent and --suite"]


def _thin_evidence(events: Sequence[ev.AnyEvent]) -> dict[tuple[str, str], ev.ClaimEvaluated]:
    """By claim. A thin run stays thin, but a window that later episodes of this run made whole does not."""
    thin = {}
    for event in (each for each in events if isinstance(each, ev.ClaimEvaluated)):
        if event.finding == "thin":
            thin[event.agent, event.claim_id] = event
        elif event.rule == "sequential":
            thin.pop((event.agent, event.claim_id), None)
    return thin


def _with_one_interval(
    rows: list[dict[str, Any]], events: Sequence[ev.AnyEvent], agents: Sequence[AgentStatus]
) -> list[dict[str, Any]]:
    """A score that a claim measured takes its interval, which knows the range and counts repeats once."""
    claims = {(agent.agent, claim.id): claim for agent in agents for claim in agent.claims}
    intervals = {
        (each.agent, claim.suite, claim.metric, ppm(measured.value)): {
            "low": measured.low,
            "high": measured.high,
        }
        for each in events
        if isinstance(each, ev.ClaimEvaluated)
        and (claim := claims.get((each.agent, each.claim_id)))
        and not (claim.where or claim.quantile or each.rule == "sequential")
        and (measured := each.measurement)
        and measured.value is not None
    }
    return [
        row | intervals.get((row["agent"], row["suite"], row["metric"], ppm(row["value"])), {})
        if row["value"] is not None
        else row
        for row in rows
    ]


def _measurements(workspace: Workspace, sessions: Sequence[SessionKey]) -> pl.DataFrame:
    order = pl.DataFrame(sessions, dict.fromkeys(SESSION_KEY, pl.String), orient="row").with_row_index(
        "order"
    )
    rows = workspace.table(MEASUREMENTS.table).read(sessions=sessions).join(order, on=SESSION_KEY)
    claims = [
        (pl.col("suite") == each.suite) & (pl.col("metric") == each.metric) for each in workspace.config.claim
    ]
    is_claimed = pl.any_horizontal(pl.col("n") < 0, *claims).fill_null(False)
    # Each agent gets its turn, so that one large harness does not hide the other files.
    in_order = rows.sort(~is_claimed, "order", "metric").drop("order")
    return in_order.sort(~is_claimed, pl.int_range(pl.len()).over("agent"), maintain_order=True)
