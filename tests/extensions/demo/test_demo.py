import pytest

from support.cli import glassmind
from support.lake import Lab

pytestmark = pytest.mark.usefixtures("no_run_history")


def test_the_demo_tells_its_story_in_a_workspace_of_its_own(tmp_path):
    (tmp_path / "mine.txt").write_text("untouched")
    ran = glassmind("demo", "--json", home=tmp_path)
    assert (ran.code, ran.json["home"]) == (0, str(tmp_path / "glassmind-demo"))
    agents = [act["agents"][0] for act in ran.json["acts"]]
    assert [{claim["id"]: claim["state"] for claim in agent["claims"]} for agent in agents] == [
        {"reaches-goal": "live", "predicts-moves": "live"},
        {"reaches-goal": "falsified", "predicts-moves": "falsified"},
        {"reaches-goal": "falsified", "predicts-moves": "live", "usually-arrives": "live"},
    ]
    assert len({agent["governance_policy_hash"] for agent in agents}) == 3
    lab = Lab(ran.json["home"])
    assert set(lab.table("packets")["observation_integrity"]) == {"complete"}
    # On slippery ice a move goes where it was aimed one time in three.
    slipping = lab.table("verdicts").filter(session="slippery-ice")["world_model_verdict"]
    assert 0.28 < (slipping == "supported").mean() < 0.39
    assert all(
        part in ran.err for part in ("First contradicted forecast", "known failure mode", "What to try next")
    )
