import json
import random

import pytest

from glassmind_platform.reading.interface import ImportOptions
from glassmind_platform.traces.episodes import trace_of
from glassmind_platform.traces.sessions import sessions_of
from support.traces import attributes, delegating, kept, trace


def read(spans):
    return trace_of(kept(spans))


def versions(*traces):
    return len(sessions_of([read(each) for each in traces], ImportOptions()))


def called_with(number, fields, *, failed=False):
    chat, *rest = trace(number)
    own = attributes({"gen_ai.operation.name": "chat", **fields})
    return [chat | {"attributes": own, "status": {"code": 2 * failed}}, *rest]


@pytest.mark.parametrize(
    ("change", "count"),
    [
        pytest.param({"prompt": "Be brief on 2026-01-01!"}, 2, id="another prompt"),
        pytest.param({"model": "large"}, 2, id="another model"),
        pytest.param({"tools": ["search"]}, 2, id="a tool less"),
        pytest.param({"tools": ["refund", "search"]}, 1, id="the tools in another order"),
        pytest.param({"tool": "refund"}, 1, id="another tool called"),
        pytest.param({"prompt": "Be brief on 2026-01-02."}, 1, id="another date in the prompt"),
        pytest.param({"crash": True}, 1, id="a crash before the model"),
    ],
)
def test_prompt_tools_and_model_make_the_version(change, count):
    usual = {"prompt": "Be brief on 2026-01-01."}
    assert versions(trace(2, **usual), trace(1, **usual | change)) == count


@pytest.mark.parametrize(
    "fields",
    [
        pytest.param(
            lambda system, user: {
                f"llm.input_messages.{index}.message.{key}": value
                for index, message in enumerate([("system", system), ("user", user)])
                for key, value in zip(("role", "content"), message, strict=True)
            },
            id="OpenInference",
        ),
        pytest.param(
            lambda system, user: {
                "gen_ai.input.messages": json.dumps(
                    [{"role": "system", "parts": [system]}, {"role": "user", "parts": [user]}]
                )
            },
            id="a system message",
        ),
        pytest.param(lambda system, _: {"llm.tools.0.tool.json_schema": system}, id="OpenInference's tools"),
    ],
)
def test_each_convention_shows_the_prompt_apart_from_the_task(fields):
    first = called_with(1, fields("Be brief.", "Hello"))
    assert versions(first, called_with(2, fields("Be brief.", "Hi"))) == 1
    assert versions(first, called_with(2, fields("Be kind.", "Hello"))) == 2


def test_a_call_that_failed_names_only_the_model_that_was_asked_and_is_no_new_version():
    asked = {"gen_ai.request.model": "small"}
    answered = called_with(1, asked | {"gen_ai.response.model": "small-2026"})
    assert versions(answered, called_with(2, asked, failed=True)) == 1
    assert versions(answered, called_with(2, asked | {"gen_ai.response.model": "small-2027"})) == 2


def test_a_prompt_that_is_new_in_every_trace_is_no_part_of_the_version():
    assert versions(*(trace(number, prompt=f"You serve user {number}.") for number in range(12))) == 1
    assert versions(*(trace(number, prompt=f"Draft {number // 2}.") for number in range(24))) == 12


def test_a_call_that_is_tried_again_is_no_new_version():
    asked = {"gen_ai.request.model": "small"}
    answer = asked | {"gen_ai.response.model": "small-2026"}
    retry = called_with(2, answer)[0] | {
        "spanId": "e" * 16,
        "startTimeUnixNano": trace(3)[0]["startTimeUnixNano"],
    }
    assert versions(called_with(1, answer), [retry, *called_with(2, asked, failed=True)]) == 1


def talk(number):
    return {"gen_ai.conversation.id": f"c{number // 15}"}


def routed(number, is_elsewhere, prompt):
    spans = delegating(number, prompt=prompt) if is_elsewhere else trace(number)
    return [span for span in spans if not (is_elsewhere and span["spanId"] == f"{2:016x}")]


def coin(number):
    return random.Random(number).random()


@pytest.mark.parametrize(
    ("make", "count"),
    [
        pytest.param(
            lambda n: delegating(n, prompt=f"Draft {n // 100}"), 3, id="a sub-agent's prompt, twice"
        ),
        pytest.param(lambda n: delegating(n, model=f"m{n // 150}"), 2, id="its model"),
        pytest.param(lambda n: delegating(n, tools=[f"t{n // 150}"]), 2, id="its tools"),
        pytest.param(
            lambda n: delegating(n, prompt=f"For {n}", model=f"m{n // 150}"),
            2,
            id="its model, as its prompt varies",
        ),
        pytest.param(
            lambda n: trace(n) if n % 5 else delegating(n, model=f"m{n // 150}"), 2, id="on a rare route"
        ),
        pytest.param(
            lambda n: delegating(n, model=f"m{coin(n) < (n - 100) / 50}"), 2, id="in a rolling deploy"
        ),
        pytest.param(
            lambda n: delegating(n, f"h{n // 100}", prompt=f"P{n // 100}") if n % 2 else trace(n),
            1,
            id="routes that are new",
        ),
        pytest.param(lambda n: routed(n, n % 50 == 9, "Other"), 1, id="a route that begins elsewhere"),
        pytest.param(lambda n: routed(n, n % 2, f"Other {n // 150}"), 2, id="a change on that route"),
        pytest.param(lambda n: routed(n, n > 150, "Other"), 2, id="that route for good"),
        pytest.param(lambda n: delegating(n, prompt=f"In {coin(n) < 0.5}"), 1, id="a variable of two values"),
        pytest.param(lambda n: delegating(n, prompt=f"For {n}"), 1, id="one of many"),
        pytest.param(
            lambda n: delegating(n, prompt=f"For {n // 15}", root=talk(n)), 1, id="one for each conversation"
        ),
        pytest.param(
            lambda n: trace(n, prompt=f"For {n // 15}", root=talk(n)), 1, id="that in the first call"
        ),
        pytest.param(
            lambda n: trace(n, prompt=f"Draft {n if n < 10 else 10 + n // 200}"),
            2,
            id="a change after ten drafts",
        ),
        pytest.param(
            lambda n: trace(
                n,
                prompt=f"It is {('Monday', 'Tuesday')[n // 150]}, {n // 150 + 4} May 2026, 9:{n // 10 + 10}.",
            ),
            1,
            id="a date in words",
        ),
    ],
)
def test_a_change_in_any_call_is_a_version_and_a_route_or_a_variable_is_none(make, count):
    assert versions(*map(make, range(300))) == count


def test_an_agent_that_raised_has_crashed_even_if_its_web_server_answered():
    (agent,) = trace(1, crash=True)
    server = agent | {"spanId": "f" * 16, "attributes": [], "status": {}}
    assert read([agent | {"parentSpanId": "f" * 16}, server]).crashed is True
    assert read(trace(1, tool_fails=True)).crashed is False


@pytest.mark.parametrize(
    ("is_elsewhere", "count"),
    [
        pytest.param(lambda n: n == 299, 1, id="once"),
        pytest.param(lambda n: n % 100 < 2, 1, id="twice in a hundred"),
        pytest.param(lambda n: n % 20 == 0, 2, id="a canary"),
        pytest.param(lambda n: n >= 297, 2, id="three in a row"),
    ],
)
def test_another_model_is_a_version_unless_it_seldom_answers(is_elsewhere, count):
    assert versions(*(trace(n, model="large" if is_elsewhere(n) else "small") for n in range(300))) == count
