"""Gates that tests share. Each test works in sessions of its own."""

import pytest

from authority.gate_support import CORRIDOR, TOOL, gate_in


@pytest.fixture(scope="session")
def gate(tmp_path_factory):
    with gate_in(tmp_path_factory.mktemp("gate")) as gate:
        yield gate


@pytest.fixture(scope="session")
def tool_gate(tmp_path_factory):
    with gate_in(tmp_path_factory.mktemp("tool"), body=TOOL) as gate:
        yield gate


@pytest.fixture(scope="session")
def corridor_gate(tmp_path_factory):
    with gate_in(tmp_path_factory.mktemp("corridor"), body=CORRIDOR, port=0) as gate:
        yield gate
