import pytest

from extensions.learning.toy_world import ONTOLOGY, new_run, schooling
from glassmind_platform.extensions.learning.rules.memory import Memory


@pytest.fixture(scope="session")
def lessons():
    return schooling()


@pytest.fixture
def schooled(lessons):
    return new_run(Memory.derive(ONTOLOGY, lessons), "later")
