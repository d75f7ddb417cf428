"""What needs no running service."""

import io
import pickle
import time

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from glassmind_platform.queries.can import ability_of
from glassmind_platform.server import judge_process
from glassmind_platform.traces.protobuf import holds_more_than
from glassmind_platform.traces.scores import Score
from glassmind_platform.traces.waiting import FILE_NAME, WaitingRoom
from support.cli import glassmind
from support.lake import claim_block
from support.receipts import Script
from support.traces import protobuf, request, traces


def test_can_is_unknown_once_evidence_has_waited_five_minutes_for_a_run(lab):
    lab.configure(claim_block()).run(Script("a").open().scores([1] * 20).close())
    workspace, output = lab.workspace(), io.BytesIO()
    room = WaitingRoom(workspace.private(FILE_NAME))
    room.put([], [Score("e", "success", 0)], 0)
    room.close()
    with workspace.writing():  # As a command that never ends.
        before = time.time()
        judge_process._Loop(lab.home, output).look()
    report = pickle.loads(output.getvalue())
    answers = [
        ability_of(report.standing.agents["walker"], "walker", "corridor", {}, doubt=report.doubt(now)).answer
        for now in (before + 300, time.time() + 301)
    ]
    assert answers == ["yes", "unknown"]


def test_a_score_for_the_wrong_agent_is_named_with_the_right_one(lab):
    script = Script("a").open()
    script.add("outcome", {"scores": {}}, "e1")
    lab.run(script.close())
    room = WaitingRoom(lab.workspace().private(FILE_NAME))
    room.put([], [Score("e1", "success", 0, agent="runner")], 0)
    room.close()
    assert '1 score for "runner" joined nothing' in (said := glassmind("run", home=lab.home).err)
    assert '"walker"' in said


@pytest.mark.parametrize("copies", [1, 3])
def test_spans_are_counted_in_protobuf_as_its_parser_counts_them(copies):
    body = protobuf(request(traces(range(50)))) * copies
    groups = ExportTraceServiceRequest.FromString(body).resource_spans
    count = sum(len(scope.spans) for group in groups for scope in group.scope_spans)
    assert [holds_more_than(most, body) for most in (count - 1, count)] == [True, False]
    assert not holds_more_than(count, body[:-70])
