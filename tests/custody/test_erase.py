import json

import polars as pl
import pytest
from dagster import AssetObservation
from deltalake import DeltaTable

from glassmind_platform.custody.bundling import export_bundle
from glassmind_platform.custody.erasing import erase_receipts
from glassmind_platform.ingest.files import Source
from glassmind_platform.ingest.intake import ingest
from glassmind_platform.lake.schema import RECEIPTS
from glassmind_platform.lake.store import Store
from glassmind_platform.orchestration.instance import open_instance
from glassmind_platform.review.evidence import LakeEvidence
from glassmind_platform.verify.bundle_proof import verify_bundle
from support.cli import glassmind
from support.crashes import wrecks_of
from support.lake import Lab, claim_block
from support.receipts import Script, digest_of, id_of
from support.story import CONFIG, SECRET, altered, clone, contents, files_holding, overwrite, session, verify

LEAKY = session("leaky", [1, 1, 1, 0], profile=SECRET, words=SECRET)
LEAKS = [id_of(each) for each in LEAKY.receipts if SECRET in json.dumps(each)]


@pytest.fixture(scope="module")
def leaked(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("leaked") / "home").configure(*CONFIG)
    lab.run(LEAKY)
    return lab


def test_erased_content_is_in_no_file_and_everything_keeps_working(lab):
    lab.configure(*CONFIG)
    lab.run(LEAKY)
    session("next", [0, 0, 0, 1], day=1).write(lab.inbox)
    assert glassmind("run", "--profile", f"key={SECRET}", home=lab.home).code == 3
    with open_instance(lab.workspace()) as instance:  # A claim's reason may quote a profile.
        instance.report_runless_asset_event(AssetObservation("claim", metadata={"reason": SECRET}))
    assert files_holding(lab.home / ".glassmind", SECRET)
    for name in ("ui.log", "ui.log.1"):  # The daemon's logs, which repeat each alert.
        (lab.home / ".glassmind" / "dagster" / name).write_text(f'  Profile: policy: "{SECRET}" → "v1"\n')
    # Another tool's files and statistics, and a file that a crash left before any commit named it.
    DeltaTable(lab.home / "lake" / "receipts").optimize.compact()
    overwrite(lab, "sessions", lab.table("sessions"))
    DeltaTable(lab.home / "lake" / "sessions").create_checkpoint()
    lab.workspace().table(RECEIPTS).write(lab.table("receipts"))
    assert any(path.suffix == ".json" for path in files_holding(lab.home / "lake", SECRET))
    links, status = lab.table("receipts").drop("canonical"), glassmind("status", "--json", home=lab.home).json

    ran = glassmind("erase", *LEAKS, "--reason", "a password", home=lab.home)
    assert (ran.code, "inbox/leaky.jsonl may still hold" in ran.out) == (0, True)
    assert files_holding(lab.home, SECRET) == [lab.inbox / "leaky.jsonl"]
    assert lab.table("receipts").drop("canonical").sort(pl.all()).equals(links.sort(pl.all()))
    assert glassmind("status", "--json", home=lab.home).json == status
    proof = glassmind("verify", "--json", home=lab.home)
    assert (proof.code, proof.json["erased"]) == (0, sorted(LEAKS))

    again = glassmind("run", LEAKY.write(lab.home / "elsewhere"), "--snapshot", "--json", home=lab.home)
    assert (again.code, again.json["ingested"]["taken"]) == (3, 0)
    assert files_holding(lab.home / "lake", SECRET) == []
    for command in (["why", "goal"], ["why", "foresight"], ["selfmodel", "show"], ["verify"]):
        assert glassmind(*command, home=lab.home).code == 0, command
    views = contents(lab)
    glassmind("rebuild", home=lab.home)
    assert contents(lab) == views


def test_a_repeat_of_an_erased_receipt_never_reaches_the_disk(leaked, tmp_path, monkeypatch):
    lab = clone(leaked, tmp_path / "copy")
    erase_receipts(lab.workspace(), LEAKS)
    monkeypatch.setattr(Store, "delete", lambda *_: None)
    assert ingest(lab.workspace(), Source([LEAKY.write(tmp_path)])).repeated == len(LEAKY.receipts)
    assert files_holding(lab.home / "lake", SECRET) == []


def test_a_bundle_of_erased_evidence_holds_and_says_so(leaked, tmp_path):
    lab = clone(leaked, tmp_path / "copy")
    erase_receipts(lab.workspace(), LEAKS)
    assert not erase_receipts(lab.workspace(), LEAKS[:1])[0].is_new
    text = export_bundle(lab.workspace(), "foresight")
    proven = verify_bundle(text, [lab.workspace().key.key_id])
    bound = set(LEAKS) - {id_of(each) for each in LEAKY.receipts if each["kind"] == "projection"}
    assert (set(proven.erased), proven.statement.measured_value) == (bound, 0.75)
    assert SECRET.encode() not in text

    rows, before = lab.table("receipts").sort("canonical"), leaked.table("receipts")
    for changed, cause in (
        (altered(rows, "choice_sha256"), "other links"),
        (before, "has its text back"),
        (rows.with_columns(canonical=pl.lit(None, pl.String)), "no erasure is logged"),
    ):
        overwrite(lab, "receipts", changed)
        assert cause in verify(lab).failure.cause


def test_an_erasure_cut_short_is_completed_by_the_next_run(leaked, tmp_path):
    lab = clone(leaked, tmp_path / "copy")
    _, *wrecks, _ = wrecks_of(lab, lambda lab: erase_receipts(lab.workspace(), LEAKS), tmp_path)
    # Between these lie the commits of the views, whose every side the crash test of a run covers.
    for wreck in (wrecks[0], wrecks[2], wrecks[-1]):
        assert verify(wreck).exit_code == 4
        wreck.run()
        assert files_holding(wreck.home / "lake", SECRET) == []
        assert verify(wreck).verified


def test_a_crash_while_old_files_are_deleted_leaves_tables_that_open(leaked, tmp_path, monkeypatch):
    lab, delete, seen = clone(leaked, tmp_path / "copy"), Store.delete, []

    def delete_and_read(store, table, name):
        delete(store, table, name)
        if table == "receipts":
            seen.append(lab.table(table).height)

    monkeypatch.setattr(Store, "delete", delete_and_read)
    erase_receipts(lab.workspace(), LEAKS)
    assert seen == [30] * 2  # The first version's file, and its entry in the log.


def unflattering():
    """Each receipt that tells against the agent, or says which episodes a claim is about."""
    script = Script(day=0).open(tags={"split": "test"}, producers={"outcome": "agent"})
    script.turn("wrong", lands_on=0)
    script.add("outcome", {"scores": {"success": 0}, "n": 7}, "wrong")
    script.turn("errored")
    script.add("outcome", {"scores": {"success": 1}, "status": "errored"}, "errored")
    script.add("outcome", {"scores": {"success": 0}, "tags": {"split": ["hard", "dev"]}}, "tagged")
    script.add("outcome", {"scores": {"success": 1}}, "impostor", source="other")
    script.add("outcome", {"scores": {"success": 1}, "status": "skipped"}, "skipped")
    return script.scores([1] * 3).close(partial=True)


def with_digests(unit):
    """An erasure keeps the words of an episode's tags only as digests."""
    tags = unit.tags
    for word in ("split", "hard", "dev") if tags else ():
        tags = tags.replace(f'"{word}"', f'"{digest_of(word)}"')
    return unit._replace(tags=tags)


def test_claims_see_the_same_whatever_is_erased_and_in_whatever_order(lab):
    script = unflattering()
    lab.configure(
        claim_block(),
        claim_block(id="foresight", metric="forecast_accuracy"),
        claim_block(id="test", where={"split": "test"}),
        claim_block(id="hard", where={"split": ["hard"]}),
    ).run(script)

    def seen():
        workspace = lab.workspace()
        evidence = LakeEvidence(workspace)
        facts = evidence.facts("walker", "s1")
        units = {
            claim.claim_id: {name: with_digests(unit) for name, unit in evidence.units(claim, "s1").items()}
            for claim in workspace.state.config.claims
        }
        return units, facts.partial, facts.lost_receipts, facts.units

    before = seen()
    wrong = before[0]["goal"]["wrong"]
    assert (wrong.episode, wrong.value, wrong.weight, before[0]["hard"]["tagged"].value) == ("wrong", 0, 7, 0)
    for kinds in (["afterstate", "session_close"], ["session_open"], ["outcome", "forecast", "action"]):
        erase_receipts(lab.workspace(), [id_of(each) for each in script.receipts if each["kind"] in kinds])
        assert seen() == before, kinds
    assert lab.table("receipts")["canonical"].null_count() == len(script.receipts)


def test_erasing_failures_before_they_are_judged_does_not_save_a_claim(leaked, tmp_path):
    lab, bad = clone(leaked, tmp_path / "copy"), session("bad", [0, 0, 0, 1], day=1)
    bad.write(lab.inbox)
    ingest(lab.workspace(), Source())
    refused = glassmind("erase", id_of(bad.receipts[0]), home=lab.home)
    assert (refused.code, "Run `glassmind run`" in refused.err) == (2, True)
    erase_receipts(lab.workspace(), [id_of(each) for each in bad.receipts if each["kind"] == "outcome"])
    lab.run()
    assert (lab.claim().state, lab.claim().measured_value) == ("falsified", 0.25)


def test_an_unclosed_session_is_judged_before_its_opening_goes(leaked, tmp_path):
    lab, bad = clone(leaked, tmp_path / "copy"), Script("bad", day=1).open(SECRET).scores([0, 0, 0, 1])
    lab.run(bad)
    assert lab.claim().state == "live"
    erase_receipts(lab.workspace(), [id_of(bad.receipts[0])])
    assert (lab.claim().state, verify(lab).verified) == ("falsified", True)


@pytest.mark.parametrize("wrong", ["0" * 64, LEAKS[1][:12]], ids=["unknown", "shortened"])
def test_one_wrong_id_erases_nothing(leaked, wrong):
    ran = glassmind("erase", LEAKS[0], wrong, home=leaked.home)
    assert (ran.code, "nothing was erased" in ran.err) == (2, True)
    assert leaked.table("receipts")["canonical"].null_count() == 0


@pytest.mark.parametrize("profile", ["v1", "v2"])
def test_an_erased_opening_shows_a_change_of_profile_only_where_there_was_one(lab, profile):
    good = session("good", [1, 1, 1, 1])
    lab.configure(CONFIG[1]).run(good)
    erase_receipts(lab.workspace(), [id_of(good.receipts[0])])
    session("bad", [0, 0, 0, 1], day=1, profile=profile).write(lab.inbox)
    alerts = glassmind("run", "--json", home=lab.home).json["alerts"]
    why = glassmind("why", "goal", "--json", home=lab.home).json
    before, after = (digest_of({"policy": each})[:12] for each in ("v1", profile))
    changes = [f"profile digest: {before} → {after}"] * (profile != "v1")
    assert [each["profile_changes"] for each in alerts if each["kind"] == "falsified"] == [changes]
    assert (len(why["profile_changes"]), why["eval_changes"]) == (len(changes), [])
