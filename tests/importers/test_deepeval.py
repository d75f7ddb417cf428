import json

import pytest

from .kit.changed import CASES
from .kit.runs import only_run, refusal


@pytest.fixture
def run():
    return json.loads(next(CASES.glob("deepeval-run/*")).read_text())


def test_the_hidden_copy_of_the_latest_run_is_the_same_run(save, run):
    saved = only_run(save("run.json", run))
    assert only_run(save(".latest_test_run.json", {"testRunData": run})) == saved
    assert (saved.agent, saved.measure("pass_rate")) == ("helpdesk-small", (0.4, 5, 0))


def test_a_case_keeps_its_name_when_it_moves(save, run):
    before = only_run(save("run.json", run))
    for number, case in enumerate(reversed(run["testCases"])):
        case["name"] = f"test_case_{number}"
    assert only_run(save("run.json", run)).outcomes == before.outcomes


@pytest.mark.parametrize(("field", "value"), [("threshold", 0.6), ("evaluationModel", "judge-large")])
def test_the_judge_belongs_to_the_eval(save, run, field, value):
    before = only_run(save("run.json", run))
    run["testCases"][0]["metricsData"][0][field] = value
    after = only_run(save("run.json", run))
    assert (before.profile == after.profile, before.eval == after.eval) == (True, False)


def test_the_verdicts_show_which_way_is_better(save):
    toxicity = {"name": "Toxicity", "threshold": 0.5, "score": 0.9, "success": False}
    run = only_run(
        save("run.json", {"conversationalTestCases": [{"success": False, "metricsData": [toxicity]}]})
    )
    assert run.opening["conditions"]["higher_is_better"] == {"Toxicity": False}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"testPassed": 4}, "testPassed as 4, but its results come to 2"),
        (
            {"metricsScores": [{"metric": "Faithfulness", "scores": [1]}]},
            "as 1, but its results come to 0.75",
        ),
    ],
)
def test_totals_that_the_cases_do_not_bear_out_are_refused(save, run, fields, cause):
    assert cause in str(refusal(save("run.json", run | fields)))
