"""Learned rules and single steps, as text for a person."""

from collections.abc import Iterator, Sequence
from typing import Final

from glassmind_platform.extensions.learning.rules.beliefs import Beliefs
from glassmind_platform.extensions.learning.rules.language import Ending
from glassmind_platform.extensions.learning.rules.mechanisms import Hypothesis
from glassmind_platform.extensions.learning.rules.memory import Fact
from glassmind_platform.extensions.learning.rules.scene import Roles, Scene
from glassmind_platform.text import plural

_DIRECTIONS: Final = ("right", "down", "left", "up")
"""Of `HEADINGS`, as a grid is drawn."""
_MOST_CELLS_TOLD: Final = 2


def describe_rules(beliefs: Beliefs, attribute_names: Sequence[str] = (), *, rivals: bool = False) -> str:
    """The most probable model of each subject, or with `rivals` all of them."""
    lines = []
    for mechanism in beliefs.mechanisms():
        hypotheses = mechanism.hypotheses if rivals else mechanism.hypotheses[:1]
        if mechanism.subject.about == "goal" and not any(h.model.rules for h in hypotheses):
            continue
        sources = beliefs.memory.phases[mechanism.subject].values()
        facts = [each for phases in sources for phase in phases for each in phase.facts.items()]
        lines.append(mechanism.subject.describe(attribute_names))
        for hypothesis in hypotheses:
            lines.extend(_describe(hypothesis, facts, attribute_names))
    return "\n".join(lines) or "Nothing has been learned yet."


def describe_step(before: Scene, after: Scene, ending: Ending) -> str:
    """Only what changed, so that an imagined step and a real one differ in words where they differ."""
    cells = [
        f"cell {x, y} becomes {code}"
        for y, row in enumerate(after.grid)
        for x, code in enumerate(row)
        if code != before.code_at((x, y))
    ]
    more = len(cells[_MOST_CELLS_TOLD:])
    parts = [
        f"moves to {after.at}" if after.at != before.at else "",
        f"turns to face {_DIRECTIONS[after.heading]}" if after.heading != before.heading else "",
        f"now holds {after.held or 'nothing'}" if after.held != before.held else "",
        *cells[:_MOST_CELLS_TOLD],
        f"a change in {plural(more, 'more cell')}" if more else "",
        ending.describe() if ending is not Ending.NONE else "",
    ]
    return "; ".join(filter(None, parts)) or "nothing changes"


def _describe(
    hypothesis: Hypothesis, facts: Sequence[tuple[Roles, Fact]], names: Sequence[str]
) -> Iterator[str]:
    # Not from `hypothesis.facts`, which hold one source's count for roles that several have met.
    fitted = sum(fact.count for roles, fact in facts if hypothesis.model.predict(roles) == fact.result)
    steps = f"fits {fitted:,} of {plural(sum(fact.count for _, fact in facts), 'step')} seen"
    note = ", contradicted in this run" if hypothesis.contradicted else ""
    yield f"  model {hypothesis.id}: posterior {hypothesis.posterior:.0%}, {steps}{note}"
    for rule in hypothesis.model.rules:
        yield f"    {rule.describe(names)}  (evidence {hypothesis.evidence(rule)[0][:12]})"
    if all(rule.condition for rule in hypothesis.model.rules):
        lead = "otherwise" if hypothesis.model.rules else "always"
        yield f"    {lead}: {hypothesis.model.default.describe(names)}"
