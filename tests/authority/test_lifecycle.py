"""Starting, dying and coming back."""

import os
import random
import signal
import stat
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

from authority.gate_support import (
    TOOL,
    Caller,
    gate_in,
    kill,
    receipts_of,
    recorder_for,
    refusals_of,
    refused,
    wait_until,
)
from glassmind_platform.authority import start_gate
from glassmind_platform.authority.ledger import append_lines
from glassmind_platform.errors import GlassmindError, UsageError
from glassmind_platform.recorder.recorder import GateClient, GateDownError, GateError
from support.recording import is_whole


def test_the_key_and_tokens_are_private_and_out_of_git(gate):
    private = Path(gate.home) / ".glassmind"
    names = ("", "key.pem", "actor.token", "observer.token")
    modes = [stat.S_IMODE((private / "gate" / name).stat().st_mode) for name in names]
    assert modes == [0o700, 0o600, 0o600, 0o600]
    assert (private / ".gitignore").read_text() == "*\n"


def test_a_second_gate_refuses_to_start_and_leaves_the_first_alone(gate):
    with pytest.raises(GlassmindError, match="Another gate is running"):
        start_gate(gate.home, port=0)
    assert Caller(gate).admit().nonce


@pytest.mark.parametrize(
    ("file", "mode", "body", "message"),
    [
        pytest.param("key.pem", 0o644, None, "chmod 600", id="a key that others can read"),
        pytest.param("key.pem", 0o600, None, "not an Ed25519 key", id="a damaged key"),
        pytest.param("actor.token", 0o600, None, "32 to 128", id="a short token"),
        pytest.param("ledger.sqlite", 0o600, None, "not a database", id="a damaged ledger"),
        pytest.param("unused", 0o600, "nowhere:run", "No module named 'nowhere'", id="a missing body"),
        pytest.param("unused", 0o600, "os:sep", "that is no body", id="a body that cannot be called"),
    ],
)
def test_a_gate_that_cannot_start_says_why(lab, file, mode, body, message):
    path = lab.home / ".glassmind/gate" / file
    path.parent.mkdir(parents=True)
    path.write_text("nonsense" * (1 if "token" in file else 99))
    path.chmod(mode)
    with pytest.raises(GlassmindError, match=message):
        start_gate(lab.home, body=body)


def test_a_gate_needs_a_workspace(tmp_path):
    with pytest.raises(UsageError, match="glassmind init"):
        start_gate(tmp_path)


def test_admissions_are_spent_once_across_a_kill_in_a_workspace_too_deep_for_a_socket(tmp_path):
    home = tmp_path / ("deep" * 40)
    with gate_in(home) as first:
        caller = Caller(first)
        spent, unspent = caller.admit(turn=0), caller.admit(turn=1)
        caller.spend(spent)
        with refused("already_spent"):
            caller.spend(spent)
        kill(first)
    with gate_in(home) as second:
        with refused("already_spent"):
            caller.spend(spent)
        with refused("second_forecast"):
            caller.admit("left", turn=1)
        caller.spend(unspent)
        caller.admit(turn=2)
        caller.close()
    assert second.key_id == first.key_id
    assert is_whole(receipts_of(second))
    assert sorted(refusals_of(second)) == ["already_spent", "already_spent", "second_forecast"]
    assert not any(Path(each.address).parent.exists() for each in (first, second))


def test_while_the_gate_is_down_nothing_runs_and_afterwards_the_turn_goes_on(tmp_path):
    ran = []
    with gate_in(tmp_path) as gate:
        recorder, leaver = recorder_for(gate), recorder_for(gate)
        turn = recorder.episode().forecast(0, "right")
    with pytest.raises(GateDownError, match="No action was run"):
        turn.act(ran.append)
    leaver.close()
    assert ran == []
    with gate_in(tmp_path, port=0), recorder:
        turn.act(ran.append)
    assert ran == ["right"]
    assert is_whole(receipts_of(gate))
    assert {each["source"] for each in receipts_of(gate, leaver.session)} == {"agent", "gate"}


def test_a_gate_that_hangs_admits_nothing(gate):
    client = GateClient.of_workspace(gate.home, timeout=0.2)
    os.kill(gate.pid, signal.SIGSTOP)
    try:
        os.waitid(os.P_PID, gate.pid, os.WSTOPPED)
        with pytest.raises(GateDownError, match="timed out"):
            client.status()
    finally:
        os.kill(gate.pid, signal.SIGCONT)


def test_an_action_that_kills_the_gate_is_on_record_and_never_runs_again(tmp_path):
    with gate_in(tmp_path, body=TOOL) as gate:
        recorder = recorder_for(gate)
        turn = recorder.episode().forecast(0, {"log": str(tmp_path / "log"), "crash": True})
        with pytest.raises(GateDownError, match="may have run"):
            turn.act()
    with gate_in(tmp_path, body=TOOL), recorder, refused("already_spent"):
        turn.act()
    assert (tmp_path / "log").read_text() == "ran\n"
    by_body = [each["kind"] for each in receipts_of(gate) if each["source"] == "body"]
    assert by_body == ["action", "session_close"]


def test_kills_under_load_fork_no_chain_and_run_no_action_twice(tmp_path):
    done, pauses = threading.Event(), random.Random(0)

    def keep_acting(recorder, name):
        episode, number = recorder.episode(), 0
        while not done.is_set():
            turn, number = episode.forecast(0, {"log": str(tmp_path / f"{name}{number}.log")}), number + 1
            for _ in range(2):
                with suppress(GateError):
                    turn.act()
            time.sleep(0.002)

    with gate_in(tmp_path, body=TOOL) as gate:
        recorder = recorder_for(gate)
    agents = [threading.Thread(target=keep_acting, args=(recorder, name)) for name in "abc"]
    for agent in agents:
        agent.start()
    try:
        for _ in range(5):
            enough = len(list(tmp_path.glob("*.log"))) + pauses.randrange(5, 30)
            with gate_in(tmp_path, body=TOOL) as gate:
                wait_until(lambda enough=enough: len(list(tmp_path.glob("*.log"))) >= enough)
                kill(gate)
    finally:
        done.set()
        for agent in agents:
            agent.join()
    with gate_in(tmp_path, body=TOOL):
        recorder.close()
    receipts = receipts_of(gate)
    assert is_whole(receipts)
    runs = {str(log): log.read_text().count("ran") for log in tmp_path.glob("*.log")}
    on_record = Counter(
        each["body"]["requested_action"]["log"] for each in receipts if each["kind"] == "action"
    )
    assert max(runs.values()) == max(on_record.values()) == 1
    assert runs.keys() <= on_record.keys()


def test_nothing_is_admitted_while_the_inbox_cannot_be_written_and_no_receipt_is_lost(tmp_path):
    with gate_in(tmp_path) as gate:
        (tmp_path / "inbox").touch()
        caller = Caller(gate)
        admitted = caller.admit()
        with refused("cannot_record"):
            caller.spend(admitted)
        kill(gate)
    (tmp_path / "inbox").unlink()
    with gate_in(tmp_path):
        caller.spend(admitted)
        caller.close()
    assert is_whole(receipts_of(gate))
    assert (len(receipts_of(gate, kind="admission")), refusals_of(gate)) == (1, ["cannot_record"])


@pytest.mark.parametrize("written", range(9))
def test_a_delivery_that_was_cut_off_at_any_byte_is_finished(tmp_path, written):
    (path := tmp_path / "file").write_bytes(b"old\n" + b"one\ntwo\n"[:written])
    append_lines(path, b"one\ntwo\n", is_retry=True)
    assert path.read_bytes() == b"old\none\ntwo\n"


def test_a_delivery_is_not_glued_to_a_line_that_is_not_its_own(tmp_path):
    (path := tmp_path / "file").write_bytes(b"torn")
    append_lines(path, b"one\n", is_retry=True)
    assert path.read_bytes() == b"torn\none\n"


def test_a_started_gate_stops_when_its_parent_dies(lab):
    script = "import os; from glassmind_platform.authority import start_gate; g = start_gate(); os._exit(0)"
    subprocess.run([sys.executable, "-c", script], cwd=lab.home, check=True)
    wait_until(lambda: not (lab.home / ".glassmind/gate/address").exists())
    assert (lab.home / ".glassmind/gate/key.pem").exists()
