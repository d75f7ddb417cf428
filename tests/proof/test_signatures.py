import base64
import json

import msgspec
import pytest

from glassmind_platform.proof import dsse, note
from glassmind_platform.receipts.signing import SignatureError, SigningKey
from support.reference import reference_folder

# RFC 8032, section 7.1, test 1.
SEED = "9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60"
PUBLIC = "d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a"
KEY = SigningKey.from_text(SEED)


def vector(name):
    return json.loads((reference_folder("vectors") / name).read_text())


def test_a_key_reads_from_hex_base64_and_pem():
    texts = [SEED, base64.b64encode(bytes.fromhex(SEED)).decode(), KEY.to_pem()]
    assert {SigningKey.from_text(text).key_id for text in texts} == {PUBLIC}
    assert KEY.sign(b"").hex().startswith("e5564300c360ac729086e2cc806e828a")
    with pytest.raises(SignatureError, match="Ed25519"):
        SigningKey.from_text("hunter2")


def test_the_published_envelope_gives_the_published_encoding():
    published = vector("dsse.json")
    envelope = msgspec.convert(published["envelope"], dsse.Envelope)
    encoded = dsse.pre_authentication_encoding(envelope.payload_type, base64.b64decode(envelope.payload))
    assert encoded.hex() == published["pae_hex"]


def test_an_attestation_opens_only_unchanged_with_its_key_and_type():
    envelope = dsse.attest("walker", "urn:example", {"value": 0.5}, KEY)
    assert dsse.attested_predicate(envelope, "urn:example", [PUBLIC]) == {"value": 0.5}
    edited = base64.b64encode(base64.b64decode(envelope.payload).replace(b"0.5", b"0.9")).decode()
    for forged, kind, keys in [
        (msgspec.structs.replace(envelope, payload=edited), "urn:example", [PUBLIC]),
        (envelope, "urn:other", [PUBLIC]),
        (envelope, "urn:example", [SigningKey.generate().key_id]),
        (envelope, "urn:example", []),
    ]:
        with pytest.raises(SignatureError):
            dsse.attested_predicate(forged, kind, keys)


@pytest.mark.parametrize("predicate", [b"9" * 400, b"[" * 100_000 + b"]" * 100_000], ids=["huge", "deep"])
def test_a_signed_payload_with_no_canonical_form_is_refused_by_name(predicate):
    payload = b'{"subject": [{"name": "walker"}], "predicate": %b}' % predicate
    with pytest.raises(SignatureError):
        dsse.attested_predicate(dsse.seal(dsse.IN_TOTO_PAYLOAD_TYPE, payload, KEY), "urn:example", [PUBLIC])


def test_the_published_note_verifies_until_a_byte_changes():
    published = vector("signed_note.json")
    key = published["public_key_hex"]
    assert note.verifier_key(published["key_name"], key) == published["verifier_key"]
    assert note.open_note(published["note"], [key]) == published["signed_text"]
    with pytest.raises(SignatureError):
        note.open_note(published["note"].replace("This", "That"), [key])


def test_the_published_checkpoint_parses():
    example = vector("signed_note.json")["checkpoint"]["parse_only_example"]
    expected = note.TreeHead(example["origin"], example["tree_size"], bytes.fromhex(example["root_hex"]))
    assert note.read_head_unverified(example["note"]) == expected


def test_a_signed_head_opens_only_as_it_was_signed():
    head = note.TreeHead("glassmind/example", 7, bytes(32))
    signed = note.sign_note(f"glassmind/example\n7\n{'A' * 43}=\n", head.origin, KEY)
    assert note.open_head(signed, [PUBLIC]) == head
    for damaged in (signed.replace("\n7\n", "\n6\n"), signed[:-1], "", signed.replace("—", "-")):
        with pytest.raises(SignatureError):
            note.open_head(damaged, [PUBLIC])
