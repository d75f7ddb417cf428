"""What a recorder's bad day looks like once it has reached the lake."""

import json
import signal

import pytest

from glassmind_platform.recorder.recorder import after
from support.receipts import digest_of
from support.recording import KEY, record_results, recorder_in, run_agent


def integrities(lab):
    return lab.table("packets").sort("session", "turn")["observation_integrity"].to_list()


def test_a_sudden_exit_shows_as_an_unclosed_session(lab):
    ended = run_agent(lab.inbox, "turn(1); episode.outcome(); os.kill(os.getpid(), signal.SIGKILL)")
    assert ended.returncode == -signal.SIGKILL
    lab.run()
    assert lab.table("sessions").select("state", "receipts").rows() == [("unclosed", 6)]
    assert integrities(lab) == ["complete"]


def test_a_torn_line_is_quarantined_once_the_agent_starts_again(lab):
    record_results(lab.inbox, "first", session="s1")
    (torn,) = lab.inbox.iterdir()
    torn.write_bytes(torn.read_bytes()[:-10])
    lab.run()
    record_results(lab.inbox, "second", session="s2")
    lab.run()
    ((file, line),) = lab.table("quarantine").select("file", "line").rows()
    assert (file.endswith(torn.name), line) == (True, 7)
    assert lab.table("sessions").sort("session")["state"].to_list() == ["unclosed", "whole"]
    assert integrities(lab) == ["complete", "complete"]


def test_a_secret_is_in_no_table(lab):
    class Client:
        def __repr__(self):
            return f"Client({KEY})"

    def fail(_):
        raise ValueError(f"bad key {KEY}")

    with recorder_in(lab.inbox, profile={"key": KEY}) as recorder, recorder.episode(KEY) as episode:
        turn = episode.forecast({"note": KEY}, Client(), expect=after.text == KEY)
        with pytest.raises(ValueError, match=KEY):
            turn.act(fail)
        episode.outcome({"success": 0}, tags={"key": KEY})
    lab.run()
    tables = {name: str(lab.table(name).rows()) for name in lab.versions()}
    assert "bad key [REDACTED]" in tables["receipts"]
    assert [name for name, text in tables.items() if KEY in text] == []


def test_forked_children_give_whole_sessions_with_each_turn_once(lab):
    script = """
        turn("before")
        for name in ("left", "right"):
            if os.fork() == 0:
                turn(name)
                sys.exit()
            os.wait()
        turn("after")
        """
    assert run_agent(lab.inbox, script).returncode == 0
    lab.run()
    assert lab.table("sessions")["state"].to_list() == ["whole"] * 3
    assert integrities(lab) == ["complete"] * 4


def test_a_huge_value_is_a_complete_packet_between_its_neighbours(lab):
    huge = "line of output\n" * 1_400_000
    record_results(lab.inbox, "small", huge, "small too")
    lab.run()
    assert integrities(lab) == ["complete"] * 3
    (canonical,) = lab.table("receipts").filter(kind="afterstate", turn=1)["canonical"]
    assert json.loads(canonical)["body"]["sealed_afterstate_sha256"] == digest_of(huge)


def test_a_burst_of_a_hundred_thousand_receipts_loses_none(lab):
    turns = 33_333  # With the two openings, the outcome and the closing, 100,003 receipts.
    with recorder_in(lab.inbox) as recorder, recorder.episode() as episode:
        for number in range(turns):
            episode.forecast(number, 1).act(str)
    lab.run()
    assert recorder.lost == 0
    assert lab.table("sessions").select("state", "receipts").rows() == [("whole", 100_003)]
    assert integrities(lab) == ["complete"] * turns
