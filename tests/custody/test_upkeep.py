"""Upkeep changes no row, and deletes only what is old and unused."""

import os
import sys
import time

import polars as pl

from glassmind_platform.custody.upkeep import is_upkeep_due, keep_up
from glassmind_platform.ingest.files import Source
from glassmind_platform.ingest.intake import ingest
from glassmind_platform.ingest.suites import run_suites
from glassmind_platform.orchestration.chores import upkeep_job
from glassmind_platform.views.catalog import all_tables
from support.cli import glassmind
from support.lake import claim_block
from support.receipts import Script


def age(*paths, days):
    for path in paths:
        os.utime(path, (time.time() - days * 86_400,) * 2)


def rows(lab):
    return {name: sorted(map(repr, lab.table(name).rows())) for name in all_tables()}


def test_tables_are_merged_and_checkpointed_with_every_row_and_proof_intact(lab, monkeypatch):
    lab.configure(claim_block())
    for day in range(3):
        lab.run(Script(f"s{day}", day=day).open().scores([1] * 30).close())
    before = rows(lab)
    monkeypatch.setenv("GLASSMIND_HOME", str(lab.home))
    assert upkeep_job.execute_in_process().success
    assert rows(lab) == before
    assert max(len(lab.workspace().table(spec).parts) for spec in all_tables().values()) == 1
    assert (lab.home / "lake/receipts/_delta_log/_last_checkpoint").exists()
    assert not is_upkeep_due(lab.workspace())
    versions = lab.versions()
    lab.run()
    assert lab.versions() == versions, "the views know that they are up to date"
    assert glassmind("verify", home=lab.home).code == 0


def test_a_file_that_no_commit_names_goes_only_once_it_is_old(lab):
    lab.run(Script().open().scores([1]).close())
    folder = lab.home / "lake" / "receipts"
    [live], old, young = folder.glob("*.parquet"), folder / "part-old.parquet", folder / "part-young.parquet"
    old.write_bytes(b"left by a crash")
    young.write_bytes(b"being written")
    age(live, old, days=8)
    age(young, days=6)
    assert keep_up(lab.workspace()).files_deleted == 1
    assert set(folder.glob("*.parquet")) == {live, young}


def test_a_replaced_file_is_kept_for_longer_than_deltas_own_week_if_asked(lab, monkeypatch):
    lab.configure('[schedule]\nkeep_removed_files = "30d"')
    for day in range(2):
        lab.run(Script(f"s{day}", day=day).open().scores([1]).close())
    replaced, now = list((lab.home / "lake" / "receipts").glob("*.parquet")), time.time_ns()
    age(*replaced, days=40)
    with monkeypatch.context() as ten_days_ago:
        ten_days_ago.setattr(time, "time_ns", lambda: now - 10 * 86_400 * 10**9)
        assert keep_up(lab.workspace()).files_merged
    assert keep_up(lab.workspace()).files_deleted == 0
    assert glassmind("verify", home=lab.home).code == 0
    lab.configure()
    keep_up(lab.workspace())
    assert not any(path.exists() for path in replaced)


def test_an_older_version_can_be_read_for_longer_than_deltas_own_month_if_asked(lab):
    lab.configure('[schedule]\nkeep_removed_files = "60d"')
    receipts = lab.home / "lake" / "receipts"
    for day in range(2):
        ingest(lab.workspace(), Source([Script(f"s{day}").open().scores([1]).close().write(lab.inbox)]))
    keep_up(lab.workspace())
    age(*receipts.glob("_delta_log/*"), days=40)
    keep_up(lab.workspace())
    assert pl.read_delta(str(receipts), version=0).height == 3


def test_old_suite_output_goes_unless_no_run_has_read_it(lab):
    lab.configure(f"[suite.corridor]\ncommand = {[sys.executable, '-c', 'pass']!r}")
    _, recent = run_suites(lab.workspace(), ["corridor"] * 2)
    lab.run()
    [unread] = run_suites(lab.workspace(), ["corridor"])
    folder = lab.workspace().private("suite-runs")
    age(*(path for path in folder.iterdir() if path.stem != recent.run), days=31)
    assert keep_up(lab.workspace()).suite_outputs_deleted == 1
    assert {path.stem for path in folder.iterdir()} == {recent.run, unread.run}
