"""`run PATH --snapshot` vouches for a build, so a claim that its input never reached fails it."""

from collections.abc import Collection, Sequence

from glassmind_platform.audit import events as ev
from glassmind_platform.audit.state import State
from glassmind_platform.importers import ImportOptions
from glassmind_platform.ingest.files import find_files
from glassmind_platform.lake.parts import SessionKey
from glassmind_platform.queries.status import AgentStatus, current_state
from glassmind_platform.reading.naming import Spellings
from glassmind_platform.runs import Run


def unjudged_claims(run: Run, agents: Sequence[AgentStatus]) -> list[str]:
    """A sentence for each. Refused input fails the run for its own reason."""
    intake = run.intake
    if intake is None or not (run.snapshot and intake.was_named) or intake.is_history or intake.refusals:
        return []
    state = current_state(run.workspace)
    # The intake names only what was new. Input that was seen before has been judged all the same.
    return _unjudged(state, agents, set(intake.sessions)) and _unjudged(
        state, agents, {*intake.sessions, *_sessions_named(run)}
    )


def _unjudged(state: State, agents: Sequence[AgentStatus], sessions: Collection[SessionKey]) -> list[str]:
    judged = {
        (each.agent, each.claim_id)
        for each in state.events_of(ev.ClaimEvaluated)
        if each.evidence_position is not None
        and each.finding != "older"
        and (each.agent, state.lots[each.evidence_position].session) in sessions
    }
    for renamed in state.events_of(ev.ClaimRenamed):
        judged |= {(renamed.agent, renamed.claim_id)} if (renamed.agent, renamed.was) in judged else set()
    named = {agent for agent, _ in sessions}
    claims = [(agent.agent, claim) for agent in agents if agent.agent in named for claim in agent.claims]
    if not any((agent, claim.id) in judged for agent, claim in claims):
        return ["no claim was judged on this input, so --snapshot fails. Declare one, or check --agent"]
    return [
        f"claim {claim.id} was not judged on this input, so --snapshot fails. Give {claim.suite} too"
        for agent, claim in claims
        if claim.rule == "fixture" and (agent, claim.id) not in judged
    ]


def _sessions_named(run: Run) -> Collection[SessionKey]:
    from glassmind_platform.ingest.held import keeping_of
    from glassmind_platform.ingest.unstored import read_sessions

    workspace, source = run.workspace, run.source
    options = ImportOptions(
        source.agent,
        source.suite,
        source.profile,
        workspace.redactor,
        source.run,
        known_sessions=workspace.state.sessions,
        agents=Spellings(workspace.state.agents),
        suites=Spellings(suite for agent in workspace.state.agents.values() for suite in agent.timelines),
    )
    files = [each.path for each in find_files(workspace, source) if each.path.is_file()]
    return read_sessions(files, options, keeping_of(workspace))[0].keys()
