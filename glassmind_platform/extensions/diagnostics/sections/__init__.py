"""This extension's parts of the report."""

from typing import Final

from glassmind_platform.extensions.diagnostics.sections import (
    attribution,
    calibration,
    consensus,
    ladder,
    metrics,
    pathologies,
)
from glassmind_platform.report.sections import Section

SECTIONS: Final = (
    Section("pathologies", "Signs of trouble", pathologies.gather),
    Section("calibration", "Calibration", calibration.gather),
    Section("metrics", "Core metrics", metrics.gather),
    Section("attribution", "From plan to action", attribution.gather),
    Section("consensus", "Does it agree with itself?", consensus.gather, consensus.badge_file),
    Section("ladder", "Ladder and controls", ladder.gather),
)
