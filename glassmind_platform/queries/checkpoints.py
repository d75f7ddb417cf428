"""Looking at checkpoints: one in full, or what changed between two."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from glassmind_platform.audit import events as ev
from glassmind_platform.audit.state import Standing, State, agents_named
from glassmind_platform.claims.changes import Change, change_of_digest, changes_between
from glassmind_platform.claims.statements import ClaimStatement, FailureMode, as_json, hash_of
from glassmind_platform.errors import UsageError
from glassmind_platform.queries.status import current_state
from glassmind_platform.receipts.canonical import load_canonical
from glassmind_platform.views.evidence import SESSIONS
from glassmind_platform.workspace import Workspace

_LISTED_APART = ("capability_claims", "known_failure_modes", "parent_selfmodel_root")


@dataclass(frozen=True)
class SignedClaim:
    claim_hash: str
    statement: ClaimStatement


@dataclass(frozen=True)
class CheckpointDetail:
    selfmodel_root: str
    agent: str
    state: Standing
    parent_selfmodel_root: str | None
    created_at: datetime
    stale_reason: str | None
    falsified_at: datetime | None
    falsified_reason: str | None
    body: dict[str, Any]
    claims: list[SignedClaim]
    known_failure_modes: list[FailureMode]


@dataclass(frozen=True)
class CheckpointDiff:
    parent: str
    child: str
    claims_added: list[SignedClaim]
    claims_removed: list[SignedClaim]
    claims_replaced: list[tuple[SignedClaim, SignedClaim]]
    """The same id, under a new statement."""
    claims_kept: list[SignedClaim]
    failure_modes_added: list[FailureMode]
    profile_changes: list[Change]
    field_changes: list[Change]


def list_checkpoints(state: State, agent: str | None = None, newest: int = 0) -> list[CheckpointDetail]:
    """Oldest first, agent by agent. `newest` keeps only so many of each."""
    signed = {
        each.claim_hash: SignedClaim(each.claim_hash, each.statement)
        for each in state.events_of(ev.ClaimAdded)
    }
    modes = {hash_of(mode): mode for each in state.agents.values() for mode in each.failure_modes}
    return [
        CheckpointDetail(
            selfmodel_root=each.root,
            agent=name,
            state=each.state,
            parent_selfmodel_root=each.body.parent_selfmodel_root,
            created_at=each.created_at,
            stale_reason=each.stale_reason,
            falsified_at=each.falsified_at,
            falsified_reason=each.falsified_reason,
            body=as_json(each.body),
            claims=sorted(
                (signed[key] for key in each.body.capability_claims),
                key=lambda claim: claim.statement.claim_id,
            ),
            known_failure_modes=sorted(
                (modes[key] for key in each.body.known_failure_modes), key=lambda mode: mode.found_by_position
            ),
        )
        for name in agents_named(state, agent)
        for each in state.agent(name).checkpoints[-newest:]
    ]


def find_checkpoint(checkpoints: list[CheckpointDetail], root: str | None) -> CheckpointDetail:
    """By the first characters of its root, or else the newest."""
    if not checkpoints:
        raise UsageError(
            "There is no checkpoint yet.\n`glassmind run` takes one when a declared claim is first met."
        )
    if root is None:
        if len({each.agent for each in checkpoints}) > 1:
            raise UsageError(
                "Several agents have checkpoints.\nGive a root, or choose an agent with --agent."
            )
        return checkpoints[-1]
    matches = [each for each in checkpoints if each.selfmodel_root.startswith(root.lower())]
    if len(matches) != 1:
        found = "More than one checkpoint's root begins" if matches else "No checkpoint's root begins"
        raise UsageError(f'{found} with "{root}".\n`glassmind selfmodel list` shows the roots.')
    return matches[0]


def diff_checkpoints(workspace: Workspace, parent_root: str, child_root: str) -> CheckpointDiff:
    state = current_state(workspace)
    known = list_checkpoints(state)
    parent, child = find_checkpoint(known, parent_root), find_checkpoint(known, child_root)
    return Differ(workspace, state).checkpoints(parent, child)


class Differ:
    """Reads what it needs once, however many pairs it compares."""

    def __init__(self, workspace: Workspace, state: State) -> None:
        self._workspace, self._state = workspace, state

    def checkpoints(self, parent: CheckpointDetail, child: CheckpointDetail) -> CheckpointDiff:
        old, new = ({claim.statement.claim_id: claim for claim in each.claims} for each in (parent, child))
        shared = [(old[name], claim) for name, claim in new.items() if name in old]
        was, now = (
            {key: value for key, value in each.body.items() if key not in _LISTED_APART}
            for each in (parent, child)
        )
        return CheckpointDiff(
            parent=parent.selfmodel_root,
            child=child.selfmodel_root,
            claims_added=[claim for name, claim in new.items() if name not in old],
            claims_removed=[claim for name, claim in old.items() if name not in new],
            claims_replaced=[(was, now) for was, now in shared if was.claim_hash != now.claim_hash],
            claims_kept=[now for was, now in shared if was.claim_hash == now.claim_hash],
            failure_modes_added=[
                mode for mode in child.known_failure_modes if mode not in parent.known_failure_modes
            ],
            profile_changes=self._profile_changes(parent, child) if parent.agent == child.agent else [],
            field_changes=changes_between(was, now),
        )

    def profiles(self, before_sha256: str, after_sha256: str) -> list[Change]:
        """Of a profile that was erased, only the digest is left to show."""
        if before_sha256 == after_sha256:
            return []
        before, after = (self.profile_texts.get(digest) for digest in (before_sha256, after_sha256))
        if before is None or after is None:
            return change_of_digest("profile", before_sha256, after_sha256)
        return changes_between(load_canonical(before), load_canonical(after))

    def _profile_changes(self, parent: CheckpointDetail, child: CheckpointDetail) -> list[Change]:
        def profile(session: str) -> str:
            return self._state.sessions[child.agent, session].lots[-1].profile

        old, new = (self.landed[each.selfmodel_root].profile_sessions for each in (parent, child))
        pairs = ((profile(old[suite]), profile(new[suite])) for suite in sorted(old.keys() & new.keys()))
        return list(dict.fromkeys(change for pair in pairs for change in self.profiles(*pair)))

    @cached_property
    def landed(self) -> dict[str, ev.SnapshotLanded]:
        return {each.selfmodel_root: each for each in self._state.events_of(ev.SnapshotLanded)}

    @cached_property
    def profile_texts(self) -> dict[str, str]:
        rows = self._workspace.table(SESSIONS.table).read(["profile_sha256", "profile"])
        return dict(rows.drop_nulls().unique().iter_rows())
