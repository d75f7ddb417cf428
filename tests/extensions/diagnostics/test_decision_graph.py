import pytest

from glassmind_platform.extensions.diagnostics.views import CORE_METRICS
from glassmind_platform.turns.decision_graph import LINKS
from glassmind_platform.views.evidence import DECISION_GRAPH
from support.receipts import Script, digest_of
from support.sessions_kit import LEARNS, PLANNED, option_step, plain_planned_step, step
from support.views import rows_of, turns_of

LETTERS = {"true": "T", "false": "F", "not_observed": "?"}


def attribution_of(**changes):
    script = Script().open(producers=PLANNED)
    option_step(script, 0, **changes)
    (row,) = rows_of(DECISION_GRAPH, script.close().receipts)
    return row, script


@pytest.mark.parametrize(
    ("changes", "links"),
    [
        pytest.param({}, "TTTTTTT", id="all seven"),
        pytest.param(
            {"decision": {"option_candidate": ..., "option_candidate_sha256": digest_of("right")}},
            "TTTTTTT",
            id="a private candidate",
        ),
        pytest.param({"decision": {"option_id": ...}}, "FFFFFFT", id="no option"),
        pytest.param(
            {"decision": {"ranking_without_option": ["wait", "right"]}}, "TFTTTTT", id="only reordered"
        ),
        pytest.param(
            {"decision": {"ranking_without_option": ["right", "wait"]}}, "TFFTTTT", id="no difference"
        ),
        pytest.param({"decision": {"ranking_without_option": ...}}, "T??TTTT", id="no counterfactual"),
        pytest.param({"decision": {"ranking": ["wait", "right"]}}, "TTTFTTT", id="ranked second"),
        pytest.param({"decision": {"option_candidate": ...}}, "TTT?T?T", id="no candidate named"),
        pytest.param({"attestation": {"accepted": False}}, "TTTTFTT", id="refused"),
        pytest.param({"attestation": {"option_id": "o2"}}, "TTTTFTT", id="another option accepted"),
        pytest.param(
            {"attestation": {"commitment_sha256": "0" * 64}}, "TTTTFTT", id="another forecast accepted"
        ),
        pytest.param({"attestation": None}, "TTTT?TT", id="a silent critic"),
        pytest.param({"action": {"accepted_action": "wait"}}, "TTTTTFT", id="the runtime did otherwise"),
        pytest.param(
            {"action": {"runtime_accepted": False}, "sealed": False}, "TTTTTFF", id="the runtime refused"
        ),
        pytest.param({"sealed": False}, "TTTTTT?", id="no afterstate"),
    ],
)
def test_only_all_seven_links_make_a_complete_attribution(changes, links):
    row, _ = attribution_of(**changes)
    assert "".join(LETTERS[row[name]] for name in LINKS) == links
    assert row["complete_attribution"] is (links == "TTTTTTT")


def test_an_inconsistent_packet_attributes_nothing_though_its_links_hold():
    row, _ = attribution_of(action={"commitment_sha256": "0" * 64})
    assert ({row[name] for name in LINKS}, row["complete_attribution"]) == ({"true"}, False)


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"decision": {"ranking": "right"}}, "decision: ranking must be a list"),
        ({"decision": {"option_id": 7}}, "decision: option_id must be a string"),
        ({"decision": {"trace": []}}, "decision: trace must be an object"),
        ({"attestation": {"accepted": "yes"}}, "attestation: accepted must be true or false"),
    ],
)
def test_a_malformed_body_is_named_and_not_observed_and_its_packet_stands(changes, problem):
    row, script = attribution_of(**changes)
    assert (row["problems"], row["complete_attribution"]) == ([problem], False)
    assert "not_observed" in {row[name] for name in LINKS}
    assert turns_of(script.receipts)[0]["observation_integrity"] == "complete"


def test_branches_and_modes_stand_beside_the_links():
    script = Script().open(
        producers=PLANNED, modes={"execution_owner": "gate", "observer_motor_authority": False}
    )
    option_step(script, 0, decision={"trace": {"trace_id": "t", "selected": ["a"], "abandoned": ["b", "c"]}})
    (row,) = rows_of(DECISION_GRAPH, script.receipts)
    assert (row["trace_id"], row["selected_spans"], row["abandoned_spans"]) == ("t", ["a"], ["b", "c"])
    modes = (row["execution_owner"], row["observer_motor_authority"], row["option_planner_mode"])
    assert modes == ("gate", "false", "not_observed")


def test_a_session_without_planner_or_critic_has_no_rows():
    script = Script().open()
    step(script, 0)
    assert rows_of(DECISION_GRAPH, script.receipts) == []


# The next two are RECONSTRUCTIONS: receipts built to the shape that the Glass Mind paper reports in its
# section 9. They show that our rules give its figures on such runs, and are not the paper's own data.


def test_reconstructed_ten_sessions_close_368_of_368_actions_in_374_turns():
    receipts = []
    for number, actions in enumerate([37] * 8 + [36] * 2):
        script = Script(f"s{number}").open()
        for turn in range(actions):
            step(script, turn)
        if number < 6:
            script.add("revision", {"program_decision": "stop"}, "e1", actions)
        receipts += script.close().receipts
    closure = [row for row in rows_of(CORE_METRICS, receipts) if row["metric"] == "causal_closure"]
    assert [turn["observation_integrity"] for turn in turns_of(receipts)] == ["complete"] * 374
    assert [sum(row[part] for row in closure) for part in ("numerator", "denominator")] == [368, 368]


@pytest.mark.parametrize("option_turns", [[], [5, 6, 7]], ids=["without the option", "with it"])
def test_reconstructed_eight_turns_attribute_none_without_the_option_and_three_with_it(option_turns):
    script = Script().open(producers=PLANNED)
    for turn in range(8):
        surprise = {"lands": 0, "revision": LEARNS} if turn == 7 else {}
        (option_step if turn in option_turns else plain_planned_step)(script, turn, **surprise)
    receipts = script.close().receipts
    coverage = next(row for row in rows_of(CORE_METRICS, receipts) if row["metric"] == "attribution_coverage")
    assert (coverage["numerator"], coverage["denominator"]) == (len(option_turns), 8)
    assert [each["turn"] for each in coverage["turns_counted"]] == option_turns
    last = turns_of(receipts)[7]
    axes = ("observation_integrity", "world_model_verdict", "strategy_transition")
    assert [last[axis] for axis in axes] == ["complete", "contradicted", "cancel"]
