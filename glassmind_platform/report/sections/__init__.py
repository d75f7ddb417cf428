"""The report's sections, in the order of the page.

A section is a module here and a template of the same name. The module's `gather` reads what the section
needs, or returns None to leave it out. The template receives the result as `data`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Final

from glassmind_platform.extensions.diagnostics.sections import (
    attribution,
    calibration,
    consensus,
    ladder,
    metrics,
    pathologies,
)
from glassmind_platform.extensions.learning.sections import capability, dreams
from glassmind_platform.report.scope import Scope
from glassmind_platform.report.sections import claims, contradictions, gaps, lineage, measurements, record


@dataclass(frozen=True)
class Section:
    name: str
    """Of its template, `<name>.html.jinja`, and of its anchor in the page."""
    title: str
    gather: Callable[[Scope], object | None]


SECTIONS: Final = (
    Section("claims", "The claims", claims.gather),
    Section("record", "Record and forecasts", record.gather),
    Section("contradictions", "First wrong forecasts", contradictions.gather),
    Section("pathologies", "Signs of trouble", pathologies.gather),
    Section("calibration", "Calibration", calibration.gather),
    Section("metrics", "Core metrics", metrics.gather),
    Section("attribution", "From plan to action", attribution.gather),
    Section("consensus", "Does it agree with itself?", consensus.gather),
    Section("ladder", "Ladder and controls", ladder.gather),
    Section("capability", "Where it is reliable", capability.gather),
    Section("dreams", "Dreamed, and what happened", dreams.gather),
    Section("gaps", "What was not observed", gaps.gather),
    Section("lineage", "Checkpoints", lineage.gather),
    Section("measurements", "Measured, but not claimed", measurements.gather),
)
