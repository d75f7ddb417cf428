"""The patch ledger. A patch is any file, known by its SHA-256."""

import hashlib
from pathlib import Path

from glassmind_platform.audit import events as ev
from glassmind_platform.audit.state import agents_named
from glassmind_platform.errors import UsageError
from glassmind_platform.judging import staleness
from glassmind_platform.text import printable
from glassmind_platform.views.refresh import refresh_all
from glassmind_platform.workspace import Workspace, as_writer


@as_writer
def decide_patch(
    workspace: Workspace, file: Path, agent: str | None, *, accepted: bool
) -> tuple[ev.PatchDecided, bool]:
    """Also says whether the decision was new."""
    try:
        with file.open("rb") as content:
            sha256 = hashlib.file_digest(content, "sha256").hexdigest()
    except OSError as error:
        raise UsageError(f"{file}: {error.strerror}.\nName the patch's file.") from None
    workspace.log_config()
    agents_named(workspace.state, agent)
    patch = ev.PatchDecided(agent=agent, patch_sha256=sha256, name=printable(file.name), accepted=accepted)
    is_new = bool(workspace.decide(staleness.decide_patch(workspace.state, patch)))
    # An edit to the config may have been logged just now, and the session views follow from it too.
    refresh_all(workspace)
    return patch, is_new
