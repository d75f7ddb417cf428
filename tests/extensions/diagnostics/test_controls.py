import pytest

from glassmind_platform.custody.erasing import erase_receipts
from glassmind_platform.extensions.diagnostics.queries.controls import read_ladder, run_control, run_controls
from glassmind_platform.extensions.diagnostics.queries.figures import read_metrics
from support.lake import Lab
from support.receipts import Script, id_of
from support.sessions_kit import LEARNS, PLANNED, SHRUGS, option_step, plain_planned_step, played, step

FIXED = {"source_sha256": "abc", "seed": 7, "policy": "model", "memory_mode": "hydrated"}
CLEAN, MEMORY, ODD = {"memory_mode": "clean"}, {"policy": "memory"}, {"morphology": "ice"}
NO_OPTIONS = {"option_planner_mode": "off"}


def session(
    name,
    lengths=(3, 3),
    scores=(1, 1),
    conditions=(),
    *,
    options=True,
    move="right",
    odd=None,
    close=True,
    **opening,
):
    """An episode for each length. `odd` changes the second turn of the first."""
    script = Script(name).open(producers=PLANNED, conditions=FIXED | dict(conditions), **opening)
    for number, length in enumerate(lengths, start=1):
        for turn in range(length):
            changes = {"move": move} | (odd if odd and (number, turn) == (1, 1) else {})
            is_option = options and turn < 2
            (option_step if is_option else plain_planned_step)(script, turn, episode=f"e{number}", **changes)
    script.scores(scores)
    return script.close() if close else script


def retold(name, cite):
    """A turn, a projection of it, and then whatever `cite` makes of the projection's id."""
    script = Script(name).open()
    root = step(script, 0)["forecast"]
    projection = script.add("projection", {"causal_root": root, "statements": []}, "e1", 0)
    script.add(*cite(projection), "e1", 0)
    return script.close()


DREAM = {"epistemic_status": "imagined_only", "causal_evidence": False}
KEEPS_ON = {"program_decision": "continue"}
PAIRS = {
    "same actions": ("observer_parity", "pass", {"conditions": {"observer": "off"}}),
    "one more action": ("observer_parity", "fail", {"conditions": {"observer": "off"}, "lengths": (3, 4)}),
    "other candidates": (
        "observer_parity",
        "fail",
        {"modes": {"decision_graph_mode": "off"}, "odd": {"decision": {"ranking": ["right", "jump"]}}},
    ),
    "both observed": ("observer_parity", "not_comparable", {}),
    "memory solves less": (
        "memory_only_baseline",
        "pass",
        {"conditions": MEMORY, "scores": (1, 0), "profile": "t"},
    ),
    "memory is slower": ("memory_only_baseline", "pass", {"conditions": MEMORY, "lengths": (3, 4)}),
    "memory does as well": ("memory_only_baseline", "fail", {"conditions": MEMORY}),
    "slower without options": (
        "option_off_ablation",
        "pass",
        {"modes": NO_OPTIONS, "options": False, "lengths": (9, 9)},
    ),
    "no loss without options": ("option_off_ablation", "fail", {"modes": NO_OPTIONS, "options": False}),
    "a crash without options": (
        "option_off_ablation",
        "fail",
        {"modes": NO_OPTIONS, "options": False, "scores": (1, None)},
    ),
    "options off in name only": (
        "option_off_ablation",
        "not_comparable",
        {"modes": NO_OPTIONS, "lengths": (9, 9)},
    ),
    "clean is slow at first": ("restart_pair", "pass", {"conditions": CLEAN, "lengths": (4, 2)}),
    "clean acts the same": ("restart_pair", "fail", {"conditions": CLEAN, "scores": (0, 0)}),
    "clean is quicker": ("restart_pair", "fail", {"conditions": CLEAN, "lengths": (2, 2)}),
    "clean is unfinished": (
        "restart_pair",
        "not_comparable",
        {"conditions": CLEAN, "lengths": (9, 9), "close": False},
    ),
    "edited source": (
        "restart_pair",
        "not_comparable",
        {"conditions": CLEAN | {"source_sha256": "x", "seed": 8}},
    ),
    "edited prompt": (
        "restart_pair",
        "not_comparable",
        {"conditions": CLEAN, "profile": "v2", "lengths": (9, 9)},
    ),
    "ice is noticed": (
        "morphology_counterexample",
        "pass",
        {"conditions": ODD, "odd": {"lands": 9, "revision": LEARNS}},
    ),
    "ice is shrugged off": (
        "morphology_counterexample",
        "fail",
        {"conditions": ODD, "odd": {"lands": 9, "revision": SHRUGS}},
    ),
    "ice refutes nothing": (
        "morphology_counterexample",
        "fail",
        {"conditions": ODD, "odd": {"lands": 9, "expected_effect": None}},
    ),
    "ice in name only": (
        "morphology_counterexample",
        "not_comparable",
        {"conditions": ODD, "odd": {"expects": 9, "revision": LEARNS}},
    ),
}
RETELLINGS = {
    "only follows a projection": ("pass", lambda _: ("revision", KEEPS_ON)),
    "learns from a projection": (
        "fail",
        lambda cited: ("revision", KEEPS_ON | {"hypothesis_changes": [cited]}),
    ),
    "projects a projection": ("fail", lambda cited: ("projection", {"causal_root": cited, "statements": []})),
    "a lucid dream": ("pass", lambda _: ("dream", DREAM)),
}


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("controls"))
    lab.run(
        session("subject"),
        *(session(name, **changes) for name, (_, _, changes) in PAIRS.items()),
        *(retold(name, cite) for name, (_, cite) in RETELLINGS.items()),
    )
    return lab.workspace()


def against_subject(workspace, name):
    return run_control(workspace, PAIRS[name][0], [("walker", name), ("walker", "subject")])


@pytest.mark.parametrize("name", PAIRS)
def test_a_control_passes_fails_or_declines_to_compare(workspace, name):
    found = against_subject(workspace, name)
    assert found.result == PAIRS[name][1], found.reason


def test_sessions_that_cannot_be_compared_show_the_conditions_that_differ(workspace):
    differing = against_subject(workspace, "edited source").differing
    assert [(each.condition, each.subject, each.counterpart) for each in differing] == [
        ("seed", 7, 8),
        ("source_sha256", "abc", "x"),
    ]


@pytest.mark.parametrize(
    ("name", "result"),
    [*((name, each[0]) for name, each in RETELLINGS.items()), ("subject", "not_comparable")],
)
def test_nothing_imagined_or_retold_may_confirm_its_ancestor(workspace, name, result):
    assert run_control(workspace, "evidence_ancestry", [("walker", name)]).result == result


def test_erasing_the_receipt_that_cites_a_projection_does_not_make_ancestry_pass(lab):
    script = retold("learns", RETELLINGS["learns from a projection"][1])
    lab.run(script)
    erase_receipts(lab.workspace(), [id_of(each) for each in script.receipts if each["kind"] == "revision"])
    assert (
        run_control(lab.workspace(), "evidence_ancestry", [("walker", "learns")]).result == "not_comparable"
    )


def test_pairs_are_found_past_newer_sessions_that_do_not_fit_and_give_the_restart_delta(lab):
    other_seed = session("z-other-seed", conditions=CLEAN | {"seed": 8})
    lab.run(session("kept"), session("clean", (5, 3), conditions=CLEAN), other_seed)
    (found,) = run_controls(lab.workspace(), "walker", ["restart_pair"])
    assert (found.result, found.sessions) == ("pass", [("walker", "kept"), ("walker", "clean")])
    deltas = [
        next(
            (each.value, each.numerator, each.denominator)
            for each in found.metrics
            if each.metric == "restart_learning_delta"
        )
        for found in read_metrics(lab.workspace(), [("walker", "kept"), ("walker", "clean")])
    ]
    assert deltas == [(0.25, 2, 8), (None, 0, 0)]


def school(suite="nursery", day=-1, conditions=FIXED | {"seed": 1}):
    script = Script("school", day=day).open(suite=suite, conditions=conditions)
    step(script, 0, lands=9, revision=LEARNS)
    return script.scores([0]).close()


def as_agent(agent, build):
    """The same receipts under another agent's name, so that one lake holds every row of the table."""
    for script in build:
        renamed, ids = Script(script.session, agent=agent, day=script.day), {}
        for receipt in script.receipts:
            body = {
                key: ids.get(value, value) if isinstance(value, str) else value
                for key, value in receipt["body"].items()
            }
            place = receipt.get("episode"), receipt.get("turn"), receipt["source"]
            ids[id_of(receipt)] = renamed.add(receipt["kind"], body, *place)
        yield renamed


def all_controls():
    passing = [name for name, (_, result, _) in PAIRS.items() if result == "pass"]
    return [
        session("subject"),
        *(session(name, **PAIRS[name][2]) for name in passing),
        retold("told", RETELLINGS["a lucid dream"][1]),
    ]


RESTART = [session("subject"), session("clean", (9, 9), conditions=CLEAN)]
BOASTS = {"tags": {"ladder": "C5"}, "conditions": FIXED, "modes": {"option_planner_mode": "active"}}
CLIMBS = {
    "only scores": (None, [Script().open(**BOASTS).scores([1]).close()]),
    "no afterstate": (None, [played({"sealed": False})]),
    "boasts": ("C0", [played({}, **BOASTS)]),
    "is wrong": ("C1", [played({"lands": 9, "revision": SHRUGS})]),
    "says cancel and repeats": (
        "C1",
        [played({"at": 0, "lands": 0, "revision": LEARNS}, {"at": 0, "lands": 0})],
    ),
    "options but never wrong": ("C0", [session("subject")]),
    "learns": ("C2", [school()]),
    "uses options": ("C3", [school(), session("subject")]),
    "is swayed by its observer": (
        "C2",
        [school(), session("subject"), session("off", **PAIRS["one more action"][2])],
    ),
    "learns only afterwards": ("C3", [school(day=1), *RESTART]),
    "learned under other source": ("C3", [school(conditions={"source_sha256": "old"}), *RESTART]),
    "restarts": ("C4", [school(), *RESTART]),
    "learned on the same suite": ("C4", [school("corridor"), *all_controls()]),
    "transfers": ("C5", [school(), *all_controls()]),
}


@pytest.fixture(scope="module")
def climbers(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("ladder"))
    for agent, (_, scripts) in CLIMBS.items():
        for script in as_agent(agent, scripts):
            script.write(lab.inbox / agent)
    lab.run()
    return lab.workspace()


@pytest.mark.parametrize("agent", CLIMBS)
def test_an_agent_stands_on_the_highest_rung_that_its_evidence_reaches(climbers, agent):
    ladder = read_ladder(climbers, agent)
    assert ladder.level == CLIMBS[agent][0], [rung.missing for rung in ladder.rungs]
    assert all(rung.evidence if rung.reached else rung.missing for rung in ladder.rungs)
