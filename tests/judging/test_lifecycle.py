"""Adopt, renew, falsify, mark stale, carry and recover, on real tables."""

import base64
import json

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from glassmind_platform import workspace
from glassmind_platform.custody.patches import decide_patch
from support.lake import Lab, claim_block
from support.receipts import Script, digest_of

BINDING = "[governance]\nselfmodel_binding = true\n"
FIXTURE = claim_block(rule="fixture")


def result(day, share=1.0, *, n=100, unscored=0, profile="v1", name=None, **opening):
    hits = round(share * n)
    script = Script(name or f"day{day}", day=day).open(profile, **opening)
    return script.scores([1] * hits + [0] * (n - hits) + [None] * unscored, status="scored").close()


def states(lab):
    agent = lab.agent()
    return agent.checkpoint_state, *(claim.state for claim in agent.claims)


@pytest.fixture
def adopted(lab):
    lab.configure(BINDING, FIXTURE).run(result(1))
    assert states(lab) == ("live", "live")
    return lab


def test_a_checkpoint_and_its_claim_recompute_with_other_libraries(adopted):
    record, claim = (
        adopted.table("selfmodel_records").row(0, named=True),
        adopted.table("selfmodel_capability_claims").row(0, named=True),
    )
    body, envelope = json.loads(record["body"]), json.loads(claim["envelope"])
    assert record["selfmodel_root"] == digest_of(body)
    assert body["model_profile_hash"] == digest_of({"corridor": {"policy": "v1"}})
    assert (body["governance_policy_hash"], body["parent_selfmodel_root"]) == (
        digest_of({"policy": {}}),
        None,
    )
    payload, kind, (signature,) = (
        base64.b64decode(envelope["payload"]),
        envelope["payloadType"].encode(),
        envelope["signatures"],
    )
    signed = b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)
    Ed25519PublicKey.from_public_bytes(bytes.fromhex(signature["keyid"])).verify(
        base64.b64decode(signature["sig"]), signed
    )
    statement = json.loads(payload)["predicate"]
    assert body["capability_claims"] == [claim["claim_hash"]] == [digest_of(statement)]
    assert (statement["threshold"], statement["measured_value"], statement["n"]) == (0.9, 1, 100)
    assert (adopted.home / ".glassmind/keys/signing.pem").stat().st_mode & 0o777 == 0o600


def test_the_governance_hash_follows_its_table(lab):
    def expected(root):
        return digest_of({"policy": {"shell": False}, "selfmodel_root": root})

    lab.configure(BINDING + "policy = { shell = false }", FIXTURE)
    assert lab.agent().governance_policy_hash == expected("none")
    lab.run(result(1))
    root = lab.agent().selfmodel_root
    lab.run(result(2, profile="v2"))
    assert (lab.agent().state, lab.agent().governance_policy_hash) == ("stale", expected(root))
    lab.run(result(3, 0, profile="v2"))
    assert lab.agent().governance_policy_hash == expected(f"falsified:{root}")
    assert lab.table("governance")["governance_policy_hash"].item() == expected(f"falsified:{root}")
    lab.configure("[governance]\nselfmodel_binding = false\npolicy = { shell = false }", FIXTURE)
    assert lab.agent().governance_policy_hash == digest_of({"policy": {"shell": False}})


@pytest.mark.parametrize(
    ("evidence", "reason"),
    [
        pytest.param(result(1, 0.89), "adoption needs the threshold itself", id="within the tolerance"),
        pytest.param(result(1, n=19), "min_n is 20", id="too few"),
        pytest.param(result(1, n=94, unscored=6), "coverage is 0.94", id="too many without a score"),
        pytest.param(Script().open().scores([1] * 50).close(partial=True), "cancelled", id="cancelled"),
        pytest.param(Script().open().scores([95] * 50).close(), "in the range [0, 1]", id="percentages"),
        pytest.param(
            Script().open().scores([1] * 50, metric="sucess").close(), "metrics: sucess", id="no such metric"
        ),
        pytest.param(
            Script(agent="waker").open().scores([1]).close(),
            "agents: waker; suites: corridor",
            id="no such agent",
        ),
        pytest.param(Script(), "no measurement yet", id="an empty file"),
    ],
)
def test_a_claim_stays_unsupported_with_its_reason(lab, evidence, reason):
    lab.configure(FIXTURE).run(evidence, snapshot=True)
    assert states(lab) == (None, "unsupported")
    assert reason in lab.claim().reason


def test_a_claim_that_is_declared_late_is_adopted_on_the_newest_evidence_only(lab):
    lab.run(result(2, 0.5), result(1, 1.0))
    lab.configure(FIXTURE).run()
    assert (lab.claim().state, lab.claim().measured_value) == ("unsupported", 0.5)
    lab.configure(claim_block(rule="fixture", at_least=0.5))
    assert "will adopt it" in lab.claim().reason
    lab.run()
    assert lab.claim().state == "live"
    assert "sampling noise alone" in lab.claim().warning


def test_renewal_restarts_the_horizon_and_changes_no_hash(adopted):
    before = adopted.agent()
    adopted.wait(days=20)
    adopted.run(result(2, 0.86), snapshot=True)
    adopted.wait(days=20)
    after = adopted.agent()
    assert (after.state, after.selfmodel_root, after.claims[0].claim_hash) == (
        "live",
        before.selfmodel_root,
        before.claims[0].claim_hash,
    )
    assert (after.claims[0].measured_value, "within the tolerance" in after.claims[0].warning) == (0.86, True)


@pytest.mark.parametrize(
    ("evidence", "state"),
    [
        pytest.param(result(2, 0.85), "live", id="on the edge"),
        pytest.param(result(2, 0.84), "falsified", id="past it"),
        pytest.param(result(2, 0.84, profile="v2"), "falsified", id="under a new profile"),
        pytest.param(result(0, 0), "stale", id="failing, and older than the claim"),
        pytest.param(result(0), "live", id="passing, and older than the claim"),
        pytest.param(result(2, 0, n=10, profile="v2"), "live", id="a trial under min_n"),
        pytest.param(result(2, 0, n=94), "falsified", id="a part that no rest could make up for"),
        pytest.param(result(2, n=50), "live", id="a part that passes"),
        pytest.param(result(2, 0.8, n=70, unscored=30), "stale", id="thin, and 0.86 at best"),
        pytest.param(result(2, 0.7, n=70, unscored=30), "falsified", id="thin, and 0.79 at best"),
        pytest.param(result(2, 0, verifier="stricter"), "stale", id="a changed eval is no regression"),
        pytest.param(Script(day=2).open().scores([0] * 100), "live", id="a run that is still going"),
    ],
)
def test_new_evidence_against_a_fixture_claim(adopted, evidence, state):
    adopted.run(evidence)
    assert states(adopted) == (state, state)


def test_a_gapped_run_renews_nothing_until_its_gap_is_filled(adopted):
    script = result(2, 0.95)
    lost = script.receipts.pop(100)
    adopted.wait(days=20)
    adopted.run(script)
    expiry = adopted.claim().expires_at
    assert "gaps" in adopted.claim().warning
    script.receipts = [lost]
    adopted.run(script.write(adopted.inbox, "late.jsonl"))
    assert ((adopted.claim().expires_at - expiry).days, adopted.claim().measured_value) == (20, 0.95)


def test_a_folder_tells_the_same_story_as_its_files_one_at_a_time(tmp_path):
    shares = {"step9": 0.5, "step10": 0.95, "step20": 0.86, "step100": 0.6, "step200": 1.0}
    files = [
        result(None, share, profile=name, name=f"z{share}").write(tmp_path / "in", f"{name}.jsonl")
        for name, share in shares.items()
    ]
    together, apart = (Lab(tmp_path / name).configure(FIXTURE) for name in ("together", "apart"))
    together.run(tmp_path / "in")
    for file in files:
        apart.run(file)
    for lab in (together, apart):
        assert [each["measurement"]["value"] for each in lab.events("selfmodel_capability_claim_added")] == [
            0.95
        ]
        assert [each["measurement"]["value"] for each in lab.events("selfmodel_falsified")] == [0.6]
        assert states(lab) == ("falsified", "falsified")


def accept_patch(lab, *, accepted=True):
    (lab.home / "fix.diff").write_text("+ be careful")
    decide_patch(lab.workspace(), lab.home / "fix.diff", None, accepted=accepted)


CHANGES = {
    "policy": lambda lab, _: lab.configure(BINDING + "policy = { shell = true }", FIXTURE),
    "patches": lambda lab, _: accept_patch(lab),
    "verdict_rules": lambda _, patch: patch.setattr(workspace, "VERDICT_RULES_VERSION", "verdict-rules-v2"),
    "horizon": lambda lab, _: lab.wait(days=31),
    "profile": lambda lab, _: lab.run(
        Script("other", day=2).open("v1", "maze").scores([1]).close(),
        Script("newer", day=3).open("v2", "maze").scores([1]).close(),
    ),
}


@pytest.mark.parametrize("cause", CHANGES)
def test_a_stale_claim_is_carried_only_on_evidence_from_after_the_change(adopted, monkeypatch, cause):
    claim_hash = adopted.claim().claim_hash
    CHANGES[cause](adopted, monkeypatch)
    assert states(adopted) == ("stale", "stale")
    adopted.run(snapshot=True)
    assert [each["cause"] for each in adopted.events("selfmodel_marked_stale")] == [cause]
    assert states(adopted) == ("live", "stale")
    adopted.run(result(5, 0.86, profile="v2"))
    assert states(adopted) == ("live", "stale")
    adopted.run(snapshot=True)
    assert (states(adopted), adopted.claim().claim_hash) == (("live", "live"), claim_hash)
    assert adopted.table("selfmodel_records").sort("position")["state"].to_list() == ["stale", "live", "live"]


def test_a_stale_claim_that_was_left_out_can_still_be_falsified(adopted):
    accept_patch(adopted)
    adopted.run(snapshot=True)
    adopted.run(result(2, 0))
    assert states(adopted) == ("falsified", "falsified")


def test_a_rejected_patch_enters_the_next_checkpoint_and_stales_nothing(adopted):
    for _ in range(2):
        accept_patch(adopted, accepted=False)
    assert (states(adopted), len(adopted.events("patch_decided"))) == (("live", "live"), 1)
    adopted.run(snapshot=True)
    assert adopted.table("selfmodel_records")["rejected_patch_root"].n_unique() == 2


def test_a_changed_eval_needs_the_threshold_itself(adopted):
    adopted.run(result(2, 0.86, verifier="v2"), snapshot=True)
    assert adopted.claim().state == "stale"
    old = adopted.claim().claim_hash
    adopted.run(result(3, 0.9, verifier="v2"), snapshot=True)
    assert (adopted.claim().state, adopted.claim().claim_hash != old) == ("live", True)


def test_an_edit_or_a_withdrawal_stales_that_claim_alone(lab):
    other = claim_block(id="other", rule="fixture")
    lab.configure(FIXTURE, other).run(result(1))
    lab.configure(claim_block(rule="fixture", at_least=0.8), other).run()
    assert states(lab) == ("stale", "stale", "live")
    lab.run(snapshot=True)
    assert states(lab) == ("live", "live", "live")
    lab.configure(other).run()
    assert (states(lab), lab.events("selfmodel_marked_stale")[-1]["cause"]) == (
        ("stale", "live"),
        "withdrawn",
    )


def test_a_claim_that_is_declared_again_meets_what_came_while_it_was_withdrawn(adopted):
    adopted.configure(BINDING).run(result(2, 0.95), result(3, 0.6), result(4))
    assert adopted.events("selfmodel_falsified") == []
    adopted.configure(BINDING, FIXTURE)
    assert (adopted.claim().state, adopted.claim().measured_value) == ("falsified", 0.6)
    adopted.run(snapshot=True)
    assert states(adopted) == ("live", "live")
    assert [each["measurement"]["value"] for each in adopted.events("selfmodel_falsified")] == [0.6]


def test_a_claim_for_one_checkpoint_needs_new_evidence_for_the_next(lab):
    lab.configure(claim_block(rule="fixture", horizon="next-checkpoint")).run(result(1))
    lab.wait(days=900)
    lab.run(snapshot=True)
    assert (states(lab), lab.table("selfmodel_records").height) == (("live", "live"), 1)
    accept_patch(lab, accepted=False)
    lab.run(snapshot=True)
    assert states(lab) == ("live", "stale")


def test_neither_a_snapshot_nor_an_edit_washes_a_failure_away(adopted):
    adopted.run(result(3, 0.6))
    adopted.run(snapshot=True)
    assert states(adopted) == ("live", "falsified")
    adopted.configure(BINDING).run(snapshot=True)
    adopted.configure(BINDING, claim_block(rule="fixture", tolerance=0.4)).run(result(2), snapshot=True)
    assert adopted.claim().state == "falsified"
    adopted.run(result(4))
    assert adopted.claim().state == "falsified"
    adopted.run(snapshot=True)
    assert states(adopted) == ("live", "live")
    (mode,) = (
        adopted.table("selfmodel_failure_modes")
        .filter(selfmodel_root=adopted.agent().selfmodel_root)
        .to_dicts()
    )
    cited = adopted.table("audit_events").filter(position=mode["found_by_position"])
    assert cited["event_type"].item() == "selfmodel_falsified"
    assert adopted.table("selfmodel_records").sort("position")["state"][0] == "falsified"


def test_a_falsification_leaves_the_other_claims_their_own_state(lab):
    lab.configure(FIXTURE, claim_block(id="modest", rule="fixture", at_least=0.5)).run(
        result(1), result(2, 0.6)
    )
    assert states(lab) == ("falsified", "falsified", "live")


def test_status_writes_nothing(adopted):
    versions = adopted.versions()
    adopted.wait(days=31)
    adopted.configure(FIXTURE, claim_block(id="new"))
    assert states(adopted) == ("stale", "stale", "unsupported")
    assert adopted.versions() == versions


def test_a_small_run_that_came_before_its_claim_can_adopt_it(lab):
    lab.run(Script(source="import:junit").open().scores([1] * 12).close())
    lab.configure(claim_block(min_n=10)).run()
    assert lab.table("selfmodel_records")["model_profile_hash"].item() == digest_of(
        {"corridor": {"policy": "v1"}}
    )


def test_a_float_that_rfc8785_spells_as_an_integer_survives_the_audit_log(lab):
    lab.configure("[governance]\npolicy = { flops = 1e20 }", claim_block(where={"size": 1e20}))
    lab.run(result(1, tags={"size": 1e20}))
    versions = lab.versions()
    lab.run()
    assert (lab.claim().state, lab.versions()) == ("live", versions)
    assert lab.agent().governance_policy_hash == digest_of(
        {"policy": {"flops": 1e20}, "selfmodel_root": lab.agent().selfmodel_root}
    )


def test_a_late_receipt_does_not_make_an_old_run_new_evidence(lab):
    good = result(None, name="good")
    lab.configure(FIXTURE).run(good)
    lab.run(result(None, 0, name="bad"))
    good.add("session_close", {}, source="observer")
    lab.run(good, snapshot=True)
    assert lab.claim().state == "falsified"


@pytest.mark.parametrize("lost", [1, 30])
def test_a_gapped_run_falsifies_however_much_it_lost_and_only_once(lab, lost):
    bad = result(None, 0, name="bad")
    del bad.receipts[10 : 10 + lost]
    lab.configure(FIXTURE).run(result(None, name="a"), bad)
    assert lab.claim().state == "falsified"
    lab.run(result(None, name="recovered"), snapshot=True)
    lab.wait(hours=25)
    lab.run()
    assert (lab.claim().state, len(lab.events("selfmodel_falsified"))) == ("live", 1)


def test_cutting_off_a_runs_failing_tail_renews_nothing(adopted):
    expiry = adopted.claim().expires_at
    adopted.run(Script("cut", day=2).open().scores([1] * 96))
    adopted.wait(hours=25)
    adopted.run()
    assert (adopted.claim().expires_at, adopted.events("claim_evaluated")[-1]["finding"]) == (expiry, "thin")


def test_a_claim_is_not_carried_on_an_eval_that_has_been_replaced(adopted):
    adopted.run(result(5, 0, verifier="v2"))
    accept_patch(adopted)
    adopted.run(result(2), snapshot=True)
    assert adopted.claim().state == "stale"
