import json
import threading
from contextlib import contextmanager

import obstore
import pytest

from glassmind_platform.custody.upkeep import keep_up
from glassmind_platform.engine.pending import is_busy
from glassmind_platform.errors import LakeError
from glassmind_platform.ingest import mirror
from glassmind_platform.lake import lease
from glassmind_platform.lake.bucket import BucketStore
from glassmind_platform.lake.store import UnreachableError
from glassmind_platform.lake.table import Table
from glassmind_platform.views.catalog import session_views
from support.cli import glassmind
from support.lake import claim_block
from support.notes import NOTES, note
from support.receipts import CASES, Script, id_of
from support.s3 import BUCKET, BucketLab
from support.servers import HOST, free_port

pytestmark = [pytest.mark.xdist_group("s3"), pytest.mark.usefixtures("no_run_history")]


def episodes(name, values, day=0):
    return Script(name, day=day).open().scores(values).close()


def lines(script):
    return "".join(json.dumps(receipt) + "\n" for receipt in script.receipts).encode()


def rows(lab, name):
    return sorted(map(repr, lab.table(name).rows()))


def test_a_lake_and_an_inbox_in_a_bucket_do_all_that_folders_do(server, prefix, tmp_path, lab):
    remote = BucketLab(tmp_path / "remote", prefix)
    objects = {f"cases/{path.name}": path.read_bytes() for path in CASES.glob("*.jsonl")}
    objects["a b/good.jsonl"] = lines(episodes("good", [1] * 200, day=500))
    for key, content in objects.items():
        server.put(f"{prefix}/inbox/{key}", content)
        (lab.inbox / key.replace("/", "-")).write_bytes(content)
    lab.run()
    assert glassmind("run", home=remote.home).code == 0
    for view in session_views():
        assert rows(remote, view.table.name) == rows(lab, view.table.name), view.table.name
    assert remote.run().lines == 0

    server.put(f"{prefix}/inbox/a b/good.jsonl", lines(episodes("bad", [0] * 30, day=501)) + b"oops\n")
    assert [each.file for each in remote.run().refusals] == [f"{remote.url}/inbox/a b/good.jsonl"]
    assert glassmind("status", home=remote.home).code == 3
    keep_up(remote.workspace())
    secret = (
        remote.table("receipts").filter(session="awkward-values", kind="afterstate")["receipt_sha256"].item()
    )
    for command in (["erase", secret], ["rebuild"], ["verify"]):
        ran = glassmind(*command, home=remote.home)
        assert ran.code == 0, ran.err
    assert not (remote.home / "lake").exists()


@pytest.mark.parametrize("with_lease", [True, False], ids=["taking turns", "with every lease lost"])
def test_machines_that_write_at_once_store_each_receipt_once_in_one_chain(
    prefix, tmp_path, monkeypatch, with_lease
):
    if not with_lease:
        monkeypatch.setattr(BucketStore, "exclusive", contextmanager(lambda *_: (yield)))
    shared, failures = episodes("shared", [1] * 20), []
    own = [episodes(f"own{number}", [1] * 20) for number in range(3)]
    machines = [BucketLab(tmp_path / f"machine{number}", prefix) for number in range(3)]

    def run(machine, script):
        try:
            machine.run(shared, script)
        except Exception as error:
            failures.append(error)

    threads = [threading.Thread(target=run, args=pair) for pair in zip(machines, own, strict=True)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert failures == []
    machines[0].run()
    expected = sorted(id_of(receipt) for script in (shared, *own) for receipt in script.receipts)
    assert sorted(machines[0].table("receipts")["receipt_sha256"]) == expected
    assert machines[0].table("selfmodel_records").height == 1
    assert glassmind("verify", home=machines[0].home).code == 0


def test_a_run_outlasts_or_completes_after_a_restart_of_the_server(server, prefix, tmp_path, monkeypatch):
    remote, script = BucketLab(tmp_path / "remote", prefix), episodes("good", [1] * 20)
    monkeypatch.setattr(lease, "EXPIRES_AFTER_SECONDS", 2)
    commit, restart = Table._commit, threading.Thread(target=server.start)

    def commit_after_a_restart(table, *arguments, **options):
        if table.spec.name == "receipts" and restart.ident is None:
            server.kill()
            restart.start()
        commit(table, *arguments, **options)

    monkeypatch.setattr(Table, "_commit", commit_after_a_restart)
    try:
        remote.run(script)
    except UnreachableError:
        restart.join()
        remote.run()
    restart.join()
    assert sorted(remote.table("receipts")["receipt_sha256"]) == sorted(map(id_of, script.receipts))
    assert (remote.claim().state, glassmind("verify", home=remote.home).code) == ("live", 0)


def test_the_lease_of_a_dead_writer_is_taken_over_and_a_live_one_is_waited_for(server, prefix, monkeypatch):
    monkeypatch.setattr(lease, "EXPIRES_AFTER_SECONDS", 1)
    server.put(f"{prefix}/.lease", b"somebody who was killed")
    store, order, waiting = BucketStore(f"s3://{BUCKET}/{prefix}"), [], threading.Event()

    def second():
        with store.exclusive(waiting.set):
            order.append("second")

    with store.exclusive(lambda: order.append("waited")):
        (thread := threading.Thread(target=second)).start()
        waiting.wait()
        thread.join(timeout=3 * lease.EXPIRES_AFTER_SECONDS)
        order.append("first")
    thread.join()
    assert (order, obstore.list(server.client(), prefix).collect()) == (["waited", "first", "second"], [])


def test_the_daemon_takes_only_a_lease_that_is_renewed_for_a_run_under_way(
    server, prefix, tmp_path, monkeypatch
):
    workspace = BucketLab(tmp_path / "remote", prefix).workspace()
    monkeypatch.setattr(lease, "EXPIRES_AFTER_SECONDS", 3)
    with workspace.writing():
        assert is_busy(workspace)
    monkeypatch.setattr(lease, "EXPIRES_AFTER_SECONDS", 0.5)
    server.put(f"{prefix}/lake/.lease", f"{prefix} was killed".encode())
    assert not is_busy(workspace)


def test_a_profile_that_the_shell_names_is_not_read(prefix, monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "one-that-does-not-exist")
    table = Table(BucketStore(f"s3://{BUCKET}/{prefix}"), NOTES)
    table.append(note(table, "s1"))
    assert table.read(sessions=[("a", "s1")]).height == 1


def test_a_commit_never_names_a_file_that_a_worker_wrote_to_another_place(prefix):
    here, elsewhere = (Table(BucketStore(f"s3://{BUCKET}/{prefix}/{name}"), NOTES) for name in "ab")
    with pytest.raises(LakeError, match="is not in this bucket"):
        here.append(note(elsewhere, "s1"))
    assert Table(here.store, NOTES).row_count == 0


def test_the_copy_of_an_inbox_holds_its_objects_and_nothing_else(server, prefix, tmp_path, monkeypatch):
    monkeypatch.setattr(mirror, "PIECE_BYTES", 4)
    url, folder = f"s3://{BUCKET}/{prefix}", tmp_path / "copy"
    kept = {"100%.jsonl": b"12345678", "a/ü #[1].jsonl": b"123456789", "10:00+1": b"1"}
    for key, content in (kept | {"gone": b"hunter2", ".hidden/x": b"x"}).items():
        server.put(f"{prefix}/{key}", content)
    mirror.mirror(url, folder)
    (folder / "tags.json").unlink()  # As after a crash before it was written.
    obstore.delete(server.client(), f"{prefix}/gone")
    copies = mirror.mirror(url, folder)
    assert {name: path.read_bytes() for name, path in copies.items()} == {
        f"{url}/{key}": content for key, content in kept.items()
    }
    assert set(folder.glob("*/*")) == set(copies.values())


@pytest.mark.parametrize("fault", ["no server", "no scheme", "no bucket", "a wrong secret"])
def test_a_bucket_that_cannot_be_reached_is_an_error_and_never_an_empty_lake(
    prefix, tmp_path, monkeypatch, fault
):
    remote = BucketLab(tmp_path / "remote", prefix)
    if fault == "no server":
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{HOST}:{free_port()}")
    elif fault == "no scheme":
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"{HOST}:{free_port()}")
    elif fault == "no bucket":
        remote.url = "s3://absent/prefix"
        remote.configure(claim_block())
    else:
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
    ran = glassmind("status", home=remote.home)
    assert (ran.code, f"{remote.url}/lake: the bucket cannot be reached" in ran.err) == (1, True), ran.err
    assert "wrong-secret" not in ran.err
