from dataclasses import replace

import msgspec
import pytest

from extensions.agent.rehearsal import PERMUTE, play, run_episode, run_steps, shortest_solution
from glassmind_platform.errors import UsageError
from glassmind_platform.extensions.agent.baseline import MemoryAgent
from glassmind_platform.extensions.agent.reference import ReferenceAgent, objections_to
from glassmind_platform.extensions.agent.world import make_world
from glassmind_platform.extensions.learning.rules.deliberation import Deliberation
from glassmind_platform.extensions.learning.rules.scene import read_scene
from glassmind_platform.extensions.learning.rules.stops import StopReason
from glassmind_platform.receipts.canonical import canonical_json
from glassmind_platform.receipts.predicates import Truth, evaluate
from glassmind_platform.receipts.receipt import PPM, DreamBody, ForecastBody, RevisionBody

UNSEEN = range(5000, 5006)


def world_of(name, morphology=None):
    return make_world(f"MiniGrid-{name}-v0", permute=PERMUTE, morphology=morphology)


def truth_of(turn, predicate):
    states = {"before": turn.transition.before, "after": turn.transition.after}
    return evaluate(turn.proposal.forecast[predicate], states)


@pytest.mark.parametrize("name", ["DoorKey-8x8", "LavaCrossingS9N2", "FourRooms"])
def test_a_new_run_solves_larger_worlds_nearly_by_the_shortest_way(kept, name):
    world = world_of(name)
    _, episodes = play(world, kept, UNSEEN)
    for seed, episode in zip(UNSEEN, episodes, strict=True):
        assert episode.solved
        assert len(episode.turns) <= 1.5 * shortest_solution(name, seed)


@pytest.mark.parametrize("name", ["Unlock", "KeyCorridorS3R2", "BlockedUnlockPickup"])
def test_it_finds_a_new_goal_and_carries_its_rules_to_other_colours(kept, name):
    _, episodes = play(world_of(name), kept, range(10))
    assert all(episode.solved for episode in episodes[-4:])


def test_its_bodies_fit_the_receipt_format_and_it_cancels_exactly_when_the_falsifier_holds():
    _, episodes = play(world_of("DoorKey-5x5"), [], range(3))
    turns = [turn for episode in episodes for turn in episode.turns]
    for turn in turns:
        forecast = msgspec.json.decode(canonical_json(turn.proposal.forecast), type=ForecastBody)
        revision = msgspec.json.decode(canonical_json(turn.review.revision), type=RevisionBody)
        assert not msgspec.json.decode(canonical_json(turn.proposal.dream), type=DreamBody).causal_evidence
        assert sum(outcome.ppm for outcome in forecast.predicted_outcomes_ppm) <= PPM
        assert turn.proposal.decision["ranking"][0] == turn.proposal.action
        assert (
            turn.proposal.decision["option_id"]
            == turn.proposal.attestation["option_id"]
            == forecast.option_id
        )
        if truth_of(turn, "falsifier") is Truth.TRUE:
            assert revision.program_decision in ("cancel", "revise")
            assert turn.review.revision["belief_after"] != turn.review.revision["belief_before"]
            assert turn.review.certify_now
        else:
            assert (revision.program_decision, truth_of(turn, "expected_effect")) == ("continue", Truth.TRUE)
    assert {truth_of(turn, "falsifier") for turn in turns} == {Truth.TRUE, Truth.FALSE}


def test_a_foreseen_episode_needs_certifying_only_at_its_end(kept):
    _, (episode,) = play(world_of("DoorKey-8x8"), kept, [0])
    assert [turn.review.certify_now for turn in episode.turns] == [False] * (len(episode.turns) - 1) + [True]
    assert {truth_of(turn, "expected_progress_predicate") for turn in episode.turns} == {Truth.TRUE}


def test_without_certified_transitions_it_learns_nothing_and_abstains():
    world = world_of("DoorKey-8x8")
    agent = ReferenceAgent(world.ontology, "run")
    assert run_episode(agent, world, 0, "run", certify=False).stop.decision == "abstain"
    assert agent.beliefs.memory.rows() == []


def test_the_same_memory_and_seed_give_the_same_receipts(kept):
    first, second = (play(world_of("Unlock"), rows, range(2))[1] for rows in (kept, kept[::-1]))
    assert first == second


def test_dead_keys_cancel_the_option_and_the_old_lesson_still_works_where_it_applied(kept):
    agent, (episode,) = play(world_of("DoorKey-8x8", "dead-keys"), kept, [0], "dead keys")
    cancelled = episode.turns[episode.decisions.index("cancel")]
    assert cancelled.proposal.option_id
    assert truth_of(cancelled, "falsifier") is Truth.TRUE
    assert episode.turns[-1].proposal.option_id is None
    assert episode.stop.reason.value == "no_route"
    _, later = play(world_of("DoorKey-8x8"), agent.beliefs.memory.rows(), UNSEEN)
    assert all(episode.solved for episode in later)


def test_swapped_actions_are_learned_again_and_the_old_lesson_still_works_where_it_applied(kept):
    agent, episodes = play(world_of("DoorKey-8x8", "swapped-actions"), kept, UNSEEN, "swapped")
    assert any("cancel" in episode.decisions for episode in episodes)
    assert all(episode.solved for episode in episodes)
    assert set(episodes[-1].decisions) == {"continue"}
    _, later = play(world_of("DoorKey-8x8"), agent.beliefs.memory.rows(), UNSEEN)
    assert all(episode.solved for episode in later)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        pytest.param("Dynamic-Obstacles-6x6", StopReason.UNEXPLAINED_CHANGE, id="things move by themselves"),
        pytest.param("Fetch-5x5-N2", StopReason.UNSTABLE_OUTCOME, id="the goal is in the mission text"),
    ],
)
def test_a_world_beyond_the_language_ends_in_a_typed_stop(kept, name, reason):
    _, episodes = play(world_of(name), kept, range(80))
    assert episodes[-1].stop.reason is reason
    assert episodes[-1].stop.decision == "stop"


@pytest.mark.parametrize("name", ["Fetch-5x5-N2", "GoToDoor-5x5", "MemoryS7", "RedBlueDoors-6x6"])
def test_training_on_a_goal_that_it_cannot_see_stops_and_changes_no_later_play(kept, name):
    world = world_of(name)
    agent = ReferenceAgent(world.ontology, "beyond", kept, curious=True)
    assert run_steps(agent, world, 200, "beyond")[-1].stop.reason is StopReason.UNSTABLE_OUTCOME
    after, before = (
        play(world_of("Unlock"), rows, UNSEEN)[1] for rows in (agent.beliefs.memory.rows(), kept)
    )
    assert after == before


def test_probes_that_go_as_foreseen_are_not_repeated_and_need_certifying_only_at_the_end(kept):
    _, (episode,) = play(world_of("Empty-5x5"), kept, [0], options=False)
    assert episode.solved
    assert [turn.review.certify_now for turn in episode.turns] == [False] * (len(episode.turns) - 1) + [True]


def test_memory_under_another_relabelling_is_refused(kept):
    other = make_world("MiniGrid-Empty-5x5-v0", permute=PERMUTE + 1)
    with pytest.raises(UsageError, match="--permute"):
        ReferenceAgent(other.ontology, "run", kept)
    with pytest.raises(UsageError, match="--permute"):
        ReferenceAgent(kept[0]["ontology"], "run", kept).propose(other.reset(seed=0)[0])


def test_the_critic_refuses_a_plan_that_is_stale_unknown_or_risky(kept):
    world = world_of("DoorKey-8x8")
    observation, _ = world.reset(seed=0)
    deliberation = Deliberation(ReferenceAgent(world.ontology, "run", kept).beliefs)
    plan = deliberation.choose(read_scene(observation), world.actions, lambda plan: []).plan
    last = plan.steps[-1]
    risky = replace(plan, steps=(*plan.steps[:-1], replace(last, outlook=replace(last.outlook, risk=0.1))))
    assert objections_to(plan, observation) == []
    assert "stale_binding" in objections_to(plan, world.reset(seed=1)[0])
    assert objections_to(plan, observation | {"actions": []}) == ["unknown_action"]
    assert objections_to(risky, observation) == ["risks_the_episode"]
    assert objections_to(replace(risky, last_resort=True), observation) == []


def test_the_baseline_replays_a_state_it_knows_and_carries_nothing_to_another():
    small, large = world_of("Empty-5x5"), world_of("Empty-6x6")
    episodes = run_steps(MemoryAgent(small.ontology), small, 600, "train")
    agent = MemoryAgent(small.ontology, [turn.transition for episode in episodes for turn in episode.turns])
    replayed = run_episode(agent, small, 0, "play")
    assert replayed.solved
    assert {turn.proposal.forecast["reason_code"] for turn in replayed.turns} == {"replay_success"}
    assert "expected_effect" not in run_episode(agent, large, 0, "play").turns[0].proposal.forecast
