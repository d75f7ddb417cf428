import pytest
from hypothesis import given
from hypothesis import strategies as st

from extensions.learning.toy_world import PAY, SIDESTEP, SPIN, STEP, SWAP, ToyWorld, observe
from glassmind_platform.extensions.learning.rules.language import NO_EFFECT, Effect, Ending, explain
from glassmind_platform.extensions.learning.rules.scene import Roles, UnreadableObservationError, read_scene
from glassmind_platform.extensions.learning.rules.synthesis import synthesize

OPENS = Effect(ahead="f0")


@pytest.mark.parametrize(
    ("ahead", "action", "words"),
    [
        pytest.param("f0", STEP, "move forward", id="a step"),
        pytest.param("w0", STEP, "nothing changes", id="a blocked step"),
        pytest.param("w0", SIDESTEP, "move right", id="a sidestep"),
        pytest.param("w0", SPIN, "turn right", id="a turn"),
        pytest.param("c2", SWAP, "held becomes what was ahead, ahead becomes what was held", id="a swap"),
        pytest.param("t1", PAY, "held becomes h0, ahead becomes f0", id="two things change"),
    ],
)
def test_a_transition_is_explained_by_one_effect(ahead, action, words):
    step = ToyWorld().step(observe(f"f0 {ahead}", "f0 f0", holds="c1"), action)
    assert explain(read_scene(step.before), read_scene(step.after)).describe() == words


def test_a_change_of_one_attribute_carries_over_to_things_that_differ_in_another():
    effect = explain(read_scene(observe("f00 l10", holds=None)), read_scene(observe("f00 l11", holds=None)))
    assert effect.on_roles(Roles("l70", "")) == Roles("l71", "")


@pytest.mark.parametrize(
    "after",
    [
        pytest.param(observe("f0 f0 w0"), id="a distant cell changes"),
        pytest.param(observe("f0 f0 f0", at=(2, 0)), id="a jump"),
        pytest.param(observe("f0"), id="the grid shrinks"),
    ],
)
def test_a_change_beyond_the_language_has_no_explanation(after):
    assert explain(read_scene(observe("f0 f0 f0")), read_scene(after)) is None


@pytest.mark.parametrize(
    "observation",
    [
        pytest.param({}, id="empty"),
        pytest.param(observe("f0 f0", heading=(1, 1)), id="a diagonal heading"),
        pytest.param(observe("f0 f0", at=(5, 0)), id="outside the grid"),
        pytest.param(observe("f0 f0", "f0"), id="ragged"),
        pytest.param(observe("f0 =."), id="a reserved character"),
    ],
)
def test_a_malformed_observation_is_refused(observation):
    with pytest.raises(UnreadableObservationError, match="grid"):
        read_scene(observation)


def test_synthesis_finds_a_relation_that_holds_for_a_mark_never_seen():
    facts = {Roles(f"t{a}", f"c{b}"): OPENS if a == b else NO_EFFECT for a in "123" for b in "123"}
    best = synthesize(facts | {Roles("w1", "c1"): NO_EFFECT}, NO_EFFECT)[0]
    assert [rule.describe(["kind", "mark"]) for rule in best.rules] == [
        "if ahead.kind = t and ahead.mark = held.mark: ahead becomes f0"
    ]
    assert [best.predict(Roles("t9", held)) for held in ("c9", "c8")] == [OPENS, NO_EFFECT]


def test_thin_evidence_leaves_rival_models():
    facts = {Roles("t1", "c1"): OPENS, Roles("t1", ""): NO_EFFECT, Roles("w0", "c1"): NO_EFFECT}
    assert {model.predict(Roles("t1", "c2")) for model in synthesize(facts, NO_EFFECT)} == {OPENS, NO_EFFECT}


codes = st.sampled_from(["", *(kind + mark + state for kind in "abc" for mark in "01" for state in "01")])


@given(st.dictionaries(st.builds(Roles, codes, codes), st.sampled_from(Ending), max_size=14))
def test_every_model_reproduces_every_fact_whatever_their_order(facts):
    models = synthesize(facts, Ending.NONE)
    assert models
    assert all(model.predict(roles) is ending for model in models for roles, ending in facts.items())
    assert synthesize(dict(reversed(facts.items())), Ending.NONE) == models
