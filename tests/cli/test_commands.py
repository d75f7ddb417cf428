import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import dagster as dg
import pytest

import glassmind_platform
from glassmind_platform.queries.sql import run_query
from support.cli import glassmind
from support.lake import Lab, claim_block
from support.receipts import Script, digest_of

pytestmark = pytest.mark.usefixtures("no_run_history")

BINDING = "[governance]\nselfmodel_binding = true\n"


def walks(name, day, landings, profile="v1"):
    script = Script(name, day=day).open(profile)
    for number, cell in enumerate(landings, start=1):
        script.turn(f"e{number}", lands_on=cell)
        script.scores([cell])
    return script.close()


@pytest.fixture(scope="module")
def fallen(tmp_path_factory):
    """A claim that was adopted, falsified under a new profile, and left out of a child."""
    lab = Lab(tmp_path_factory.mktemp("fallen")).configure(BINDING, claim_block())
    lab.run(walks("good", 1, [1] * 20), walks("bad", 2, [1] + [0] * 29, "v2"))
    lab.run(snapshot=True)
    return lab


def test_init_writes_a_valid_config_keeps_keys_out_of_git_and_never_overwrites(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    subprocess.run(["git", "init", "-q"], check=True)
    assert glassmind("init", "--json").json["created"]
    assert subprocess.run(["git", "check-ignore", "-q", ".glassmind/keys/signing.pem"]).returncode == 0
    (tmp_path / "deep").mkdir()
    monkeypatch.chdir(tmp_path / "deep")
    assert glassmind("governance").out == digest_of({"policy": {}, "selfmodel_root": "none"}) + "\n"
    (tmp_path / "glassmind.toml").write_text("# mine")
    assert glassmind("init", home=tmp_path).code == 0
    assert (tmp_path / "glassmind.toml").read_text() == "# mine"
    assert not (tmp_path / "lake").exists()


def test_a_run_in_the_background_can_still_be_terminated_after_its_job(lab):
    terminate, interrupt = signal.getsignal(signal.SIGTERM), signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        assert glassmind("run", home=lab.home).code == 0
        assert signal.getsignal(signal.SIGTERM) == terminate != signal.SIG_IGN
    finally:
        signal.signal(signal.SIGINT, interrupt)


@pytest.mark.usefixtures("run_history")
def test_run_goes_from_receipts_to_a_falsified_claim_as_a_dagster_run(lab):
    lab.configure(BINDING, claim_block())
    walks("good", 1, [1] * 20).write(lab.inbox)
    first = glassmind("run", "--json", home=lab.home)
    (agent,) = first.json["agents"]
    assert (first.code, agent["agent"], agent["state"]) == (0, "walker", "live")
    assert agent["governance_policy_hash"] == digest_of(
        {"policy": {}, "selfmodel_root": agent["selfmodel_root"]}
    )
    assert first.claims["goal"].items() >= {"state": "live", "measured_value": 1, "n": 20}.items()
    assert "new lake" in first.err
    assert all(check["passed"] for check in first.json["checks"])

    second = glassmind("run", walks("bad", 2, [0] * 30).write(lab.home), home=lab.home)
    assert (second.code, "live → falsified" in second.out, "new lake" in second.err) == (3, True, False)

    versions = lab.versions()
    assert glassmind("run", home=lab.home).code == 3
    assert lab.versions() == versions
    with dg.DagsterInstance.from_config(str(lab.home / ".glassmind" / "dagster")) as instance:
        assert [run.is_success for run in instance.get_runs()] == [True] * 3


def test_refused_or_thin_input_exits_6_unless_a_claim_has_worse_news(lab):
    lab.configure(claim_block(rule="fixture")).run(walks("good", 1, [1] * 20))
    (lab.inbox / "junk.jsonl").write_text("oops\n")
    refused = glassmind("run", home=lab.home)
    assert (refused.code, "inbox/junk.jsonl:1: not JSON" in refused.err) == (6, True)
    assert glassmind("status", home=lab.home).code == 0
    walks("trial", 2, [0] * 3).write(lab.inbox)
    thin = glassmind("run", "--json", home=lab.home)
    assert (thin.code, thin.claims["goal"]["n"], "too thin" in thin.err) == (6, 20, True)
    lab.configure(claim_block(rule="fixture"), claim_block(id="typo", agent="waker"))
    (lab.inbox / "more.jsonl").write_text("oops\n")
    unsupported = glassmind("run", "--json", home=lab.home)
    assert (unsupported.code, unsupported.claims["typo"]["measured_value"]) == (5, None)


def test_of_several_states_the_worst_gives_the_exit_code(lab):
    blocks = [claim_block(id="typo", suite="maze"), claim_block(id="modest", at_least=0.1), claim_block()]
    lab.configure(*blocks).run(walks("good", 1, [1] * 20))
    codes = [glassmind("status", home=lab.home).code]
    for landings in ([1], [0] * 40):
        lab.run(walks(f"new{len(codes)}", 2, landings, "v2"))
        codes.append(glassmind("status", home=lab.home).code)
    assert codes == [5, 4, 3]


def test_why_shows_the_changed_profile_and_the_first_contradicted_forecast(fallen):
    text = glassmind("why", "goal", home=fallen.home).out
    for part in (
        'policy: "v1" → "v2"',
        "episode e2, turn 0",
        "after.cell == 1",
        "after.cell is 0",
        "30 complete",
    ):
        assert part in text
    assert glassmind("why", "goal", "--json", home=fallen.home).json["world_model"] == {
        "contradicted": 29,
        "supported": 1,
    }


def test_checkpoints_can_be_listed_shown_and_compared(fallen):
    parent, child = glassmind("--json", "--home", fallen.home, "selfmodel", "list").json["checkpoints"]
    assert (parent["state"], child["parent_selfmodel_root"]) == ("falsified", parent["selfmodel_root"])
    shown = glassmind("selfmodel", "show", "--json", home=fallen.home).json
    assert digest_of(shown["body"]) == child["selfmodel_root"]
    roots = parent["selfmodel_root"][:8], child["selfmodel_root"]
    diff = glassmind("selfmodel", "diff", *roots, home=fallen.home).out
    assert all(
        line in diff
        for line in ("- claim goal", "+ known failure mode goal", '~ profile policy: "v1" → "v2"')
    )
    assert "success at least 0.9" in glassmind("selfmodel", "show", roots[0], home=fallen.home).out
    assert roots[0] in glassmind("selfmodel", "list", home=fallen.home).out


def test_a_patch_stales_and_a_snapshot_on_new_evidence_restores(lab):
    lab.configure(claim_block()).run(walks("good", 1, [1] * 20))
    (patch := lab.home / "fix.diff").write_text("+ look before you leap")
    assert glassmind("patch", "accept", patch, "--json", home=lab.home).claims["goal"]["state"] == "stale"
    assert lab.table("selfmodel_records")["state"].item() == "stale"
    walks("patched", 2, [1] * 20).write(lab.inbox)
    assert glassmind("selfmodel", "falsify", home=lab.home).code == 4
    assert glassmind("selfmodel", "snapshot", "--json", home=lab.home).claims["goal"]["state"] == "live"


def test_query_answers_sql_over_the_tables(fallen):
    sql = """SELECT world_model_verdict AS verdict, count(*) AS turns FROM verdicts
             JOIN packets USING (agent, session, episode, turn) GROUP BY 1 ORDER BY 1"""
    rows = glassmind("query", sql, "--json", home=fallen.home).json["rows"]
    assert rows == [{"verdict": "contradicted", "turns": 29}, {"verdict": "supported", "turns": 21}]
    assert "audit_events" in glassmind("query", "SHOW TABLES", home=fallen.home).out


def test_a_query_compares_times_with_a_timestamp_in_utc(fallen):
    since = "CAST('2025-03-03 10:00:00' AS TIMESTAMP)"
    sql = f"SELECT session, started_at FROM sessions WHERE started_at >= {since}"
    ((session, started_at),) = run_query(fallen.workspace(), sql).rows()
    assert (session, started_at.isoformat()) == ("bad", "2025-03-03T10:00:00+00:00")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["why", "gaol"], "Declared claims: goal"),
        (["status", "--agent", "waker"], "The agents here are: walker"),
        (["query", "SELECT nothing FROM nowhere"], "The tables are"),
        (["query", "SELECT date(at) FROM receipts"], "CAST(at AS DATE)"),
        (["query", "DELETE FROM receipts"], "only reads"),
        (["selfmodel", "diff", "zz", "zz"], "selfmodel list"),
        (["patch", "accept", "absent.diff"], "absent.diff"),
        (["run", "absent"], "no such file"),
        (["run", "--profile", "v7"], "KEY=VALUE"),
        (["run", "--snapshop"], "--snapshot"),
        (["fly"], "--help"),
    ],
)
def test_wrong_usage_exits_2_with_a_remedy_and_one_json_document(fallen, arguments, message):
    ran = glassmind(*arguments, "--json", home=fallen.home)
    assert (ran.code, ran.json["exit_code"], message in ran.err) == (2, 2, True), ran.err


def test_a_missing_workspace_or_a_bad_config_exits_2(lab, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "glassmind init" in glassmind("status").err
    monkeypatch.setenv("GLASSMIND_HOME", str(lab.configure(claim_block(at_least=38)).home))
    ran = glassmind("run")
    assert (ran.code, "at_least = 0.38" in ran.err, (lab.home / "lake").exists()) == (2, True, False)


def test_users_text_stays_text_in_the_terminal_and_in_markdown(lab):
    name = "\x1b]0;owned\x07[bold]<img src=x>|@team\n# ![a](http://x)"
    lab.configure(claim_block(id=name, suite=name)).run(Script().open(suite=name).scores([0] * 20).close())
    summary = lab.home / "summary.md"
    text = glassmind("status", "--summary", summary, home=lab.home).out
    assert ("\x1b" in text, "\\x1b]0;owned\\x07[bold]" in text) == (False, True)
    markdown = summary.read_text()
    assert all(raw not in markdown for raw in (" <img", "]<img", "![a]", "@team", ">|", "\n# ", "http://"))


def test_help_and_the_recorder_load_none_of_the_heavy_libraries():
    program = (
        "import json, sys; from glassmind_platform import Recorder;"
        "from glassmind_platform.cli import run_command;"
        "run_command(['--help']); print(json.dumps(list(sys.modules)))"
    )
    printed = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    loaded = set(json.loads(printed.splitlines()[-1]))
    assert not loaded & {"dagster", "great_expectations", "polars", "deltalake", "pyarrow", "pydantic"}


def test_small_sessions_that_add_up_are_no_trouble(lab):
    for day in range(3):
        walks(f"day{day}", day, [1] * 10).write(lab.configure(claim_block()).inbox)
    assert glassmind("run", home=lab.home).code == 0


def test_the_docs_list_exactly_the_names_that_the_package_exports():
    page = (Path(__file__).parents[2] / "docs/reference/commands.md").read_text()
    table = page.split("| From `glassmind_platform` |")[1].split("\n\n")[0]
    assert sorted(re.findall(r"`(\w+)`", table)) == sorted(glassmind_platform.__all__)
    assert all(getattr(glassmind_platform, name) is not None for name in glassmind_platform.__all__)
