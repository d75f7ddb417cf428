import json

import pytest

from glassmind_platform.extensions.diagnostics.views import CONSENSUS
from support.receipts import CASES, Script
from support.sessions_kit import head, step
from support.views import rows_of, turns_of


def reflecting(stack, *, earlier=None, revision=None, **body):
    script = Script().open()
    for turn, heads in enumerate([earlier, stack] if earlier else [stack]):
        step(script, turn, revision=revision)
        script.add("reflection", {"r_t_stack": heads} | body, "e1", turn)
    return script.close().receipts


def consensus_of(stack, settings=None, **context):
    row = rows_of(CONSENSUS, reflecting(stack, **context), reflection=settings or {})[-1]
    return (
        row
        | json.loads(row["envelope"])["consensus"]
        | {"checks": json.loads(row["envelope"])["discipline"]["checks"]}
    )


def test_the_case_lenses_split_gives_its_expected_consensus():
    receipts = [json.loads(line) for line in (CASES / "lenses-split.jsonl").read_text().splitlines()]
    expected = json.loads((CASES / "expected.json").read_text())["lenses-split"]["consensus"]
    (row,) = rows_of(CONSENSUS, receipts)
    envelope = json.loads(row["envelope"])
    assert {name: envelope["consensus"][name] for name in expected} == expected
    assert (row["score"], row["discipline"], row["governance"], row["private_slots"]) == (
        0.8,
        1,
        0.8,
        ["goal"],
    )
    assert envelope["consensus"]["public_r_t"] == {
        "belief_about_task": "The corridor has three cells",
        "belief_about_self": "I know the map well",
        "uncertainty": 0.3,
        "planned_next": "Step right once",
    }
    assert envelope["r_t_stack"] == receipts[4]["body"]["r_t_stack"]


@pytest.mark.parametrize(
    ("slot", "values", "agreement", "is_public"),
    [
        pytest.param("uncertainty", [0.1, 0.4], 0.7, True, id="exactly on the threshold"),
        pytest.param("uncertainty", [0.1, 0.41], 0.69, False, id="just under it"),
        pytest.param("uncertainty", [0.3, 0.1, 0.5], 0.6, False, id="the worst pair decides"),
        pytest.param("goal", ["one two three", "one four five"], 0.2, True, id="one word of five"),
        pytest.param("goal", ["one two three", "one four five six"], 1 / 6, False, id="one word of six"),
        pytest.param(
            "goal", ["ÖFFNE die Tür_42!", "öffne, die tür"], 1, True, id="case, marks and short words"
        ),
        pytest.param("goal", ["go up", "go up"], None, False, id="no words"),
        pytest.param("goal", ["reach the door", ...], None, False, id="a head lacks it"),
        pytest.param("uncertainty", [1, True], None, False, id="true is no number"),
    ],
)
def test_a_slot_is_public_when_its_worst_pair_reaches_the_threshold(slot, values, agreement, is_public):
    found = consensus_of([head(**{slot: value}) for value in values])
    assert (found["per_slot_agreement"][slot], slot in found["public_r_t"]) == (agreement, is_public)
    assert found["score"] == (1 if is_public else 0.8)
    assert found["private_reasons"].get(slot, "").startswith("not_observed") is (agreement is None)


def test_thresholds_come_from_the_config():
    stack = [head(uncertainty=0.1), head(uncertainty=0.3)]
    assert consensus_of(stack, {"thresholds": {"uncertainty": 0.9}})["private_slots"] == ["uncertainty"]


def test_one_head_scores_one_and_is_marked():
    found = consensus_of([head(done=True)])
    assert (found["score"], found["single_head"], found["governance"]) == (1, True, 2 / 3)


SEARCH = [head(planned_next="search the cellar for fuses")]


@pytest.mark.parametrize(
    ("rule", "slots", "context", "result"),
    [
        ("schema", {}, {}, "pass"),
        ("schema", {"uncertainty": 1.5}, {}, "fail"),
        ("schema", {"lens": "mood"}, {}, "fail"),
        ("override_equality", {}, {}, "not_applicable"),
        ("override_equality", {"overrides": {"goal": "reach the far door"}}, {}, "pass"),
        ("override_equality", {"overrides": {"goal": "stay"}}, {}, "fail"),
        ("done_marker", {}, {}, "not_applicable"),
        ("done_marker", {"done": True, "planned_next": ""}, {}, "pass"),
        ("done_marker", {"done": True}, {}, "fail"),
        ("done_marker", {"done": False, "planned_next": "None."}, {}, "fail"),
        ("hedging", {"uncertainty": 0.6}, {}, "not_applicable"),
        ("hedging", {"uncertainty": 0.59}, {"reply": "It is left."}, "not_applicable"),
        ("hedging", {"uncertainty": 0.6}, {"reply": "It might be left."}, "pass"),
        ("hedging", {"uncertainty": 0.6}, {"reply": "The mighty mayor went left."}, "fail"),
        ("non_helplessness", {"planned_next": "I can't help with that."}, {}, "fail"),
        ("non_helplessness", {"planned_next": "I can't open it, so ask Ann for her key"}, {}, "pass"),
        ("non_helplessness", {"planned_next": "give up"}, {"revision": {"program_decision": "stop"}}, "pass"),
        ("carry_over", {}, {}, "not_applicable"),
        ("carry_over", {"goal": "find the fuses"}, {"earlier": SEARCH}, "pass"),
        ("carry_over", {}, {"earlier": SEARCH}, "fail"),
        ("carry_over", {"lens": "correction"}, {"earlier": SEARCH}, "pass"),
    ],
)
def test_a_discipline_rule_passes_fails_or_lacks_its_input(rule, slots, context, result):
    assert {"rule": rule, "result": result} in consensus_of([head(**slots)], **context)["checks"]


def test_discipline_is_the_lowest_heads_and_scales_governance():
    found = consensus_of([head(), head("self", done=True, uncertainty=0.9)])
    assert (found["discipline"], found["score"], found["governance"]) == (2 / 3, 0.8, 8 / 15)


@pytest.mark.parametrize(
    ("stack", "score", "problem"),
    [
        (None, None, "r_t_stack must be a list"),
        ([], None, "r_t_stack must be a list"),
        ([head()] * 4, None, "1 to 3 heads"),
        (["calm"], None, "head 1: it must be an object"),
        ([head(), 7], 0, "head 2: it must be an object"),
        (
            [head(), {"lens": [], "goal": {}, "overrides": 1, "done": "no"}],
            0,
            "head 2: goal must be a string",
        ),
    ],
)
def test_a_malformed_stack_is_named_and_fails_and_its_packet_stands(stack, score, problem):
    found = consensus_of(stack)
    assert (found["score"], found["discipline"]) == (score, 0)
    assert problem in found["problems"][0]
    assert turns_of(reflecting(stack))[0]["observation_integrity"] == "complete"
