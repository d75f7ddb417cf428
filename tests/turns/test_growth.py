"""A long session that grows is derived only at its end, and its tables still equal those of a rebuild."""

import random

import msgspec
import polars as pl
import pytest

from glassmind_platform.custody.erasing import erase_receipts
from glassmind_platform.engine.plan import run_plan
from glassmind_platform.lake.schema import RECEIPTS
from glassmind_platform.receipts.signing import SigningKey, sign_receipt
from glassmind_platform.views import growing
from glassmind_platform.views.catalog import session_views
from glassmind_platform.views.evidence import PACKETS
from glassmind_platform.views.inputs import MemoryInputs, derive_in_memory
from support.cli import glassmind
from support.lake import Lab
from support.receipts import CORE_PRODUCERS, Script, cell_is, digest_of, id_of, write_lines

GATE = SigningKey.generate()
TRUST = f'[trust]\ngate_keys = ["{GATE.key_id}"]'


@pytest.fixture(autouse=True, scope="module")
def _every_session_is_long():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(growing, "LONG_SESSION_RECEIPTS", 1)
        patch.setattr(growing, "_RECENT_RECEIPTS", 8)
        patch.setattr("glassmind_platform.turns.packets.MAX_EXTRA_LOST_TURNS", 10)
        patch.setattr("glassmind_platform.turns.growth.MAX_EXTRA_LOST_TURNS", 10)
        yield


def signed(receipt):
    return receipt | {"sig": msgspec.to_builtins(sign_receipt(id_of(receipt), GATE))}


def step(script, episode, turn, *, lands_on=1, nonce=None, signs=True, decision=None, option=None):
    """A turn, through the gate if it has a nonce."""
    said = {"observation": {"cell": 0}, "selected_candidate": "right", "expected_effect": cell_is(1)}
    forecast = script.add("forecast", said | {"belief_before": turn // 2}, episode, turn)
    action = {"commitment_sha256": forecast, "requested_action": "right", "option_id": option}
    if nonce:
        admission = {"commitment_sha256": forecast, "nonce_sha256": digest_of(nonce)}
        script.add("admission", admission, episode, turn, "gate")
        script.receipts[-1] = signed(script.receipts[-1]) if signs else script.receipts[-1]
        action["motor_admission_nonce_sha256"] = digest_of(nonce)
    after = {"action_sha256": script.add("action", action, episode, turn)}
    after = script.add("afterstate", after | {"sealed_afterstate": {"cell": lands_on}}, episode, turn)
    if decision:
        script.add("revision", {"afterstate_sha256": after, "program_decision": decision}, episode, turn)


def outcome(script, episode, **scores):
    script.add("outcome", {"scores": scores or {"success": 1}}, episode)


def deliver(lab, receipts, *, checked=False):
    """Returns the sessions that had only grown."""
    before = lab.workspace().state.size - 1
    path = write_lines(lab.inbox / f"{len(list(lab.inbox.iterdir()))}.jsonl", receipts)
    intake = run_plan(lab.prepare(path), checked=checked).intake
    assert intake.refusals == []
    workspace = lab.workspace()
    return {key[1] for key in intake.sessions if growing.growth_since(workspace, key, before)}


def differences(lab):
    """The tables and sessions whose rows are not those that all the receipts give at once."""
    workspace = lab.workspace()
    state, receipts = workspace.state, workspace.table(RECEIPTS).read()
    inputs = MemoryInputs(state.config, state.late_signatures, {RECEIPTS.name: receipts})
    found = set()
    for view in session_views():
        stored, derived = workspace.table(view.table).read(), derive_in_memory(view, inputs)
        for session in set(receipts["session"]):
            both = (sorted(map(repr, rows.filter(session=session).rows())) for rows in (stored, derived))
            found |= {(view.table.name, session)} if next(both) != next(both) else set()
    return found


def _hold_back(script, place):
    script.receipts.append(script.receipts.pop(place))
    script.delivered -= 1


def _edit_the_head(script):
    head = max(place for place, each in enumerate(script.receipts) if each["source"] == "agent")
    step(script, "e4", 0)
    script.receipts[head] = script.receipts[head] | {"note": "edited"}


def _lose_a_receipt(script):
    step(script, "e3", 3)
    del script.receipts[-1]
    outcome(script, "e3")


def _vouch_for_the_past(script):
    step(script, "e3", 3, nonce="unsigned", signs=False)
    script.delivered = len(script.receipts)
    step(script, "e4", 0, nonce="signed")


def _fill_lost_turns(script):
    step(script, "e3", 12)
    step(script, "e4", 60)
    script.delivered = len(script.receipts)
    for turn in range(3, 6):
        step(script, "e3", turn)


def _go_on_after_closing(script):
    script.close()
    script.delivered = len(script.receipts)
    step(script, "e3", 3)


def _lose_the_only_share(script):
    step(script, "e3", 3, option="walk")
    script.delivered = len(script.receipts)
    script.add("action", {"requested_action": "left", "runtime_accepted": False}, "e3", 3)
    outcome(script, "e3")


def _grow_beside_an_own_share(script):
    outcome(script, "e9", forecast_accuracy=0.5)
    script.delivered = len(script.receipts)
    step(script, "e3", 3)


GROWS = {
    "one more turn": lambda script: step(script, "e3", 3, nonce="new"),
    "a turn that drops the plan before it": lambda script: step(script, "e3", 3, lands_on=0),
    "an outcome that passes an open episode": lambda script: outcome(script, "e3"),
    "a new episode that begins late": lambda script: step(script, "e4", 2),
    "lost turns": lambda script: step(script, "e3", 6),
    "a lost receipt": _lose_a_receipt,
    "a second action in an old turn": lambda script: script.add("action", {"requested_action": 1}, "e1", 1),
    "a second outcome": lambda script: outcome(script, "e1", success=0),
    "a late score": lambda script: script.add("score", {"scores": {"success": 0}}, "e1", source="user"),
    "a first optional share": lambda script: step(script, "e3", 3, option="walk"),
    "a score named as a share": lambda script: outcome(script, "e3", forecast_accuracy=0.5),
    "a second action where the only share was": _lose_the_only_share,
    "a turn beside a score named as a share": _grow_beside_an_own_share,
}
REACHES_BACK = {
    "a late receipt": lambda script: _hold_back(script, 3),
    "a fork": lambda script: script.receipts.append(script.receipts[3] | {"note": "forked"}),
    "a receipt that disowns the last": _edit_the_head,
    "a replayed admission": lambda script: step(script, "e3", 3, nonce="e1 0"),
    "a signature that vouches for the past": _vouch_for_the_past,
    "a signed copy": lambda script: (
        script.receipts.append(signed(script.receipts[1])),
        step(script, "e3", 3),
    ),
    "a first decision": lambda script: script.add("decision", {"ranking": []}, "e3", 2),
    "a second opening": lambda script: script.open("v2"),
    "a close": lambda script: script.close(),
    "a turn after the close": _go_on_after_closing,
    "very many lost turns": lambda script: step(script, "e3", 60),
    "turns that make room for lost ones": _fill_lost_turns,
}


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    lab, scripts = Lab(tmp_path_factory.mktemp("growth")).configure(TRUST), []
    for name, grow in (GROWS | REACHES_BACK).items():
        script = Script(name).open(producers=CORE_PRODUCERS)
        for episode in ("e1", "e2", "e3"):
            for turn in range(3):
                step(script, episode, turn, lands_on=turn % 2, nonce=f"{episode} {turn}", decision="cancel")
            if episode == "e1":
                outcome(script, episode)
        script.add("score", {"scores": {"liked": 1}}, "e1", source="user")
        script.delivered = len(script.receipts)
        grow(script)
        scripts.append(script)
    scripts.append(Script("without turns").open().scores([1, 0, 1, 1]))
    scripts[-1].delivered = 3
    deliver(lab, [each for script in scripts for each in script.receipts[: script.delivered]])
    grown = deliver(lab, [each for script in scripts for each in script.receipts[script.delivered :]])
    return grown, differences(lab)


@pytest.mark.parametrize("name", [*GROWS, *REACHES_BACK, "without turns"])
def test_only_what_reaches_back_derives_the_whole_session_and_the_rows_are_the_same(cases, name):
    grown, different = cases
    assert (name in grown) == (name not in REACHES_BACK)
    assert [table for table, session in different if session == name] == []


def eventful_session(name, chance):
    """Several episodes at a time, with every kind of receipt, and now and then a fault in the record."""
    script, turns, is_gated = Script(name).open(), {"e0": 0}, chance.random() < 0.5
    for number in range(1, 70):
        episode = chance.choice(list(turns)[-3:])
        turn, what = turns[episode], chance.random()
        if what < 0.65:
            step(
                script,
                episode,
                turn,
                lands_on=int(chance.random() < 0.6),
                nonce=is_gated and str(chance.choices([number, 1], [60, 1])[0]),
                signs=chance.random() < 0.95,
                decision=chance.choice([None, "continue", "cancel", "revise", "abstain"]),
                option=chance.choices([None, "walk"], [30, 1])[0],
            )
            turns[episode] += chance.choices([1, 0, 3], [30, 1, 1])[0]
        elif what < 0.75:
            turns[f"e{number}"] = 0
        elif what < 0.85:
            outcome(script, episode, **{chance.choices(["success", "progress_rate"], [15, 1])[0]: what})
        else:
            kind, body, place, source = chance.choice(
                [
                    ("score", {"scores": {"success": what}}, None, "user"),
                    ("decision", {"ranking": ["right"], "option_id": "walk"}, turn, None),
                    ("reflection", {"r_t_stack": [{"goal": "arrive"}]}, turn, None),
                    ("dream", {"epistemic_status": "imagined_only", "causal_evidence": False}, turn, None),
                ]
            )
            script.add(kind, body, chance.choice(list(turns)) if source else episode, place, source)
    receipts = []
    for place, receipt in enumerate(script.receipts):
        fork, again = receipt | {"note": 1}, chance.choice(script.receipts[: place + 1])
        copies = [[receipt], [], [fork], [receipt, fork], [receipt, again], [receipt, signed(again)]]
        for copy in chance.choices(copies, [400, 4, 2, 1, 8, 1])[0]:
            receipts.append((place + chance.choices([0, 2.5, 30], [200, 2, 1])[0], copy))
    return [receipt for _, receipt in sorted(receipts, key=lambda each: each[0])]


@pytest.mark.parametrize("seed", [0])
def test_the_tables_equal_a_rebuild_whatever_is_late_repeated_lost_or_erased(lab, seed):
    chance, runs, grown = random.Random(seed), 6, 0
    sessions = [eventful_session(f"s{number}", chance) for number in range(6)]
    cuts = [[0, *sorted(chance.sample(range(len(each) - 70, len(each)), runs))] for each in sessions]
    lab.configure(TRUST)
    for run in range(runs):
        shares = (each[cut[run] : cut[run + 1]] for each, cut in zip(sessions, cuts, strict=True))
        grown += len(deliver(lab, [receipt for share in shares for receipt in share]))
        assert differences(lab) == set(), run
        if run == 2:
            held = lab.table("receipts").filter(pl.col("kind") != "session_open")["receipt_sha256"]
            erase_receipts(lab.workspace(), chance.sample(sorted(held), 6))
    assert 10 <= grown < 30, "both ways were taken"


def test_one_more_turn_rewrites_no_old_row_and_is_checked_and_verified(lab):
    script = Script().open()
    for turn in range(60):
        step(script, f"e{turn // 20}", turn % 20, decision="continue")
    deliver(lab, script.receipts[:-4])
    before = lab.workspace().table(PACKETS.table).parts
    run = run_plan(lab.prepare(write_lines(lab.inbox / "more.jsonl", script.receipts[-4:])))
    after = lab.workspace().table(PACKETS.table).parts
    # The last 8 receipts were of two turns. The one before the new turn is derived again.
    assert sorted(after[name].rows for name in after.keys() - before.keys()) == [1, 2]
    assert [after[name].rows for name in after.keys() & before.keys()] == [57]
    said = {check.name: check.message for check in run.checks}
    assert said["one_verdict_per_packet"] == "Holds for 2 rows."
    assert glassmind("verify", home=lab.home).code == 0
