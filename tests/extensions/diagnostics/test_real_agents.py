"""Agents that really run, through the real recorder."""

import random
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium

from extensions.agent.rehearsal import PERMUTE, run_episode
from glassmind_platform import Recorder, after
from glassmind_platform.extensions.agent.baseline import MemoryAgent
from glassmind_platform.extensions.agent.reference import ReferenceAgent
from glassmind_platform.extensions.agent.world import make_world
from glassmind_platform.extensions.diagnostics.queries.controls import read_ladder, run_controls
from glassmind_platform.extensions.diagnostics.queries.explaining import explain_episode
from glassmind_platform.extensions.diagnostics.queries.pathologies import read_pathologies

EXAMPLES = Path(__file__).parents[3] / "examples"
FORECAST_ARGUMENTS = {
    "expect": "expected_effect",
    "falsifier": "falsifier",
    "progress": "expected_progress_predicate",
    "regress": "regress_predicate",
    "success": "success_predicate",
    "outcomes": "predicted_outcomes_ppm",
    "belief": "belief_before",
    "option": "option_id",
}


def wander(episode=None):
    """It draws from the global generator, which a careless observer would disturb."""
    random.seed(5)
    env, moves = gymnasium.make("FrozenLake8x8-v1"), []
    cell, is_over = env.reset(seed=5)[0], False
    while not is_over:
        moves.append(random.randrange(4))
        if episode:
            turn = episode.forecast(cell, moves[-1], expect=after != cell)
            cell, _, ended, timed_out, _ = turn.act(env.step, afterstate=lambda step: step[0])
        else:
            cell, _, ended, timed_out, _ = env.step(moves[-1])
        is_over = ended or timed_out
    return moves


def test_a_seeded_agent_takes_the_same_actions_with_the_recorder_on_and_off(lab):
    unobserved, opening = wander(), {"suite": "lake", "profile": "random", "inbox": lab.inbox}
    with Recorder("walker", conditions={"seed": 5}, **opening) as recorder, recorder.episode() as episode:
        wander(episode)
    with (
        Recorder("walker", conditions={"seed": 5, "observer": "off"}, **opening) as recorder,
        recorder.episode() as episode,
    ):
        for move in unobserved:
            episode.without_forecast(move).act(lambda _: None)
    lab.run()
    (parity,) = run_controls(lab.workspace(), "walker", ["observer_parity"])
    assert (parity.result, parity.figures) == ("pass", {"actions": len(unobserved), "different": 0})
    assert len(unobserved) > 10


def record(lab, name, agent, world, suite, seeds, *, steps=150, modes=None, **conditions):
    """The episodes are played first and written down after, which is enough to try the rules on them."""
    fixed = {"source_sha256": "abc", "seed": seeds[0], "policy": "model", "memory_mode": "hydrated"}
    producers = {"decision": "planner", "attestation": "critic", "revision": "agent"}
    opening = {
        "conditions": fixed | {"keeps_memory": False} | conditions,
        "modes": modes,
        "producers": producers,
    }
    with Recorder("reference", suite=suite, profile={}, session=name, inbox=lab.inbox, **opening) as recorder:
        for seed in seeds:
            played = run_episode(agent, world, seed, name, steps)
            with recorder.episode(seed) as episode:
                for each in played.turns:
                    write_turn(episode, each)
                if played.stop:
                    episode.abstain()
                episode.outcome({"success": played.solved})


def write_turn(episode, played):
    proposal, revision = played.proposal, dict(played.review.revision)
    said = {argument: proposal.forecast.get(field) for argument, field in FORECAST_ARGUMENTS.items()}
    turn = episode.forecast(played.transition.before, proposal.action, **said)
    ranked = {name: proposal.decision.get(name) for name in ("ranking_without_option", "option_candidate")}
    turn.decide(proposal.decision["ranking"], **ranked)
    turn.attest(proposal.attestation["accepted"])
    if proposal.dream:
        turn.dream([], option=proposal.option_id)
    turn.act(lambda _: played.transition.after)
    turn.revise(revision.pop("program_decision"), **revision)


def test_the_reference_agent_passes_all_six_controls_and_climbs_to_c5(lab):
    def world(name="DoorKey-8x8", morphology=None):
        return make_world(f"MiniGrid-{name}-v0", permute=PERMUTE, morphology=morphology)

    ontology, seeds = world().ontology, [5000, 5001]
    pupil = ReferenceAgent(ontology, "train", curious=True)
    record(
        lab, "train", pupil, world("DoorKey-5x5"), "small", range(12), memory_mode="clean", keeps_memory=True
    )
    kept = pupil.beliefs.memory.rows()
    runs = {
        "play": (ReferenceAgent(ontology, "play", kept), world(), {}),
        "unobserved": (ReferenceAgent(ontology, "unobserved", kept), world(), {"observer": "off"}),
        "memory": (MemoryAgent(ontology), world(), {"policy": "memory"}),
        "no-options": (
            ReferenceAgent(ontology, "no-options", kept, options=False),
            world(),
            {"modes": {"option_planner_mode": "off"}},
        ),
        "clean": (ReferenceAgent(ontology, "clean"), world(), {"memory_mode": "clean"}),
        "dead-keys": (
            ReferenceAgent(ontology, "dead-keys", kept),
            world(morphology="dead-keys"),
            {"morphology": "dead-keys"},
        ),
    }
    for name, (agent, played_in, changes) in runs.items():
        record(lab, name, agent, played_in, "large", seeds, **changes)
    lab.run()
    ladder = read_ladder(lab.workspace(), "reference")
    assert [each.result for each in ladder.controls] == ["pass"] * 6, [
        each.reason for each in ladder.controls
    ]
    assert ladder.level == "C5", [rung.missing for rung in ladder.rungs]
    assert read_pathologies(lab.workspace(), [("reference", name) for name in ("train", *runs)]) == []


def test_a_schema_change_breaks_the_sqlite_agent_and_the_platform_shows_where(lab):
    shutil.copy(EXAMPLES / "sqlite_agent.toml", lab.home / "glassmind.toml")
    states = []
    for arguments in (["monday"], ["tuesday", "--migrated"]):
        subprocess.run([sys.executable, EXAMPLES / "sqlite_agent.py", *arguments], cwd=lab.home, check=True)
        lab.run()
        states.append([claim.state for claim in lab.agent("support").claims])
    assert states == [["live", "live"], ["falsified", "falsified"]]
    assert read_pathologies(lab.workspace(), [("support", "monday")]) == []
    report = explain_episode(lab.workspace(), ("support", "tuesday"))
    found, broke = report.turns[:2]
    assert (found.world_model_verdict, broke.world_model_verdict) == ("supported", "contradicted")
    assert "no such column: total" in broke.sentences[3].text
    assert (broke.attribution["complete_attribution"], broke.statements[0]["grounding"]) == (
        True,
        "contradicted",
    )
    assert [each.pathology for each in report.pathologies] == ["arrhythmia", "tachycardia"]
