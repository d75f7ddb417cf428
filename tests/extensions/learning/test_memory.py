import json
from dataclasses import replace

import pytest

from extensions.learning.toy_world import (
    ONTOLOGY,
    PAY,
    STEP,
    ToyWorld,
    new_run,
    observe,
    run_episode,
    toll_road,
)
from glassmind_platform.extensions.learning.rules.beliefs import Beliefs, Situation
from glassmind_platform.extensions.learning.rules.language import NO_EFFECT, Subject
from glassmind_platform.extensions.learning.rules.memory import (
    Memory,
    OntologyMismatchError,
    UnreadableMemoryError,
)
from glassmind_platform.extensions.learning.rules.printing import describe_rules
from glassmind_platform.extensions.learning.rules.scene import Roles
from glassmind_platform.extensions.learning.rules.stops import StopReason

AT_THE_GATE = observe("f0 t1", holds="c1")
PAYING = Situation(PAY, Roles("t1", "c1"))


def test_rows_survive_json_in_any_order(schooled):
    rows = schooled.memory.rows()
    assert Memory.from_rows(ONTOLOGY, reversed(json.loads(json.dumps(rows)))).rows() == rows


def test_what_a_run_keeps_is_what_its_transitions_derive_whichever_source_comes_first(schooled, lessons):
    later = run_episode(schooled, toll_road(1), ToyWorld(coins_work=False)).transitions
    assert Memory.derive(ONTOLOGY, later + lessons).rows() == schooled.memory.rows()


def test_every_rule_cites_real_transitions(schooled, lessons):
    models = [model for mechanism in schooled.mechanisms() for model in mechanism.to_json()["models"]]
    cited = [set(rule["evidence"]) for model in json.loads(json.dumps(models)) for rule in model["rules"]]
    assert cited
    assert all(ids and ids <= {lesson.evidence for lesson in lessons} for ids in cited)


def test_the_rules_print_for_a_person(schooled):
    text = describe_rules(schooled, ["kind", "mark"])
    assert "always: turn right" in text
    assert "if ahead.kind = s: the episode ends with a reward" in text
    assert "if ahead.kind = p: the episode ends with no reward" in text


def test_memory_and_evidence_of_another_ontology_are_refused(schooled, lessons):
    with pytest.raises(OntologyMismatchError, match='"toy", and this world has "other"'):
        Memory.from_rows("other", schooled.memory.rows())
    with pytest.raises(OntologyMismatchError):
        Memory.derive("other", lessons)


def test_a_damaged_row_is_refused(schooled):
    with pytest.raises(UnreadableMemoryError):
        Memory.from_rows(ONTOLOGY, [schooled.memory.rows()[0] | {"result": "["}])


def test_a_contradiction_lowers_a_model_only_for_its_subject_and_its_source(schooled):
    paying, stepping = Subject.effect_of(PAY), Subject.effect_of(STEP)
    old_model, untouched = schooled.mechanism(paying).hypotheses[0], schooled.mechanism(stepping).to_json()

    schooled.learn(ToyWorld(coins_work=False).step(AT_THE_GATE, PAY, schooled.source))

    demoted = next(h for h in schooled.mechanism(paying).hypotheses if h.id == old_model.id)
    assert 0 < demoted.posterior < old_model.posterior / 10
    assert schooled.outlook(PAYING).likeliest.effect == NO_EFFECT
    assert schooled.mechanism(stepping).to_json() == untouched
    next_run = new_run(schooled.memory, "next").outlook(PAYING)
    assert next_run.likeliest.effect != NO_EFFECT
    assert len(next_run.chances) == 2


def test_a_source_that_reverses_itself_opens_a_phase_and_overwrites_nothing():
    steps = [ToyWorld(coins_work=works).step(AT_THE_GATE, PAY) for works in (True, True, False)]
    rows = [row for row in Memory.derive(ONTOLOGY, steps).rows() if row["about"] == "effect"]
    assert [(row["phase"], row["count"]) for row in rows] == [(0, 2), (1, 1)]


def test_an_outcome_that_keeps_flipping_is_beyond_the_language_and_misleads_no_later_run(schooled):
    for works in (True, False) * 3:
        schooled.learn(ToyWorld(coins_work=works).step(AT_THE_GATE, PAY, schooled.source))
    assert schooled.beyond_language().reason is StopReason.UNSTABLE_OUTCOME
    assert len(new_run(schooled.memory, "next").outlook(PAYING).chances) == 1


def test_changes_that_no_effect_explains_teach_nothing_and_stop_the_run():
    beliefs = Beliefs(Memory(ONTOLOGY), "run")
    for _ in range(5):
        beliefs.learn(replace(ToyWorld().step(observe("f0 f0 f0"), PAY), after=observe("f0 f0 w0")))
    assert beliefs.memory.rows() == []
    assert (beliefs.beyond_language().reason, beliefs.beyond_language().decision) == (
        "unexplained_change",
        "stop",
    )


def test_the_steps_seen_add_up_over_runs_and_a_model_is_credited_with_those_that_it_fits():
    first = [ToyWorld().step(AT_THE_GATE, PAY, "first")] * 5
    second = [ToyWorld().step(scene, PAY, "second") for scene in (AT_THE_GATE, observe("f0 w0"))]
    broken = [ToyWorld(coins_work=False).step(AT_THE_GATE, PAY, "third")]
    for steps, words in (
        (first, "fits 5 of 5 steps seen"),
        (first + second, "fits 7 of 7 steps seen"),
        (first + second + broken, "fits 7 of 8 steps seen"),
        (first + second + broken, "fits 2 of 8 steps seen"),
    ):
        assert words in describe_rules(Beliefs(Memory.derive(ONTOLOGY, steps), "reader"), rivals=True)


@pytest.mark.parametrize(
    ("endings", "is_lawless"),
    [
        pytest.param({"a1": [1, 1], "a2": [1], "b1": [0], "b2": [0]}, False, id="a rule for each kind"),
        pytest.param({"a1": [1, 0]}, True, id="one thing ends in two ways"),
        pytest.param({"a1": [1], "a2": [0], "b1": [0]}, False, id="at most three rules"),
        pytest.param({"a1": [1], "a2": [0], "b1": [0], "b2": [1]}, True, id="four rules"),
    ],
)
def test_endings_that_follow_no_law_stop_the_run_and_later_runs_set_it_aside(schooled, endings, is_lawless):
    before = schooled.memory.rows()
    for code, rewards in endings.items():
        step = ToyWorld().step(observe(f"f0 {code}"), PAY, schooled.source)
        for reward in rewards:
            schooled.learn(replace(step, reward=reward, ended=True))
    stop, later = schooled.beyond_language(), new_run(schooled.memory, "next")
    assert (stop and stop.reason) == (StopReason.UNSTABLE_OUTCOME if is_lawless else None)
    assert (later.memory.rows() == before) is is_lawless
