"""What is worth telling people, as the audit log and the tables stand. These rules are pure.

Each rule lists all that it finds, every time; `journal` drops what was told before. So a crash between a
decision and its alert loses nothing. A trouble that can return carries the start of its spell in its
subject, and so is news again.
"""

import shlex
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any

from glassmind_platform.alerts.failures import cause_key
from glassmind_platform.audit import events as ev
from glassmind_platform.audit.blame import last_good
from glassmind_platform.audit.events.alerts import AlertKind, AlertRaised, Trouble
from glassmind_platform.audit.silence import last_heard
from glassmind_platform.audit.state import AgentState, ClaimRecord, State
from glassmind_platform.audit.timeline import Lot
from glassmind_platform.claims.claim import Claim
from glassmind_platform.claims.measuring import Measurement
from glassmind_platform.judging.causes import cause_of, why_stale
from glassmind_platform.judging.readings import weakest
from glassmind_platform.judging.slices import WEAK_SLICE
from glassmind_platform.receipts.canonical import canonical_json
from glassmind_platform.text import count_of, figure, interval, plural
from glassmind_platform.turns.streams import IMAGINED_OR_COPIED

Row = Mapping[str, Any]


def logged_troubles(state: State) -> Iterator[Trouble]:
    """All that the audit log alone shows."""
    about_claims = (untold_falls, claim_states, weakened_claims, thin_evidence)
    for rule in (*about_claims, failed_commands, refused_files, failure_modes):
        yield from rule(state)


def claim_states(state: State) -> Iterator[Trouble]:
    """Each adopted claim's state. A live one is `restored`, which is news only after a fall."""
    declared = {(claim.agent, claim.claim_id) for claim in state.config.claims}
    for agent in state.agents.values():
        for claim_id, record in agent.records.items():
            is_declared = (agent.name, claim_id) in declared
            if record.state == "stale" and not is_declared:
                continue  # Its withdrawal is told instead.
            claim, measured = record.terms, _figure_of(agent, record)
            earlier, later = _lots_to_compare(state, agent, record)
            kind: AlertKind = "restored" if record.state == "live" else record.state
            yield Trouble(
                kind=kind,
                subject=_subject("claim", agent.name, claim_id),
                headline=f"{agent.name}/{claim_id} is {kind}",
                details=(*_describe_claim(claim, measured), f"Why: {_why(agent, record)}"),
                command=_why_command(claim) if is_declared else _list_command(agent.name),
                session=later.settled.session,
                compared_with=None if earlier == later else earlier.settled.session,
                **_figures(claim, measured),
            )


def untold_falls(state: State) -> Iterator[Trouble]:
    """Falsifications that a snapshot overtook before they were told, which a claim's state cannot show."""
    claims: dict[str, Claim] = {}
    last_told: dict[str, AlertKind] = {}
    untold: dict[str, list[tuple[int, ev.Falsified]]] = {}
    for entry in state.entries:
        event = entry.event
        if isinstance(event, ev.ClaimAdded):
            claims[event.claim_hash] = event.statement.declaration
        elif isinstance(event, ev.Falsified):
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
        claim = claims[fall.claim_hash]
        yield Trouble(
            kind="falsified",
            subject=_subject("fall", position),
            headline=f"{fall.agent}/{fall.claim_id} was falsified, and then adopted again on newer evidence",
            details=(*_describe_claim(claim, fall.measurement), f"Why: {fall.reason}"),
            command=_list_command(fall.agent),
            **_figures(claim, fall.measurement),
        )


def weakened_claims(state: State) -> Iterator[Trouble]:
    for entry in state.entries:
        if isinstance(event := entry.event, ev.ClaimWeakened):
            kind: AlertKind = "withdrawn" if event.is_withdrawn else "weakened"
            yield Trouble(
                kind=kind,
                subject=_subject(kind, entry.position),
                headline=f"{event.agent}/{event.claim_id} was {kind}",
                details=tuple(f"After an edit of glassmind.toml: {change}" for change in event.changes),
                command=_list_command(event.agent),
                agent=event.agent,
                claim_id=event.claim_id,
            )


def thin_evidence(state: State) -> Iterator[Trouble]:
    """Once for each spell in which a claim's newest evidence is too thin to judge."""
    declared = {(claim.agent, claim.claim_id): claim for claim in state.config.claims}
    spells: dict[tuple[str, str], tuple[int, ev.ClaimEvaluated]] = {}
    for entry in state.entries:
        event = entry.event
        if not isinstance(event, ev.ClaimEvaluated) or (key := (event.agent, event.claim_id)) not in declared:
            continue
        if event.finding != "thin":
            spells.pop(key, None)
        elif not _is_still_filling(state, declared[key], event):
            spells[key] = (spells.get(key, (entry.position,))[0], event)
    for key, (since, event) in spells.items():
        claim, record = declared[key], state.agent(key[0]).records.get(key[1])
        if record and (record.falsified or cause_of(record) in ("coverage", "partial", "shortfall")):
            continue  # Its state has been told, which says more.
        yield Trouble(
            kind="thin_evidence",
            subject=_subject("thin", *key, since),
            headline=f"{claim.agent}/{claim.claim_id} has evidence too thin to judge",
            details=(*_describe_claim(claim, event.measurement), f"Why: {event.reason}"),
            command=_why_command(claim),
            **_figures(claim, event.measurement),
        )


def silent_suites(state: State, now: datetime, silence_seconds: float) -> Iterator[Trouble]:
    """A suite that was never heard from is silent since it was first claimed."""
    claimed_at: dict[tuple[str, str], datetime] = {}
    for entry in state.entries:
        if isinstance(entry.event, ev.ConfigUsed):
            keys = ((claim.agent, claim.suite) for claim in entry.event.claims)
            claimed_at = {key: claimed_at.get(key, entry.at) for key in keys}
    for (agent, suite), heard in last_heard(state).items():
        since = heard or claimed_at[agent, suite]
        if (now - since).total_seconds() <= silence_seconds:
            continue
        claims = [claim for claim in state.claims_of(agent) if claim.suite == suite]
        occasion = "Its last evidence came on" if heard else "No evidence has come since it was claimed on"
        yield Trouble(
            kind="silence",
            subject=_subject("silence", agent, suite, since.isoformat()),
            headline=f"Suite {suite} of {agent} is silent",
            details=(
                f"{occasion} {since:%Y-%m-%d %H:%M} UTC.",
                f"Claims that rest on it: {', '.join(claim.claim_id for claim in claims)}",
                "Run the suite, and check that its results reach the workspace.",
            ),
            command=_why_command(claims[0]),
            agent=agent,
        )


def failed_commands(state: State) -> Iterator[Trouble]:
    """Once for each cause, until the command has worked again."""
    spells: dict[tuple[str, str | None], dict[str, ev.SuiteRan]] = {}
    for ran in state.events_of(ev.SuiteRan):
        if ran.failure is None:
            spells.pop((ran.suite, ran.agent), None)
        else:
            spells.setdefault((ran.suite, ran.agent), {}).setdefault(cause_key(ran.failure), ran)
    for ran in (ran for causes in spells.values() for ran in causes.values()):
        yield Trouble(
            kind="suite_failed",
            subject=_subject("command", ran.run),
            headline=f"The command of suite {ran.suite} failed",
            details=(f"Why: {ran.failure}", "It gave no evidence, for or against any claim."),
            command="glassmind selfmodel falsify --re-evaluate-claims",
            agent=ran.agent,
        )


def refused_files(state: State) -> Iterator[Trouble]:
    """Once for each file, however many of its lines follow. A file refused whole, once for each cause."""
    found: dict[tuple[str, str], list[ev.Refusal]] = {}
    for event in state.events_of(ev.EvidenceRefused):
        by_line = {refusal.file for refusal in event.refusals if refusal.line}
        for refusal in event.refusals:
            cause = "" if refusal.file in by_line else cause_key(refusal.reason)
            found.setdefault((refusal.file, cause), []).append(refusal)
    for (file, cause), refusals in found.items():
        lines = [f"{f'Line {each.line}' if each.line else 'Why'}: {each.reason}" for each in refusals[:3]]
        more = [f"And {len(refusals) - 3:,} more."] * (len(refusals) > 3)
        yield Trouble(
            kind="check_failed",
            subject=_subject("refused", file, cause),
            headline=refusal_headline(file),
            details=(*lines, *more),
            command=_query("quarantine", file=file),
        )


def refusal_headline(file: str) -> str:
    return f"Input was refused in {file}"


def failure_modes(state: State) -> Iterator[Trouble]:
    for entry in state.entries:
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
                subject=_subject("session", agent, session),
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
