"""Real gates, and callers that speak to them without a recorder."""

import json
import os
import signal
import socket
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from msgspec import Raw

from glassmind_platform.authority import start_gate
from glassmind_platform.receipts.receipt import ABSENT
from glassmind_platform.recorder import gate_wire as wire
from glassmind_platform.recorder.recorder import GateClient, GateRefusedError, Recorder
from support.receipts import Script, digest_of
from support.recording import read

TOOL, CORRIDOR = "authority.gate_bodies:tool", "authority.gate_bodies:Corridor"


@contextmanager
def gate_in(home, **settings):
    home.mkdir(parents=True, exist_ok=True)
    (home / "glassmind.toml").touch()
    with start_gate(home, **settings) as gate:
        yield gate


def kill(gate):
    os.kill(gate.pid, signal.SIGKILL)
    gate.stop()


def recorder_for(gate, **settings):
    return Recorder("walker", suite="corridor", profile={}, gate=gate.home, **settings)


def trusting(gate):
    return f'[trust]\ngate_keys = ["{gate.key_id}"]\n'


def receipts_of(gate, session=None, kind=None):
    receipts = read(Path(gate.home) / "inbox")
    return [each for each in receipts if session in (None, each["session"]) and kind in (None, each["kind"])]


def refusals_of(gate, session=None):
    bodies = [each["body"] for each in receipts_of(gate, kind="projection")]
    return [body["code"] for body in bodies if session in (None, body["attempt"].get("session"))]


@contextmanager
def refused(code):
    with pytest.raises(GateRefusedError) as raised:
        yield
    assert raised.value.code == code


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def framed(payload):
    return len(payload).to_bytes(4) + payload


def connect(gate, role=None):
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(gate.address)
    connection.settimeout(60)
    if role:
        token = (Path(gate.home) / f".glassmind/gate/{role}.token").read_text().strip()
        connection.sendall(framed(json.dumps({"op": "hello", "v": 1, "token": token}).encode()))
        assert reply_on(connection)["role"] == role
    return connection


def reply_on(connection):
    return json.loads(connection.recv(int.from_bytes(connection.recv(4))))


def forecast_of(session, action="right", *, turn=0, source="agent"):
    script = Script(session, source=source)
    script.add("forecast", {"observation": {"cell": 0}, "selected_candidate": action}, "e1", turn)
    return wire.Admit(Raw(json.dumps(script.receipts[0]).encode()), digest_of(None))


class Caller:
    """An agent that makes its own requests, and so can make those that a recorder never would."""

    def __init__(self, gate):
        self.client, self.session = GateClient.of_workspace(gate.home), os.urandom(6).hex()
        self.client.call(wire.Open("walker", self.session, "agent"), wire.Done)

    def admit(self, action="right", **place):
        return self.client.call(forecast_of(self.session, action, **place), wire.Admitted)

    def spend(self, admitted, action=None):
        to_run = ABSENT if action is None else Raw(json.dumps(action).encode())
        return self.client.call(wire.Spend(admitted.binding, admitted.nonce, to_run), wire.Done)

    def close(self):
        self.client.call(wire.Close("walker", self.session), wire.Done)
