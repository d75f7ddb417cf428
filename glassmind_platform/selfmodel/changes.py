"""What differs between two profiles, or any two JSON values."""

from dataclasses import dataclass
from typing import Any

from glassmind_platform.evidence.predicate_text import describe_value
from glassmind_platform.evidence.predicates import MISSING, json_equal


@dataclass(frozen=True)
class Change:
    key: str
    before: str
    after: str

    def __str__(self) -> str:
        return f"{self.key}: {self.before} → {self.after}"


def changes_between(before: Any, after: Any, key: str = "") -> list[Change]:
    if json_equal(before, after):
        return []
    if not (isinstance(before, dict) and isinstance(after, dict)):
        return [Change(key or "value", describe_value(before, 80), describe_value(after, 80))]
    return [
        change
        for name in sorted(before.keys() | after.keys())
        for change in changes_between(
            before.get(name, MISSING), after.get(name, MISSING), f"{key}.{name}" if key else name
        )
    ]


def change_of_digest(name: str, before: str | None, after: str | None) -> list[Change]:
    """All that can be said of values that were erased."""
    if before == after:
        return []
    return [Change(f"{name} digest", (before or "none")[:12], (after or "none")[:12])]
