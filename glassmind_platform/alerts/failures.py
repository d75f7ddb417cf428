"""Troubles that come from an error: a failed run, a workspace that cannot be read, a failing check."""

import re
from typing import Final

from msgspec.structs import replace

from glassmind_platform.audit.events.alerts import Trouble
from glassmind_platform.errors import GlassmindError
from glassmind_platform.receipts.canonical import digest
from glassmind_platform.redaction.showing import shown
from glassmind_platform.runs import CheckOutcome
from glassmind_platform.text import printable

WORKSPACE_SCOPE: Final = "workspace"
"""Of what keeps the daemon from watching. The next tick that works ends it."""
DISK_SCOPE: Final = "disk"
FULL_DISK: Final = "failure for lack of room"
JUDGING_JOBS: Final = frozenset({"glassmind_run", "glassmind_service"})
"""These write the most, so a full disk has ended only when one of them has worked."""

_MOST_LINES: Final = 8
_WORD_WITH_DIGIT = re.compile(r"[\w-]*\d[\w-]*")


def cause_key(cause: str) -> str:
    """The same for messages that differ only in counts, times and ids."""
    return digest(_WORD_WITH_DIGIT.sub("#", printable(cause[:2000])))[:16]


def cause_of(error: BaseException) -> str:
    return shown(str(error) if isinstance(error, GlassmindError) else f"{type(error).__name__}: {error}")


def failed_run(job: str, cause: str) -> Trouble:
    return _failure(job, f"The job {job} failed", cause, "glassmind ui")


def cannot_watch(cause: str) -> Trouble:
    return _failure(WORKSPACE_SCOPE, "Claims are not being watched", cause, "glassmind status")


def out_of_room(cause: str) -> Trouble:
    """One trouble, whatever it stops and however each library words it."""
    return replace(_failure(DISK_SCOPE, "The disk is full", cause, "df -h"), subject=FULL_DISK)


def check_scope(check: CheckOutcome) -> str:
    return f"check {check.name}"


def failed_check(check: CheckOutcome) -> Trouble:
    return Trouble(
        kind="check_failed",
        subject=f"{check_scope(check)} {cause_key(str(check.offenders))}",
        scope=check_scope(check),
        headline=f"The check {check.name} failed",
        details=(check.message, *check.offenders[:3]),
        command="glassmind ui",
    )


def _failure(scope: str, headline: str, cause: str, command: str) -> Trouble:
    """Known by its cause alone, so that one fault is one alert, whatever it stops."""
    lines = [line.strip() for line in cause.splitlines() if line.strip()] or ["No cause was given."]
    return Trouble(
        kind="run_failed",
        subject=f"failure {cause_key(lines[0])}",
        scope=scope,
        headline=headline,
        details=tuple(lines[:_MOST_LINES]),
        command=command,
    )
