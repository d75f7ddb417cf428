"""Inputs after bug reports about similar tools. `data/imports/expected.json` says what is right, and why."""

import json
import shutil

import pytest

from glassmind_platform.queries.drafts import draft_claims
from glassmind_platform.receipts.stream import Stream
from support.cli import glassmind
from support.lake import Lab, claim_block

from .kit.changed import CASES, changed_files
from .kit.files import evaluation, otlp, otlp_span
from .kit.runs import imported, only_run

EXPECTED = json.loads((CASES / "expected.json").read_text())
FIRST_IDS = json.loads((CASES / "first-ids.json").read_text())
METRICS = {
    "promptfoo-two-configs": ["pass_rate"],
    "promptfoo-assert-set": ["facts"],
    "gtest-skipped": ["pass_rate"],
    "junit-nested-suites": ["pass_rate"],
    "junit-interrupted-pytest": ["pass_rate"],
    "table-row-named-mean": ["score"],
    "langfuse-scores-csv": ["accuracy", "helpfulness"],
    "langfuse-scores-json": ["accuracy", "helpfulness"],
    "deepeval-run": ["Faithfulness", "Answer Relevancy"],
    "harbor-job": ["reward"],
    "phoenix-experiment": ["correctness"],
}


def files_of(case):
    return sorted((CASES / case).iterdir())


def previewed(*arguments, home=None):
    ran = glassmind("run", "--dry-run", "--json", *arguments, home=home)
    return ran.code, json.loads(ran.out)["files"]


@pytest.mark.parametrize("case", [case for case, expected in EXPECTED.items() if expected["values"]])
def test_each_case_gives_its_right_values(case, lab):
    code, files = previewed(CASES / case, home=lab.home)
    sessions = [session for file in files for session in file["sessions"]]
    found = [session["metrics"][metric] for session in sessions for metric in METRICS[case]]
    assert code == 0
    assert [(each["value"], each["n"]) for each in found] == [
        (pytest.approx(each["value"]), each["n"]) for each in EXPECTED[case]["values"]
    ]
    assert [bool(each["flaw"]) for each in sessions] == [case == "junit-interrupted-pytest"] * len(sessions)


def test_a_prompt_belongs_to_the_agent_and_an_assertion_to_the_eval():
    first, prompt, assertions = map(only_run, files_of("promptfoo-prompt-edited"))
    assert (prompt.profile == first.profile, prompt.eval == first.eval) == (False, True)
    assert (assertions.profile == first.profile, assertions.eval == first.eval) == (True, False)


def test_two_configs_of_one_provider_are_two_agents():
    cold, hot = imported(CASES / "promptfoo-two-configs/results.json")
    assert (cold.agent, hot.agent) == ("openai:chat:demo-small", "openai:chat:demo-small#2")
    assert [run.profile["configs"][0]["temperature"] for run in (cold, hot)] == [0, 1]


def test_a_group_whose_subgroup_gains_a_task_goes_stale(lab):
    before, after = files_of("lm-eval-group-changed")
    lab.configure(claim_block(id="quiz", agent="quiz-small", suite="quiz", metric="acc", at_least=0.75))
    lab.run(before, snapshot=True)
    assert lab.claim("quiz", "quiz-small").state == "live"
    lab.run(after)
    assert lab.claim("quiz", "quiz-small").state == "stale"


def test_two_swe_bench_data_sets_are_two_suites():
    suites = [only_run(path).suite for path in files_of("swebench-two-datasets")]
    assert suites == ["swe-bench-multilingual", "swe-bench-multimodal-dev"]


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("cases"))
    assert not lab.run(*(CASES / case for case in EXPECTED)).refusals
    return lab


def test_a_draft_takes_its_direction_from_the_file(everything):
    (draft,), _ = draft_claims(everything.workspace(), "quiz-small", None, "sycophancy")
    assert ("at_least" in draft.settings, draft.settings["at_most"] > 0.3) == (False, True)


def test_an_unweighted_mean_gets_the_interval_of_its_standard_error(everything):
    rows = everything.table("measurements").filter(suite="quiz", value=0.7)
    # 0.7 ± 1.96 · 0.0575. Wilson's interval leans a little towards one half.
    assert rows.select("low", "high").rows() == [pytest.approx((0.587, 0.813), abs=0.02)]


def test_a_name_in_two_unicode_forms_is_one_agent_of_one_version(everything):
    rows = everything.table("sessions").filter(suite="sums")
    assert (rows.height, rows["agent"].n_unique(), rows["profile_sha256"].n_unique()) == (2, 1, 1)


def test_a_dry_run_shows_what_a_run_measures_and_changes_no_file(everything):
    def state():
        return {path: path.stat().st_mtime_ns for path in everything.home.rglob("*")}

    before = state()
    _, files = previewed(*(CASES / case for case in EXPECTED), home=everything.home)
    sessions = [session for file in files for session in file["sessions"]]
    shown = {
        (
            each["agent"],
            each["session"],
            each["suite"],
            metric,
            figure["value"],
            figure["n"],
            figure["n_missing"],
        )
        for each in sessions
        for metric, figure in each["metrics"].items()
    }
    columns = ["agent", "session", "suite", "metric", "value", "n", "n_missing"]
    assert shown == set(everything.table("measurements").select(columns).rows())
    assert all(each["repeated"] for each in sessions)
    assert state() == before


def test_a_dry_run_needs_no_workspace_and_names_what_it_would_refuse(save, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = [save("good.csv", "id,model,score\na,adder,1\nb,adder,0\n"), save("bad.csv", "id,score\na,x\n")]
    shutil.copy(CASES.parent / "cases/reaches-goal.jsonl", tmp_path)
    ran = glassmind("run", "--dry-run", ".", "--suite", "sums")
    assert ran.code == 6
    assert "adder sums score 0.500 0.095 to 0.905 2" in " ".join(ran.out.split())
    assert "reaches-goal.jsonl: receipts" in ran.out
    assert "bad.csv:2 would be refused: 'x' in the column 'score'" in ran.err
    assert set(tmp_path.iterdir()) == {*files, tmp_path / "reaches-goal.jsonl"}
    assert glassmind("run", "--dry-run", "--snapshot", ".").code == 2


def test_a_dry_run_joins_the_scores_in_one_file_to_the_traces_in_another(save, lab):
    log = {"traceId": f"{1:032x}", "spanId": f"{1:016x}", **evaluation("helpful", value=0.25)}
    logs = save("logs.json", {"resourceLogs": [{"scopeLogs": [{"logRecords": [log]}]}]})
    _, files = previewed(logs, save("traces.json", otlp(otlp_span(1, 1, "chat"))), home=lab.home)
    assert [each["metrics"]["helpful"]["value"] for file in files for each in file["sessions"]] == [0.25]


@pytest.mark.parametrize("written", ["ADDER-1", "\uff41\uff44\uff44\uff45\uff52-\uff11", "adder\u200b-1"])
def test_another_spelling_of_a_known_agent_and_suite_is_the_same_one(save, lab, written):
    lab.configure(claim_block(agent="Adder-1", suite="Sums", metric="score", at_least=0.5))
    _, (file,) = previewed(save("b.csv", f"id,model,suite,score\na,{written},sums,0\n"), home=lab.home)
    assert [(each["agent"], each["suite"]) for each in file["sessions"]] == [("Adder-1", "Sums")]
    assert "name it with --agent" in " ".join(file["notices"])


def test_the_lake_keeps_the_first_spelling_unless_an_agent_is_named(save, lab):
    files = [
        save(f"{run}.csv", f"id,model,run,score\na,acme/{name},{run},1\n")
        for run, name in enumerate(["Bot", "bot"])
    ]
    lab.run(files[0])
    lab.run(files[1])
    assert lab.table("sessions").select("agent", "profile").rows() == [("Bot", '{"model":"acme/Bot"}')] * 2
    assert previewed(files[1], "--agent", "bot", home=lab.home)[1][0]["sessions"][0]["agent"] == "bot"


@pytest.mark.parametrize("name", FIRST_IDS)
def test_a_file_that_the_first_release_took_in_keeps_its_ids(name, tmp_path):
    known = set(map(tuple, FIRST_IDS[name]))
    runs = imported(changed_files(tmp_path)[name], known_sessions=known)
    assert {run.key in known for run in runs} == {True}


def test_a_table_that_grew_since_the_first_release_adds_only_its_new_run(save, tmp_path):
    known = set(map(tuple, FIRST_IDS["runs.json"]))
    rows = json.loads(changed_files(tmp_path)["runs.json"].read_text())
    grown = save("grown.json", json.dumps([*rows, rows[0] | {"run": 3}]))
    assert [run.key in known for run in imported(grown, known_sessions=known)] == [True, True, False]


def test_a_lake_of_the_first_release_counts_no_file_again(lab, tmp_path_factory):
    files = changed_files(tmp_path_factory.mktemp("files"))
    opening = {"profile": {}, "suite": {"name": "earlier"}, "producers": {"outcome": "import:table"}}
    lines = [
        Stream(agent=agent, session=session, source="import:table").append("session_open", opening, at=None)[
            1
        ]
        for agent, session in {tuple(key) for keys in FIRST_IDS.values() for key in keys}
    ]
    (lab.inbox / "earlier.jsonl").write_bytes(b"".join(lines))
    assert lab.run().taken == len(lines)
    again = lab.run(*(files[name] for name in FIRST_IDS))
    assert (again.taken, again.refusals, again.repeated > 0) == (0, [], True)
