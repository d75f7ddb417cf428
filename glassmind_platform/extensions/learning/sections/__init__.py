"""This extension's parts of the report."""

from typing import Final

from glassmind_platform.extensions.learning.sections import capability, dreams
from glassmind_platform.report.sections import Section

SECTIONS: Final = (
    Section("capability", "Where it is reliable", capability.gather),
    Section("dreams", "Dreamed, and what happened", dreams.gather),
)
