"""`glassmind gate`, its manual page and its benchmark, as a user runs them."""

import json
import re
import runpy
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from glassmind_platform.authority import start_gate
from glassmind_platform.recorder.recorder import GateClient, Recorder

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "glassmind_platform.cli"]


@contextmanager
def running(folder, *options):
    with subprocess.Popen(
        [*COMMAND, "gate", *options], cwd=folder, stdout=subprocess.PIPE, text=True
    ) as gate:
        try:
            yield gate
        finally:
            gate.terminate()


def test_the_lines_that_it_prints_make_its_key_trusted(lab):
    with running(lab.home) as gate:
        lines = [gate.stdout.readline() for _ in range(5)]
        key_id = GateClient.of_workspace(lab.home).status().key_id
        gate.send_signal(signal.SIGINT)
        assert gate.wait() == 0
    lab.configure("".join(lines[3:]))
    assert lab.workspace().config.trust.gate_keys == [key_id]


def test_with_json_stdout_holds_one_document_whatever_the_body_prints(lab):
    (lab.home / "noisy.py").write_text("print('hello')\ndef run(action):\n    print(action)\n    return 7\n")
    with running(lab.home, "--json", "--port", "0", "--body", "noisy:run") as gate:
        first_line = gate.stdout.readline()
        with Recorder("walker", suite="corridor", profile={}, gate=lab.home) as recorder:
            assert recorder.episode().forecast(0, "right").act() == 7
        gate.terminate()
        document = json.loads(first_line + gate.stdout.read())
    assert (document["mode"], document["trusted"], gate.returncode) == ("enforcing", False, 0)
    assert document["address"].startswith("127.0.0.1:")


def test_a_wrong_body_is_a_usage_error(lab):
    with running(lab.home, "--json", "--body", "nowhere") as gate:
        assert "module:callable" in json.load(gate.stdout)["error"]
        assert gate.wait() == 2


def test_the_manuals_examples_give_the_assurance_that_it_says(lab, monkeypatch):
    page = (ROOT / "docs/how-to/gate.md").read_text()
    countersigned, body, enforced, from_python = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    (lab.home / "lake_body.py").write_text(body)
    monkeypatch.chdir(lab.home)
    names = {}
    for script, body_name in ((countersigned, None), (enforced, "lake_body:make")):
        with start_gate(body=body_name):
            exec(script, names)
    exec(from_python, names)
    lab.configure(f'trust.gate_keys = ["{names["gate"].key_id}"]').run()
    packets = lab.table("packets").select("observation_integrity", "assurance").rows()
    assert sorted(packets) == [("complete", "countersigned")] * 6 + [("complete", "enforced")] * 6
    assert set(lab.table("verdicts")["world_model_verdict"]) == {"supported"}


def test_the_benchmark_gives_each_round_trip_beside_an_echo():
    figures = runpy.run_path(str(ROOT / "benchmarks/gate.py"))["measure"](turns=20)
    assert {"socket echo", "admit, countersigning", "spend, enforcing", "turn, enforcing"} <= figures.keys()
    assert all(0 < each["median_ms"] <= each["p99_ms"] for each in figures.values())
