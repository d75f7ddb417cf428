"""What the audit log adds up to. `State.apply` records decisions, and makes none."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal, TypeVar

from glassmind_platform.evidence.receipt import GATE_AGENT
from glassmind_platform.proof.merkle import leaf_hash, root_of_digests
from glassmind_platform.selfmodel import events as ev
from glassmind_platform.selfmodel.claims import Claim
from glassmind_platform.selfmodel.governance import governance_hash
from glassmind_platform.selfmodel.sequential import Wealth
from glassmind_platform.selfmodel.statements import CheckpointBody, ClaimStatement, FailureMode
from glassmind_platform.selfmodel.timeline import Step, Timeline

Standing = Literal["live", "stale", "falsified"]
SessionKey = tuple[str, str]
Kind = TypeVar("Kind", bound=ev.Event)


@dataclass
class Checkpoint:
    root: str
    body: CheckpointBody
    position: int
    created_at: datetime
    state: Standing = "live"
    stale_at: datetime | None = None
    stale_reason: str | None = None
    falsified_at: datetime | None = None
    falsified_reason: str | None = None


@dataclass
class ClaimRecord:
    """The standing of a claim that was adopted at some time. It belongs to the agent and the claim's id."""

    added: ev.ClaimAdded
    adopted_on: Step
    current: Step
    """The newest evidence that is no trial."""
    renewed_on: Step
    wealth: Wealth
    state: Standing = "live"
    changes: list[ev.MarkedStale] = field(default_factory=list)
    """Why it is stale."""
    falsified: ev.Falsified | None = None
    falsified_on: Step | None = None
    missed: list[Step] = field(default_factory=list)
    """Evidence on its suite that settled while it was withdrawn, and that it has not met yet."""

    @property
    def statement(self) -> ClaimStatement:
        return self.added.statement

    @property
    def expires_at(self) -> datetime | None:
        seconds = self.statement.horizon_seconds
        return None if seconds is None else self.renewed_on.settled.arrived_at + timedelta(seconds=seconds)

    def is_stale_by(self, cause: ev.StaleCause) -> bool:
        return any(change.cause == cause for change in self.changes)


@dataclass
class AgentState:
    name: str
    checkpoints: list[Checkpoint] = field(default_factory=list)
    records: dict[str, ClaimRecord] = field(default_factory=dict)
    evaluations: dict[str, ev.ClaimEvaluated] = field(default_factory=dict)
    """For each claim id, the evaluation that describes it now."""
    timelines: dict[str, Timeline] = field(default_factory=dict)
    failure_modes: list[FailureMode] = field(default_factory=list)
    """All that were found, whether or not a checkpoint lists them yet."""

    @property
    def head(self) -> Checkpoint | None:
        return self.checkpoints[-1] if self.checkpoints else None

    def timeline(self, suite: str) -> Timeline:
        return self.timelines.get(suite) or Timeline()


@dataclass
class SessionProgress:
    arrival_order: int
    first_position: int
    first_arrived_at: datetime
    last_position: int
    last_arrived_at: datetime
    receipts: int = 0
    steps: list[Step] = field(default_factory=list)

    @property
    def is_done(self) -> bool:
        """Every episode has settled, and no evidence has come since."""
        last = self.steps[-1] if self.steps else None
        return last is not None and last.settled.is_final and last.position > self.last_position


@dataclass
class State:
    entries: list[ev.Entry] = field(default_factory=list)
    origin: str | None = None
    key_ids: list[str] = field(default_factory=list)
    """In the order in which they signed. The last signs now."""
    revoked_keys: set[str] = field(default_factory=set)
    erased: dict[str, str] = field(default_factory=dict)
    """For each erased receipt's id, the digest of its links."""
    erasures: dict[SessionKey, list[ev.ReceiptsErased]] = field(default_factory=dict)
    is_erasing: bool = False
    """An erasure is decided, and some file may still hold its content."""
    config: ev.ConfigUsed = field(default_factory=ev.ConfigUsed)
    agents: dict[str, AgentState] = field(default_factory=dict)
    sessions: dict[SessionKey, SessionProgress] = field(default_factory=dict)
    steps: dict[int, Step] = field(default_factory=dict)
    patches: list[ev.PatchDecided] = field(default_factory=list)
    late_signatures: list[ev.LateSignature] = field(default_factory=list)
    touched_at: dict[SessionKey, int] = field(default_factory=dict)
    """For each session, the position of the last event that changed its receipts."""
    last_batch: int = 0
    reviewed_through: int = -1

    @property
    def size(self) -> int:
        return len(self.entries)

    def agent(self, name: str) -> AgentState:
        return self.agents.get(name) or AgentState(name)

    def agent_names(self) -> list[str]:
        return sorted({*self.agents, *(claim.agent for claim in self.config.claims)} - {GATE_AGENT})

    def claims_of(self, agent: str) -> list[Claim]:
        return [claim for claim in self.config.claims if claim.agent == agent]

    def events_of(self, kind: type[Kind]) -> Iterator[Kind]:
        return (entry.event for entry in self.entries if isinstance(entry.event, kind))

    def touched_after(self, position: int) -> list[SessionKey]:
        return [key for key, touched in self.touched_at.items() if touched > position]

    def patch_root(self, agent: str, *, accepted: bool) -> str:
        """The Merkle root of the sorted digests of the patches whose last decision was this."""
        decisions = {
            patch.patch_sha256: patch.accepted for patch in self.patches if patch.agent in (None, agent)
        }
        return root_of_digests(sorted(patch for patch, decision in decisions.items() if decision == accepted))

    def governance_hash(self, agent: str) -> str:
        head = self.agent(agent).head
        return governance_hash(
            self.config.policy,
            binding=self.config.selfmodel_binding,
            root=head.root if head else None,
            falsified=head is not None and head.state == "falsified",
        )

    def apply(self, entry: ev.Entry) -> None:
        self.entries.append(entry)
        event = entry.event
        if isinstance(event, _AGENT_EVENTS):
            self._apply_to_agent(self._enrol(event.agent), entry)
        elif isinstance(event, ev.EvidenceAdmitted):
            self._admit(event, entry.position)
        elif isinstance(event, ev.SignaturesAdmitted):
            self.late_signatures += event.signatures
            self.touched_at |= {(each.agent, each.session): entry.position for each in event.signatures}
        elif isinstance(event, ev.EvidenceReviewed):
            self.reviewed_through = event.through_position
        elif isinstance(event, ev.ConfigUsed):
            self.config = event
        elif isinstance(event, ev.PatchDecided):
            self.patches.append(event)
        else:
            self._apply_custody(entry)

    def _apply_custody(self, entry: ev.Entry) -> None:
        match entry.event:
            case ev.LakeCreated() as event:
                self.origin = event.origin
            case ev.KeyAdded() as event:
                self.key_ids.append(event.key_id)
            case ev.KeyRevoked() as event:
                self.revoked_keys.add(event.key_id)
            case ev.ReceiptsErased() as event:
                self.erased |= event.receipts
                self.erasures.setdefault((event.agent, event.session), []).append(event)
                self.touched_at[event.agent, event.session] = entry.position
                self.is_erasing = True
            case ev.ErasuresCompleted():
                self.is_erasing = False

    def _enrol(self, name: str) -> AgentState:
        if name not in self.agents:
            self.agents[name] = AgentState(name)
        return self.agents[name]

    def _admit(self, event: ev.EvidenceAdmitted, position: int) -> None:
        self.last_batch = event.batch
        for admitted in event.sessions:
            key, time = (admitted.agent, admitted.session), event.arrived_at
            self._enrol(admitted.agent)
            if key not in self.sessions:
                self.sessions[key] = SessionProgress(len(self.sessions), position, time, position, time)
            progress = self.sessions[key]
            progress.receipts += admitted.receipts
            if admitted.is_evidence:
                progress.last_position, progress.last_arrived_at = position, time
            self.touched_at[key] = position

    def _apply_to_agent(self, agent: AgentState, entry: ev.Entry) -> None:
        match entry.event:
            case ev.EvidenceSettled() as event:
                step = self.steps[entry.position] = Step(entry.position, event)
                self.sessions[event.agent, event.session].steps.append(step)
                agent.timelines.setdefault(event.suite, Timeline()).add(step)
                self._note_absentees(agent, step)
            case ev.ClaimEvaluated() as event:
                self._note_evaluation(agent, event)
            case ev.MarkedStale() as event:
                _mark_stale(agent, event, entry.at)
            case ev.Falsified() as event:
                _falsify(agent, event, entry, self.steps[event.evidence_position])
            case ev.FailureModeFound() as event:
                agent.failure_modes.append(
                    _failure_mode(entry, agent.name, event.kind, event.name, event.text)
                )
            case ev.SnapshotLanded() as event:
                agent.checkpoints.append(
                    Checkpoint(event.selfmodel_root, event.body, entry.position, entry.at)
                )
            case ev.ClaimAdded() as event:
                step, old = self.steps[event.evidence_position], agent.records.get(event.claim_id)
                wealth = old.wealth if old and old.state != "falsified" else Wealth()
                agent.records[event.claim_id] = ClaimRecord(event, step, step, step, wealth)
            case ev.ClaimCarried() as event:
                record = agent.records[event.claim_id]
                record.state, record.changes, record.missed = "live", [], []
                record.current = record.renewed_on = self.steps[event.evidence_position]

    def _note_absentees(self, agent: AgentState, step: Step) -> None:
        for claim_id, record in agent.records.items():
            if (
                record.state == "stale"
                and record.statement.suite == step.settled.suite
                and all(claim.claim_id != claim_id for claim in self.claims_of(agent.name))
            ):
                record.missed.append(step)

    def _note_evaluation(self, agent: AgentState, event: ev.ClaimEvaluated) -> None:
        record, shown = agent.records.get(event.claim_id), agent.evaluations.get(event.claim_id)
        if event.is_current or shown is None or not shown.is_current or record is None:
            agent.evaluations[event.claim_id] = event
        if record is None or event.evidence_position is None:
            return
        record.wealth = event.wealth or record.wealth
        record.missed = [step for step in record.missed if step.position != event.evidence_position]
        if event.is_current:
            record.current = self.steps[event.evidence_position]
        if event.renews:
            record.renewed_on = self.steps[event.evidence_position]


_AGENT_EVENTS = (
    ev.EvidenceSettled,
    ev.ClaimEvaluated,
    ev.MarkedStale,
    ev.Falsified,
    ev.FailureModeFound,
    ev.SnapshotLanded,
    ev.ClaimAdded,
    ev.ClaimCarried,
)


def _mark_stale(agent: AgentState, event: ev.MarkedStale, at: datetime) -> None:
    head = agent.checkpoints[-1]
    if head.state == "live" and (event.claim_hash is None or event.claim_hash in head.body.capability_claims):
        head.state, head.stale_at, head.stale_reason = "stale", at, event.reason
    if event.claim_id is not None:
        record = agent.records[event.claim_id]
        record.state = "stale"
        record.changes.append(event)


def _falsify(agent: AgentState, event: ev.Falsified, entry: ev.Entry, step: Step) -> None:
    head, record = agent.checkpoints[-1], agent.records[event.claim_id]
    if head.state != "falsified":
        head.state, head.falsified_at = "falsified", entry.at
        head.falsified_reason = f"{event.claim_id}: {event.reason}"
    record.state, record.falsified, record.falsified_on = "falsified", event, step
    mode = _failure_mode(entry, agent.name, "falsified_claim", event.claim_id, event.reason, event.claim_hash)
    agent.failure_modes.append(mode)


def _failure_mode(
    entry: ev.Entry, agent: str, kind: str, name: str, text: str, claim_hash: str | None = None
) -> FailureMode:
    return FailureMode(
        agent=agent,
        kind=kind,
        name=name,
        text=text,
        claim_hash=claim_hash,
        found_at=entry.at,
        found_by_position=entry.position,
        found_by_sha256=leaf_hash(ev.encode_entry(entry)).hex(),
    )
