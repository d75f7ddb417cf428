import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from glassmind_platform.audit import events as ev
from glassmind_platform.errors import GlassmindError
from glassmind_platform.ingest import batches
from glassmind_platform.lake.store import Store
from glassmind_platform.views.catalog import all_tables
from support.crashes import crashing_at, wrecks_of
from support.disks import small_disk
from support.story import (
    STRANGER,
    clone,
    contents,
    first_delivery,
    second_delivery,
    verify,
)


def decisions(lab):
    """Every event in its place, but for the first, which names the log at random."""
    log = lab.workspace().ledger.log
    return [log.leaf(position) for position in range(1, log.size)]


def sizes(lab):
    workspace = lab.workspace()
    return {
        name: (workspace.table(spec).row_count, workspace.table(spec).mark("through_position"))
        for name, spec in all_tables().items()
    }


def run(lab):
    lab.run(snapshot=True)


@pytest.fixture(autouse=True)
def _one_key_for_all_copies(monkeypatch):
    monkeypatch.setenv("GLASSMIND_SIGNING_KEY", STRANGER.to_pem())


@pytest.fixture
def due(still):
    """A lake with a live claim, and its fall and recovery waiting in the inbox."""
    first_delivery(still)
    still.run()
    still.wait(hours=1)
    second_delivery(still)
    return still


def test_a_crash_on_either_side_of_any_commit_changes_no_decision(due, tmp_path):
    commits_before = sum(due.versions().values())
    wrecks = wrecks_of(due, run, tmp_path)
    assert len(wrecks) > sum(due.versions().values()) - commits_before >= len(all_tables())
    assert [type(each) for each in due.workspace().state.events_of(ev.Falsified | ev.SnapshotLanded)][
        -2:
    ] == [
        ev.Falsified,
        ev.SnapshotLanded,
    ]
    clean = decisions(due), sizes(due)
    for number, wreck in enumerate(wrecks):
        is_sampled = number in (1, 3) or number % 16 == 0
        if is_sampled:
            assert verify(wreck).exit_code in (0, 4), (number, verify(wreck).failure)
        run(wreck)
        assert (decisions(wreck), sizes(wreck)) == clean, number
        assert not is_sampled or verify(wreck).verified, number


def test_a_crash_while_the_lake_is_being_made_changes_no_decision(still, tmp_path):
    first_delivery(still)
    wrecks = wrecks_of(still, run, tmp_path)
    # Until both tables of truth hold their first rows. A view is made in the same way as they are.
    for number, wreck in enumerate(wrecks[:8]):
        run(wreck)
        assert (decisions(wreck), sizes(wreck)) == (decisions(still), sizes(still)), number


def test_batches_that_a_crash_left_unadmitted_keep_their_order_and_their_arrival(due, tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_BYTES", 1)
    monkeypatch.setattr("glassmind_platform.workspace.workers._TASKS_WORTH_A_POOL", 100)
    clean = clone(due, tmp_path / "clean")
    run(clean)
    with crashing_at(3):
        run(due)
    assert "yet to admit" in verify(due).behind[0]
    due.wait(hours=1)
    run(due)
    for kind in (ev.EvidenceAdmitted, ev.EvidenceSettled, ev.Falsified):
        found, expected = (list(lab.workspace().state.events_of(kind)) for lab in (due, clean))
        assert found == expected != []


def test_a_full_disk_is_named_and_the_next_run_completes_the_lake(due, tmp_path):
    clean = clone(due, tmp_path / "clean")
    run(clean)
    with small_disk(tmp_path / "disk") as room_for:
        lab, failures = clone(due, tmp_path / "disk" / "home"), []
        for pages in range(60):
            with room_for(4096 * pages):
                try:
                    run(lab)
                    break
                except GlassmindError as error:
                    failures.append(str(error))
        run(lab)
        assert len(failures) > 3
        assert [each for each in failures if "cannot be written" not in each] == []
        assert (decisions(lab), contents(lab)) == (decisions(clean), contents(clean))
        assert verify(lab).verified


@pytest.mark.parametrize("share_a_lock", [True, False], ids=["on one machine", "with no lock between them"])
def test_racing_runs_give_one_chain_and_one_child_for_each_parent(due, monkeypatch, share_a_lock):
    if not share_a_lock:
        monkeypatch.setattr(Store, "exclusive", lambda *_: contextlib.nullcontext())
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(run, [due] * 3))
    run(due)
    receipts, records = due.table("receipts"), due.table("selfmodel_records")
    assert receipts.height == receipts["receipt_sha256"].n_unique() == 95
    assert records.height == records["parent_selfmodel_root"].n_unique() == 2
    assert [event["claim_id"] for event in due.events("selfmodel_falsified")].count("goal") == 1
    report = verify(due)
    assert report.verified, report
