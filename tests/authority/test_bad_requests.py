"""Oversized, malformed, slow and unauthenticated requests. The gate names each, and serves the next."""

import random
from collections import Counter
from contextlib import ExitStack

import pytest
from msgspec import Raw

from authority.gate_support import (
    Caller,
    connect,
    forecast_of,
    framed,
    gate_in,
    recorder_for,
    refusals_of,
    refused,
    reply_on,
)
from glassmind_platform.authority.requests import Parsed, describe, parse_request, parse_token
from glassmind_platform.authority.server import MAX_CALLERS, MAX_STRANGERS
from glassmind_platform.recorder import gate_wire as wire
from glassmind_platform.recorder.recorder import GateClient


def still_serves(gate):
    caller = Caller(gate)
    return caller.spend(caller.admit()) == wire.Done()


@pytest.mark.parametrize(
    ("role", "data", "code"),
    [
        pytest.param(None, b"GET / HTTP/1.1\r\n\r\n", "unauthenticated", id="another protocol"),
        pytest.param(None, framed(b'{"op":"hello","v":1,"token":""}'), "unauthenticated", id="no token"),
        pytest.param(
            None, framed(b'{"op":"hello","v":1,"token":"\xc3\xa9"}'), "unauthenticated", id="a wrong one"
        ),
        pytest.param(None, wire.frame(wire.Open("a", "s", "agent")), "unauthenticated", id="no greeting"),
        pytest.param("actor", b"\xff\xff\xff\xff", "oversized", id="a length of 4 GiB"),
        pytest.param("actor", framed(b""), "malformed", id="nothing"),
        pytest.param("actor", framed(b'{"op":"\xff"}'), "malformed", id="not UTF-8"),
        pytest.param("actor", framed(b'{"op":"admit","forecast":' + b"[" * 10**5), "malformed", id="deep"),
        pytest.param("actor", wire.frame(wire.Admit(Raw(b"{}"), "0" * 64)), "malformed", id="no forecast"),
        pytest.param(
            "actor", wire.frame(wire.Open("a", "s", "agent", ("x",))), "malformed", id="bad private"
        ),
    ],
)
def test_a_bad_request_is_refused_by_name_and_recorded_if_its_caller_is_known(gate, role, data, code):
    recorded = Counter(refusals_of(gate))
    with connect(gate, role) as connection:
        connection.sendall(data)
        assert reply_on(connection)["code"] == code
    assert Counter(refusals_of(gate)) - recorded == ({code: 1} if role else {})
    assert still_serves(gate)


def test_slow_callers_are_cut_off_while_others_are_served(gate):
    with connect(gate) as stranger, connect(gate, "actor") as actor:
        actor.sendall(framed(b'{"op":"open"}')[:-1])
        assert still_serves(gate)
        assert [reply_on(each)["code"] for each in (stranger, actor)] == ["too_slow", "too_slow"]


def test_a_crowd_of_strangers_and_observers_writes_nothing_and_keeps_no_actor_out(tmp_path):
    def sizes():
        return {path: path.stat().st_size for path in tmp_path.rglob("*")}

    with gate_in(tmp_path) as gate, ExitStack() as stack:
        before = sizes()
        for role in ["observer"] * MAX_CALLERS["observer"] + [None] * (MAX_STRANGERS + 50):
            stack.enter_context(connect(gate, role))
        with refused("unauthenticated"):
            GateClient(gate.address, "guess").status()
        with refused("busy"):
            GateClient.of_workspace(tmp_path, role="observer").status()
        assert GateClient.of_workspace(tmp_path).status().strangers > 50
        assert sizes() == before
        assert still_serves(gate)


def test_loopback_needs_the_token_too(corridor_gate):
    with refused("unauthenticated"):
        GateClient(corridor_gate.address, "guess").status()


def test_an_agent_hears_that_its_action_is_too_large(tool_gate):
    with recorder_for(tool_gate) as recorder, refused("oversized"):
        recorder.episode().forecast(0, "x" * 17 * 2**20).act()


SPLICES = b'null 1e999 -1 "" "\\ud83d" "\\u0000" \xff {} [] " , : true'.split()
SPLICES += [
    b"9" * 400,
    b"9" * 5000,
    b"[" * 60 + b"]" * 60,
    b"[" * 3000 + b"]" * 3000,
    b'"' + b"x" * 3000 + b'"',
]


def mutations(count):
    binding = wire.Binding("walker", "s1", "e1", 0, "agent", *["0" * 64] * 3)
    messages = [
        wire.Hello(1, "token"),
        wire.Open("walker", "s1", "agent", ("action",)),
        wire.Reset("walker", "s1", "e1", Raw(b'{"seed":1}')),
        forecast_of("s1"),
        wire.Spend(binding, "0" * 64, Raw(b'{"move":[1.5,2]}'), option_id="go"),
        wire.End("walker", "s1", "e1"),
    ]
    chance = random.Random(0)
    for _ in range(count):
        data = bytearray(wire.frame(chance.choice(messages))[4:])
        for _ in range(chance.randint(1, 2)):
            start = chance.randrange(len(data))
            if chance.random() < 0.5:  # A whole value, so that the result is often still JSON.
                start = data.find(b":", start) + 1
                end = min((at for mark in b",}" if (at := data.find(mark, start)) >= 0), default=start)
                data[start:end] = chance.choice(SPLICES)
            else:
                data[start : start + chance.choice((0, 1, 1, 8))] = chance.randbytes(1)
        yield bytes(data)


def test_the_parser_ends_in_a_request_or_a_named_refusal():
    endings = Counter()
    for payload in mutations(20_000):
        assert isinstance(parse_token(payload), str | None)
        parsed = parse_request(payload)
        assert isinstance(parsed, Parsed | wire.Refusal)
        endings[parsed.code if isinstance(parsed, wire.Refusal) else describe(parsed)["op"]] += 1
    assert endings.keys() == {"malformed", "open", "reset", "admit", "spend", "end"}


def test_a_running_gate_answers_every_mutation(tmp_path):
    with (
        gate_in(tmp_path, body="authority.gate_bodies:Corridor") as gate,
        connect(gate, "actor") as connection,
    ):
        connection.sendall(wire.frame(wire.Open("walker", "s1", "agent")))
        replies = [reply_on(connection)]
        for payload in mutations(1500):
            connection.sendall(framed(payload))
            replies.append(reply_on(connection))
    assert {reply["op"] for reply in replies} == {"done", "admitted", "refusal"}
    assert Counter(refusals_of(gate)) == Counter(reply["code"] for reply in replies if "code" in reply)
