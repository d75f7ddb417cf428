"""The whole `glassmind run` command: beside the plain way, at ten times the size, and on small input."""

import hashlib
import itertools
import json
import os
import shutil
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import rfc8785
from corpus import CLAIM, session_lines, write_corpus
from pages import measure_report
from timing import GLASSMIND, median_seconds, timed

from glassmind_platform.engine.plan import run_plan
from glassmind_platform.extensions.diagnostics.views import VIEWS as DIAGNOSTIC_VIEWS
from glassmind_platform.lake.schema import RECEIPTS
from glassmind_platform.receipts.stream import Stream
from glassmind_platform.runs import Run
from glassmind_platform.views.catalog import session_views
from glassmind_platform.views.evidence import ADAPTATIONS, DECISION_GRAPH
from glassmind_platform.views.inputs import MemoryInputs, derive_in_memory
from glassmind_platform.views.refresh import inputs_in_groups
from glassmind_platform.workspace import Workspace

TURNS = 200_000
ONE_SESSION = 500
MANY_RUNS = 2000
LONG_SESSION = 150_000


def throughput(scratch: Path, glassmind: str = GLASSMIND) -> dict[str, Any]:
    """Three rounds, each of which times all three ways, so that they meet the same machine."""
    corpus = _corpus(scratch, TURNS)
    rounds = [
        (
            _each_line(corpus, lambda line: hashlib.sha256(line).hexdigest()),
            _each_line(corpus, lambda line: hashlib.sha256(rfc8785.dumps(json.loads(line))).hexdigest()),
            timed(glassmind, "run", corpus, "--home", _new_workspace(scratch / "base")),
        )
        for _ in range(3)
    ]
    floor, plain, run = (
        statistics.median(each) for each in zip(*((a, b, c.seconds) for a, b, c in rounds), strict=True)
    )
    return {
        "corpus_megabytes": _bytes_in(corpus) / 1e6,
        "floor_seconds": floor,
        "plain_seconds": plain,
        "run_seconds": run,
        "times_as_fast_as_plain": plain / run,
        "times_the_floor": run / floor,
        "peak_megabytes": max(each[2].peak_megabytes for each in rounds),
        "bytes_per_turn": _bytes_in(scratch / "base" / "lake") / TURNS,
    }


def ten_times(scratch: Path) -> dict[str, Any]:
    base = timed(GLASSMIND, "run", _corpus(scratch, TURNS), "--home", _new_workspace(scratch / "base"))
    home = _new_workspace(scratch / "big")
    big = timed(GLASSMIND, "run", _corpus(scratch, 10 * TURNS), "--home", home)
    small = _new_workspace(scratch / "small")
    timed(GLASSMIND, "run", _one_session(scratch, 100), "--home", small)
    pairs = [
        [
            timed(GLASSMIND, "run", _one_session(scratch, seed), "--home", each).seconds
            for each in (small, home)
        ]
        for seed in (101, 102, 103)
    ]
    on_small, on_big = (statistics.median(each) for each in zip(*pairs, strict=True))
    report_seconds, report_bytes = measure_report(home)
    return {
        "run_seconds": big.seconds,
        "times_the_base": big.seconds / base.seconds,
        "peak_megabytes": big.peak_megabytes,
        "one_more_session_seconds": on_big,
        "times_a_near_empty_lake": on_big / on_small,
        "status_seconds": median_seconds(GLASSMIND, "status", "--home", home),
        "report_seconds": report_seconds,
        "report_kilobytes": report_bytes / 1000,
    }


def each_view(scratch: Path) -> dict[str, Any]:
    """CPU seconds that deriving each view takes on the base corpus, whose agent does not reflect."""
    home = _new_workspace(scratch / "base")
    timed(GLASSMIND, "run", _corpus(scratch, TURNS), "--home", home)
    workspace = Workspace.open(home)
    seconds: dict[str, float] = defaultdict(float)
    for inputs in inputs_in_groups(workspace, [RECEIPTS], list(workspace.state.sessions)):
        in_memory = MemoryInputs(inputs.config, [], {RECEIPTS.name: inputs.read(RECEIPTS).rechunk()})
        for view in session_views():
            started = time.process_time()
            derive_in_memory(view, in_memory)
            seconds[view.table.name] += time.process_time() - started
    reflective = sum(seconds[view.table.name] for view in (DECISION_GRAPH, ADAPTATIONS, *DIAGNOSTIC_VIEWS))
    return {**seconds, "all": sum(seconds.values()), "reflective": reflective}


def small_commands(scratch: Path, glassmind: str = GLASSMIND) -> dict[str, Any]:
    home = scratch / "small"
    timed(glassmind, "run", _one_session(scratch, 1), "--home", _new_workspace(home))  # Fills the caches.
    first = [
        timed(glassmind, "run", _one_session(scratch, 1), "--home", _new_workspace(home)).seconds
        for _ in range(3)
    ]
    later = [
        timed(glassmind, "run", _one_session(scratch, seed), "--home", home).seconds for seed in (2, 3, 4)
    ]
    return {
        "first_run_seconds": statistics.median(first),
        "later_run_seconds": statistics.median(later),
        "status_seconds": median_seconds(glassmind, "status", "--home", home),
        "governance_seconds": median_seconds(glassmind, "governance", "--home", home),
        "help_seconds": median_seconds(glassmind, "--help"),
        "import_recorder_seconds": median_seconds(
            sys.executable, "-c", "from glassmind_platform import Recorder"
        ),
    }


def long_session(scratch: Path, glassmind: str = GLASSMIND) -> dict[str, Any]:
    """One more turn on an open session, and on a short one, in turn. Medians of three."""
    homes, coming = [_new_workspace(scratch / name) for name in ("short", "long")], []
    for home, size in zip(homes, (ONE_SESSION, LONG_SESSION), strict=True):
        lines = list(session_lines("open", size + 8))[:-2]  # Without the last outcome and the close.
        (home / "inbox").mkdir()
        (home / "inbox/open.jsonl").write_bytes(b"".join(lines[:-12]))
        timed(glassmind, "run", "--home", home)
        coming.append(lines[-12:])

    def one_more(home: Path, turn: list[bytes]) -> tuple[float, ...]:
        before = set(_files_in(home / "lake"))
        with (home / "inbox/open.jsonl").open("ab") as file:
            file.writelines(turn)
        used = -sum(os.times()[2:4])
        run = timed(glassmind, "run", "--home", home)
        written = sum(path.stat().st_size for path in _files_in(home / "lake") if path not in before)
        return run.seconds, used + sum(os.times()[2:4]), run.peak_megabytes, written / 1e6

    rounds = [
        [one_more(home, lines[start : start + 4]) for home, lines in zip(homes, coming, strict=True)]
        for start in (0, 4, 8)
    ]
    names = ("seconds", "cpu_seconds", "peak_megabytes", "megabytes_written")
    short, long = (
        dict(zip(names, map(statistics.median, zip(*runs, strict=True)), strict=True))
        for runs in zip(*rounds, strict=True)
    )
    return long | {"short": short, "times_a_short_session": long["seconds"] / short["seconds"]}


def after_many_runs(scratch: Path) -> dict[str, Any]:
    home = lake_of_many_runs(scratch)
    timed(GLASSMIND, "run", "--home", home)
    return {
        "status_seconds": median_seconds(GLASSMIND, "status", "--home", home),
        "governance_seconds": median_seconds(GLASSMIND, "governance", "--home", home),
        "run_seconds": timed(
            GLASSMIND, "run", _one_session(scratch, time.time_ns() % 10**4), "--home", home
        ).seconds,
    }


def lake_of_many_runs(scratch: Path) -> Path:
    """Each run takes in one receipt and judges it, through the pipeline's steps without Dagster."""
    home = scratch / "many-runs"
    if (home / "built").exists():
        return home
    workspace, stream = Workspace.open(_new_workspace(home)), Stream("walker", "long", "agent")
    opening = {"profile": {"policy": "v1"}, "suite": {"name": "corridor"}, "producers": {}}
    outcomes = (
        stream.append("outcome", {"scores": {"success": 1}}, at=None, episode=f"e{n}")
        for n in itertools.count()
    )
    workspace.inbox.mkdir()
    for _, line in itertools.islice(
        itertools.chain([stream.append("session_open", opening, at=None)], outcomes), MANY_RUNS
    ):
        with (workspace.inbox / "long.jsonl").open("ab") as file:
            file.write(line)
        run_plan(Run(workspace), checked=False)
    (home / "built").touch()
    return home


def _corpus(scratch: Path, turns: int) -> Path:
    folder = scratch / f"corpus-{turns}"
    if not (folder / ".written").exists():
        write_corpus(folder, turns)
        (folder / ".written").touch()
    return folder


def _one_session(scratch: Path, seed: int) -> Path:
    return write_corpus(scratch / "sessions", ONE_SESSION, seed)[0]


def _new_workspace(home: Path) -> Path:
    shutil.rmtree(home, ignore_errors=True)
    home.mkdir(parents=True)
    (home / "glassmind.toml").write_text(CLAIM)
    return home


def _each_line(corpus: Path, work: Callable[[bytes], object]) -> float:
    started = time.perf_counter()
    for path in corpus.glob("*.jsonl"):
        with path.open("rb") as file:
            for line in file:
                work(line)
    return time.perf_counter() - started


def _bytes_in(folder: Path) -> int:
    return sum(path.stat().st_size for path in _files_in(folder))


def _files_in(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file()]
