"""How long the pages take to open with 200 claims, and `glassmind report` to export them.

make bench ARGS="pages --episodes 50000"    # by default a million
"""

import html
import os
import random
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import psutil
from live import live, until
from playwright.sync_api import sync_playwright
from timing import GLASSMIND

from glassmind_platform.engine.plan import run_plan
from glassmind_platform.ingest.files import Source
from glassmind_platform.receipts.stream import Stream
from glassmind_platform.runs import Run
from glassmind_platform.workspace import Workspace

AGENTS = [f"{kind}-{number}" for kind in ("imported", "recorded") for number in range(10)]
SUITES, METRICS = ("news", "law"), ("correct", "grounded", "polite", "brief", "safe")
RUNS = 5
"""Of each agent on each suite. The last is of a new version, which fails in one language."""
LANGUAGES = ("en", "de", "fr", "es", "ja", "zh", "ar", "hi")
CLAIMS = "".join(
    f'[[claim]]\nid = "{suite}-{metric}"\nagent = "{agent}"\nsuite = "{suite}"\nmetric = "{metric}"\n'
    "at_least = 0.93\n"
    for agent in AGENTS
    for suite in SUITES
    for metric in METRICS
)


class ReportCost(NamedTuple):
    seconds: float
    bytes: int


def measure_report(workspace: Path) -> ReportCost:
    """The whole command in a new process, imports included. The workspace is left as it was."""
    with tempfile.TemporaryDirectory() as folder:
        page, start = Path(folder, "report.html"), time.perf_counter()
        command = [GLASSMIND, "report", "--home", str(workspace), "--out", str(page)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return ReportCost(time.perf_counter() - start, page.stat().st_size)


def opening(scratch: Path, episodes: int = 1_000_000) -> dict[str, Any]:
    """Each page is opened once, so none has been seen before. Chromium is timed up to its load event."""
    home = _lake(scratch / f"pages-{episodes}", episodes)
    seconds: dict[str, dict[str, float]] = {}
    with live(home, CLAIMS) as service, sync_playwright() as playwright:
        maker = next(each for each in service.process.children() if "pages" in each.cmdline()[-1])
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        tab.set_default_timeout(600_000)

        def opened(name: str, path: str) -> str:
            spent, started = _processor_seconds(maker), time.perf_counter()
            answer = tab.goto(f"{service.http.base_url}/{path}")
            seconds[name] = {
                "open": round(time.perf_counter() - started, 2),
                "processor": round(_processor_seconds(maker) - spent, 2),
            }
            if answer is None or not answer.ok:
                raise SystemExit(f"{path}: {tab.inner_text('main')}")
            return tab.content()

        def link(page: str, to: str) -> str:
            return html.unescape(re.findall(f'href="({to}[^"]*)"', page)[0])

        tab.goto(f"{service.http.base_url}/diagnostics")  # Waits for the service's first reading of the lake.
        until(lambda: psutil.cpu_percent(3) < 25, "the end of Dagster's start", 60)
        opened("overview", "")
        for agent in (AGENTS[0], AGENTS[-1]):
            kind = agent.partition("-")[0]
            claim = opened(f"claim, {kind}", f"claim?agent={agent}&id=law-correct")
            listed = opened(f"slice, {kind}", link(claim, r"episodes\?"))
            opened(f"episode, {kind}", link(listed, r"episode\?"))
            opened(f"compare, {kind}", f"compare?agent={agent}&id=news-safe")
            opened(f"agent, {kind}", f"agent?name={agent}")
            opened(f"diagnostics, {kind}", f"diagnostics?agent={agent}")
        opened("health", "health")
        slowest = {name: max(each[name] for each in seconds.values()) for name in ("open", "processor")}
        (home / "glassmind.toml").touch()
        opened("overview, just after a change", "")
        megabytes = maker.memory_info().rss / 1e6
    export = measure_report(home)
    return {
        "episodes": episodes,
        "slowest_seconds": slowest,
        "seconds": seconds,
        "megabytes": round(megabytes),
        "export": {"seconds": round(export.seconds, 1), "megabytes": round(export.bytes / 1e6, 1)},
        "load_average": os.getloadavg()[0],
    }


def _processor_seconds(process: psutil.Process) -> float:
    return float(sum(process.cpu_times()[:2]))


def _lake(home: Path, episodes: int) -> Path:
    """It is made once, run by run."""
    if (home / ".done").exists():
        return home
    shutil.rmtree(home, ignore_errors=True)
    (home / "inbox").mkdir(parents=True)
    (home / "glassmind.toml").write_text(CLAIMS)
    size = episodes // (len(AGENTS) * len(SUITES) * RUNS)
    for run in range(RUNS):
        paths = {
            (agent, suite): home / "inbox" / f"{agent}-{suite}-{run}.jsonl"
            for agent in AGENTS
            for suite in SUITES
        }
        for (agent, suite), path in paths.items():
            path.write_bytes(b"".join(_session(agent, suite, run, size)))
        run_plan(Run(Workspace.open(home), Source()), checked=False)
        for path in paths.values():
            path.unlink()
    (home / ".done").touch()
    return home


def _session(agent: str, suite: str, run: int, size: int) -> Iterator[bytes]:
    """Of a recorded agent's episodes, those in one language have two turns."""
    is_recorded, is_last = agent.startswith("recorded"), run == RUNS - 1
    source = "agent" if is_recorded else "import:table"
    stream, chance = Stream(agent, f"{suite}-{run}", source), random.Random(f"{agent}{suite}{run}")
    at = (datetime.now(UTC) - timedelta(days=RUNS - run)).isoformat()
    producers = dict.fromkeys(("forecast", "action", "afterstate") if is_recorded else ("outcome",), source)
    profile = {"model": "new" if is_last else "old"}
    opening = {"profile": profile, "suite": {"name": suite}, "producers": producers}
    yield stream.append("session_open", opening, at=at)[1]
    for number in range(size):
        name, language = f"sample-{number}", LANGUAGES[number % len(LANGUAGES)]
        fails = is_last and suite == "law" and language == "ja"
        for turn in range(2 * (is_recorded and language == "ja")):
            place: dict[str, Any] = {"at": at, "episode": name, "turn": turn}
            expected = {"path": "/after/cell", "op": "eq", "value": turn + 1}
            body = {"observation": {"cell": turn}, "selected_candidate": "right", "expected_effect": expected}
            forecast, first = stream.append("forecast", body, **place)
            body = {"commitment_sha256": forecast, "requested_action": "right"}
            action, second = stream.append("action", body, **place)
            body = {"action_sha256": action, "sealed_afterstate": {"cell": turn + 1 - (fails and turn)}}
            yield first + second + stream.append("afterstate", body, **place)[1]
        scores = {metric: int(chance.random() < 0.98) for metric in METRICS} | (
            {"correct": 0} if fails else {}
        )
        tags = {"language": language, "topic": f"topic-{number % 25}"}
        yield stream.append("outcome", {"scores": scores, "tags": tags}, at=at, episode=name)[1]
    yield stream.append("session_close", {}, at=at)[1]
