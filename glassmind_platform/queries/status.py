"""Every agent and declared claim, as they stand now. Reading the status writes nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Final, Literal

import polars as pl

from glassmind_platform.audit import events as ev
from glassmind_platform.audit.state import ClaimRecord, Standing, State, agents_named
from glassmind_platform.claims.claim import Claim, Quantile
from glassmind_platform.claims.measuring import Measurement
from glassmind_platform.judging.causes import SNAPSHOT, cause_of, why_stale
from glassmind_platform.judging.declarations import use_config
from glassmind_platform.judging.hearing import judge_missed
from glassmind_platform.judging.readings import weakest
from glassmind_platform.judging.snapshots import evaluate_unadopted
from glassmind_platform.judging.staleness import expire
from glassmind_platform.receipts.canonical import canonical_json, load_canonical
from glassmind_platform.receipts.predicate_text import describe_value
from glassmind_platform.redaction.showing import shown
from glassmind_platform.review.evidence import LakeEvidence
from glassmind_platform.text import nearest_names
from glassmind_platform.views.evidence import MEASUREMENTS, SESSIONS
from glassmind_platform.workspace import Workspace

ClaimState = Literal["live", "stale", "falsified", "unsupported"]

EXIT_CODES: Final[dict[ClaimState, int]] = {"falsified": 3, "stale": 4, "unsupported": 5}
_WORST_FIRST: Final[tuple[Standing, ...]] = ("falsified", "stale", "live")
_SIGNS: Final = {"at_least": "≥", "at_most": "≤"}


@dataclass(frozen=True)
class VersionFigure:
    profile: Any
    """None where it was erased."""
    measured_value: float | None
    n: int


@dataclass(frozen=True)
class SliceFigure:
    where: dict[str, Any]
    measured_value: float | None
    n: int


@dataclass(frozen=True, kw_only=True)
class ClaimStatus:
    """One declared claim. What was not measured is None, never 0."""

    id: str
    text: str
    state: ClaimState
    cause: ev.StaleCause | None
    """Why it is stale. None in every other state."""
    reason: str
    warning: str | None
    suite: str
    metric: str
    direction: Literal["at_least", "at_most"]
    threshold: float
    tolerance: float
    quantile: Quantile | None
    """Set for a claim on a percentile. Its threshold and values are then the share that keeps to this."""
    where: dict[str, Any]
    """The tags of the episodes that it is about. Empty for the whole suite."""
    rule: Literal["fixture", "sequential"] | None
    measured_value: float | None
    """Of the weakest serving version. For a falsified claim, of the evidence that falsified it."""
    n: int | None
    n_missing: int | None
    coverage: float | None
    interval: tuple[float, float] | None
    """A 95% confidence interval."""
    measured_at: datetime | None
    expires_at: datetime | None
    claim_hash: str | None
    felled_by: VersionFigure | None
    versions: tuple[VersionFigure, ...]
    """Each that serves, the one heard last at the end."""
    weak_slices: tuple[SliceFigure, ...]

    @property
    def asserts(self) -> str:
        tagged = f" where {canonical_json(self.where).decode()}" if self.where else ""
        asked = f"{_SIGNS[self.direction]} {self.threshold:g}{tagged}"
        if quantile := self.quantile:
            return f"share with {self.metric} {_SIGNS[quantile.direction]} {quantile.bound:g} is {asked}"
        return f"{self.metric} {asked}"


@dataclass(frozen=True, kw_only=True)
class AgentStatus:
    agent: str
    selfmodel_root: str | None
    state: Standing | None
    """The worst of the newest checkpoint's and the signed claims'. None where nothing is signed yet."""
    checkpoint_state: Standing | None
    governance_policy_hash: str
    claims: tuple[ClaimStatus, ...]


def current_state(workspace: Workspace) -> State:
    """The audit log, plus what the next run will make of the config and the clock. Nothing is stored."""
    ledger, evidence, now = workspace.ledger, LakeEvidence(workspace), workspace.clock()
    try:
        ledger.consider(workspace.lost_history(), now)
        ledger.consider(use_config(ledger.state, workspace.settings()), now)
        ledger.consider(judge_missed(ledger.state, evidence, now), now)
        ledger.consider(expire(ledger.state, now), now)
        ledger.consider(evaluate_unadopted(ledger.state, evidence, now), now)
    finally:
        if ledger.state.size > ledger.log.size:
            workspace.forget()
    return ledger.state


def read_status(workspace: Workspace, agent: str | None = None) -> list[AgentStatus]:
    state = current_state(workspace)
    return [status_of(workspace, state, name) for name in agents_named(state, agent)]


def status_of(workspace: Workspace, state: State, agent: str) -> AgentStatus:
    head = state.agent(agent).newest_checkpoint
    claims = claim_statuses(workspace, state, state.claims_of(agent))
    states = {head.state, *(claim.state for claim in claims)} if head else set()
    return AgentStatus(
        agent=agent,
        selfmodel_root=head.root if head else None,
        state=next((each for each in _WORST_FIRST if each in states), None),
        checkpoint_state=head.state if head else None,
        governance_policy_hash=state.governance_hash(agent),
        claims=claims,
    )


def exit_code(agents: list[AgentStatus]) -> int:
    return min(
        (EXIT_CODES[claim.state] for agent in agents for claim in agent.claims if claim.state != "live"),
        default=0,
    )


def claim_statuses(workspace: Workspace, state: State, claims: Sequence[Claim]) -> tuple[ClaimStatus, ...]:
    sessions = {
        (claim.agent, state.lots[position].session)
        for claim in claims
        for position in _positions_shown(state, claim)
    }
    rows = (
        workspace.table(SESSIONS.table).read(["profile_sha256", "profile"], sessions=sessions).drop_nulls()
        if sessions
        else None
    )
    profiles = {
        digest: shown(load_canonical(text)) for digest, text in (() if rows is None else rows.iter_rows())
    }
    return tuple(_claim_status(workspace, state, claim, profiles) for claim in claims)


def _versions(latest: ev.ClaimEvaluated) -> tuple[ev.VersionRead, ...]:
    if latest.versions or latest.measurement is None or latest.evidence_position is None:
        return latest.versions or ()
    return (ev.VersionRead(latest.evidence_position, latest.measurement, latest.evidence_position),)


def _positions_shown(state: State, claim: Claim) -> list[int]:
    agent = state.agent(claim.agent)
    record, latest = agent.records.get(claim.claim_id), agent.evaluations[claim.claim_id]
    fall = [record.falsified.evidence_position] if record and record.falsified else []
    return fall + [each.evidence_position for each in _versions(latest)]


def _claim_status(
    workspace: Workspace, state: State, claim: Claim, profiles: Mapping[str, Any]
) -> ClaimStatus:
    def figure(position: int, measured: Measurement) -> VersionFigure:
        return VersionFigure(profiles.get(state.lots[position].profile), measured.value, measured.n)

    agent = state.agent(claim.agent)
    record, latest = agent.records.get(claim.claim_id), agent.evaluations[claim.claim_id]
    is_about_this = record is None or (record.terms.suite, record.terms.metric) == (claim.suite, claim.metric)
    versions = _versions(latest) if is_about_this else ()
    measured = lot = felled_by = None
    reason, warning = (
        _explain(record, latest) if record else (_why_unsupported(workspace, claim, latest), None)
    )
    if record and record.falsified_on and record.felled_by:
        lot, measured = record.falsified_on, record.felled_by if is_about_this else None
        felled_by = figure(lot.position, record.felled_by)
        if len(versions) > 1 and felled_by.profile is not None:
            reason += f". The version that fell is {describe_value(felled_by.profile, 200)}"
    elif versions:
        worst = weakest(record.terms if record else claim, versions)
        lot, measured = state.lots[worst.evidence_position], worst.measurement
    return ClaimStatus(
        id=claim.claim_id,
        text=claim.claim_text,
        state=record.state if record else "unsupported",
        cause=cause_of(record) if record else None,
        reason=reason,
        warning=warning,
        suite=claim.suite,
        where=claim.where,
        quantile=claim.quantile or None,
        metric=claim.metric,
        direction=claim.direction,
        threshold=claim.threshold,
        tolerance=claim.tolerance,
        rule=latest.rule or (record.statement.applied_rule if record else None),
        measured_value=measured.value if measured else None,
        n=measured.n if measured else None,
        n_missing=measured.n_missing if measured else None,
        coverage=measured.coverage if measured else None,
        interval=(measured.low, measured.high)
        if measured and measured.low is not None and measured.high is not None
        else None,
        measured_at=lot.settled.ended_at if lot else None,
        expires_at=record.expires_at if record and record.state != "falsified" else None,
        claim_hash=record.added.claim_hash if record else None,
        felled_by=felled_by,
        versions=tuple(figure(each.evidence_position, each.measurement) for each in versions),
        weak_slices=tuple(SliceFigure(each.where, each.measured_value, each.n) for each in record.weak_slices)
        if record
        else (),
    )


def _explain(record: ClaimRecord, latest: ev.ClaimEvaluated) -> tuple[str, str | None]:
    """The reason for an adopted claim's state, and what else its owner should know."""
    if record.falsified:
        if latest.finding == "falsified":
            return latest.reason, None
        way_back = f"; {SNAPSHOT} adopts it anew" if latest.finding == "holds" else ""
        return record.falsified.reason, f"since then, {latest.reason}{way_back}"
    if record.changes:
        is_said = latest.finding == "holds" or any(
            change.reason in latest.reason for change in record.changes
        )
        return why_stale(record), None if is_said else latest.reason
    if latest.finding != "holds":
        return "its evidence is within what it allows, or too little to say otherwise", latest.reason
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
