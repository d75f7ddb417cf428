import pytest

from glassmind_platform.errors import UsageError
from glassmind_platform.extensions.agent import world as adapter
from glassmind_platform.extensions.agent.world import labels_for, make_world

LEFT, RIGHT, FORWARD = 0, 1, 2


def test_an_observation_holds_no_name_and_no_mission():
    wall, floor, goal = "250", "100", "810"
    observation, _ = make_world("MiniGrid-Empty-5x5-v0").reset(seed=0)
    assert observation == {
        "ontology": labels_for(None).ontology,
        "actions": [0, 1, 2, 3, 4, 5, 6],
        "grid": [
            " ".join([wall] * 5),
            *[f"{wall} {floor} {floor} {floor} {wall}"] * 2,
            f"{wall} {floor} {floor} {goal} {wall}",
            " ".join([wall] * 5),
        ],
        "at": [1, 1],
        "heading": [1, 0],
        "holds": None,
        "reward": 0,
        "ended": False,
    }


def test_a_relabelling_changes_every_kind_of_code_and_the_ontology_but_not_the_world():
    plain, permuted = labels_for(None), labels_for(1)
    assert permuted == labels_for(1)
    assert len({plain.ontology, permuted.ontology, labels_for(2).ontology}) == 3
    for position, symbols in enumerate([*plain.attributes, plain.actions]):
        orders = {(*labels.attributes, labels.actions)[position] for labels in map(labels_for, range(8))}
        assert len(orders) > 1
        assert all(sorted(order) == list(symbols) for order in orders)
    world = make_world("MiniGrid-Empty-5x5-v0", permute=1)
    world.reset(seed=0)
    rewards = [world.step(permuted.actions[a])[1] for a in (FORWARD, FORWARD, RIGHT, FORWARD, FORWARD)]
    assert rewards == [0, 0, 0, 0, pytest.approx(1 - 0.9 * 5 / 100)]


def test_running_out_of_time_is_not_an_ending():
    world = make_world("MiniGrid-Empty-5x5-v0")
    world.reset(seed=0)
    observation, _, ended, out_of_time, _ = [world.step(LEFT) for _ in range(100)][-1]
    assert (observation["ended"], ended, out_of_time) == (False, False, True)


@pytest.mark.parametrize(
    ("env_id", "remedy"),
    [
        pytest.param("MiniGrid-DoorKey-8x8", "Did you mean MiniGrid-DoorKey-8x8-v0", id="a near miss"),
        pytest.param("CartPole-v1", "Its ids look like MiniGrid-", id="not a grid"),
    ],
)
def test_an_unknown_environment_is_refused_with_a_remedy(env_id, remedy):
    with pytest.raises(UsageError, match=remedy):
        make_world(env_id)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(adapter, "find_spec", lambda name: None)
    with pytest.raises(UsageError, match=r"glassmind-platform\[agent\]"):
        make_world("MiniGrid-Empty-5x5-v0")


def test_an_older_version_of_an_environment_is_made_without_a_warning(recwarn):
    make_world("MiniGrid-MultiRoom-N4-S5-v0")
    assert not recwarn.list
