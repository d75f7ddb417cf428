"""This checkout's commands beside those of an earlier commit, in one run, as a table."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Final

import ageing
import pipeline
import tables
from live import UV
from timing import GLASSMIND

FIRST_RELEASE: Final = "ae8348a"
_WORK: Final[dict[Callable[[Path, str], dict[str, Any]], dict[str, str]]] = {
    pipeline.throughput: {
        "run_seconds": "a whole run, 200,000 turns (s)",
        "times_as_fast_as_plain": "the same, times as fast as the plain way",
        "peak_megabytes": "the same, peak memory (MB)",
        "bytes_per_turn": "the same, bytes a turn on disk",
    },
    pipeline.long_session: {
        "seconds": "one more turn on an open session of 150,000 (s)",
        "times_a_short_session": "the same, times as long as on a session of 500",
        "peak_megabytes": "the same, peak memory (MB)",
        "megabytes_written": "the same, written (MB)",
    },
    tables.million_rows: {
        "import_seconds": "importing a CSV of a million rows (s)",
        "run_seconds": "a whole run on it (s)",
    },
    pipeline.small_commands: {
        "first_run_seconds": "a small run on a new lake (s)",
        "later_run_seconds": "a later small run (s)",
    },
    ageing.long_log: {
        f"{command}_after_{count}": f"`{command}` after {count:,} sessions (s)"
        for command in ("status", "governance")
        for count in ageing.LOG_LENGTHS
    },
    ageing.files_of_many_runs: {"files": f"files after {ageing.RUNS_FROM_CRON} runs"},
}


def table(scratch: Path, commit: str) -> Iterator[str]:
    """Each row comes as soon as it is measured."""
    commands = {commit: _installed(scratch, commit), "now": GLASSMIND}
    yield f"| Work | {commit} | Now | Ratio |\n|---|---|---|---|"
    for measure, labels in _WORK.items():
        then, now = (measure(_own(scratch, name), command) for name, command in commands.items())
        for key, label in labels.items():
            yield f"| {label} | {_figure(then[key])} | {_figure(now[key])} | {now[key] / then[key]:.2f} |"


def _installed(scratch: Path, commit: str) -> str:
    folder = _own(scratch, f"checkout-{commit}")
    archive = subprocess.check_output(["git", "archive", commit], cwd=Path(__file__).parents[1])
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    options = ["--frozen", "--no-dev", "--no-editable", "--compile-bytecode", "--quiet"]
    subprocess.run([UV, "sync", *options, "--python", sys.executable], cwd=folder, check=True)
    return str(folder / ".venv" / "bin" / "glassmind")


def _own(scratch: Path, name: str) -> Path:
    (scratch / name).mkdir(exist_ok=True)
    return scratch / name


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
