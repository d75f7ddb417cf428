"""The troubles of a claim's standing: unmet, fallen, stale, weakened or restored. See `troubles`."""

from collections.abc import Collection, Iterator

from msgspec.structs import replace

from glassmind_platform.alerts.wording import (
    LOG_SCOPE,
    describe_claim,
    figures_of,
    list_command,
    subject_of,
    why_command,
)
from glassmind_platform.audit import events as ev
from glassmind_platform.audit.blame import last_good
from glassmind_platform.audit.events.alerts import AlertKind, AlertRaised, Trouble
from glassmind_platform.audit.lot import Lot
from glassmind_platform.audit.state import AgentState, ClaimRecord, State
from glassmind_platform.claims.measuring import Measurement
from glassmind_platform.ingest.intake import NAME_THE_RUN
from glassmind_platform.judging.causes import why_stale
from glassmind_platform.judging.readings import weakest


def claim_states(state: State) -> Iterator[Trouble]:
    """Each adopted claim's state. A live one is `restored`, which is news only after a fall."""
    declared = {(claim.agent, claim.claim_id) for claim in state.config.claims}
    weakened_at = _last_weakened(state)
    for agent in state.agents.values():
        for claim_id, record in agent.records.items():
            is_declared = (agent.name, claim_id) in declared
            if record.state == "stale" and not is_declared:
                continue  # Its withdrawal is told instead.
            if _is_stale_by_weakening(record, weakened_at.get((agent.name, claim_id), -1)):
                continue
            claim, measured = record.terms, _figure_of(agent, record)
            kind: AlertKind = "restored" if record.state == "live" else record.state
            yield Trouble(
                kind=kind,
                subject=subject_of("claim", agent.name, claim_id),
                scope=LOG_SCOPE,
                headline=f"{agent.name}/{claim_id} is {kind}",
                details=(*describe_claim(claim, measured), f"Why: {_why(agent, record)}"),
                command=why_command(claim) if is_declared else list_command(agent.name),
                **figures_of(claim, measured),
            )


def unmet_claims(state: State) -> Iterator[Trouble]:
    """An agent that is broken from the start has no claim to lose. Told once, however its figure wavers."""
    for claim in state.config.claims:
        agent, subject = state.agent(claim.agent), subject_of("unmet", claim.agent, claim.claim_id)
        latest = agent.evaluations.get(claim.claim_id)
        if claim.claim_id not in agent.records and latest and latest.finding == "falls_short":
            yield Trouble(
                kind="unsupported",
                subject=subject,
                scope=subject,
                headline=f"{claim.agent}/{claim.claim_id} has never been met",
                details=(*describe_claim(claim, latest.measurement), f"Why: {latest.reason}"),
                command=why_command(claim),
                **figures_of(claim, latest.measurement),
            )


def met_claims(state: State) -> list[str]:
    """The scopes of their troubles."""
    return [
        subject_of("unmet", agent.name, each) for agent in state.agents.values() for each in agent.records
    ]


def returned_falls(state: State, copied: Collection[tuple[str, str]]) -> Iterator[Trouble]:
    """A regression that comes back gives the same results again, and those look like a copy.

    Where later evidence came again too, everything was merely read anew.
    """
    for fall in state.events_of(ev.Falsified) if copied else ():
        record, session = (
            state.agent(fall.agent).records.get(fall.claim_id),
            state.lots[fall.evidence_position].session,
        )
        if not record or record.falsified or (fall.agent, session) not in copied:
            continue
        lots = state.agent(fall.agent).timeline(record.terms.suite).arrivals
        later = {lot.session for lot in lots if lot.position > fall.evidence_position} - {session}
        if not any((fall.agent, each) in copied for each in later):
            yield Trouble(
                kind="check_failed",
                subject=subject_of("returned", fall.agent, fall.claim_id, record.signed_at),
                headline=f"Results that once felled {fall.agent}/{fall.claim_id} have come again",
                details=(
                    f"They equal those of session {session}, so they were taken for a copy, and not judged.",
                    f"{NAME_THE_RUN}.",
                ),
                command=why_command(record.terms),
                agent=fall.agent,
                claim_id=fall.claim_id,
            )


def with_sessions_to_compare(state: State, trouble: Trouble) -> Trouble:
    """For a claim's state. Finding its last good evidence is slow, and so is left until it is news."""
    name, claim_id = trouble.agent or "", trouble.claim_id or ""
    agent = state.agent(name)
    if trouble.subject != subject_of("claim", name, claim_id) or claim_id not in agent.records:
        return trouble
    earlier, later = _lots_to_compare(state, agent, agent.records[claim_id])
    compared_with = None if earlier == later else earlier.settled.session
    return replace(trouble, session=later.settled.session, compared_with=compared_with)


def untold_falls(state: State) -> Iterator[Trouble]:
    """Falsifications that a snapshot overtook before they were told, which a claim's state cannot show."""
    last_told: dict[str, AlertKind] = {}
    untold: dict[str, list[tuple[int, ev.Falsified]]] = {}
    for entry in state.entries_of(ev.Falsified, AlertRaised):
        event = entry.event
        if isinstance(event, ev.Falsified):
            subject = subject_of("claim", event.agent, event.claim_id)
            if last_told.get(subject) != "falsified":
                untold.setdefault(subject, []).append((entry.position, event))
        elif isinstance(event, AlertRaised):
            last_told[event.trouble.subject] = event.trouble.kind
            if event.trouble.kind == "falsified" and untold.get(event.trouble.subject):
                untold[event.trouble.subject].pop()
    for position, fall in (each for falls in untold.values() for each in falls):
        if any(record.falsified == fall for record in state.agents[fall.agent].records.values()):
            continue
        subject = subject_of("fall", position)
        if subject in last_told:
            continue
        added = (each for each in state.events_of(ev.ClaimAdded) if each.claim_hash == fall.claim_hash)
        claim = next(added).statement.declaration
        yield Trouble(
            kind="falsified",
            subject=subject,
            headline=f"{fall.agent}/{fall.claim_id} was falsified, and then adopted again on newer evidence",
            details=(*describe_claim(claim, fall.measurement), f"Why: {fall.reason}"),
            command=list_command(fall.agent),
            **figures_of(claim, fall.measurement),
        )


def weakened_claims(state: State) -> Iterator[Trouble]:
    for entry in state.entries_of(ev.ClaimWeakened):
        if isinstance(event := entry.event, ev.ClaimWeakened):
            kind: AlertKind = "withdrawn" if event.is_withdrawn else "weakened"
            details = [f"After an edit of glassmind.toml: {change}" for change in event.changes]
            record = state.agent(event.agent).records.get(event.claim_id)
            if record and not event.is_withdrawn and _is_stale_by_weakening(record, entry.position):
                details.insert(0, f"It is stale: {why_stale(record)}")
            yield Trouble(
                kind=kind,
                subject=subject_of(kind, entry.position),
                headline=f"{event.agent}/{event.claim_id} was {kind}",
                details=tuple(details),
                command=list_command(event.agent),
                agent=event.agent,
                claim_id=event.claim_id,
            )


def _last_weakened(state: State) -> dict[tuple[str, str], int]:
    return {
        (event.agent, event.claim_id): entry.position
        for entry in state.entries_of(ev.ClaimWeakened)
        if isinstance(event := entry.event, ev.ClaimWeakened) and not event.is_withdrawn
    }


def _is_stale_by_weakening(record: ClaimRecord, weakened_at: int) -> bool:
    """Then the alert about the edit says both."""
    is_only_edited = all(change.cause in ("edited", "renamed") for change in record.changes)
    return record.state == "stale" and is_only_edited and weakened_at > record.signed_at


def _lots_to_compare(state: State, agent: AgentState, record: ClaimRecord) -> tuple[Lot, Lot]:
    if (fall := record.falsified_on) is not None:
        # Beside another serving version, the difference names the one that fell.
        beside = (
            state.lots[each.evidence_position]
            for each in agent.evaluations[record.terms.claim_id].versions or ()
        )
        other = next((lot for lot in beside if lot.profile != fall.profile), None)
        return other or last_good(state, record, fall), fall
    for change in reversed(record.changes):
        if change.cause == "profile":
            lot = state.lots[change.evidence_position or change.since_position]
            return last_good(state, record, lot), lot
    if record.state == "stale" or record.current != record.adopted_on:
        return record.adopted_on, record.current
    lots = agent.timeline(record.statement.suite).lots
    return lots[max(0, lots.index(record.current) - 1)], record.current


def _figure_of(agent: AgentState, record: ClaimRecord) -> Measurement:
    shown = agent.evaluations.get(record.terms.claim_id)
    newest = shown and (
        weakest(record.terms, shown.versions).measurement if shown.versions else shown.measurement
    )
    return record.felled_by or newest or record.added.measurement


def _why(agent: AgentState, record: ClaimRecord) -> str:
    if record.falsified:
        return record.falsified.reason
    if record.changes:
        return why_stale(record)
    return f"it is live again in checkpoint {agent.checkpoints[-1].root[:12]}"
