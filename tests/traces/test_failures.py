"""Failures that a span's status does not show.

`stock.json.gz` holds one run of each case, with scripted models, as these sent it, less stack traces:
Pydantic AI 2.85, and OpenInference for the OpenAI Agents SDK 0.30 and LangChain 1.7. A case that hangs
was cancelled by `asyncio.wait_for`.
"""

import gzip
import json
from pathlib import Path

import pytest

from glassmind_platform.reading.interface import ImportOptions
from glassmind_platform.traces.containers import read_resource
from glassmind_platform.traces.episodes import trace_of
from glassmind_platform.traces.sessions import sessions_of
from glassmind_platform.traces.spans import Delivery, Keeping
from support.traces import SECOND, attributes, kept, trace

STOCK = json.loads(gzip.decompress((Path(__file__).parents[1] / "data/traces/stock.json.gz").read_bytes()))
RATES = ("ended_without_error", "model_error_rate", "tool_error_rate", "subagent_error_rate")
EXPECTED = {
    "ok": (1, 0, 0, None),
    "hang-model": (0, 1, None, None),
    "hang-second": (0, 1 / 2, 0, None),
    "hang-tool": (0, 0, 1, None),
    "web-hang-model": (0, 1, None, None),
    "model-fails": (0, 1, None, None),
    "no-tool": (1, 0, 1, None),
    "bad-args": (1, 0, 1, None),
    "is-error": (1, 0, 1, None),
    "tool-retry": (1, 0, 0, None),
    "interrupt": (1, 0, 0, None),
    "sub-fails": (1, 1 / 3, 0, 1),
    "sub-hang-handled": (1, 1 / 3, 0, 1),
    "fallback": (1, 2 / 4, 0, None),
    "structured": (1, 0, None, None),
    "streamed": (1, 0, None, None),
    "private": (1, 0, 0, None),
    "private-short": (1, 0, None, None),
}
# This SDK raises where there is no such tool, and only its Responses model shows the tools on offer.
OTHERWISE = {
    ("openai-agents", "no-tool"): (0, 0, None, None),
    ("openai-responses", "no-tool"): (0, 0, 1, None),
}


def sessions(framework, *cases):
    """In this order of time."""
    traces = []
    for number, case in enumerate(cases, 1):
        read_resource(delivery := Delivery(Keeping()), STOCK[framework][case]["resourceSpans"][0])
        traces.append(trace_of(delivery.spans))
        for each in filter(None, [traces[-1], traces[-1].if_cancelled]):
            each.id, each.end = str(number), number
    return sessions_of(traces, ImportOptions())


@pytest.mark.parametrize(("framework", "case"), [(name, case) for name in STOCK for case in STOCK[name]])
def test_stock_instrumentation_is_read_as_the_run_went(framework, case):
    units = sessions(framework, "private" if "private" in case else "ok", case)
    (unit,) = (each for session in units for each in session.units if each.name == "2")
    assert tuple(map(unit.scores.get, RATES)) == OTHERWISE.get((framework, case), EXPECTED[case])


@pytest.mark.parametrize("framework", STOCK)
def test_a_run_that_was_cancelled_is_no_new_version(framework):
    assert len(sessions(framework, "ok", *(case for case in STOCK[framework] if "hang" in case))) == 1


def test_an_agent_that_stops_recording_answers_has_not_crashed():
    found = sessions("openai-responses", "ok", "private", "private-short")
    assert {unit.status for each in found for unit in each.units} == {"scored"}


def changed(span, *, raised=None, status=0, **fields):
    events = [{"name": "exception", "attributes": attributes({"exception.type": raised})}] * bool(raised)
    more = attributes({name.replace("__", "."): value for name, value in fields.items()})
    return span | {"events": events, "status": {"code": status}, "attributes": span["attributes"] + more}


CHAT, TOOL, ROOT = trace(1)
LANGCHAINS = {"type": "tool", "data": {"content": "no such order", "status": "error"}}


@pytest.mark.parametrize(
    ("spans", "ended_well", "tool_errors"),
    [
        pytest.param([TOOL, changed(ROOT, raised="TimeoutError")], 0, 0, id="only an exception event"),
        pytest.param([TOOL, changed(ROOT, raised="KeyError", status=1)], 1, 0, id="one that is called OK"),
        pytest.param([TOOL, changed(ROOT, raised="KeyError", output__value="Hi")], 1, 0, id="or answered"),
        pytest.param([changed(TOOL, raised="KeyError"), ROOT], 1, 1, id="a tool that caught its own"),
        pytest.param([changed(TOOL, raised="CancelledError"), ROOT], 0, 1, id="cancelled in a tool"),
        pytest.param([changed(CHAT, status=2), ROOT], 1, None, id="a call that failed and was handled"),
        *(
            pytest.param(trace(1, result=result), 1, errors, id=result)
            for result, errors in [
                ('{"content": [], "isError": true}', 1),
                ("meta=None content=[] isError=True", 1),
                (json.dumps(LANGCHAINS), 1),
                ('{"content": [], "isError": false}', 0),
                ('{"logs": [{"isError": true}], "status": "error"}', 0),
            ]
        ),
    ],
)
def test_an_error_needs_no_status(spans, ended_well, tool_errors):
    metrics = trace_of(kept(spans)).metrics
    assert (metrics["ended_without_error"], metrics.get("tool_error_rate")) == (ended_well, tool_errors)


@pytest.mark.parametrize(
    ("calls", "rate"),
    [
        pytest.param([("a", 2), ("a", 2), ("a", 0)], 0, id="tried until it worked"),
        pytest.param([("a", 2), ("b", 0)], 1 / 2, id="another call worked"),
        pytest.param([("a", 0), ("a", 2)], 1 / 2, id="it had worked before"),
        pytest.param([(None, 2), (None, 0)], 1 / 2, id="the arguments are not shown"),
        pytest.param([("__REDACTED__", 2), ("__REDACTED__", 0)], 1 / 2, id="or hidden"),
    ],
)
def test_a_retry_that_works_is_one_call(calls, rate):
    start = int(TOOL["startTimeUnixNano"])
    spans = [
        changed(TOOL, status=status, input__value=arguments)
        | {"spanId": f"{9 + index:016x}"}
        | {
            f"{key}TimeUnixNano": str(start + (2 * index + at) * SECOND)
            for at, key in enumerate(("start", "end"))
        }
        for index, (arguments, status) in enumerate(calls)
    ]
    assert trace_of(kept([*spans, ROOT])).metrics["tool_error_rate.search"] == rate
