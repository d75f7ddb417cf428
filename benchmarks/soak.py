"""Real `kill -9`s at random moments, on writers that race for one lake. Nothing may be lost or doubled.

Run: python benchmarks/soak.py [--kills 1000] [--seed 0] [--keep FOLDER]

Two writers take in the inbox and snapshot, over and over; one does upkeep; one is the service. Sessions come
one after another, good and bad by turns, so that a claim keeps falling and being adopted anew. Every other
session is posted, with a trace. At the end one more run must complete the lake. The script exits 1 unless
every count is right and `verify` passes.
"""

import argparse
import hashlib
import json
import multiprocessing
import queue
import random
import signal
import socket
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx
import polars as pl
import psutil
import rfc8785

from glassmind_platform.custody.upkeep import keep_up
from glassmind_platform.engine.plan import plan
from glassmind_platform.runs import Run
from glassmind_platform.server.serving import serving
from glassmind_platform.verify.verification import verify_lake
from glassmind_platform.workspace import Workspace

_CONFIG = """
[[claim]]
id = "goal"
agent = "walker"
suite = "corridor"
metric = "success"
at_least = 0.9
rule = "fixture"
"""
_EPISODES = 20
_MOMENTS = [
    "the service",
    "upkeep",
    *(f"a run: {group}" for group in ("evidence", "reflection", "selfmodel")),
]
# Forked from a process that has done the imports and nothing else, so that a kill costs little.
_PROCESSES = multiprocessing.get_context("forkserver")
Say = Callable[[str], object]


def run(home: Path, say: Say = str) -> None:
    workspace = Workspace.open(home)
    with workspace.writing():
        this_run = Run(workspace, snapshot=True)
        for stage in plan():
            say(f"a run: {stage.group}")
            stage.run(this_run)


def upkeep(home: Path, say: Say) -> None:
    workspace = Workspace.open(home)
    with workspace.writing():
        say("upkeep")
        keep_up(workspace)


def service(home: Path, say: Say) -> None:
    with serving(Workspace.open(home), "127.0.0.1", int((home / "port").read_text()), None, str) as app:
        while not app.is_ready():
            time.sleep(0.05)
        say("the service")
        signal.pause()


def repeat(work: Callable[[Path, Say], None], home: Path, doing: Any) -> None:
    def say(words: str) -> None:
        doing.value = words.encode()

    while True:
        work(home, say)
        say("waiting")
        time.sleep(0.1)  # Lets another writer take the lock.


def session(number: int) -> list[bytes]:
    lines: list[bytes] = []

    def add(kind: str, body: dict[str, object], **place: object) -> str:
        stream = {"agent": "walker", "session": f"s{number}", "source": "agent", "seq": len(lines)}
        fields = {"v": 1, "kind": kind, "prev": id_of(lines[-1]) if lines else None, "at": None, "body": body}
        lines.append(rfc8785.dumps(fields | stream | place))  # type: ignore[arg-type]
        return id_of(lines[-1])

    add("session_open", {"profile": {"build": number}, "suite": {"name": "corridor"}, "producers": {}})
    for episode in map(str, range(_EPISODES)):
        turn = {"episode": episode, "turn": 0}
        forecast = add("forecast", {"observation": 0, "selected_candidate": 1}, **turn)
        action = add("action", {"commitment_sha256": forecast, "requested_action": 1}, **turn)
        add("afterstate", {"action_sha256": action, "sealed_afterstate": 1}, **turn)
        add("outcome", {"scores": {"success": int(number % 3 != 2)}}, episode=episode)
    add("session_close", {})
    return lines


def id_of(line: bytes) -> str:
    return hashlib.sha256(line).hexdigest()


def trace(number: int) -> bytes:
    fields = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "shop"}
    span = {
        "traceId": f"{number + 1:032x}",
        "spanId": "1" * 16,
        "name": "invoke_agent",
        "startTimeUnixNano": time.time_ns() - 10**9,
        "endTimeUnixNano": time.time_ns(),
        "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in fields.items()],
    }
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}).encode()


class Sender:
    """Posts until the service has acknowledged, and never afterwards."""

    def __init__(self, port: int) -> None:
        self.owed: queue.Queue[tuple[str, bytes]] = queue.Queue()
        headers = {"Content-Type": "application/json"}
        self._http = httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, trust_env=False)
        threading.Thread(target=self._send, daemon=True).start()

    def _send(self) -> None:
        while post := self.owed.get():
            while not self._is_taken(*post):
                time.sleep(0.1)
            self.owed.task_done()

    def _is_taken(self, route: str, body: bytes) -> bool:
        with suppress(httpx.TransportError):
            return self._http.post(route, content=body).is_success
        return False


class Writer:
    def __init__(self, work: Callable[[Path, Say], None], home: Path) -> None:
        self.work, self._doing = work, _PROCESSES.RawArray("c", 64)
        self._doing.value = b"starting"
        self.process = _PROCESSES.Process(target=repeat, args=(work, home, self._doing))
        self.process.start()

    @property
    def doing(self) -> str:
        if not self.process.is_alive():
            raise SystemExit("A writer failed by itself.")
        return self._doing.value.decode()

    def kill(self) -> str:
        """With the processes that it started. Returns what it was doing."""
        with suppress(psutil.Error):
            parent = psutil.Process(self.process.pid)
            for each in (parent, *parent.children(recursive=True)):
                each.kill()
        self.process.join()
        return self._doing.value.decode()


def soak(home: Path, kills: int, chance: random.Random) -> dict[str, object]:
    (home / "inbox").mkdir(parents=True)
    (home / "glassmind.toml").write_text(_CONFIG)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (home / "port").write_text(str(port))
    sender, writers = Sender(port), [Writer(work, home) for work in (service, run, run, upkeep)]
    sent: list[str] = []
    killed_in: Counter[str] = Counter()
    try:
        for number in range(kills):
            lines = session(number)
            sent += map(id_of, lines)
            if number % 2:
                sender.owed.put(("/v1/receipts", b"[%b]" % b",".join(lines)))
                sender.owed.put(("/v1/traces", trace(number)))
            else:
                # In place, so that writers may meet half a line.
                with (home / "inbox" / f"s{number}.jsonl").open("wb", buffering=1024) as file:
                    file.writelines(line + b"\n" for line in lines)
            # Otherwise most kills would meet the first stage, or a writer that waits for the lock.
            moment = chance.choice(_MOMENTS)
            while not (victim := next((each for each in writers if each.doing == moment), None)):
                time.sleep(0.005)
            time.sleep(chance.expovariate(1 / (1 if victim.work is service else 0.1)))
            killed_in[victim.kill()] += 1
            writers[writers.index(victim)] = Writer(victim.work, home)
        sender.owed.join()
    finally:
        for each in writers:
            each.kill()
    time.sleep(2)  # A trace waits a moment for spans that are late.
    run(home)
    return {"kills": kills, "killed in": dict(killed_in), "sessions": kills} | audit(home, sent, kills)


def audit(home: Path, sent: list[str], sessions: int) -> dict[str, object]:
    """Counted by Delta's own reader, against what was delivered."""
    receipts, log, records = (
        pl.read_delta(str(home / "lake" / name)) for name in ("receipts", "audit_events", "selfmodel_records")
    )
    events = [json.loads(entry)["event"] for entry in log["entry"]]
    settled = [each for each in events if each["event_type"] == "evidence_settled"]
    judged = Counter((each["session"], episode) for each in settled for episode in each["episodes"])
    traces = pl.read_delta(str(home / "lake/episodes")).filter(agent="shop")["episode"]
    falls = Counter(each["claim_hash"] for each in events if each["event_type"] == "selfmodel_falsified")
    proof = verify_lake(Workspace.open(home))
    faults = {
        "receipts lost": len(set(sent) - set(receipts["receipt_sha256"])),
        "receipts doubled": receipts.height - receipts["receipt_sha256"].n_unique(),
        "traces lost": sessions // 2 - traces.n_unique(),
        "traces doubled": len(traces) - traces.n_unique(),
        "episodes never judged": sessions * _EPISODES + sessions // 2 - len(judged),
        "episodes judged twice": judged.total() - len(judged),
        "claims falsified twice": falls.total() - len(falls),
        "forks in the audit log": log.height - log["position"].n_unique(),
        "parents with two children": records.height - records["parent_selfmodel_root"].n_unique(),
        "lines refused": sum(each["event_type"] == "evidence_refused" for each in events),
        "exit code of verify": proof.exit_code,
    }
    totals = {
        "receipts": len(sent),
        "traces": len(traces),
        "audit events": log.height,
        "checkpoints": records.height,
    }
    return totals | {"falsifications": len(falls), **faults, "sound": not any(faults.values())}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a new folder for the workspace, which is then kept")
    options = parser.parse_args()
    _PROCESSES.set_forkserver_preload([each.__module__ for each in (plan, keep_up, serving, verify_lake)])
    with tempfile.TemporaryDirectory() as folder:
        counts = soak(options.keep or Path(folder), options.kills, random.Random(options.seed))
    print(json.dumps(counts, indent=2))
    return 0 if counts["sound"] else 1


if __name__ == "__main__":
    sys.exit(main())
