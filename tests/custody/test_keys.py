import shutil
import stat

import pytest

from glassmind_platform.audit import events as ev
from glassmind_platform.custody.rotation import rotate_key
from glassmind_platform.receipts.signing import SigningKey
from glassmind_platform.workspace.keys import public_key_id
from glassmind_platform.workspace.ledger import Ledger
from support.cli import glassmind
from support.crashes import crashing_at
from support.story import STRANGER, first_delivery, overwrite, verify


@pytest.fixture(autouse=True)
def _no_views(monkeypatch):
    """They take most of the time of `verify`, and no key bears on them."""
    monkeypatch.setattr("glassmind_platform.verify.view_proof.all_views", tuple)


def keys(lab, *arguments):
    return glassmind("keys", *arguments, "--json", home=lab.home)


def own(lab):
    return keys(lab, "public").json["key_id"]


def listed(lab):
    return [(key["state"], key["unendorsed"]) for key in keys(lab, "list").json["keys"]]


def decide_something(lab, name="one"):
    (lab.home / "fix.patch").write_text(name)
    return glassmind("patch", "reject", lab.home / "fix.patch", home=lab.home)


def test_a_rotation_is_provable_from_either_key_and_old_signatures_hold(lake):
    old, head = own(lake), verify(lake).signed_head
    new = keys(lake, "rotate").json["key_id"]
    assert (own(lake), listed(lake)) == (new, [("retired", False), ("signing", False)])
    assert [verify(lake, *pins, head=head).verified for pins in ([], [old])] == [True, True]
    assert verify(lake, STRANGER.key_id).failure.place == "keys"
    (file,) = (lake.home / ".glassmind" / "keys").iterdir()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


@pytest.mark.parametrize("side", [0, 1], ids=["before its commit", "after it"])
def test_a_rotation_cut_short_is_completed_by_the_next_run(lake, side):
    old = own(lake)
    with crashing_at(side):
        rotate_key(lake.workspace())
    assert verify(lake).verified
    lake.run()
    assert listed(lake) == [("retired", False), ("signing", False)]
    assert own(lake) != old
    assert [file.name for file in (lake.home / ".glassmind" / "keys").iterdir()] == ["signing.pem"]


def test_a_writer_that_waited_signs_with_the_key_as_it_is_now(lake):
    waiting = lake.workspace()
    old = waiting.key.key_id
    new = keys(lake, "rotate").json["key_id"]
    with waiting.writing():
        assert waiting.key.key_id == new != old


def test_a_supplied_key_is_rotated_only_to_one_that_the_user_keeps(lake, monkeypatch, tmp_path):
    monkeypatch.setenv("GLASSMIND_SIGNING_KEY", (lake.home / ".glassmind/keys/signing.pem").read_text())
    shutil.rmtree(lake.home / ".glassmind")
    assert keys(lake, "rotate").code == 2
    (tmp_path / "new.pem").write_text(STRANGER.to_pem())
    assert keys(lake, "rotate", "--to", tmp_path / "new.pem").json["key_id"] == STRANGER.key_id
    monkeypatch.setenv("GLASSMIND_SIGNING_KEY", STRANGER.to_pem())
    assert verify(lake).verified
    assert not (lake.home / ".glassmind" / "keys").exists()


def test_a_lost_key_stops_no_run_and_fails_verify_until_it_is_vouched_for(lake):
    lost = own(lake)
    shutil.rmtree(lake.home / ".glassmind")
    assert "No key was pinned" in verify(lake).notes[0]
    assert keys(lake, "public").code == 2
    ran = decide_something(lake)
    assert (ran.code, "did not endorse" in ran.err) == (0, True)
    assert listed(lake) == [("retired", False), ("signing", True)]
    assert lost in verify(lake).failure.cause
    assert verify(lake, lost).failure.place == "keys"
    assert verify(lake, lost, own(lake)).verified
    assert keys(lake, "accept", lost[:8]).json["is_new"]
    report = verify(lake)
    assert (report.verified, "without the endorsement" in report.notes[0]) == (True, True)


def test_a_whole_log_signed_by_someone_else_fails_even_after_the_owner_has_extended_it(lab, monkeypatch):
    owner = own(lab)
    first_delivery(lab)
    with monkeypatch.context() as patch:
        patch.setenv("GLASSMIND_SIGNING_KEY", STRANGER.to_pem())
        lab.run()
    assert STRANGER.key_id in verify(lab).failure.cause
    decide_something(lab)
    assert lab.workspace().state.key_ids == [STRANGER.key_id, owner]
    assert STRANGER.key_id in verify(lab).failure.cause


def test_a_stranger_gains_nothing_by_endorsing_or_accepting(lake):
    workspace, log = lake.workspace(), lake.table("audit_events")
    owner = workspace.key.key_id
    for events in (
        [ev.KeyAccepted(STRANGER.key_id, accepted_by=owner)],
        [ev.KeyAccepted(STRANGER.key_id, accepted_by=STRANGER.key_id)],
        [ev.KeyAdded(STRANGER.key_id, ev.Endorsement(owner, log.height, "0" * 64, "AAAA"))],
        [ev.KeyAdded(STRANGER.key_id), ev.KeyAdded(owner)],
    ):
        Ledger(workspace.store).commit(events, workspace.clock(), STRANGER)
        assert verify(lake).exit_code == 7, events
        overwrite(lake, "audit_events", log)


def test_a_revoked_key_signs_nothing_more(lake, monkeypatch):
    old = lake.workspace().key
    assert keys(lake, "revoke", old.key_id).code == 2
    keys(lake, "rotate")
    assert keys(lake, "revoke", old.key_id[:12], "--reason", "leaked").json["is_new"]
    assert not keys(lake, "revoke", old.key_id).json["is_new"]
    assert listed(lake) == [("revoked", False), ("signing", False)]
    assert verify(lake).verified
    with monkeypatch.context() as patch:
        patch.setenv("GLASSMIND_SIGNING_KEY", old.to_pem())
        ran = decide_something(lake)
        assert (ran.code, "is revoked" in ran.err) == (2, True)
        patch.setattr("glassmind_platform.workspace.ledger.require_unrevoked", lambda *_: None)
        decide_something(lake)
    assert "after it was revoked" in verify(lake).failure.cause


def test_a_public_key_is_taken_in_each_form_that_is_printed(told, tmp_path):
    printed = keys(told, "public").json
    for form in printed.values():
        (tmp_path / "key.pub").write_text(form + "\n")
        assert public_key_id(form) == public_key_id(str(tmp_path / "key.pub")) == printed["key_id"]
    private = SigningKey.generate().to_pem()
    ran = glassmind("verify", f"--key={private}", home=told.home)
    assert (ran.code, private.split("\n")[1] in ran.err) == (2, False)
