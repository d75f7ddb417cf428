"""An agent that has turned the gate on."""

import asyncio
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from authority.gate_support import gate_in, receipts_of, recorder_for, refusals_of, refused, wait_until
from glassmind_platform.errors import UsageError
from glassmind_platform.recorder.recorder import BodyError, GateClient, GateDownError, Recorder
from support.receipts import digest_of, id_of
from support.recording import KEY, is_whole


def test_a_second_act_on_one_forecast_is_refused_and_not_run(gate):
    ran = []
    with recorder_for(gate) as recorder:
        turn = recorder.episode().forecast(0, "right")
        turn.act(ran.append)
        with refused("already_spent"):
            turn.act(ran.append)
    assert ran == ["right"]
    assert refusals_of(gate, recorder.session) == ["already_spent"]
    assert is_whole(receipts_of(gate, recorder.session))


def test_an_action_without_its_forecast_or_changed_since_is_refused_and_not_run(gate):
    ran, action = [], {"move": "right"}
    with recorder_for(gate) as recorder, recorder.episode() as episode:
        with refused("not_admitted"):
            episode.without_forecast("left").act(ran.append)
        turn = episode.forecast(0, action)
        action["move"] = "left"
        with refused("wrong_candidate"):
            turn.act(ran.append)
    assert ran == []
    assert receipts_of(gate, recorder.session, "action") == []


def test_without_a_gate_running_no_session_begins(tmp_path):
    with pytest.raises(GateDownError, match="glassmind gate"):
        Recorder("walker", suite="corridor", profile={}, gate=tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_gate_is_found_by_workspace_address_or_client(corridor_gate, monkeypatch):
    home = Path(corridor_gate.home)
    token = (home / ".glassmind/gate/actor.token").read_text()
    monkeypatch.chdir(home)
    monkeypatch.setenv("GLASSMIND_GATE_TOKEN", token)
    for way in (True, home, corridor_gate.address, GateClient(corridor_gate.address, token.strip())):
        with Recorder("walker", suite="corridor", profile={}, gate=way) as recorder:
            assert recorder.episode().reset(start=2) == {"cell": 2}


@pytest.mark.parametrize(
    "producers",
    [{"action": "agent"}, {"revision": "gate"}, {"decision": "body"}, {"admission": "gate"}],
    ids=str,
)
def test_the_gates_sources_are_not_the_agents_to_give(tool_gate, producers):
    with pytest.raises(UsageError):
        recorder_for(tool_gate, producers=producers)


def test_it_is_clear_who_runs_the_action(gate, tool_gate):
    with recorder_for(gate) as countersigned, recorder_for(tool_gate) as enforced:
        with pytest.raises(UsageError, match="needs the function"):
            countersigned.episode().forecast(0, {}).act()
        with pytest.raises(UsageError, match="--body"):
            countersigned.episode().reset()
        with pytest.raises(UsageError, match=r"Write turn\.act\(\)"):
            enforced.episode().forecast(0, {}).act(str)
        with refused("wrong_mode"):
            enforced.episode().reset()


def test_a_secret_reaches_the_body_and_comes_back_but_is_kept_nowhere(tool_gate):
    call = {"note": KEY, "large": 1e20}
    with recorder_for(tool_gate) as recorder:
        assert recorder.episode().forecast(0, call).act() == {"echo": call}
    kept = [path for path in Path(tool_gate.home).rglob("*") if path.is_file()]
    assert [path for path in kept if KEY.encode() in path.read_bytes()] == []


def test_the_gate_keeps_private_values_as_digests(tool_gate):
    with recorder_for(tool_gate, private=True) as recorder:
        recorder.episode().forecast(0, {"name": "Ann Lee"}).act()
    (afterstate,) = receipts_of(tool_gate, recorder.session, "afterstate")
    assert afterstate["body"]["sealed_afterstate_sha256"] == digest_of({"echo": {"name": "Ann Lee"}})
    assert "Ann Lee" not in str(receipts_of(tool_gate, recorder.session))


def test_a_bodys_exception_is_sealed_and_raised(tool_gate):
    with recorder_for(tool_gate) as recorder:
        turn = recorder.episode().forecast(0, {"fail": "no"})
        with pytest.raises(BodyError, match="PermissionError: no"):
            turn.act()
        turn.revise("cancel")
    (afterstate,) = receipts_of(tool_gate, recorder.session, "afterstate")
    (revision,) = receipts_of(tool_gate, recorder.session, "revision")
    assert afterstate["body"]["sealed_afterstate"] == {"error": {"type": "PermissionError", "message": "no"}}
    assert revision["body"]["afterstate_sha256"] == id_of(afterstate)


def test_each_episode_has_its_own_body_from_its_one_reset_to_its_end(corridor_gate, tmp_path):
    with recorder_for(corridor_gate) as recorder, recorder.episode() as other:
        with recorder.episode() as episode:
            with refused("not_reset"):
                episode.forecast({"cell": 0}, 1).act()
            state, elsewhere = episode.reset(start=5, closed=str(tmp_path / "closed")), other.reset()
            assert episode.forecast(state, 1).act() == {"cell": 6}
            assert other.forecast(elsewhere, 1).act() == {"cell": 1}
            with refused("stale_observation"):
                episode.forecast(state, 1).act()
            with refused("second_reset"):
                episode.reset()
        assert (tmp_path / "closed").exists()
        with refused("not_reset"):
            episode.forecast({"cell": 6}, 1).act()
    resets = [each["body"].get("reset") for each in receipts_of(corridor_gate, recorder.session, "admission")]
    assert [each.get("start") for each in resets if each is not None] == [5, None]


def test_a_gymnasium_environment_in_the_gate_does_as_it_does_outside(tmp_path):
    import gymnasium
    import numpy as np

    env, torque = gymnasium.make("Pendulum-v1"), np.array([0.3], dtype=np.float32)
    env.reset(seed=7)
    with gate_in(tmp_path, body="authority.gate_bodies:pendulum") as gate, recorder_for(gate) as recorder:
        episode = recorder.episode()
        state = episode.reset(seed=7)
        for _ in range(3):
            state = episode.forecast(state, torque).act()
            observation, reward, *_ = env.step(torque)
            assert (state["observation"], state["reward"]) == (observation.tolist(), reward)


def test_an_event_loop_runs_on_while_fifty_of_its_actions_wait_in_the_gate(tool_gate, tmp_path):
    log, release = tmp_path / "log", tmp_path / "release"
    call = {"log": str(log), "wait_for": str(release)}

    async def play(recorder):
        acting = asyncio.gather(*(recorder.episode().forecast(0, call).act_async() for _ in range(50)))
        async with asyncio.timeout(60):
            while not log.exists() or log.read_text().count("ran") < 50:
                await asyncio.sleep(0.01)
        release.touch()
        return await acting

    with recorder_for(tool_gate) as recorder:
        assert asyncio.run(play(recorder)) == [{"echo": call}] * 50
    assert is_whole(receipts_of(tool_gate, recorder.session))


def test_an_async_agent_is_admitted_refused_and_reset_like_any_other(gate, corridor_gate, tmp_path):
    async def play(countersigned, enforced):
        turn = countersigned.episode().forecast(0, "right")
        assert await turn.act_async(lambda action: asyncio.sleep(0, action)) == "right"
        with refused("already_spent"):
            await turn.act_async(asyncio.sleep)
        with enforced.episode() as episode:
            state = await episode.reset_async(closed=str(tmp_path / "closed"))
            assert await episode.forecast(state, 2).act_async() == {"cell": 2}

    with recorder_for(gate) as countersigned, recorder_for(corridor_gate) as enforced:
        asyncio.run(play(countersigned, enforced))
        assert (tmp_path / "closed").exists()


def test_a_session_that_closes_during_an_action_still_gets_its_afterstate(tool_gate, tmp_path):
    log, release = tmp_path / "log", tmp_path / "release"
    with recorder_for(tool_gate) as recorder:
        turn = recorder.episode().forecast(0, {"log": str(log), "wait_for": str(release)})
        (acting := threading.Thread(target=turn.act)).start()
        wait_until(log.exists)
    release.touch()
    acting.join()
    receipts = receipts_of(tool_gate, recorder.session)
    assert is_whole(receipts)
    assert "afterstate" in [each["kind"] for each in receipts]


def test_a_forked_child_is_admitted_in_a_session_of_its_own(gate):
    script = """if True:
        import os, sys
        from glassmind_platform import Recorder
        episode = Recorder("forker", suite="corridor", profile={}, gate=True).episode()
        episode.forecast(0, "before").act(str)
        if os.fork():
            os.wait()
        episode.forecast(0, "after").act(str)
        assert {"cryptography", "sqlite3", "asyncio"}.isdisjoint(sys.modules)
        """
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"GLASSMIND_HOME": gate.home}, check=True)
    receipts = [each for each in receipts_of(gate) if each["agent"] == "forker"]
    assert is_whole(receipts)
    assert sorted(each["turn"] for each in receipts if each["kind"] == "admission") == [0, 0, 1]
