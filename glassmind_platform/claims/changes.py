"""What differs between two profiles or any two JSON values, and between two declarations of a claim."""

from dataclasses import dataclass
from typing import Any

from glassmind_platform.claims.claim import Claim
from glassmind_platform.receipts.assurance import ASSURANCES
from glassmind_platform.receipts.predicate_text import describe_value
from glassmind_platform.receipts.predicates import MISSING, json_equal
from glassmind_platform.redaction.redactor import REDACTED
from glassmind_platform.redaction.showing import rules_in_force


@dataclass(frozen=True)
class Change:
    key: str
    before: str
    after: str

    def __str__(self) -> str:
        return f"{self.key}: {self.before} → {self.after}"


def changes_between(before: Any, after: Any, key: str = "", *, is_secret: bool = False) -> list[Change]:
    """That a secret changed is told, and never from what to what."""
    if json_equal(before, after):
        return []
    rules = rules_in_force()
    if is_secret or not (isinstance(before, dict) and isinstance(after, dict)):
        sides = (
            REDACTED if is_secret and each is not MISSING else rules.data(each) for each in (before, after)
        )
        return [Change(rules.text(key) or "value", *(describe_value(each, 80) for each in apart([*sides])))]
    secret = rules.secret_fields(before) | rules.secret_fields(after)
    return [
        change
        for name in sorted(before.keys() | after.keys())
        for change in changes_between(
            before.get(name, MISSING),
            after.get(name, MISSING),
            f"{key}.{name}" if key else name,
            is_secret=name in secret,
        )
    ]


def apart(values: list[Any]) -> list[Any]:
    """Long objects or lists without what they all share, which would crowd out what tells them apart."""
    if all(len(describe_value(each, 81)) <= 80 for each in values):
        return values
    if all(isinstance(each, list) for each in values):
        own = [[item for item in each if any(item not in other for other in values)] for each in values]
        return (
            [[*kept, *["…"] * (kept != each)] for kept, each in zip(own, values, strict=True)]
            if any(own)
            else values
        )
    if not all(isinstance(each, dict) for each in values):
        return values
    parts = {key: [each.get(key, MISSING) for each in values] for each in values for key in each}
    differing = {key: apart(own) for key, own in parts.items() if any(each != own[0] for each in own)}
    return [
        {key: own[index] for key, own in differing.items() if own[index] is not MISSING}
        for index in range(len(values))
    ]


def change_of_digest(name: str, before: str | None, after: str | None) -> list[Change]:
    """All that can be said of values that were erased."""
    if before == after:
        return []
    return [Change(f"{name} digest", (before or "none")[:12], (after or "none")[:12])]


def weakenings(old: Claim, new: Claim) -> list[str]:
    """Each way in which the new declaration is easier to keep green, in words."""
    if old.subject != new.subject:
        return [
            f"it is no longer about {old.metric} on {old.suite}"
            + " with the same tags" * bool(old.where or new.where)
        ]
    old_trust, new_trust = (ASSURANCES.index(each.min_assurance or ASSURANCES[0]) for each in (old, new))
    is_lowered = new.asks_less_than(old)
    looser = {
        "tolerance": not is_lowered and new.tolerance > old.tolerance and not old.tolerates(new.limit),
        "errors": (old.errors, new.errors) == ("failure", "missing"),
        "min_coverage": new.min_coverage < old.min_coverage,
        "min_n": new.min_n != old.min_n,
        "min_assurance": new_trust < old_trust,
        "alpha": new.alpha < old.alpha,
        "validity_horizon": (new.horizon_seconds or 1e300) > (old.horizon_seconds or 1e300),
        "window": new.window != old.window,
        "range": new.range != old.range,
        "rule": new.rule != old.rule,
    }
    return [f"{old.describe_threshold()} → {new.describe_threshold()}"] * is_lowered + [
        f"{name.removeprefix('validity_')}: {getattr(old, name)} → {getattr(new, name)}"
        for name, is_looser in looser.items()
        if is_looser
    ]
