"""What training runs left in the lake."""

from collections.abc import Sequence
from typing import Any

from glassmind_platform.extensions.learning.rules import Transition
from glassmind_platform.extensions.learning.rules.lessons import LESSON_SESSION_COLUMNS, Lesson, lessons_among
from glassmind_platform.extensions.learning.views import MEMORY, transitions_of
from glassmind_platform.views.evidence import SESSIONS
from glassmind_platform.views.refresh import inputs_in_groups, refresh_all
from glassmind_platform.workspace import Workspace


def read_lessons(workspace: Workspace) -> list[Lesson]:
    """Oldest first. The memory is first brought up to date, should a run have died before it got there."""
    if not workspace.state.sessions:
        return []
    refresh_all(workspace)
    return lessons_among(workspace.table(SESSIONS.table).read(LESSON_SESSION_COLUMNS))


def kept_facts(workspace: Workspace, lessons: Sequence[Lesson]) -> list[dict[str, Any]]:
    """As `Memory.rows` gives them."""
    rows = workspace.table(MEMORY.table).read(sessions=[each.key for each in lessons])
    return (
        rows.drop("agent").rename({"session": "source"}).sort("source", "about", "cause", "phase").to_dicts()
    )


def kept_transitions(workspace: Workspace, lessons: Sequence[Lesson]) -> list[Transition]:
    return [
        transition
        for lesson in lessons
        for inputs in inputs_in_groups(workspace, MEMORY.reads, [lesson.key])
        for transition in lesson.in_its_ontology(transitions_of(inputs, [lesson.key]))
    ]
