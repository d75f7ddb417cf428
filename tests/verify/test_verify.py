import json
import shutil

import msgspec
import polars as pl
import pytest
from deltalake import CommitProperties, DeltaTable, Transaction, write_deltalake

from glassmind_platform.audit import events as ev
from glassmind_platform.claims.statements import MeasuredSession
from glassmind_platform.custody.patches import decide_patch
from glassmind_platform.ingest.files import Source
from glassmind_platform.ingest.intake import ingest
from glassmind_platform.ingest.suites import run_suites
from glassmind_platform.judging import snapshots
from glassmind_platform.lake.schema import AUDIT_EVENTS, RECEIPTS
from glassmind_platform.review.decisions import review_claims
from glassmind_platform.verify import receipt_proof, view_proof
from glassmind_platform.verify.outside import first_difference
from glassmind_platform.views import refresh
from glassmind_platform.views.catalog import all_tables, all_views
from support.cli import glassmind
from support.lake import claim_block
from support.receipts import Script, id_of, write_lines
from support.story import (
    GATE,
    STRANGER,
    VIEWS,
    altered,
    contents,
    fingerprint,
    overwrite,
    session,
    signed,
    verify,
)


def failure_of(lab, **options):
    report = verify(lab, **options)
    assert report.exit_code == 7, report
    return report.failure


def test_a_sound_lake_verifies_and_is_not_touched(told):
    before = fingerprint(told.home)
    ran = glassmind("verify", "--json", home=told.home)
    assert (ran.code, ran.json["verified"], ran.json["notes"]) == (0, True, [])
    assert (ran.json["receipts"], ran.json["checkpoints"]) == (3 * 30 + 5, 2)
    assert fingerprint(told.home) == before


@pytest.mark.parametrize("number", ["1e14", "1e20"])
def test_a_line_that_grows_past_16_mib_in_its_canonical_form_verifies(still, number):
    opening, numbers = json.dumps(Script("long").open().receipts[0]), ",".join([number] * 100)
    text = f'{opening[:-1]},"far":[{numbers}],"filler":"'.ljust(16 * 2**20 - 2, "x") + '"}\n'
    (still.home / "long.jsonl").write_text(text)
    still.run(still.home / "long.jsonl")
    assert len(still.table("receipts")["canonical"].item()) > 16 * 2**20
    assert verify(still).verified


def test_a_patch_after_an_edit_to_the_config_leaves_a_lake_that_verifies(lake):
    lake.configure(claim_block())
    assert glassmind("patch", "accept", lake.home / "glassmind.toml", home=lake.home).code == 0
    assert verify(lake).verified


def test_a_chain_that_a_producer_broke_is_a_finding_and_no_failed_proof(told):
    assert "chain_broken" in told.table("packets").filter(session="broken")["conflicts"][0]
    assert verify(told).verified


def test_the_work_can_be_shared_out_in_small_pieces(told, monkeypatch):
    monkeypatch.setattr(receipt_proof, "ROWS_PER_TASK", 7)
    monkeypatch.setattr(refresh, "RECEIPTS_PER_TASK", 1)
    assert verify(told).receipts == 95


def changes_to(rows):
    if rows.is_empty():
        return [rows.clear(1)]
    last = rows.columns[-1]
    return [altered(rows, last), rows[1:], pl.concat([rows, rows[:1]])]


@pytest.mark.parametrize("name", all_tables())
def test_editing_removing_or_adding_a_row_fails_in_every_table(lake, name, monkeypatch):
    for rows in changes_to(lake.table(name).sort(pl.all())):
        overwrite(lake, name, rows)
        assert failure_of(lake).place == name
        # The whole of `verify` has found this table once. For speed, the other views are now left out.
        monkeypatch.setattr(
            view_proof, "all_views", lambda: [each for each in all_views() if each.table.name == name]
        )


@pytest.mark.parametrize("spec", [RECEIPTS, AUDIT_EVENTS], ids=lambda spec: spec.name)
def test_every_column_of_the_tables_of_truth_counts(lake, spec):
    rows = lake.table(spec.name).sort(next(iter(spec.columns)))
    for column in spec.columns:
        overwrite(lake, spec.name, altered(rows, column, index=5))
        assert failure_of(lake).place == spec.name, column


def test_every_column_of_every_view_counts(told):
    for name in VIEWS:
        rows = told.table(name)
        assert first_difference(rows.reverse(), rows) is None
        for column in rows.columns if rows.height else ():
            assert column in first_difference(altered(rows, column), rows), name


def test_rows_that_another_tool_rewrote_unchanged_still_verify(lake):
    for name in lake.versions():
        overwrite(lake, name, lake.table(name).reverse())
    assert verify(lake).verified


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        pytest.param(lambda head: None, "lost its signed head", id="removed"),
        pytest.param(lambda head: head.replace("claims 0", "claims 1"), "does not hold", id="edited"),
        pytest.param(lambda head: head + head.split("\n\n")[1], "something was added", id="added to"),
    ],
)
def test_the_signed_head_of_an_earlier_commit_counts(lake, change, cause):
    rows = lake.table("audit_events").sort("position")
    heads = rows["signed_head"].to_list()
    index = [index for index, head in enumerate(heads) if head][1]
    heads[index] = change(heads[index])
    overwrite(lake, "audit_events", rows.with_columns(signed_head=pl.Series(heads)))
    assert cause in failure_of(lake).cause


def part_of(lab, name):
    return lab.home / "lake" / name / next(iter(lab.workspace().table(all_tables()[name]).parts))


def last_commit_of(lab, name):
    return max((lab.home / "lake" / name / "_delta_log").glob("*.json"))


def scramble(path):
    path.write_bytes(bytes(reversed(path.read_bytes())))


DAMAGE = {
    "deleted": lambda lab, name: shutil.rmtree(lab.home / "lake" / name),
    "a file deleted": lambda lab, name: part_of(lab, name).unlink(),
    "a file cut": lambda lab, name: part_of(lab, name).write_bytes(b"PAR1"),
    "a file scrambled": lambda lab, name: scramble(part_of(lab, name)),
    "its log scrambled": lambda lab, name: scramble(last_commit_of(lab, name)),
    "a column added": lambda lab, name: write_deltalake(
        lab.home / "lake" / name,
        lab.table(name).with_columns(extra=1).to_arrow(),
        mode="overwrite",
        schema_mode="overwrite",
    ),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_named_and_rebuild_mends_every_view(told, lake, damage):
    for name in ("governance", "verdicts"):
        DAMAGE[damage](lake, name)
        ran = glassmind("verify", "--json", home=lake.home)
        assert (ran.code, ran.json["failure"]["place"]) == (7, name)
        assert "glassmind rebuild" in ran.err
    assert glassmind("rebuild", home=lake.home).code == 0
    assert contents(lake, ["governance", "verdicts"]) == contents(told, ["governance", "verdicts"])
    for name in ("receipts", "audit_events"):
        DAMAGE[damage](lake, name)
        ran = glassmind("verify", "--json", home=lake.home)
        assert (ran.code, ran.json["failure"]["place"]) == (7, name)


def test_rebuild_refuses_to_spread_a_forged_receipt(told, lake):
    forged = lake.table("receipts").with_columns(pl.col("canonical").str.replace("walker|solver", "forger"))
    write_deltalake(lake.home / "lake" / "receipts", forged.to_arrow(), mode="overwrite")
    ran = glassmind("rebuild", home=lake.home)
    assert (ran.code, "was changed" in ran.err) == (1, True)
    assert contents(lake, ["measurements"]) == contents(told, ["measurements"])


def test_rebuild_gives_equal_views_from_the_truth_alone_with_no_key(told, lake):
    for folder in (lake.home / "lake").iterdir():
        if folder.name in (*VIEWS, ".marks"):
            shutil.rmtree(folder)
    shutil.rmtree(lake.home / ".glassmind")
    session("waiting", [0, 0, 0, 0]).write(lake.inbox)
    lake.wait(days=400)
    log = fingerprint(lake.home / "lake" / "audit_events")
    assert glassmind("rebuild", "--json", home=lake.home).json["rows"].keys() == set(VIEWS)
    assert contents(lake) == contents(told)
    assert fingerprint(lake.home / "lake" / "audit_events") == log
    assert not (lake.home / ".glassmind").exists()
    assert verify(lake).verified


def test_rebuild_keeps_the_views_when_receipts_are_lost(told, lake):
    shutil.rmtree(lake.home / "lake" / "receipts")
    assert glassmind("rebuild", home=lake.home).code == 1
    assert contents(lake, ["packets"]) == contents(told, ["packets"])


def test_a_footer_that_hides_a_session_from_the_platform_fails(lake):
    path, rows = part_of(lake, "receipts"), pl.read_parquet(part_of(lake, "receipts"))
    size = path.stat().st_size
    rows.write_parquet(path, metadata={"glassmind.sessions": "[]"})
    for commit in (path.parent / "_delta_log").glob("*.json"):
        commit.write_text(commit.read_text().replace(f'"size":{size},', f'"size":{path.stat().st_size},'))
    assert "footer" in failure_of(lake).cause


def test_a_row_of_a_batch_that_no_run_wrote_fails(lake):
    stray = lake.table("receipts").filter(kind="outcome")[:1].with_columns(batch=pl.lit(3, pl.Int64))
    path = lake.home / "lake" / "receipts"
    write_deltalake(path, stray.to_arrow(), mode="append")
    assert "never admitted" in failure_of(lake).cause
    marked = CommitProperties(app_transactions=[Transaction("glassmind.last_batch", 3)])
    write_deltalake(path, stray.clear().to_arrow(), mode="append", commit_properties=marked)
    assert "twice" in failure_of(lake).cause


def test_a_view_that_trails_is_told_from_an_edited_one_and_never_passes(lake):
    for name in ("selfmodel_records", "episodes"):
        last_commit_of(lake, name).unlink()
    ran = glassmind("verify", "--json", home=lake.home)
    assert (ran.code, ran.json["verified"], ran.json["failure"]) == (4, False, None)
    assert [line.split()[0] for line in ran.json["behind"]] == ["episodes", "selfmodel_records"]
    for name in ("episodes", "selfmodel_records"):
        overwrite(lake, name, altered(lake.table(name), "position"))
        assert failure_of(lake).place == name


def test_a_view_restored_to_an_older_version_fails(lake):
    DeltaTable(lake.home / "lake" / "selfmodel_records").restore(0)
    assert failure_of(lake).place == "selfmodel_records"


def test_a_saved_head_proves_growth_and_shows_a_cut_tail(lake, tmp_path):
    head = tmp_path / "head.txt"
    assert glassmind("verify", "--save-head", head, home=lake.home).code == 0
    size = int(head.read_text().split("\n")[1])
    (tmp_path / "fix.patch").write_text("a patch")
    glassmind("patch", "reject", tmp_path / "fix.patch", home=lake.home)
    head.write_bytes(head.read_bytes().replace(b"\n", b"\r\n"))
    grown = glassmind("verify", "--head", head, "--save-head", head, "--json", home=lake.home)
    assert (grown.code, grown.json["grown_from"], grown.json["events"]) == (0, size, size + 1)

    last_commit_of(lake, "audit_events").unlink()
    saved = head.read_text()
    assert "older copy" in failure_of(lake).cause
    (lake.home / ".glassmind/last-head.json").unlink()  # As for an auditor, who has the lake alone.
    assert verify(lake).verified
    cut = glassmind("verify", "--head", head, "--save-head", head, home=lake.home)
    assert (cut.code, f"covers {size + 1} events" in cut.err, head.read_text()) == (7, True, saved)

    glassmind("patch", "accept", tmp_path / "fix.patch", home=lake.home)
    assert "not those that the saved head covers" in failure_of(lake, head=saved).cause
    assert failure_of(lake, head="no head").place == "head"


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("evidence_digest", "0" * 64, "evidence_digest"),
        ("eval_digest", "0" * 64, "eval_digest"),
        ("evidence_through_batch", 0, "evidence_through_batch"),
        ("verdict_rules", "verdict-rules-v0", "verdict_rules"),
        ("evidence", (MeasuredSession("s1"),) * 2, "twice"),
        ("range", (1, 1), "allow no measurement"),
        ("metric", "other", "the receipts give not measured"),
        ("parent_selfmodel_root", "0" * 64, "parent_selfmodel_root"),
        ("model_profile_hash", "0" * 64, "model_profile_hash"),
        ("accepted_patch_root", "0" * 64, "accepted_patch_root"),
        ("governance_policy_hash", "0" * 64, "governance_policy_hash"),
    ],
)
def test_what_the_right_key_signed_must_still_follow_from_the_receipts(lab, monkeypatch, field, value, cause):
    maker = "_body" if field in snapshots.CheckpointBody.__struct_fields__ else "_statement"
    honest = getattr(snapshots, maker)
    monkeypatch.setattr(
        snapshots, maker, lambda *args: msgspec.structs.replace(honest(*args), **{field: value})
    )
    Script().open().scores([1] * 20).close().write(lab.configure(claim_block()).inbox)
    ingest(lab.workspace(), Source())
    review_claims(lab.workspace())
    assert cause in failure_of(lab).cause


def test_a_claim_is_measured_on_the_receipts_and_trust_of_its_own_time(lab):
    script = Script().open(producers={"admission": "gate"})
    forecast = script.add("forecast", {"observation": 0, "selected_candidate": 1}, "e", 0)
    script.add("admission", {"commitment_sha256": forecast, "nonce_sha256": "a" * 64}, "e", 0, source="gate")
    admission = script.receipts[-1]
    spent = {"commitment_sha256": forecast, "requested_action": 1, "motor_admission_nonce_sha256": "a" * 64}
    script.add(
        "afterstate", {"action_sha256": script.add("action", spent, "e", 0), "sealed_afterstate": 1}, "e", 0
    )
    script.add("outcome", {"scores": {"success": 1}}, "e")
    claim = claim_block(min_n=1, rule="fixture", min_assurance="countersigned")
    write_lines(lab.inbox / "z.jsonl", [signed(admission)])
    lab.configure(claim, f'[trust]\ngate_keys = ["{GATE.key_id}"]').run(script.close())
    assert lab.claim().state == "live"

    script.add("outcome", {"scores": {"success": 0}}, "later")
    forged = admission | {"sig": signed(script.receipts[0], STRANGER)["sig"]}
    write_lines(lab.inbox / "zz.jsonl", [forged])
    lab.configure(claim).run(script)
    assert id_of(admission) in {each.receipt_sha256 for each in lab.workspace().state.late_signatures}
    assert lab.table("measurements").filter(metric="success")["value"].to_list() == [0]
    assert (verify(lab).verified, verify(lab).notes) == (True, [])
    ran = glassmind("bundle", "goal", "--out", lab.home / "b.json", "--json", home=lab.home)
    assert ran.json["statement"]["measured_value"] == 1


def test_a_log_that_is_created_twice_is_a_named_failure(lake):
    workspace = lake.workspace()
    entry = ev.Entry(workspace.state.size, workspace.clock(), ev.LakeCreated("again", 1))
    row = {"position": entry.position, "entry": json.dumps(msgspec.to_builtins(entry))}
    workspace.ledger.log.append([row], workspace.state.origin, "claims", workspace.key)
    assert "only the first event" in failure_of(lake).cause


def test_a_claim_that_was_adopted_on_a_small_earlier_run_verifies(lab):
    lab.run(Script(source="import:junit").open().scores([1] * 12).close())
    lab.configure(claim_block(min_n=10)).run()
    assert (lab.claim().n, verify(lab).failure) == (12, None)
    decide_patch(lab.workspace(), lab.home / "glassmind.toml", None, accepted=False)
    lab.run(snapshot=True)
    assert (verify(lab).checkpoints, verify(lab).verified) == (2, True)


def test_a_lake_that_began_with_a_patch_verifies(lab):
    assert glassmind("patch", "accept", lab.home / "glassmind.toml", home=lab.home).code == 0
    assert verify(lab).exit_code == 0


def test_a_lake_that_began_with_a_suite_command_is_behind_until_its_first_run(lab):
    lab.configure('[suite.unit]\ncommand = ["true"]')
    run_suites(lab.workspace(), ["unit"])
    assert (verify(lab).exit_code, verify(lab).failure) == (4, None)
    lab.run()
    assert verify(lab).exit_code == 0
