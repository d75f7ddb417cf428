"""Each agent's newest checkpoints, and how each differs from its parent."""

from dataclasses import dataclass
from typing import Final, Literal

from glassmind_platform.audit.state import Checkpoint
from glassmind_platform.queries.checkpoints import CheckpointDiff, SignedClaim, list_checkpoints
from glassmind_platform.queries.status import AgentStatus
from glassmind_platform.report.scope import Capped, Scope, capped, for_each_agent
from glassmind_platform.text import figure

MOST_AGENTS: Final = 8
MOST_CHECKPOINTS: Final = 8
_MOST_DIFFERENCES: Final = 12
_FIELDS: Final = {
    "verifier_method_root": "the way that results are scored",
    "governance_policy_hash": "the policy",
    "chunking_version": "the chunking version",
    "accepted_patch_root": "the accepted patches",
    "rejected_patch_root": "the rejected patches",
}


@dataclass(frozen=True)
class Difference:
    kind: Literal["added", "removed", "changed"]
    what: str
    name: str = ""
    detail: str = ""


@dataclass(frozen=True)
class Link:
    number: int
    checkpoint: Checkpoint
    differences: Capped[Difference]


@dataclass(frozen=True)
class Lineage:
    agent: AgentStatus
    links: Capped[Link]


def gather(scope: Scope) -> Capped[Lineage] | None:
    agents = [agent for agent in scope.agents if agent.selfmodel_root]
    return for_each_agent(agents, lambda agent: _lineage(scope, agent), MOST_AGENTS)


def _lineage(scope: Scope, status: AgentStatus) -> Lineage:
    checkpoints = scope.state.agent(status.agent).checkpoints
    # An agent may have thousands. One more than is shown gives the oldest its parent.
    details = list_checkpoints(scope.state, status.agent, newest=MOST_CHECKPOINTS + 1)
    links = []
    for back in range(1, min(len(checkpoints), MOST_CHECKPOINTS) + 1):
        differences = (
            _in_words(scope.differ.checkpoints(details[-back - 1], details[-back]))
            if back < len(details)
            else [_adopted(each) for each in details[-back].claims]
        )
        links.append(
            Link(len(checkpoints) - back + 1, checkpoints[-back], capped(differences, _MOST_DIFFERENCES))
        )
    return Lineage(status, Capped(links, len(checkpoints) - len(links)))


def _in_words(diff: CheckpointDiff) -> list[Difference]:
    adopted = [*map(_adopted, diff.claims_added), *(_adopted_anew(*pair) for pair in diff.claims_replaced)]
    fields = {each.key for each in diff.field_changes}
    found = [
        Difference("changed", "Profile", each.key, f"{each.before} → {each.after}")
        for each in diff.profile_changes
    ]
    for dropped in (each.statement for each in diff.claims_removed):
        found.append(Difference("removed", "Dropped claim", dropped.claim_id, dropped.describe_threshold()))
    found += sorted(adopted, key=lambda each: each.name)
    for mode in diff.failure_modes_added:
        detail = "this claim was falsified" if mode.claim_hash else mode.text
        found.append(Difference("added", "Known failure", mode.name, detail))
    found += [Difference("changed", f"Changed {words}") for name, words in _FIELDS.items() if name in fields]
    return found


def _adopted(claim: SignedClaim) -> Difference:
    said = claim.statement
    detail = f"{said.describe_threshold()}, measured {figure(said.measured_value)}"
    return Difference("added", "Adopted claim", said.claim_id, detail)


def _adopted_anew(old: SignedClaim, new: SignedClaim) -> Difference:
    was = (
        ""
        if new.statement.asserts_the_same_as(old.statement)
        else f"; was {old.statement.describe_threshold()}"
    )
    return Difference("changed", "Adopted anew", new.statement.claim_id, _adopted(new).detail + was)
