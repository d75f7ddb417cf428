"""The sections of the page of diagnostics, in order.

A section is a module here and a template of the same name. The module's `gather` reads what the section
needs, or returns None to leave it out. The template receives the result as `data`.
"""

from collections.abc import Callable
from dataclasses import dataclass

from glassmind_platform.extending import offered
from glassmind_platform.report.scope import Scope
from glassmind_platform.report.sections import contradictions, record


@dataclass(frozen=True)
class Section:
    name: str
    """Of its template, `<name>.html.jinja`, and of its anchor in the page."""
    title: str
    gather: Callable[[Scope], object | None]
    badge: Callable[[Scope], str] | None = None


def all_sections() -> tuple[Section, ...]:
    return (
        Section("record", "Record and forecasts", record.gather),
        Section("contradictions", "First wrong forecasts", contradictions.gather),
        *offered("sections"),
    )
