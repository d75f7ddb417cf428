"""Traces as OTLP JSON, written from the GenAI conventions, and their protobuf form."""

import base64
import json
import time

from google.protobuf import json_format
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from glassmind_platform.traces.containers import read_resource
from glassmind_platform.traces.spans import Delivery, Keeping
from support.lake import claim_block

SECOND = 10**9
BEGAN = (int(time.time()) - 86_400) * SECOND


def trace_id(number):
    return f"{0xABC << 116 | number:032x}"


def attributes(fields):
    kinds = {str: "stringValue", bool: "boolValue", int: "intValue", float: "doubleValue"}
    return [
        {"key": key, "value": {kinds[type(value)]: str(value) if type(value) is int else value}}
        for key, value in fields.items()
        if value is not None
    ]


def trace(
    number,
    *,
    score=None,
    crash=False,
    tool="search",
    tool_fails=False,
    prompt="Be brief.",
    model="small",
    tools=("search", "refund"),
    result="found",
    root=None,
):
    """A model call, a tool call and then their root, 2 s in all. A crash comes before either."""
    start = BEGAN + number * 10 * SECOND

    def span(index, operation, fields, *, failed=False, events=()):
        return {
            "traceId": trace_id(number),
            "spanId": f"{index:016x}",
            "parentSpanId": "" if index == 1 else f"{1:016x}",
            "name": operation,
            "startTimeUnixNano": str(start + index),
            "endTimeUnixNano": str(start + (2 if index == 1 else 1) * SECOND + index),
            "attributes": attributes({"gen_ai.operation.name": operation, **fields}),
            "status": {"code": 2 if failed else 0},
            "events": list(events),
        }

    events = [] if score is None else [{"name": "gen_ai.evaluation.result", "attributes": evaluation(score)}]
    own = {"gen_ai.agent.name": "helpdesk", **(root or {})}
    if crash:
        return [span(1, "invoke_agent", own, failed=True)]
    chat = {
        "gen_ai.request.model": model,
        "gen_ai.response.id": f"response-{number}",
        "gen_ai.system_instructions": json.dumps([{"type": "text", "content": prompt}]),
        "gen_ai.input.messages": json.dumps([{"role": "user", "parts": [{"content": f"ticket {number}"}]}]),
        "gen_ai.tool.definitions": json.dumps([{"type": "function", "name": name} for name in tools]),
        "gen_ai.usage.input_tokens": 100,
        "gen_ai.usage.output_tokens": 20,
    }
    call = {"gen_ai.tool.name": tool, "gen_ai.tool.call.result": result}
    return [
        span(2, "chat", chat),
        span(3, "execute_tool", call, failed=tool_fails),
        span(1, "invoke_agent", own | {"gen_ai.usage.input_tokens": 100}, events=events),
    ]


def delegating(number, helper="refunds", **settings):
    """As `trace`, with a second model call by an agent that the tool starts."""
    chat, _, root = trace(number, **settings)
    later = {"startTimeUnixNano": str(int(root["startTimeUnixNano"]) + SECOND // 2)}
    named = attributes({"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": helper})
    return [
        chat | later | {"spanId": f"{5:016x}", "parentSpanId": f"{4:016x}"},
        chat | later | {"spanId": f"{4:016x}", "parentSpanId": f"{3:016x}", "attributes": named},
        *trace(number, score=settings.get("score"), root=settings.get("root")),
    ]


def traces(numbers, **settings):
    return [span for number in numbers for span in trace(number, **settings)]


def evaluation(value, **more):
    return attributes({"gen_ai.evaluation.name": "success", "gen_ai.evaluation.score.value": value, **more})


def request(spans):
    resource = {"attributes": attributes({"service.name": "support-api"})}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]}


def kept(spans):
    delivery = Delivery(Keeping())
    read_resource(delivery, request(spans)["resourceSpans"][0])
    return delivery.spans


def logs(scores, *, hours_later=5, by_response=False):
    """Evaluations of each trace's model call, from a mapping of its number to the value."""
    records = [
        {"timeUnixNano": str(BEGAN + hours_later * 3600 * SECOND), "eventName": "gen_ai.evaluation.result"}
        | (
            {"attributes": evaluation(value, **{"gen_ai.response.id": f"response-{number}"})}
            if by_response
            else {"attributes": evaluation(value), "traceId": trace_id(number), "spanId": f"{2:016x}"}
        )
        for number, value in scores.items()
    ]
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}


def protobuf(document):
    def with_base64_ids(fields):
        ids = {key: value for key, value in fields.items() if key.endswith("Id")}
        return fields | {key: base64.b64encode(bytes.fromhex(value)).decode() for key, value in ids.items()}

    message = ExportLogsServiceRequest() if "resourceLogs" in document else ExportTraceServiceRequest()
    plain = json.loads(json.dumps(document), object_hook=with_base64_ids)
    return json_format.ParseDict(plain, message).SerializeToString()


def traced_claim(**settings):
    return claim_block(**{"agent": "helpdesk", "suite": "traces"} | settings)
