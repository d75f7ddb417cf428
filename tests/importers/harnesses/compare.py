"""`make test-harnesses`: each tool runs a mock model, and our figures must equal its own."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from statistics import mean

import pytest

from support.cli import glassmind

HERE = Path(__file__).parent
TOOLS = Path(os.environ["GLASSMIND_TEST_HARNESSES"])
QUIET = (
    *("DEEPEVAL_TELEMETRY_OPT_OUT", "HF_DATASETS_OFFLINE", "HF_HUB_DISABLE_TELEMETRY", "HF_HUB_OFFLINE"),
    *("PROMPTFOO_DISABLE_TELEMETRY", "PROMPTFOO_DISABLE_UPDATE"),
)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_tool(program, *arguments, exit_code=0):
        # Without a network, since promptfoo reports that its telemetry is off.
        command = ["unshare", "--map-root-user", "--net", TOOLS / program, *arguments]
        environment = os.environ | dict.fromkeys(QUIET, "1") | {"HOME": str(tmp_path)}
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == exit_code, done.stdout + done.stderr
        return done.stdout.strip().rpartition("\n")[2]

    return run_tool


def ours(path):
    """The metrics of each session, each of which must be read once."""
    ran = glassmind("run", "--dry-run", "--json", path)
    assert ran.code == 0, ran.out
    sessions = [
        each for file in json.loads(ran.out)["files"] for each in file["sessions"] if not each["repeated"]
    ]
    found = {(each["agent"], each["suite"]): each["metrics"] for each in sessions}
    assert len(found) == len(sessions)
    return found


def figures(metric):
    return pytest.approx(metric["value"]), metric["n"]


def test_an_inspect_eval_set(run):
    theirs = json.loads(run("inspect-ai/bin/python", HERE / "inspect_set.py"))
    (metrics,) = ours("out").values()
    counts = {"accuracy": 10, "all": 10, "small": 6, "big": 4}
    scored = {name.removeprefix("match/"): figures(each) for name, each in metrics.items() if "/" in name}
    assert scored == {name: (theirs[name], n) for name, n in counts.items()}
    wilson = metrics["match/accuracy"]["low"], metrics["match/accuracy"]["high"]
    assert wilson == pytest.approx((theirs["lower2"], theirs["upper2"]))
    for name, key in [("input_tokens",) * 2, ("output_tokens",) * 2, ("cost_usd", "total_cost")]:
        assert figures(metrics[name]) == (theirs[key] / 10, 10)


def test_an_lm_eval_group(run, tmp_path):
    shutil.copytree(HERE / "lm_eval", tmp_path, dirs_exist_ok=True)
    for task, size in [("many", 200), ("few", 10)]:
        rows = (json.dumps({"number": number, "odd": number % 2}) for number in range(size))
        Path(f"{task}.jsonl").write_text("\n".join(rows))
    options = "--model dummy --tasks parity --include_path . --log_samples --output_path out"
    run("lm-eval/bin/lm_eval", *options.split())
    theirs = json.loads(next(Path("out").rglob("results_*.json")).read_text())["results"]
    found = {suite: metrics for (_, suite), metrics in ours("out").items()}
    for task in ("many", "few"):
        for metric in ("acc", "brier_score"):
            assert figures(found[task][metric]) == (
                theirs[task][f"{metric},none"],
                theirs[task]["sample_len"],
            )
    group, error = found["parity"]["acc"], theirs["parity"]["acc_stderr,none"]
    assert group["value"] == pytest.approx(theirs["parity"]["acc,none"])
    assert group["high"] - group["low"] == pytest.approx(2 * 1.96 * error, rel=0.1)


@pytest.mark.parametrize("output", ["out.json", "out.jsonl"])
def test_promptfoo_with_two_configs_and_weighted_assertions(run, tmp_path, output):
    shutil.copytree(HERE / "promptfoo", tmp_path, dirs_exist_ok=True)
    options = "eval --no-cache --no-table -o out.json -o out.jsonl"
    run("promptfoo/node_modules/.bin/promptfoo", *options.split(), exit_code=100)
    columns = json.loads(Path("out.json").read_text())["results"]["prompts"]
    for column, metrics in zip(columns, ours(output).values(), strict=True):
        theirs = column["metrics"]
        assert figures(metrics["pass_rate"]) == (theirs["testPassCount"] / 5, 5)
        assert figures(metrics["score"]) == (theirs["score"] / 5, 5)
        for name, weight in theirs["namedScoreWeights"].items():
            assert metrics[name]["value"] == pytest.approx(theirs["namedScores"][name] / weight)
        assert figures(metrics["total_tokens"]) == (theirs["tokenUsage"]["total"] / 4, 4)
        assert figures(metrics["cost_usd"]) == (theirs["cost"] / 4, 4)
        if output == "out.json":
            assert figures(metrics["twice"]) == (theirs["namedScores"]["twice"], 5)


def test_a_deepeval_run(run):
    theirs = json.loads(run("deepeval/bin/python", HERE / "deepeval_run.py"))
    found = {name: figures(each) for name, each in ours("out")["cuber", "deepeval"].items()}
    assert found == {name: (mean(values), len(values)) for name, values in theirs.items()}
