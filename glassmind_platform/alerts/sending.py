"""Reaching targets, from a process of its own.

Apprise and the libraries under it log URLs and can wait for ever. That process's logs go nowhere, it
answers only in set phrases, and it ends at the deadline.
"""

import json
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, Final, NamedTuple

from glassmind_platform.alerts.errands import Errand
from glassmind_platform.alerts.message import Message, inert
from glassmind_platform.alerts.targets import expand, name_targets
from glassmind_platform.config.operations import Alerts
from glassmind_platform.errors import UsageError

_STARTUP_SECONDS: Final = 20
HEARTBEAT: Final = "heartbeat"


class Attempt(NamedTuple):
    failure: str | None
    reached: Sequence[str] = ()
    """The recipients that took the message, where the service tells them apart."""


def send(
    errands: Mapping[str, tuple[str, Sequence[Errand | None]]], timeout: float
) -> dict[str, list[Attempt]]:
    """To all targets at once, and to each in order. For None, the URL is fetched."""
    late = f"it did not answer within {timeout:g} s"
    attempts: dict[str, list[Attempt]] = {}
    requests: dict[str, Any] = {}
    for name, (url, its_own) in errands.items():
        try:
            requests[name] = {"url": expand(url), "errands": [each and asdict(each) for each in its_own]}
        except UsageError as error:
            attempts[name] = [Attempt(str(error))] * len(its_own)
    if not any(request["errands"] for request in requests.values()):
        return attempts | {name: [] for name in requests}
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", f"{__package__}.sending_process"],
            input=json.dumps({"requests": requests, "timeout": timeout, "late": late}).encode(),
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            timeout=timeout + _STARTUP_SECONDS,
            check=True,
        )
        answers = json.loads(done.stdout)
        return attempts | {name: [Attempt(**each) for each in answers[name]] for name in requests}
    except subprocess.TimeoutExpired:
        failure = late
    except (OSError, ValueError, subprocess.CalledProcessError):
        failure = "the sender could not run. Check that Apprise is installed"
    return attempts | {name: [Attempt(failure)] * len(each["errands"]) for name, each in requests.items()}


def try_targets(settings: Alerts, workspace_name: str) -> dict[str, str | None]:
    """For each target and the heartbeat, why it failed, or None."""
    title = inert(f"Glass Mind ({workspace_name}): a test")
    test = Errand(Message(title, ["Alerts will arrive here. Nothing is wrong."], "info"))
    errands: dict[str, tuple[str, list[Errand | None]]] = {
        name: (url, [test]) for name, url in name_targets(settings.urls).items()
    }
    if settings.heartbeat:
        errands[HEARTBEAT] = (settings.heartbeat, [None])
    attempts = send(errands, settings.timeout)
    return {name: attempts[name][0].failure for name in errands}


def beat(url: str, timeout: float) -> str | None:
    """Why the monitor was not reached, or None."""
    return send({HEARTBEAT: (url, [None])}, timeout)[HEARTBEAT][0].failure
