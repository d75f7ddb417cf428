"""Which units of a result file that has grown were counted when it was shorter."""

import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from glassmind_platform.audit.state import State
from glassmind_platform.importers import ImportOptions, RefusedFileError
from glassmind_platform.importers.dispatch import import_outcomes
from glassmind_platform.importers.receipts import Outcomes
from glassmind_platform.lake.parts import SessionKey

Counted = Counter[tuple[str, str, str]]
"""By agent, suite and episode."""


def counted_in_start(
    path: Path, size: int, options: ImportOptions, sessions: Collection[SessionKey], state: State
) -> Counted:
    """The units of those sessions in its first `size` bytes that the rest extends."""
    with tempfile.TemporaryDirectory() as folder:
        shorter = Path(shutil.copyfile(path, Path(folder, path.name)))
        os.truncate(shorter, size)
        try:
            starts = list(import_outcomes(shorter, replace(options, notice=lambda _: None)) or ())
        except RefusedFileError:  # It needed the files beside it.
            return Counted()
    own = {each.key[1] for each in starts}
    return Counted(
        (each.key[0], each.opening["suite"]["name"], episode)
        for each in starts
        if each.key not in sessions and not each.partial and not _is_overtaken(state, each, own)
        for episode in each.bodies
    )


def spend(counted: Counted, agent: str, suite: str, episode: str) -> bool:
    counted[agent, suite, episode] -= 1
    return counted[agent, suite, episode] >= 0


def _is_overtaken(state: State, start: Outcomes, own: Collection[str]) -> bool:
    """Another file has run its samples since. The rest can then not join it, and alone would say nothing."""
    (agent, session), suite = start.key, start.opening["suite"]["name"]
    if any(each.suite == suite and each.rule == "sequential" for each in state.claims_of(agent)):
        return False
    timeline = state.agent(agent).timeline(suite)
    run = timeline.run_of(session)
    return run is not None and any(
        each.number > run.number
        and each.last.session not in own
        and each.last.has_the_subject_of(run.last)
        and not each.samples.isdisjoint(run.samples)
        for each in timeline.runs
    )
