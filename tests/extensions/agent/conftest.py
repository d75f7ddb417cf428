import pytest

from extensions.agent.rehearsal import PERMUTE, train


@pytest.fixture(scope="session")
def kept():
    return train([("DoorKey-5x5", 500), ("LavaGapS5", 200)], PERMUTE)
