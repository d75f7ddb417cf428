"""When each stage and check last ran, and what the check found, so that Dagster can show others' runs too."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from time import time

import msgspec

from glassmind_platform.custody.run_history import LAST_RUNS
from glassmind_platform.errors import GlassmindError
from glassmind_platform.runs import CheckOutcome, Run
from glassmind_platform.workspace import PRIVATE_FOLDER


class LastRuns(msgspec.Struct):
    """Each time is when the run began, in seconds since 1970."""

    stages: dict[str, float] = {}
    checks: dict[str, tuple[float, CheckOutcome]] = {}


def last_runs(home: Path) -> LastRuns:
    try:
        return msgspec.json.decode((home / PRIVATE_FOLDER / LAST_RUNS).read_bytes(), type=LastRuns)
    except (OSError, msgspec.MsgspecError):
        return LastRuns()


@contextlib.contextmanager
def remembered(run: Run) -> Iterator[Run]:
    """Notes how far the run got, however it ends. To be used by the lake's writer."""
    began = time()
    try:
        yield run
    finally:
        last = last_runs(run.workspace.home)
        last.stages |= dict.fromkeys(run.stages_run, began)
        last.checks |= {each.name: (began, each) for each in run.checks}
        with contextlib.suppress(OSError, GlassmindError):  # The run is worth more than this note.
            path = run.workspace.private(LAST_RUNS)
            path.with_suffix(".new").write_bytes(msgspec.json.encode(last))
            path.with_suffix(".new").replace(path)
