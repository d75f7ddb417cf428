import msgspec
import pytest

from glassmind_platform.receipts.signing import SigningKey, sign_receipt
from support.receipts import CORE_PRODUCERS, Script, digest_of, id_of
from support.views import turns_of

KEY = SigningKey.generate()
NONCE, ELSEWHERE = digest_of("nonce"), digest_of("elsewhere")
FORECAST = {"observation": {"cell": 0}, "selected_candidate": "right"}


def session(*more, producers=None, forecast=None, action=None, afterstate=None):
    """One turn, with further receipts given as (kind, body) or (kind, body, source)."""
    script = Script().open(producers=CORE_PRODUCERS | (producers or {}))
    ids = {"forecast": script.add("forecast", FORECAST | (forecast or {}), "e1", 0)}
    acted = {"commitment_sha256": ids["forecast"], "requested_action": "right"} | (action or {})
    ids["action"] = script.add("action", acted, "e1", 0)
    script.add(
        "afterstate", {"action_sha256": ids["action"], "sealed_afterstate": 1} | (afterstate or {}), "e1", 0
    )
    for kind, body, *source in more:
        script.add(kind, body(ids) if callable(body) else body, "e1", 0, *source)
    return script.close().receipts


def admission(nonce=NONCE, commitment=None):
    return (
        "admission",
        lambda ids: {"commitment_sha256": commitment or ids["forecast"], "nonce_sha256": nonce},
        "gate",
    )


def gated(*more, **parts):
    return session(
        *more, producers={"admission": "gate"}, action={"motor_admission_nonce_sha256": NONCE}, **parts
    )


def signed(receipt, key=KEY):
    return receipt | {"sig": msgspec.to_builtins(sign_receipt(id_of(receipt), key))}


def edited(receipts, kind, **fields):
    return [each | fields if each["kind"] == kind else each for each in receipts]


@pytest.mark.parametrize(
    ("receipts", "conflicts"),
    [
        pytest.param(session(), [], id="none"),
        pytest.param(
            session(("forecast", FORECAST | {"observation": 9})), ["forecast_mutated"], id="two forecasts"
        ),
        pytest.param(
            session(action={"commitment_sha256": ELSEWHERE}), ["forecast_mutated"], id="cites another"
        ),
        pytest.param(session(action={"requested_action": "left"}), ["action_mismatch"], id="another action"),
        pytest.param(session(("action", {"requested_action": "left"})), ["duplicate_step"], id="two actions"),
        pytest.param(
            session(("revision", {"program_decision": "stop"}), ("revision", {"program_decision": "cancel"})),
            ["duplicate_step"],
            id="two revisions",
        ),
        pytest.param(session(afterstate={"action_sha256": ELSEWHERE}), ["lineage_mismatch"], id="afterstate"),
        pytest.param(
            session(("revision", {"program_decision": "stop", "afterstate_sha256": ELSEWHERE})),
            ["lineage_mismatch"],
            id="revision",
        ),
        pytest.param(gated(admission()), [], id="admitted"),
        pytest.param(gated(admission(commitment=ELSEWHERE)), ["lineage_mismatch"], id="admission"),
        pytest.param(gated(admission(nonce=ELSEWHERE)), ["unadmitted_action"], id="another nonce"),
        pytest.param(gated(), [], id="a lost admission is absence"),
        pytest.param(
            session(("decision", {"option_id": "a"}), ("attestation", {"option_id": "b"})),
            ["option_mismatch"],
            id="planner and critic",
        ),
        pytest.param(
            session(("decision", {"option_id": "a"}), action={"option_id": "b"}),
            ["option_mismatch"],
            id="executor",
        ),
        pytest.param(
            session(("decision", {"option_id": "a"}), action={"option_id": "a"}), [], id="one option"
        ),
        pytest.param(session(producers={"afterstate": "body"}), ["wrong_source"], id="wrong source"),
        pytest.param(edited(session(), "afterstate", note="later"), ["chain_broken"], id="edited in place"),
        pytest.param(
            edited(session(), "session_open", note="later"), ["chain_broken"], id="an edited opening"
        ),
        pytest.param(
            [*session(), session(("revision", {"program_decision": "stop"}))[4]],
            ["chain_broken"],
            id="shared seq",
        ),
        pytest.param([signed(each) for each in session()], [], id="good signatures"),
        pytest.param(
            edited(session(), "action", sig=signed(session()[0])["sig"]), ["bad_signature"], id="moved"
        ),
        pytest.param(
            edited(session(), "action", sig={"key": "?", "ed25519": "?"}), ["bad_signature"], id="junk"
        ),
    ],
)
def test_a_packet_names_its_conflicts(receipts, conflicts):
    (turn,) = turns_of(receipts)
    assert turn["conflicts"] == conflicts
    assert (turn["observation_integrity"] == "inconsistent") == bool(conflicts)


def test_a_digest_stands_for_its_value():
    script = Script().open()
    forecast = script.add("forecast", {"observation": 0, "selected_candidate": {"to": 1.0}}, "e1", 0)
    script.add(
        "action", {"commitment_sha256": forecast, "requested_action_sha256": digest_of({"to": 1})}, "e1", 0
    )
    assert turns_of(script.receipts)[0]["conflicts"] == []


def test_what_is_missing_is_named_with_its_producer():
    script = Script().open(producers={"forecast": "agent", "revision": "critic"})
    script.add("forecast", FORECAST | {"belief_before_sha256": ELSEWHERE}, "e1", 0)
    (turn,) = turns_of(script.receipts)
    assert dict(zip(turn["missing"], turn["missing_producers"], strict=True)) == {
        "action": "undeclared",
        "afterstate": "undeclared",
        "revision": "critic",
    }
    presences = [
        turn[f"{name}_presence"]
        for name in ("forecast", "revision", "admission", "belief_before", "falsifier")
    ]
    assert presences == ["observed", "not_observed", "not_applicable", "observed", "not_observed"]
    assert turn["strategy_transition"] == "not_observed"


def test_a_projection_shows_a_lost_turn_and_a_dream_shows_nothing():
    script = Script().open()
    script.add("projection", {"channel": "voice"}, "e1", 1, "narrator")
    script.add("dream", {"epistemic_status": "imagined_only", "causal_evidence": False}, "e1", 5)
    turns = turns_of(script.receipts)
    assert [(each["turn"], each["observation_integrity"]) for each in turns] == [
        (0, "not_observed"),
        (1, "not_observed"),
    ]


def test_an_onlooker_with_a_broken_chain_spoils_no_packet():
    receipts = edited(session(("projection", {"channel": "voice"}, "narrator")), "projection", note="later")
    assert turns_of(receipts)[0]["observation_integrity"] == "complete"


def test_wild_turn_numbers_list_a_bounded_number_of_lost_turns():
    script = Script().open()
    for number in range(1, 6):
        script.turn(turn=number * 10**15)
    assert len(turns_of(script.receipts)) == 5 + (5 + 1000)


@pytest.mark.parametrize(
    ("is_signed", "trusted", "assurance"),
    [
        pytest.param(lambda each: False, True, "self_reported", id="unsigned"),
        pytest.param(lambda each: each["source"] == "gate", False, "self_reported", id="an untrusted key"),
        pytest.param(
            lambda each: each["kind"] == "admission", True, "countersigned", id="a signed admission"
        ),
        pytest.param(
            lambda each: (each["source"], each["kind"]) == ("gate", "session_close"),
            True,
            "countersigned",
            id="a signature covers the run before it",
        ),
        pytest.param(
            lambda each: each["source"] == "agent", True, "self_reported", id="all but the admission"
        ),
        pytest.param(lambda each: True, True, "enforced", id="action and afterstate too"),
    ],
)
def test_assurance_comes_from_trusted_signatures(is_signed, trusted, assurance):
    receipts = [signed(each) if is_signed(each) else each for each in gated(admission())]
    assert turns_of(receipts, trusted_gate_keys=(KEY.key_id,) * trusted)[0]["assurance"] == assurance
