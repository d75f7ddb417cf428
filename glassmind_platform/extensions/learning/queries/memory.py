"""What an agent learns from: its own turns once certified, and what training left in the lake."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from glassmind_platform.audit.events import ConfigUsed
from glassmind_platform.errors import GlassmindError
from glassmind_platform.extensions.learning.rules.certified import (
    LESSON_SESSION_COLUMNS,
    Lesson,
    lessons_among,
)
from glassmind_platform.extensions.learning.rules.scene import Transition
from glassmind_platform.extensions.learning.views import MEMORY, transitions_of
from glassmind_platform.lake.parts import SessionKey
from glassmind_platform.lake.schema import RECEIPTS
from glassmind_platform.receipts.parsing import InvalidReceiptError
from glassmind_platform.rows import frame_of_lines
from glassmind_platform.views.evidence import PACKETS, SESSIONS
from glassmind_platform.views.inputs import MemoryInputs, derive_in_memory
from glassmind_platform.views.refresh import inputs_in_groups, refresh_all
from glassmind_platform.workspace import Workspace


class Certifier:
    """Certifies a session's turns while it is being written, by the rule that the lake will apply to them.

    It follows the files that the recorder and the gate write, and believes nothing else.
    """

    def __init__(self, session: SessionKey, files: Sequence[Path]) -> None:
        """Make it once the session has opened, and before its first turn."""
        self._session = session
        self._offsets = dict.fromkeys(files, 0)
        self._opening = derive_in_memory(SESSIONS, self._new_receipts())

    def certify(self) -> list[Transition]:
        """The certified turns among those written since the last call. Call it between turns."""
        inputs = self._new_receipts()
        if inputs.frames[RECEIPTS.name]["turn"].drop_nulls().is_empty():
            return []
        inputs.frames[SESSIONS.table.name] = self._opening
        derive_in_memory(PACKETS, inputs)
        return transitions_of(inputs, [self._session])

    def skip(self) -> None:
        """Pass over the turns written since the last call, so that no later one returns them."""
        for path in self._offsets:
            self._new_lines(path)

    def _new_receipts(self) -> MemoryInputs:
        lines = [line for path in self._offsets for line in self._new_lines(path)]
        try:
            return MemoryInputs(ConfigUsed(), [], {RECEIPTS.name: frame_of_lines(lines)})
        except InvalidReceiptError as error:
            raise GlassmindError(
                f"The record of session {self._session[1]} was changed while it was being written: {error}.\n"
                "Leave its files in the inbox alone, and start again."
            ) from None

    def _new_lines(self, path: Path) -> list[bytes]:
        if not self._offsets[path] and not path.exists():
            return []  # The gate makes its file with the first admission.
        with path.open("rb") as file:
            file.seek(self._offsets[path])
            finished = file.read().rpartition(b"\n")[0]
        self._offsets[path] += len(finished) + bool(finished)
        return finished.splitlines()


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
