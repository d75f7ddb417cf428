import gzip
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import tomllib
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from prometheus_client.parser import text_string_to_metric_families

from support.cli import glassmind
from support.lake import Lab, claim_block
from support.receipts import Script
from support.servers import Webhook, eventually, glassmind_ui, processes_of
from support.traces import logs, protobuf, request, trace, trace_id, traced_claim, traces

pytestmark = pytest.mark.xdist_group("service")

JSON, PROTOBUF = ({"Content-Type": f"application/{kind}"} for kind in ("json", "x-protobuf"))
GZIP = {"Content-Encoding": "gzip"}
MIB = 1024 * 1024


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """A real one, which the tests share. Each uses an agent of its own."""
    lab = Lab(tmp_path_factory.mktemp("service") / "home")
    with Webhook() as webhook:
        claims = [
            traced_claim(id='says "hi"\\', metric="tool_error_rate", at_most=0.1),
            claim_block(agent="remote", suite="errands"),
        ]
        lab.configure(f'[alerts]\nurls = ["{webhook.start().url}"]', *claims)
        with (
            glassmind_ui(lab.home, "--no-dagster-ui") as daemon,
            httpx.Client(base_url=daemon.app, trust_env=False, timeout=120) as client,
        ):
            yield SimpleNamespace(lab=lab, daemon=daemon, http=client, webhook=webhook)


def claim_of(service, agent):
    return service.http.get(f"/v1/agents/{agent}").json()["claims"][0]


def test_spans_in_any_encoding_adopt_a_claim_and_a_broken_tool_falsifies_it(service):
    http, spans = service.http, traces(range(40))
    children, roots = (
        [each for each in spans if bool(each["parentSpanId"]) is kind] for kind in (True, False)
    )
    assert service.daemon.url is None
    assert http.post("/v1/traces", json=request(children)).json() == {}
    for _ in range(2):
        answer = http.post(
            "/v1/traces", content=gzip.compress(protobuf(request(roots))), headers=PROTOBUF | GZIP
        )
        assert (answer.status_code, answer.content) == (200, b"")
    eventually(lambda: claim_of(service, "helpdesk")["state"] == "live", "the adoption")
    assert claim_of(service, "helpdesk")["n"] == 40

    def can(**question):
        return http.get("/v1/agents/helpdesk/can", params={"suite": "traces"} | question).json()["answer"]

    assert [can(), can(tool="search"), can(tag="tool:refund"), can(suite="x")] == ["yes"] * 2 + [
        "unknown"
    ] * 2
    assert can(tool=["refund", "search"]) == "unknown"
    # A damaged commit, so that nothing new can be judged.
    log = service.lab.home / "lake/receipts/_delta_log"
    (damaged := log / f"{int(max(log.glob('0*.json')).stem) + 1:020}.json").write_text("torn")
    http.post("/v1/traces", json=request(trace(39)))
    eventually(lambda: http.get("/healthz").status_code == 503, "a run that fails")
    assert can() == "unknown"
    damaged.unlink()
    eventually(lambda: can() == "yes", "a run that works")
    http.post("/v1/traces", json=request(traces(range(40, 80), tool_fails=True)))
    eventually(lambda: any("falsified" in each["title"] for each in service.webhook.messages), "the alert")
    assert can() == "no"
    status = glassmind("status", "--json", "--agent", "helpdesk", home=service.lab.home).json
    assert http.get("/v1/agents/helpdesk").json() == status["agents"][0]
    samples = [
        each
        for family in text_string_to_metric_families(http.get("/metrics").text)
        for each in family.samples
    ]
    states = {
        (each.labels["claim"], each.labels["state"])
        for each in samples
        if "state" in each.labels and each.value
    }
    assert ('says "hi"\\', "falsified") in states
    assert len(states) == 2
    assert http.get("/healthz").status_code == 200


def test_scores_join_recorded_episodes_and_traces_whichever_comes_first(service):
    http, script = service.http, Script("s", agent="remote").open(suite="errands")
    for number in range(20):
        script.add("outcome", {"scores": {}}, f"e{number}")
    scores = [
        {"agent": "remote", "episode": f"e{each}", "name": "success", "value": each > 0} for each in range(20)
    ]
    scores += [{"agent": "other", "episode": trace_id(900).upper(), "name": "stars", "value": 0.5}]
    lines = "".join(json.dumps(each) + "\n" for each in script.close().receipts)
    scores[1] |= {"agent": "Remote", "name": "Success"}
    scores += [scores[2] | {"name": "sucess"}]
    assert http.post("/v1/scores", json=scores).json() == {
        "accepted": 22,
        "warnings": [
            'No agent "other" is known, so its scores wait for it. Check the name.',
            'No claim of remote is on "sucess". One is on "success".',
        ],
    }
    assert http.post("/v1/logs", content=protobuf(logs({900: 1})), headers=PROTOBUF).status_code == 200
    answer = http.post("/v1/receipts", content=lines + "torn").json()
    assert (answer["accepted"], [each["line"] for each in answer["refused"]]) == (22, [23])
    http.post("/v1/receipts", json=script.receipts)
    http.post("/v1/scores", json=scores)
    http.post("/v1/traces", json=request([*trace(900, root={"gen_ai.agent.name": "other"})]))
    eventually(lambda: http.get("/v1/agents/other").status_code == 200, "the trace")
    claim = claim_of(service, "remote")
    assert (claim["state"], claim["measured_value"], claim["n"]) == ("live", 0.95, 20)
    found = dict(service.lab.table("measurements").filter(agent="other").select("metric", "value").rows())
    assert (found["stars"], found["success"]) == (0.5, 1)


def test_the_recorder_alone_spools_while_the_service_is_down_and_sends_it_all_later(service, tmp_path):
    """Its files are laid out as its wheel has them, and the platform cannot be imported."""
    project = Path(__file__).parents[2] / "recorder"
    wheel = tomllib.loads((project / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"][
        "wheel"
    ]
    for source, target in ({"glassmind_recorder": "glassmind_recorder"} | wheel["force-include"]).items():
        (tmp_path / target).parent.mkdir(exist_ok=True)
        (shutil.copytree if (project / source).is_dir() else shutil.copy)(project / source, tmp_path / target)
    program = """if True:
        import signal, sys
        sys.modules["glassmind_platform"] = None
        from glassmind_recorder import Recorder
        recorder = Recorder("roamer", suite="errands", profile="v1", session="same")
        for _ in range(10):
            recorder.episode().outcome({"success": 1})
        if sys.argv[1] == "stay":
            sys.stdin.read()
        signal.raise_signal(signal.SIGTERM)"""

    def start(url, how):
        environment = os.environ | {"GLASSMIND_URL": url}
        command = [sys.executable, "-c", program, how]
        return subprocess.Popen(command, cwd=tmp_path, env=environment, stdin=subprocess.PIPE)

    def measured():
        rows = service.lab.table("measurements").filter(agent="roamer")
        return sorted(rows.select("n", "session_state").rows())

    with Webhook() as down, start(f"http://127.0.0.1:{down.port}", "go") as first:
        assert first.wait() == -signal.SIGTERM
    with start(service.daemon.app, "stay"):
        eventually(lambda: service.http.get("/v1/agents/roamer").is_success, "its first receipts")
        eventually(lambda: measured() == [(10, "unclosed"), (10, "whole")], "both sessions")
    eventually(lambda: measured() == [(10, "whole")] * 2, "the second session's end")
    assert not any(each.stat().st_size for each in (tmp_path / "inbox/.spool").iterdir())


def test_spans_without_valid_ids_are_a_partial_success(service):
    good = trace(901, root={"gen_ai.agent.name": "partial"})
    sent = request([*good, good[0] | {"traceId": "abcd"}, good[0] | {"spanId": "0" * 16}])
    assert service.http.post("/v1/traces", json=sent).json()["partialSuccess"]["rejectedSpans"] == "2"
    answer = service.http.post("/v1/traces", content=protobuf(sent), headers=PROTOBUF)
    assert ExportTraceServiceResponse.FromString(answer.content).partial_success.rejected_spans == 2


def nested(depth):
    return b'{"x":' + b"[" * (depth - 1) + b'"]]["' + b"]" * (depth - 1) + b"}"


@pytest.mark.parametrize(
    ("path", "body", "headers", "status"),
    [
        pytest.param("traces", b"", PROTOBUF, 200, id="an empty request"),
        pytest.param("traces", nested(64), JSON, 200, id="nested to the limit"),
        pytest.param("traces", b'{"x": "\\ud83d"}', JSON, 200, id="half an emoji"),
        pytest.param("traces", nested(65), JSON, 400, id="nested beyond it"),
        pytest.param("traces", b"[" * 200_000, JSON, 400, id="nested without end"),
        pytest.param("traces", b'{"resourceSpans": [1]}', JSON, 400, id="another shape"),
        pytest.param("traces", b'{"x": "\xff"}', JSON, 400, id="not UTF-8"),
        pytest.param("logs", b"\n\xff\xff", PROTOBUF, 400, id="broken protobuf"),
        pytest.param("traces", b"{}", {"Content-Type": "text/plain"}, 415, id="what a form can send"),
        pytest.param("traces", b"{}", JSON | {"Content-Encoding": "br"}, 415, id="another compression"),
        pytest.param("traces", gzip.compress(b"{}")[:-5], JSON | GZIP, 400, id="gzip that is cut off"),
        pytest.param("traces", gzip.compress(b" " * (20 * MIB + 1), 1), JSON | GZIP, 413, id="a bomb"),
        pytest.param("traces", b"\n\0" * 100_001, PROTOBUF, 413, id="too many to parse"),
        pytest.param("receipts", b" " * (20 * MIB + 1), JSON, 413, id="too large"),
        pytest.param("receipts", b"{}\n", JSON, 400, id="no receipt"),
        pytest.param("scores", b'[{"agent": "a", "episode": "e", "name": "n"}]', JSON, 400, id="no value"),
        pytest.param("scores", b'[{"agent":"a","episode":"e","name":"n","value":NaN}]', JSON, 400, id="NaN"),
        pytest.param("traces", b"{}", JSON | {"Origin": "https://shop.example"}, 403, id="another site"),
        pytest.param("traces", b"{}", JSON | {"Origin": "http://127.0.0.1:1"}, 403, id="another port's page"),
        pytest.param("traces", b"{}", JSON | {"Host": "localhost.shop.example"}, 403, id="another host"),
    ],
    ids=lambda _: "",
)
def test_a_post_that_is_wrong_or_past_a_limit_is_refused_with_the_cause(service, path, body, headers, status):
    answer = service.http.post(f"/v1/{path}", content=body, headers=headers)
    assert answer.status_code == status
    assert status == 200 or len(answer.content) > 20


def test_any_address_but_loopback_needs_two_tokens(lab, monkeypatch):
    for name in ("GLASSMIND_WRITE_TOKEN", "GLASSMIND_READ_TOKEN"):
        monkeypatch.setenv(name, "the-same-long-token")
    refused = glassmind("ui", "--port", 0, "--host", "0.0.0.0", home=lab.home)
    assert (refused.code, "GLASSMIND_READ_TOKEN" in refused.err) == (2, True)


def test_tokens_and_limits_hold_and_a_kill_loses_and_doubles_nothing(tmp_path):
    lab, tokens = Lab(tmp_path / "home"), {"write": "w" * 16, "read": "r" * 16}
    environment = {f"GLASSMIND_{name.upper()}_TOKEN": token for name, token in tokens.items()}
    bearer = {name: {"Authorization": f"Bearer {token}"} for name, token in tokens.items()}
    acknowledged = []

    def batch(number):
        return request(traces(range(10 * number, 10 * number + 10), score=1))

    def send(http):
        with suppress(httpx.TransportError):
            while http.post("/v1/traces", json=batch(len(acknowledged)), headers=bearer["write"]).is_success:
                acknowledged.append(len(acknowledged))
                threading.Event().wait(0.02)

    with (
        glassmind_ui(lab.home, "--no-dagster-ui", **environment) as daemon,
        httpx.Client(base_url=daemon.app, trust_env=False, timeout=120) as http,
    ):
        callers = ({}, bearer["read"], bearer["write"])
        assert [http.post("/v1/scores", json=[], headers=each).status_code for each in callers] == [
            401,
            403,
            200,
        ]
        assert [http.get("/metrics", headers=each).status_code for each in callers] == [401, 200, 403]
        assert http.get("/healthz").status_code == 200
        hint = "Send the service's GLASSMIND_READ_TOKEN as the bearer token."
        assert http.get("/metrics").json()["message"] == hint
        nobody = http.get("/v1/agents/nobody", headers=bearer["read"]).json()["message"]
        assert nobody == "There is no such agent. None has been heard yet."
        lab.configure("[service]\nmax_posts_per_second = 1")
        post = lambda: http.post("/v1/scores", json=[], headers=bearer["write"])  # noqa: E731
        (limited,) = eventually(
            lambda: [each for each in (post(), post()) if not each.is_success][:1], "a limit"
        )
        assert (limited.status_code, limited.headers["Retry-After"]) == (429, "1")
        lab.configure()
        eventually(lambda: post().is_success, "the limit's end")
        sender = threading.Thread(target=send, args=[http])
        sender.start()
        eventually(lambda: (lab.home / "lake/receipts").exists(), "a run under way")
        daemon.stop(signal.SIGKILL)
        sender.join()
    eventually(lambda: not processes_of(lab.home), "the end of its children")
    # An exporter sends again what it had no answer to.
    (lab.inbox / "retry.json").write_text(json.dumps(batch(len(acknowledged))))
    lab.wait(seconds=5)
    lab.run()
    episodes = lab.table("episodes")["episode"].sort().to_list()
    assert episodes == [trace_id(number) for number in range(10 * len(acknowledged) + 10)]
    assert lab.table("measurements").filter(metric="success")["n"].sum() == len(episodes)
