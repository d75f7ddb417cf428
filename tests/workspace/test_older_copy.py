"""Putting back an older copy of the lake erases no fall."""

import shutil

import pytest

from glassmind_platform.engine.plan import run_plan
from support.cli import glassmind
from support.lake import claim_block
from support.receipts import Script
from support.story import verify


def result(day, share=1.0, suite="corridor"):
    hits = round(share * 40)
    return Script(f"{suite}{day}", day=day).open("v1", suite).scores([1] * hits + [0] * (40 - hits)).close()


@pytest.fixture
def restored(lab, tmp_path_factory):
    lake, backup = lab.home / "lake", tmp_path_factory.mktemp("backup") / "lake"
    lab.configure(claim_block(rule="fixture"), claim_block(id="other", suite="hall", rule="fixture"))
    lab.run(result(1), result(1, suite="hall"))
    shutil.copytree(lake, backup)
    lab.run(result(2, 0.5))
    lab.fallen_hash = glassmind("governance", home=lab.home).out
    shutil.rmtree(lake)
    shutil.copytree(backup, lake)
    return lab


def test_commands_say_so_and_the_fallen_claim_is_not_live(restored):
    status = glassmind("status", "--json", home=restored.home)
    assert status.code == 4
    assert "older copy" in status.err
    assert "walker/goal was falsified" in " ".join(status.err.split())
    assert (restored.claim().cause, restored.claim("other").state) == ("rollback", "live")
    assert "older copy" in verify(restored).failure.cause


def test_the_hash_and_a_bundle_never_go_back_to_before_the_fall(restored, tmp_path):
    shutil.rmtree(restored.inbox)
    restored.inbox.mkdir()
    bundle = ("bundle", "goal", "--out", tmp_path / "bundle.json")
    assert glassmind("governance", home=restored.home).out == restored.fallen_hash
    assert (glassmind(*bundle, home=restored.home).code, bundle[-1].exists()) == (1, False)
    restored.run()
    assert glassmind("governance", home=restored.home).out == restored.fallen_hash
    assert restored.table("governance")["governance_policy_hash"].item() == restored.fallen_hash.strip()
    assert "stale" in glassmind(*bundle, home=restored.home).out


def test_a_lake_that_is_gone_is_told_of_with_its_falls_until_a_run_has_started_afresh(restored):
    shutil.rmtree(restored.home / "lake")
    told = [glassmind(command, home=restored.home).err for command in ("status", "run", "status")]
    assert [
        " ".join(each.split()).count("walker/goal was falsified. Put that lake back") for each in told
    ] == [1, 1, 0]


def test_evidence_that_is_still_in_the_inbox_fells_the_claim_again(restored):
    told = run_plan(restored.prepare(), checked=False).told
    assert restored.claim().state == "falsified"
    assert "The lake was replaced by an older copy" in [each.headline for each in told.alerts]
    assert len(restored.events("history_lost")) == 1


def test_only_new_evidence_and_a_snapshot_bring_the_claim_back(restored):
    shutil.rmtree(restored.inbox)
    restored.inbox.mkdir()
    restored.run(snapshot=True)
    assert restored.claim().state == "stale"
    report = verify(restored)
    assert (report.verified, sum("older copy" in note for note in report.notes)) == (True, 1)
    restored.run(result(3), snapshot=True)
    assert restored.claim().state == "live"
    assert len(restored.events("history_lost")) == 1
    assert "older copy" not in glassmind("status", home=restored.home).err
