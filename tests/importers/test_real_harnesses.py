"""What the installed Inspect and pytest write today."""

import json
import os
import subprocess
import sys

import pytest

from .kit.runs import only_run

INSPECT_SCRIPT = """
import json
from inspect_ai import Epochs, Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log, write_eval_log
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import Score, accuracy, match, mean, scorer
from inspect_ai.solver import generate, solver, use_tools
from inspect_ai.tool import tool

@tool
def double():
    async def execute(x: int):
        '''Double a number.

        Args:
            x: The number.
        '''
        return 2 * x
    return execute

@solver
def break_on_five():
    async def solve(state, generate):
        if state.sample_id == 5:
            raise RuntimeError("broken")
        return state
    return solve

@scorer(metrics={"short": [mean()], "odd": [accuracy()]})
def shape():
    async def score(state, target):
        return Score(value={"short": 0.25, "odd": state.sample_id == 1})
    return score

def answer(messages, tools, tool_choice, config):
    if messages[-1].role == "tool":
        output = ModelOutput.from_content("mockllm", messages[-1].text)
    else:
        output = ModelOutput.for_tool_call("mockllm", "double", {"x": int(messages[-1].text)})
    output.usage = ModelUsage()  # Or Inspect fetches a tokenizer to count with.
    return output

def run(**options):
    task = Task(
        name="doubling",
        dataset=[Sample(id=x, input=str(x), target=str(2 * x + (x == 4))) for x in range(1, 6)],
        solver=[break_on_five(), use_tools(double()), generate()],
        scorer=[match(), shape()],
        epochs=Epochs(2, ["mean", "pass_at_2"]),
    )
    model = get_model("mockllm/model", custom_outputs=answer)
    return eval(task, model=model, log_dir="logs", display="none", **options)[0]

log = run(fail_on_error=False)
write_eval_log(read_eval_log(log.location), "converted.json")
print(json.dumps({
    "eval": log.location,
    "header_only": run(fail_on_error=False, log_samples=False).location,
    "failed": run(log_format="json").location,
    "headline": log.results.scores[0].metrics["accuracy"].value,
}))
"""

PYTEST_FILE = """
import pytest

@pytest.fixture
def breaks_after():
    yield
    raise RuntimeError

@pytest.mark.parametrize("x", [1, 2, 3])
def test_small(x):
    assert x < 3

def test_fails_and_breaks(breaks_after):
    assert False, "\\x1b[31mred"

@pytest.mark.xfail
def test_known_fault():
    assert False
"""

pytestmark = pytest.mark.xdist_group("real-harnesses")


@pytest.fixture(scope="module")
def inspect_logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inspect")
    (folder / "doubling.py").write_text(INSPECT_SCRIPT)
    environment = os.environ | {
        "HOME": str(folder),
        "XDG_DATA_HOME": str(folder),
        "XDG_CACHE_HOME": str(folder),
    }
    done = subprocess.run(
        [sys.executable, "doubling.py"], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    printed = json.loads(done.stdout.splitlines()[-1]) | {"json": "converted.json"}
    return {name: folder / value if isinstance(value, str) else value for name, value in printed.items()}


def test_an_inspect_run_gives_inspects_own_headline(inspect_logs):
    run = only_run(inspect_logs["eval"])
    assert (run.agent, run.suite, run.partial) == ("mockllm", "doubling", False)
    assert run.measure("match/accuracy") == (inspect_logs["headline"], 4, 1) == (0.75, 4, 1)
    assert run.measure("match/accuracy/pass_at_2") == (0.75, 4, 1)
    assert run.measure("shape/odd") == run.measure("shape/short") == (0.25, 4, 1)
    assert "whole_run_metrics" not in run.opening["conditions"]
    assert len(run.of_kind("action")) == 4 * 2


def test_inspects_own_conversion_to_json_changes_no_receipt(inspect_logs):
    assert only_run(inspect_logs["json"]) == only_run(inspect_logs["eval"])


def test_an_inspect_log_without_samples_still_gives_the_headline(inspect_logs):
    summary, whole = only_run(inspect_logs["header_only"]), only_run(inspect_logs["eval"])
    assert summary.measure("match/accuracy") == (0.75, 4, 1)
    assert (summary.eval, summary.profile) == (whole.eval, whole.profile)
    assert summary.metrics == whole.metrics - {"latency_ms"}
    assert summary.session != whole.session


def test_an_inspect_run_that_failed_is_partial(inspect_logs):
    failed = only_run(inspect_logs["failed"])
    assert failed.partial
    assert failed.eval == only_run(inspect_logs["eval"]).eval


def pytest_report(tmp_path, tests):
    (tmp_path / "test_things.py").write_text(tests)
    command = [sys.executable, "-m", "pytest", "--junitxml=report.xml"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST")}
    environment["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, check=False)
    return only_run(tmp_path / "report.xml")


def test_a_pytest_report_counts_each_test_once(tmp_path):
    run = pytest_report(tmp_path, PYTEST_FILE)
    assert (run.agent, run.suite, run.measure("pass_rate")) == ("default", "pytest", (0.5, 4, 0))
    assert run.outcomes["test_things::test_small[3]"]["scores"] == {"pass_rate": 0}
    assert run.outcomes["test_things::test_known_fault"]["status"] == "skipped"


def test_an_interrupted_pytest_counts_only_the_tests_that_finished(tmp_path):
    tests = "def test_a(): pass\ndef test_b(): assert 0\ndef test_c(): raise KeyboardInterrupt\n"
    run = pytest_report(tmp_path, tests)
    assert (run.partial, run.measure("pass_rate")) == (True, (0.5, 2, 1))
