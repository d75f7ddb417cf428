import json
import subprocess
import sys
from pathlib import Path

import pytest

from glassmind_platform.custody import bundling
from glassmind_platform.custody.bundling import export_bundle
from glassmind_platform.errors import GlassmindError
from glassmind_platform.verify import bundle_proof
from glassmind_platform.verify.bundle_proof import verify_bundle
from glassmind_platform.verify.failures import ProofError
from support.cli import glassmind
from support.lake import Lab, claim_block
from support.receipts import Script, id_of
from support.story import STRANGER, first_delivery, session

CHECKER = Path(__file__).parents[2] / "examples" / "check_bundle.py"


@pytest.fixture(scope="module")
def fallen(tmp_path_factory):
    """A claim's bundle while it was live and once it was falsified, and the key."""
    lab = Lab(tmp_path_factory.mktemp("fallen"))
    first_delivery(lab)
    lab.run()
    live = export_bundle(lab.workspace(), "goal")
    lab.run(session("fell", [0, 0, 0, 1], day=1))
    return json.loads(live), export_bundle(lab.workspace(), "goal"), lab.workspace().key.key_id


def check_without_glassmind(path, key):
    return subprocess.run([sys.executable, CHECKER, path, key], capture_output=True, text=True)


def test_a_bundle_verifies_with_no_workspace_and_says_when_its_state_was_known(told, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # An opening, a close, and four episodes of seven receipts. A claim binds no close and no projection.
    assert "discloses 30 receipts" in glassmind("bundle", "goal", "--out", "goal.json", home=told.home).out
    key = glassmind("keys", "public", home=told.home).out.strip()
    proven = glassmind("verify", "--bundle", "goal.json", "--key", key, "--json").json
    assert (proven["verified"], proven["state"], proven["receipts"]) == (True, "live", 1 + 4 * 6)
    assert (proven["statement"]["measured_value"], proven["statement"]["n"]) == (1, 4)
    last = told.table("audit_events")["at"].max()
    assert (
        f"live when last known, at {last:%Y-%m-%d %H:%M}"
        in glassmind("verify", "--bundle", "goal.json", "--key", key).out
    )
    assert glassmind("verify", "--bundle", "goal.json").code == 2
    refused = glassmind("verify", "--bundle", "goal.json", "--key", STRANGER.key_id, "--json")
    assert (refused.code, refused.json["failure"]["place"]) == (7, "bundle signed_head")


def test_a_claim_on_part_of_a_suite_is_not_printed_as_one_on_all_of_it(lab):
    lab.configure(claim_block(text="Always arrives", where={"level": "easy"}))
    lab.run(Script().open().scores([1] * 20, tags={"level": "easy"}).scores([0] * 20).close())
    (lab.home / "goal.json").write_bytes(export_bundle(lab.workspace(), "goal"))
    ran = glassmind("verify", "--bundle", lab.home / "goal.json", "--key", lab.workspace().key.key_id)
    assert 'It asserts success at least 0.9 on corridor, where {"level":"easy"}.' in ran.out


def test_a_bundle_discloses_neither_other_sessions_nor_the_config(told):
    text = export_bundle(told.workspace(), "goal").decode()
    assert [word for word in ("allow_shell", "rumour", "broken") if word in text] == []


def test_only_an_adopted_claim_can_be_bundled(told, tmp_path):
    ran = glassmind("bundle", "gaol", "--out", tmp_path / "b.json", home=told.home)
    assert (ran.code, "Signed claims: goal" in ran.err, list(tmp_path.iterdir())) == (2, True, [])


def test_a_script_with_third_party_libraries_alone_checks_it(fallen, tmp_path):
    live, text, key = fallen
    path = tmp_path / "bundle.json"
    path.write_bytes(text)
    assert "glassmind_platform" not in CHECKER.read_text()
    assert "walker/goal: 0.75 (n = 4)\nfalsified when last known" in check_without_glassmind(path, key).stdout
    assert check_without_glassmind(path, STRANGER.key_id).returncode == 7
    for part in ("standing", "entries"):
        path.write_text(json.dumps(json.loads(text) | {part: live[part]}))
        assert check_without_glassmind(path, key).returncode == 7


def without(bundle, event_type):
    bundle["entries"] = [
        each for each in bundle["entries"] if f'"event_type":"{event_type}"' not in each["entry"]
    ]


def receipt_of(bundle, text):
    return next(each for each in bundle["receipts"] if text in each["canonical"])


def improve(bundle, *, with_id):
    receipt = receipt_of(bundle, '"success":0')
    receipt["canonical"] = receipt["canonical"].replace('"success":0', '"success":1')
    if with_id:
        receipt["id"] = id_of(json.loads(receipt["canonical"]))


def pad(bundle, script):
    texts = (json.dumps(each, sort_keys=True, separators=(",", ":")) for each in script.receipts)
    bundle["receipts"] += [{"id": id_of(json.loads(text)), "canonical": text} for text in texts]


FORGERIES = {
    "the state": (lambda bundle, live: bundle["standing"]["claim"].update(state="live"), "standing"),
    "an older state": (lambda bundle, live: bundle.update(standing=live["standing"]), "standing"),
    "an older head": (lambda bundle, live: bundle.update(signed_head=live["signed_head"]), "entries"),
    "no date": (lambda bundle, live: bundle["entries"].pop(), "entries"),
    "no checkpoint": (lambda bundle, live: without(bundle, "selfmodel_snapshot_landed"), "claim"),
    "no statement": (lambda bundle, live: without(bundle, "selfmodel_capability_claim_added"), "claim"),
    "no key": (lambda bundle, live: without(bundle, "key_added"), "signed_head"),
    "a score": (lambda bundle, live: improve(bundle, with_id=False), "receipts"),
    "a score and its id": (lambda bundle, live: improve(bundle, with_id=True), "claim"),
    "a failure left out": (
        lambda bundle, live: bundle["receipts"].remove(receipt_of(bundle, '"success":0')),
        "claim",
    ),
    "a failure called erased": (
        lambda bundle, live: receipt_of(bundle, '"success":0').pop("canonical"),
        "receipts",
    ),
    "a receipt twice": (lambda bundle, live: bundle["receipts"].append(bundle["receipts"][0]), "receipts"),
    "no receipts": (lambda bundle, live: bundle["receipts"].clear(), "receipts"),
    "another session": (lambda bundle, live: pad(bundle, Script("other").open()), "receipts"),
    "a field of its own": (lambda bundle, live: bundle.update(verdict="excellent"), ""),
}


@pytest.mark.parametrize("forgery", FORGERIES)
def test_a_forged_bundle_fails_by_name(fallen, forgery):
    live, text, key = fallen
    bundle, (forge, part) = json.loads(text), FORGERIES[forgery]
    forge(bundle, live)
    with pytest.raises(ProofError) as caught:
        verify_bundle(json.dumps(bundle).encode(), [key])
    assert caught.value.failure.place == f"bundle {part}".strip()


def test_receipts_that_the_claim_does_not_bind_change_nothing_that_is_printed(fallen):
    _, text, key = fallen
    fewer, more, aside = json.loads(text), json.loads(text), Script("good", source="narrator")
    fewer["receipts"].remove(receipt_of(fewer, '"kind":"session_close"'))
    aside.add("projection", {"statements": []}, "e0", 0)
    pad(more, aside)
    for bundle in (fewer, more):
        assert verify_bundle(json.dumps(bundle).encode(), [key]) == verify_bundle(text, [key])


def test_leaving_out_the_falsification_does_not_hide_it(fallen):
    _, text, key = fallen
    assert "beyond the tolerance" in verify_bundle(text, [key]).reason
    bundle = json.loads(text)
    without(bundle, "selfmodel_falsified")
    assert verify_bundle(json.dumps(bundle).encode(), [key]).state == "falsified"


@pytest.mark.parametrize(
    "text", [b"", b"[" * 1500, b"\xff\xfe{", b" " * 2001], ids=lambda text: repr(text[:3])
)
def test_what_is_no_bundle_is_refused(text, monkeypatch):
    monkeypatch.setattr(bundle_proof, "MAX_BUNDLE_BYTES", 2000)
    with pytest.raises(ProofError, match=r"^bundle: it is (not a|larger)"):
        verify_bundle(text, [STRANGER.key_id])


@pytest.mark.parametrize(
    ("limit", "measure"),
    [("MAX_BUNDLE_BYTES", len), ("MAX_BUNDLE_ENTRIES", lambda text: len(json.loads(text)["entries"]))],
)
def test_no_bundle_is_written_that_would_be_too_large_to_verify(told, monkeypatch, limit, measure):
    bundle = export_bundle(told.workspace(), "goal")
    monkeypatch.setattr(bundling, limit, measure(bundle))
    assert export_bundle(told.workspace(), "goal") == bundle
    monkeypatch.setattr(bundling, limit, measure(bundle) - 1)
    with pytest.raises(GlassmindError, match="more than a bundle holds"):
        export_bundle(told.workspace(), "goal")


def test_a_bundle_follows_a_rotation_from_either_key(lake):
    old = lake.workspace().key.key_id
    new = glassmind("keys", "rotate", "--json", home=lake.home).json["key_id"]
    text = export_bundle(lake.workspace(), "foresight")
    assert [verify_bundle(text, [key]).signed_by for key in (old, new)] == [new, new]
