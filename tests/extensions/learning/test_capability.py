import random

import polars as pl
import pytest

from glassmind_platform.extensions.learning.rules.advice import (
    COUNTS,
    FAILURE_SOURCES,
    advise,
    sessions_since_change,
    shares_of,
)
from glassmind_platform.extensions.learning.rules.capability import MOST_SITUATIONS
from glassmind_platform.extensions.learning.views import CAPABILITY
from glassmind_platform.views.inputs import derive_in_memory
from support.cli import glassmind
from support.lake import Lab, claim_block
from support.receipts import Script, cell_is, digest_of
from support.views import inputs_of, rows_of

DREAM = {"epistemic_status": "imagined_only", "causal_evidence": False}


def walk(landings, session="s1", day=0, **forecast):
    """An episode of one turn for each landing. It is solved where it lands on cell 1, as forecast."""
    script = Script(session, day=day).open()
    for number, cell in enumerate(landings):
        script.turn(f"e{number}", lands_on=cell, **forecast)
        script.add("outcome", {"scores": {"success": int(cell == 1)}}, f"e{number}")
    return script


def situations(receipts):
    return {(row["state"], row["action"]): row for row in rows_of(CAPABILITY, receipts)}


def counts(**given):
    return dict.fromkeys(COUNTS, 0) | given


def test_it_counts_turns_and_episodes_in_each_state_and_action():
    found = situations(walk([1] * 8 + [2] * 2).close().receipts)
    assert set(found) == {(None, None), (None, '"right"'), ('{"cell":0}', None), ('{"cell":0}', '"right"')}
    for row in found.values():
        assert (row["turns"], row["sound_turns"], row["dynamics_failures"]) == (10, 8, 2)
        assert (row["judged_episodes"], row["solved_episodes"]) == (10, 8)
        # Wilson's interval for 8 of 10.
        assert (row["solved_low"], row["solved_high"]) == pytest.approx((0.4902, 0.9433), abs=1e-4)
        assert (row["progress_low"], row["advice"]) == (None, "probe")


@pytest.mark.parametrize(
    ("source", "forecast", "action", "lands_on", "decision"),
    [
        pytest.param("authority", {}, {"runtime_accepted": False}, None, None, id="the runtime refused"),
        pytest.param("motor_binding", {}, {"accepted_action": "left"}, 2, None, id="it ran another action"),
        pytest.param(
            "perception",
            {"expected_effect": cell_is(1) | {"op": "lt"}},
            {},
            "fog",
            None,
            id="the state has another type",
        ),
        pytest.param("role_binding", {}, {}, 2, "rebind", id="wrong, and bound anew"),
        pytest.param("dynamics", {}, {}, 2, "revise", id="wrong"),
        pytest.param(
            "goal_inference", {"regress_predicate": cell_is(1)}, {}, 1, None, id="right, but a setback"
        ),
        pytest.param("planning", {}, {}, 1, None, id="all right, and still unsolved"),
    ],
)
def test_a_failed_turn_has_one_source(source, forecast, action, lands_on, decision):
    script = Script().open()
    stated = {"observation": {"cell": 0}, "selected_candidate": "right", "expected_effect": cell_is(1)}
    commitment = script.add("forecast", stated | forecast, "e", 0)
    acted = script.add(
        "action", {"commitment_sha256": commitment, "requested_action": "right"} | action, "e", 0
    )
    if lands_on is not None:
        script.add("afterstate", {"action_sha256": acted, "sealed_afterstate": {"cell": lands_on}}, "e", 0)
    if decision:
        script.add("revision", {"program_decision": decision}, "e", 0)
    script.add("outcome", {"scores": {"success": 0}}, "e")
    row = situations(script.close().receipts)[None, None]
    assert {name for name in FAILURE_SOURCES if row[f"{name}_failures"]} == {source}


@pytest.mark.parametrize(("success", "failures"), [(0, 1), (1, 0)], ids=["giving up", "being done"])
def test_a_stop_is_a_failure_of_planning_unless_the_episode_is_solved(success, failures):
    script = Script().open()
    script.turn("e", 0)
    script.add("revision", {"program_decision": "stop"}, "e", 1)
    script.add("outcome", {"scores": {"success": success}}, "e")
    assert situations(script.close().receipts)[None, None]["planning_failures"] == failures


def test_only_complete_packets_count():
    script = walk([1, 1, 1])
    script.turn("mutated")
    script.add("forecast", {"observation": 1, "selected_candidate": "left"}, "mutated", 0)
    script.add("outcome", {"scores": {"success": 1}}, "mutated")
    lost = next(each for each in script.receipts if each["kind"] == "afterstate")
    row = situations([each for each in script.close().receipts if each is not lost])[None, None]
    assert (row["turns"], row["episodes"], row["solved_episodes"]) == (2, 2, 2)


@pytest.mark.parametrize("field", ["observation", "semantic_state"])
def test_states_that_never_recur_get_no_rows(field):
    script, chance = Script().open(), random.Random(0)
    for turn in range(3 * MOST_SITUATIONS):
        script.turn("e", turn, **{field: {"x": chance.random()}})
    assert set(situations(script.close().receipts)) == {(None, None), (None, '"right"')}


def test_a_declared_state_stands_for_the_observation_and_a_private_one_as_its_digest():
    script = walk([1], semantic_state={"room": "hall"})
    script.turn("private", semantic_state_sha256=digest_of("attic"))
    states = {state for state, _ in situations(script.close().receipts)}
    assert states == {None, '{"room":"hall"}', f"sha256:{digest_of('attic')}"}


def test_the_rows_are_the_same_in_any_order_and_beside_any_other_session():
    chance = random.Random(1)
    receipts = walk(chance.choices([1, 2, 3], k=40)).close().receipts
    mixed = receipts + walk([1, 2] * 5, "other").close().receipts
    chance.shuffle(mixed)
    assert [row for row in rows_of(CAPABILITY, mixed) if row["session"] == "s1"] == rows_of(
        CAPABILITY, receipts
    )


def test_erased_turns_are_counted_but_neither_judged_nor_quoted():
    inputs = inputs_of(walk([1] * 4, semantic_state="hall").close().receipts)
    kept = pl.when(pl.col("episode").is_null()).then("canonical")
    inputs.frames["receipts"] = inputs.frames["receipts"].with_columns(kept)
    rows = derive_in_memory(CAPABILITY, inputs)
    assert set(rows.select("state", "action", "turns", "judged_turns", "advice").rows()) == {
        (None, action, 4, 0, "probe") for action in (None, f"sha256:{digest_of('right')}")
    }


@pytest.mark.parametrize(
    ("solved", "sound", "advice"),
    [
        pytest.param((50, 50), (500, 500), "reuse", id="often right"),
        pytest.param((3, 3), (500, 500), "probe", id="too few episodes to say"),
        pytest.param((5, 50), (500, 500), "abstain", id="right forecasts that lead nowhere"),
        pytest.param((50, 50), (100, 500), "abstain", id="success by luck"),
        pytest.param((0, 0), (500, 500), "reuse", id="no outcomes, and right forecasts"),
        pytest.param((0, 0), (0, 0), "probe", id="nothing judged"),
    ],
)
def test_the_advice_follows_from_where_the_intervals_lie(solved, sound, advice):
    given = counts(
        solved_episodes=solved[0], judged_episodes=solved[1], sound_turns=sound[0], judged_turns=sound[1]
    )
    assert advise(shares_of(given)).advice == advice


@pytest.mark.parametrize(
    ("solved_of_50", "pooled"),
    [pytest.param([45, 47, 44], 3, id="steady"), pytest.param([10, 12, 48, 11], 2, id="a change")],
)
def test_sessions_are_pooled_back_to_the_last_change(solved_of_50, pooled):
    sessions = [counts(solved_episodes=solved, judged_episodes=50) for solved in solved_of_50]
    assert sessions_since_change(sessions) == pooled


def test_no_number_of_dreams_changes_a_measurement_a_claim_or_the_capability_model(tmp_path):
    def findings(dreams):
        script = walk([1] * 18 + [2] * 2)
        rosy = DREAM | {"scores": {"success": 1}, "rollouts": [{"states": [{"cell": 1}]}]}
        for number in range(dreams):
            # In the agent's stream and in their own, about real turns and about episodes that never were.
            script.add("dream", rosy, f"e{number % 40}", number % 3, source=("agent", "dreamer")[number % 2])
        lab = Lab(tmp_path / str(dreams)).configure(claim_block(at_least=0.8))
        lab.run(script.close())
        claim = lab.claim()
        measured = lab.table("measurements").drop("ended_at").sort("metric").rows()
        return measured, (claim.state, claim.measured_value, claim.n), lab.table("capability_model").rows()

    awake = findings(0)
    assert awake[1] == ("live", 0.9, 20)
    assert awake[2]
    assert findings(1) == findings(2000) == awake


def test_the_command_answers_for_the_world_as_it_is_now(lab):
    lab.run(walk([1] * 60, "dry").close(), walk([1] * 4 + [2] * 26, "icy", day=1).close())

    def ask(*options):
        (found,) = glassmind("capability", *options, "--json", home=lab.home).json["capabilities"]
        return found

    now = ask()
    assert (now["sessions"], now["sessions_before_change"], now["overall"]["advice"]) == (
        ["icy"],
        1,
        "abstain",
    )
    assert next(iter(now["overall"]["failures"])) == "dynamics"
    assert ask("--floor", 0.05)["overall"]["advice"] == "reuse"
    (here,) = ask("--state", '{"cell": 0}', "--action", "right")["situations"]
    (elsewhere,) = ask("--state", '{"cell": 9}')["situations"]
    assert (here["turns"], here["advice"], elsewhere["turns"], elsewhere["advice"]) == (
        30,
        "abstain",
        0,
        "probe",
    )
    assert "walker on corridor: abstain" in glassmind("capability", home=lab.home).out


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        pytest.param((), 0, "No complete packet", id="an empty workspace"),
        pytest.param(("--agent", "nobody"), 2, 'no agent "nobody"', id="an unknown agent"),
        pytest.param(("--floor", "90"), 2, "between 0 and 1", id="a percentage"),
        pytest.param(("--option", "o", "--state", "1"), 2, "--option alone", id="an option in a state"),
    ],
)
def test_the_command_says_why_it_has_no_answer(lab, options, code, words):
    ran = glassmind("capability", *options, home=lab.home)
    assert ran.code == code
    assert words in ran.out + ran.err
