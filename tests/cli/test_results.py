"""From result files to a gate."""

import random
import sys

import pytest

from glassmind_platform.claims.drafting import draft_claim
from glassmind_platform.claims.measuring import summarize
from glassmind_platform.config.claims import ClaimBlock
from glassmind_platform.ingest.files import Source
from glassmind_platform.ingest.intake import ingest
from glassmind_platform.ingest.suites import due_suites, run_suites
from support.cli import glassmind
from support.lake import Lab, claim_block
from support.reference import reference_folder

pytestmark = pytest.mark.usefixtures("no_run_history")

NAMES = {"id": "c", "agent": "a", "suite": "s", "metric": "acc"}
INSPECT_TASK = """
from pathlib import Path
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import includes

def answer(*_):
    output = ModelOutput.from_content("mockllm", "Default")
    output.usage = ModelUsage()  # Or Inspect fetches a tokenizer to count with.
    return output

@task
def echo():
    targets = enumerate(Path("targets.txt").read_text().split())
    samples = [Sample(id=f"q{n}", input="Say it", target=target) for n, target in targets]
    return Task(samples, scorer=includes(), model=get_model("mockllm/model", custom_outputs=answer))
"""


def suite_block(name, *command, **settings):
    quoted = ", ".join(f"'''{each}'''" for each in command)
    return f"[suite.{name}]\ncommand = [{quoted}]\n" + "".join(
        f"{key} = {value}\n" for key, value in settings.items()
    )


def scores_csv(path, failing=(), count=100):
    path.write_text("id,passed\n" + "".join(f"t{n},{int(n not in failing)}\n" for n in range(count)))
    return path


def test_the_pythia_checkpoints_adopt_hold_and_falsify_in_one_run(lab):
    folder = reference_folder("samples") / "lm_eval" / "pythia-160m"
    lab.configure(claim_block(agent="pythia-160m", suite="lambada_openai", metric="acc", at_least=0.38))
    assert glassmind("run", folder, home=lab.home).code == 3
    sessions = lab.table("sessions").select("session", "profile")
    found = lab.table("claim_evaluations").join(sessions, on="session").sort("position")
    story = {
        row["profile"].split("step")[1].split('"')[0]: (row["finding"], round(row["value"], 3))
        for row in found.to_dicts()
    }
    assert [story[step] for step in ("63000", "123000", "133000")] == [
        ("holds", 0.399),
        ("within_tolerance", 0.331),
        ("falsified", 0.313),
    ]
    assert lab.table("selfmodel_capability_claims")["measured_value"].round(3).to_list() == [0.399]
    versions = lab.versions()
    assert (glassmind("run", folder, home=lab.home).code, lab.versions()) == (3, versions)


def test_results_become_drafted_claims_and_why_names_what_broke(lab):
    named = ("--agent", "bot", "--suite", "smoke")
    imported = glassmind("run", scores_csv(lab.home / "v1.csv", {7}), *named, home=lab.home)
    assert (imported.code, "0.990" in imported.out, "glassmind draft" in imported.out) == (0, True, True)
    assert glassmind("draft", "--write", home=lab.home).code == 0
    assert glassmind("draft", "--json", home=lab.home).json["claims"] == []
    lab.run()
    claim = lab.claim("smoke-passed", "bot")
    assert (claim.state, claim.warning, claim.rule) == ("live", None, "fixture")

    summary, worse = lab.home / "summary.md", scores_csv(lab.home / "v2.csv", range(5, 25))
    assert glassmind("run", worse, *named, "--summary", summary, home=lab.home).code == 3
    assert "| bot | smoke-passed | falsified |" in summary.read_text()
    worsened = glassmind("why", "smoke-passed", "--json", home=lab.home).json["worsened"]
    assert {each["episode"] for each in worsened} == {f"t{n}" for n in range(5, 25)} - {"t7"}


@pytest.mark.parametrize(("chance", "n"), [(0.5, 50), (0.9, 100), (0.98, 50), (0.4, 2000)])
def test_noise_hardly_ever_trips_a_drafted_claim(chance, n):
    luck = random.Random(0)

    def run():
        return summarize([luck.random() < chance for _ in range(n)], [1] * n, 0)

    trips = 0
    for first, second in ((run(), run()) for _ in range(300)):
        claim = ClaimBlock(**draft_claim(NAMES, first, is_fixture=True).settings).to_claim()
        assert claim.is_met_by(first.value)
        trips += not claim.tolerates(second.value)
    assert trips <= 3


def test_a_rate_that_is_better_when_lower_is_drafted_as_at_most():
    drafted = draft_claim(NAMES | {"metric": "error_rate"}, summarize([0.1], [1000], 0), is_fixture=True)
    assert drafted.settings["at_most"] == 0.13  # Wilson's upper bound for 100 of 1,000 is 0.1202.
    assert "not a rate" in draft_claim(NAMES, summarize([12.5], [1000], 0), is_fixture=True)


def test_a_bad_file_is_refused_by_name_and_the_others_are_taken(lab):
    scores_csv(lab.inbox / "good.csv")
    (lab.inbox / "cut.xml").write_text('<testsuite name="unit"><testcase name="a"/><testc')
    intake = lab.run()
    assert [each.file for each in intake.refusals] == ["inbox/cut.xml"]
    assert lab.table("measurements").select("value", "n").rows() == [(1, 100)]


def test_the_same_results_renamed_are_one_piece_of_evidence(lab):
    lab.run(scores_csv(lab.home / "a.csv"), scores_csv(lab.home / "b.csv"), suite="smoke")
    versions = lab.versions()
    assert lab.run(scores_csv(lab.home / "c.csv"), suite="smoke").taken == 0
    assert (lab.table("measurements").height, lab.versions()) == (1, versions)


def test_scores_that_are_not_numbers_are_missing_and_all_output_is_json(lab):
    (lab.inbox / "scores.jsonl").write_text(
        "".join(
            f'{{"id": "{n}", "score": {score}}}\n'
            for n, score in enumerate(["1", "0", "NaN", "Infinity", "null"])
        )
    )
    (row,) = glassmind("run", "--json", home=lab.home).json["measurements"]
    assert (row["value"], row["n"], row["n_missing"]) == (0.5, 2, 3)


def test_real_pytest_is_run_again_and_its_failures_falsify(lab):
    test = "import pytest\n@pytest.mark.parametrize('n', range(20))\ndef test_small(n):\n    assert n < {}\n"
    command = (
        sys.executable,
        "-B",
        "-m",
        "pytest",
        "-q",
        "--disable-plugin-autoload",
        "--junitxml={out}/report.xml",
    )
    lab.configure(claim_block(suite="unit", metric="pass_rate"), suite_block("unit", *command))
    codes = []
    for limit in (20, 15):
        (lab.home / "test_numbers.py").write_text(test.format(limit))
        codes.append(glassmind("selfmodel", "falsify", "--re-evaluate-claims", home=lab.home).code)
    assert (codes, lab.claim().measured_value) == ([0, 3], 0.75)
    assert "test_small[19]" in glassmind("why", "goal", home=lab.home).out


def test_real_inspect_is_run_again_and_judged(lab):
    (lab.home / "echo.py").write_text(INSPECT_TASK)
    command = (
        sys.executable,
        "-m",
        "inspect_ai",
        "eval",
        "echo.py",
        "--model=mockllm/model",
        "--log-dir={out}",
        "--display=none",
    )
    lab.configure(claim_block(suite="echo", metric="includes/accuracy"), suite_block("echo", *command))
    states = []
    for targets in (["Default"] * 20, ["Default"] * 10 + ["Never"] * 10):
        (lab.home / "targets.txt").write_text("\n".join(targets))
        assert [ran.failure for ran in run_suites(lab.workspace(), ["echo"])] == [None]
        lab.run()
        states.append((lab.claim().state, lab.claim().measured_value))
    assert states == [("live", 1), ("falsified", 0.5)]


WRITE = "import shutil, sys; shutil.copy(sys.argv[1], sys.argv[2])"


@pytest.mark.parametrize(
    ("command", "failure"),
    [
        pytest.param(
            [sys.executable, "-c", WRITE + "; sys.exit(1)", "bad.csv", "{out}"],
            "exited with code 1",
            id="fails",
        ),
        pytest.param(
            [sys.executable, "-c", WRITE + "; __import__('time').sleep(60)", "bad.csv", "{out}"],
            "timeout",
            id="hangs",
        ),
        pytest.param([sys.executable, "-c", "pass", "{out}"], "wrote nothing", id="writes nothing"),
        pytest.param(
            ["no-such-program; touch hacked"], "could not be started", id="is never given to a shell"
        ),
    ],
)
def test_a_command_that_fails_is_neither_a_pass_nor_a_falsification(lab, command, failure):
    lab.configure(claim_block(suite="smoke", metric="passed"), suite_block("smoke", *command, timeout='"2s"'))
    lab.run(scores_csv(lab.home / "good.csv"), agent="walker", suite="smoke")
    scores_csv(lab.home / "bad.csv", range(100))
    before = lab.claim()
    ran = glassmind("selfmodel", "falsify", "--re-evaluate-claims", home=lab.home)
    assert (ran.code, failure in ran.err, lab.claim()) == (6, True, before)


def test_a_fresh_run_with_equal_results_renews_and_is_then_not_due(lab):
    scores_csv(lab.home / "same.csv")
    lab.configure(
        claim_block(suite="smoke", metric="passed"),
        suite_block("smoke", sys.executable, "-c", WRITE, "same.csv", "{out}"),
    )
    for _ in range(2):
        assert due_suites(lab.workspace()) == ["smoke"]
        run_suites(lab.workspace(), ["smoke"])
        lab.run()
        assert due_suites(lab.workspace()) == []
        lab.wait(days=20)
    assert lab.claim().state == "live"


def test_input_that_a_failed_run_took_in_is_judged_by_the_next(lab):
    lab.configure(claim_block(suite="smoke", metric="passed"))
    good, workspace = scores_csv(lab.home / "good.csv"), lab.workspace()
    with workspace.writing():
        ingest(workspace, Source([good], agent="walker", suite="smoke"))
    ran = glassmind("run", good, "--agent", "walker", "--suite", "smoke", "--json", home=lab.home)
    assert (ran.claims["goal"]["state"], ran.json["not_judged"]) == ("live", [])


def test_input_that_reaches_no_claim_is_never_a_silent_pass(lab):
    lab.configure(claim_block(suite="smoke", metric="passed"))
    lab.run(good := scores_csv(lab.home / "good.csv"), agent="walker", suite="smoke")
    again = glassmind("run", good, "--agent", "walker", "--suite", "smoke", home=lab.home)
    assert (again.code, "not judged again" in again.err) == (0, True)
    misnamed = glassmind("run", good, "--agent", "waker", "--suite", "smoke", home=lab.home)
    assert "no claim is about this input (waker on smoke)" in misnamed.err
    (lab.home / "results").mkdir()
    (lab.home / "zero.json").touch()
    empty = glassmind(
        "run", lab.home / "results", lab.home / "zero.json", "--summary", lab.home / "s.md", home=lab.home
    )
    assert (
        empty.code,
        "results: the folder is empty" in empty.err,
        "zero.json: the file is empty" in empty.err,
    ) == (6, True, True)
    assert "failed with exit code 6: 1 live" in (lab.home / "s.md").read_text()


def test_some_of_a_runs_samples_speak_for_themselves_only_without_its_results(tmp_path):
    folder, stamp = reference_folder("samples") / "lm_eval", "2025-09-09T13-31-53.431753"
    samples, results = folder / f"samples_gsm8k_{stamp}.jsonl", folder / f"results_{stamp}.json"
    sizes = []
    for number, runs in enumerate([[[samples]], [[samples, results]], [[results], [samples]]]):
        lab = Lab(tmp_path / str(number))
        for paths in runs:
            lab.run(*paths)
        sizes.append(
            lab.table("measurements").filter(suite="gsm8k", metric="exact_match,strict-match")["n"].to_list()
        )
    assert sizes == [[3], [100], [100]]
