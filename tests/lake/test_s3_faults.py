"""What S3 may answer, by Amazon's documentation, and a server on loopback never does."""

import itertools

import pytest

from glassmind_platform.errors import GlassmindError, LakeError
from glassmind_platform.ingest import mirror
from glassmind_platform.lake import bucket
from glassmind_platform.lake.bucket import BucketStore
from glassmind_platform.lake.store import UnreachableError
from glassmind_platform.lake.table import OvertakenError, Table
from support.cli import glassmind
from support.notes import NOTES, note
from support.receipts import Script
from support.s3 import BUCKET, BucketLab
from support.s3_relay import Relay

pytestmark = pytest.mark.xdist_group("s3")


@pytest.fixture(scope="module")
def shared_relay(server):
    with Relay(server) as relay:
        yield relay


@pytest.fixture
def relay(shared_relay, prefix, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", shared_relay.url)
    # Polars keeps a client for each set of options, so this also gets one that goes through the relay.
    monkeypatch.setattr(bucket, "PATIENCE_SECONDS", 0.5)
    shared_relay.fault = lambda request: None
    return shared_relay


@pytest.fixture
def store(relay, prefix):
    return BucketStore(f"s3://{BUCKET}/{prefix}")


def add(store, session):
    table = Table(store, NOTES)
    table.append(note(table, session))


def sessions_in(store):
    return sorted(Table(store, NOTES).read()["session"])


def at_the_next_commit(relay, fault):
    def once(request):
        if request.command == "PUT" and request.path.endswith(".json"):
            relay.fault = lambda request: None
            return fault(request)
        return None

    relay.fault = once


@pytest.mark.parametrize(
    ("before", "fault"),
    [
        pytest.param([], lambda request: 409, id="409 as the table is made"),
        pytest.param(["old"], lambda request: 409, id="409 ConditionalRequestConflict"),
        pytest.param(["old"], lambda request: 503, id="503 SlowDown"),
        pytest.param(
            ["old"], lambda request: request.pass_on() and 500, id="it lands, and the answer is lost"
        ),
    ],
)
def test_a_commit_that_nobody_overtook_lands_once(relay, store, before, fault):
    for session in before:
        add(store, session)
    at_the_next_commit(relay, fault)
    add(store, "new")
    assert sessions_in(store) == ["new", *before]


@pytest.mark.parametrize("before", [[], ["old"]], ids=["as the table is made", "later"])
def test_a_rival_whose_write_arrives_a_moment_earlier_wins(relay, store, before):
    for session in before:
        add(store, session)
    at_the_next_commit(relay, lambda request: add(store, "rival"))
    with pytest.raises(OvertakenError):
        add(store, "late")
    assert sessions_in(store) == [*before, "rival"]


@pytest.mark.parametrize("status", [503, 403])
@pytest.mark.parametrize("files", ["_delta_log", ".parquet"], ids=["Delta", "Polars"])
def test_an_outage_in_the_middle_of_a_read_is_not_called_damage(relay, store, files, status):
    add(store, "s1")
    relay.fault = lambda request: status if files in request.path else None
    with pytest.raises(UnreachableError, match=rf"cannot be reached: .* {status} .*\nNothing is lost"):
        sessions_in(store)


@pytest.mark.parametrize("status", [301, 307, 405, 407])
@pytest.mark.parametrize("files", ["_delta_log", ".parquet"], ids=["Delta", "Polars"])
def test_a_redirect_or_a_proxy_that_refuses_is_not_called_damage(relay, store, files, status):
    add(store, "s1")
    relay.fault = lambda request: status if files in request.path else None
    with pytest.raises(UnreachableError, match="Nothing is lost"):
        sessions_in(store)


@pytest.mark.parametrize("files", ["receipts/part", "episodes/_delta_log", "episodes/part"])
def test_an_outage_fails_no_proof_and_costs_no_view(relay, prefix, tmp_path, files):
    lab = BucketLab(tmp_path, prefix)
    lab.run(Script("s1").open().scores([1] * 20).close().write(tmp_path))
    before = lab.workspace().store.sizes("episodes")
    relay.fault = lambda request: 403 if files in request.path else None
    table = files.split("/")[0]
    for command in (["verify"], ["rebuild"], ["query", f"SELECT * FROM {table}"]):
        ran = glassmind(*command, home=lab.home)
        assert (ran.code, "the bucket cannot be reached" in ran.err) == (1, True), (command, ran.err)
    relay.fault = lambda request: None
    assert lab.workspace().store.sizes("episodes") == before
    assert glassmind("verify", home=lab.home).code == 0


def test_a_run_that_cannot_reach_its_lake_raises_an_alert(relay, prefix, tmp_path):
    lab = BucketLab(tmp_path, prefix)
    relay.fault = lambda request: 403
    ran = glassmind("run", home=lab.home)
    assert (ran.code, "alert: The job glassmind_run failed" in ran.err) == (1, True), ran.err


def test_a_missing_file_is_not_called_an_outage(store):
    add(store, "s1")
    store.delete(NOTES.name, *Table(store, NOTES).parts)
    with pytest.raises(LakeError, match="the table cannot be read"):
        sessions_in(store)


@pytest.mark.parametrize(
    ("status", "message"),
    [
        pytest.param(None, "ignores If-None-Match", id="conditions are ignored"),
        pytest.param(404, "no such bucket", id="the bucket is deleted under a daemon"),
        pytest.param(403, "403 Forbidden", id="the key may only read"),
    ],
)
def test_a_server_where_no_lease_can_hold_is_refused(server, relay, store, prefix, status, message):
    def fault(request):
        if request.command != "PUT":
            return None
        if status is None:
            server.put(f"{prefix}/.lease", request.body)
        return status or 200

    relay.fault = fault
    with pytest.raises(GlassmindError, match=message), store.exclusive(lambda: None):
        pass


def test_an_object_that_is_replaced_while_it_is_fetched_is_never_spliced(
    server, relay, store, prefix, tmp_path, monkeypatch
):
    monkeypatch.setattr(mirror, "PIECE_BYTES", 4)
    server.put(f"{prefix}/file", b"old-old-")
    pieces = itertools.count(1)

    def replace_before_the_second_piece(request):
        if "Range" in request.headers and next(pieces) == 2:
            server.put(f"{prefix}/file", b"new-new-")

    relay.fault = replace_before_the_second_piece
    assert mirror.mirror(store.root, tmp_path) == {}
    assert [copy.read_bytes() for copy in mirror.mirror(store.root, tmp_path).values()] == [b"new-new-"]
