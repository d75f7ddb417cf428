"""Every agent and declared claim, as they stand now. Reading the status writes nothing."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Final, Literal

import polars as pl

from glassmind_platform.errors import UsageError
from glassmind_platform.pipeline.evidence import LakeEvidence
from glassmind_platform.pipeline.views.evidence import MEASUREMENTS
from glassmind_platform.pipeline.workspace import Workspace
from glassmind_platform.proof.canonical import canonical_json
from glassmind_platform.selfmodel import events as ev
from glassmind_platform.selfmodel.claims import Claim
from glassmind_platform.selfmodel.judging import judge_missed
from glassmind_platform.selfmodel.measuring import Measurement
from glassmind_platform.selfmodel.snapshots import evaluate_unadopted
from glassmind_platform.selfmodel.staleness import expire, use_config
from glassmind_platform.selfmodel.state import ClaimRecord, Standing, State
from glassmind_platform.text import nearest_names

ClaimState = Literal["live", "stale", "falsified", "unsupported"]

EXIT_CODES: Final[dict[ClaimState, int]] = {"falsified": 3, "stale": 4, "unsupported": 5}
_SNAPSHOT: Final = "`glassmind run --snapshot`"


@dataclass(frozen=True, kw_only=True)
class ClaimStatus:
    """One declared claim. What was not measured is None, never 0."""

    id: str
    text: str
    state: ClaimState
    reason: str
    warning: str | None
    suite: str
    metric: str
    direction: Literal["at_least", "at_most"]
    threshold: float
    tolerance: float
    where: dict[str, Any]
    """The tags of the episodes that it is about. Empty for the whole suite."""
    rule: Literal["fixture", "sequential"] | None
    measured_value: float | None
    """The newest measurement. For a falsified claim, the one that falsified it."""
    n: int | None
    n_missing: int | None
    coverage: float | None
    interval: tuple[float, float] | None
    """A 95% confidence interval."""
    measured_at: datetime | None
    expires_at: datetime | None
    claim_hash: str | None

    @property
    def asserts(self) -> str:
        tagged = f" where {canonical_json(self.where).decode()}" if self.where else ""
        return f"{self.metric} {'≥' if self.direction == 'at_least' else '≤'} {self.threshold:g}{tagged}"


@dataclass(frozen=True, kw_only=True)
class AgentStatus:
    agent: str
    selfmodel_root: str | None
    state: Standing | None
    """Of the newest checkpoint. None where there is none yet."""
    governance_policy_hash: str
    claims: tuple[ClaimStatus, ...]


def current_state(workspace: Workspace) -> State:
    """The audit log, plus what the next run will make of the config and the clock. Nothing is stored."""
    ledger, evidence, now = workspace.ledger, LakeEvidence(workspace), workspace.clock()
    try:
        ledger.consider(use_config(ledger.state, workspace.settings()), now)
        ledger.consider(judge_missed(ledger.state, evidence, now), now)
        ledger.consider(expire(ledger.state, now), now)
        ledger.consider(evaluate_unadopted(ledger.state, evidence, now), now)
    finally:
        if ledger.state.size > len(ledger.log.leaves):
            workspace.forget()
    return ledger.state


def read_status(workspace: Workspace, agent: str | None = None) -> list[AgentStatus]:
    state = current_state(workspace)
    return [status_of(workspace, state, name) for name in agents_named(state, agent)]


def agents_named(state: State, agent: str | None) -> list[str]:
    """The one agent, which must exist, or else all."""
    if agent is None:
        return state.agent_names()
    if agent not in state.agent_names():
        known = nearest_names(agent, state.agent_names()) or "none yet"
        raise UsageError(f'There is no agent "{agent}".\nThe agents here are: {known}.')
    return [agent]


def status_of(workspace: Workspace, state: State, agent: str) -> AgentStatus:
    head = state.agent(agent).head
    return AgentStatus(
        agent=agent,
        selfmodel_root=head.root if head else None,
        state=head.state if head else None,
        governance_policy_hash=state.governance_hash(agent),
        claims=tuple(claim_status(workspace, state, claim) for claim in state.claims_of(agent)),
    )


def exit_code(agents: list[AgentStatus]) -> int:
    return min(
        (EXIT_CODES[claim.state] for agent in agents for claim in agent.claims if claim.state != "live"),
        default=0,
    )


def claim_status(workspace: Workspace, state: State, claim: Claim) -> ClaimStatus:
    agent = state.agent(claim.agent)
    record, latest = agent.records.get(claim.claim_id), agent.evaluations[claim.claim_id]
    shown = record.falsified if record and record.falsified else latest
    is_about_this = record is None or (record.statement.suite, record.statement.metric) == (
        claim.suite,
        claim.metric,
    )
    measured: Measurement | None = shown.measurement if is_about_this else None
    step = None if shown.evidence_position is None else state.steps[shown.evidence_position]
    reason, warning = (
        _explain(record, latest) if record else (_why_unsupported(workspace, claim, latest), None)
    )
    return ClaimStatus(
        id=claim.claim_id,
        text=claim.claim_text,
        state=record.state if record else "unsupported",
        reason=reason,
        warning=warning,
        suite=claim.suite,
        where=claim.where,
        metric=claim.metric,
        direction=claim.direction,
        threshold=claim.threshold,
        tolerance=claim.tolerance,
        rule=record.statement.applied_rule if record else latest.rule,
        measured_value=measured.value if measured else None,
        n=measured.n if measured else None,
        n_missing=measured.n_missing if measured else None,
        coverage=measured.coverage if measured else None,
        interval=(measured.low, measured.high)
        if measured and measured.low is not None and measured.high is not None
        else None,
        measured_at=step.settled.ended_at if step else None,
        expires_at=record.expires_at if record and record.state != "falsified" else None,
        claim_hash=record.added.claim_hash if record else None,
    )


def _explain(record: ClaimRecord, latest: ev.ClaimEvaluated) -> tuple[str, str | None]:
    """The reason for an adopted claim's state, and what else its owner should know."""
    if record.falsified:
        has_news = latest.evidence_position not in (None, record.falsified.evidence_position)
        way_back = f"; {_SNAPSHOT} adopts it anew" if latest.finding == "holds" else ""
        return record.falsified.reason, f"since then, {latest.reason}{way_back}" if has_news else None
    if record.changes:
        reasons = {change.cause: change.reason for change in record.changes}
        way_back = f". On evidence from after the change, {_SNAPSHOT} makes it live again"
        return "; ".join(reasons.values()) + way_back, None if latest.finding == "holds" else latest.reason
    if latest.finding != "holds":
        return "no evidence has falsified it", latest.reason
    return latest.reason, record.added.warning


def _why_unsupported(workspace: Workspace, claim: Claim, latest: ev.ClaimEvaluated) -> str:
    if latest.finding == "holds":
        return f"{latest.reason}; `glassmind run` will adopt it"
    if latest.measurement is not None and latest.measurement.n:
        return latest.reason
    # The likeliest cause is a misspelt name, so show the names that do exist.
    known = workspace.table(MEASUREMENTS.table).read(["agent", "suite", "metric"]).unique()
    if known.is_empty():
        return latest.reason if latest.measurement else f"{latest.reason}. The lake holds no measurement yet"
    listed = []
    for column in ("agent", "suite", "metric"):
        names = known[column].drop_nulls().unique().sort().to_list()
        listed.append(f"{column}s: {nearest_names(getattr(claim, column), names)}")
        matching = known.filter(pl.col(column) == getattr(claim, column))
        known = known if matching.is_empty() else matching
    is_misspelt = latest.measurement is not None and claim.metric not in known["metric"]
    cause = f'there is no metric "{claim.metric}"' if is_misspelt else latest.reason
    return f"{cause}. The lake has {'; '.join(listed)}"
