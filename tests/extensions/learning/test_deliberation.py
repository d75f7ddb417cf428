from dataclasses import replace

import pytest

from extensions.learning.toy_world import (
    ACTIONS,
    ONTOLOGY,
    PAY,
    SPIN,
    STEP,
    SWAP,
    ToyWorld,
    cautious,
    new_run,
    observe,
    run_episode,
    toll_road,
)
from glassmind_platform.extensions.learning.rules.beliefs import Beliefs
from glassmind_platform.extensions.learning.rules.deliberation import Deliberation
from glassmind_platform.extensions.learning.rules.dreams import dream
from glassmind_platform.extensions.learning.rules.forecasts import stands_in
from glassmind_platform.extensions.learning.rules.memory import Memory
from glassmind_platform.extensions.learning.rules.scene import read_scene
from glassmind_platform.extensions.learning.rules.stops import StopReason
from glassmind_platform.receipts.predicates import Truth, evaluate

# Turn to the coin, take it, three turns back, walk up, pay, and three steps to the star.
SHORTEST_TOLL_ROAD = [SPIN, SWAP, SPIN, SPIN, SPIN, STEP, PAY, STEP, STEP, STEP]


def first_plan(beliefs, observation):
    return Deliberation(beliefs).choose(read_scene(observation), ACTIONS[:4], cautious).plan


def torn_about_paying(schooled):
    run_episode(schooled, toll_road(1), ToyWorld(coins_work=False))
    return new_run(schooled.memory, "torn")


def test_a_new_run_takes_the_shortest_way_on_a_mark_it_never_saw(schooled):
    episode = run_episode(schooled, toll_road(7))
    assert [step.action for step in episode.transitions] == SHORTEST_TOLL_ROAD


def test_one_option_is_compiled_again_after_each_step_and_its_predicates_hold(schooled):
    episode = run_episode(schooled, toll_road(1))
    assert len({plan.option.id for plan in episode.plans}) == 1
    assert [len(plan.steps) for plan in episode.plans] == list(range(10, 0, -1))
    for plan, real in zip(episode.plans, episode.transitions, strict=True):
        step, states = plan.option.steps[0], {"before": real.before, "after": real.after}
        assert plan.follows_option
        assert evaluate(stands_in(step.before), states) is Truth.TRUE
        truths = [evaluate(each, states) for each in (step.prediction, step.progress, step.falsifier)]
        assert truths == [Truth.TRUE, Truth.TRUE, Truth.FALSE]


@pytest.mark.parametrize(
    ("scene", "shortfall"),
    [
        pytest.param(toll_road(1) | {"at": [1, 0]}, "not_applicable", id="elsewhere"),
        pytest.param(toll_road(2), "not_bound", id="other things"),
    ],
)
def test_an_option_does_not_outrank_exploration_in_another_scene(schooled, scene, shortfall):
    assert first_plan(schooled, toll_road(1)).option.shortfalls(read_scene(scene)) == [shortfall]


def test_an_option_needs_a_goal_competence_and_familiar_ground(schooled):
    option = first_plan(schooled, toll_road(1)).option
    doubtful = tuple(
        replace(step, familiar=False, outlook=replace(step.outlook, chances={step.outcome: 0.5}))
        for step in option.steps
    )
    assert replace(option, goal=None, steps=doubtful).shortfalls(read_scene(toll_road(1))) == [
        "no_goal_predicate",
        "below_competence_floor",
        "out_of_distribution",
    ]


def test_a_dream_splits_where_the_models_part_and_changes_no_memory(schooled):
    beliefs = torn_about_paying(schooled)
    kept = beliefs.memory.rows()
    rollout = first_plan(beliefs, toll_road(1)).dream
    assert rollout.first_disagreement == SHORTEST_TOLL_ROAD.index(PAY)
    assert [len(branch.outcomes) for branch in rollout.branches] == [8, 8]
    assert sum(branch.probability for branch in rollout.branches) == pytest.approx(1)
    assert (rollout.to_json()["epistemic_status"], rollout.to_json()["causal_evidence"]) == (
        "imagined_only",
        False,
    )
    assert beliefs.memory.rows() == kept


@pytest.mark.parametrize("horizon", [3, 9])
def test_a_dream_looks_four_to_eight_steps_ahead(schooled, horizon):
    with pytest.raises(ValueError, match="4 to 8"):
        dream(schooled, first_plan(schooled, toll_road(1)).steps, horizon)


def test_the_step_on_which_models_differ_is_a_probe_that_settles_them(schooled):
    beliefs = torn_about_paying(schooled)
    first, second = (run_episode(beliefs, toll_road(1)) for _ in range(2))
    assert [plan.steps[0].action for plan in first.plans if plan.reason == "tell_models_apart"] == [PAY]
    assert {plan.reason for plan in second.plans} == {"follow_option"}
    assert first.won


def test_every_safe_probe_comes_before_one_that_risks_the_episode(schooled):
    episode = run_episode(schooled, observe("f0 p0 s0"))
    assert [plan.last_resort for plan in episode.plans] == [False] * (len(episode.plans) - 1) + [True]
    assert len(episode.plans) > 4
    assert run_episode(schooled, observe("f0 p0 s0")).stop.reason is StopReason.NO_ROUTE


def test_a_contradicted_lesson_gets_another_chance_in_the_same_run(schooled):
    broken = [run_episode(schooled, toll_road(1), ToyWorld(coins_work=False)) for _ in range(3)]
    assert {episode.stop.reason for episode in broken} == {StopReason.NO_ROUTE}
    assert run_episode(schooled, toll_road(1)).won


def test_actions_that_trade_places_are_learned_again(schooled):
    run_episode(schooled, toll_road(1))
    traded = ToyWorld(traded={STEP: PAY, PAY: STEP})
    episodes = [run_episode(schooled, toll_road(1), traded) for _ in range(3)]
    assert all(episode.won for episode in episodes)
    assert len(episodes[-1].plans) == len(SHORTEST_TOLL_ROAD)


def test_with_options_off_no_step_follows_one(schooled):
    episode = run_episode(schooled, toll_road(1), options=False)
    assert all(plan.option is None for plan in episode.plans)
    assert len(episode.plans) > len(SHORTEST_TOLL_ROAD)


def test_a_world_without_reward_ends_in_an_abstention():
    stop = run_episode(Beliefs(Memory(ONTOLOGY), "run"), observe("f0 f0 w0")).stop
    assert (stop.reason, stop.decision) == (StopReason.NO_GOAL_KNOWN, "abstain")


def test_no_step_is_taken_that_the_critic_refuses(schooled):
    episode = run_episode(schooled, toll_road(1), critic=lambda plan: ["no"])
    assert (episode.transitions, episode.stop.reason) == ([], StopReason.CRITIC_REFUSED)
