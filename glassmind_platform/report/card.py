"""The capability card: the claims as Markdown, to paste into a model card."""

from typing import Final

from glassmind_platform.queries.status import AgentStatus, ClaimStatus
from glassmind_platform.report.rendering import NOT_OBSERVED, figure, interval, moment, shortened
from glassmind_platform.report.scope import Scope, capped
from glassmind_platform.report.standing import MEANINGS, verdict_on, worst_first
from glassmind_platform.report.summary import notes_on
from glassmind_platform.text import count_of, markdown_table, markdown_text, plural

_MOST_ROWS: Final = 300
_HEADERS: Final = ["Claim", "State", "Asserts", "Measured", "95% interval", "n", "Evidence of"]


def capability_card(scope: Scope) -> str:
    verdict, claims = verdict_on(scope.agents), capped(worst_first(scope.agents), _MOST_ROWS)
    parts = ["## Capability claims", f"**{verdict.sentence}.** As of {moment(scope.now)}, by Glass Mind."]
    for agent in scope.agents:
        if own := [claim for name, claim in claims if name == agent.agent]:
            parts += _about(agent, own)
    if claims.left_out:
        parts.append(f"Left out: {plural(claims.left_out, 'more claim')}, none in a worse state than these.")
    if claims:
        meanings = (
            f"*{state.capitalize()}*: {MEANINGS[state]}" for state, count in verdict.counts.items() if count
        )
        parts.append(
            f"{' '.join(meanings)} A claim that is not falsified is not thereby proven: "
            "read each value with its interval and with n, the number of attempts measured."
        )
    return "\n\n".join(filter(None, parts)) + "\n"


def _about(agent: AgentStatus, claims: list[ClaimStatus]) -> list[str]:
    root = agent.selfmodel_root
    return [
        f"### {markdown_text(shortened(agent.agent))}",
        markdown_table(_HEADERS, [[shortened(cell) for cell in _row(claim)] for claim in claims]),
        "\n".join(f"- {markdown_text(shortened(note))}" for note in notes_on(claims)),
        f"Checkpoint `{root}` ({agent.checkpoint_state})." if root else "No claim has been signed yet.",
    ]


def _row(claim: ClaimStatus) -> list[str]:
    return [
        claim.text,
        claim.state,
        f"{claim.asserts} on {claim.suite}",
        figure(claim.measured_value),
        interval(*claim.interval) if claim.interval else "",
        count_of(claim.n, claim.n_missing),
        moment(claim.measured_at) if claim.measured_at else NOT_OBSERVED,
    ]
