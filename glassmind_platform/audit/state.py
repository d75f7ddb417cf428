"""What the audit log adds up to. `State.apply` records decisions, and makes none."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Final, Literal, TypeVar

import msgspec

from glassmind_platform.audit import events as ev
from glassmind_platform.audit.entries import Entries
from glassmind_platform.audit.holdings import Holdings, SessionKey, SessionProgress
from glassmind_platform.audit.lot import Lot, Lots
from glassmind_platform.audit.timeline import Timeline
from glassmind_platform.claims.claim import Claim
from glassmind_platform.claims.governance import governance_hash
from glassmind_platform.claims.measuring import Measurement
from glassmind_platform.claims.sequential import Watch
from glassmind_platform.claims.statements import CheckpointBody, ClaimStatement, FailureMode
from glassmind_platform.errors import UsageError
from glassmind_platform.proof.merkle import leaf_hash, root_of_digests
from glassmind_platform.receipts.receipt import GATE_AGENT
from glassmind_platform.text import nearest_names

Standing = Literal["live", "stale", "falsified"]
Kind = TypeVar("Kind", bound=ev.Event)

BACKDATED: Final = "backdated"
"""Names the watch over evidence that is dated before a claim's own, whichever version it is of."""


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


@dataclass(frozen=True)
class Setback:
    """Where a version failed a claim. No claim that asks as much may be signed on evidence up to here."""

    terms: Claim
    lot: Lot
    episodes_spent: int
    measurement: Measurement
    is_backdated: bool = False


@dataclass(eq=False)
class ClaimRecord:
    """The standing of a claim that was adopted at some time."""

    added: ev.ClaimAdded
    terms: Claim
    """What evidence is held against: the statement that was signed, whatever has been edited since."""
    adopted_on: Lot
    current: Lot
    """The newest evidence that is no trial."""
    renewed_on: Lot
    signed_at: int = 0
    """The position of the event with which it last entered a checkpoint."""
    versions: dict[str, int] = field(default_factory=dict)
    """The profiles that it is signed for, each with the position at which its evidence began."""
    watches: dict[str, Watch] = field(default_factory=dict)
    weak_slices: tuple[ev.WeakSlice, ...] = ()
    felled_by: Measurement | None = None
    state: Standing = "live"
    changes: list[ev.MarkedStale] = field(default_factory=list)
    """Why it is stale."""
    falsified: ev.Falsified | None = None
    falsified_on: Lot | None = None
    missed: list[Lot] = field(default_factory=list)
    """Evidence on its suite that settled while it was withdrawn, and that it has not met yet."""

    @property
    def statement(self) -> ClaimStatement:
        return self.added.statement

    @property
    def expires_at(self) -> datetime | None:
        seconds = self.terms.horizon_seconds
        return None if seconds is None else self.renewed_on.arrived_at + timedelta(seconds=seconds)

    def is_stale_by(self, cause: ev.StaleCause) -> bool:
        return any(change.cause == cause for change in self.changes)


@dataclass
class AgentState:
    name: str
    holdings: Holdings
    checkpoints: list[Checkpoint] = field(default_factory=list)
    records: dict[str, ClaimRecord] = field(default_factory=dict)
    retired: list[ClaimRecord] = field(default_factory=list)
    """Those whose id has gone to a claim about something else."""
    setbacks: list[Setback] = field(default_factory=list)
    evaluations: dict[str, ev.ClaimEvaluated] = field(default_factory=dict)
    """For each claim id, the evaluation that describes it now."""
    failure_modes: list[FailureMode] = field(default_factory=list)
    """All that were found, whether or not a checkpoint lists them yet."""

    @property
    def newest_checkpoint(self) -> Checkpoint | None:
        return self.checkpoints[-1] if self.checkpoints else None

    @property
    def timelines(self) -> dict[str, Timeline]:
        return self.holdings.held.timelines.get(self.name, {})

    def timeline(self, suite: str) -> Timeline:
        return self.timelines.get(suite) or Timeline()


@dataclass
class State:
    holdings: Holdings = field(default_factory=Holdings)
    origin: str | None = None
    format_version: int = 0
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
    patches: list[ev.PatchDecided] = field(default_factory=list)
    late_signatures: list[ev.LateSignature] = field(default_factory=list)
    last_batch: int = 0
    reviewed_through: int = -1

    @property
    def entries(self) -> Entries:
        return self.holdings.entries

    @property
    def lots(self) -> Lots:
        return self.holdings.lots

    @property
    def sessions(self) -> dict[SessionKey, SessionProgress]:
        return self.holdings.held.sessions

    @property
    def touched_at(self) -> dict[SessionKey, int]:
        return self.holdings.held.touched_at

    @property
    def size(self) -> int:
        return len(self.entries)

    def agent(self, name: str) -> AgentState:
        return self.agents.get(name) or AgentState(name, self.holdings)

    def agent_names(self) -> list[str]:
        return sorted({*self.agents, *(claim.agent for claim in self.config.claims)} - {GATE_AGENT})

    def claims_of(self, agent: str) -> list[Claim]:
        return [claim for claim in self.config.claims if claim.agent == agent]

    def entries_of(self, *kinds: type[ev.Event], after: int = -1) -> list[ev.Entry]:
        return self.entries.of(*kinds, after=after)

    def events_of(self, kind: type[Kind], after: int = -1) -> Iterator[Kind]:
        return (entry.event for entry in self.entries_of(kind, after=after) if isinstance(entry.event, kind))

    def touched_after(self, position: int) -> list[SessionKey]:
        return [key for key, touched in self.touched_at.items() if touched > position]

    def patch_root(self, agent: str, *, accepted: bool) -> str:
        """The Merkle root of the sorted digests of the patches whose last decision was this."""
        decisions = {
            patch.patch_sha256: patch.accepted for patch in self.patches if patch.agent in (None, agent)
        }
        return root_of_digests(sorted(patch for patch, decision in decisions.items() if decision == accepted))

    def governance_hash(self, agent: str) -> str:
        head = self.agent(agent).newest_checkpoint
        return governance_hash(
            self.config.policy,
            binding=self.config.selfmodel_binding,
            root=head.root if head else None,
            falsified=head is not None and (head.state == "falsified" or self._has_lost_a_fall(agent, head)),
        )

    def _has_lost_a_fall(self, agent: str, head: Checkpoint) -> bool:
        """An older copy of the lake must not bring back the hash from before a fall."""
        return any(
            (agent, claim_id, "falsified") in lost.not_live
            for claim_id, record in self.agent(agent).records.items()
            for change in record.changes
            if change.cause == "rollback" and change.selfmodel_root == head.root
            for lost in self.events_of(ev.HistoryLost)
        )

    def apply(self, entry: ev.Entry) -> None:
        self.holdings.append(entry)
        event = entry.event
        if isinstance(event, _AGENT_EVENTS):
            self._apply_to_agent(self._enrol(event.agent), entry)
        elif isinstance(event, ev.EvidenceAdmitted):
            self.last_batch = event.batch
            for admitted in event.sessions:
                self._enrol(admitted.agent)
        elif isinstance(event, ev.SignaturesAdmitted):
            self.late_signatures += event.signatures
        elif isinstance(event, ev.EvidenceReviewed):
            self.reviewed_through = event.through_position
        elif isinstance(event, ev.ConfigUsed):
            self.config = event
        elif isinstance(event, ev.PatchDecided):
            self.patches.append(event)
        elif isinstance(event, ev.FormatUpgraded):
            self._upgrade(event)
        else:
            self._apply_custody(entry)

    def _apply_custody(self, entry: ev.Entry) -> None:
        match entry.event:
            case ev.LakeCreated() as event:
                self.origin, self.format_version = event.origin, event.format_version
            case ev.KeyAdded() as event:
                self.key_ids.append(event.key_id)
            case ev.KeyRevoked() as event:
                self.revoked_keys.add(event.key_id)
            case ev.ReceiptsErased() as event:
                self.erased |= event.receipts
                self.erasures.setdefault((event.agent, event.session), []).append(event)
                self.is_erasing = True
            case ev.ErasuresCompleted():
                self.is_erasing = False

    def _upgrade(self, event: ev.FormatUpgraded) -> None:
        """Each claim meets its newest evidence once more, under the new rules."""
        self.format_version = event.format_version
        for claim in event.claims:
            agent = self.agents[claim.agent]
            record = agent.records[claim.claim_id]
            lots = [lot for lot in agent.timeline(claim.suite).arrivals if lot.size]
            since = [
                lot
                for lot in lots
                if lot.position >= record.current.position and not lot.is_older_than(record.current)
            ]
            record.terms = claim
            record.missed = record.missed or since or lots[-1:]

    def _enrol(self, name: str) -> AgentState:
        if name not in self.agents:
            self.agents[name] = AgentState(name, self.holdings)
        return self.agents[name]

    def _apply_to_agent(self, agent: AgentState, entry: ev.Entry) -> None:
        match entry.event:
            case ev.EvidenceSettled():
                self._note_absentees(agent, self.lots[entry.position])
            case ev.ClaimEvaluated() as event:
                self._note_evaluation(agent, event)
            case ev.MarkedStale() as event:
                self._mark_stale(agent, event, entry.at)
            case ev.Falsified() as event:
                _falsify(agent, event, entry, self.lots[event.evidence_position])
            case ev.FailureModeFound() as event:
                agent.failure_modes.append(
                    _failure_mode(entry, agent.name, event.kind, event.name, event.text)
                )
            case ev.SnapshotLanded() as event:
                agent.checkpoints.append(
                    Checkpoint(event.selfmodel_root, event.body, entry.position, entry.at)
                )
            case ev.ClaimAdded() | ev.ClaimCarried() as event:
                self._enter(agent, event, entry.position)
            case ev.ClaimRenamed() as event:
                _rename(agent, event)
            case ev.SlicesWeighed() as event:
                agent.records[event.claim_id].weak_slices = event.weak

    def _enter(self, agent: AgentState, event: ev.ClaimAdded | ev.ClaimCarried, position: int) -> None:
        lot, old = self.lots[event.evidence_position], agent.records.get(event.claim_id)
        if isinstance(event, ev.ClaimAdded):
            new = agent.records[event.claim_id] = ClaimRecord(
                event, event.statement.declaration, lot, lot, lot
            )
            if old and old.terms.subject == new.terms.subject:
                new.watches, new.weak_slices = old.watches, old.weak_slices
            elif old:
                agent.retired.append(old)
        record, versions = agent.records[event.claim_id], event.versions or ()
        record.state, record.changes, record.missed, record.signed_at = "live", [], [], position
        record.current = record.renewed_on = self.lots[versions[-1].evidence_position] if versions else lot
        record.versions = {} if versions else {lot.profile: 0}
        record.watches.pop(BACKDATED, None)
        for version in versions:
            profile = self.lots[version.evidence_position].profile
            record.versions[profile] = version.since_position
            record.watches |= {profile: version.watch} if version.watch else {}

    def _mark_stale(self, agent: AgentState, event: ev.MarkedStale, at: datetime) -> None:
        head = agent.checkpoints[-1]
        is_listed = event.claim_hash is None or event.claim_hash in head.body.capability_claims
        if head.state == "live" and is_listed:
            head.state, head.stale_at, head.stale_reason = "stale", at, event.reason
        if event.claim_id is None:
            return
        record = agent.records[event.claim_id]
        record.state = "falsified" if record.falsified else "stale"
        record.changes.append(event)
        if event.evidence_position and event.episodes_spent and event.measurement:
            lot = self.lots[event.evidence_position]
            agent.setbacks.append(
                Setback(record.terms, lot, event.episodes_spent, event.measurement, event.cause == "clock")
            )

    def _note_absentees(self, agent: AgentState, lot: Lot) -> None:
        declared = {claim.claim_id for claim in self.claims_of(agent.name)}
        withdrawn = (record for claim_id, record in agent.records.items() if claim_id not in declared)
        for record in (*withdrawn, *agent.retired):
            if record.state == "stale" and record.terms.suite == lot.suite:
                record.missed.append(lot)

    def _note_evaluation(self, agent: AgentState, event: ev.ClaimEvaluated) -> None:
        record, shown = agent.records.get(event.claim_id), agent.evaluations.get(event.claim_id)
        if event.is_current or shown is None or not shown.is_current or record is None:
            agent.evaluations[event.claim_id] = event
        if record is None or event.evidence_position is None:
            return
        lot = self.lots[event.evidence_position]
        if event.watch:
            record.watches[BACKDATED if event.finding in ("older", "backdated") else lot.profile] = (
                event.watch
            )
        if record.falsified and event.finding == "falsified":
            record.felled_by = event.measurement  # A further shard of the run that felled it.
        record.missed = [each for each in record.missed if each.position > lot.position]
        if event.is_current:
            record.current = lot
        if event.renews:
            record.renewed_on = lot


_AGENT_EVENTS = (
    ev.EvidenceSettled,
    ev.ClaimEvaluated,
    ev.MarkedStale,
    ev.Falsified,
    ev.FailureModeFound,
    ev.SnapshotLanded,
    ev.ClaimAdded,
    ev.ClaimCarried,
    ev.ClaimRenamed,
    ev.SlicesWeighed,
)


def _rename(agent: AgentState, event: ev.ClaimRenamed) -> None:
    source = next(
        record
        for record in (*agent.records.values(), *agent.retired)
        if (record.terms.claim_id, record.added.claim_hash) == (event.was, event.claim_hash)
    )
    if source in agent.retired:
        agent.retired.remove(source)
    elif not event.keeps_both:
        del agent.records[event.was]
    if displaced := agent.records.get(event.claim_id):
        agent.retired.append(displaced)
    agent.records[event.claim_id] = replace(
        source,
        terms=msgspec.structs.replace(source.terms, claim_id=event.claim_id),
        watches=dict(source.watches),
        changes=list(source.changes),
        missed=list(source.missed),
    )
    if shown := agent.evaluations.get(event.was):
        agent.evaluations[event.claim_id] = shown


def _falsify(agent: AgentState, event: ev.Falsified, entry: ev.Entry, lot: Lot) -> None:
    head, record = agent.checkpoints[-1], agent.records[event.claim_id]
    if head.state != "falsified":
        head.state, head.falsified_at = "falsified", entry.at
        head.falsified_reason = f"{event.claim_id}: {event.reason}"
    record.state, record.falsified, record.falsified_on = "falsified", event, lot
    record.felled_by = event.measurement
    agent.setbacks.append(Setback(record.terms, lot, max(1, event.episodes_spent), event.measurement))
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


def agents_named(state: State, agent: str | None) -> list[str]:
    """The one agent, which must exist, or else all."""
    if agent is None:
        return state.agent_names()
    if agent not in state.agent_names():
        known = nearest_names(agent, state.agent_names()) or "none yet"
        raise UsageError(f'There is no agent "{agent}".\nThe agents here are: {known}.')
    return [agent]
