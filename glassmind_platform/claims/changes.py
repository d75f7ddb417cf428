"""What differs between two profiles, or any two JSON values."""

from dataclasses import dataclass
from typing import Any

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
        return [Change(rules.text(key) or "value", *(describe_value(each, 80) for each in sides))]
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


def change_of_digest(name: str, before: str | None, after: str | None) -> list[Change]:
    """All that can be said of values that were erased."""
    if before == after:
        return []
    return [Change(f"{name} digest", (before or "none")[:12], (after or "none")[:12])]
