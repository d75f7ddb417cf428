import pytest

from support.receipts import Script, cell_is
from support.views import turns_of

HOLDS, FAILS = cell_is(1), cell_is(2)
UNKNOWN = {"path": "/after/gone", "op": "eq", "value": 1}
MISTYPED = {"path": "/after/cell", "op": "lt", "value": "a"}


def judged(predicates, action=None, reported=None):
    script = Script().open()
    forecast = script.add(
        "forecast", {"observation": {"cell": 0}, "selected_candidate": 1} | predicates, "e1", 0
    )
    acted = script.add(
        "action", {"commitment_sha256": forecast, "requested_action": 1} | (action or {}), "e1", 0
    )
    script.add(
        "afterstate",
        {"action_sha256": acted, "sealed_afterstate": {"cell": 1}, "verdicts": reported},
        "e1",
        0,
    )
    (turn,) = turns_of(script.receipts)
    assert turn["observation_integrity"] == "complete"
    return turn


@pytest.mark.parametrize(
    ("effect", "falsifier", "verdict"),
    [
        (None, None, "not_evaluated"),
        (HOLDS, None, "supported"),
        (HOLDS, FAILS, "supported"),
        (HOLDS, UNKNOWN, "inconclusive"),
        (HOLDS, HOLDS, "contradicted"),
        (FAILS, None, "contradicted"),
        (UNKNOWN, HOLDS, "contradicted"),
        (UNKNOWN, FAILS, "inconclusive"),
        (None, FAILS, "inconclusive"),
        (FAILS, MISTYPED, "parse_failure"),
        (MISTYPED, HOLDS, "parse_failure"),
    ],
)
def test_the_world_model_verdict_follows_its_rule(effect, falsifier, verdict):
    assert judged({"expected_effect": effect, "falsifier": falsifier})["world_model_verdict"] == verdict


@pytest.mark.parametrize(
    ("accepted", "verdict"), [(2, "inconclusive"), (1.0, "contradicted"), (None, "contradicted")]
)
def test_a_forecast_is_not_held_against_an_action_that_the_runtime_altered(accepted, verdict):
    assert judged({"expected_effect": FAILS}, {"accepted_action": accepted})["world_model_verdict"] == verdict


@pytest.mark.parametrize(
    ("progress", "regress", "verdict"),
    [
        (HOLDS, HOLDS, "regress"),
        (HOLDS, UNKNOWN, "progress"),
        (FAILS, FAILS, "neutral"),
        (UNKNOWN, FAILS, "unknown"),
        (MISTYPED, None, "unknown"),
    ],
)
def test_the_goal_verdict_follows_its_rule_whatever_the_world_did(progress, regress, verdict):
    turn = judged(
        {"expected_effect": FAILS, "expected_progress_predicate": progress, "regress_predicate": regress}
    )
    assert (turn["world_model_verdict"], turn["goal_verdict"]) == ("contradicted", verdict)


def test_a_reported_dynamics_verdict_needs_a_sealed_prediction():
    turn = judged({}, reported={"dynamics": "supported", "goal": "progress", "terminal": "satisfied"})
    assert [turn[f"{axis}_verdict"] for axis in ("world_model", "goal", "terminal")] == [
        "not_evaluated",
        "progress",
        "satisfied",
    ]
    assert [turn[f"{axis}_basis"] for axis in ("world_model", "goal", "terminal")] == [
        "derived",
        "reported",
        "reported",
    ]
