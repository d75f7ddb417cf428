from .kit.files import TEXT_FILES, arc_row, arc_win
from .kit.runs import only_run, refusal


def test_actions_are_counted_as_the_scorecard_counts_them(save):
    rows = [
        {"data": {"tokens": 12}},
        arc_row("RESET", full_reset=True),
        arc_row("ACTION1", 1, "GAME_OVER"),
        arc_row("ACTION1", 0, "GAME_OVER"),
        arc_row("RESET", 1),
        *arc_win(),
        arc_row("ACTION1", 0, "WIN"),
    ]
    run = only_run(save("game.jsonl", rows))
    assert [outcome["scores"] for outcome in run.outcomes.values()] == [
        {"actions": 2, "resets": 1, "levels_completed": 1, "level_rate": 0.5, "win_rate": 0},
        {"actions": 2, "resets": 0, "levels_completed": 2, "level_rate": 1, "win_rate": 1},
    ]
    assert (run.suite, len(run.of_kind("action")), run.of_kind("forecast")) == ("mz01", 4, [])


def test_twin_recordings_are_one_session_and_another_run_is_not(save):
    name = "mz01-abc.random.80.00000000-0000-0000-0000-000000000000.recording.jsonl"
    agents = only_run(save(name, [arc_row(0, 1), arc_row(0, 2, "WIN")]))
    assert agents.key == only_run(save("toolkit.jsonl", arc_win())).key
    assert agents.profile == {"player": "random.80"}
    assert "resets" not in agents.metrics
    other = [arc_row(0, 1, guid="g-2"), arc_row(0, 2, "WIN", guid="g-2")]
    assert only_run(save(name, other)).key != agents.key


def test_a_killed_recording_is_partial(save):
    killed = only_run(save("game.jsonl", TEXT_FILES["arc.jsonl"][:-10]))
    assert (killed.partial, killed.measure("actions")) == (True, (1, 1, 0))
    assert killed.session != only_run(save("game.jsonl", arc_win())).session


def test_a_playback_script_has_turns_but_no_outcome(save):
    rows = [{"data": {"action_input": {"id": 6, "data": {"game_id": "mz01-abc", "x": 3}}}}]
    run = only_run(save("script.jsonl", rows))
    assert [each["body"] for each in run.receipts[1:-1]] == [{"requested_action": {"id": "ACTION6", "x": 3}}]


def test_a_request_that_the_server_refused_is_neither_an_action_nor_a_run(save):
    blank = {"game_id": "", "guid": None, "state": "NOT_PLAYED", "score": 0, "frame": []}
    refused = {"data": blank | {"action_input": {"id": 0, "data": {}}}}
    opening, *steps = arc_win()
    run = only_run(save("game.jsonl", [refused, opening, refused, *steps]))
    assert run == only_run(save("game.jsonl", arc_win()))


def test_a_scorecard_that_the_steps_do_not_bear_out_is_refused(save):
    card = {"data": {"cards": {"mz01-abc": {"scores": [1]}}}}
    assert "scorecard as 1, but its results come to 2" in str(refusal(save("game.jsonl", [*arc_win(), card])))
