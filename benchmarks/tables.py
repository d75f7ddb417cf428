"""The whole `glassmind run` command on a table of a million scores."""

import os
import random
import shutil
from pathlib import Path
from typing import Any

from timing import GLASSMIND, timed

ROWS = 1_000_000
_CLAIM = '[[claim]]\nid = "sorts"\nagent = "sorter"\nsuite = "mail"\nmetric = "score"\nat_least = 0.8\n'


def million_rows(scratch: Path, glassmind: str = GLASSMIND, rows: int = ROWS) -> dict[str, Any]:
    """One run of one agent: each row has an id, a pass or a fail, and one of ten topics."""
    table, home = scratch / f"scores-{rows}.csv", scratch / "million-rows"
    if not table.exists():
        chance = random.Random(0)
        lines = (f"q{row},{int(chance.random() < 0.9)},topic-{row % 10}\n" for row in range(rows))
        table.write_text("id,score,topic\n" + "".join(lines))
    shutil.rmtree(home, ignore_errors=True)
    home.mkdir()
    (home / "glassmind.toml").write_text(_CLAIM)
    used = -sum(os.times()[2:4])
    run = timed(glassmind, "run", table, "--agent", "sorter", "--suite", "mail", "--home", home)
    return {
        "run_seconds": run.seconds,
        "cpu_seconds": used + sum(os.times()[2:4]),
        "peak_megabytes": run.peak_megabytes,
    }
