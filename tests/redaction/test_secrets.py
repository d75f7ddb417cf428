"""A made-up secret, followed from each way in to each way out."""

import json
import sys
from dataclasses import dataclass

import pytest

from glassmind_platform import GlassmindError, agent_status
from glassmind_platform.redaction.redactor import Redactor
from glassmind_platform.redaction.showing import shown
from support.cli import glassmind
from support.lake import claim_block
from support.receipts import Script, id_of
from support.recording import record_results
from support.secrets import MARK, SHAPED, files_with_a_secret, raw_lab, raw_session
from support.servers import Webhook

RESULTS = "id,success\na,1\nb,1\n"


@pytest.fixture(scope="module")
def fallen(tmp_path_factory):
    """A claim that fell on raw receipts, with what the run told everyone."""
    folder = tmp_path_factory.mktemp("secrets")
    with Webhook() as webhook:
        lab = raw_lab(folder / "home", f'[alerts]\nurls = ["{webhook.start().url}"]')
        lab.run(raw_session(0, 1))
        raw_session(1, 0).write(lab.inbox)
        (lab.inbox / "torn.jsonl").write_text(json.dumps({"kind": 1, "name": "otp", "value": MARK}) + "\n")
        lab.ran = glassmind("run", "--json", "--summary", folder / "summary.md", home=lab.home)
        lab.messages = json.dumps(webhook.messages, ensure_ascii=False)
    return lab


def test_a_run_tells_that_a_secret_changed_and_not_what_it_is(fallen):
    assert fallen.ran.code == 3
    assert 'api_key: \\"[REDACTED]\\" → \\"[REDACTED]\\"' in fallen.messages
    assert 'cache_key: \\"kept-0\\" → \\"kept-1\\"' in fallen.messages
    summary = (fallen.home.parent / "summary.md").read_text()
    assert MARK not in fallen.messages + fallen.ran.out + fallen.ran.err + summary
    assert files_with_a_secret(fallen.home / ".glassmind") == []
    assert MARK not in "".join(fallen.table("audit_events")["entry"])


def test_the_lake_keeps_the_hashed_text_and_a_search_finds_it(fallen):
    assert f"{MARK}-1" in "".join(fallen.table("receipts")["canonical"])
    search = f"SELECT receipt_sha256, canonical FROM receipts WHERE canonical LIKE '%{SHAPED}1%'"
    (found,) = glassmind("query", search, "--json", home=fallen.home).json["rows"]
    assert found["receipt_sha256"] == id_of(raw_session(1, 0).receipts[0])
    profile = json.loads(found["canonical"])["body"]["profile"]
    assert (profile["api_key"], profile["cache_key"], profile["max_tokens"]) == ("[REDACTED]", "kept-1", 4097)
    assert glassmind("verify", home=fallen.home).code == 0


@pytest.mark.parametrize("form", [[], ["--json"]], ids=["terminal", "json"])
@pytest.mark.parametrize(
    "command",
    [
        ["status"],
        ["why", "goal"],
        ["alerts", "list"],
        ["selfmodel", "show"],
        ["query", "SELECT profile ->> 'api_key' AS piece FROM sessions"],
        ["query", "SELECT SUBSTR(profile, 10, 20) FROM sessions"],
    ],
    ids=" ".join,
)
def test_no_command_shows_a_secret_of_a_raw_receipt(fallen, command, form):
    ran = glassmind(*command, *form, home=fallen.home)
    assert ran.code in (0, 3), ran.err
    assert MARK not in ran.out + ran.err


def test_no_table_shows_a_secret_in_a_query(fallen):
    for table in fallen.versions():
        ran = glassmind("query", f"SELECT * FROM {table}", "--json", home=fallen.home)
        assert (table, ran.code, MARK in ran.out) == (table, 0, False)


def test_no_file_of_the_report_shows_a_secret(fallen, tmp_path):
    files = [f"--{option}={tmp_path / option}" for option in ("out", "card", "badge")]
    assert glassmind("report", *files, home=fallen.home).code == 0
    assert "kept-1" in (tmp_path / "out").read_text()
    assert files_with_a_secret(tmp_path) == []


def test_proofs_come_out_whole(fallen):
    def asked(*command):
        return glassmind(*command, home=fallen.home)

    stored = fallen.table("audit_events").sort("position")
    rows = asked("query", "SELECT signed_head FROM audit_events ORDER BY position", "--json").json["rows"]
    assert [row["signed_head"] for row in rows] == stored["signed_head"].to_list()
    assert asked("verify", "--json").json["signed_head"] == stored["signed_head"][-1]
    assert asked("governance").out.strip() == fallen.table("governance")["governance_policy_hash"][0]
    assert "REDACTED" not in asked("keys", "public", "--json").out + asked("selfmodel", "show", "--json").out


def test_data_inside_a_record_is_redacted_and_the_records_own_words_are_not():
    @dataclass(frozen=True)
    class Version:
        profile: object
        reason: str = "claim keeps-secret: the value is 0.9"

    assert shown((Version({"a": [{"otp": 1234}]}),)) == (Version({"a": [{"otp": "[REDACTED]"}]}),)


def test_a_secret_that_names_an_agent_is_in_no_status_and_no_error(lab):
    lab.configure(claim_block()).run(Script(agent=SHAPED).open().scores([1]).close())
    assert MARK not in repr(agent_status(SHAPED, home=lab.home)) + glassmind("status", home=lab.home).out
    with pytest.raises(GlassmindError, match="REDACTED") as raised:
        agent_status("nobody", home=lab.home)
    assert MARK not in str(raised.value)


def test_a_bundle_is_refused_until_the_receipts_that_it_names_are_erased(tmp_path):
    lab, out = raw_lab(tmp_path / "home"), tmp_path / "bundle.json"
    script = raw_session(0, 1)
    lab.run(script)
    refused = glassmind("bundle", "goal", "--out", out, home=lab.home)
    assert (refused.code, out.exists(), MARK in refused.err) == (1, False, False)
    _, *remedy = refused.err.splitlines()[-1].split()
    assert remedy[:2] == ["erase", id_of(script.receipts[0])]
    assert id_of(script.receipts[-2]) not in remedy, "the outcome holds only scores"
    assert glassmind(*remedy, "--reason", f"it held {SHAPED}", home=lab.home).code == 0
    assert glassmind("bundle", "goal", "--out", out, home=lab.home).code == 0
    assert MARK not in out.read_text()
    key = glassmind("keys", "public", home=lab.home).out.strip()
    assert glassmind("verify", "--bundle", out, "--key", key).code == 0


def test_a_bundle_does_not_offer_erasure_for_a_secret_in_a_name(lab, tmp_path):
    script = Script().open()
    script.add("outcome", {"scores": {"success": 1}}, SHAPED)
    lab.configure(claim_block(rule="fixture", min_n=1)).run(script.close())
    refused = glassmind("bundle", "goal", "--out", tmp_path / "bundle.json", home=lab.home)
    assert (refused.code, "Erasing keeps names" in refused.err) == (1, True)


def test_what_is_typed_or_configured_is_stored_nowhere(lab, tmp_path):
    harness = tmp_path / "harness.py"
    harness.write_text(f"import sys\nprint('using {SHAPED}')\nopen(sys.argv[1], 'w').write({RESULTS!r})")
    lab.configure(
        f'[governance]\npolicy = {{ api_key = "{MARK}" }}',
        f"[suite.corridor]\ncommand = {json.dumps([sys.executable, str(harness), '{out}/r.csv'])}",
        f'profile = {{ password = "{MARK}" }}',
        claim_block(rule="fixture", min_n=1, text=f"Works with {SHAPED}"),
    )
    results = tmp_path / f"{SHAPED}.csv"
    results.write_text(RESULTS)
    options = ["--profile", f"api_key={MARK}", "--profile", f"db=Uid=a;Pwd={MARK}", "--suite", SHAPED]
    ran = [
        glassmind("run", results, *options, home=lab.home),
        glassmind("selfmodel", "falsify", "--re-evaluate-claims", home=lab.home),
        glassmind("run", tmp_path / f"{SHAPED}.missing", "--json", home=lab.home),
    ]
    assert lab.table("sessions").height == 2
    assert MARK not in "".join(each.out + each.err for each in ran)
    assert MARK not in "".join(str(lab.table(name).to_dicts()) for name in lab.versions())
    assert files_with_a_secret(lab.home) == ["glassmind.toml"]
    before = glassmind("governance", home=lab.home).out
    config = lab.home / "glassmind.toml"
    config.write_text(config.read_text().replace(f'api_key = "{MARK}', f'api_key = "{MARK}2'))
    assert glassmind("governance", home=lab.home).out != before


def test_a_step_that_fails_leaves_no_secret_in_dagsters_history(lab, monkeypatch):
    def fail(*_):
        raise GlassmindError(f"https://x.test/?key={SHAPED} cannot be reached.")

    monkeypatch.setattr("glassmind_platform.engine.plan.ingest", fail)
    ran = glassmind("run", home=lab.home)
    assert (ran.code, MARK in ran.err, files_with_a_secret(lab.home)) == (1, False, [])


def test_the_recorder_writes_none_of_these(lab):
    values = [
        f"https://x.test/search?key={MARK}0000&q=1",
        f"Server=db;Uid=ann;Pwd={MARK};Database=shop",
        [{"name": "X-Api-Key", "value": MARK}],
        f"use {SHAPED} or lsv2_pt_{MARK}{'0' * 28}_0000000000",
        {"card_number": MARK, "cvv": MARK, "otp": MARK},
    ]
    ordinary = {"input_tokens": 12, "key": "e4", "cache_key": "0a1b" * 8, "sort_key": "created_at"}
    record_results(lab.inbox, *values, ordinary)
    assert files_with_a_secret(lab.inbox) == []
    lab.run()
    last = "SELECT canonical FROM receipts WHERE kind = 'afterstate' AND turn = 5"
    (row,) = glassmind("query", last, "--json", home=lab.home).json["rows"]
    assert json.loads(row["canonical"])["body"]["sealed_afterstate"] == ordinary


def test_a_file_that_was_taken_in_under_the_first_rules_counts_once(lab, tmp_path, monkeypatch):
    results = tmp_path / "results.csv"
    results.write_text(RESULTS)
    with monkeypatch.context() as first_release:
        first_release.setattr(
            "glassmind_platform.workspace.Redactor", lambda *own: Redactor(*own).as_first_released
        )
        lab.run(results, profile={"search": SHAPED})
    assert SHAPED in lab.table("sessions")["profile"].item()
    copy = results.rename(tmp_path / "copy.csv")
    glassmind("run", copy, "--profile", f"search={SHAPED}", home=lab.home)
    assert lab.table("sessions").height == 1
