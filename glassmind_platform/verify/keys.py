"""The keys that a lake names, and those that this workspace holds."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal

from glassmind_platform.audit import events as ev
from glassmind_platform.audit.state import State
from glassmind_platform.workspace import PRIVATE_FOLDER, Workspace, keys


@dataclass
class KeyStatus:
    key_id: str
    state: Literal["signing", "retired", "revoked"]
    added_at: datetime
    endorsed_by: str | None
    unendorsed: bool = False
    """At some time it took over from a key that did not endorse it."""
    accepted_by: str | None = None
    revoked_because: str | None = None


def describe_keys(state: State) -> list[KeyStatus]:
    known: dict[str, KeyStatus] = {}
    for entry in state.entries:
        event = entry.event
        if isinstance(event, ev.KeyAdded):
            by, is_first = event.endorsement.key_id if event.endorsement else None, not known
            status = known.setdefault(event.key_id, KeyStatus(event.key_id, "retired", entry.at, by))
            status.unendorsed |= by is None and not is_first
        elif isinstance(event, ev.KeyAccepted) and event.key_id in known:
            known[event.key_id].accepted_by = event.accepted_by
        elif isinstance(event, ev.KeyRevoked) and event.key_id in known:
            known[event.key_id].state, known[event.key_id].revoked_because = "revoked", event.reason
    if known and known[state.key_ids[-1]].state != "revoked":
        known[state.key_ids[-1]].state = "signing"
    return list(known.values())


def own_key_ids(workspace: Workspace) -> list[str]:
    """The workspace's key, and during a rotation the outgoing one too. No key is made."""
    folder = key_folder(workspace)
    key, outgoing = keys.existing_key(folder / keys.KEY_FILE), folder / keys.OUTGOING_KEY_FILE
    held = [key, keys.read_key(outgoing) if outgoing.exists() else None]
    return [each.key_id for each in held if each is not None]


def key_folder(workspace: Workspace) -> Path:
    return workspace.home / PRIVATE_FOLDER / "keys"
