import math

import pytest

from .kit.files import STAMP, lm_eval_results, lm_eval_samples
from .kit.runs import imported, only_run, refusal

RESULTS, SAMPLES = f"results_{STAMP}.json", f"samples_quiz_{STAMP}.jsonl"


def test_results_alone_are_one_summary(save):
    run = only_run(save(RESULTS, lm_eval_results()))
    assert (run.agent, run.suite, run.at) == ("adder", "quiz", "2026-02-03T04:05:06.500000Z")
    assert run.profile == {"model": "acme/adder", "revision": "step2", "backend": "hf"}
    assert (run.metrics, run.measure("acc")) == ({"acc"}, (0.75, 4, 0))


def test_samples_refine_the_same_session_whichever_file_is_given(save):
    results = save(RESULTS, lm_eval_results(**{"perplexity,none": 12.5}))
    summary = only_run(results)
    refined = only_run(save(SAMPLES, lm_eval_samples()))
    assert refined == only_run(results)
    assert (refined.key, refined.eval) == (summary.key, summary.eval)
    assert {name: each["scores"]["acc"] for name, each in refined.outcomes.items()} == {
        "0": 1,
        "1": 0,
        "2": 1,
        "3": 1,
    }
    assert refined.measure("perplexity") == (12.5, 4, 0)


@pytest.mark.parametrize(
    "samples",
    [
        pytest.param(lm_eval_samples([1, 0]), id="too few"),
        pytest.param('{"doc_id": 0, "filtered_resps": [', id="cut off"),
    ],
)
def test_samples_that_do_not_add_up_leave_the_headline_alone(save, samples):
    save(SAMPLES, samples)
    run = only_run(save(RESULTS, lm_eval_results()))
    assert (list(run.outcomes), run.measure("acc")) == (["(all)"], (0.75, 4, 0))


def test_all_of_a_runs_samples_must_bear_out_its_headline(save):
    files = [save(SAMPLES, lm_eval_samples([0, 0, 0, 1])), save(RESULTS, lm_eval_results())]
    assert all("acc of quiz as 0.75, but its results come to 0.25" in str(refusal(file)) for file in files)


def test_a_metric_with_an_aggregation_of_its_own_need_not_be_the_mean(save):
    save(SAMPLES, lm_eval_samples([0, 0, 0, 1]))
    configs = {"quiz": {"metric_list": [{"metric": "acc", "aggregation": "def macro(items): ..."}]}}
    assert only_run(save(RESULTS, lm_eval_results() | {"configs": configs})).measure("acc") == (0.75, 4, 0)


def test_renamed_samples_find_their_results_by_content(save):
    results = only_run(save("first.json", lm_eval_results()))
    assert only_run(save("rows.jsonl", lm_eval_samples())).key == results.key
    save("second.json", lm_eval_results(date=1780000000))
    assert "several results" in str(refusal(save("rows.jsonl", lm_eval_samples())))


def test_samples_in_another_folder_are_the_same_run_if_both_are_given(save):
    files = [save(f"scores/{RESULTS}", lm_eval_results()), save(f"logs/deep/{SAMPLES}", lm_eval_samples())]
    first, second = (only_run(file, given_files=lambda: files) for file in files)
    assert first == second
    assert (first.key, list(first.outcomes)) == (only_run(files[0]).key, ["0", "1", "2", "3"])


def test_samples_are_not_given_to_a_run_of_another_time_with_the_same_score(save):
    save("results_2025-01-01T00-00-00.json", lm_eval_results())
    assert only_run(save(SAMPLES, lm_eval_samples())).agent == "default"


def test_samples_without_results_are_thin_where_documents_are_missing(save):
    whole = only_run(save(SAMPLES, lm_eval_samples()))
    assert (whole.agent, whole.suite, whole.partial, whole.measure("acc")) == (
        "default",
        "quiz",
        False,
        (0.75, 4, 0),
    )
    assert only_run(save(SAMPLES, lm_eval_samples()[1:])).partial


def test_another_day_or_a_limit_makes_a_new_run_of_the_same_eval(save):
    documents = [lm_eval_results(), lm_eval_results(date=1780000000), lm_eval_results(limit=8)]
    runs = [only_run(save("results.json", document)) for document in documents]
    assert len({run.session for run in runs}) == 3
    assert all((run.eval, run.profile) == (runs[0].eval, runs[0].profile) for run in runs)


@pytest.mark.parametrize(
    ("row", "n"),
    [
        pytest.param({"acc": 0.25, "acc_stderr": math.sqrt(0.25 * 0.75 / 199)}, 200, id="exact"),
        pytest.param({"acc": 0.25, "acc_stderr": 0.0307}, None, id="rounded"),
        pytest.param({"acc": 1.0, "acc_stderr": 0.0}, None, id="all correct"),
        pytest.param({"ppl": 9.0, "ppl_stderr": 0.5}, None, id="no rate"),
    ],
)
def test_the_old_dialect_gets_a_count_only_where_its_standard_error_proves_one(save, row, n):
    document = {"results": {"quiz": row}, "versions": {"quiz": 0}, "config": {"model": "gpt2"}}
    run = only_run(save("old.json", document))
    assert (run.outcomes["(all)"].get("n"), run.at) == (n, None)


def test_a_group_counts_its_subtasks_and_no_option_merges_their_names(save):
    document = lm_eval_results()
    document["results"] |= {"all": {"acc,none": 0.5}, "other": {"acc,none": 0.25}}
    document["n-samples"]["other"] = {"effective": 4}
    document["group_subtasks"] = {"all": ["quiz", "other"]}
    runs = imported(save(RESULTS, document), suite="mine")
    assert {run.suite: run.measure("acc")[1] for run in runs} == {"all": 8, "other": 4, "quiz": 4}


def test_samples_that_do_not_name_their_filters_give_way_to_their_results(save):
    rows = [{"doc_id": 0, "filtered_resps": ["7"], "acc": score} for score in (0, 1)]
    samples = save(SAMPLES, rows)
    error = refusal(samples)
    assert ("two different scores" in str(error), error.line) == (True, 2)
    results = save(RESULTS, lm_eval_results())
    assert only_run(samples) == only_run(results)


def test_the_model_under_an_adapter_is_part_of_the_agent(save):
    def profile(base):
        document = lm_eval_results() | {"model_name": "acme/adapter"}
        document["config"]["model_args"] = f"pretrained={base},peft=acme/adapter"
        return only_run(save(RESULTS, document)).profile

    assert profile("acme/small") != profile("acme/large")


def test_a_name_that_the_harness_made_up_names_no_agent(save):
    def run(name):
        document = lm_eval_results() | {"model_name": name}
        document["config"] |= {"model": "dummy", "model_args": {}}
        return only_run(save(RESULTS, document))

    assert (run("k3x9a0qz").agent, run("k3x9a0qz").profile) == ("dummy", run("7hh2mzpe").profile)
    assert run("acme/adder").agent == "adder"


@pytest.mark.parametrize("together", [True, False], ids=["in one run", "results first"])
def test_the_lake_holds_results_and_samples_from_two_folders_as_one_session(save, lab, together):
    files = [save(f"scores/{RESULTS}", lm_eval_results()), save(f"logs/{SAMPLES}", lm_eval_samples())]
    for given in [files] if together else [files[:1], files[1:]]:
        lab.run(*given)
    assert lab.table("sessions").height == 1


def grouped(value, **configs):
    """`quiz` has 3 of 4 right, and `other` 3 of 12."""
    document = lm_eval_results() | {
        "configs": configs,
        "group_subtasks": {"all": ["sub"], "sub": ["quiz", "other"]},
    }
    document["results"] |= {"all": {"acc,none": value}, "other": {"acc,none": 0.25}}
    document["n-samples"]["other"] = {"effective": 12}
    return document


def group_run(save, document):
    return next(run for run in imported(save(RESULTS, document)) if run.suite == "all")


@pytest.mark.parametrize(
    ("value", "n"), [(6 / 16, 16), (0.5, 2**2 / (1 / 4 + 1 / 12))], ids=["pooled", "unweighted"]
)
def test_a_groups_count_follows_how_it_is_weighted(save, value, n):
    assert group_run(save, grouped(value)).measure("acc") == (value, round(n), 0)


def test_a_group_that_is_no_mean_of_its_tasks_is_refused(save):
    assert "group all as 0.7, but its results come to 0.375" in str(refusal(save(RESULTS, grouped(0.7))))


def test_a_groups_metric_counts_only_the_tasks_that_have_it(save):
    document = grouped(6 / 16)
    for task in ("all", "quiz"):
        document["results"][task]["f1,none"] = 0.5
    run = group_run(save, document)
    assert (run.measure("acc"), run.measure("f1")) == ((6 / 16, 16, 0), (0.5, 4, 12))


@pytest.mark.parametrize(
    "config",
    [
        {"doc_to_text": "Q: {{question}}"},
        {"dataset_name": "hard"},
        {"metric_list": [{"metric": "acc", "ignore_case": True}]},
        {"filter_list": [{"name": "none", "filter": [{"function": "regex", "regex_pattern": "[A-D]"}]}]},
    ],
    ids=lambda config: next(iter(config)),
)
def test_a_change_to_a_task_changes_its_eval_and_that_of_every_group_above(save, config):
    plain = {"metric_list": [{"metric": "acc"}], "filter_list": [{"name": "none"}]}
    before, after = (imported(save(RESULTS, grouped(0.5, quiz=each))) for each in (plain, plain | config))
    assert {one.suite for one, other in zip(before, after, strict=True) if one.eval != other.eval} == {
        "all",
        "quiz",
    }


ROW = {"acc": 0.25, "acc_stderr": math.sqrt(0.25 * 0.75 / 199)}
PROMPTED = {"task_name": "quiz", "prompt_name": "guess", "prompt_original_task": True, "subset": None}


@pytest.mark.parametrize(
    ("document", "agent", "suite"),
    [
        pytest.param({"results": {"quiz": ROW}, "versions": {"quiz": 0}}, "default", "quiz", id="no config"),
        pytest.param(
            {"results": {"quiz": ROW}, "config_general": {"model_name": "a/b"}}, "b", "quiz", id="general"
        ),
        pytest.param(
            {
                "results": [PROMPTED | ROW, PROMPTED | {"f1": 0.5}],
                "config": {"model_args": "pretrained=big/bloom"},
            },
            "bloom",
            "quiz+guess",
            id="BigScience",
        ),
    ],
)
def test_older_releases_and_forks_are_read(save, document, agent, suite):
    run = only_run(save("old.json", document))
    assert (run.agent, run.suite, run.measure("acc")) == (agent, suite, (0.25, 200, 0))
    assert run.metrics <= {"acc", "f1"}
