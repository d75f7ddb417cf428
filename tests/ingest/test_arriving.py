"""Result files that are half written, that grow, and that come again."""

import os
import shutil
import subprocess
import time

import pytest

from glassmind_platform.engine.pending import waiting_input
from glassmind_platform.ingest import arriving
from support.cli import glassmind
from support.lake import claim_block

pytestmark = pytest.mark.usefixtures("no_run_history")

CLAIM = claim_block(agent="default", suite="scores", metric="passed", at_least=0.8, horizon="36h")
HEADER = "id,passed\n"


def rows(first, last, passed=1):
    return "".join(f"t{number},{passed}\n" for number in range(first, last))


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def episodes(lab):
    return sorted(lab.table("episodes")["episode"])


def names(count):
    return sorted(f"t{number}" for number in range(count))


@pytest.fixture(autouse=True)
def _without_pauses(monkeypatch):
    monkeypatch.setattr(arriving, "QUIET_SECONDS", 0)
    monkeypatch.setattr(arriving, "_LOOK_EVERY", 1e-9)


@pytest.mark.parametrize("cut", [0, 2, 4], ids=["at a line end", "in a cell", "in a name"])
def test_a_table_that_is_being_copied_waits_and_then_counts_whole(lab, cut):
    lab.configure(CLAIM)
    half, rest = HEADER + rows(0, 100), rows(100, 200, passed=0)
    with (lab.inbox / "results.csv").open("w") as copy:
        copy.write(half[: len(half) - cut])
        copy.flush()
        intake = lab.run()
        assert (intake.taken, intake.refusals, intake.waiting) == (0, [], ["inbox/results.csv"])
        copy.write(half[len(half) - cut :] + rest)
    lab.run()
    assert (episodes(lab), lab.events("claim_added")) == (names(200), [])
    assert lab.table("measurements").select("value", "n").rows() == [(0.5, 200)]


def test_a_whole_table_needs_no_last_line_end(lab):
    (lab.inbox / "results.csv").write_text(HEADER + rows(0, 10) + "t10,0")
    assert (lab.run().waiting, episodes(lab)) == ([], names(11))


def test_a_table_that_stops_in_a_row_waits_for_a_minute(lab):
    (lab.inbox / "results.csv").write_text("id,passed,note\n" + rows(0, 10, "1,") + "t10,0")
    assert lab.run().waiting == ["inbox/results.csv"]
    lab.wait(minutes=1)
    assert [each.line for each in lab.run().refusals] == [12]


def test_a_file_that_changes_while_it_is_watched_waits(lab, monkeypatch):
    path = lab.inbox / "results.csv"
    path.write_text(HEADER + rows(0, 10))
    monkeypatch.setattr(arriving, "wait_for_quiet", lambda _: append(path, rows(10, 20)))
    assert lab.run().waiting == ["inbox/results.csv"]


def test_a_named_file_is_watched_only_if_it_is_open_and_refused_only_if_it_changes(
    lab, tmp_path, monkeypatch
):
    closed, growing, idle = (tmp_path / f"{name}.csv" for name in ("closed", "growing", "idle"))
    watched = []

    def watch(status):
        watched.append(status.st_size)
        append(growing, rows(10, 20))

    monkeypatch.setattr(arriving, "wait_for_quiet", watch)
    for count, path in enumerate((closed, growing, idle), 1):
        path.write_text(HEADER + rows(0, count))
    with growing.open("a"), idle.open("a"):
        intake = lab.run(closed, growing, idle)
    assert watched == [len(HEADER + rows(0, count)) for count in (2, 3)]
    assert [(each.file, "still being written" in each.reason) for each in intake.refusals] == [
        (str(growing), True)
    ]
    assert len(intake.sessions) == 2


def test_a_table_that_grows_unseen_counts_each_row_once_and_is_judged_as_one_run(lab):
    path = lab.configure(CLAIM).inbox / "results.csv"
    path.write_text(HEADER + rows(0, 100))
    lab.run()
    append(path, rows(100, 150) + "t150,1,2\n")
    assert lab.run().refused_files == 1
    path.write_text(HEADER + rows(0, 150))
    lab.run()
    append(path, rows(150, 300, passed=0))
    lab.run()
    shutil.copy(path, lab.inbox / "copy.csv")
    lab.run()
    assert episodes(lab) == names(300)
    assert lab.table("claim_evaluations").sort("position").select("value", "n").row(-1) == (0.5, 300)
    assert lab.claim(agent="default").state == "falsified"


@pytest.mark.parametrize("more", [0, 5])
def test_a_named_file_that_another_program_is_writing_is_refused(lab, tmp_path, more):
    (lab.configure(CLAIM).inbox / "earlier.csv").write_text(HEADER + rows(0, 49) + rows(49, 50, passed=0))
    lab.run()
    path = tmp_path / "results.csv"
    path.write_text(HEADER + rows(0, 50))
    with path.open("a") as file:
        copier = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=file)
    with copier:
        refused = glassmind("run", path, home=lab.home)
        assert (refused.code, "still being written" in " ".join(refused.err.split())) == (6, True)
        copier.communicate(rows(50, 50 + more, passed=0).encode())
    assert [glassmind("run", path, home=lab.home).code for _ in range(2)] == [0, 0]
    measured = lab.table("measurements").select("value", "n").rows()
    assert set(measured) == {(49 / 50, 50), (50 / (50 + more), 50 + more)}


def test_a_run_whose_first_part_looked_like_a_copy_is_judged_whole(lab):
    lab.configure(CLAIM)
    for night, passed in enumerate((1, 0)):
        path = lab.inbox / f"night{night}.csv"
        path.write_text(HEADER + rows(0, 32))
        lab.run()
        append(path, rows(32, 50, passed))
        lab.run()
    assert lab.table("claim_evaluations").sort("position").select("value", "n").row(-1) == (32 / 50, 50)
    assert (len(episodes(lab)), lab.claim(agent="default").state) == (100, "falsified")


def test_a_run_that_another_overtook_while_it_was_copied_is_judged_whole(lab):
    path = lab.configure(CLAIM).inbox / "a.csv"
    path.write_text(HEADER + rows(0, 32))
    (lab.inbox / "b.csv").write_text(HEADER + rows(0, 50))
    lab.run()
    append(path, rows(32, 50, passed=0))
    lab.run()
    assert lab.table("claim_evaluations").sort("position").select("value", "n").row(-1) == (32 / 50, 50)
    assert lab.claim(agent="default").state == "falsified"


def test_a_new_row_in_an_old_table_does_not_bring_its_old_rows_back(lab):
    path = lab.configure(CLAIM).inbox / "a.csv"
    path.write_text(HEADER + rows(0, 50))
    lab.run()
    (lab.inbox / "b.csv").write_text(HEADER + rows(0, 50, passed=0))
    lab.run()
    append(path, rows(50, 51))
    lab.run(snapshot=True)
    assert (len(episodes(lab)), lab.claim(agent="default").state) == (101, "falsified")


def test_a_table_that_is_renamed_and_read_and_then_grows_counts_each_row_once(lab):
    path = lab.configure(CLAIM).inbox / "a.csv"
    path.write_text(HEADER + rows(0, 50))
    lab.run()
    path = path.rename(lab.inbox / "b.csv")
    lab.run()
    append(path, rows(50, 60))
    lab.run()
    assert episodes(lab) == names(60)


def test_a_shard_that_grows_beside_another_counts_each_row_once(lab):
    path = lab.configure(CLAIM).inbox / "a.csv"
    path.write_text(HEADER + rows(0, 30))
    (lab.inbox / "b.csv").write_text(HEADER + rows(50, 100))
    lab.run()
    append(path, rows(30, 50))
    lab.run()
    assert episodes(lab) == names(100)


@pytest.mark.parametrize("column", ["run", "version"])
def test_runs_whose_rows_take_turns_in_a_growing_table_count_once(lab, column):
    lines = [f"t{number},1,{run}\n" for number in range(50) for run in (1, 2)]
    path = lab.configure(CLAIM).inbox / "results.csv"
    path.write_text(f"id,passed,{column}\n" + "".join(lines[:60]))
    lab.run()
    append(path, "".join(lines[60:]))
    lab.run()
    assert episodes(lab) == sorted(names(50) * 2)


def test_a_regression_that_comes_back_as_a_copy_fails_the_run_until_there_is_news(lab):
    lab.configure(CLAIM)

    def code_after(night, failed, *options):
        (lab.inbox / f"{night}.csv").write_text(HEADER + rows(0, failed, passed=0) + rows(failed, 50))
        return glassmind("run", *options, home=lab.home).code

    assert [code_after(1, 0), code_after(2, 30), code_after(3, 1, "--snapshot")] == [0, 3, 0]
    assert [code_after(4, 30), code_after(5, 30), code_after(6, 2)] == [6, 6, 0]
    shutil.copytree(lab.inbox, lab.home / "fetched")
    (lab.home / "fetched/7.csv").write_text(HEADER + rows(0, 3, passed=0) + rows(3, 50))
    assert glassmind("run", lab.home / "fetched", home=lab.home).code == 0


def test_a_table_that_loses_the_suffix_of_a_download_counts_each_row_once(lab):
    draft = lab.configure(CLAIM).inbox / "results.csv.part"
    draft.write_text(HEADER + rows(0, 100))
    lab.run()
    append(draft, rows(100, 150))
    draft.rename(draft.with_suffix(""))
    lab.run()
    assert episodes(lab) == names(150)


def test_a_table_of_dated_runs_that_grows_keeps_the_same_samples_of_each_run(lab):
    lines = [f"t{number},1,2026-01-0{day}\n" for day in (1, 2, 3) for number in range(10)]
    path = lab.inbox / "results.csv"
    path.write_text("id,passed,date\n" + "".join(lines[:15]))
    lab.run()
    append(path, "".join(lines[15:]))
    lab.run()
    counted = lab.table("episodes").select("episode", "ended_at")
    assert (counted.height, counted.n_unique()) == (30, 30)


@pytest.mark.parametrize("again", ["written", "touched", "copied"])
def test_equal_results_are_said_to_be_a_copy_once(lab, again, monkeypatch):
    monkeypatch.setattr("glassmind_platform.ingest.bookmarks._CLOCK_TICK_NS", 0)
    path = lab.configure(CLAIM).inbox / "nightly.csv"
    path.write_text(HEADER + rows(0, 100))
    lab.run()
    if again == "written":
        path.write_text(HEADER + rows(0, 100))
    elif again == "touched":
        os.utime(path, (time.time() - 5,) * 2)
    else:
        path = shutil.copy(path, lab.inbox / "nightly-2.csv")
    assert waiting_input(lab.workspace())
    said = glassmind("run", home=lab.home).err
    assert f"inbox/{path.name}: taken for a copy" in said
    assert "--run NAME" in said
    assert (lab.run().copies, waiting_input(lab.workspace()), len(episodes(lab))) == ([], [], 100)


def test_a_named_run_renews_a_steady_claim_and_counts_once(lab):
    path = lab.configure(CLAIM).inbox / "nightly.csv"
    path.write_text(HEADER + rows(0, 100))
    for night in ("1", "2", "2", "3"):
        lab.run(path, run=night)
        lab.run()
        lab.wait(hours=15)
    lab.run()
    assert (len(episodes(lab)), lab.claim(agent="default").state) == (300, "live")
    assert lab.table("sessions")["profile_sha256"].n_unique() == 1
    assert lab.events("suite_output_read") == []
    assert glassmind("run", path, "--run", "1", "--json", home=lab.home).json["ingested"]["taken"] == 0
    assert glassmind("run", "--run", "4", home=lab.home).code == 2
