"""The gate's limits, as docs/how-to/gate.md gives them: on each, and one past it."""

import resource
from contextlib import ExitStack

import pytest
from msgspec import Raw

from authority.gate_support import CORRIDOR, Caller, connect, framed, gate_in, refused, reply_on
from glassmind_platform.recorder import gate_wire as wire
from glassmind_platform.recorder.recorder import GateClient


def test_a_request_has_room_for_the_longest_receipt_and_a_kibibyte_more(gate):
    longest = 16 * 2**20 + 1024
    with connect(gate, "actor") as connection:
        connection.sendall(framed(wire.frame(wire.Open("walker", "roomy", "agent"))[4:].ljust(longest)))
        assert reply_on(connection)["op"] == "done"
        connection.sendall((longest + 1).to_bytes(4))
        assert reply_on(connection)["code"] == "oversized"


def test_a_name_has_at_most_two_thousand_characters(gate):
    client = Caller(gate).client
    assert client.call(wire.Open("walker", "n" * 2000, "agent"), wire.Done) == wire.Done()
    with refused("malformed"):
        client.call(wire.Open("walker", "n" * 2001, "agent"), wire.Done)


@pytest.fixture
def _enough_descriptors():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 1024), hard))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


@pytest.mark.usefixtures("_enough_descriptors")
def test_the_513th_actor_is_told_that_the_gate_is_busy_and_the_others_are_served(tmp_path):
    with gate_in(tmp_path) as gate, ExitStack() as stack:
        actors = [stack.enter_context(connect(gate, "actor")) for _ in range(512)]
        with refused("busy"):
            GateClient.of_workspace(tmp_path).status()
        actors[-1].sendall(wire.frame(wire.Open("walker", "s1", "agent")))
        assert reply_on(actors[-1])["op"] == "done"


def test_the_1025th_body_waits_for_an_episode_to_end(tmp_path):
    with gate_in(tmp_path, body=CORRIDOR) as gate:
        caller = Caller(gate)

        def reset(number):
            return caller.client.call(
                wire.Reset("walker", caller.session, str(number), Raw(b"{}")), wire.Done
            )

        assert [reset(number).error for number in range(1024)] == [None] * 1024
        with refused("busy"):
            reset(1024)
        caller.client.call(wire.End("walker", caller.session, "0"), wire.Done)
        assert reset(1024).error is None
