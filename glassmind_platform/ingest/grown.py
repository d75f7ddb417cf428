"""Which units of a result file that has grown were counted when it was shorter."""

import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cache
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
    options = replace(options, notice=lambda _: None)
    with tempfile.TemporaryDirectory() as folder:
        shorter = Path(shutil.copyfile(path, Path(folder, path.name)))
        os.truncate(shorter, size)
        try:
            starts = list(import_outcomes(shorter, options) or ())
        except RefusedFileError:  # It needed the files beside it.
            return Counted()
    own = {each.key[1] for each in starts}

    @cache
    def whole() -> Counted:
        return _units_of(import_outcomes(path, options) or ())

    def is_overtaken(start: Outcomes) -> bool:
        """Other files have given the samples of its rest, which can then not join it."""
        others = _samples_since(state, start, own) - start.bodies.keys()
        return any((*_place(start), name) in whole() for name in others)

    return _units_of(
        each for each in starts if each.key not in sessions and not each.partial and not is_overtaken(each)
    )


def spend(counted: Counted, agent: str, suite: str, episode: str) -> bool:
    counted[agent, suite, episode] -= 1
    return counted[agent, suite, episode] >= 0


def _units_of(sessions: Iterable[Outcomes]) -> Counted:
    return Counted((*_place(each), episode) for each in sessions for episode in each.bodies)


def _place(session: Outcomes) -> tuple[str, str]:
    return session.key[0], session.opening["suite"]["name"]


def _samples_since(state: State, start: Outcomes, own: Collection[str]) -> set[str]:
    """Of its run and the later ones of its version, less the file's `own`. A stream has no runs."""
    agent, suite = _place(start)
    if any(each.suite == suite and each.rule == "sequential" for each in state.claims_of(agent)):
        return set()
    timeline = state.agent(agent).timeline(suite)
    if (first := timeline.run_of(start.key[1])) is None:
        return set()
    since = (run for run in timeline.runs if run.number >= first.number and run.last.session not in own)
    return {name for run in since if run.last.has_the_subject_of(first.last) for name in run.samples}
