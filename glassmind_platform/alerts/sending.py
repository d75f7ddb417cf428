"""Reaching targets, from a process of its own.

Apprise and the libraries under it log URLs and can wait for ever. That process's logs go nowhere, it
answers only in set phrases, and it ends at the deadline.
"""

import json
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, Final

from glassmind_platform.alerts.message import Message, inert
from glassmind_platform.alerts.targets import expand, name_targets
from glassmind_platform.config.operations import Alerts
from glassmind_platform.errors import UsageError

_STARTUP_SECONDS: Final = 20
HEARTBEAT: Final = "heartbeat"


def send(errands: Mapping[str, tuple[str, Message | None]], timeout: float) -> dict[str, str | None]:
    """Send to all at once. For each name, why it failed, or None. Without a message, the URL is fetched."""
    failures: dict[str, str | None] = {}
    requests: dict[str, Any] = {}
    for name, (url, message) in errands.items():
        try:
            requests[name] = {"url": expand(url), "message": message and asdict(message)}
            failures[name] = f"it did not answer within {timeout:g} s"
        except UsageError as error:
            failures[name] = str(error)
    return failures | (_ask(requests, timeout) if requests else {})


def _ask(requests: dict[str, Any], timeout: float) -> dict[str, str | None]:
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", f"{__package__}.sending_process"],
            input=json.dumps({"requests": requests, "timeout": timeout}).encode(),
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            timeout=timeout + _STARTUP_SECONDS,
            check=True,
        )
        answers: dict[str, str | None] = json.loads(done.stdout)
    except subprocess.TimeoutExpired:
        return {}
    except (OSError, ValueError, subprocess.CalledProcessError):
        return dict.fromkeys(requests, "the sender could not run. Check that Apprise is installed")
    return answers


def try_targets(settings: Alerts, workspace_name: str) -> dict[str, str | None]:
    """For each target and the heartbeat, why it failed, or None."""
    title = inert(f"Glass Mind ({workspace_name}): a test")
    message = Message(title, ["Alerts will arrive here. Nothing is wrong."], "info")
    errands: dict[str, tuple[str, Message | None]] = {
        name: (url, message) for name, url in name_targets(settings.urls).items()
    }
    if settings.heartbeat:
        errands[HEARTBEAT] = (settings.heartbeat, None)
    return send(errands, settings.timeout)


def beat(url: str, timeout: float) -> str | None:
    """Why the monitor was not reached, or None."""
    return send({HEARTBEAT: (url, None)}, timeout)[HEARTBEAT]
