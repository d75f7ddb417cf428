"""`glassmind accept`, and the lock that it writes."""

import difflib
import json
import shutil
from pathlib import Path

import pytest

from support.builds import accept, changed, check, claim, configure, report, samples, verdict, without
from support.cli import glassmind

LOCK = Path("glassmind.lock")
BASE = samples(100, failing=range(90, 100))
KEY = "sk-proj-" + "a1B2c3D4" * 6


def locked(suite=0):
    return json.loads(LOCK.read_text())["suites"][suite]


def test_the_lock_holds_ids_tags_and_scores_and_no_text():
    rows = {
        name: row | {"prompt": "Add these", "modelAnswer": "Four", "note": f"remark {name}", "env": KEY}
        for name, row in BASE.items()
    }
    accept(rows, reason=f"the key {KEY} works")
    assert locked()["samples"]["q93"]["scores"] == {"correct": 0}
    assert locked()["samples"]["q93"]["tags"]["category"] == "c3"
    assert not [text for text in ("Add these", "Four", "remark", KEY) if text in LOCK.read_text()]


def test_a_promptfoo_test_is_not_stored_under_its_variables():
    def results(failing):
        rows = [
            {"success": n not in failing, "prompt": {"raw": "Ask {{q}}"}, "vars": {"q": f"riddle {n}"}}
            for n in range(30)
        ]
        Path("out.json").write_text(json.dumps({"results": rows}))
        return "out.json"

    accept(results([]))
    assert "riddle" not in LOCK.read_text()
    assert "Ask" not in LOCK.read_text()
    ran = check(results(range(9)))
    assert ran.code == 3
    assert {each["id"] for each in ran.json["comparisons"][0]["broke"]} == {f"q=riddle {n}" for n in range(9)}


def test_one_changed_sample_changes_few_lines_and_none_changes_none():
    accept(BASE)
    first = LOCK.read_text()
    accept(dict(reversed(BASE.items())))
    assert LOCK.read_text() == first
    accept(changed(BASE, [95], correct=1), reason="a fix")
    added = [
        line for line in difflib.ndiff(first.splitlines(), LOCK.read_text().splitlines()) if line[0] == "+"
    ]
    assert [line.split('"')[1] for line in added] == ["reason", "correct", "q95"]


def test_several_runs_show_which_samples_are_flaky():
    ran = accept(BASE, changed(BASE, [3], correct=0), changed(BASE, [3, 95], correct=1), json=True)
    assert [ran.json["accepted"][0][key] for key in ("runs", "samples", "flaky")] == [3, 100, ["q3", "q95"]]
    assert locked()["samples"]["q3"]["scores"] == {"correct": [0, 1, 1]}


def test_a_copy_is_no_further_run():
    accept(BASE, BASE)
    assert locked()["runs"] == 1


def test_it_says_what_it_gives_up():
    configure(claim())
    accept(BASE)
    configure()
    gives_up = accept(changed(without(BASE, [50]), [1, 2], correct=0), json=True).json["gives_up"]
    assert len(gives_up) == 3
    for line, said in zip(
        gives_up, ("2 worse and 0 better: q1, q2", "q50", "claim good was removed"), strict=True
    ):
        assert said in line


def test_a_slow_slide_shows_although_easy_samples_hide_it():
    accept(samples(100), reason="the peak")
    for failing in (2, 4, 6):
        assert check(samples(100, range(failing))).code == 0
        accept(samples(100, range(failing)), reason="only noise")
    level = locked()["metrics"]["correct"]
    assert (level["value"], level["best"], level["best_reason"]) == (0.94, 1, "the peak")
    accept(diluted := samples(1000, range(6)))
    assert "the best level accepted was 1.000, and earlier baselines gave up 6 points" in check(diluted).out


def test_other_suites_stay_until_they_are_pruned():
    accept(BASE)
    assert "scores stays in the lock" in accept(report()).out
    assert verdict(check(report())) == (5, ["no_results"])
    assert "Gives up: the whole of scores" in accept(report(), prune=True).out
    assert check(report()).code == 0


def test_it_warns_of_a_claim_that_the_new_baseline_breaks():
    configure(claim(0.99))
    assert "claim good will fail `glassmind check`" in accept(BASE).out


@pytest.mark.parametrize(
    ("name", "content", "code"),
    [
        ("empty.csv", "", 6),
        ("cut.xml", "<testsuite><testcase", 6),
        ("crashed.csv", "id,correct,error\nq1,,boom", 6),
        ("broken.xml", '<testsuite><error/><testcase name="a"/></testsuite>', 6),
    ],
)
def test_unsound_input_leaves_the_lock_as_it_was(name, content, code):
    accept(report())
    before = LOCK.read_bytes()
    Path(name).write_text(content)
    assert "Nothing was accepted" in accept(report(failure=[1]), name, code=code).err
    assert LOCK.read_bytes() == before


def test_a_reason_is_required():
    accept(BASE, reason=" ", code=2)
    assert (glassmind("accept", report()).code, LOCK.exists()) == (2, False)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"format_version": 1', '"format_version": 2', "Upgrade Glass Mind"),
        ('    "q1"', '<<<<<<< HEAD\n    "q1"', "merge conflict"),
        ('"correct": 0}', '"correct": "no"}', "is damaged"),
        ('"samples"', '"sample"', "is damaged"),
        ("\n ]\n}", "", "is damaged"),
    ],
)
def test_a_lock_that_cannot_be_trusted_is_refused(old, new, said):
    accept(BASE)
    LOCK.write_text(LOCK.read_text().replace(old, new))
    ran = check(BASE)
    assert (ran.code, said in ran.err) == (2, True)


def test_a_lock_of_format_version_1_still_gates():
    shutil.copy(Path(__file__).parents[1] / "data/glassmind-v1.lock", LOCK)
    configure(claim())
    assert verdict(check(samples(30), report(3))) == (0, [])
    assert verdict(check(samples(30, range(10)), report(3, failure=[0]))) == (
        3,
        ["claim", "regression", "tests"],
    )
