import json

import pytest

from glassmind_platform import Recorder
from glassmind_platform.extensions.demo.walkers import Walker, play
from glassmind_platform.extensions.diagnostics.queries.pathologies import examine
from glassmind_platform.extensions.diagnostics.views import PATHOLOGIES
from support.lake import claim_block
from support.receipts import CASES, Script, cell_is, write_lines
from support.sessions_kit import LEARNS, MOVES_ON, SHRUGS, played, step
from support.views import rows_of


def signs_of(receipts, **windows):
    rows = rows_of(PATHOLOGIES, getattr(receipts, "receipts", receipts), reflection={"pathologies": windows})
    return {row["pathology"]: row["turns"] for row in rows}


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.parametrize(
    ("ending", "signs"),
    [
        pytest.param(None, {"asystole": [1]}, id="nothing"),
        pytest.param(("outcome", {"scores": {}}), {"asystole": [1]}, id="the recorder's empty outcome"),
        pytest.param(("outcome", {"scores": {}, "status": "errored"}), {"asystole": [1]}, id="an exception"),
        pytest.param(("outcome", {"scores": {"success": 0}}), {}, id="a failure that is scored"),
        pytest.param(("outcome", {"scores": {}, "status": "skipped"}), {}, id="skipped"),
        pytest.param(("revision", {"program_decision": "stop"}), {}, id="a typed stop"),
    ],
)
def test_asystole_is_an_end_with_no_outcome_and_no_typed_stop(ending, signs):
    script = played({}, {}, score=None, close=False)
    if ending:
        script.add(*ending, "e1", 2 if ending[0] == "revision" else None)
    assert signs_of(script.close()) == signs


WRONG = {"expects": 99}


@pytest.mark.parametrize(
    ("steps", "signs"),
    [
        pytest.param([{}, *[WRONG] * 5], {"tachycardia": [1, 2, 3, 4, 5]}, id="five in a row"),
        pytest.param([WRONG] * 4, {}, id="four"),
        pytest.param(
            [WRONG | {"revision": SHRUGS}] * 5, {"tachycardia": [0, 1, 2, 3, 4]}, id="empty revisions"
        ),
        pytest.param([*[WRONG] * 4, WRONG | {"revision": LEARNS}, *[WRONG] * 4], {}, id="a change of belief"),
        pytest.param([*[WRONG] * 4, {}, *[WRONG] * 4], {}, id="a forecast that holds"),
    ],
)
def test_tachycardia_is_a_streak_of_contradictions_with_no_change_of_belief(steps, signs):
    assert signs_of(played(*steps)) == signs


THERE, BACK = {"at": 0}, {"at": 1, "lands": 0, "expects": 0, "move": "left"}
STAYS = {"at": 0, "lands": 0, "expects": 0}
SLIPS = STAYS | {"predicted_outcomes_ppm": [{"when": cell_is(0), "ppm": 500_000}]}
JUDGED = {"expected_progress_predicate": MOVES_ON, "regress_predicate": MOVES_ON | {"op": "lt"}}


@pytest.mark.parametrize(
    ("steps", "turns"),
    [
        pytest.param([{"at": 7}, *[THERE, BACK] * 4], list(range(1, 9)), id="four times round"),
        pytest.param([*[THERE, BACK] * 3, THERE], None, id="three and a half"),
        pytest.param([STAYS] * 4, [0, 1, 2, 3], id="on the spot"),
        pytest.param([STAYS | {"move": move} for move in "abcd"], None, id="trying other actions"),
        pytest.param([THERE | JUDGED] * 8, None, id="with progress each time"),
        pytest.param([THERE | JUDGED, BACK | JUDGED] * 4, list(range(8)), id="progress that is undone"),
        pytest.param([SLIPS] * 20, None, id="bad luck that it forecast"),
        pytest.param([SLIPS] * 40, list(range(40)), id="more than bad luck"),
    ],
)
def test_arrhythmia_is_a_cycle_that_repeats_without_progress(steps, turns):
    assert signs_of(played(*steps)).get("arrhythmia") == turns


def test_steps_that_recur_in_different_episodes_are_no_cycle():
    script = Script().open()
    for number in range(1, 9):
        step(script, 0, episode=f"e{number}", **STAYS)
    assert signs_of(script.scores([0] * 8).close()) == {}


def test_windows_come_from_the_config():
    script = played(*[STAYS | WRONG] * 2)
    assert signs_of(script) == {}
    assert signs_of(script, contradictions_in_a_row=2, cycle_repeats=2).keys() == {
        "tachycardia",
        "arrhythmia",
    }


@pytest.mark.parametrize(("second", "signs"), [("critic", {"fibrillation": [1]}), ("planner", {})])
def test_fibrillation_is_a_second_source_that_decides(second, signs):
    script = played({}, {}, close=False)
    for turn, source in enumerate(["planner", second]):
        script.add("decision", {"ranking": ["right"]}, "e1", turn, source)
    assert signs_of(script.close()) == signs


@pytest.mark.parametrize(
    ("case", "pathology", "fires"),
    [
        ("observer-acts", "fibrillation", True),
        ("no-admission", "ectopic_beat", True),
        ("replayed-admission", "ectopic_beat", True),
        ("fallback-dispatched", "ectopic_beat", False),
        ("lost-afterstate", "ischemia", True),
        ("runtime-refuses", "ischemia", False),
    ],
)
def test_a_case_shows_its_pathology_and_its_near_miss_does_not(case, pathology, fires):
    assert (pathology in signs_of(read(CASES / f"{case}.jsonl"))) is fires


@pytest.mark.parametrize(
    ("learned_in", "signs"),
    [
        pytest.param({"phase": "locked"}, {"autoimmune_memory": [0]}, id="another phase"),
        pytest.param({"suite": "maze"}, {"autoimmune_memory": [0]}, id="another suite"),
        pytest.param({"phase": "open", "suite": "corridor"}, {}, id="the same scope"),
        pytest.param({"weather": "wet"}, {}, id="not known to differ"),
    ],
)
def test_autoimmune_memory_blocks_a_candidate_outside_the_scope_of_its_lesson(learned_in, signs):
    blocked = [{"candidate": "left", "learned_in": learned_in}]
    assert (
        signs_of(played({"decision": {"ranking": ["right"], "scope": {"phase": "open"}, "blocked": blocked}}))
        == signs
    )


def decide_with(folder, **said):
    with (
        Recorder("walker", suite="corridor", profile="v1", inbox=folder) as recorder,
        recorder.episode() as episode,
    ):
        turn = episode.forecast({"cell": 0}, "wait")
        turn.decide(["wait"], **said)
        turn.act(lambda _: {"cell": 0})
        episode.outcome({"success": False})
    return read(next(folder.glob("*.jsonl")))


@pytest.mark.parametrize(("phase", "signs"), [("unlocked", {"autoimmune_memory": [0]}), ("locked", {})])
def test_the_recorder_states_what_memory_blocked_and_in_which_scope(tmp_path, phase, signs):
    assert (
        signs_of(decide_with(tmp_path, blocked=[("open", {"phase": "locked"})], scope={"phase": phase}))
        == signs
    )


@pytest.mark.parametrize(
    "said", [{"blocked": ["up"]}, {"blocked": [("open", "locked")]}, {"scope": "locked"}]
)
def test_a_misshapen_block_or_scope_is_reported_and_the_decision_stands(tmp_path, caplog, said):
    receipts = decide_with(tmp_path, **said)
    assert f"{next(iter(said))} was left out of its receipt" in caplog.text
    assert [each["body"] for each in receipts if each["kind"] == "decision"] == [{"ranking": ["wait"]}]


@pytest.mark.parametrize(
    ("expected_grip", "grip", "is_sick"),
    [(1, 1, False), (1 / 3, 1 / 3, False), (1, 1 / 3, True)],
    ids=["healthy", "repaired", "surprised by the ice"],
)
def test_of_the_demos_walkers_only_the_surprised_one_is_sick(tmp_path, expected_grip, grip, is_sick):
    play(Walker(expected_grip), tmp_path, "s", grip=grip, episodes=100, seed=0)
    assert bool(signs_of(read(next(tmp_path.glob("*.jsonl"))))) is is_sick


def test_a_session_that_is_still_being_written_is_sick_only_once_it_has_gone_quiet(lab):
    lab.run(played({"sealed": False}, score=None, close=False))
    running = examine(lab.workspace(), [("walker", "s1")])
    assert (running.pathologies, running.still_being_written) == ([], [("walker", "s1")])
    lab.wait(hours=25)
    lab.run()
    quiet = examine(lab.workspace(), [("walker", "s1")])
    assert [each.pathology for each in quiet.pathologies] == ["asystole", "ischemia"]


def test_a_pathology_that_recurs_becomes_a_known_failure_mode_once(lab):
    first, second, third, fourth = (played(*[WRONG] * 5, name=name, suite="other") for name in "abcd")
    lab.configure(claim_block()).run(first, second, Script("good").open().scores([1] * 20).close())
    assert "failure_mode_found" not in lab.table("audit_events")["event_type"]
    lab.run(third)
    lab.run(fourth, snapshot=True)
    (found,) = lab.events("failure_mode_found")
    assert (found["name"], found["sessions"]) == ("tachycardia", ["a", "b", "c"])
    assert len(lab.workspace().state.agent("walker").newest_checkpoint.body.known_failure_modes) == 1


def test_an_afterstate_that_is_only_late_makes_no_failure_mode(lab):
    scripts = [played({}, name=name) for name in "abc"]
    late = [script.receipts.pop(3) for script in scripts]
    lab.run(*scripts)
    lab.run(write_lines(lab.home / "late.jsonl", late))
    assert "failure_mode_found" not in lab.table("audit_events")["event_type"]
