"""Claims, told to a person."""

import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING

from glassmind_platform.claims.changes import apart
from glassmind_platform.cli.output import day_and_time, say, styled_state, table
from glassmind_platform.judging.slices import describe_where
from glassmind_platform.queries.status import AgentStatus, ClaimStatus
from glassmind_platform.receipts.predicate_text import describe_value
from glassmind_platform.text import count_of, figure, interval, nearest_names, plural

if TYPE_CHECKING:
    from glassmind_platform.queries.why import Why

_MOMENTS_SHOWN = 20
_LONGEST_VERSION = 2000
_WORSENED_SHOWN = 20


def show_status(agents: Sequence[AgentStatus]) -> None:
    unclaimed = [agent.agent for agent in agents if not agent.claims and not agent.selfmodel_root]
    for agent in (each for each in agents if each.agent not in unclaimed):
        say()
        if agent.selfmodel_root and agent.checkpoint_state:
            lacking = sum(claim.state != "live" for claim in agent.claims) * (
                agent.checkpoint_state == "live"
            )
            but = f", but leaves out {plural(lacking, 'declared claim')}" if lacking else ""
            root = agent.selfmodel_root[:12]
            say((agent.agent, "bold"), f": checkpoint {root} is ", styled_state(agent.checkpoint_state), but)
        else:
            say((agent.agent, "bold"), ": no checkpoint yet")
        say(f"governance hash {agent.governance_policy_hash}")
        if agent.claims:
            table(
                ["claim", "state", "asserts", "value", "95% interval", "n", "evidence of"],
                map(_claim_row, agent.claims),
            )
        for claim in agent.claims:
            if claim.state != "live":
                say(f"{claim.id}: {claim.reason}.")
            if claim.warning:
                say(f"{claim.id}: ", ("warning: ", "yellow"), f"{claim.warning}.")
            for line in _parts_of(claim):
                say(f"{claim.id}: {line}")
    troubled = [
        claim.id for agent in agents for claim in agent.claims if claim.state in ("falsified", "stale")
    ]
    if troubled:
        say(f"To learn more: glassmind why {shlex.quote(troubled[0])}")
    if not agents:
        say("There is no agent yet. Give `glassmind run` your results, or record an agent into the inbox.")
    elif unclaimed:
        say(f"No claim is declared for {nearest_names('', unclaimed)}. `glassmind draft` proposes some.")


def show_why(why: "Why") -> None:
    claim = why.claim
    say((f"{why.agent}/{claim.id}", "bold"), " is ", styled_state(claim.state), f": {claim.reason}.")
    say(f"Claim:    {claim.text}")
    rule = f", {claim.rule} rule" if claim.rule else ""
    say(f"Asserts:  {claim.asserts} on {claim.suite}, tolerance {claim.tolerance:g}{rule}")
    if claim.measured_value is not None:
        spread = f", 95% interval {interval(*claim.interval)}" if claim.interval else ""
        count, window = count_of(claim.n, claim.n_missing), " latest episodes" * (claim.rule == "sequential")
        say(f"Measured: {figure(claim.measured_value)}{spread}, n = {count}{window}")
    if claim.warning:
        say(f"Warning:  {claim.warning}")
    for line in _parts_of(claim):
        say(f"          {line}")
    if why.session:
        _show_evidence(why)
    if why.history:
        say()
        if len(why.history) > _MOMENTS_SHOWN:
            say(f"The last {_MOMENTS_SHOWN} of {len(why.history):,} events; --json has them all.")
        rows = (
            [day_and_time(each.at), each.what.replace("_", " "), each.session or "", each.reason]
            for each in why.history[-_MOMENTS_SHOWN:]
        )
        table(["when (UTC)", "what", "session", "detail"], rows)


def _show_evidence(why: "Why") -> None:
    say(f"Evidence: session {why.session}, of {day_and_time(why.claim.measured_at)} UTC")
    if (alone := why.session_measurement) and alone.n != why.claim.n:
        say(f"          that session alone: {figure(alone.value)}, n = {count_of(alone.n, alone.n_missing)}")
    since = "adoption" if why.claim.state == "live" else "its last good evidence"
    if why.compared_with:
        changed = "changed" if why.profile_changes else "unchanged"
        say(f"Profile:  {changed} since {since}, {why.compared_with}")
    for change in (*why.profile_changes, *why.eval_changes):
        say(f"          {change}")
    for label, counts in (("Record:  ", why.integrity), ("Forecast:", why.world_model)):
        if counts:
            say(f"{label} {', '.join(f'{count:,} {word}' for word, count in counts.items())}")
    for first in why.first_contradictions[:1]:
        say()
        say(("First contradicted forecast", "bold"), f": episode {first.episode}, turn {first.turn}")
        say(f"  action    {first.action}")
        say(f"  expected  {first.expected}")
        say(f"  observed  {first.observed}")
        say(f"  its packet is {first.observation_integrity}")
        say(f"  the whole episode: {shlex.join(['glassmind', 'explain', '--session', first.session])}")
    if why.worsened:
        say()
        say((f"Worse than at {since}: {plural(len(why.worsened), 'sample')}", "bold"))
        for each in why.worsened[:_WORSENED_SHOWN]:
            now = "no value" if each.after is None else f"{each.after:g}"
            say(f"  {each.episode}: {each.before:g} → {now}")
        if len(why.worsened) > _WORSENED_SHOWN:
            say("  --json has them all.")


def _parts_of(claim: ClaimStatus) -> list[str]:
    versions = [
        f"version {describe_value(own, _LONGEST_VERSION)} measures "
        f"{figure(each.measured_value)} (n = {each.n:,})"
        for each, own in zip(claim.versions, apart([each.profile for each in claim.versions]), strict=True)
    ]
    return versions * (len(versions) > 1) + [
        f"weak slice where {describe_where(each.where)}: {figure(each.measured_value)} (n = {each.n:,})"
        for each in claim.weak_slices
    ]


def _claim_row(claim: ClaimStatus) -> list[str | tuple[str, str]]:
    return [
        claim.id,
        styled_state(claim.state),
        claim.asserts,
        figure(claim.measured_value),
        interval(*claim.interval) if claim.interval else "",
        count_of(claim.n, claim.n_missing),
        f"{claim.measured_at:%Y-%m-%d}" if claim.measured_at else "",
    ]
