"""What is worth telling people, as the audit log and the tables stand. These rules are pure.

Each rule lists all that it finds, every time; `journal` drops what was told before. So a crash between a
decision and its alert loses nothing. A trouble that has a scope ends when it is no longer found. One that
can end and return between two looks carries the start of its spell in its subject, and so is news again.
"""

import shlex
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import takewhile
from typing import Any, Final

from msgspec.structs import replace

from glassmind_platform.alerts.failures import cause_key
from glassmind_platform.audit import events as ev
from glassmind_platform.audit.blame import last_good
from glassmind_platform.audit.events.alerts import AlertKind, AlertRaised, Trouble
from glassmind_platform.audit.lot import Lot
from glassmind_platform.audit.state import AgentState, ClaimRecord, State
from glassmind_platform.audit.trust import trusted_keys
from glassmind_platform.claims.claim import Claim
from glassmind_platform.claims.measuring import Measurement
from glassmind_platform.ingest.intake import NAME_THE_RUN
from glassmind_platform.judging.causes import cause_of, why_stale
from glassmind_platform.judging.readings import weakest
from glassmind_platform.judging.slices import WEAK_SLICE
from glassmind_platform.receipts.canonical import canonical_json
from glassmind_platform.text import count_of, figure, interval, plural
from glassmind_platform.turns.streams import IMAGINED_OR_COPIED

Row = Mapping[str, Any]


LOG_SCOPE: Final = "log"
SILENCE_SCOPE: Final = "silence"


def session_scope(agent: str, session: str) -> str:
    """Each has its own, since a session that is written to again is still not whole."""
    return _subject("session", agent, session)


def logged_troubles(state: State, lasting: Sequence[ev.Entry]) -> Iterator[Trouble]:
    """All that the audit log alone shows. `lasting` is what `still_mattering` returned."""
    for rule in (untold_falls, claim_states, unmet_claims, weakened_claims):
        yield from rule(state)
    yield from thin_evidence(state, lasting)
    yield from failed_commands(lasting)
    for rule in (lost_keys, lost_history, refused_files, failure_modes):
        yield from rule(state)


def still_mattering(state: State, entries: Sequence[ev.Entry]) -> list[ev.Entry]:
    """Of evaluations and commands, those that a spell of trouble rests on."""
    spells = _thin_spells(state, entries).values()
    kept = [*(entry for spell in spells for entry in spell), *_failing_commands(entries)]
    return sorted({entry.position: entry for entry in kept}.values(), key=lambda entry: entry.position)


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
                subject=_subject("claim", agent.name, claim_id),
                scope=LOG_SCOPE,
                headline=f"{agent.name}/{claim_id} is {kind}",
                details=(*_describe_claim(claim, measured), f"Why: {_why(agent, record)}"),
                command=_why_command(claim) if is_declared else _list_command(agent.name),
                **_figures(claim, measured),
            )


def unmet_claims(state: State) -> Iterator[Trouble]:
    """An agent that is broken from the start has no claim to lose. Told once, however its figure wavers."""
    for claim in state.config.claims:
        agent, subject = state.agent(claim.agent), _subject("unmet", claim.agent, claim.claim_id)
        latest = agent.evaluations.get(claim.claim_id)
        if claim.claim_id not in agent.records and latest and latest.finding == "falls_short":
            yield Trouble(
                kind="unsupported",
                subject=subject,
                scope=subject,
                headline=f"{claim.agent}/{claim.claim_id} has never been met",
                details=(*_describe_claim(claim, latest.measurement), f"Why: {latest.reason}"),
                command=_why_command(claim),
                **_figures(claim, latest.measurement),
            )


def met_claims(state: State) -> list[str]:
    """The scopes of their troubles."""
    return [_subject("unmet", agent.name, each) for agent in state.agents.values() for each in agent.records]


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
                subject=_subject("returned", fall.agent, fall.claim_id, record.signed_at),
                headline=f"Results that once felled {fall.agent}/{fall.claim_id} have come again",
                details=(
                    f"They equal those of session {session}, so they were taken for a copy, and not judged.",
                    f"{NAME_THE_RUN}.",
                ),
                command=_why_command(record.terms),
                agent=fall.agent,
                claim_id=fall.claim_id,
            )


def with_sessions_to_compare(state: State, trouble: Trouble) -> Trouble:
    """For a claim's state. Finding its last good evidence is slow, and so is left until it is news."""
    name, claim_id = trouble.agent or "", trouble.claim_id or ""
    agent = state.agent(name)
    if trouble.subject != _subject("claim", name, claim_id) or claim_id not in agent.records:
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
            subject = _subject("claim", event.agent, event.claim_id)
            if last_told.get(subject) != "falsified":
                untold.setdefault(subject, []).append((entry.position, event))
        elif isinstance(event, AlertRaised):
            last_told[event.trouble.subject] = event.trouble.kind
            if event.trouble.kind == "falsified" and untold.get(event.trouble.subject):
                untold[event.trouble.subject].pop()
    for position, fall in (each for falls in untold.values() for each in falls):
        if any(record.falsified == fall for record in state.agents[fall.agent].records.values()):
            continue
        subject = _subject("fall", position)
        if subject in last_told:
            continue
        added = (each for each in state.events_of(ev.ClaimAdded) if each.claim_hash == fall.claim_hash)
        claim = next(added).statement.declaration
        yield Trouble(
            kind="falsified",
            subject=subject,
            headline=f"{fall.agent}/{fall.claim_id} was falsified, and then adopted again on newer evidence",
            details=(*_describe_claim(claim, fall.measurement), f"Why: {fall.reason}"),
            command=_list_command(fall.agent),
            **_figures(claim, fall.measurement),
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
                subject=_subject(kind, entry.position),
                headline=f"{event.agent}/{event.claim_id} was {kind}",
                details=tuple(details),
                command=_list_command(event.agent),
                agent=event.agent,
                claim_id=event.claim_id,
            )


def thin_evidence(state: State, entries: Sequence[ev.Entry]) -> Iterator[Trouble]:
    """Once for each spell in which a claim's newest evidence is too thin to judge."""
    declared = {(claim.agent, claim.claim_id): claim for claim in state.config.claims}
    for key, (first, last) in _thin_spells(state, entries).items():
        if key not in declared or not isinstance(event := last.event, ev.ClaimEvaluated):
            continue
        claim, record = declared[key], state.agent(key[0]).records.get(key[1])
        if record and (record.falsified or cause_of(record) in ("coverage", "partial", "shortfall")):
            continue  # Its state has been told, which says more.
        yield Trouble(
            kind="thin_evidence",
            subject=_subject("thin", *key, first.position),
            scope=LOG_SCOPE,
            headline=f"{claim.agent}/{claim.claim_id} has evidence too thin to judge",
            details=(*_describe_claim(claim, event.measurement), f"Why: {event.reason}"),
            command=_why_command(claim),
            **_figures(claim, event.measurement),
        )


def silent_suites(state: State, now: datetime, silence_seconds: float) -> Iterator[Trouble]:
    """A suite that was never heard from is silent since it was first claimed."""
    suites = dict.fromkeys((claim.agent, claim.suite) for claim in state.config.claims)
    for agent, suite in suites:
        lots = state.agent(agent).timeline(suite).arrivals
        if any((now - lot.arrived_at).total_seconds() <= silence_seconds for lot in reversed(lots)):
            continue
        heard = max((lot.arrived_at for lot in lots), default=None)
        since = heard or _claimed_at(state, agent, suite)
        if (now - since).total_seconds() <= silence_seconds:
            continue
        claims = [claim for claim in state.claims_of(agent) if claim.suite == suite]
        occasion = "Its last evidence came on" if heard else "No evidence has come since it was claimed on"
        yield Trouble(
            kind="silence",
            subject=_subject("silence", agent, suite, since.isoformat()),
            scope=SILENCE_SCOPE,
            headline=f"Suite {suite} of {agent} is silent",
            details=(
                f"{occasion} {since:%Y-%m-%d %H:%M} UTC.",
                f"Claims that rest on it: {', '.join(claim.claim_id for claim in claims)}",
                "Run the suite, and check that its results reach the workspace.",
            ),
            command=_why_command(claims[0]),
            agent=agent,
        )


def failed_commands(entries: Sequence[ev.Entry]) -> Iterator[Trouble]:
    """Once for each cause, until the command has worked again."""
    for ran in (each.event for each in _failing_commands(entries) if isinstance(each.event, ev.SuiteRan)):
        yield Trouble(
            kind="suite_failed",
            subject=_subject("command", ran.run),
            scope=LOG_SCOPE,
            headline=f"The command of suite {ran.suite} failed",
            details=(f"Why: {ran.failure}", "It gave no evidence, for or against any claim."),
            command="glassmind selfmodel falsify --re-evaluate-claims",
            agent=ran.agent,
        )


def lost_keys(state: State) -> Iterator[Trouble]:
    """Once, until the key that signs now vouches for all before it. A CI job may lose one with every run."""
    if len(state.key_ids) < 2 or state.origin is None:
        return
    current, events = (
        state.key_ids[-1],
        [each.event for each in state.entries_of(ev.KeyAdded, ev.KeyAccepted)],
    )
    trusted = trusted_keys([current], events, state.origin, current)
    if lost := next((key for key in reversed(state.key_ids) if key not in trusted), None):
        yield Trouble(
            kind="key_lost",
            subject=_subject("key"),
            scope=LOG_SCOPE,
            headline="The lake's signing key was lost or replaced",
            details=(
                f"It was signed by key {lost[:12]}, and is now signed by {current[:12]}, with no handover.",
                "A log that someone replaced looks the same, so check it against a saved head.",
                f"Then vouch for the old key: glassmind keys accept {lost}",
            ),
            command="glassmind keys list",
        )


def lost_history(state: State) -> Iterator[Trouble]:
    for lost in state.events_of(ev.HistoryLost):
        yield Trouble(
            kind="check_failed",
            subject=_subject("history", lost.signed_at.isoformat()),
            headline="The lake was replaced by an older copy",
            details=(lost.told,),
            command="glassmind verify",
        )


def refused_files(state: State) -> Iterator[Trouble]:
    """Once for each file, however many of its lines follow. A file refused whole, once for each cause."""
    for subject, refusals in _refusals_by_subject(state).items():
        file = refusals[0].file
        lines = [f"{f'Line {each.line}' if each.line else 'Why'}: {each.reason}" for each in refusals[:3]]
        more = [f"And {len(refusals) - 3:,} more."] * (len(refusals) > 3)
        yield Trouble(
            kind="check_failed",
            subject=subject,
            scope=subject,
            headline=refusal_headline(file),
            details=(*lines, *more),
            command=_query("quarantine", file=file),
        )


def mended_files(state: State, is_mended: Callable[[str], bool]) -> list[str]:
    """The scopes of their troubles."""
    return [subject for subject, each in _refusals_by_subject(state).items() if is_mended(each[0].file)]


def _refusals_by_subject(state: State) -> dict[str, list[ev.Refusal]]:
    found: dict[str, list[ev.Refusal]] = {}
    for event in state.events_of(ev.EvidenceRefused):
        by_line = {refusal.file for refusal in event.refusals if refusal.line}
        for refusal in event.refusals:
            cause = "" if refusal.file in by_line else cause_key(refusal.reason)
            found.setdefault(_subject("refused", refusal.file, cause), []).append(refusal)
    return found


def refusal_headline(file: str) -> str:
    return f"Input was refused in {file}"


def failure_modes(state: State) -> Iterator[Trouble]:
    for entry in state.entries_of(ev.FailureModeFound):
        if isinstance(found := entry.event, ev.FailureModeFound):
            yield Trouble(
                kind="failure_mode",
                subject=_subject("failure mode", entry.position),
                headline=f"{found.agent} shows the failure mode {found.name}",
                details=(
                    found.text,
                    *[f"Seen in {plural(len(found.sessions), 'session')}."] * (found.kind != WEAK_SLICE),
                ),
                command=_query("audit_events", event_type=ev.event_type(found), agent=found.agent),
                agent=found.agent,
            )


def broken_sessions(state: State, sessions: Iterable[Row], now: datetime) -> Iterator[Trouble]:
    """Of rows of `sessions` that are not whole, those that nobody is writing any more."""
    for row in sessions:
        agent, session = row["agent"], row["session"]
        progress = state.sessions.get((agent, session))
        is_erased = "session_open" in row["kinds"] and not row["opened"]
        if progress is None or is_erased or set(row["kinds"]) <= set(IMAGINED_OR_COPIED):
            continue
        is_quiet = (now - progress.last_arrived_at).total_seconds() >= state.config.settle_seconds
        if is_quiet or (row["opened"] and row["closed"]):
            what = {
                "unopened": "Its opening never came, so nothing of it is judged.",
                "gapped": f"It has lost {plural(row['lost_receipts'], 'receipt')}, so its evidence is thin.",
                "unclosed": "It went quiet without closing, and is judged as it stands.",
            }
            yield Trouble(
                kind="check_failed",
                subject=session_scope(agent, session),
                scope=session_scope(agent, session),
                headline=f"Session {session} of {agent} is {row['state']}",
                details=(what.get(row["state"], "Its record is not whole."),),
                command=_query("sessions", agent=agent, session=session),
                agent=agent,
                session=session,
            )


def inconsistent_sessions(counts: Iterable[Row]) -> Iterator[Trouble]:
    """Each row has a session, how many of its `turns` are inconsistent, and their `conflicts`."""
    for row in counts:
        agent, session = row["agent"], row["session"]
        yield Trouble(
            kind="check_failed",
            subject=_subject("conflicts", agent, session, *row["conflicts"]),
            headline=f"Session {session} of {agent} has {plural(row['turns'], 'inconsistent turn')}",
            details=(f"Conflicts: {', '.join(row['conflicts'])}", "Such turns are evidence for nothing."),
            command=_query("packets", session=session, observation_integrity="inconsistent"),
            agent=agent,
            session=session,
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


def _claimed_at(state: State, agent: str, suite: str) -> datetime:
    """When the config that is in force, or the first of an unbroken row before it, made a claim on it."""

    def claims_it(entry: ev.Entry) -> bool:
        claims = entry.event.claims if isinstance(entry.event, ev.ConfigUsed) else ()
        return any((claim.agent, claim.suite) == (agent, suite) for claim in claims)

    return list(takewhile(claims_it, reversed(state.entries_of(ev.ConfigUsed))))[-1].at


def _thin_spells(
    state: State, entries: Sequence[ev.Entry]
) -> dict[tuple[str, str], tuple[ev.Entry, ev.Entry]]:
    """By claim, the first and the last evaluation of a spell that has not ended."""
    declared = {(claim.agent, claim.claim_id): claim for claim in state.config.claims}
    spells: dict[tuple[str, str], tuple[ev.Entry, ev.Entry]] = {}
    for entry in entries:
        if isinstance(event := entry.event, ev.ClaimEvaluated):
            key = (event.agent, event.claim_id)
            if event.finding != "thin":
                spells.pop(key, None)
            elif key not in declared or not _is_still_filling(state, declared[key], event):
                spells[key] = (spells.get(key, (entry,))[0], entry)
    return spells


def _failing_commands(entries: Sequence[ev.Entry]) -> list[ev.Entry]:
    """The first failure of each cause since a command last worked."""
    spells: dict[tuple[str, str | None], dict[str, ev.Entry]] = {}
    for entry in entries:
        if isinstance(ran := entry.event, ev.SuiteRan):
            if ran.failure is None:
                spells.pop((ran.suite, ran.agent), None)
            else:
                spells.setdefault((ran.suite, ran.agent), {}).setdefault(cause_key(ran.failure), entry)
    return [entry for causes in spells.values() for entry in causes.values()]


def _is_still_filling(state: State, claim: Claim, event: ev.ClaimEvaluated) -> bool:
    """The first episodes of a session that is still running are too few, and that is no fault."""
    if event.evidence_position is None or event.measurement is None:
        return False
    return not state.lots[event.evidence_position].settled.closes_run and event.measurement.size < claim.min_n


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


def _describe_claim(claim: Claim, measured: Measurement | None) -> Iterator[str]:
    threshold = f"{claim.describe_threshold()} on {claim.suite}"
    # A claim that was given no text has these same words for one.
    if claim.claim_text.replace(f"{claim.metric} is ", f"{claim.metric} ", 1) != threshold:
        yield f"Claim: {claim.claim_text}"
    yield f"Threshold: {threshold}, with a tolerance of {claim.tolerance:g}"
    if measured is not None:
        span = interval(measured.low, measured.high)
        count = f"n = {count_of(measured.n, measured.n_missing)}"
        yield f"Value: {figure(measured.value)} ({count}{f', 95% interval {span}' if span else ''})"


def _figures(claim: Claim, measured: Measurement | None) -> dict[str, Any]:
    named = {"agent": claim.agent, "claim_id": claim.claim_id, "threshold": claim.threshold}
    return named | ({"value": measured.value, "n": measured.n} if measured else {})


def _why_command(claim: Claim) -> str:
    return shlex.join(["glassmind", "why", claim.claim_id, "--agent", claim.agent])


def _list_command(agent: str) -> str:
    return shlex.join(["glassmind", "selfmodel", "list", "--agent", agent])


def _query(table: str, **equal_to: str) -> str:
    """A command that is safe to paste, whatever the names hold."""
    quoted = {column: value.replace("'", "''") for column, value in equal_to.items()}
    conditions = " AND ".join(f"{column} = '{value}'" for column, value in quoted.items())
    sql = f"SELECT * FROM {table} WHERE {conditions}"
    reads_well_in_double_quotes = not set(sql) & set('"$`\\!')
    return (
        f'glassmind query "{sql}"' if reads_well_in_double_quotes else f"glassmind query {shlex.quote(sql)}"
    )


def _subject(*parts: str | int) -> str:
    return canonical_json(list(parts)).decode()
