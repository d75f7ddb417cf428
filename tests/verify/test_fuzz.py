"""Seeded mutations of valid input. Each parser must end in a result or in its own named refusal.

GLASSMIND_FUZZ_SCALE multiplies the number of rounds, and GLASSMIND_FUZZ_SEED changes them.
"""

import json
import os
import random
import re
from collections import Counter

import msgspec
import pytest

from glassmind_platform.config.loading import load_config
from glassmind_platform.custody.bundling import export_bundle
from glassmind_platform.errors import UsageError
from glassmind_platform.proof import dsse
from glassmind_platform.proof.note import TreeHead, open_head, sign_note, verifier_key
from glassmind_platform.receipts.parsing import InvalidReceiptError
from glassmind_platform.receipts.predicate_text import describe_observed, describe_predicate
from glassmind_platform.receipts.predicates import Truth, evaluate
from glassmind_platform.receipts.signing import SignatureError
from glassmind_platform.rows import rows_of_lines
from glassmind_platform.verify.bundle_proof import verify_bundle
from glassmind_platform.verify.failures import ProofError
from glassmind_platform.verify.measuring import signed_digest
from glassmind_platform.verify.receipt_proof import rows_of_texts
from glassmind_platform.workspace import Workspace
from glassmind_platform.workspace.keys import public_key_id, public_pem
from support.receipts import digest_of
from support.story import CONFIG, STRANGER, session, signed

SCALE = int(os.environ.get("GLASSMIND_FUZZ_SCALE", "1"))
SPLICES = [
    *(
        b"\x00",
        b"\xff",
        b"\xed\xa0\x80",
        b"\xef\xbb\xbf",
        b"\\ud800",
        b"\\u0000",
        b"\n",
        b"\n\n",
        b"\r",
        b'"',
    ),
    *(
        b"1e999",
        b"-0",
        b"9" * 30,
        b"9" * 5000,
        b"nan",
        b"inf",
        b"null",
        b"true",
        b"[" * 2000,
        b"{",
        b"}",
        b"=",
    ),
    "— \u202e😀".encode(),
]
VALUES = [None, True, 0, -1, 2**53, 2**64, 1e308, 0.5, "", "é\x00", "/~", "0" * 64, [], [[]], {}, {"": {}}]
TOML_VALUES = [
    "0",
    "-1",
    "1e308",
    "1e-320",
    "nan",
    "inf",
    "9" * 30,
    '""',
    '"9e99d"',
    "[]",
    "[1, 1]",
    "{}",
    "true",
]


def mutated_bytes(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 4])):
        start = chance.randrange(len(data) + 1)
        other = chance.randrange(len(data) + 1)
        pieces = [b"", chance.choice(SPLICES), chance.randbytes(1), data[other : other + 20]]
        data[start : start + chance.choice([0, 1, 1, 8, len(data)])] = chance.choice(pieces)
    return bytes(data)


def mutated_value(value, chance):
    """Replace, drop or add one thing, anywhere inside."""
    if not isinstance(value, dict | list) or not value or chance.random() < 0.05:
        return chance.choice(VALUES)
    value = value.copy()
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if (roll := chance.random()) < 0.1:
        del value[key]
    elif roll < 0.15 and isinstance(value, list):
        value.append(value[key])
    else:
        value[key] = mutated_value(value[key], chance)
    return value


def mutated_json(data, chance):
    if chance.random() < 0.4:
        return mutated_bytes(data, chance)
    return json.dumps(mutated_value(json.loads(data), chance)).encode()


def fuzz(parse, seeds, mutate, refusal, rounds):
    chance, ends = random.Random(os.environ.get("GLASSMIND_FUZZ_SEED", "0")), Counter()
    for seed in seeds:
        parse(seed)
    for _ in range(rounds * SCALE):
        given = mutate(chance.choice(seeds), chance)
        try:
            parse(given)
            ends["result"] += 1
        except refusal as error:
            ends["refusal" if str(error) else "no cause"] += 1
        except Exception as error:
            pytest.fail(f"{error!r:.300} on {given!r:.3000}")
    return set(ends)


def test_receipt_lines():
    def parse(line):
        row = rows_of_lines([line])
        # Whatever ingest takes, `verify` must be able to read back.
        assert rows_of_texts(row["canonical"])["receipt_sha256"].equals(row["receipt_sha256"])

    lines = [json.dumps(signed(each)).encode() for each in session("s", [1]).receipts]
    assert fuzz(parse, lines, mutated_json, InvalidReceiptError, 1500) == {"result", "refusal"}


def test_predicates():
    states = {"before": {"n": 1, "s": "a"}, "after": {"n": 2.5, "s": "ab", "l": [1, None, {}]}}
    tests = [
        {"path": "/after/n", "op": "near", "value": 2, "tolerance": 1},
        {"path": "/after/s", "op": "contains", "ref": "/before/s"},
        {"path": "/after/l/0", "op": "in", "value": [1, "x"]},
        {"path": "/after/n", "op": "ge", "value": 1},
    ]

    def parse(predicate):
        assert isinstance(evaluate(predicate, states), Truth)
        assert isinstance(describe_predicate(predicate) + describe_observed(predicate, states), str)

    seeds = [*tests, {"all": [{"not": tests[0]}, {"any": tests}]}]
    assert fuzz(parse, seeds, mutated_value, (), 4000) == {"result"}


def test_configs(tmp_path):
    extra = 'tolerance = 0.1\nrange = [0, 1]\nhorizon = "3d"\nalpha = 0.1\nwhere = {a = 1}\n'
    extra += '[suite.corridor]\ncommand = ["x"]\ntimeout = "1h"\n[redaction]\npatterns = ["a+"]\n'

    def parse(text):
        (tmp_path / "glassmind.toml").write_bytes(text)
        Workspace(tmp_path, load_config(tmp_path / "glassmind.toml")).settings()

    def mutate(text, chance):
        if chance.random() < 0.4:
            return mutated_bytes(text, chance)
        start, end = chance.choice([each.span(1) for each in re.finditer(rb"= (.*)", text)])
        return text[:start] + chance.choice(TOML_VALUES).encode() + text[end:]

    seeds = [("\n".join(CONFIG) + extra).encode()]
    assert fuzz(parse, seeds, mutate, UsageError, 800) == {"result", "refusal"}


def test_signed_notes():
    head = TreeHead("glassmind/log", 7, bytes(32))

    def parse(note):
        assert open_head(note.decode(errors="replace"), [STRANGER.key_id]) == head

    signed = sign_note(f"glassmind/log\n7\n{'A' * 43}=\n", head.origin, STRANGER)
    assert "refusal" in fuzz(parse, [signed.encode()], mutated_bytes, SignatureError, 3000)


def test_public_keys(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def parse(text):
        # As a file's content, so that no mutation is taken for a path.
        (tmp_path / "key").write_bytes(text)
        assert len(bytes.fromhex(public_key_id("key"))) == 32

    forms = [STRANGER.key_id, public_pem(STRANGER.key_id), verifier_key("log", STRANGER.key_id)]
    assert "refusal" in fuzz(parse, [each.encode() for each in forms], mutated_bytes, UsageError, 600)


def test_envelopes_and_the_statements_that_a_trusted_key_may_put_in_them():
    envelope = dsse.attest("subject", "urn:type", {"n": 1}, STRANGER)

    def open_envelope(text):
        try:
            decoded = msgspec.json.decode(text, type=dsse.Envelope)
        except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
            raise SignatureError(str(error)) from None
        assert signed_digest(decoded, "urn:type", [STRANGER.key_id]) == digest_of({"n": 1})

    def open_statement(payload):
        sealed = dsse.seal(dsse.IN_TOTO_PAYLOAD_TYPE, payload, STRANGER)
        assert signed_digest(sealed, "urn:type", [STRANGER.key_id]) == digest_of({"n": 1})

    assert "refusal" in fuzz(
        open_envelope, [msgspec.json.encode(envelope)], mutated_json, SignatureError, 1500
    )
    payload = dsse.unseal(envelope, [STRANGER.key_id])
    assert "refusal" in fuzz(open_statement, [payload], mutated_json, SignatureError, 1500)


def test_bundles(told):
    text, keys = export_bundle(told.workspace(), "goal"), told.workspace().state.key_ids
    proven = verify_bundle(text, keys)

    def parse(bundle):
        found = verify_bundle(bundle, keys)
        assert (found.statement, found.state) == (proven.statement, proven.state)

    def mutate(text, chance):
        if chance.random() < 0.7:
            return mutated_json(text, chance)
        bundle = json.loads(text)
        part, field = chance.choice([("entries", "entry"), ("receipts", "canonical")])
        inner = chance.choice(bundle[part])
        inner[field] = mutated_json(inner[field].encode(), chance).decode(errors="replace")
        return json.dumps(bundle).encode()

    assert "refusal" in fuzz(parse, [text], mutate, ProofError, 500)
