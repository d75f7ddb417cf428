import json
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import polars as pl
import pytest

from glassmind_platform.audit import events as ev
from glassmind_platform.custody.rebuilding import rebuild
from glassmind_platform.engine.plan import run_plan
from glassmind_platform.receipts.signing import SigningKey
from glassmind_platform.runs import Run
from glassmind_platform.verify import bundle_proof, measuring
from glassmind_platform.workspace import ledger
from support.cli import glassmind
from support.story import StillLab, event_fields, fingerprint, session, verify

FIXTURE = Path(__file__).parents[1] / "data" / "lake-v1"


@pytest.fixture
def key(monkeypatch):
    text = (FIXTURE / "test-key.txt").read_text()
    monkeypatch.setenv("GLASSMIND_SIGNING_KEY", text)
    return SigningKey.from_text(text).key_id


def test_a_lake_of_version_1_opens_verifies_rebuilds_and_grows(key, tmp_path):
    lab = StillLab(shutil.copytree(FIXTURE, tmp_path / "home"))
    expected, head = json.loads((FIXTURE / "expected.json").read_text()), (FIXTURE / "head.txt").read_text()
    agent = lab.agent()
    assert {claim.id: claim.state for claim in agent.claims} == expected["claims"]
    assert agent.selfmodel_root == expected["selfmodel_root"]
    assert agent.governance_policy_hash == expected["governance_policy_hash"]

    # A later release may have views that this lake lacks, or derive some differently.
    report = verify(lab, key, head=head)
    assert report.failure is None or report.failure.place not in expected["tables"], report.failure
    assert report.failure is None or report.failure.cause == "the table is missing"
    assert (report.receipts, report.events) == (expected["receipts"], expected["events"])
    assert len(report.erased) == 1
    rebuild(lab.workspace())
    assert verify(lab, key, head=head).verified

    lab.wait(days=1)
    lab.run(session("later", [0, 0, 0, 1], day=None, profile="v3"), snapshot=True)
    assert lab.claim().state == "falsified"
    assert expected["selfmodel_root"] in lab.table("selfmodel_records")["parent_selfmodel_root"]
    assert verify(lab, key, head=head).grown_from == expected["events"]
    assert verify(lab, key, head=head).verified


def test_the_upgrade_changes_no_claim_and_tells_only_what_the_old_log_held_untold(key, tmp_path):
    lab = StillLab(shutil.copytree(FIXTURE, tmp_path / "home"))
    expected = json.loads((FIXTURE / "expected.json").read_text())
    run = run_plan(Run(lab.workspace()))
    # The story of this lake has a fall, a refused line and an inconsistent turn, of which nobody was told.
    assert len(run.told.alerts) == 3
    assert not any(isinstance(entry.event, ev.Falsified | ev.MarkedStale) for entry in run.decisions)
    assert run_plan(Run(lab.workspace())).told.alerts == []
    assert {claim.id: claim.state for claim in lab.agent().claims} == expected["claims"]
    assert lab.agent().selfmodel_root == expected["selfmodel_root"]
    assert verify(lab, key).verified


WITH_A_NEW_METRIC = """
from glassmind_platform.turns.episodes import TURN_SHARES
TURN_SHARES["twin"] = TURN_SHARES["forecast_accuracy"]
from glassmind_platform.cli import main
main()
"""


def test_a_release_with_a_new_metric_derives_it_for_old_sessions_and_sees_no_damage(key, tmp_path):
    lab = StillLab(shutil.copytree(FIXTURE, tmp_path / "home"))
    codes = [
        subprocess.run(
            [sys.executable, "-c", WITH_A_NEW_METRIC, *command, "--home", tmp_path / "home"], check=False
        ).returncode
        for command in (["verify", "--key", key], ["run"], ["verify", "--key", key])
    ]
    assert (codes[0], codes[2]) == (4, 0)
    measured = lab.table("measurements").sort("session")
    old, new = (measured.filter(metric=name)["value"].to_list() for name in ("forecast_accuracy", "twin"))
    assert new == old != []


def test_a_bundle_of_version_1_verifies(key):
    ran = glassmind("verify", "--bundle", FIXTURE / "bundle.json", "--key", key, "--json")
    assert (ran.code, ran.json["claim_id"], len(ran.json["erased"])) == (0, "foresight", 1)


def test_the_events_of_version_1_keep_their_fields_and_encode_to_their_own_bytes():
    expected, now = json.loads((FIXTURE / "expected.json").read_text())["event_fields"], event_fields()
    assert {name: now[name].keys() & fields for name, fields in expected.items()} == {
        name: set(fields) for name, fields in expected.items()
    }
    added = [now[name][field] for name, fields in expected.items() for field in now[name].keys() - fields]
    assert all(default is msgspec.UNSET for default in added)
    for text in pl.read_delta(str(FIXTURE / "lake" / "audit_events"))["entry"]:
        assert ev.encode_entry(ev.decode_entry(text)).decode() == text


def test_a_newer_bundle_is_refused_by_name(key, tmp_path):
    (tmp_path / "newer.json").write_text('{"witnesses": [], "format": "glassmind-bundle-v2"}')
    ran = glassmind("verify", "--bundle", tmp_path / "newer.json", "--key", key)
    assert (ran.code, "its format is glassmind-bundle-v2" in ran.err, "Upgrade" in ran.err) == (7, True, True)


def test_a_bundle_that_other_verdict_rules_measure_differently_names_its_own(key, monkeypatch):
    monkeypatch.setattr(bundle_proof, "VERDICT_RULES_VERSION", "verdict-rules-v2")
    arguments = ("verify", "--bundle", FIXTURE / "bundle.json", "--key", key)
    assert glassmind(*arguments).code == 0
    monkeypatch.setattr(measuring, "measured_units", lambda *_: [])
    ran = glassmind(*arguments)
    assert (ran.code, "it was measured under verdict-rules-v1" in ran.err) == (7, True)


COMMANDS = [
    "run",
    "status",
    "why goal",
    "draft --write",
    "governance",
    "query SELECT(1)",
    "selfmodel list",
    "selfmodel snapshot",
    "selfmodel falsify",
    "patch accept glassmind.toml",
    "report",
    "verify",
    "rebuild",
    "bundle goal --out goal.json",
    "keys list",
    "keys public",
    "keys rotate",
    f"erase {'0' * 64}",
]


@pytest.mark.parametrize("was_upgraded", [False, True], ids=["made later", "upgraded later"])
def test_a_newer_lake_is_refused_by_every_command_and_left_unchanged(lab, monkeypatch, was_upgraded):
    class Unheard(ev.Event, frozen=True, tag="of_a_later_release"):
        pass

    class Upgraded(ev.Event, frozen=True, tag="format_upgraded"):
        format_version: int

    if was_upgraded:
        lab.run()
    with monkeypatch.context() as later_release:
        later_release.setattr(ledger, "FORMAT_VERSION", 3)
        lab.workspace().decide([*[Upgraded(3)] * was_upgraded, Unheard()])
    monkeypatch.chdir(lab.home)
    before = fingerprint(lab.home)
    for command in COMMANDS:
        ran = glassmind(*command.split())
        assert (ran.code, "format version 3" in ran.err, "Upgrade" in ran.err) == (1, True, True), command
    assert fingerprint(lab.home) == before
