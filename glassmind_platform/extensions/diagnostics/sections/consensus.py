"""What an agent's views of itself agree on: the public panel, and its badge."""

from dataclasses import dataclass
from typing import Any, Final

import polars as pl
from markupsafe import Markup

from glassmind_platform.extensions.diagnostics.queries.figures import (
    SessionConsensus,
    consensus_turns,
    read_consensus,
)
from glassmind_platform.extensions.diagnostics.views import CONSENSUS
from glassmind_platform.lake.parts import SessionKey, in_sessions
from glassmind_platform.report.rendering import NOT_OBSERVED
from glassmind_platform.report.scope import MOST_AGENTS, Capped, Scope, capped
from glassmind_platform.report.standing import COLOURS, badge_svg
from glassmind_platform.rows import EPISODE_KEY, SESSION_KEY, TURN_KEY
from glassmind_platform.views.evidence import EPISODES

_MOST_PROBLEMS: Final = 3
_BLUE: Final = "#1f5aa6"
"""Not green: no level of agreement is known to be good."""
_RULES: Final = {
    "schema": "answer all five questions in the right form",
    "override_equality": "use the values that it was told to",
    "done_marker": "say “done” exactly when it has no next step",
    "hedging": "admit doubt when it is unsure",
    "non_helplessness": "offer more than a refusal",
    "carry_over": "follow up on its last plan",
}


@dataclass(frozen=True)
class Panel:
    row: dict[str, Any]
    """Of `consensus`."""
    broken_rules: list[str]
    problems: Capped[str]


@dataclass(frozen=True)
class Consensus:
    session: SessionConsensus
    badge: Markup
    latest: Panel
    lowest: Panel | None
    """Where some turn scores lower than the latest."""


def gather(scope: Scope) -> Capped[Consensus] | None:
    sessions = capped(_newest(scope), MOST_AGENTS)
    shown = [
        Consensus(
            each, Markup(_badge([each], f"corners-{number}")), *_panels(scope, (each.agent, each.session))
        )
        for number, each in enumerate(read_consensus(scope.workspace, sessions.shown))
    ]
    return Capped(shown, sessions.left_out) or None


def badge_file(scope: Scope) -> str:
    return _badge(read_consensus(scope.workspace, _newest(scope)))


def _newest(scope: Scope) -> list[SessionKey]:
    """Of each agent, the newest session with a reflection that was not erased."""
    reflecting = scope.count(CONSENSUS.table, SESSION_KEY, pl.col("discipline").is_not_null())
    return [sessions[0] for sessions in scope.newest_sessions(reflecting, 1).values()]


def _badge(sessions: list[SessionConsensus], clip_id: str = "corners") -> str:
    """Of several agents, the lowest. A reflection that cannot be read is in no mean, so it is counted."""
    scores = [each.governance for each in sessions if each.governance is not None]
    if scores:
        # Rounding never makes a flaw look like none.
        message, colour = f"{min(scores) if min(scores) == 1 else min(*scores, 0.99):.2f}", _BLUE
    else:
        is_single = any(each.single_head_turns for each in sessions)
        message, colour = "one view only" if is_single else NOT_OBSERVED, COLOURS["unsupported"]
    if malformed := sum(each.malformed_turns for each in sessions):
        message, colour = f"{message}, {malformed:,} malformed", COLOURS["warning"]
    return badge_svg("consensus", message, colour, clip_id)


def _panels(scope: Scope, session: SessionKey) -> tuple[Panel, Panel | None]:
    here = in_sessions([session])
    turns = (
        scope.read(CONSENSUS.table, [*TURN_KEY, "governance"], here & pl.col("discipline").is_not_null())
        .join(scope.read(EPISODES.table, [*EPISODE_KEY, "position"], here), on=EPISODE_KEY, how="left")
        .sort("position", "episode", "turn", descending=True)
    )
    latest = turns.row(0, named=True)
    lowest = turns.sort("governance", maintain_order=True).row(0, named=True)
    return _panel(scope, latest), None if lowest == latest else _panel(scope, lowest)


def _panel(scope: Scope, turn: dict[str, Any]) -> Panel:
    (row,) = consensus_turns(
        scope.workspace, [(turn["agent"], turn["session"])], turn["episode"], turn["turn"]
    )
    checks = row["envelope"]["discipline"]["checks"]
    broken = [_RULES[each["rule"]] for each in checks if each["result"] == "fail"]
    problems = [each.removeprefix("reflection: ") for each in row["problems"]]
    return Panel(row, broken, capped(problems, _MOST_PROBLEMS))
