"""Awkward values, concurrency, dying processes and failing disks."""

import asyncio
import json
import os
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from glassmind_platform.recorder.recorder import RecordingError, after
from support.receipts import digest_of
from support.recording import (
    KEY,
    bodies,
    checked,
    is_whole,
    kinds,
    read,
    record_results,
    recorder_in,
    run_agent,
)


def afterstates(folder):
    assert is_whole(read(folder))
    return [body.get("sealed_afterstate") for body in bodies(folder, "afterstate")]


def test_big_integers_keep_every_digit(tmp_path):
    record_results(tmp_path, 2**53 + 1, 2**64, 2**64 + 1, 1e20)
    assert afterstates(tmp_path) == ["9007199254740993", "18446744073709551616", "18446744073709551617", 1e20]


def test_broken_text_is_recorded(tmp_path):
    record_results(tmp_path, "a\ud83d", "a\0b", {"\uffff": 1, "😀": 2})
    assert afterstates(tmp_path) == ["a\\ud83d", "a\0b", {"\uffff": 1, "😀": 2}]


def test_a_huge_value_leaves_its_digest_and_its_neighbours(tmp_path):
    huge = "line of output\n" * 1_400_000
    record_results(tmp_path, "small", huge, "small too")
    assert afterstates(tmp_path) == ["small", None, "small too"]
    assert bodies(tmp_path, "afterstate")[1]["sealed_afterstate_sha256"] == digest_of(huge)


def test_cyclic_and_deep_values_are_marked(tmp_path):
    cyclic, deep = {}, []
    cyclic["self"] = cyclic
    for _ in range(5000):
        deep = [deep]
    record_results(tmp_path, cyclic, deep)
    marked_cycle, marked_depth = afterstates(tmp_path)
    assert marked_cycle == {"self": "<cycle>"}
    assert "<nested too deep>" in json.dumps(marked_depth)


@pytest.mark.parametrize("negations", [0, 30, 59])
def test_the_deepest_predicate_and_the_largest_forecast_fit_a_line(tmp_path, negations):
    predicate = after.x == json.loads("[" * 100 + "]" * 100)
    for _ in range(negations):
        predicate = ~predicate
    large = "x" * (2**20 - 100)
    fields = dict.fromkeys(("state", "belief", "goal", "mechanism", "reason", "option"), large)
    fields |= dict.fromkeys(("expect", "falsifier", "progress", "regress", "success"), after.x == large)
    with recorder_in(tmp_path, strict=True) as recorder:
        recorder.episode().forecast(large, large, outcomes=[(predicate, 1)], **fields)
    assert len(bodies(tmp_path, "forecast")[0]) == 14


def test_a_secret_reaches_neither_the_file_nor_the_log(tmp_path, monkeypatch, caplog):
    class Client:
        def __repr__(self):
            return f"Client({KEY})"

    def fail(_):
        raise ValueError(f"bad key {KEY}")

    (tmp_path / "glassmind.toml").write_text("[redaction]\npatterns = ['ACME-\\d+']\nkeys = ['name']")
    monkeypatch.chdir(tmp_path)
    with recorder_in(tmp_path, session=KEY, profile={"api_key": "hunter2"}) as recorder:
        episode = recorder.episode(KEY)
        turn = episode.forecast({"name": "Ann Lee", "note": "ACME-77"}, Client(), expect=after.text == KEY)
        with pytest.raises(ValueError, match=KEY):
            turn.act(fail)
        episode.forecast(0, 1).act(str, afterstate=fail)
    (path,) = tmp_path.glob("*.jsonl")
    kept = path.name + path.read_text() + caplog.text
    assert [secret for secret in (KEY, "hunter2", "Ann Lee", "ACME-77") if secret in kept] == []
    assert "bad key [REDACTED]" in caplog.text
    assert bodies(tmp_path, "session_open")[0]["suite"] == {"name": "corridor"}


def play_in_threads(recorder):
    def play(name):
        with recorder.episode(name) as episode:
            for _ in range(5):
                episode.forecast(name, name).act(lambda action: os.sched_yield() or action)

    with ThreadPoolExecutor(50) as pool:
        list(pool.map(play, map(str, range(50))))


def play_in_tasks(recorder):
    async def play(name):
        with recorder.episode(name) as episode:
            for _ in range(5):
                await episode.forecast(name, name).act_async(lambda action: asyncio.sleep(0, action))

    async def play_all():
        await asyncio.gather(*(play(str(number)) for number in range(50)))

    asyncio.run(play_all())


@pytest.mark.parametrize("play", [play_in_threads, play_in_tasks])
def test_fifty_episodes_at_once_share_one_unbroken_chain(tmp_path, play):
    with recorder_in(tmp_path) as recorder:
        play(recorder)
    receipts = read(tmp_path)
    assert is_whole(receipts)
    turns = [each for each in receipts if "turn" in each]
    assert all(each["episode"] in each["body"].values() for each in turns)
    places = Counter((each["episode"], each["turn"]) for each in turns)
    assert places == {(str(episode), turn): 3 for episode in range(50) for turn in range(5)}


FORKS = {
    "os.fork": """
        with recorder, episode:
            turn("before")
            for name in ("left", "right", None):
                if os.fork() == 0:
                    name and turn(name)
                    sys.exit()
                os.wait()
            turn("after")
        """,
    "multiprocessing, while a thread holds the lock": """
        import multiprocessing, threading
        turn("before")
        held, done = threading.Event(), threading.Event()
        def hold():
            with recorder._session_here()._lock:
                held.set()
                done.wait()
        threading.Thread(target=hold).start()
        held.wait()
        for name in ("left", "right"):
            child = multiprocessing.get_context("fork").Process(target=turn, args=[name])
            child.start()
            child.join()
        done.set()
        turn("after")
        """,
}


@pytest.mark.parametrize("script", FORKS.values(), ids=FORKS)
def test_each_forked_child_records_a_session_of_its_own(tmp_path, script):
    assert run_agent(tmp_path, script).returncode == 0
    receipts = read(tmp_path)
    assert is_whole(receipts)
    assert kinds(tmp_path).count("session_open") == 3
    actions = [each for each in receipts if each["kind"] == "action"]
    seen = [(each["body"]["requested_action"], each["session"] == "s1", each["turn"]) for each in actions]
    assert sorted(seen) == [("after", True, 1), ("before", True, 0), ("left", False, 0), ("right", False, 0)]


@pytest.mark.parametrize(
    ("ending", "status", "closings"),
    [
        ("os._exit(3)", 3, []),
        ("os.kill(os.getpid(), signal.SIGKILL)", -signal.SIGKILL, []),
        ("os.kill(os.getpid(), signal.SIGTERM)", -signal.SIGTERM, [{}]),
        ("1 / 0", 1, [{"partial": True}]),
        ("pass", 0, [{}]),
    ],
)
def test_six_receipts_outlive_any_exit(tmp_path, ending, status, closings):
    assert run_agent(tmp_path, f"turn(1); episode.outcome(); {ending}").returncode == status
    assert kinds(tmp_path)[:6] == [
        "session_open",
        "episode_open",
        "forecast",
        "action",
        "afterstate",
        "outcome",
    ]
    assert bodies(tmp_path, "session_close") == closings


def test_a_signal_handler_can_close_the_recorder_in_the_middle_of_a_write(tmp_path):
    script = """
        signal.signal(signal.SIGTERM, lambda *_: recorder.close(partial=True))
        write = os.write
        def interrupted(descriptor, line):
            os.write = write
            signal.raise_signal(signal.SIGTERM)
            return write(descriptor, line)
        os.write = interrupted
        episode.forecast(0, 1)
        """
    assert run_agent(tmp_path, script).returncode == 0
    assert kinds(tmp_path) == ["session_open", "episode_open", "forecast", "session_close"]
    assert is_whole(read(tmp_path))


def test_sigterm_in_the_middle_of_a_write_ends_it_and_skips_the_episodes_that_do_not_hang(tmp_path):
    script = """
        import time
        recorder.episode("hung")
        time.monotonic = lambda now=time.monotonic: now() + 61
        recorder.episode("done").outcome({"success": 1})
        recorder.episode("under way")
        write = os.write
        def interrupted(descriptor, line):
            os.write = write
            signal.raise_signal(signal.SIGTERM)
            return write(descriptor, line)
        os.write = interrupted
        episode.forecast(0, 1)
        """
    assert run_agent(tmp_path, script).returncode == -signal.SIGTERM
    assert kinds(tmp_path)[-3:] == ["forecast", "outcome", "session_close"]
    outcomes = [
        (each["episode"], each["body"].get("status")) for each in read(tmp_path) if each["kind"] == "outcome"
    ]
    assert outcomes == [("done", "scored"), ("under way", "skipped")]
    assert is_whole(read(tmp_path))


def test_a_torn_line_is_reported_and_nothing_is_glued_to_it(tmp_path, caplog):
    record_results(tmp_path, "first")
    (torn,) = tmp_path.iterdir()
    cut = torn.read_bytes()[:-10]
    torn.write_bytes(cut)
    record_results(tmp_path, "second")
    assert f"{torn} ends in a torn line" in caplog.text
    assert torn.read_bytes() == cut + b"\n"
    torn.unlink()
    assert afterstates(tmp_path) == ["second"]


def test_a_live_writers_unfinished_line_is_left_alone(tmp_path):
    with recorder_in(tmp_path):
        (live,) = tmp_path.iterdir()
        live.write_bytes(b'{"agent":')
        recorder_in(tmp_path).close()
        assert live.read_bytes() == b'{"agent":'


def test_a_session_name_that_is_used_again_does_not_fork_the_chain(tmp_path, caplog):
    record_results(tmp_path, "first", session="s1")
    record_results(tmp_path, "second", session="s1")
    assert sorted(afterstates(tmp_path)) == ["first", "second"]
    assert "was recorded before" in caplog.text


def test_a_full_disk_leaves_a_loud_gap_and_a_cut_line_does_not_swallow_the_next(tmp_path):
    script = """
        import resource
        _, hard = limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (os.path.getsize(os.listdir()[0]) + 20, hard))
        turn("lost")
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        turn("kept")
        print(recorder.lost)
        """
    agent = run_agent(tmp_path, script)
    assert (agent.returncode, agent.stdout) == (0, "3\n")
    assert "File too large" in agent.stderr
    assert "closed without 3 of its receipts" in agent.stderr
    opening, begun, cut, *rest = next(tmp_path.iterdir()).read_bytes().splitlines()
    assert len(cut) == 20
    assert [checked(line)["seq"] for line in (opening, begun, *rest)] == [0, 1, 5, 6, 7, 8]


def test_an_inbox_that_cannot_be_made_stops_only_a_strict_agent_and_is_tried_again(tmp_path):
    inbox = tmp_path / "inbox"
    inbox.touch()
    with pytest.raises(RecordingError, match="cannot be written"):
        recorder_in(inbox, strict=True, session="strict")
    with recorder_in(inbox, session="lenient") as recorder:
        assert recorder.episode().forecast(0, 1).act(str) == "1"
        inbox.unlink()
    assert recorder.lost == 5
    assert [each["seq"] for each in read(inbox) if each["session"] == "lenient"] == [5]


def test_a_file_deleted_under_the_recorder_is_reported(tmp_path, caplog):
    with recorder_in(tmp_path) as recorder:
        next(tmp_path.iterdir()).unlink()
    assert recorder.lost == 2
    assert "deleted" in caplog.text


def test_the_recorder_imports_nothing_heavy(tmp_path):
    modules = set(run_agent(tmp_path, "turn(1); print(*sys.modules)").stdout.split())
    heavy = "dagster great_expectations polars pyarrow deltalake pydantic numpy cryptography asyncio"
    assert "msgspec" in modules
    assert modules.isdisjoint(heavy.split())
