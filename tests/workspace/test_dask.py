import os
import signal
import subprocess
import sys
from contextlib import ExitStack, closing

import pytest

from glassmind_platform.errors import GlassmindError, UsageError
from glassmind_platform.ingest import batches, lines
from glassmind_platform.ingest.intake import _NewBatches
from glassmind_platform.lake.store import Store
from glassmind_platform.views import refresh
from glassmind_platform.views.catalog import session_views
from glassmind_platform.workspace import cluster
from support.cli import glassmind
from support.lake import Lab, claim_block
from support.receipts import CASES, Script
from support.s3 import BucketLab, S3Server
from support.servers import HOST, eventually, free_port

pytestmark = pytest.mark.xdist_group("dask")


@pytest.fixture
def start(tmp_path):
    """Starts a Dask process on loopback, and kills it when the test ends."""
    with ExitStack() as stack:

        def start(role, *arguments, **environment):
            quiet = ["--host", HOST, "--no-dashboard", "--dashboard-address", f"{HOST}:0"]
            command = [sys.executable, "-m", "dask", role, *quiet, *map(str, arguments)]
            process = stack.enter_context(
                subprocess.Popen(
                    command, cwd=tmp_path, stderr=subprocess.DEVNULL, env=os.environ | environment
                )
            )
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture
def bucket_lab(tmp_path_factory, monkeypatch):
    server = S3Server(tmp_path_factory.mktemp("s3"))
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    server.start()
    yield BucketLab(tmp_path_factory.mktemp("remote") / "home", "spread")
    server.kill()


def on_cluster(lab, port):
    return lab.configure(f'[compute]\nscheduler = "tcp://{HOST}:{port}"', claim_block())


def sessions():
    for number in range(4):
        script = Script(f"s{number}", day=500 + number).open()
        for episode in range(1, 51):
            script.turn(f"e{episode}", lands_on=episode % 7 > 0)
            script.scores([1])
        yield script.close()


def in_small_tasks(monkeypatch):
    monkeypatch.setattr(lines, "READ_BYTES", 10_000)
    monkeypatch.setattr(batches, "BATCH_BYTES", 20_000)
    monkeypatch.setattr(refresh, "RECEIPTS_PER_TASK", 450)


def tables_of(lab):
    names = (view.table.name for view in session_views())
    views = {name: sorted(map(repr, lab.table(name).rows())) for name in names}
    return views | {"receipts": sorted(lab.table("receipts")["canonical"])}


def test_a_cluster_that_loses_a_worker_gives_the_same_tables_as_one_machine(
    lab, tmp_path, start, monkeypatch
):
    from distributed import Client

    port = free_port()
    start("scheduler", "--port", port)
    workers = [start("worker", f"tcp://{HOST}:{port}", "--no-nanny", "--nthreads", 1) for _ in range(2)]
    inputs = [*CASES.glob("*.jsonl"), *(script.write(tmp_path / "in") for script in sessions())]
    lab.configure(claim_block()).run(*inputs)
    in_small_tasks(monkeypatch)
    add, busy_at_the_kill = _NewBatches.add, []

    with Client(f"tcp://{HOST}:{port}", timeout=120, set_as_default=False) as watcher:
        eventually(lambda: len(watcher.nthreads()) == 2, "both workers")

        def add_and_kill_a_worker(new, parsed):
            if workers[0].poll() is None:
                held = (watcher.has_what(), watcher.processing())
                busy_at_the_kill.extend(any(each[address] for each in held) for address in watcher.nthreads())
                workers[0].kill()
                workers[0].wait()
            add(new, parsed)

        monkeypatch.setattr(_NewBatches, "add", add_and_kill_a_worker)
        spread = on_cluster(Lab(tmp_path / "spread"), port)
        spread.run(*inputs)

    assert busy_at_the_kill == [True, True]
    assert tables_of(spread) == tables_of(lab)
    assert (spread.claim().state, glassmind("verify", home=spread.home).code) == ("live", 0)


def test_a_cluster_with_the_lake_in_a_bucket_gives_the_same_tables_as_one_process(
    lab, bucket_lab, tmp_path, start, monkeypatch
):
    port = free_port()
    start("scheduler", "--port", port)
    start("worker", f"tcp://{HOST}:{port}", "--no-nanny", "--nthreads", 1)
    inputs = [*CASES.glob("*.jsonl"), *(script.write(tmp_path / "in") for script in sessions())]
    lab.configure(claim_block()).run(*inputs)
    in_small_tasks(monkeypatch)
    on_cluster(bucket_lab, port).run(*inputs)
    assert tables_of(bucket_lab) == tables_of(lab)
    assert (bucket_lab.claim().state, glassmind("verify", home=bucket_lab.home).code) == ("live", 0)


@pytest.mark.parametrize(
    ("has_scheduler", "message"), [(False, "cannot be reached"), (True, "has had no worker")]
)
def test_a_cluster_that_cannot_work_is_an_error_that_loses_nothing(
    lab, start, monkeypatch, has_scheduler, message
):
    monkeypatch.setattr(cluster, "WAIT_FOR_SCHEDULER_SECONDS", 120 if has_scheduler else 0.5)
    monkeypatch.setattr(cluster, "WAIT_FOR_WORKERS_SECONDS", 0.5)
    port = free_port()
    if has_scheduler:
        start("scheduler", "--port", port)
    with pytest.raises(GlassmindError, match=f"{port} {message}"):
        on_cluster(lab, port).run(next(sessions()))
    assert lab.configure(claim_block()).run().taken == 202


def test_without_the_extra_the_error_names_it(lab, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(UsageError, match="Install the extra `dask`"):
        on_cluster(lab, free_port()).run(next(sessions()))


def test_only_workers_need_glass_mind_and_each_fault_of_a_cluster_is_named(tmp_path, start, monkeypatch):
    (tmp_path / "audit_events").mkdir()
    (tmp_path / "bare").mkdir()
    (tmp_path / "bare" / "glassmind_platform.py").write_text("raise ModuleNotFoundError(name=__name__)")
    port, bare = free_port(), {"PYTHONPATH": str(tmp_path / "bare")}
    address, options = f"tcp://{HOST}:{port}", ["--no-nanny", "--nthreads", 1]
    scheduler, lacking = (
        start("scheduler", "--port", port, **bare),
        start("worker", address, *options, **bare),
    )
    monkeypatch.setattr(cluster, "WAIT_FOR_SCHEDULER_SECONDS", 120)

    with closing(cluster.ClusterWorkers(address, Store(str(tmp_path)))) as workers:

        def refuses(message):
            with pytest.raises(GlassmindError, match=message):
                list(workers.map(abs, [-1]))

        refuses("has a worker that lacks glassmind_platform")
        lacking.kill()
        start("worker", address, *options)
        assert list(workers.map(abs, [-1, -2, -3])) == [1, 2, 3]
        slow_to_arrive = "type('Slow', (), {'__reduce__': lambda _: (__import__('time').sleep, (1.2,))})()"
        assert list(workers.map(eval, [slow_to_arrive])) == [None]
        with monkeypatch.context() as patched:
            patched.setattr(cluster, "_release", lambda: "0.0.1")
            refuses("and this machine has 0.0.1")
        (tmp_path / "audit_events").rmdir()
        refuses("cannot see the lake")
        monkeypatch.setattr(cluster, "WAIT_FOR_ANSWER_SECONDS", 0.5)
        monkeypatch.setattr(cluster, "WAIT_FOR_SCHEDULER_SECONDS", 0.5)
        scheduler.send_signal(signal.SIGSTOP)
        refuses("has not answered")
