import pytest

from glassmind_platform.extensions.learning.sections.dreams import DreamedTurn, _row
from glassmind_platform.report.publishing import publish
from support.receipts import Script

GRID = {"grid": ["a b", "a a"], "at": [0, 0], "heading": [1, 0], "holds": None}


def page_with_dream(lab, rollouts, **forecast):
    script = Script().open()
    script.turn("e", 0, lands_on=7, **forecast)
    script.add(
        "dream", {"epistemic_status": "imagined_only", "causal_evidence": False, "rollouts": rollouts}, "e", 0
    )
    lab.run(script.close())
    return publish(lab.workspace()).report.read_text()


def test_a_dream_is_marked_as_imagined_beside_what_happened(lab):
    branches = [
        {"probability_ppm": 500_000, "states": [{"cell": 1}, {"cell": 2}]},
        {"probability_ppm": 250_000, "states": [{"cell": 1}, {"cell": 3}]},
        {"probability_ppm": 250_000, "states": [{"cell": 4}]},
    ]
    page = page_with_dream(lab, branches)
    imagined, _, happened = page.partition('data-heading="Imagined only"')[2].partition("What happened")
    assert "<code>cell 1</code> (75%)" in imagined
    assert "<code>cell 4</code> (25%)" in imagined
    assert "<code>cell 7</code>" in happened
    assert "Where it is reliable" in page


@pytest.mark.parametrize(
    "rollouts",
    [
        pytest.param("<script>", id="text"),
        pytest.param([None, {"states": []}, {"states": "<script>"}], id="no states"),
        pytest.param(
            [{"probability_ppm": "x", "states": [{"at": ["<script>", 1], "cell": 3}, 5]}], id="odd states"
        ),
    ],
)
def test_a_dream_of_any_shape_is_shown_as_text(lab, rollouts):
    page = page_with_dream(lab, rollouts, observation=GRID)
    assert "&lt;script&gt;" in page
    assert "<script>" not in page


def test_a_dream_that_went_wrong_is_preferred_to_a_newer_one_that_came_true(lab):
    scripts = []
    for day, (session, lands_on) in enumerate([("surprised", 7), ("smooth", 1)]):
        script = Script(session, day=day).open()
        script.turn("e", 0, lands_on=lands_on)
        dream = {"epistemic_status": "imagined_only", "causal_evidence": False}
        script.add("dream", dream | {"rollouts": [{"states": [{"cell": 1}]}]}, "e", 0)
        scripts.append(script.close())
    lab.run(*scripts)
    assert "Episode e of session surprised" in publish(lab.workspace()).report.read_text()


def test_reliability_is_told_in_plain_words_and_names_the_score_that_it_lacks(lab):
    card = page_with_dream(lab, []).partition('class="card capability"')[2].partition("</section>")[0]
    assert "Taking the action <code>" in card
    assert "1 turn: the world did not do as it forecast" in card
    assert "score <code>success</code> reaches 1" in card
    assert "morphology" not in card


POSE = {"at": [0, 0], "heading": [1, 0], "holds": None}
TAKES = POSE | {"holds": "b", "cell": [1, 0], "becomes": "a"}


@pytest.mark.parametrize(
    ("states", "words"),
    [
        pytest.param([POSE, TAKES], "nothing changes", id="an ending that comes only later"),
        pytest.param([POSE | {"at": [1, 0]}, POSE], "moves to (1, 0)", id="a move"),
        pytest.param([POSE | {"heading": [0, 1]}, POSE], "turns to face down", id="a turn"),
        pytest.param(
            [TAKES], "now holds b; cell (1, 0) becomes a; the episode ends with a reward", id="a last step"
        ),
    ],
)
def test_a_step_on_a_grid_is_told_by_what_changes(states, words):
    dream = {"rollouts": [{"states": states, "goal_result": "win"}]}
    after = GRID | {"grid": ["a b", "a c"], "reward": 0, "ended": True}
    row = _row(DreamedTurn(0, dream, {"observation": GRID}, {"sealed_afterstate": after}, "contradicted"))
    assert [future.next_state for future in row.futures] == [words]
    assert row.happened == "cell (1, 1) becomes c; the episode ends with no reward"
