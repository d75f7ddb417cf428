"""Rare ways in which failing evidence could slip past a claim, or noise unseat one."""

import pytest

from glassmind_platform import Recorder
from glassmind_platform.custody.erasing import erase_receipts
from glassmind_platform.engine.outcome import report_on
from glassmind_platform.engine.plan import run_plan
from support.lake import claim_block
from support.receipts import Script, id_of

MINUTE = 1 / 1440
FIXTURE = claim_block(rule="fixture")


def session(values, day=0, profile="v1", **body):
    return Script(f"{profile}-{day}", day=day).open(profile).scores(values, **body).close()


def give(lab, *scripts, **options):
    """The claim's state, its cause and the exit code."""
    run = lab.prepare(*(script.write(lab.home / "given") for script in scripts), **options)
    report = report_on(run_plan(run, checked=False), snapshot=run.snapshot)
    (claim,) = report.agents[0].claims
    return claim.state, claim.cause, report.exit_code


LIVE = ("live", None, 0)


def test_outcomes_that_sum_up_many_units_count_for_that_many_in_a_stream(lab):
    assert give(lab.configure(claim_block()), session([0.97], n=1000)) == LIVE
    assert give(lab, session([0.0] * 2, 1, n=1000)) == ("stale", "shortfall", 4)


def test_no_claim_is_signed_in_an_outage(lab):
    lab.configure(claim_block(at_least=0.6))
    assert give(lab, session([1] * 140 + [0] * 60)) == ("unsupported", None, 5)


def test_a_streak_of_failures_goes_on_through_a_signing(lab):
    assert give(lab.configure(claim_block(at_least=0.6)), session([1] * 170 + [0] * 30)) == LIVE
    assert give(lab, session([0] * 10, 1)) == ("stale", "shortfall", 4)


def test_a_slow_clock_hides_no_hang(lab):
    give(lab.configure(claim_block()), session([1] * 200), session([1] * 200, 1))
    slow = Script("slow", day=1 - 10 * MINUTE).open()
    for number in range(30):
        slow.turn(f"hangs{number}")
    assert give(lab, slow.scores([1] * 15).close())[:2] == ("stale", "coverage")


def test_noise_that_is_a_minute_out_of_order_is_no_wrong_clock(lab):
    give(lab.configure(claim_block()), session(([1] * 19 + [0]) * 10, 1))
    assert give(lab, session([1, 1, 1, 1, 0] * 4, 1 - MINUTE)) == LIVE
    assert give(lab, session([1, 0] * 10, 1 - 2 * MINUTE)) == ("stale", "clock", 4)


def test_a_label_on_crashes_does_not_take_them_out_of_a_where(lab):
    scored = {"tags": {"has_success": True}}
    give(lab.configure(claim_block(where={"has_success": True})), session([1] * 50, **scored))
    later = Script("later", day=1).open().scores([1] * 20, **scored)
    later.scores([1], metric="other", tags={"retried": True}).scores([None] * 100, tags={"retried": True})
    assert give(lab, later.close()) == ("falsified", None, 3)


def test_samples_that_come_again_without_their_tags_do_not_leave_the_claim_live(lab):
    give(
        lab.configure(claim_block(rule="fixture", where={"lang": "de"})),
        session([1] * 50, tags={"lang": "de"}),
    )
    assert give(lab, session([0] * 50, 1, tags={"lang": "en"})) == LIVE
    assert give(lab, session([0] * 50, 2)) == ("stale", "coverage", 4)
    assert give(lab, session([1] * 50, 3, tags={"lang": "de"})) == LIVE


def test_history_enters_no_later_window(lab):
    give(lab.configure(claim_block()), session([1] * 50, 1), session([1] * 30, 5))
    give(lab, session([0, 0, 1] * 60, 3), is_history=True)
    assert give(lab, session([1] * 10, 6)) == LIVE
    assert (lab.claim().measured_value, lab.claim().n) == (1, 90)


def test_a_version_from_history_does_not_serve(lab):
    give(lab.configure(FIXTURE), session([1] * 50, 1), session([1] * 50, 5))
    give(lab, session([0] * 50, 3, "v0"), is_history=True)
    assert give(lab, session([1] * 50, 6)) == LIVE


def test_versions_whose_runs_each_fill_a_window_take_turns_without_retiring_each_other(lab):
    lab.configure(FIXTURE)
    for day in range(3):
        give(lab, session([1] * 200, day, f"v{day % 2}"), snapshot=True)
    assert [give(lab, session([1] * 200, day, f"v{day % 2}")) for day in (3, 4)] == [LIVE] * 2
    give(lab, session([0] * 200, 5, "v0"))
    assert give(lab, session([1] * 200, 6, "v1"), snapshot=True)[0] == "falsified"
    assert give(lab, session([1] * 200, 7, "v1"), snapshot=True) == LIVE


def test_signing_an_edit_on_fewer_samples_alerts(lab):
    give(lab.configure(FIXTURE), session([1] * 100))
    give(lab, session([1] * 20, 1))
    give(lab.configure(claim_block(rule="fixture", text="Reworded")), snapshot=True)
    (details,) = lab.table("alerts").filter(kind="weakened")["details"]
    assert "on 20 samples, where it was on 100" in details[0]


def test_a_failing_part_exits_4_again_after_a_recovery(lab):
    give(lab.configure(FIXTURE), session([1] * 100))
    part = session([1, 1, 1, 0] * 5, 1)
    assert give(lab, part) == ("stale", "partial", 4)
    assert give(lab, session([1] * 100, 2)) == LIVE
    assert give(lab, part) == ("live", None, 4)


def test_an_agent_that_raises_before_its_first_episode_has_failed(lab):
    def recorder():
        return Recorder("walker", suite="corridor", profile={"policy": "v1"}, inbox=lab.inbox)

    with recorder() as healthy:
        for _ in range(20):
            healthy.episode().outcome({"success": 1})
    assert give(lab.configure(claim_block())) == LIVE
    for _ in range(30):
        with pytest.raises(ImportError), recorder():
            raise ImportError
    assert give(lab) == ("falsified", None, 3)


def test_erasing_its_failures_does_not_mend_a_weak_slice(lab):
    def mixed(day, rare):
        script = Script(f"s{day}", day=day).open()
        for value in rare:
            script.scores([1] * 5, tags={"kind": "usual"}).scores([value], tags={"kind": "rare"})
        return script.close()

    broken = mixed(1, [0] * 30)
    give(lab.configure(claim_block(at_least=0.5)), mixed(0, [1] * 30))
    give(lab, broken)
    erase_receipts(lab.workspace(), [id_of(each) for each in broken.receipts[1:-1][5::6]])
    give(lab, mixed(2, [1] * 5))
    assert [each.where for each in lab.claim().weak_slices] == [{"kind": "rare"}]
