import base64
import json

import pytest

from .kit.files import evaluation, otlp, otlp_attributes, otlp_span
from .kit.runs import only_run, refusal

OF_A_TOOL_CALL = {"ended_without_error", "steps", "tool_error_rate"}
TRACE, TOOL = 2**100 + 1, {"gen_ai.operation.name": "execute_tool"}
OTLP = otlp(otlp_span(TRACE, 1, "execute_tool"))
BASE64_IDS = {"traceId": TRACE.to_bytes(16), "spanId": (1).to_bytes(8)}
JAEGER_SPAN = {"traceID": f"{TRACE:x}", "spanID": "1", "operationName": "execute_tool"}
JAEGER_TAGS = [{"key": key, "value": value} for key, value in TOOL.items()]
CONSOLE_SPAN = {"context": {"trace_id": f"0x{TRACE:032x}", "span_id": "0x01"}, "attributes": TOOL}


@pytest.mark.parametrize(
    "content",
    [
        pytest.param([OTLP, OTLP], id="a batch sent twice"),
        pytest.param({"batches": OTLP["resourceSpans"]}, id="Tempo"),
        pytest.param(
            otlp(
                otlp_span(0, 0, "execute_tool")
                | {k: base64.b64encode(v).decode() for k, v in BASE64_IDS.items()}
            ),
            id="base64 ids",
        ),
        pytest.param({"data": [{"spans": [JAEGER_SPAN | {"tags": JAEGER_TAGS}]}]}, id="Jaeger"),
        pytest.param([{"trace_id": f"{TRACE:x}", "span_id": "1", "attributes": TOOL}], id="flat"),
        pytest.param(
            {"spans": [{"context": {"trace_id": TRACE, "span_id": 1}, "attributes": TOOL}]}, id="integer ids"
        ),
        pytest.param(json.dumps(CONSOLE_SPAN, indent=4) * 2, id="the console exporter"),
    ],
)
def test_every_container_of_one_trace_is_one_session(save, content):
    run = only_run(save("trace.json", content), agent="planner")
    assert run.key == only_run(save("plain.json", OTLP)).key
    assert (list(run.outcomes), len(run.of_kind("action"))) == ([f"{TRACE:032x}"], 1)
    assert {metric.partition(".")[0] for metric in run.metrics} == OF_A_TOOL_CALL


def test_evaluations_are_the_scores_and_a_trace_without_one_is_missing(save):
    spans = [
        otlp_span(1, 1, "chat", events=[evaluation("helpful", value=1.0), evaluation("helpful", value=0.0)]),
        otlp_span(2, 2, "chat", events=[evaluation("helpful", label="pass")]),
        otlp_span(3, 3, "chat"),
    ]
    run = only_run(save("trace.json", otlp(*spans)))
    assert run.measure("helpful") == (0.75, 2, 1)
    assert run.measure("helpful", has_helpful=True) == (0.75, 2, 0)


def test_an_evaluation_in_a_log_record_finds_its_trace_by_the_response(save):
    response = {"gen_ai.response.id": "resp-1"}
    record = {"attributes": evaluation("helpful", value=0.25)["attributes"] + otlp_attributes(response)}
    logs = {"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]}
    run = only_run(save("all.jsonl", [logs, otlp(otlp_span(1, 1, "chat", attributes=response)), logs]))
    assert (run.agent, run.measure("helpful")) == ("planner", (0.25, 1, 0))


def test_a_model_span_around_another_is_not_a_call_unless_a_tool_lies_between(save):
    operations = ["chat", "chat", "execute_tool", "chat"]
    spans = [otlp_span(1, number, name, parent=number - 1) for number, name in enumerate(operations, 1)]
    (outcome,) = only_run(save("trace.json", otlp(*spans))).outcomes.values()
    counts = {"spans": 4, "model_calls": 2, "tool_calls": 1, "error_spans": 0}
    assert (outcome["tags"], outcome["scores"]["steps"]) == (counts | {"tool": ["execute_tool"]}, 3)


def test_traces_of_anything_but_an_agent_are_refused(save):
    assert "GenAI" in str(refusal(save("trace.json", otlp(otlp_span(1, 1, "GET") | {"attributes": []}))))
