"""The claims as Markdown, for a pull request or a build's summary page."""

from collections.abc import Sequence

from glassmind_platform.judging.slices import describe_where
from glassmind_platform.queries.status import AgentStatus, ClaimStatus
from glassmind_platform.text import count_of, figure, interval, markdown_table, markdown_text

WORST_FIRST = ("falsified", "stale", "unsupported", "live")


def headline(agents: Sequence[AgentStatus]) -> str:
    states = [claim.state for agent in agents for claim in agent.claims]
    counts = [f"{states.count(state)} {state}" for state in WORST_FIRST if state in states]
    return ", ".join(counts) or "no claim is declared"


def claims_table(agents: Sequence[AgentStatus]) -> str:
    claims = sorted(
        ((agent, claim) for agent in agents for claim in agent.claims),
        key=lambda pair: WORST_FIRST.index(pair[1].state),
    )
    rows = [
        [
            agent.agent,
            claim.id,
            claim.state,
            f"{claim.asserts} on {claim.suite}",
            figure(claim.measured_value),
            interval(*claim.interval) if claim.interval else "",
            count_of(claim.n, claim.n_missing),
        ]
        for agent, claim in claims
    ]
    return markdown_table(["Agent", "Claim", "State", "Asserts", "Value", "95% interval", "n"], rows)


def notes_on(claims: Sequence[ClaimStatus]) -> list[str]:
    notes = [
        f"Claim {claim.id} is {claim.state}: {claim.reason}." for claim in claims if claim.state != "live"
    ]
    notes += [f"Claim {claim.id}: {claim.warning}." for claim in claims if claim.warning]
    notes += [
        f"Claim {claim.id} is weak where {describe_where(each.where)}: "
        f"{figure(each.measured_value)} (n = {each.n:,})."
        for claim in claims
        for each in claim.weak_slices
    ]
    return notes


def summary_markdown(agents: Sequence[AgentStatus], trouble: Sequence[str], exit_code: int) -> str:
    claims = [claim for agent in agents for claim in agent.claims]
    notes = notes_on(claims) + [f"Warning: {line}" for line in trouble]
    verdict = f"failed with exit code {exit_code}" if exit_code else "passed"
    parts = [f"### Glass Mind {verdict}: {headline(agents)}", claims_table(agents) if claims else ""]
    parts.append("\n".join(f"- {markdown_text(line)}" for line in notes))
    return "\n\n".join(filter(None, parts)) + "\n\n"
