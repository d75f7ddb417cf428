"""One forecast, one admission, one action: asked of a real gate by callers that break the rules."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec import Raw
from msgspec.structs import replace

from authority.gate_support import Caller, forecast_of, receipts_of, refusals_of, refused
from glassmind_platform.recorder import gate_wire as wire
from glassmind_platform.recorder.recorder import GateClient, GateRefusedError
from support.receipts import digest_of


def test_an_admission_is_signed_and_names_what_it_is_bound_to(gate):
    caller = Caller(gate)
    admitted = caller.admit()
    (receipt,) = receipts_of(gate, caller.session)
    assert (receipt["sig"]["key"], receipt["episode"], receipt["turn"]) == (gate.key_id, "e1", 0)
    assert receipt["body"].items() >= {
        ("observation_sha256", digest_of({"cell": 0})),
        ("candidate_sha256", digest_of("right")),
        ("action_schema_sha256", digest_of(None)),
        ("admitted_source", "agent"),
    }
    assert admitted.nonce not in str(receipt)


def test_a_turn_takes_no_second_forecast_before_or_after_its_action(gate):
    caller = Caller(gate)
    admitted = caller.admit("right")
    with refused("second_forecast"):
        caller.admit("left")
    caller.spend(admitted)
    with refused("second_forecast"):
        caller.admit("left")
    assert refusals_of(gate, caller.session) == ["second_forecast"] * 2


def test_the_same_forecast_gets_the_same_admission_until_it_is_spent(gate):
    caller = Caller(gate)
    admitted = caller.admit()
    assert caller.admit() == admitted
    caller.spend(admitted)
    with refused("already_spent"):
        caller.admit()
    assert len(receipts_of(gate, caller.session, "admission")) == 1


@pytest.mark.parametrize(
    ("field", "value", "code"),
    [
        ("observation_sha256", digest_of("elsewhere"), "wrong_observation"),
        ("candidate_sha256", digest_of("left"), "wrong_candidate"),
        ("action_schema_sha256", digest_of(["jump"]), "wrong_action_schema"),
        ("source", "critic", "wrong_source"),
        ("episode", "e2", "not_admitted"),
        ("turn", 1, "not_admitted"),
        ("agent", "runner", "unknown_session"),
    ],
)
def test_an_admission_is_good_for_nothing_else_and_outlives_the_attempt(gate, field, value, code):
    caller = Caller(gate)
    admitted = caller.admit()
    caller.admit(turn=1)
    with refused(code):
        caller.spend(replace(admitted, binding=replace(admitted.binding, **{field: value})))
    assert caller.spend(admitted) == wire.Done()
    assert refusals_of(gate, caller.session) == [code]


def test_one_sessions_nonce_is_no_good_in_another(gate):
    first, second = Caller(gate), Caller(gate)
    with refused("not_admitted"):
        second.spend(replace(second.admit(), nonce=first.admit().nonce))


def test_only_the_sessions_own_source_is_admitted(gate):
    with refused("wrong_source"):
        Caller(gate).admit(source="critic")


def test_a_closed_session_admits_nothing_and_never_opens_again(gate):
    caller = Caller(gate)
    admitted = caller.admit()
    caller.close()
    caller.close()
    with refused("session_closed"):
        caller.spend(admitted)
    with refused("session_exists"):
        caller.client.call(wire.Open("walker", caller.session, "agent"), wire.Done)
    (closing,) = receipts_of(gate, caller.session, "session_close")
    assert closing["body"] == {"reason": "ended", "admitted": 1, "spent": 0, "resets": 0}


def test_an_observer_is_refused_everything_even_with_a_true_nonce(gate):
    caller, observer = Caller(gate), GateClient.of_workspace(gate.home, role="observer")
    admitted, session = caller.admit(), caller.session
    requests = [
        wire.Open("walker", session, "agent"),
        wire.Reset("walker", session, "e1", Raw(b"{}")),
        forecast_of(session, turn=1),
        wire.Spend(admitted.binding, admitted.nonce),
        wire.End("walker", session, "e1"),
        wire.Close("walker", session),
    ]
    for request in requests:
        with refused("observer"):
            observer.call(request, wire.Done)
    assert (observer.status().key_id, observer.status().role) == (gate.key_id, "observer")
    caller.spend(admitted)
    caller.admit("left", turn=1)
    assert refusals_of(gate, session) == ["observer"] * len(requests)


def race(attempt, racers=16):
    """How each attempt ended: a refusal's code, or "won"."""
    start = threading.Barrier(racers)

    def run(number):
        start.wait()
        try:
            attempt(number)
        except GateRefusedError as refusal:
            return refusal.code
        return "won"

    with ThreadPoolExecutor(racers) as pool:
        return sorted(pool.map(run, range(racers)))


def test_of_racing_forecasts_one_is_sealed_and_of_racing_spends_one_wins(gate):
    caller, sealed = Caller(gate), []
    assert race(lambda number: sealed.append(caller.admit(number))) == ["second_forecast"] * 15 + ["won"]
    assert race(lambda _: caller.spend(sealed[0])) == ["already_spent"] * 15 + ["won"]


def test_racing_spends_run_the_body_once(tool_gate, tmp_path):
    caller, action = Caller(tool_gate), {"log": str(tmp_path / "log")}
    admitted = caller.admit(action)
    assert race(lambda _: caller.spend(admitted, action)) == ["already_spent"] * 15 + ["won"]
    assert (tmp_path / "log").read_text() == "ran\n"


def test_an_enforcing_gate_runs_only_the_admitted_action_and_lets_nobody_else_run_it(tool_gate, tmp_path):
    caller = Caller(tool_gate)
    admitted = caller.admit({"harmless": True})
    with refused("wrong_candidate"):
        caller.spend(admitted, {"log": str(tmp_path / "log")})
    with refused("wrong_mode"):
        caller.spend(admitted)
    assert not (tmp_path / "log").exists()
