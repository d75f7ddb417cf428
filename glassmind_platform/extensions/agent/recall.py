"""What a run starts from: the lessons that the lake keeps under its ontology."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from glassmind_platform.errors import UsageError
from glassmind_platform.extensions.agent.baseline import MemoryAgent
from glassmind_platform.extensions.agent.proposal import Agent
from glassmind_platform.extensions.agent.reference import ATTRIBUTE_NAMES, ReferenceAgent
from glassmind_platform.extensions.agent.setup import AGENT, CONTROL_AGENT, Setup
from glassmind_platform.extensions.learning.queries.memory import kept_facts, kept_transitions, read_lessons
from glassmind_platform.extensions.learning.rules.certified import Lesson
from glassmind_platform.workspace import Workspace


@dataclass(frozen=True)
class Rules:
    ontology: str
    permute: int | None
    sessions: list[str]
    text: str
    mechanisms: list[dict[str, Any]]
    set_aside: list[str]
    """The sessions whose endings followed no law, and on which no rule rests."""


def own_lessons(workspace: Workspace) -> list[Lesson]:
    return [each for each in read_lessons(workspace) if each.key[0] in (AGENT, CONTROL_AGENT)]


def lessons_in(lessons: Sequence[Lesson], ontology: str, *, must_fit: bool) -> list[Lesson]:
    """With `must_fit`, memory that is all of other ontologies is an error, and not quietly no memory."""
    fitting = [each for each in lessons if each.ontology == ontology]
    if must_fit and lessons and not fitting:
        trained = dict.fromkeys(relabelling(each.conditions.get("permute")) for each in lessons)
        raise UsageError(
            f'The kept memory is of another ontology than this world\'s, "{ontology}": '
            f"it was trained {' and '.join(trained)}.\n"
            "Give the same --permute, train under this one too, or start from nothing with --clean."
        )
    return fitting


def lessons_for(setup: Setup, lessons: Sequence[Lesson]) -> list[Lesson]:
    """Each policy has its own budget. A baseline that was never trained is given the agent's experience."""
    own = [each for each in lessons if each.is_baseline == setup.is_baseline]
    borrows = setup.is_baseline and not setup.is_training and not own
    return [] if setup.clean else list(lessons) if borrows else own


def agent_maker(
    workspace: Workspace, setup: Setup, ontology: str, source: str, lessons: Sequence[Lesson]
) -> Callable[[], Agent]:
    """Each agent that it makes knows these lessons, and nothing that another one has seen."""
    if setup.is_baseline:
        return MemoryAgent(ontology, kept_transitions(workspace, lessons)).copy
    facts = kept_facts(workspace, lessons)
    return lambda: ReferenceAgent(ontology, source, facts, options=setup.options, curious=setup.is_training)


def read_rules(workspace: Workspace, ontology: str | None, *, rivals: bool) -> list[Rules]:
    """Of one ontology, or of each."""
    lessons = [each for each in own_lessons(workspace) if not each.is_baseline]
    found = []
    for name in [ontology] if ontology and lessons else dict.fromkeys(each.ontology for each in lessons):
        fitting = lessons_in(lessons, name, must_fit=True)
        agent = ReferenceAgent(name, "", kept_facts(workspace, fitting))
        mechanisms = [each.to_json(ATTRIBUTE_NAMES) for each in agent.beliefs.mechanisms()]
        permute, sessions = fitting[0].conditions.get("permute"), [each.key[1] for each in fitting]
        text, set_aside = agent.rules(rivals=rivals), sorted(agent.beliefs.set_aside)
        found.append(Rules(name, permute, sessions, text, mechanisms, set_aside))
    return found


def relabelling(permute: int | None) -> str:
    return "without --permute" if permute is None else f"with --permute {permute}"
