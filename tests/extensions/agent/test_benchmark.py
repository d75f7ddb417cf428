"""The arithmetic of benchmarks/learning.py."""

import json

import pytest

from extensions.agent.rehearsal import BENCHMARK, shortest_solution


def episode(steps, ending="solved", contradictions=0, options_cancelled=0):
    counts = {"steps": steps, "contradictions": contradictions, "options_cancelled": options_cancelled}
    return {"seed": 0, "ending": ending, "solved": ending == "solved", **counts}


def run_of(*episodes):
    return {"episodes": len(episodes), "results": list(episodes)}


def test_the_shortest_way_across_an_empty_room_is_two_sides_and_a_turn():
    assert shortest_solution("Empty-8x8", 0) == 5 + 1 + 5


def test_a_slow_solution_is_solved_but_not_within_one_and_a_half_times_the_shortest():
    # The shortest takes 5 steps, so 7 are within the bound and 8 are not.
    plays = [run_of(episode(5), episode(7)), run_of(episode(8), episode(3, "lost"))]
    assert BENCHMARK["solving_cells"]("Empty-5x5", plays) == ["3 of 4", "2 of 4", "0%", "1.33", "1.60"]


@pytest.mark.parametrize(
    ("morphology", "cells"),
    [
        pytest.param("swapped-actions", ["1 of 2", 1, 2, 4, 1, 0, 0, 1, 1, 1], id="from step 41 on"),
        pytest.param("unchanged", ["2 of 2", 2, 6, 6, 2, 0, 1, 1, 1, 1], id="from the start"),
    ],
)
def test_a_morphology_is_credited_only_with_what_follows_it_and_options_count_apart(morphology, cells):
    trainings = [
        run_of(episode(40, contradictions=4), episode(1, "solved", 3, 1), episode(0, "stop")),
        run_of(episode(9, "abstain", 1, 1), episode(250, "out_of_time"), episode(5, "budget")),
    ]
    assert BENCHMARK["morphology_cells"](morphology, trainings) == list(map(str, cells))


def test_finished_runs_are_resumed_only_under_their_own_settings(tmp_path):
    raw, kept = tmp_path / "raw.json", {"settings": {"episodes": 2}, "learning": [{}], "speed": []}
    assert BENCHMARK["finished_runs"](raw, {"episodes": 2})["learning"] == []
    raw.write_text(json.dumps(kept))
    assert BENCHMARK["finished_runs"](raw, {"episodes": 2}) == kept
    with pytest.raises(SystemExit, match="differ in episodes"):
        BENCHMARK["finished_runs"](raw, {"episodes": 50})
