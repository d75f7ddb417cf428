"""One episode, turn by turn, with the first that went wrong marked."""

from contextlib import suppress
from typing import Any, Final

import polars as pl

from glassmind_platform.lake.parts import SessionKey
from glassmind_platform.queries.turns import Fault, faults_of, first_failing, read_turns, turns_of
from glassmind_platform.receipts.canonical import load_canonical
from glassmind_platform.redaction.showing import shown
from glassmind_platform.report.claims import ShownClaim
from glassmind_platform.report.links import NotFoundError, is_a_digest, named
from glassmind_platform.report.pages.visit import Visit
from glassmind_platform.report.scope import Scope, capped
from glassmind_platform.review.evidence import is_traced, units_of
from glassmind_platform.turns.episodes import TURN_SHARES
from glassmind_platform.views.evidence import EPISODES, SESSIONS

TURNS_A_PAGE: Final = 25
_MOST_RUNS: Final = 10
_MOST_FACTS: Final = 30
_TELLING: Final = ("session", "episode", "status", "turns")
_GONE: Final = "It may have been erased, or not be taken in yet: `glassmind run` reads what is waiting."


def gather(visit: Visit) -> dict[str, Any]:
    scope, workspace = visit.scope, visit.scope.workspace
    key, opening, episode = _find(visit)
    name, claim = episode["episode"], None
    with suppress(NotFoundError):  # The episode outlives the claim that led here.
        claim = visit.claim()
    turns = turns_of(workspace, key, name) if episode["turns"] else None
    failing = None if turns is None else first_failing(turns)
    paged = None if turns is None else visit.paged(turns, TURNS_A_PAGE, around=failing or 0)
    shown_turns = read_turns(workspace, key, name, paged.rows) if paged else []
    first = None if turns is None or failing is None else turns.row(failing, named=True)
    tags = shown(load_canonical(opening["tags"] or "{}") | load_canonical(episode["tags"] or "{}"))
    claimed = claim and claim.terms.metric
    scores = [
        each
        for each in sorted(episode["scores"], key=lambda each: each["metric"] != claimed)
        if each["metric"] == claimed or not (opening["imported"] and each["metric"] in TURN_SHARES)
    ]
    if claim and opening["suite"] == claim.terms.suite and all(each["metric"] != claimed for each in scores):
        scores.insert(0, {"metric": claimed, "value": None})
    faults = faults_of(workspace, key[0], pl.DataFrame([{column: episode[column] for column in _TELLING}]))
    version = scope.versions(key[0], opening["suite"] or "").get(opening["profile_sha256"])
    is_sample = opening["imported"] and not is_traced(opening)
    return {
        "title": f"{'Trace' if is_traced(opening) else 'Sample' if is_sample else 'Episode'} {name}",
        "agent": key[0],
        "claim": claim,
        "unit": claim and _unit(scope, claim, opening, episode),
        "opening": opening,
        "episode": episode,
        "version": version,
        "is_trace": is_traced(opening),
        "scores": capped(scores, _MOST_FACTS),
        "tags": capped(list(tags.items()), _MOST_FACTS),
        "paged": paged,
        "turns": shown_turns,
        "first": first,
        "fault": faults.get((key[1], name), Fault()),
        "first_index": failing,
        "runs": _in_other_runs(scope, claim, name, key[1]) if claim and is_sample else [],
        "own": {"agent": key[0], "session": key[1], "name": name, "id": claim and claim.status.id},
    }


def _find(visit: Visit) -> tuple[SessionKey, dict[str, Any], dict[str, Any]]:
    scope, handle = visit.scope, visit["name"]
    agent = scope.agent_named(visit["agent"]).agent
    session = named(visit["session"], (name for owner, name in scope.state.sessions if owner == agent))
    if session is None:
        raise NotFoundError(f"{agent} has no session “{visit['session']}”", _GONE)
    key, episodes = (agent, session), scope.workspace.table(EPISODES.table)
    name = (
        named(handle, episodes.read(["episode"], sessions=[key]).to_series())
        if is_a_digest(handle)
        else handle
    )
    rows = episodes.read(sessions=[key], where=pl.col("episode") == pl.lit(name, pl.String))
    openings = scope.workspace.table(SESSIONS.table).read(sessions=[key])
    if rows.is_empty() or openings.is_empty():
        raise NotFoundError(f"Session {session} has no episode “{handle}”", _GONE)
    return key, openings.row(0, named=True), rows.row(0, named=True)


def _unit(scope: Scope, claim: ShownClaim, opening: dict[str, Any], episode: dict[str, Any]) -> Any:
    """What the episode counts as in the claim. None where the claim is not about it."""
    if opening["suite"] != claim.terms.suite:
        return None
    erasures = scope.state.erasures.get((claim.agent, opening["session"]), ())
    return units_of(claim.terms, opening, [episode], erasures).get(episode["episode"])


def _in_other_runs(scope: Scope, claim: ShownClaim, name: str, session: str) -> list[dict[str, Any]]:
    """The same sample in the runs around this one, newest first."""
    lots = {lot.session: lot for lot in scope.state.agent(claim.agent).timeline(claim.terms.suite).lots}
    sessions = list(lots)
    end = sessions.index(session) + _MOST_RUNS // 2 if session in lots else len(sessions)
    keys = [(claim.agent, each) for each in sessions[:end][-_MOST_RUNS:]]
    read = scope.workspace.table
    rows = read(EPISODES.table).read(sessions=keys, where=pl.col("episode") == name)
    openings = read(SESSIONS.table).read(["session", "suite", "tags", "imported", "producers"], sessions=keys)
    by_session = {each["session"]: each for each in openings.iter_rows(named=True)}
    runs = [
        {
            "lot": lots[row["session"]],
            "status": row["status"],
            "unit": _unit(scope, claim, by_session[row["session"]], row),
        }
        for row in rows.iter_rows(named=True)
    ]
    return sorted(runs, key=lambda run: -sessions.index(run["lot"].session))
