"""A summary of the audit log saves time, and changes nothing else."""

import random
import shutil

import msgspec
import polars as pl
import pytest

from glassmind_platform.errors import LakeError
from glassmind_platform.lake.audit_log import head_text
from glassmind_platform.proof.note import TreeHead, sign_note
from glassmind_platform.receipts.signing import SigningKey
from glassmind_platform.workspace import ledger
from glassmind_platform.workspace.summary import write_summary
from support.lake import Lab, claim_block
from support.receipts import Script
from support.story import StillLab, clone, contents, verify

CLAIMS = [claim_block(window=40), claim_block(id="nightly", suite="exam", rule="fixture")]


def result(day, share=1.0, *, name=None, n=40, profile="v1", suite="corridor"):
    hits = round(share * n)
    script = Script(name or f"{suite}{day}", day=day).open(profile, suite)
    return script.scores([1] * hits + [0] * (n - hits)).close()


@pytest.fixture
def always(monkeypatch):
    monkeypatch.setattr(ledger, "SUMMARY_EVERY_BYTES", 1)


@pytest.fixture
def fallen(lab, always):
    lab.configure(*CLAIMS).run(result(1), result(1, suite="exam"))
    lab.run(result(2, 0.5, suite="exam"))
    log = lab.workspace().ledger.log
    assert log.resumed_at == log.size
    return lab


@pytest.mark.parametrize("seed", [1, 2])
def test_a_life_with_summaries_is_the_life_without(tmp_path, monkeypatch, seed):
    plain, chance = StillLab(tmp_path / "plain").configure(*CLAIMS), random.Random(seed)
    plain.run(result(5), result(5, suite="exam"))
    summed, resumed = clone(plain, tmp_path / "summed"), 0
    for step in range(10):
        evidence = {
            "day": 6 + step - chance.choice([0, 0, 0, 4]),
            "share": chance.choice([1, 1, 1, 0.9, 0.2]),
            "profile": chance.choice(["v1", "v1", "v2"]),
            "suite": chance.choice(["corridor", "exam"]),
        }
        snapshot, claims = chance.random() < 0.5, CLAIMS[chance.random() < 0.2 :]
        for lab, every in ((plain, 10**12), (summed, 1 if step % 3 < 2 else 10**12)):
            monkeypatch.setattr(ledger, "SUMMARY_EVERY_BYTES", every)
            lab.configure(*claims).run(result(name=f"s{step}", **evidence), snapshot=snapshot)
        resumed += summed.workspace().ledger.log.resumed_at > 0
        assert summed.agent() == plain.agent()
    assert resumed == 10
    assert summed.table("audit_events")["entry"].sort().equals(plain.table("audit_events")["entry"].sort())
    assert contents(summed) == contents(plain)
    assert verify(summed).verified


def test_merged_files_are_checked_against_the_summary_and_read(fallen):
    table = fallen.workspace().ledger.log.table
    table.replace_parts([*table.parts], table.write(table.read()))
    workspace = fallen.workspace()
    assert workspace.ledger.log.resumed_at == table.row_count
    assert [each.position for each in workspace.state.entries] == [*range(table.row_count)]


@pytest.mark.parametrize("in_place", [True, False], ids=["in its file", "in a new file"])
@pytest.mark.parametrize("harm", ["edited", "dropped", "no key"])
def test_an_old_event_that_is_changed_is_still_found_out(fallen, in_place, harm):
    table = fallen.workspace().ledger.log.table
    files = {name: fallen.home / "lake/audit_events" / name for name in table.parts}
    name = next(name for name, file in files.items() if 0 in pl.read_parquet(file)["position"])
    rows = pl.read_parquet(files[name])
    edit = (fallen.workspace().key.key_id, "nonsense") if harm == "no key" else ("0.9", "0.1")
    edited = rows.with_columns(pl.col("entry").str.replace(*edit, literal=True))
    rows = rows[:-1] if harm == "dropped" else edited
    if in_place:
        rows.write_parquet(files[name])
    else:
        table.replace_parts([name], table.write(rows))
    with pytest.raises(LakeError, match="Restore the lake from a backup"):
        fallen.agent()


@pytest.mark.parametrize("forgery", ["another key", "a key with its own head", "an edit", "cut short"])
def test_a_summary_that_the_lakes_key_did_not_sign_is_passed_over(fallen, forgery):
    workspace, file = fallen.workspace(), fallen.home / "lake/.summary"
    if "key" in forgery:
        state, log, key = workspace.state, workspace.ledger.log, SigningKey.generate()
        record, checked = state.agents["walker"].records["nightly"], log.checked()
        record.state, record.falsified = "live", None
        if forgery == "a key with its own head":
            state.key_ids.append(key.key_id)
            head = head_text(TreeHead(state.origin, log.size, log.root), log.signed_head.split("\n")[3])
            checked.signed_head = sign_note(head, state.origin, key)
        write_summary(workspace.store, checked, state, key)
    else:
        live, falsified = (msgspec.msgpack.encode(each) for each in ("live", "falsified"))
        content = file.read_bytes()
        file.write_bytes(content.replace(falsified, live) if forgery == "an edit" else content[:100])
    assert fallen.workspace().ledger.log.resumed_at == 0
    assert fallen.claim("nightly").state == "falsified"


def test_a_summary_from_after_the_log_is_passed_over(tmp_path, always):
    lab = Lab(tmp_path / "lab").configure(*CLAIMS)
    lab.run(result(1))
    older = clone(lab, tmp_path / "older")
    lab.run(result(2, 0))
    shutil.copy(lab.home / "lake/.summary", older.home / "lake")
    assert (lab.claim().state, older.claim().state) == ("falsified", "live")
