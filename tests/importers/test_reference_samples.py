"""Real files of other people's runs, against the answers in their manifest."""

import json
import shutil
from collections import Counter

import pytest

from support.reference import reference_folder

from .kit.runs import imported, measure, only_run, refusal


def check_inspect(path, expect, _):
    run = only_run(path)
    assert (run.suite, run.profile["model"]) == (expect["task"], expect["model"])
    assert run.partial == (expect["status"] != "success")
    listed = Counter(each.get("status") for each in run.outcomes.values() if "n" not in each)
    assert (listed.total(), listed["errored"], listed["skipped"]) == (
        expect["distinct_samples"],
        expect["errored"],
        expect["skipped"],
    )
    assert bool(run.metrics) == bool(expect["metrics"])
    for metric in expect["metrics"]:
        reducer = f"/{metric.get('reducer', 'mean')}".removesuffix("/mean")
        assert run.measure(metric["metric"] + reducer)[:2] == (metric["value"], metric["n"])


def check_lm_eval(path, expect, tmp_path):
    if expect["dialect"] == "samples":
        # Beside their results, these few rows give way to the whole run's numbers.
        runs = imported(shutil.copy(path, tmp_path / path.name))
    else:
        runs = imported(path)
        assert len(runs) == expect["tasks"] + expect["groups"]
        assert {run.profile["model"] for run in runs} == {expect["model"]}
    by_suite = {run.suite: run for run in runs}
    for metric in expect["metrics"]:
        name = metric["metric"].removesuffix(",none")
        assert by_suite[metric["task"]].measure(name) == (metric["value"], metric["n"], 0)


def check_promptfoo(path, expect, _):
    runs = imported(path)
    results = Counter(outcome["tags"]["result"] for run in runs for outcome in run.outcomes.values())
    assert results == Counter(passed=expect["passed"], failed=expect["failed"], error=expect["errored"])
    for metric in expect["metrics"]:
        wanted = (metric["value"], metric["n"], 0)
        assert {run.suite for run in runs} == {metric["task"] or "promptfoo"}
        if metric["scope"] == "file":
            assert measure(runs, "pass_rate") == only_run(path, agent="all").measure("pass_rate") == wanted
        elif metric["prompt"]:
            where = {key: metric[key] for key in ("provider", "prompt") if metric[key]}
            assert measure(runs, "pass_rate", **where) == wanted


def check_junit(path, expect, _):
    if expect.get("rejected"):
        assert "not well-formed XML" in str(refusal(path))
        return
    run = only_run(path)
    tags = [outcome["tags"] for outcome in run.outcomes.values()]
    assert Counter(each["result"] for each in tags) == Counter(
        passed=expect["passed"], failed=expect["failed"], error=expect["errored"], skipped=expect["skipped"]
    )
    assert sum(each["flaky"] for each in tags) == expect["flaky"]
    assert [run.measure(name) for name in run.metrics] == [(m["value"], m["n"], 0) for m in expect["metrics"]]


def check_swebench(path, expect, _):
    run = only_run(path)
    (metric,) = expect["metrics"]
    assert run.measure("resolved_rate") == (metric["value"], metric["n"], 0)
    results = Counter(outcome["tags"]["result"] for outcome in run.outcomes.values())
    assert (results["error"], results["not_submitted"]) == (expect["errored"], expect["skipped"])
    assert expect.get("instances", {}).keys() <= run.outcomes.keys()


def check_arc(path, expect, _):
    run = only_run(path)
    assert f"{run.suite}-{run.opening['suite']['version']}" == expect["game_id"]
    actions = [each["body"]["requested_action"]["id"] for each in run.of_kind("action")]
    assert len(actions) == expect["actions"]
    assert (None if None in actions else actions.count("RESET")) == expect["resets"]
    plays = list(run.outcomes.values())
    assert len(plays) == expect.get("plays", 0)
    if plays:
        assert max(play["scores"]["levels_completed"] for play in plays) == expect["levels_completed"]
        assert sum(play["scores"]["actions"] for play in plays) == expect["actions"]
        assert plays[-1]["tags"] == {"state": expect["final_state"], "win_levels": expect["win_levels"]}
    if "twin_of" in expect:
        assert only_run(path.parents[1] / expect["twin_of"]).key == run.key


def check_otel(path, expect, _):
    runs = imported(path)
    traces = [outcome["tags"] for run in runs for outcome in run.outcomes.values()]
    assert len(traces) == expect["traces"]
    for count in ("spans", "tool_calls", "model_calls", "error_spans"):
        assert sum(trace[count] for trace in traces) == expect[count]
    assert sum(len(run.of_kind("action")) for run in runs) == expect["tool_calls"]
    metrics = {metric.partition(".")[0] for run in runs for metric in run.metrics}
    rates = {f"{kind}_error_rate" for kind in ("tool", "model", "subagent")}
    assert metrics <= {"ended_without_error", "latency_ms", "steps", "total_tokens", *rates}
    steps = [outcome["scores"]["steps"] for run in runs for outcome in run.outcomes.values()]
    assert sum(steps) == expect["tool_calls"] + expect["model_calls"]


CHECKS = {
    "inspect": check_inspect,
    "lm_eval": check_lm_eval,
    "promptfoo": check_promptfoo,
    "junit": check_junit,
    "swebench": check_swebench,
    "arc": check_arc,
    "otel": check_otel,
}


@pytest.mark.parametrize("name", CHECKS)
def test_every_file_in_the_manifest_gives_its_expected_values(name, tmp_path):
    samples = reference_folder("samples")
    manifest = json.loads((samples / "MANIFEST.json").read_text())
    assert {entry["format"] for entry in manifest} == CHECKS.keys()
    for entry in manifest:
        if entry["format"] == name:
            print(entry["file"])
            CHECKS[name](samples / entry["file"], entry["expect"], tmp_path)


def test_checkpoints_of_one_model_are_one_agent_on_one_eval():
    files = sorted((reference_folder("samples") / "lm_eval/pythia-160m").iterdir())
    runs = [run for path in files for run in imported(path) if run.suite == "lambada_openai"]
    assert [run.agent for run in runs] == ["pythia-160m"] * 10
    assert all(run.eval == runs[0].eval for run in runs)
    assert len({run.profile["revision"] for run in runs}) == len({run.session for run in runs}) == 10


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("promptfoo/v3_two_providers_errors.json", "promptfoo/v3_two_providers_errors.jsonl"),
        ("otel/otlp_hex_ids.json", "otel/otlp_lines.jsonl"),
        (
            "lm_eval/results_2025-09-09T13-31-53.431753.json",
            "lm_eval/samples_gsm8k_2025-09-09T13-31-53.431753.jsonl",
        ),
    ],
)
def test_two_files_of_one_run_are_one_piece_of_evidence(one, other):
    samples = reference_folder("samples")
    assert [run.key for run in imported(samples / one)] == [run.key for run in imported(samples / other)]
