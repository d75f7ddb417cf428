"""What is worth telling people, as the audit log and the tables stand. These rules are pure.

Each rule lists all that it finds, every time; `journal` drops what was told before. So a crash between a
decision and its alert loses nothing. A trouble that has a scope ends when it is no longer found. One that
can end and return between two looks carries the start of its spell in its subject, and so is news again.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import takewhile
from typing import Any

from glassmind_platform.alerts.claim_troubles import claim_states, unmet_claims, untold_falls, weakened_claims
from glassmind_platform.alerts.failures import cause_key
from glassmind_platform.alerts.wording import (
    LOG_SCOPE,
    SILENCE_SCOPE,
    describe_claim,
    figures_of,
    query_command,
    subject_of,
    why_command,
)
from glassmind_platform.audit import events as ev
from glassmind_platform.audit.events.alerts import Trouble
from glassmind_platform.audit.state import State
from glassmind_platform.audit.trust import trusted_keys
from glassmind_platform.claims.claim import Claim
from glassmind_platform.judging.causes import cause_of
from glassmind_platform.judging.slices import WEAK_SLICE
from glassmind_platform.text import plural
from glassmind_platform.turns.streams import IMAGINED_OR_COPIED

Row = Mapping[str, Any]


def session_scope(agent: str, session: str) -> str:
    """Each has its own, since a session that is written to again is still not whole."""
    return subject_of("session", agent, session)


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
            subject=subject_of("thin", *key, first.position),
            scope=LOG_SCOPE,
            headline=f"{claim.agent}/{claim.claim_id} has evidence too thin to judge",
            details=(*describe_claim(claim, event.measurement), f"Why: {event.reason}"),
            command=why_command(claim),
            **figures_of(claim, event.measurement),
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
            subject=subject_of("silence", agent, suite, since.isoformat()),
            scope=SILENCE_SCOPE,
            headline=f"Suite {suite} of {agent} is silent",
            details=(
                f"{occasion} {since:%Y-%m-%d %H:%M} UTC.",
                f"Claims that rest on it: {', '.join(claim.claim_id for claim in claims)}",
                "Run the suite, and check that its results reach the workspace.",
            ),
            command=why_command(claims[0]),
            agent=agent,
        )


def failed_commands(entries: Sequence[ev.Entry]) -> Iterator[Trouble]:
    """Once for each cause, until the command has worked again."""
    for ran in (each.event for each in _failing_commands(entries) if isinstance(each.event, ev.SuiteRan)):
        yield Trouble(
            kind="suite_failed",
            subject=subject_of("command", ran.run),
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
            subject=subject_of("key"),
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
            subject=subject_of("history", lost.signed_at.isoformat()),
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
            command=query_command("quarantine", file=file),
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
            found.setdefault(subject_of("refused", refusal.file, cause), []).append(refusal)
    return found


def refusal_headline(file: str) -> str:
    return f"Input was refused in {file}"


def failure_modes(state: State) -> Iterator[Trouble]:
    for entry in state.entries_of(ev.FailureModeFound):
        if isinstance(found := entry.event, ev.FailureModeFound):
            yield Trouble(
                kind="failure_mode",
                subject=subject_of("failure mode", entry.position),
                headline=f"{found.agent} shows the failure mode {found.name}",
                details=(
                    found.text,
                    *[f"Seen in {plural(len(found.sessions), 'session')}."] * (found.kind != WEAK_SLICE),
                ),
                command=query_command("audit_events", event_type=ev.event_type(found), agent=found.agent),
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
                command=query_command("sessions", agent=agent, session=session),
                agent=agent,
                session=session,
            )


def inconsistent_sessions(counts: Iterable[Row]) -> Iterator[Trouble]:
    """Each row has a session, how many of its `turns` are inconsistent, and their `conflicts`."""
    for row in counts:
        agent, session = row["agent"], row["session"]
        yield Trouble(
            kind="check_failed",
            subject=subject_of("conflicts", agent, session, *row["conflicts"]),
            headline=f"Session {session} of {agent} has {plural(row['turns'], 'inconsistent turn')}",
            details=(f"Conflicts: {', '.join(row['conflicts'])}", "Such turns are evidence for nothing."),
            command=query_command("packets", session=session, observation_integrity="inconsistent"),
            agent=agent,
            session=session,
        )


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
