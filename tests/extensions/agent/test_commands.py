"""The agent as a user runs it: through a real gate, into a real lake."""

import json
import re
import shlex
import shutil
from typing import get_args

import pytest

from glassmind_platform.authority import start_gate
from glassmind_platform.extensions.agent import world as adapter
from glassmind_platform.extensions.agent.episodes import play_episode
from glassmind_platform.receipts.receipt import AnyReceipt
from glassmind_platform.views import refresh
from glassmind_platform.views.catalog import session_views
from support.cli import glassmind
from support.lake import Lab

pytestmark = pytest.mark.usefixtures("no_run_history")

SMALL, LARGE, EMPTY = (f"MiniGrid-{name}-v0" for name in ("DoorKey-5x5", "DoorKey-6x6", "Empty-5x5"))
STEPS = 200


def agent(lab, *arguments):
    ran = glassmind("agent", *arguments, "--json", home=lab.home)
    assert ran.code == 0, ran.err
    return ran.json


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("trained"))
    ran = glassmind("agent", "train", SMALL, "--steps", STEPS, "--permute", 3, "--json", home=lab.home)
    assert ran.code == 0, ran.err
    return lab, ran


@pytest.fixture
def trained(training, tmp_path):
    return Lab(shutil.copytree(training[0].home, tmp_path / "copy"))


def test_training_writes_every_kind_of_receipt_within_its_budget_and_cites_complete_packets(training):
    lab, ran = training
    receipts, packets = lab.table("receipts"), lab.table("packets")
    assert ran.json["steps"] == receipts.filter(kind="action").height == STEPS
    # A `score` comes after the outcome, and training knows all its scores by then.
    assert set(receipts["kind"]) == {each.__struct_config__.tag for each in get_args(AnyReceipt)} - {"score"}
    assert set(receipts["source"]) >= {"planner", "critic", "gate", "body"}
    assert set(packets["observation_integrity"]) == {"complete"}
    assert set(lab.table("statements")["grounding"]) == {"grounded"}
    memory = lab.table("agent_memory")
    assert memory.filter(about="effect")["count"].sum() == STEPS
    assert {each for cited in memory["evidence"] for each in cited} <= set(packets["afterstate_sha256"])


def test_what_is_kept_verifies_at_once_and_is_rebuilt_the_same(trained):
    rules = glassmind("agent", "rules", home=trained.home).out
    assert "the episode ends with a reward  (evidence " in rules
    assert glassmind("verify", home=trained.home).code == 0
    shutil.rmtree(trained.home / "lake" / "agent_memory")
    assert glassmind("rebuild", home=trained.home).code == 0
    assert glassmind("agent", "rules", home=trained.home).out == rules


def test_playing_keeps_nothing_and_gives_equal_results_beside_the_users_gate(trained, training):
    trained.configure("[trust]", re.search(r"gate_keys = .*", training[1].err)[0])
    kept = trained.table("agent_memory")
    first = agent(trained, "play", LARGE, "--episodes", 3, "--seed", 5000, "--permute", 3)
    trained.run()
    with start_gate(trained.home):
        later = agent(trained, "play", LARGE, "--episodes", 2, "--seed", 5001, "--permute", 3)
    assert (first["episodes"], first["solved"]) == (3, 3)
    assert later["results"] == first["results"][1:]
    assert trained.table("agent_memory").equals(kept)
    assert set(trained.table("packets").filter(session=first["session"])["assurance"]) == {"enforced"}


def test_another_relabelling_is_refused_until_it_is_trained_and_then_shares_the_workspace(trained):
    before = agent(trained, "rules", "--permute", 3)
    refused = glassmind("agent", "play", SMALL, "--permute", 4, home=trained.home)
    assert refused.code == 2
    assert "trained with --permute 3" in refused.err
    assert agent(trained, "train", EMPTY, "--steps", 5, "--permute", 4)["started_from"] == []
    assert [each["permute"] for each in agent(trained, "rules")["ontologies"]] == [3, 4]
    assert agent(trained, "rules", "--permute", 3) == before


def test_the_six_controls_pass_on_real_runs_and_the_report_shows_the_dream_that_failed(trained):
    ladder = agent(trained, "controls", LARGE, "--episodes", 1)
    assert [each["result"] for each in ladder["controls"]] == ["pass"] * 6
    assert ladder["level"] == "C5"
    assert all(rung["evidence"] for rung in ladder["rungs"])
    (dead_keys,) = ladder["runs"]["dead-keys"]["results"]
    assert (dead_keys["options_cancelled"], dead_keys["ending"], dead_keys["reason"]) == (
        1,
        "abstain",
        "no_route",
    )
    assert glassmind("report", home=trained.home).code == 0
    dreams = (trained.home / "report.html").read_text().partition('class="card dreams"')[2]
    assert "Imagined only: the likeliest dream" in dreams
    assert 'class="wrong"' in dreams


def test_where_dead_keys_change_nothing_the_controls_swap_two_actions(trained):
    ladder = agent(trained, "controls", EMPTY, "--episodes", 1)
    results = {each["control"]: each["result"] for each in ladder["controls"]}
    assert list(ladder["runs"])[-2:] == ["dead-keys", "swapped-at-once"]
    assert results["morphology_counterexample"] == "pass"


def test_adapting_carries_a_lesson_to_the_next_episode_under_a_profile_of_its_own_and_keeps_nothing(lab):
    # Every seed of this world is the same room, whose shortest way is two sides of 2 steps and a turn.
    apart, adapting = (agent(lab, "play", EMPTY, "--episodes", 2, *flag) for flag in ((), ("--adapt",)))
    first = apart["results"][0]["steps"]
    assert [each["steps"] for each in apart["results"]] == [first, first]
    assert [each["steps"] for each in adapting["results"]] == [first, 5]
    assert {each["uncertified"] for run in (apart, adapting) for each in run["results"]} == {0}
    lab.run()
    assert lab.table("sessions")["profile_sha256"].n_unique() == 2
    assert lab.table("agent_memory").is_empty()


def test_the_rules_end_with_a_command_that_finds_their_evidence(trained):
    rules = glassmind("agent", "rules", home=trained.home).out
    evidence = re.search(r"reward  \(evidence (\w+)\)", rules)[1]
    _, *command = shlex.split(rules.splitlines()[-1].replace("EVIDENCE", evidence))
    ran = glassmind(*command, home=trained.home)
    assert (ran.code, ran.out.count("sealed_afterstate")) == (0, 1)


def test_a_run_whose_endings_follow_no_law_is_said_to_be_set_aside(trained):
    (before,) = agent(trained, "rules")["ontologies"]
    ran = glassmind("agent", "train", "MiniGrid-MemoryS7-v0", "--permute", 3, home=trained.home)
    (after,) = agent(trained, "rules")["ontologies"]
    assert "no later run will learn from it" in ran.out
    assert (after["text"], after["set_aside"]) == (before["text"], after["sessions"][1:])


def test_taking_a_run_in_derives_each_view_once_and_from_the_views_before_it(lab, monkeypatch):
    tasks, derive = [], refresh._derive
    monkeypatch.setattr(refresh, "_derive", lambda task: tasks.append(task) or derive(task))
    agent(lab, "train", EMPTY, "--steps", 5)
    derived = [(view.table.name, from_receipts) for view, _, from_receipts, _ in tasks]
    assert sorted(derived) == sorted((view.table.name, False) for view in session_views())
    assert lab.table("packets").height == 5


def test_a_world_beyond_the_language_ends_training_with_a_typed_stop_on_record(lab):
    result = agent(lab, "train", "MiniGrid-Dynamic-Obstacles-6x6-v0", "--steps", 500)
    assert (result["stop"], result["steps"] < 500) == ("unexplained_change", True)
    (stop,) = lab.table("receipts").filter(program_decision="stop")["canonical"]
    assert json.loads(stop)["body"]["reason_code"] == "unexplained_change"


def test_a_run_whose_packets_are_partial_learns_nothing(lab, monkeypatch):
    monkeypatch.setattr("glassmind_platform.recorder.turn.Turn.attest", lambda *_: None)
    ran = glassmind("agent", "train", EMPTY, "--steps", 8, "--json", home=lab.home)
    assert (ran.json["facts_kept"], sum(each["uncertified"] for each in ran.json["results"])) == (0, 8)
    assert "nothing was learned from 8 steps" in ran.err


def test_training_that_is_interrupted_keeps_nothing(lab, monkeypatch):
    def interrupted(*arguments, **options):
        play_episode(*arguments, **options)
        raise KeyboardInterrupt

    monkeypatch.setattr("glassmind_platform.extensions.agent.runs.play_episode", interrupted)
    assert glassmind("agent", "train", EMPTY, "--steps", 5, home=lab.home).code == 130
    lab.run()
    assert lab.table("packets").filter(observation_integrity="complete").height == 5
    assert lab.table("agent_memory").is_empty()
    assert not list(lab.home.glob(".glassmind/agent-gate-*"))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        pytest.param(("train", "MiniGrid-DoorKey"), "Did you mean", id="an unknown environment"),
        pytest.param(("train", SMALL, "--steps", 0), "--steps", id="no steps"),
        pytest.param(("play", SMALL, "--seed", -1), "--seed", id="a negative seed"),
        pytest.param(("play", SMALL, "--morphology", "wings"), "dead-keys", id="an unknown morphology"),
    ],
)
def test_bad_input_is_refused_before_anything_is_recorded(lab, arguments, words):
    ran = glassmind("agent", *arguments, home=lab.home)
    assert (ran.code, words in ran.err, list(lab.inbox.iterdir())) == (2, True, [])


@pytest.mark.parametrize(
    "arguments", [("train", SMALL), ("play", SMALL), ("controls",)], ids=lambda each: each[0]
)
def test_a_missing_extra_is_named(lab, monkeypatch, arguments):
    monkeypatch.setattr(adapter, "find_spec", lambda name: None)
    ran = glassmind("agent", *arguments, home=lab.home)
    assert (ran.code, "glassmind-platform[agent]" in ran.err) == (2, True)
