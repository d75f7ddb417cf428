"""A table of a million scores: importing it, and the whole `glassmind run` command."""

import os
import random
import shutil
from pathlib import Path
from typing import Any

from timing import GLASSMIND, timed

ROWS = 1_000_000
_CLAIM = '[[claim]]\nid = "sorts"\nagent = "sorter"\nsuite = "scores"\nmetric = "score"\nat_least = 0.8\n'
_IMPORT = """
import pathlib, sys
from glassmind_platform.importers import ImportOptions, import_file
assert sum(1 for _ in import_file(pathlib.Path(sys.argv[1]), ImportOptions())) == int(sys.argv[2]) + 2
"""


def million_rows(scratch: Path, glassmind: str = GLASSMIND) -> dict[str, Any]:
    table, home = scratch / "million-rows.csv", scratch / "million-rows"
    if not table.exists():
        write_table(table, ROWS)
    shutil.rmtree(home, ignore_errors=True)
    home.mkdir()
    (home / "glassmind.toml").write_text(_CLAIM)
    alone = timed(Path(glassmind).with_name("python"), "-P", "-c", _IMPORT, table, ROWS)
    used = -sum(os.times()[2:4])
    run = timed(glassmind, "run", table, "--home", home)
    return {
        "import_seconds": alone.seconds,
        "import_peak_megabytes": alone.peak_megabytes,
        "run_seconds": run.seconds,
        "cpu_seconds": used + sum(os.times()[2:4]),
        "peak_megabytes": run.peak_megabytes,
    }


def write_table(path: Path, rows: int) -> None:
    """One run of one agent: passes and failures on ten topics, with latencies around a second."""
    chance = random.Random(0)
    lines = (
        f"q{row},sorter,topic-{row % 10},{int(chance.random() < 0.9)},{chance.lognormvariate(7, 0.5):.0f}\n"
        for row in range(rows)
    )
    path.write_text("id,model,topic,score,latency_ms\n" + "".join(lines))
