import json
import shutil

import pytest

from glassmind_platform.ingest.files import files_under

from .kit.changed import CASES
from .kit.runs import imported, only_run, refusal

FAILED = "fix-permissions__4q8BHm7"


@pytest.fixture
def job(tmp_path):
    return shutil.copytree(CASES / "harbor-job", tmp_path / "job") / "result.json"


def edit(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))


def stats(document):
    return next(iter(document["stats"]["evals"].values()))


def test_the_jobs_result_alone_is_the_same_run(job, save):
    whole, alone = only_run(job), only_run(save("copy/job.json", job.read_text()))
    assert (alone.key, alone.outcomes.keys(), alone.measure("reward")) == (
        whole.key,
        whole.outcomes.keys(),
        (0.75, 4, 0),
    )
    assert whole.measure("input_tokens") == (23846 / 4, 4, 0)


def test_what_the_trials_left_behind_is_not_read(job, save):
    save(f"job/{FAILED}/verifier/junit.xml", "<testsuite/>")
    save("job/job.log", "")
    mine = save("job/notes.csv", "id,score\na,1\n")
    assert files_under([job.parent.parent], set()) == [mine, job]


def test_a_trial_gives_way_to_its_job(job, save):
    trial = job.parent / FAILED / "result.json"
    assert imported(trial) == []
    assert "give the job's folder" in str(refusal(trial, is_given=lambda _: False))
    assert only_run(save("alone/result.json", trial.read_text())).measure("reward") == (0, 1, 0)


@pytest.mark.parametrize(
    ("mean", "measured"), [(1, (1, 3, 1)), (0.75, (0.75, 4, 0))], ids=["left out", "scored 0"]
)
def test_a_trial_without_a_reward_counts_as_the_jobs_mean_shows(job, mean, measured):
    edit(job.parent / FAILED / "result.json", lambda trial: trial.update(verifier_result=None))
    edit(job, lambda document: stats(document).update(metrics=[{"mean": mean}], reward_stats={}))
    assert only_run(job).measure("reward") == measured


def test_a_mean_that_the_trials_do_not_bear_out_is_refused(job):
    edit(job, lambda document: stats(document).update(metrics=[{"mean": 0.9}]))
    assert "mean reward as 0.9, but its results come to 0.75" in str(refusal(job))


def test_a_job_that_is_still_running_is_partial(job):
    edit(job, lambda document: document.update(n_total_trials=10, finished_at=None))
    assert (only_run(job).partial, only_run(job).measure("reward")) == (True, (0.75, 4, 6))


def test_one_agent_with_two_settings_is_two_agents(job):
    edit(
        job.parent / FAILED / "result.json",
        lambda trial: trial["config"]["agent"].update(kwargs={"effort": "low"}),
    )
    assert sorted(
        {run.agent: run.measure("reward")[:2] for run in imported(job)}.values(), key=lambda each: each[1]
    ) == [(0, 1), (1, 3)]
