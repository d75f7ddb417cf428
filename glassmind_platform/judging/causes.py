"""Why a claim is stale, in a word, and in a sentence that says what would make it live."""

from typing import Final, get_args

from glassmind_platform.audit import events as ev
from glassmind_platform.audit.state import ClaimRecord

SNAPSHOT: Final = "`glassmind run --snapshot`"
_LIVE: Final = f"{SNAPSHOT} makes it live again"
_AFTER_THE_CHANGE: Final = f"On evidence from after the change, {_LIVE}"
_REMEDIES: Final[dict[ev.StaleCause, str]] = {
    "shortfall": f"Once a new version or a full window of new episodes meets it, {_LIVE}",
    "clock": f"Check the clocks, or give the past to `glassmind run --history`. "
    f"On new evidence that meets it, {_LIVE}",
    "rollback": f"Restore the newer lake. Or, on new evidence, {_LIVE}",
    "partial": "A whole run within the tolerance makes it live again",
    "coverage": "New evidence with enough coverage makes it live again",
    "withdrawn": f"Now that it is declared, {_LIVE}",
    "eval": f"On a run of the new eval that meets it, {_LIVE}",
    "profile": f"Once every serving version has enough evidence within the tolerance, {_LIVE}",
    "patches": _AFTER_THE_CHANGE,
    "policy": _AFTER_THE_CHANGE,
    "verdict_rules": _AFTER_THE_CHANGE,
    "horizon": f"On new evidence, {_LIVE}",
    "edited": f"If the evidence meets it, {SNAPSHOT} signs it anew",
    "renamed": "`glassmind run` signs it under its new id",
}


def cause_of(record: ClaimRecord) -> ev.StaleCause | None:
    """The gravest, where there are several."""
    causes = (cause for cause in get_args(ev.StaleCause) if record.is_stale_by(cause))
    return next(causes, None) if record.state == "stale" else None


def why_stale(record: ClaimRecord) -> str:
    reasons = {change.cause: change.reason for change in record.changes}
    causes = sorted(reasons, key=get_args(ev.StaleCause).index)
    # A cause that needs a snapshot outlasts one that passes by itself.
    lasting = next((cause for cause in causes if SNAPSHOT in _REMEDIES[cause]), causes[0])
    return f"{'; '.join(reasons[cause] for cause in causes)}. {_REMEDIES[lasting]}"
