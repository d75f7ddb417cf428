"""Real `kill -9`s at random moments, on writers that race for one lake. Nothing may be lost or doubled.

Run: python benchmarks/soak.py [--kills 200] [--writers 3] [--seed 0] [--keep FOLDER]

Sessions come one after another, good and bad by turns, so that a claim keeps falling and being adopted
anew. Each writer takes in the inbox and snapshots, over and over. At the end one more run must complete
the lake. The script exits 1 unless every count is right and `verify` passes.
"""

import argparse
import hashlib
import json
import os
import random
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import polars as pl
import rfc8785

from glassmind_platform.engine.plan import plan
from glassmind_platform.runs import Run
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


def run(home: Path, say: Callable[[str], object] = str) -> None:
    workspace = Workspace.open(home)
    with workspace.writing():
        this_run = Run(workspace, snapshot=True)
        for stage in plan():
            say(stage.group)
            stage.run(this_run)
        say("waiting")


def deliver(inbox: Path, number: int) -> list[str]:
    """One session, written in place, so that writers may meet half a line. Returns its receipts' ids."""
    ids: list[str] = []
    with (inbox / f"s{number}.jsonl").open("wb", buffering=1024) as file:

        def add(kind: str, body: dict[str, object], **place: object) -> str:
            stream = {"agent": "walker", "session": f"s{number}", "source": "agent", "seq": len(ids)}
            fields = {"v": 1, "kind": kind, "prev": ids[-1] if ids else None, "at": None, "body": body}
            line = rfc8785.dumps(fields | stream | place)  # type: ignore[arg-type]
            file.write(line + b"\n")
            ids.append(hashlib.sha256(line).hexdigest())
            return ids[-1]

        add("session_open", {"profile": {"build": number}, "suite": {"name": "corridor"}, "producers": {}})
        for episode in map(str, range(_EPISODES)):
            turn = {"episode": episode, "turn": 0}
            forecast = add("forecast", {"observation": 0, "selected_candidate": 1}, **turn)
            action = add("action", {"commitment_sha256": forecast, "requested_action": 1}, **turn)
            add("afterstate", {"action_sha256": action, "sealed_afterstate": 1}, **turn)
            add("outcome", {"scores": {"success": int(number % 3 != 2)}}, episode=episode)
        add("session_close", {})
    return ids


class Writer:
    def __init__(self, home: Path) -> None:
        self.process = subprocess.Popen([sys.executable, __file__, "--write", home], stdout=subprocess.PIPE)
        self.doing = "starting"
        assert self.process.stdout is not None
        self.output = self.process.stdout
        os.set_blocking(self.output.fileno(), False)

    def listen(self) -> str:
        self.doing = ((self.output.read() or b"").decode().splitlines() or [self.doing])[-1]
        return self.doing

    def kill(self) -> bool:
        """Whether the kill is what ended it."""
        self.process.kill()
        self.process.wait()
        self.listen()
        self.output.close()
        return self.process.returncode == -signal.SIGKILL


def soak(home: Path, kills: int, writer_count: int, chance: random.Random) -> dict[str, object]:
    (home / "inbox").mkdir(parents=True)
    (home / "glassmind.toml").write_text(_CONFIG)
    writers = [Writer(home) for _ in range(writer_count)]
    sent: list[str] = []
    killed_in: Counter[str] = Counter()
    died = 0
    try:
        for number in range(kills):
            # Killing a process that is still importing, or waiting for the lock, would test nothing.
            while all(each.listen() in ("starting", "waiting") for each in writers):
                if any(each.process.poll() is not None for each in writers):
                    break
                select.select([each.output for each in writers], [], [], 0.2)
            sent += deliver(home / "inbox", number)
            time.sleep(chance.expovariate(1.0))
            busy = [each for each in writers if each.listen() not in ("starting", "waiting")]
            victim = chance.choice([each for each in writers if each.process.poll()] or busy or writers)
            died += not victim.kill()
            killed_in[victim.doing] += 1
            writers[writers.index(victim)] = Writer(home)
    finally:
        died += sum(not each.kill() for each in writers)
    run(home)
    return {"kills": kills, "killed in": dict(killed_in), "sessions": kills} | audit(home, sent, kills, died)


def audit(home: Path, sent: list[str], sessions: int, died: int) -> dict[str, object]:
    """Counted by Delta's own reader, against what was delivered."""
    receipts, log, records = (
        pl.read_delta(str(home / "lake" / name)) for name in ("receipts", "audit_events", "selfmodel_records")
    )
    events = [json.loads(entry)["event"] for entry in log["entry"]]
    settled = [each for each in events if each["event_type"] == "evidence_settled"]
    judged = Counter((each["session"], episode) for each in settled for episode in each["episodes"])
    falls = Counter(each["claim_hash"] for each in events if each["event_type"] == "selfmodel_falsified")
    proof = verify_lake(Workspace.open(home))
    faults = {
        "receipts lost": len(set(sent) - set(receipts["receipt_sha256"])),
        "receipts doubled": receipts.height - receipts["receipt_sha256"].n_unique(),
        "episodes never judged": sessions * _EPISODES - len(judged),
        "episodes judged twice": judged.total() - len(judged),
        "claims falsified twice": falls.total() - len(falls),
        "forks in the audit log": log.height - log["position"].n_unique(),
        "parents with two children": records.height - records["parent_selfmodel_root"].n_unique(),
        "lines refused": sum(each["event_type"] == "evidence_refused" for each in events),
        "writers that failed by themselves": died,
        "exit code of verify": proof.exit_code,
    }
    totals = {"receipts": len(sent), "audit events": log.height, "checkpoints": records.height}
    return totals | {"falsifications": len(falls), **faults, "sound": not any(faults.values())}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--writers", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a new folder for the workspace, which is then kept")
    parser.add_argument("--write", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    while options.write:
        run(options.write, lambda doing: os.write(1, f"{doing}\n".encode()))
        time.sleep(0.05)  # Lets another writer take the lock.
    with tempfile.TemporaryDirectory() as folder:
        counts = soak(
            options.keep or Path(folder), options.kills, options.writers, random.Random(options.seed)
        )
    print(json.dumps(counts, indent=2))
    return 0 if counts["sound"] else 1


if __name__ == "__main__":
    sys.exit(main())
