"""The gate's round trips, beside a bare socket echo between two processes in the same run.

Run: python benchmarks/gate.py [--turns N] [--fsync] [--json]
"""

import argparse
import json
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from glassmind_platform.authority import start_gate
from glassmind_platform.recorder.recorder import GateClient, Recorder, after

Samples = dict[str, list[float]]

_WARM_UP_TURNS = 100
_ECHO_BYTES = 600  # About one request for admission.
_ECHO = (
    "import socket; peer = socket.socket(fileno=0)\nwhile data := peer.recv(65536):\n    peer.sendall(data)"
)


def measure(turns: int = 5000, *, fsync: bool = False) -> dict[str, dict[str, float]]:
    """The median and the 99th percentile, in milliseconds, of each round trip and of a whole turn."""
    samples: Samples = defaultdict(list)
    with ExitStack() as stack:
        steps = {
            "socket echo": stack.enter_context(_echo()),
            "turn, no gate": stack.enter_context(_turns(None, samples, fsync)),
            "turn, countersigning": stack.enter_context(_turns("countersigning", samples, fsync)),
            "turn, enforcing": stack.enter_context(_turns("enforcing", samples, fsync)),
        }
        # Interleaved, so that a busy moment of the machine falls on all alike.
        for _ in range(_WARM_UP_TURNS + turns):
            for name, step in steps.items():
                with _timed(samples[name]):
                    step()
    return {name: _figures(times[-turns:]) for name, times in sorted(samples.items())}


@contextmanager
def _timed(times: list[float]) -> Iterator[None]:
    start = time.perf_counter()
    yield
    times.append((time.perf_counter() - start) * 1000)


def _figures(times: list[float]) -> dict[str, float]:
    return {"median_ms": statistics.median(times), "p99_ms": statistics.quantiles(times, n=100)[98]}


@contextmanager
def _echo() -> Iterator[Callable[[], object]]:
    near, far = socket.socketpair()
    with far, subprocess.Popen([sys.executable, "-c", _ECHO], stdin=far), near:

        def round_trip() -> bytes:
            near.sendall(bytes(_ECHO_BYTES))
            return near.recv(_ECHO_BYTES, socket.MSG_WAITALL)

        yield round_trip


@contextmanager
def _turns(mode: str | None, samples: Samples, fsync: bool) -> Iterator[Callable[[], object]]:
    """Forecast and act through a recorder, with a body that takes no time."""

    class TimedClient(GateClient):
        def call(self, request: Any, answer: Any) -> Any:
            if (op := request.__struct_config__.tag) not in ("admit", "spend"):
                return super().call(request, answer)
            with _timed(samples[f"{op}, {mode}"]):
                return super().call(request, answer)

    with tempfile.TemporaryDirectory() as home, ExitStack() as stack:
        Path(home, "glassmind.toml").touch()
        if mode:
            body = "builtins:abs" if mode == "enforcing" else None
            stack.enter_context(start_gate(home, body=body, fsync=fsync))
        client = TimedClient.of_workspace(home) if mode else None
        recorder = Recorder("walker", suite="bench", profile={}, inbox=Path(home, "inbox"), gate=client)
        episode, run = stack.enter_context(recorder).episode(), None if mode == "enforcing" else abs
        yield lambda: episode.forecast({"cell": 0}, 1, expect=after == 1).act(run)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=5000)
    parser.add_argument("--fsync", action="store_true")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    figures = measure(options.turns, fsync=options.fsync)
    if options.json:
        print(json.dumps(figures))
        return
    print(f"{'':24}{'median ms':>10}{'p99 ms':>10}")
    for name, each in figures.items():
        print(f"{name:24}{each['median_ms']:10.3f}{each['p99_ms']:10.3f}")


if __name__ == "__main__":
    main()
