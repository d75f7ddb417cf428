"""An agent's newest checkpoints: the version that each was signed for, and how it differs from its parent."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Final, Literal

from glassmind_platform.audit import events as ev
from glassmind_platform.audit.lot import Lot
from glassmind_platform.audit.state import Checkpoint
from glassmind_platform.queries.checkpoints import CheckpointDiff, SignedClaim, list_checkpoints
from glassmind_platform.report.scope import Capped, Scope, capped
from glassmind_platform.text import figure

MOST_CHECKPOINTS: Final = 8
_MOST_DIFFERENCES: Final = 12
_FIELDS: Final = {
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
class Fall:
    claim_id: str
    lot: Lot
    version: str
    is_own: bool
    """The version that fell is the one that the checkpoint was signed for."""


@dataclass(frozen=True)
class Link:
    number: int
    checkpoint: Checkpoint
    versions: list[str]
    differences: Capped[Difference]
    falls: list[Fall]
    """Of its claims, while it was the newest. The latest comes first."""


def lots_of(scope: Scope, checkpoint: Checkpoint) -> dict[str, Lot]:
    """For each claimed suite, the evidence whose profile it holds."""
    landed = scope.differ.landed[checkpoint.root]
    return {
        suite: next(lot for lot in reversed(lots) if lot.position < checkpoint.position)
        for suite, session in landed.profile_sessions.items()
        for lots in [scope.state.sessions[landed.agent, session].lots]
    }


def lineage_of(scope: Scope, agent: str) -> Capped[Link]:
    checkpoints = scope.state.agent(agent).checkpoints
    # An agent may have thousands. One more than is shown gives the oldest its parent.
    details = list_checkpoints(scope.state, agent, newest=MOST_CHECKPOINTS + 1)
    falls = [each for each in scope.state.events_of(ev.Falsified) if each.agent == agent]

    def version(lot: Lot) -> str:
        return scope.versions(agent, lot.suite)[lot.profile].name

    links = []
    for back in range(1, min(len(checkpoints), MOST_CHECKPOINTS) + 1):
        checkpoint = checkpoints[-back]
        if back < len(details):
            differences = _in_words(scope.differ.checkpoints(details[-back - 1], details[-back]))
            differences += _scoring_changes(scope, checkpoints[-back - 1], checkpoint)
        else:
            differences = [_adopted(each) for each in details[-back].claims]
        own = lots_of(scope, checkpoint).values()
        fallen = [
            Fall(each.claim_id, lot, version(lot), any(lot.profile == signed.profile for signed in own))
            for each in reversed(falls)
            if each.selfmodel_root == checkpoint.root
            for lot in [scope.state.lots[each.evidence_position]]
        ]
        versions = list(dict.fromkeys(map(version, own)))
        number = len(checkpoints) - back + 1
        links.append(Link(number, checkpoint, versions, capped(differences, _MOST_DIFFERENCES), fallen))
    return Capped(links, len(checkpoints) - len(links))


def _scoring_changes(scope: Scope, parent: Checkpoint, child: Checkpoint) -> list[Difference]:
    """The root of the verifiers also moves when a suite comes or goes, which changes no score."""
    old, new = lots_of(scope, parent), lots_of(scope, child)
    found = [
        Difference("changed", "Scored in another way", suite)
        for suite in sorted(old.keys() & new.keys())
        if old[suite].settled.verifier_sha256 != new[suite].settled.verifier_sha256
    ]
    configs = scope.state.entries_of(ev.ConfigUsed)
    in_force = (
        configs[bisect_left(configs, each.position, key=lambda entry: entry.position) - 1].event
        for each in (parent, child)
    )
    if len({each.verdict_rules for each in in_force if isinstance(each, ev.ConfigUsed)}) > 1:
        found.append(Difference("changed", "Changed the rules for verdicts"))
    return found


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
