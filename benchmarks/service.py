"""The service under load: intake beside MLflow, the way to an alert, `can`, memory, and `kill -9`."""

import itertools
import json
import os
import random
import socket
import sqlite3
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import httpx
import polars as pl
import psutil
from live import Live, environment_with, live, until
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

TRACES_A_POST, SPANS_A_TRACE = 128, 4
SPANS_A_POST = TRACES_A_POST * SPANS_A_TRACE
"""The size of an SDK's batch."""
POSTS, POSTS_TO_MLFLOW = 200, 6
RATE = 5000
_STAND_IN = b"batch-id", (1 << 62).to_bytes(8, "little"), (3 << 61).to_bytes(8, "little")
_ids = itertools.count(1)


def intake(scratch: Path) -> dict[str, Any]:
    """Both are timed until every span is in their store. Ours has then judged the claims too."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder, live(Path(folder), _claims("shop")) as service:
        posts = _posts("shop")
        _send(service.http, posts, 1)
        until(lambda: set(service.states("shop").values()) == {"live"}, "the adoption")
        started, spent = time.perf_counter(), _processor_seconds(service)
        _send(service.http, posts, POSTS)
        acknowledged = time.perf_counter() - started
        until(lambda: _judged(service.home) == (POSTS + 1) * TRACES_A_POST, "all traces judged")
        judged, spent = time.perf_counter() - started, _processor_seconds(service) - spent
    spans, theirs = POSTS * SPANS_A_POST, _mlflow(scratch)
    return {
        "spans": spans,
        "acknowledged_per_second": spans / acknowledged,
        "judged_per_second": spans / judged,
        "judged_per_processor_second": spans / spent,
        "mlflow": theirs,
        "times_as_fast": spans / judged / theirs["stored_per_second"],
        "load_average": os.getloadavg()[0],
    }


def alert(scratch: Path) -> dict[str, Any]:
    agents, seconds = [f"agent-{number}" for number in range(5)], []
    with (
        tempfile.TemporaryDirectory(dir=scratch) as folder,
        live(Path(folder), "".join(map(_claims, agents))) as service,
    ):
        for agent in agents:
            _send(service.http, _posts(agent), 1)
        until(lambda: set(service.states(agents[-1]).values()) == {"live"}, "the adoption")
        answers = _time_can(service, agents[0], 1000)
        for agent in agents:
            time.sleep(3)
            posts, started = _posts(agent, is_broken=True), time.perf_counter()
            _send(service.http, posts, 1)
            seconds.append(service.alerted(agent, "falsified") - started)
    return {
        "seconds_to_the_webhook": seconds,
        "can_milliseconds": answers,
        "load_average": os.getloadavg()[0],
    }


def endurance(scratch: Path) -> dict[str, Any]:
    """Ten times the spans of `intake`, at a steady rate, with figures for each tenth."""
    tenths = []
    with tempfile.TemporaryDirectory(dir=scratch) as folder, live(Path(folder), _claims("shop")) as service:
        posts, began = _posts("shop"), time.perf_counter()
        judge = next(each for each in service.process.children() if "judge" in each.cmdline()[-1])
        for _ in range(10):
            sender = threading.Thread(target=_send, args=[service.http, posts, POSTS, SPANS_A_POST / RATE])
            started, peaks, answers = time.perf_counter(), [0.0, 0.0], []
            sender.start()
            while sender.is_alive():
                now = (each.memory_info().rss / 1e6 for each in (service.process, judge))
                peaks = [max(pair) for pair in zip(peaks, now, strict=True)]
                answers.append(_time_can(service, "shop", 1)["median"])
                time.sleep(0.2)
            tenths.append(
                {
                    "spans_per_second": round(POSTS * SPANS_A_POST / (time.perf_counter() - started)),
                    "server_megabytes": round(peaks[0]),
                    "judge_megabytes": round(peaks[1]),
                    "can_median_milliseconds": round(statistics.median(answers), 1),
                }
            )
        until(lambda: _judged(service.home) == 10 * POSTS * TRACES_A_POST, "all traces judged")
        rate = 10 * POSTS * SPANS_A_POST / (time.perf_counter() - began)
    return {"tenths": tenths, "judged_per_second": rate, "load_average": os.getloadavg()[0]}


def kills(scratch: Path) -> dict[str, Any]:
    """Each time at a random moment. What had no answer is sent again, as an exporter would."""
    chance, posts, acknowledged = random.Random(1), _posts("shop"), 0
    body = next(posts)
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        for _ in range(8):
            with live(Path(folder), _claims("shop")) as service, suppress(httpx.TransportError):
                threading.Timer(chance.uniform(1, 10), _kill_all, [service.process]).start()
                while True:
                    _send(service.http, iter([body]), 1, SPANS_A_POST / RATE)
                    body, acknowledged = next(posts), acknowledged + 1
        with live(Path(folder), _claims("shop")) as service:
            _send(service.http, iter([body]), 1)
            traces = (acknowledged + 1) * TRACES_A_POST
            until(lambda: _judged(service.home) >= traces, "all traces judged")
        episodes = pl.read_delta(f"{folder}/lake/episodes")["episode"]
    return {"kills": 8, "acknowledged": traces, "stored": len(episodes), "distinct": episodes.n_unique()}


def _claims(agent: str) -> str:
    terms = {"ended_without_error": "at_least = 0.9", "tool_error_rate": "at_most = 0.1"}
    terms["latency_ms"] = 'statistic = "p95"\nat_most = 3000'
    return "".join(
        f'[[claim]]\nid = "{metric}"\nagent = "{agent}"\nsuite = "traces"\nmetric = "{metric}"\n{term}\n'
        for metric, term in terms.items()
    )


def _posts(agent: str, *, is_broken: bool = False) -> Iterator[bytes]:
    """Two model calls and a tool call under a root, with messages: about 0.8 kB a span."""
    request = ExportTraceServiceRequest()
    spans = request.resource_spans.add().scope_spans.add().spans
    for number, (index, operation) in itertools.product(
        range(TRACES_A_POST), enumerate(["chat", "execute_tool", "chat", "invoke_agent"], 1)
    ):
        # The first bytes of an id are random, so that no index gets them in order.
        trace = random.randbytes(8) + _STAND_IN[0]
        trace = trace if index == 1 else spans[-1].trace_id
        span = spans.add(
            trace_id=trace, span_id=b"%c%c%b" % (index, number, _STAND_IN[0][:6]), name=operation
        )
        span.parent_span_id = b"%c%c%b" % (4, number, _STAND_IN[0][:6]) if index < 4 else b""
        span.start_time_unix_nano, span.end_time_unix_nano = 1 << 62, 3 << 61
        span.status.code = 2 * (is_broken and operation == "execute_tool")
        for key, text in {"gen_ai.operation.name": operation, **_fields(operation, agent, number)}.items():
            value = span.attributes.add(key=key).value
            setattr(value, "int_value" if isinstance(text, int) else "string_value", text)
    template = request.SerializeToString()

    def post() -> bytes:
        now, own = time.time_ns(), next(_ids).to_bytes(6, "little")
        times = ((now - 2 * 10**9).to_bytes(8, "little"), now.to_bytes(8, "little"))
        body = template.replace(_STAND_IN[0][:6], own)
        return body.replace(_STAND_IN[1], times[0]).replace(_STAND_IN[2], times[1])

    return iter(post, None)


def _fields(operation: str, agent: str, number: int) -> dict[str, Any]:
    if operation == "invoke_agent":
        return {"gen_ai.agent.name": agent}
    if operation == "execute_tool":
        call = {"arguments": json.dumps({"order": number}), "result": f"Order {number} has shipped. " * 8}
        return {"gen_ai.tool.name": "look_up"} | {
            f"gen_ai.tool.call.{key}": text for key, text in call.items()
        }
    message = json.dumps([{"role": "user", "parts": [{"type": "text", "content": f"Order {number}? " * 30}]}])
    return {
        "gen_ai.request.model": "small",
        "gen_ai.system_instructions": "Tell the customer where their order is. " * 8,
        "gen_ai.tool.definitions": json.dumps([{"type": "function", "name": "look_up"}]),
        "gen_ai.input.messages": message,
        "gen_ai.output.messages": message,
        "gen_ai.usage.input_tokens": 200 + number,
        "gen_ai.usage.output_tokens": 40,
    }


def _send(http: httpx.Client, posts: Iterator[bytes], count: int, every: float = 0) -> None:
    started, headers = time.perf_counter(), {"Content-Type": "application/x-protobuf"}
    for number, body in enumerate(itertools.islice(posts, count), 1):
        while (answer := http.post("/v1/traces", content=body, headers=headers)).status_code in (429, 503):
            time.sleep(int(answer.headers.get("Retry-After", 1)))
        answer.raise_for_status()
        time.sleep(max(0, started + number * every - time.perf_counter()))


def _judged(home: Path) -> int:
    """The traces in the lake, if a claim has been held against the newest of them."""
    with suppress(Exception):
        events = pl.read_delta(str(home / "lake/audit_events"), columns=["position", "event_type"])
        kinds = events.filter(pl.col("event_type").is_in(["evidence_admitted", "evidence_reviewed"]))
        if kinds.sort("position")["event_type"][-1] == "evidence_reviewed":
            return pl.read_delta(str(home / "lake/measurements")).filter(metric="steps")["n"].sum()
    time.sleep(0.5)
    return 0


def _time_can(service: Live, agent: str, count: int) -> dict[str, float]:
    times = []
    for _ in range(count):
        started = time.perf_counter()
        service.http.get(f"/v1/agents/{agent}/can?suite=traces&tool=look_up").raise_for_status()
        times.append(1000 * (time.perf_counter() - started))
    return {"median": statistics.median(times), "p99": sorted(times)[count * 99 // 100]}


def _processor_seconds(service: Live) -> float:
    spent = 0.0
    for each in (service.process, *service.process.children(recursive=True)):
        with suppress(psutil.Error):
            spent += sum(each.cpu_times()[:4])
    return spent


def _kill_all(process: psutil.Popen) -> None:
    for each in (*process.children(recursive=True), process):
        with suppress(psutil.Error):
            each.kill()


def _mlflow(scratch: Path) -> dict[str, Any]:
    """Its server on SQLite, which stores a post before it answers."""
    programs = environment_with(scratch / "mlflow-env", "mlflow")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        store = f"--backend-store-uri=sqlite:///{folder}/mlflow.db"
        command = [programs / "mlflow", "server", store, "--host=127.0.0.1", f"--port={port}", "--workers=1"]
        settings = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        process = psutil.Popen(command, env=os.environ | settings, cwd=folder, stdout=subprocess.DEVNULL)
        url, headers = f"http://127.0.0.1:{port}", {"x-mlflow-experiment-id": "0"}

        def is_up() -> bool:
            if process.poll() is not None:
                raise SystemExit("MLflow did not start.")
            with suppress(httpx.TransportError):
                return http.get("/health").is_success
            return False

        try:
            with httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=120) as http:
                until(is_up, "MLflow", 120)
                posts, spans = _posts("shop"), POSTS_TO_MLFLOW * SPANS_A_POST
                _send(http, posts, 1)
                started = time.perf_counter()
                _send(http, posts, POSTS_TO_MLFLOW)
                seconds, version = time.perf_counter() - started, http.get("/version").text
            with closing(sqlite3.connect(f"{folder}/mlflow.db")) as db:
                (stored,) = db.execute("SELECT count(*) FROM spans").fetchone()
        finally:
            _kill_all(process)
            process.wait()
    if stored != spans + SPANS_A_POST:
        raise SystemExit(f"MLflow kept only {stored} spans, so its time means nothing.")
    return {"version": version, "spans": spans, "stored_per_second": spans / seconds}
