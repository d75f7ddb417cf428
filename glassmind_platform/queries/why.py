"""The evidence behind a claim's state."""

import difflib
from dataclasses import dataclass, field
from datetime import datetime
from typing import Final

import polars as pl

from glassmind_platform.audit import events as ev
from glassmind_platform.audit.blame import last_good
from glassmind_platform.audit.state import State
from glassmind_platform.audit.timeline import Timeline
from glassmind_platform.claims.changes import Change, change_of_digest, changes_between
from glassmind_platform.claims.claim import Claim
from glassmind_platform.claims.measuring import Measurement, Unit, measure
from glassmind_platform.errors import UsageError
from glassmind_platform.queries.contradictions import Contradiction, first_contradictions
from glassmind_platform.queries.status import ClaimStatus, claim_statuses, current_state
from glassmind_platform.receipts.canonical import load_canonical
from glassmind_platform.review.evidence import LakeEvidence
from glassmind_platform.views.evidence import PACKETS, VERDICTS
from glassmind_platform.workspace import Workspace

_CONTRADICTIONS_SHOWN: Final = 3
_LOGGED_DIGESTS: Final = {
    "profile": ("profile", "profile_sha256"),
    "suite_definition": ("eval", "eval_digest"),
    "verifier": ("verifier", "verifier_sha256"),
}


@dataclass(frozen=True)
class Moment:
    """One thing that happened to a claim."""

    at: datetime
    what: str
    """A finding, or `adopted`, `carried` or `stale`."""
    reason: str
    session: str | None = None
    measured_at: datetime | None = None
    profile_sha256: str | None = None
    measurement: Measurement | None = None
    e_value: float | None = None


@dataclass(frozen=True)
class Worsened:
    episode: str
    before: float
    after: float | None


@dataclass(frozen=True)
class Why:
    agent: str
    claim: ClaimStatus
    history: list[Moment]
    session: str | None = None
    """The evidence that decided the state: the falsifying session, or else the newest."""
    session_measurement: Measurement | None = None
    """Of that session alone. A sequential claim's own value is over a window, which may span sessions."""
    compared_with: str | None = None
    """The last session on which the claim held; for a live claim, the one on which it was adopted."""
    profile_changes: list[Change] = field(default_factory=list)
    eval_changes: list[Change] = field(default_factory=list)
    integrity: dict[str, int] = field(default_factory=dict)
    world_model: dict[str, int] = field(default_factory=dict)
    first_contradictions: list[Contradiction] = field(default_factory=list)
    worsened: list[Worsened] = field(default_factory=list)
    """For a fixture claim, the samples or tests that did worse than in `compared_with`."""


def explain_claim(workspace: Workspace, claim_id: str, agent: str | None = None) -> Why:
    state = current_state(workspace)
    claim = find_claim(state, claim_id, agent)
    status, history = claim_statuses(workspace, state, [claim])[0], history_of(state, claim)
    record = state.agent(claim.agent).records.get(claim_id)
    decisive = (record and record.falsified) or state.agent(claim.agent).evaluations[claim_id]
    if decisive.evidence_position is None:
        return Why(claim.agent, status, history)
    session = state.lots[decisive.evidence_position].session
    earlier = session
    if record:
        lot = state.lots[decisive.evidence_position]
        earlier = (record.adopted_on if record.state == "live" else last_good(state, record, lot)).session
    evidence, key = LakeEvidence(workspace), (claim.agent, session)
    return Why(
        claim.agent,
        status,
        history,
        session=session,
        session_measurement=measure(list(evidence.units(claim, session).values()), claim.range),
        compared_with=None if earlier == session else earlier,
        profile_changes=session_changes(evidence, claim.agent, earlier, session, "profile"),
        eval_changes=[
            change
            for column in ("suite_definition", "verifier")
            for change in session_changes(evidence, claim.agent, earlier, session, column)
        ],
        integrity=_counts(workspace.table(PACKETS.table).read(["observation_integrity"], sessions=[key])),
        world_model=_counts(workspace.table(VERDICTS.table).read(["world_model_verdict"], sessions=[key])),
        first_contradictions=first_contradictions(workspace, key, _CONTRADICTIONS_SHOWN),
        worsened=_worsened(evidence, state.agent(claim.agent).timeline(claim.suite), claim, earlier, session)
        if status.rule == "fixture"
        else [],
    )


def find_claim(state: State, claim_id: str, agent: str | None) -> Claim:
    candidates = [claim for claim in state.config.claims if agent in (None, claim.agent)]
    matches = [claim for claim in candidates if claim.claim_id == claim_id]
    if len(matches) > 1:
        agents = ", ".join(claim.agent for claim in matches)
        raise UsageError(f'Several agents have a claim "{claim_id}": {agents}.\nChoose one with --agent.')
    if not matches:
        nearest = difflib.get_close_matches(
            claim_id, [claim.claim_id for claim in candidates], n=10, cutoff=0
        )
        remedy = (
            f"Declared claims: {', '.join(nearest)}."
            if nearest
            else "Add a [[claim]] block to glassmind.toml."
        )
        raise UsageError(f'No claim "{claim_id}" is declared.\n{remedy}')
    return matches[0]


def history_of(state: State, claim: Claim) -> list[Moment]:
    moments: list[Moment] = []
    stale_by: set[ev.StaleCause] = set()
    names = {(claim.agent, claim.claim_id)}
    for renamed in reversed([*state.events_of(ev.ClaimRenamed)]):
        if (renamed.agent, renamed.claim_id) in names and not renamed.keeps_both:
            names.add((renamed.agent, renamed.was))
    for entry in state.entries_of(ev.ClaimEvaluated, ev.ClaimAdded, ev.ClaimCarried, ev.MarkedStale):
        event = entry.event
        assert isinstance(event, ev.ClaimEvaluated | ev.ClaimAdded | ev.ClaimCarried | ev.MarkedStale)
        if (event.agent, event.claim_id) not in names:
            continue
        if isinstance(event, ev.MarkedStale):
            moments += [Moment(entry.at, "stale", event.reason)] * (event.cause not in stale_by)
            stale_by.add(event.cause)
        elif not isinstance(event, ev.ClaimEvaluated):
            stale_by.clear()
            what = "adopted" if isinstance(event, ev.ClaimAdded) else "carried"
            moments.append(Moment(entry.at, what, f"into checkpoint {event.selfmodel_root[:12]}"))
        elif event.evidence_position is not None:
            settled = state.lots[event.evidence_position].settled
            source = (settled.session, settled.ended_at, settled.profile_sha256)
            moments.append(
                Moment(entry.at, event.finding, event.reason, *source, event.measurement, event.e_value)
            )
    return moments


def session_changes(
    evidence: LakeEvidence, agent: str, earlier: str, later: str, column: str
) -> list[Change]:
    """How a JSON column of `sessions` differs between two sessions that have been judged."""
    rows = [evidence.session(agent, name) for name in (earlier, later)]
    if all(row["opened"] for row in rows):
        before, after = (load_canonical(row[column] or "null") for row in rows)
        return changes_between(before, after, "" if column == "profile" else column)
    # An erased opening is not an empty one. Its digests are still in the log.
    name, logged = _LOGGED_DIGESTS[column]
    return change_of_digest(
        name, *(getattr(evidence.settled(agent, each), logged) for each in (earlier, later))
    )


def _counts(column: pl.DataFrame) -> dict[str, int]:
    return dict(sorted(column.to_series().value_counts().iter_rows(), key=lambda row: (-row[1], row[0])))


def _units_of_run(evidence: LakeEvidence, timeline: Timeline, claim: Claim, session: str) -> dict[str, Unit]:
    run = timeline.run_of(session)
    return {
        name: unit
        for shard in (run.shards if run else [session])
        for name, unit in evidence.units(claim, shard).items()
    }


def _worsened(
    evidence: LakeEvidence, timeline: Timeline, claim: Claim, earlier: str, later: str
) -> list[Worsened]:
    conditions = load_canonical(evidence.session(claim.agent, later)["conditions"] or "{}")
    whole_run_metrics = conditions.get("whole_run_metrics")
    if isinstance(whole_run_metrics, list) and claim.metric in whole_run_metrics:
        return []  # Each sample holds the whole run's value, and none of its own.
    before, after = (_units_of_run(evidence, timeline, claim, session) for session in (earlier, later))
    pairs = (
        (unit, before[name].value) for name, unit in after.items() if name in before and unit.weight == 1
    )
    return [
        Worsened(unit.episode, was, unit.value)
        for unit, was in pairs
        if was is not None and (unit.value is None or claim.scaled(unit.value) < claim.scaled(was))
    ]
