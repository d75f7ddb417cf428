"""What is missing is neither a failure nor a pass, and the command answers the question that was asked."""

import pytest

from glassmind_platform.extensions.agent.setup import Setup
from glassmind_platform.extensions.learning.views import CAPABILITY
from support.cli import glassmind
from support.receipts import Script, cell_is
from support.views import rows_of

UNKNOWABLE = {"path": "/after/nowhere", "op": "eq", "value": 1}


def total(script):
    rows = rows_of(CAPABILITY, script.close().receipts)
    return next(row for row in rows if (row["state"], row["action"]) == (None, None))


def step(script, episode, turn=0, action=None, after=1, **forecast):
    stated = {"observation": {"cell": 0}, "selected_candidate": "right"} | forecast
    body = {"commitment_sha256": script.add("forecast", stated, episode, turn), "requested_action": "right"}
    acted = script.add("action", body | (action or {}), episode, turn)
    if after is not None:
        script.add(
            "afterstate", {"action_sha256": acted, "sealed_afterstate": {"cell": after}}, episode, turn
        )


def solving(count):
    script = Script().open()
    for number in range(count):
        script.turn(f"e{number}")
        script.add("outcome", {"scores": {"success": 1}}, f"e{number}")
    return script


@pytest.mark.parametrize(
    "forecast",
    [{}, {"expected_effect": UNKNOWABLE}, {"falsifier": cell_is(2)}, {"regress_predicate": cell_is(2)}],
    ids=["no predicate", "one that cannot be told", "only a falsifier", "only a regress"],
)
@pytest.mark.parametrize(
    "failing",
    [
        {"after": 2},
        {"action": {"runtime_accepted": False}, "after": None},
        {"action": {"accepted_action": 0}},
    ],
    ids=["unsolved", "refused", "altered"],
)
def test_a_turn_that_could_not_be_sound_is_not_judged(forecast, failing):
    script = Script().open()
    for number in range(40):
        step(script, f"e{number}", **forecast, **(failing if number < 5 else {}))
        script.add("outcome", {"scores": {"success": int(number >= 5)}}, f"e{number}")
    row = total(script)
    assert (row["judged_turns"], row["solved_episodes"], row["advice"]) == (0, 35, "reuse")
    assert sum(count for name, count in row.items() if name.endswith("_failures")) == 5


def test_a_refusal_counts_against_a_forecast_that_could_have_held():
    script = solving(3)
    step(script, "refused", action={"runtime_accepted": False}, after=None, expected_effect=cell_is(1))
    row = total(script)
    assert (row["sound_turns"], row["judged_turns"]) == (3, 4)


@pytest.mark.parametrize(
    ("last", "outcome"),
    [
        pytest.param({"success_predicate": cell_is(2)}, {"scores": {"success": None}}, id="a null score"),
        pytest.param({"success_predicate": UNKNOWABLE}, {"scores": {}}, id="an unknown last turn"),
        pytest.param({}, {"scores": {}, "status": "errored"}, id="an error"),
        pytest.param({"after": None}, {"scores": {"reward": 1}}, id="an incomplete last packet"),
        pytest.param(None, {"scores": {"success": None}}, id="an abstention"),
    ],
)
def test_a_missing_result_is_neither_unsolved_nor_grounds_for_reuse(last, outcome):
    script = Script().open()
    for episode in map(str, range(10)):
        script.turn(episode, 0, success_predicate=cell_is(2))
        if last is None:
            script.add("revision", {"program_decision": "abstain"}, episode, 1)
        else:
            step(script, episode, 1, **last)
        script.add("outcome", outcome, episode)
    row = total(script)
    assert (row["judged_episodes"], row["planning_failures"], row["sound_turns"]) == (0, 0, 10)
    assert (row["unresolved_episodes"], row["advice"]) == (10, "probe")


@pytest.mark.parametrize(("errors", "advice"), [(1, "reuse"), (30, "probe")])
def test_reuse_does_not_rest_on_the_few_episodes_that_have_a_result(errors, advice):
    script = solving(10)
    for episode in map(str, range(errors)):
        script.turn(episode)
        script.add("outcome", {"scores": {}, "status": "errored"}, episode)
    assert total(script)["advice"] == advice


def test_without_a_score_the_last_action_says_whether_it_was_solved():
    script = Script().open()
    for episode, cell in (("won", 2), ("lost", 1)):
        script.turn(episode, lands_on=cell, success_predicate=cell_is(2))
        script.add("revision", {"program_decision": "stop"}, episode, 1)
        script.add("outcome", {"scores": {}}, episode)
    row = total(script)
    assert (row["solved_episodes"], row["judged_episodes"]) == (1, 2)


def test_a_state_and_the_string_that_spells_it_have_a_row_each():
    script = Script().open()
    for number, state in enumerate([1, "1", True, "true"]):
        script.turn(f"e{number}", semantic_state=state)
    states = {row["state"] for row in rows_of(CAPABILITY, script.close().receipts)}
    assert states == {None, "1", '"1"', "true", '"true"'}


def test_the_command_leads_with_what_was_asked_and_says_what_it_left_out(lab):
    script = solving(20)
    script.turn("cut")
    script.add("outcome", {"scores": {}, "status": "skipped"}, "cut")
    lab.run(script.close())

    def ask(*options):
        return " ".join(glassmind("capability", *options, home=lab.home).out.split())

    assert ask("--state", 9, "--action", 1).startswith("walker on corridor, in 9 doing 1: probe")
    said = ask()
    assert said.startswith("walker on corridor: reuse")
    assert "leaves out 1 of 21 episodes" in said
    assert "inbox" not in said
    Script("later").open().close().write(lab.inbox)
    assert "1 file in the inbox" in ask()
    lab.run()
    assert "inbox" not in ask()


def test_training_says_that_its_last_episode_has_no_result(lab):
    ran = glassmind("agent", "train", "MiniGrid-Empty-5x5-v0", "--steps", 2, home=lab.home)
    assert "The steps ran out in the last episode" in ran.out
    assert "inbox" not in glassmind("capability", home=lab.home).out


def test_the_help_says_that_a_clean_training_is_kept(lab):
    words = glassmind("agent", "train", "--help", home=lab.home).out.replace("│", " ").split()
    assert "is still kept" in " ".join(words)


def test_play_that_adapts_has_its_own_profile_which_its_clean_control_shares():
    plain, adapting, control = (
        Setup(env_id="world", seed=0, episodes=1, **options).opening("codes", [])
        for options in ({}, {"adapt": True}, {"adapt": True, "clean": True})
    )
    assert plain["profile"] != adapting["profile"] == control["profile"]
    assert plain["suite"] == adapting["suite"]
