import pytest

from .kit.files import swebench_report
from .kit.runs import notices, only_run, refusal


def test_the_rate_is_taken_over_the_whole_data_set(save):
    run = only_run(save("acme__coder-3.5.run.2.json", swebench_report()))
    assert run.measure("resolved_rate") == (0.4, 5, 0)
    assert run.outcomes["acme__lib-4"]["tags"] == {"result": "error", "repo": "acme/lib"}
    assert run.profile == {"model": "acme/coder-3.5"}
    assert run.key == only_run(save("copy.json", swebench_report())).key


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"total_instances": 4}, "total_instances as 4, but its results come to 5"),
        ({"resolved_instances": 3}, "resolved_instances as 3, but its results come to 2"),
        ({"error_instances": 0}, "error_instances as 0, but its results come to 1"),
    ],
)
def test_counts_that_contradict_the_lists_are_refused(save, fields, cause):
    assert cause in str(refusal(save("report.json", swebench_report(**fields))))


def test_result_lists_need_the_size_of_their_data_set(save):
    path = save("results.json", {"generated": ["a__b-1", "a__b-2"], "resolved": ["a__b-1"]})
    assert "--suite" in str(refusal(path))
    assert only_run(path, suite="swe-bench-verified").measure("resolved_rate") == (1 / 500, 500, 0)


def test_an_instance_report_is_named_by_its_key_or_its_folder(save):
    report = {"patch_exists": True, "resolved": False}
    keyed = only_run(save("report.json", {"a__b-1": report}))
    bare = [only_run(save(f"{name}/report.json", report)) for name in ("a__b-1", "a__b-2")]
    assert keyed.outcomes == bare[0].outcomes
    assert keyed.measure("resolved_rate") == (0, 1, 0)
    assert bare[0].session != bare[1].session


def test_two_unknown_data_sets_are_not_one_eval(save):
    other = {"total_instances": 1, "resolved_ids": ["other__app-1"]}
    assert only_run(save("a.json", swebench_report())).eval != only_run(save("b.json", other)).eval
    assert "--suite" in notices(save("b.json", other))
