"""What training runs left in the lake, and adding one more."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from glassmind_platform.extensions.learning.rules import Transition
from glassmind_platform.extensions.learning.rules.lessons import LESSON_SESSION_COLUMNS, Lesson, lessons_among
from glassmind_platform.extensions.learning.views import MEMORY, transitions_of
from glassmind_platform.ingest.files import Source
from glassmind_platform.ingest.intake import ingest
from glassmind_platform.views.catalog import SESSION_VIEWS, VIEWS
from glassmind_platform.views.evidence import SESSIONS
from glassmind_platform.views.refresh import derive_ahead, inputs_in_groups, refresh
from glassmind_platform.workspace import Workspace, step


def read_lessons(workspace: Workspace) -> list[Lesson]:
    """Oldest first. The memory is first brought up to date, should a run have died before it got there."""
    if not workspace.state.sessions:
        return []
    refresh(workspace, MEMORY)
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
        for inputs in inputs_in_groups(workspace, MEMORY, [lesson.key])
        for transition in lesson.in_its_ontology(transitions_of(inputs, [lesson.key]))
    ]


@step
def take_in(workspace: Workspace, files: Sequence[Path]) -> None:
    """Admit these files alone, and leave no view behind. Checks and claims wait for the next run."""
    ingest(workspace, Source(files))
    derive_ahead(workspace, SESSION_VIEWS)
    for view in VIEWS:
        refresh(workspace, view)
