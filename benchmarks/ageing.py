"""Whether cost follows the new evidence: after a year of hourly runs, and with a long audit log."""

import os
import random
import shutil
import statistics
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from corpus import CLAIM
from timing import GLASSMIND, timed

from glassmind_platform.engine.plan import run_plan
from glassmind_platform.ingest.files import Source
from glassmind_platform.receipts.stream import Stream
from glassmind_platform.runs import Run
from glassmind_platform.workspace import Workspace

WEEK, YEAR = 7 * 24, 365 * 24
HOURS_A_VERSION = 240
HOURS_A_RUN_IN_BETWEEN = 24
LOG_LENGTHS = (2000, 20_000)
RUNS_FROM_CRON = 150
_RUN_EACH = """
import sys
from glassmind_platform.cli import run_command
codes = [run_command(["run", file, "--home", sys.argv[1]]) for file in sys.argv[2:]]
sys.exit(codes[-1])
"""
CONFIG = "".join(
    CLAIM.replace("arrives", suite).replace("corridor", suite) + more
    for suite, more in {"live": "", "exam": 'rule = "fixture"\n'}.items()
)


def year(scratch: Path) -> dict[str, Any]:
    """Both lives end now, so that the real command can go on with each in turn."""
    lives = {hours: _Life(scratch / f"life-{hours}", hours) for hours in (WEEK, YEAR)}
    for life in lives.values():
        life.live()
    rounds = [
        [timed(GLASSMIND, "run", *life.hour(), "--home", life.home) for life in lives.values()]
        for _ in range(5)
    ]
    figures = [
        {
            "run_seconds": statistics.median(each.seconds for each in runs),
            "peak_megabytes": statistics.median(each.peak_megabytes for each in runs),
            "files": _files_in(life.home),
        }
        for life, runs in zip(lives.values(), zip(*rounds, strict=True), strict=True)
    ]
    ratios = {name: figures[1][name] / figures[0][name] for name in figures[0]}
    return {"first_week": figures[0], "year": figures[1], "ratios": ratios}


def long_log(scratch: Path, glassmind: str = GLASSMIND) -> dict[str, Any]:
    """Each session is judged and logged as in a run of its own, but a run takes in 2,000."""
    homes = [_lake_of(scratch / f"long-log-{count}", count, glassmind) for count in LOG_LENGTHS]
    figures = {}
    for command in ("status", "governance"):
        rounds = [[timed(glassmind, command, "--home", home).seconds for home in homes] for _ in range(7)]
        for count, seconds in zip(LOG_LENGTHS, zip(*rounds, strict=True), strict=True):
            figures[f"{command}_after_{count}"] = statistics.median(seconds)
    return figures


def files_of_many_runs(scratch: Path, glassmind: str = GLASSMIND) -> dict[str, Any]:
    """The real command, without a pause between runs, in one process."""
    home, chance, now = _new(scratch / "cron", CLAIM), random.Random(1), _text(datetime.now(UTC))
    files = [scratch / f"cron-{number}.jsonl" for number in range(RUNS_FROM_CRON)]
    for file in files:
        file.write_bytes(_session(file.stem, "corridor", "v", list("abcde"), chance, now))
    timed(Path(glassmind).with_name("python"), "-P", "-c", _RUN_EACH, home, *files)
    return {"files": _files_in(home)}


class _Life:
    """Each hour: five episodes on one open session, and an exam of 40. A new version every ten days."""

    def __init__(self, home: Path, hours: int) -> None:
        self.home, self._hours, self._hour = _new(home), hours, 0
        self._began, self._chance = datetime.now(UTC) - timedelta(hours=hours), random.Random(1)
        self._stream = Stream("walker", "long", "agent")
        self._append([self._stream.append("session_open", _opening("live", "v"), at=_text(self._began))[1]])

    def now(self) -> datetime:
        return min(self._began + timedelta(hours=self._hour), datetime.now(UTC))

    def live(self) -> None:
        """Through the plan, without Dagster. Between the first and last weeks, a run takes a day's files."""
        while self._hour < self._hours:
            is_hourly = not WEEK <= self._hour < self._hours - WEEK
            files = [file for _ in range(1 if is_hourly else HOURS_A_RUN_IN_BETWEEN) for file in self.hour()]
            workspace = Workspace.open(self.home)
            workspace.clock = self.now
            run_plan(Run(workspace, Source(files), self._hour % 24 == 0), checked=False)
            self._date_new_files()

    def hour(self) -> list[Path]:
        self._hour += 1
        at, hour = _text(self.now()), self._hour
        self._append(_outcomes(self._stream, [f"e{hour}-{n}" for n in range(5)], self._chance, at))
        exam = self.home.with_suffix(".exams") / f"{hour % HOURS_A_RUN_IN_BETWEEN}.jsonl"
        exam.parent.mkdir(exist_ok=True)
        names = [f"q{number}" for number in range(40)]
        exam.write_bytes(
            _session(f"exam-{hour}", "exam", f"v{hour // HOURS_A_VERSION}", names, self._chance, at)
        )
        return [self.home / "long.jsonl", exam]

    def _append(self, lines: Iterator[bytes] | list[bytes]) -> None:
        with (self.home / "long.jsonl").open("ab") as file:
            file.writelines(lines)

    def _date_new_files(self) -> None:
        now = self.now().timestamp()
        for path in (self.home / "lake").rglob("*"):
            if path.stat().st_mtime > now:
                os.utime(path, (now, now))


def _lake_of(home: Path, sessions: int, glassmind: str) -> Path:
    if (home / "built").exists():
        return home
    file, chance, now = _new(home, CLAIM) / "sessions.jsonl", random.Random(1), datetime.now(UTC)
    for batch in range(0, sessions, LOG_LENGTHS[0]):
        times = {
            n: _text(now - timedelta(seconds=sessions - n)) for n in range(batch, batch + LOG_LENGTHS[0])
        }
        file.write_bytes(
            b"".join(_session(f"s{n}", "corridor", "v", ["a", "b"], chance, at) for n, at in times.items())
        )
        timed(glassmind, "run", file, "--home", home)
    (home / "built").touch()
    return home


def _files_in(home: Path) -> int:
    return sum(path.is_file() for path in home.rglob("*"))


def _session(
    name: str, suite: str, version: str, episodes: list[str], chance: random.Random, at: str
) -> bytes:
    stream = Stream("walker", name, "agent")
    opening = stream.append("session_open", _opening(suite, version), at=at)[1]
    lines = [opening, *_outcomes(stream, episodes, chance, at)]
    return b"".join([*lines, stream.append("session_close", {}, at=at)[1]])


def _outcomes(stream: Stream, episodes: list[str], chance: random.Random, at: str) -> Iterator[bytes]:
    for name in episodes:
        yield stream.append(
            "outcome", {"scores": {"success": int(chance.random() < 0.98)}}, at=at, episode=name
        )[1]


def _opening(suite: str, version: str) -> dict[str, Any]:
    return {"profile": {"policy": version}, "suite": {"name": suite}, "producers": {}}


def _text(time: datetime) -> str:
    return f"{time:%Y-%m-%dT%H:%M:%SZ}"


def _new(home: Path, config: str = CONFIG) -> Path:
    shutil.rmtree(home, ignore_errors=True)
    home.mkdir(parents=True)
    (home / "glassmind.toml").write_text(config)
    return home
