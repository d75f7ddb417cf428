"""Listing, rotating, accepting and revoking the keys that sign a lake."""

from pathlib import Path

from glassmind_platform.audit import events as ev
from glassmind_platform.custody.rebuilding import require_lake
from glassmind_platform.errors import GlassmindError, UsageError
from glassmind_platform.receipts.signing import SigningKey
from glassmind_platform.verify.keys import key_folder, own_key_ids
from glassmind_platform.workspace import Workspace, as_writer, keys
from glassmind_platform.workspace.ledger import require_unrevoked


def own_public_key(workspace: Workspace) -> str:
    """Before the first run the key is made. After it, a new key would be of no use to an auditor."""
    if workspace.state.size and not own_key_ids(workspace):
        raise UsageError(
            f"This workspace has no signing key, though its lake is signed.\nSet {keys.KEY_VARIABLE}, or "
            "see `glassmind keys list` for the keys that the lake itself names."
        )
    return workspace.key.key_id


@as_writer
def rotate_key(workspace: Workspace, successor: SigningKey | None = None) -> tuple[str, str]:
    """Hand the lake to a new key, which the old one endorses. Returns both ids, the old one first."""
    require_lake(workspace)
    is_supplied = bool(keys.supplied_key_text())
    if is_supplied and successor is None:
        raise UsageError(
            f"{keys.KEY_VARIABLE} supplies the key, so a new one made here would be lost.\n"
            "Make one with `openssl genpkey -algorithm ed25519 -out FILE`, and give it with --to FILE."
        )
    workspace.decide([])  # Completes a rotation that was cut short.
    old, new = workspace.key, successor or SigningKey.generate()
    if new.key_id in (old.key_id, *workspace.state.key_ids):
        raise UsageError(f"The key {new.key_id[:12]} has signed this lake already.\nGive a new one.")
    require_unrevoked(workspace.state, old)
    if workspace.state.key_ids[-1] != old.key_id:
        workspace.decide([ev.KeyAdded(old.key_id)])
    if is_supplied:
        workspace.ledger.commit([], workspace.clock(), new, predecessor=old)
    else:
        _install(key_folder(workspace), old, new)
        workspace.key = new
        workspace.decide([])
    return old.key_id, new.key_id


@as_writer
def revoke_key(workspace: Workspace, given: str, reason: str | None = None) -> tuple[str, bool]:
    """Returns the key's whole id, and whether the decision was new."""
    key_id = _find_key(workspace, given)
    if key_id == workspace.key.key_id:
        raise UsageError(
            f"The key {key_id[:12]} is the one that signs here.\nRun `glassmind keys rotate` first."
        )
    is_new = key_id not in workspace.state.revoked_keys
    workspace.decide([ev.KeyRevoked(key_id, reason)] * is_new)
    return key_id, is_new


@as_writer
def accept_key(workspace: Workspace, given: str) -> tuple[str, bool]:
    """Vouch for an earlier key that was lost before it could endorse its successor."""
    accepted = ev.KeyAccepted(_find_key(workspace, given), workspace.key.key_id)
    is_new = accepted.key_id != accepted.accepted_by and accepted not in workspace.state.events_of(
        ev.KeyAccepted
    )
    workspace.decide([accepted] * is_new)
    return accepted.key_id, is_new


def _install(folder: Path, old: SigningKey, new: SigningKey) -> None:
    """The old key is kept aside first, so that after a crash the next commit can still endorse the new."""
    try:
        keys.save_new_key(folder / keys.OUTGOING_KEY_FILE, old, replacing=True)
        keys.save_new_key(folder / keys.KEY_FILE, new, replacing=True)
    except OSError as error:
        raise GlassmindError(f"{folder}: {error.strerror}.\nMend that, and rotate again.") from None


def _find_key(workspace: Workspace, given: str) -> str:
    require_lake(workspace)
    matches = {key for key in workspace.state.key_ids if len(given) >= 8 and key.startswith(given.lower())}
    if len(matches) != 1:
        raise UsageError(
            "No one key of this lake begins so.\n"
            "Give at least 8 characters of an id from `glassmind keys list`."
        )
    return matches.pop()
