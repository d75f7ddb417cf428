"""Entering the build gate's baseline in the audit log, so that the gate and the platform tell one story."""

from hashlib import sha256

from glassmind_platform.audit import events as ev
from glassmind_platform.builds.lock import decode_lock
from glassmind_platform.home import LOCK_NAME
from glassmind_platform.workspace import Workspace, as_writer


@as_writer
def log_baseline(workspace: Workspace) -> list[ev.Entry]:
    """Once for each change of the lock."""
    path = workspace.home / LOCK_NAME
    if not path.is_file():
        return []
    content = path.read_bytes()
    lock_sha256, logged = sha256(content).hexdigest(), [*workspace.state.events_of(ev.BaselineAccepted)]
    if logged and logged[-1].lock_sha256 == lock_sha256:
        return []
    reason = workspace.redactor.text(decode_lock(content, str(path)).reason)
    return workspace.decide([ev.BaselineAccepted(lock_sha256=lock_sha256, reason=reason)])
