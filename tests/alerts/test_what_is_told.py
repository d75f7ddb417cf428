"""One alert for each change or trouble, and none while all is well."""

import shlex
import sys

import pytest

from glassmind_platform.alerts.survey import Survey
from glassmind_platform.alerts.telling import tell_of_run
from glassmind_platform.audit import events as ev
from glassmind_platform.audit.entries import Entries
from glassmind_platform.custody.patches import decide_patch
from glassmind_platform.ingest.suites import run_suites
from glassmind_platform.queries.sql import run_query
from glassmind_platform.runs import CheckOutcome, Run
from support.cli import glassmind
from support.lake import claim_block
from support.receipts import Script, id_of, write_lines

GOAL = claim_block(rule="fixture")


def session(day, passed=40, *, of=40, errored=0, profile="v1"):
    scores = [1] * passed + [0] * (of - passed - errored) + [None] * errored
    return Script(f"s{day}", day=day).open(profile).scores(scores).close()


def kinds(told):
    return [alert.kind for alert in told.alerts]


def test_each_change_of_state_is_told_once_and_a_first_adoption_not_at_all(lab, run):
    lab.configure(GOAL)
    story = [
        run(session(0)),
        run(session(1, profile="v2")),
        run(session(2, 20, profile="v2")),
        run(session(3, 10, profile="v2")),
        run(session(4, profile="v3"), snapshot=True),
        run(),
        run(session(5, 20, profile="v3")),
    ]
    assert [kinds(told) for told in story] == [
        [],
        ["stale"],
        ["falsified"],
        [],
        ["restored"],
        [],
        ["falsified"],
    ]
    ids = [alert.id for told in story for alert in told.alerts]
    assert len(set(ids)) == 4
    assert lab.table("alerts").sort("position")["alert_id"].to_list() == ids


def test_an_agent_that_is_broken_from_the_start_is_told_of_once(lab, run):
    lab.configure(GOAL)
    story = [run(session(day, passed)) for day, passed in enumerate((0, 35, 0, 40))]
    assert [kinds(told) for told in story] == [["unsupported"], [], [], []]
    assert lab.table("alerts")["cleared_at"].item() is not None


def test_a_regression_that_returns_with_the_same_results_does_not_pass_as_a_copy_unsaid(lab, run):
    def night(passed, name="nightly.csv", **options):
        (lab.home / name).write_text("id,success\n" + "".join(f"q{n},{int(n < passed)}\n" for n in range(40)))
        return run(lab.home / name, agent="walker", suite="corridor", **options)

    lab.configure(GOAL)
    story = [night(40), night(0), night(39, snapshot=True), night(40), night(0), night(0, "again.csv")]
    assert [kinds(told) for told in story] == [[], ["falsified"], ["restored"], [], ["check_failed"], []]
    assert "--run NAME" in story[4].alerts[0].details[-1]


def test_a_healthy_snapshot_on_a_new_model_is_quiet(lab, run):
    lab.configure(GOAL)
    run(session(0))
    assert kinds(run(session(1, profile="v2"), snapshot=True)) == []
    assert len(lab.events("selfmodel_marked_stale")) == 1


def test_a_fall_is_told_even_if_the_same_run_restores_the_claim(lab, run):
    lab.configure(GOAL)
    run(session(0))
    [alert] = run(session(1, 20), session(2, profile="v2"), snapshot=True).alerts
    assert (lab.claim().state, alert.kind, alert.value) == ("live", "falsified", 0.5)
    assert "adopted again" in alert.headline
    assert [kinds(run()), kinds(run(session(3, 20, profile="v2")))] == [[], ["falsified"]]


def test_a_claim_without_a_text_is_worded_once(lab, run):
    lab.configure(GOAL, claim_block(id="worded", rule="fixture", text="It arrives"))
    told = run(session(0), session(1, 20))
    threshold = "Threshold: success at least 0.9 on corridor, with a tolerance of 0.05"
    assert {alert.claim: alert.details[:-2] for alert in told.alerts} == {
        "goal": [threshold],
        "worded": ["Claim: It arrives", threshold],
    }


def test_an_alert_says_what_fell_by_how_much_what_changed_and_where_to_look(lab, run):
    lab.configure(GOAL)
    [alert] = run(session(0), session(1, 20, profile="quantised")).alerts
    assert (alert.agent, alert.claim, alert.threshold, alert.value, alert.n) == (
        "walker",
        "goal",
        0.9,
        0.5,
        40,
    )
    text = "\n".join(alert.lines())
    for part in (
        "at least 0.9",
        "0.500 (n = 40",
        'policy: "v1" → "quantised"',
        "glassmind why goal",
        alert.id,
    ):
        assert part in text
    assert lab.table("alerts")["profile_fields"].to_list() == [["policy"]]
    assert "quantised" not in "".join(lab.table("audit_events")["entry"]), "the log cannot be erased"


def test_a_crash_between_deciding_and_alerting_loses_nothing(lab, run):
    lab.configure(GOAL).run(session(0), session(1, 20))
    assert kinds(run()) == ["falsified"]


@pytest.mark.parametrize(
    ("blocks", "told", "why"),
    [
        pytest.param([claim_block(rule="fixture", at_least=0.95)], ["stale"], "edited", id="a raised bar"),
        pytest.param([claim_block(rule="fixture", at_least=0.8)], ["weakened"], "0.8", id="a lowered bar"),
        pytest.param([], ["withdrawn"], "glassmind.toml", id="a withdrawal"),
        pytest.param(
            [GOAL, "[governance]\npolicy = {a = 1}"], ["stale"], "policy changed", id="a new policy"
        ),
    ],
)
def test_a_config_edit_alerts_at_the_next_run(lab, run, blocks, told, why):
    lab.configure(GOAL)
    run(session(0))
    lab.configure(*blocks)
    alerts = run().alerts
    assert [alert.kind for alert in alerts] == told
    assert why in alerts[-1].details[-1]


def test_a_lowered_bar_is_one_alert_which_says_that_the_claim_is_stale(lab, run):
    lab.configure(GOAL).run(session(0))
    lab.configure(claim_block(rule="fixture", at_least=0.8))
    [alert] = run().alerts
    assert "It is stale: the claim was edited" in alert.details[0]
    assert (kinds(run(snapshot=True)), lab.claim().state) == ([], "live")
    lab.configure(GOAL)
    assert kinds(run()) == ["stale"]


def test_a_survey_reads_no_more_after_many_runs_and_finds_the_same_without_its_bookmark(
    lab, run, monkeypatch
):
    def survey():
        workspace, read = lab.workspace(), []
        assert workspace.state.sessions
        with monkeypatch.context() as patched:
            patched.setattr(Entries, "__getitem__", lambda self, at: (read.append(at), entry_at(self, at))[1])
            each = Survey(workspace)
            return each.logged().and_(each.absences()).troubles, len(read)

    entry_at = Entries.__getitem__
    others = [claim_block(id=name, agent=name, rule="fixture") for name in ("fallen", "thin")]
    lab.configure(GOAL, *others)
    for day, (agent, scores) in enumerate([("fallen", [1] * 40), ("fallen", [0] * 40), ("thin", [1] * 5)]):
        Script(f"o{day}", agent=agent, day=day).open().scores(scores).close().write(lab.inbox)
    run(session(0))
    troubles, read = survey()
    for day in (1, 2):
        run(session(day))
    assert sorted(each.kind for each in troubles) == ["falsified", "restored", "thin_evidence"]
    assert survey() == (troubles, read)
    (lab.home / ".glassmind" / "surveyed.json").unlink()
    assert survey()[0] == troubles


def test_a_patch_alerts_at_the_next_run(lab, run):
    lab.configure(GOAL)
    run(session(0))
    decide_patch(lab.workspace(), lab.home / "glassmind.toml", None, accepted=True)
    assert kinds(run()) == ["stale"]


def test_silence_is_told_once_for_each_spell_also_of_a_suite_never_heard_from(lab, run):
    lab.configure('[evidence]\nsilence = "2d"', GOAL)
    story = [run()]
    for days, scripts in [(3, []), (3, []), (0, [session(0)]), (1, []), (2, [])]:
        lab.wait(days=days)
        story.append(run(*scripts))
    assert [kinds(told) for told in story] == [[], ["silence"], [], [], [], ["silence"]]


def test_thin_evidence_is_told_once_for_each_spell(lab, run):
    lab.configure(GOAL)
    story = [kinds(run(session(day, size, of=size))) for day, size in enumerate([40, 5, 6, 40, 5])]
    assert story == [[], ["thin_evidence"], [], [], ["thin_evidence"]]


def test_low_coverage_is_told_once_for_each_spell(lab, run):
    lab.configure(claim_block(rule="fixture", errors="missing"))
    errored = [0, 10, 12, 0, 10]
    story = [kinds(run(session(day, 40 - lost, errored=lost))) for day, lost in enumerate(errored)]
    assert story == [[], ["stale"], [], ["restored"], ["stale"]]


def test_a_session_being_written_is_quiet_until_it_stays_unclosed_past_settle(lab, run):
    lab.configure('[evidence]\nsettle = "1h"', claim_block())
    script = Script().open().scores([1] * 3)
    assert kinds(run(script)) == []
    assert kinds(run(script.scores([1] * 30))) == []
    lab.wait(hours=2)
    assert [alert.headline for alert in run().alerts] == ["Session s1 of walker is unclosed"]
    assert kinds(run()) == []


def test_a_session_whose_opening_was_erased_on_purpose_is_no_trouble(lab, run):
    run(script := session(0))
    assert glassmind("erase", id_of(script.receipts[0]), "--reason", "asked", home=lab.home).code == 0
    lab.wait(days=2)
    assert kinds(run()) == []


def test_each_broken_record_is_told_once_with_a_query_that_finds_it(lab, run):
    gapped, mutated = session(0), Script("it's $HOME").open()
    del gapped.receipts[5]
    mutated.turn()
    mutated.add("forecast", {"observation": {}, "selected_candidate": "left"}, "e1", 0)
    mutated.close()
    bad = write_lines(lab.inbox / "bad.jsonl", [*session(1).receipts, {"v": 1}])
    told = run(gapped, mutated)
    assert sorted(alert.headline for alert in told.alerts) == [
        "Input was refused in inbox/bad.jsonl",
        "Session it's $HOME of walker has 1 inconsistent turn",
        "Session s0 of walker is gapped",
    ]
    for alert in told.alerts:
        assert run_query(lab.workspace(), shlex.split(alert.command)[2]).height == 1
    with bad.open("a") as file:
        file.write("more nonsense\n")
    assert kinds(run()) == []


def test_a_failing_command_is_told_once_until_it_has_worked(lab, run):
    command = [sys.executable, "-c", "import os, sys; sys.exit(3 * os.path.exists('broken'))"]
    lab.configure(f"[suite.corridor]\ncommand = {command!r}")
    story = []
    for is_broken in (True, True, False, True):
        (lab.home / "broken").touch() if is_broken else (lab.home / "broken").unlink()
        run_suites(lab.workspace(), ["corridor"])
        story.append(kinds(run()))
    assert story == [["suite_failed"], [], [], ["suite_failed"]]


def test_a_failure_mode_is_told_once(lab, run):
    run(session(0))
    found = ev.FailureModeFound(
        agent="walker", kind="pathology", name="loop", text="It circles.", sessions=("s0",)
    )
    lab.workspace().decide([found])
    assert [kinds(run()), kinds(run())] == [["failure_mode"], []]


def test_any_other_check_is_told_once_until_it_has_passed(lab):
    lab.run()
    story = []
    for passed in (False, False, True, False):
        workspace = lab.workspace()
        checked = Run(workspace, checks=[CheckOutcome("a_new_check", passed, False, "It is not so.")])
        story.append(kinds(tell_of_run(checked)))
    assert story == [["check_failed"], [], [], ["check_failed"]]
