import json
import random
from functools import partial
from pathlib import Path

import msgspec
import pytest
import rfc8785
from jsonschema import Draft202012Validator

from glassmind_platform.receipts.parsing import InvalidReceiptError, parse_lines, parse_receipt
from glassmind_platform.receipts.receipt import AnyReceipt
from glassmind_platform.receipts.schema import receipt_schema
from support.receipts import CASES, Script, cell_is, digest_of, id_of

PUBLISHED = json.loads((Path(__file__).parents[2] / "docs" / "receipt.schema.json").read_text())
SCHEMA = Draft202012Validator(PUBLISHED)
SCRIPT = Script().open()
SCRIPT.turn()
OPENING, FORECAST, ACTION, AFTERSTATE, OUTCOME = SCRIPT.scores([1]).receipts


def without(receipt, key):
    return {name: value for name, value in receipt.items() if name != key}


def with_body(receipt, **fields):
    return receipt | {"body": receipt["body"] | fields}


def parse(receipt):
    return parse_receipt(json.dumps(receipt).encode())


def test_the_published_schema_is_the_current_one():
    Draft202012Validator.check_schema(PUBLISHED)
    assert receipt_schema() == PUBLISHED


def test_every_case_receipt_fits_the_schema_and_has_the_id_that_rfc8785_gives():
    lines = [line for path in CASES.glob("*.jsonl") for line in path.read_bytes().splitlines()]
    assert len(lines) == 116
    for line in lines:
        SCHEMA.validate(json.loads(line))
        assert parse_receipt(line)[0] == id_of(json.loads(line))


@pytest.mark.parametrize(
    ("receipt", "cause"),
    [
        pytest.param([1], "JSON object", id="not an object"),
        pytest.param(FORECAST | {"v": 2}, "upgrade", id="a later version"),
        pytest.param(FORECAST | {"v": True}, r"\$\.v", id="a version that is true"),
        pytest.param(FORECAST | {"kind": "wish"}, "kind must be one of", id="an unknown kind"),
        pytest.param(without(FORECAST, "agent"), "agent", id="no agent"),
        pytest.param(FORECAST | {"session": ""}, "session", id="an empty session"),
        pytest.param(without(FORECAST, "turn"), "turn", id="no turn"),
        pytest.param(FORECAST | {"turn": -1}, "turn", id="a negative turn"),
        pytest.param(FORECAST | {"episode": 1}, "episode", id="an episode that is a number"),
        pytest.param(FORECAST | {"seq": "1"}, "seq", id="a seq that is text"),
        pytest.param(FORECAST | {"prev": None}, "prev must be null when", id="no prev after seq 0"),
        pytest.param(OPENING | {"prev": "0" * 64}, "prev must be null when", id="a prev at seq 0"),
        pytest.param(FORECAST | {"prev": "A" * 64}, "prev", id="upper-case hex"),
        pytest.param(FORECAST | {"prev": "é" * 64}, "prev", id="letters that are not hex"),
        pytest.param(
            FORECAST | {"kind": "afterstate", "body": {"action_sha256": "g" * 64, "sealed_afterstate": 1}},
            "cites must be 64 lower-case hex",
            id="a cited id that is not hex",
        ),
        pytest.param(FORECAST | {"prev": "a" * 64 + "\n"}, "prev", id="a digest with a line end"),
        pytest.param(FORECAST | {"at": "2026-03-01T10:00:00"}, "timezone", id="a time without an offset"),
        pytest.param(FORECAST | {"sig": "yes"}, "sig must be", id="a malformed signature"),
        pytest.param(
            FORECAST | {"body": without(FORECAST["body"], "observation")}, "observation", id="no state"
        ),
        pytest.param(
            OPENING | {"body": without(OPENING["body"], "producers")}, "producers", id="no producers"
        ),
        pytest.param(with_body(OPENING, suite={}), "name", id="a suite without a name"),
        pytest.param(with_body(OUTCOME, scores={"ok": True}), "scores", id="a score that is true"),
        pytest.param(with_body(OUTCOME, status="fine"), "status", id="an unknown status"),
        pytest.param(with_body(OUTCOME, n=0), r"body\.n", id="a sum of no units"),
        pytest.param(
            FORECAST
            | {"kind": "dream", "body": {"epistemic_status": "imagined_only", "causal_evidence": True}},
            "causal_evidence",
            id="a dream that claims to be evidence",
        ),
    ],
)
def test_the_schema_and_the_parser_both_refuse(receipt, cause):
    assert not SCHEMA.is_valid(receipt)
    with pytest.raises(InvalidReceiptError, match=cause):
        parse(receipt)


@pytest.mark.parametrize(
    "receipt",
    [
        pytest.param(FORECAST | {"note": {"any": "thing"}}, id="an unknown field"),
        pytest.param(FORECAST | {"at": None}, id="no time"),
        pytest.param(
            FORECAST | {"at": "2026-03-01t10:00:00.123456789-07:30"}, id="nanoseconds and an offset"
        ),
        pytest.param(FORECAST | {"seq": 1.0}, id="a whole float for an integer"),
        pytest.param(with_body(FORECAST, observation=None), id="a state that is null"),
        pytest.param(
            with_body(FORECAST, observation_sha256=digest_of({"cell": 0})), id="a value and its digest"
        ),
        pytest.param(with_body(FORECAST, expected_effect="nonsense"), id="a malformed predicate"),
        pytest.param(with_body(FORECAST, falsifier={"any": [cell_is(1)] * 999}), id="1,000 nodes"),
        pytest.param(with_body(AFTERSTATE, sealed_afterstate=[5.0, -0.0, 1e-7, 1e20]), id="number spellings"),
        pytest.param(
            FORECAST | {"kind": "reflection", "body": {"r_t_stack": 7}}, id="a malformed reflection"
        ),
    ],
)
def test_the_schema_and_the_parser_both_take(receipt):
    SCHEMA.validate(receipt)
    assert parse(receipt)[0] == id_of(receipt)


@pytest.mark.parametrize(
    ("receipt", "cause"),
    [
        pytest.param(
            with_body(ACTION, requested_action_sha256=digest_of("left")), "not the digest", id="digests"
        ),
        pytest.param(
            with_body(FORECAST, falsifier={"any": [cell_is(1)] * 1000}), "1,000 nodes", id="1,001 nodes"
        ),
        pytest.param(
            with_body(
                FORECAST, predicted_outcomes_ppm=[{"when": cell_is(n), "ppm": 500_001} for n in (0, 1)]
            ),
            "sums to more",
            id="more than certain",
        ),
        pytest.param(with_body(FORECAST, observation="x" * 2**24), "16 MiB", id="a line past the limit"),
    ],
)
def test_the_parser_refuses_what_a_schema_cannot_express(receipt, cause):
    with pytest.raises(InvalidReceiptError, match=cause):
        parse(receipt)


def test_the_signature_is_no_part_of_the_id():
    assert parse(FORECAST | {"sig": {"key": "k", "ed25519": "AA=="}})[0] == id_of(FORECAST)


def test_checking_the_values_takes_and_refuses_what_checking_the_text_does():
    chance, taken = random.Random(0), set()
    odds = with_body(FORECAST, predicted_outcomes_ppm=[{"when": cell_is(1), "ppm": 5}])
    values = [None, True, 0, 1, 1.0, -1, 0.5, 1e-7, 1e20, "", "a", "a" * 64, [], ["a"], {}, {"a": 1e-9}]

    def changed(value):
        if not isinstance(value, dict | list) or not value or chance.random() < 0.2:
            return chance.choice(values)
        value = value.copy()
        key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[key] = changed(value[key])
        return value

    def refusal(read, given):
        try:
            read(given)
        except (msgspec.ValidationError, InvalidReceiptError) as error:
            return str(error)
        return ""

    for _ in range(3000):
        receipt = chance.choice([*SCRIPT.receipts, odds])
        receipt = changed(receipt) if chance.random() < 0.5 else receipt | {"body": changed(receipt["body"])}
        fits = not refusal(partial(msgspec.json.decode, type=AnyReceipt), rfc8785.dumps(receipt))
        cause = refusal(parse_lines, [json.dumps(receipt).encode()])
        assert fits != cause.startswith(("not a valid", "kind must", "a receipt is a JSON object"))
        taken.add(fits)
    assert taken == {True, False}
