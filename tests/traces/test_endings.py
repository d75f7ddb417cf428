"""When a trace is counted, and as what, if its root is late or never comes."""

from contextlib import closing

import pytest

from glassmind_platform.traces.episodes import trace_of
from glassmind_platform.traces.waiting import WaitingRoom
from support.traces import attributes, kept, trace

LOCAL, REMOTE = 0x100, 0x300
AGENT = {"gen_ai.operation.name": "invoke_agent"}
NODE, CHAT = ({"openinference.span.kind": kind} for kind in ("CHAIN", "LLM"))
NAMED_AGENT = {"openinference.span.kind": "AGENT", "metadata": '{"langgraph_node": "agent"}'}
WITHIN = trace(1)[1] | {"parentSpanId": "9" * 16, "startTimeUnixNano": trace(1)[1]["endTimeUnixNano"]}


def span(number, parent, fields, flags=LOCAL, *, failed=False):
    return trace(1)[-1] | {
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}",
        "attributes": attributes(fields),
        "flags": flags,
        "status": {"code": 2 * failed},
    }


@pytest.mark.parametrize(
    ("spans", "crashed"),
    [
        pytest.param([span(2, 1, AGENT, REMOTE)], False, id="an agent that another service called"),
        pytest.param([span(2, 1, NODE, REMOTE)], False, id="a graph that another service called"),
        pytest.param([span(2, 1, AGENT)], False, id="an agent whose caller's span is filtered out"),
        pytest.param([span(2, 1, AGENT), WITHIN], False, id="and one within it"),
        pytest.param([span(2, 1, NODE), span(3, 2, CHAT)], None, id="a graph that hung after a node"),
        pytest.param([span(2, 1, NAMED_AGENT)], None, id="after one that is named agent"),
        pytest.param([span(2, 1, NODE, 0), span(3, 2, CHAT, 0)], None, id="the same without flags"),
        pytest.param(
            [span(2, 1, CHAT), span(4, 3, {}, REMOTE)], None, id="it hung, and its tool's server did not"
        ),
        pytest.param([span(2, 1, AGENT), span(4, 3, CHAT)], None, id="the second of two agents hung"),
        pytest.param([span(2, 1, AGENT, failed=True), span(4, 3, CHAT)], True, id="a crash that lost a span"),
        pytest.param([span(1, 0, AGENT | {"error.type": "Timeout"})], True, id="an error without a status"),
        pytest.param(
            [span(1, 0, {}), span(2, 1, AGENT, failed=True), span(3, 1, NODE)],
            True,
            id="a step after a crash",
        ),
    ],
)
def test_only_the_end_of_the_whole_says_that_a_trace_ended_well(spans, crashed):
    assert trace_of(kept(spans)).crashed is crashed


@pytest.fixture
def room(tmp_path):
    with closing(WaitingRoom(tmp_path / "waiting.sqlite")) as room:
        yield room


@pytest.mark.parametrize("order", [1, -1])
def test_the_span_of_a_tools_server_does_not_cut_the_wait_for_the_root_short(room, order):
    for each in [span(2, 1, CHAT), span(4, 3, {}, REMOTE)][::order]:
        room.put(kept([each]), [], 1000, wait=120)
    assert [len(room.due(now)) for now in (1119, 1120)] == [0, 1]
    room.put(kept([span(1, 0, AGENT)]), [], 1050, wait=120)
    assert len(room.due(1051)) == 1


def test_an_agent_that_loops_for_ever_is_counted_after_an_hour(room):
    for number in range(60):
        room.put(kept([span(number + 2, 1, CHAT)]), [], 1000 + 60 * number, wait=120)
    assert [len(room.due(1000 + seconds)) for seconds in (3599, 3600)] == [0, 1]
