"""The recorder beside an OpenTelemetry span, and recording plus ingest beside MLflow's trace store."""

import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from live import environment_with
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from timing import GLASSMIND, timed
from tool_calls import CALLS_PER_TASK, tool_calls

from glassmind_platform import Recorder, after

BURST_CALLS = 33_340
MLFLOW_CALLS = 10_000


def recorder(scratch: Path) -> dict[str, Any]:
    """Each receipt's body becomes the attributes of one span, which is in its file when the span ends."""
    ours, theirs = [], []
    for _ in range(3):
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            seconds = _record(Path(folder), BURST_CALLS)
            lines = next(Path(folder).glob("*.jsonl")).read_bytes().splitlines()
            ours.append(seconds / len(lines))
            theirs.append(_spans(Path(folder, "spans"), [json.loads(line) for line in lines]) / len(lines))
    return {
        "receipts_made": 3 * BURST_CALLS + BURST_CALLS // CALLS_PER_TASK + 2,
        "receipts_in_the_file": len(lines),
        "microseconds_per_receipt": statistics.median(ours) * 1e6,
        "microseconds_per_span": statistics.median(theirs) * 1e6,
        "share_of_a_span": statistics.median(ours) / statistics.median(theirs),
    }


def mlflow(scratch: Path) -> dict[str, Any]:
    programs = environment_with(scratch / "mlflow-env", "mlflow")
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        home = Path(folder)
        (home / "glassmind.toml").touch()
        recording = _record(home / "inbox", MLFLOW_CALLS)
        running = timed(GLASSMIND, "run", "--home", home).seconds
        peer = [
            programs / "python",
            Path(__file__).with_name("mlflow_peer.py"),
            home / "mlflow.db",
            str(MLFLOW_CALLS),
        ]
        theirs = json.loads(
            subprocess.run(peer, cwd=home, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1]
        )
    return {
        "tool_calls": MLFLOW_CALLS,
        "record_seconds": recording,
        "run_seconds": running,
        "mlflow": theirs,
        "times_as_fast": theirs["seconds"] / (recording + running),
    }


def _record(inbox: Path, count: int) -> float:
    calls = tool_calls(count)
    started = time.perf_counter()
    with Recorder("assistant", suite="orders", profile={"model": "m"}, inbox=inbox, strict=True) as record:
        for first in range(0, count, CALLS_PER_TASK):
            with record.episode() as episode:
                for seen, call, result in calls[first : first + CALLS_PER_TASK]:
                    episode.forecast(seen, call, expect=after.status == 200).act(
                        lambda _, result=result: result
                    )
                episode.outcome({"resolved": True})
    return time.perf_counter() - started


def _spans(path: Path, receipts: list[dict[str, Any]]) -> float:
    with path.open("w") as file:
        provider = TracerProvider()
        exporter = ConsoleSpanExporter(out=file, formatter=lambda span: span.to_json(indent=None) + "\n")
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        tracer = provider.get_tracer("benchmark")
        started = time.perf_counter()
        for receipt in receipts:
            # An attribute cannot be nested, so each field is JSON text, as the GenAI conventions have it.
            attributes = {name: json.dumps(value) for name, value in receipt["body"].items()}
            tracer.start_span(receipt["kind"], attributes=attributes).end()
        return time.perf_counter() - started
