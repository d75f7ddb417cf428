"""Upkeep changes no row, and deletes only what is old and unused."""

import os
import sqlite3
import sys
import time

import dagster as dg
import polars as pl
import pytest

from glassmind_platform.custody import run_history
from glassmind_platform.custody.upkeep import is_upkeep_due, keep_up
from glassmind_platform.ingest.files import Source
from glassmind_platform.ingest.intake import ingest
from glassmind_platform.ingest.suites import run_suites
from glassmind_platform.lake.schema import RECEIPTS
from glassmind_platform.lake.store import Store
from glassmind_platform.lake.table import Table
from glassmind_platform.orchestration.chores import upkeep_job
from glassmind_platform.orchestration.instance import open_instance
from glassmind_platform.orchestration.jobs import JOB_NAME
from glassmind_platform.views.catalog import all_tables
from glassmind_platform.views.decisions import QUARANTINE
from support.cli import glassmind
from support.crashes import Crash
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
    age(live, *folder.glob("_delta_log/*"), days=3)
    age(old, days=2)
    age(young, days=0.5)
    assert keep_up(lab.workspace()).files_deleted == 1
    assert set(folder.glob("*.parquet")) == {live, young}


def test_a_replaced_file_is_kept_for_longer_than_deltas_own_week_if_asked(lab):
    lab.configure('[schedule]\nkeep_removed_files = "30d"')
    for day in range(2):
        lab.run(Script(f"s{day}", day=day).open().scores([1]).close())
    replaced = list((lab.home / "lake" / "receipts").glob("*.parquet"))
    age(*replaced, days=40)
    assert keep_up(lab.workspace()).files_merged
    lab.wait(days=10)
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


def test_suite_commands_keep_their_newest_outputs_unless_a_time_is_asked_for(lab, monkeypatch):
    command = f"[suite.corridor]\ncommand = {[sys.executable, '-c', 'exit(3)']!r}"
    monkeypatch.setattr("glassmind_platform.config.operations._MOST_KEPT", 2)
    folder = lab.configure(command, '[schedule]\nkeep_suite_output = "30d"').workspace().private("suite-runs")
    ran = run_suites(lab.workspace(), ["corridor"] * 3)
    assert len(list(folder.glob("*.log"))) == 3
    ran += run_suites(lab.configure(command).workspace(), ["corridor"])
    assert {path.stem for path in folder.iterdir()} == {each.run for each in ran[-2:]}


def take_in(lab, number):
    path = Script(f"s{number}").open().scores([1]).close().write(lab.home / "elsewhere")
    ingest(lab.workspace(), Source([path]))


def test_hourly_writers_keep_a_table_to_a_few_files_by_themselves(lab):
    row, folder, counts = pl.DataFrame([{}], dict(QUARANTINE.table.columns)), lab.home / "lake/quarantine", []
    for _ in range(75):
        workspace = lab.workspace()
        with workspace.writing():
            table = workspace.table(QUARANTINE.table)
            table.append(table.write(row))
        lab.wait(hours=1)
        counts.append(sum(path.is_file() for path in folder.rglob("*")))
    # At most 32 small files and 10 that came since they were merged, and 20 commits after a checkpoint.
    assert max(counts) <= 32 + 10 + 20 + 2
    assert lab.table("quarantine").height == 75


def test_whoever_opened_a_table_lately_can_read_on(lab):
    folder = lab.home / "lake/receipts"
    for number in range(3):
        take_in(lab, number)
    keep_up(lab.workspace())
    take_in(lab, 3)
    age(*folder.glob("*.parquet"), days=2)
    age(*folder.glob("_delta_log/*"), days=1)
    reader = Table(lab.workspace().store, RECEIPTS)
    take_in(lab, 4)
    assert keep_up(lab.workspace()).files_deleted >= 3
    assert (reader.read().height, reader.mark("last_batch")) == (12, 4)
    done = glassmind("upkeep", "--now", "--json", home=lab.home)
    assert (done.code, len(list(folder.glob("*.parquet"))), lab.table("receipts").height) == (0, 1, 15)


def test_upkeep_that_is_killed_after_any_deletion_leaves_the_tables_whole(lab, monkeypatch):
    for number in range(3):
        take_in(lab, number)
    before, delete, deaths = lab.table("receipts").sort("receipt_sha256"), Store.delete, 0

    def delete_and_die(store, *parts):
        delete(store, *parts)
        raise Crash

    monkeypatch.setattr(Store, "delete", delete_and_die)
    while is_upkeep_due(lab.workspace()):
        with pytest.raises(Crash):
            keep_up(lab.workspace(), at_once=True)
        deaths += 1
        lab.wait(hours=1)
        assert lab.table("receipts").sort("receipt_sha256").equals(before)
        assert lab.workspace().state.last_batch == 3
    assert deaths >= 12  # Three files and three commits, of each of two tables.


def test_runs_delete_their_old_history_with_its_files_and_checks(lab, monkeypatch):
    monkeypatch.setattr("glassmind_platform.config.operations._MOST_KEPT", 1)
    monkeypatch.setattr(run_history, "_TRIMMED_AT_A_TIME", 2)
    folder = lab.home / ".glassmind/dagster/history/runs"

    @dg.asset(check_specs=[dg.AssetCheckSpec("holds", asset="earlier")])
    def earlier():
        return dg.MaterializeResult(check_results=[dg.AssetCheckResult(passed=True)])

    job = dg.Definitions([earlier], jobs=[dg.define_asset_job(JOB_NAME)]).resolve_job_def(JOB_NAME)
    with open_instance(lab.workspace()) as instance:
        for _ in range(2):
            job.execute_in_process(instance=instance)
    assert "warning" not in glassmind("run", home=lab.home).err
    with open_instance(lab.workspace()) as instance:
        [kept] = instance.get_run_ids()
    assert {path.name.partition(".")[0] for path in folder.glob("*-*")} == {kept}
    index = sqlite3.connect(folder / "index.db")
    assert index.execute("SELECT DISTINCT run_id FROM asset_check_executions").fetchall() == [(kept,)]
    index.close()
