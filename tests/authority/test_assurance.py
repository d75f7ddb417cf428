"""From a real gate, through the real lake, to a claim."""

import json

import pytest

from authority.gate_support import CORRIDOR, forecast_of, gate_in, recorder_for, refused, trusting
from glassmind_platform.recorder import gate_wire as wire
from glassmind_platform.recorder.recorder import GateClient, after
from support.lake import claim_block

EPISODES = 40
SOURCES = {"forecast": "planner", "decision": "planner", "attestation": "critic", "revision": "planner"}


def walk(gate):
    with recorder_for(gate, producers=SOURCES, action_schema=[-1, 1]) as recorder:
        for _ in range(EPISODES):
            with recorder.episode() as episode:
                enforced = gate.mode == "enforcing"
                state = episode.reset() if enforced else {"cell": 0}
                turn = episode.forecast(state, 1, expect=after.cell == 1, option="go")
                turn.decide([1, -1])
                turn.attest(True)
                state = turn.act() if enforced else turn.act(lambda step: {"cell": step})
                turn.revise("continue")
                episode.outcome({"success": state["cell"] == 1})


def packets(lab):
    return lab.table("packets").select("observation_integrity", "assurance").rows()


@pytest.mark.parametrize(
    ("body", "is_trusted", "assurance", "states"),
    [
        pytest.param(None, True, "countersigned", ["live", "unsupported"], id="countersigning"),
        pytest.param(CORRIDOR, True, "enforced", ["live", "live"], id="enforcing"),
        pytest.param(None, False, "self_reported", ["unsupported"] * 2, id="countersigning, untrusted"),
        pytest.param(CORRIDOR, False, "self_reported", ["unsupported"] * 2, id="enforcing, untrusted"),
    ],
)
def test_assurance_and_the_claims_that_demand_it_follow_trust_in_the_key(
    lab, body, is_trusted, assurance, states
):
    levels = ("countersigned", "enforced")
    claims = [claim_block(id=level, at_least=0.8, min_assurance=level) for level in levels]
    with gate_in(lab.home, body=body) as gate:
        walk(gate)
    lab.configure(trusting(gate) if is_trusted else "", *claims).run()
    assert packets(lab) == [("complete", assurance)] * EPISODES
    assert [lab.claim(level).state for level in levels] == states
    assert lab.table("sessions")["state"].to_list() == ["whole"]
    assert set(lab.table("verdicts")["world_model_verdict"]) == {"supported"}


def test_refused_attempts_are_in_the_lake_and_spoil_no_honest_packet(lab):
    with gate_in(lab.home) as gate, recorder_for(gate, session="s1") as recorder:
        actor, observer = (GateClient.of_workspace(lab.home, role=role) for role in ("actor", "observer"))
        turn = recorder.episode("e1").forecast(0, "right")
        for place in (0, 500):
            with refused("observer"):
                observer.call(forecast_of("s1", turn=place), wire.Admitted)
        turn.act(str)
        with refused("second_forecast"):
            actor.call(forecast_of("s1", "left"), wire.Admitted)
        with refused("already_spent"):
            turn.act(str)
    lab.configure(trusting(gate)).run()
    assert packets(lab) == [("complete", "countersigned")]
    assert lab.table("sessions")["state"].to_list() == ["whole", "whole"]
    rows = lab.table("receipts").filter(agent="glassmind-gate", kind="projection").sort("seq")
    bodies = [json.loads(text)["body"] for text in rows["canonical"]]
    assert [(body["code"], body["role"], body["attempt"]["turn"]) for body in bodies] == [
        ("observer", "observer", 0),
        ("observer", "observer", 500),
        ("second_forecast", "actor", 0),
        ("already_spent", "actor", 0),
    ]
    assert rows["sig_valid"].all()
