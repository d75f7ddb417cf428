"""Endings that follow no law in the language, as where a goal is told in words or depends on a place.

Rules can be fitted to any endings, and there they would be false. So a source that shows such endings
stops, and later ones set aside all that it saw: its world is not of the kind that they can learn.
"""

from collections.abc import Sequence
from typing import Final

from glassmind_platform.extensions.learning.rules.language import Subject
from glassmind_platform.extensions.learning.rules.memory import Memory, Phase
from glassmind_platform.extensions.learning.rules.synthesis import synthesize

ENDING_RULES_TOLERATED: Final = 3


def ends_lawlessly(subject: Subject, phases: Sequence[Phase]) -> bool:
    """In one source, an event ended in two ways on the same roles, or needs a rule for case after case."""
    if subject.about != "goal":
        return False
    # One reversal is enough: a learner shuns what it has seen lose, so a second may never show.
    if len(phases) > 1:
        return True
    endings = {roles: fact.result for roles, fact in phases[0].facts.items()}
    return len(synthesize(endings, subject.default)[0].rules) > ENDING_RULES_TOLERATED


def lawless_sources(memory: Memory) -> set[str]:
    return {
        source
        for subject, sources in memory.phases.items()
        for source, phases in sources.items()
        if ends_lawlessly(subject, phases)
    }
