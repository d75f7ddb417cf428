"""The enforcing gate that an agent's command starts for itself."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Final

from filelock import FileLock

from glassmind_platform.authority import start_gate
from glassmind_platform.authority.credentials import load_key, make_state_folder
from glassmind_platform.home import CONFIG_NAME
from glassmind_platform.workspace import Workspace

_BODY: Final = "glassmind_platform.extensions.agent.body:Body"
_KEY_FILE: Final = "key.pem"


@contextmanager
def own_gate(workspace: Workspace) -> Iterator[Path]:
    """Yields what `Recorder(gate=…)` takes.

    A folder holds one gate, so this one gets a folder of its own, and any number can run beside the
    user's. It signs with the workspace's gate key, so that one line of trust covers them all.
    """
    with tempfile.TemporaryDirectory(prefix="agent-gate-", dir=workspace.private("")) as folder:
        home = Path(folder)
        (home / CONFIG_NAME).write_text(_config_for(workspace), encoding="utf-8")
        shares_key = _share_key(workspace, make_state_folder(home) / _KEY_FILE)
        with start_gate(home, body=_BODY) as gate:
            if not shares_key:
                workspace.watcher.notice(
                    "The gate's key belongs to another user, so this run's packets are self_reported."
                )
            elif gate.key_id not in (trusted := workspace.config.trust.gate_keys):
                workspace.watcher.notice(
                    f"The gate's key is not trusted. Packets stay self_reported until {CONFIG_NAME} has:\n"
                    f"\n[trust]\ngate_keys = {json.dumps([*trusted, gate.key_id])}\n"
                )
            yield home


def _share_key(workspace: Workspace, link: Path) -> bool:
    with suppress(PermissionError):
        folder = make_state_folder(workspace.home)
        with FileLock(folder / "key.lock"):  # Or two first runs would each make a key.
            load_key(workspace.home)
        link.symlink_to(folder / _KEY_FILE)
        return True
    return False


def _config_for(workspace: Workspace) -> str:
    def toml(value: object) -> str:
        return json.dumps(value, ensure_ascii=False)

    redaction = workspace.config.redaction
    return (
        f"[storage]\ninbox = {toml(str(workspace.inbox))}\n"
        f"[redaction]\npatterns = {toml(redaction.patterns)}\nkeys = {toml(redaction.keys)}\n"
    )
