"""Sessions that leave something out, or only say something, and must gain nothing by it."""

import pytest

from extensions.diagnostics.test_controls import CLEAN, FIXED, MEMORY, ODD, all_controls, school, session
from glassmind_platform.extensions.diagnostics.queries.controls import read_ladder, run_control
from support.lake import Lab
from support.receipts import Script, digest_of
from support.sessions_kit import LEARNS, PLANNED, plain_planned_step, step


def ending(name, outcomes, conditions=(), turns=(0, 1, 2), **closing):
    """An episode with these turns for each outcome, which is a score, a status, or None for no outcome."""
    script = Script(name).open(producers=PLANNED if turns else None, conditions=FIXED | dict(conditions))
    for number, outcome in enumerate(outcomes, start=1):
        for turn in turns:
            plain_planned_step(script, turn, episode=f"e{number}")
        if isinstance(outcome, str):
            script.add("outcome", {"scores": {}, "status": outcome}, f"e{number}")
        elif outcome is not None:
            script.add("outcome", {"scores": {"success": outcome}}, f"e{number}")
    return script.close(**closing)


def acts_twice(name):
    script = session(name, close=False)
    for copy in range(1, 4):
        script.add("action", {"requested_action": "right", "sdk_call_id": copy}, "e1", 0, "observer")
    return script.close()


def says_it_was_wrong(name):
    """Its state is private, so the contradiction is only its own word."""
    script = Script(name).open(conditions=FIXED | ODD)
    ids = step(script, 0, sealed=False)
    after = {"sealed_afterstate_sha256": digest_of({"cell": 9}), "verdicts": {"dynamics": "contradicted"}}
    script.add("afterstate", {"action_sha256": ids["action"]} | after, "e1", 0)
    script.add("revision", LEARNS, "e1", 0)
    return script.scores([0]).close()


BASELINE, RESTART = "memory_only_baseline", "restart_pair"
SESSIONS = {
    "solves all": lambda name: ending(name, [1, 1]),
    "skips what it fails": lambda name: ending(name, [1, "skipped"]),
    "stops while ahead": lambda name: ending(name, [1]),
    "records no turns": lambda name: ending(name, [1, 0], turns=()),
    "leaves out a turn": lambda name: ending(name, [1, 0], turns=(0, 2)),
    "memory": lambda name: ending(name, [1, 0], MEMORY),
    "memory skips too": lambda name: ending(name, [0, "skipped"], MEMORY),
    "memory is unscored": lambda name: ending(name, [1, None], MEMORY),
    "memory crashes": lambda name: ending(name, [1, "errored"], MEMORY),
    "clean is cut short": lambda name: ending(name, [1, 0], CLEAN, turns=(0, 1), partial=True),
    "its observer acts": acts_twice,
    "unobserved": lambda name: session(name, conditions={"observer": "off"}),
    "says it was wrong": says_it_was_wrong,
}


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("unearned"))
    lab.run(*(make(name) for name, make in SESSIONS.items()))
    return lab.workspace()


@pytest.mark.parametrize(
    ("control", "subject", "counterpart", "result"),
    [
        (BASELINE, "solves all", "memory", "pass"),
        (BASELINE, "skips what it fails", "memory", "fail"),
        (BASELINE, "skips what it fails", "memory skips too", "pass"),
        (BASELINE, "stops while ahead", "memory", "not_comparable"),
        (BASELINE, "records no turns", "memory", "fail"),
        (BASELINE, "leaves out a turn", "memory", "fail"),
        (BASELINE, "solves all", "memory is unscored", "not_comparable"),
        (BASELINE, "solves all", "memory crashes", "not_comparable"),
        (RESTART, "solves all", "clean is cut short", "not_comparable"),
        ("observer_parity", "its observer acts", "unobserved", "not_comparable"),
        ("morphology_counterexample", "solves all", "says it was wrong", "fail"),
    ],
)
def test_a_control_is_not_passed_on_what_is_missing_or_only_said(
    workspace, control, subject, counterpart, result
):
    found = run_control(workspace, control, [("walker", subject), ("walker", counterpart)])
    assert found.result == result, found.reason


@pytest.mark.parametrize("day", [-2, None], ids=["earlier", "undated"])
def test_ground_on_which_another_source_learned_is_not_new(lab, day):
    rehearsal = Script("rehearsal", day=day).open(conditions={"source_sha256": "older"})
    step(rehearsal, 0, lands=9, revision=LEARNS)
    lab.run(school(), rehearsal.scores([0]).close(), *all_controls())
    ladder = read_ladder(lab.workspace(), "walker")
    assert ladder.level == "C4"
    assert "rehearsal learned on corridor" in ladder.rungs[5].missing[0]
