"""Claims under the sequential rule, whose evidence is a stream of episodes."""

import pytest

from support.lake import claim_block
from support.receipts import Script, write_lines


def episodes(day, values, profile="v1", **opening):
    return Script(f"day{day}", day=day).open(profile, **opening).scores(values).close()


@pytest.fixture
def adopted(lab):
    lab.configure(claim_block(window=50)).run(episodes(1, [1] * 50))
    assert (lab.claim().state, lab.claim().rule) == ("live", "sequential")
    return lab


def e_values(lab):
    return lab.table("claim_evaluations").sort("position")["e_value"].drop_nulls().round(4).to_list()


# By the formula in the docs: after one block of failures, after two, and at the 26th failure.
ONE_BLOCK, TWO_BLOCKS, REFUTED = 2.166, 7.6356, 22.9084


def test_wealth_carries_across_runs_copies_edits_and_checkpoints(lab):
    lab.configure(claim_block(window=500)).run(episodes(1, [1] * 500))
    some = episodes(2, [0] * 23)
    lab.run(some)
    lab.run(some.write(lab.inbox, "copy.jsonl"))
    assert (e_values(lab), lab.claim().state) == ([TWO_BLOCKS], "live")
    lab.configure(claim_block(window=500, text="Reworded", min_coverage=0.9)).run(snapshot=True)
    assert (lab.claim().state, lab.table("selfmodel_records").height) == ("live", 2)
    lab.run(episodes(3, [0] * 3))
    assert (e_values(lab), lab.claim().state) == ([TWO_BLOCKS, REFUTED], "falsified")


def test_episodes_that_came_while_a_claim_was_withdrawn_are_bet_on_once(adopted):
    adopted.configure().run(episodes(2, [0] * 10), episodes(3, [0] * 15))
    for _ in range(2):
        adopted.configure(claim_block(window=50)).run()
    assert (e_values(adopted), adopted.claim().state) == ([ONE_BLOCK, TWO_BLOCKS], "stale")
    adopted.run(episodes(4, [0]))
    assert (e_values(adopted)[-1], adopted.claim().state) == (REFUTED, "falsified")


def test_an_open_session_is_judged_as_its_episodes_settle_and_each_once(adopted):
    script = Script("live", day=2).open()
    for count in (10, 15):
        adopted.run(script.scores([0] * count))
    adopted.run(script.close())
    assert (e_values(adopted)[-1], adopted.claim().state) == (TWO_BLOCKS, "live")


def test_an_episode_that_lacks_a_receipt_settles_when_its_session_goes_quiet(adopted):
    script = Script("torn", day=2).open()
    for number in range(1, 31):
        script.turn(f"e{number}")
        script.scores([0])
    adopted.run(
        write_lines(
            adopted.inbox / "torn.jsonl", [each for each in script.receipts if each["kind"] != "afterstate"]
        )
    )
    adopted.wait(hours=23)
    adopted.run()
    assert (adopted.claim().state, adopted.claim().cause) == ("stale", "coverage")
    adopted.wait(hours=2)
    adopted.run()
    assert adopted.claim().state == "falsified"


def test_the_window_is_the_latest_episodes_of_each_version(lab):
    lab.configure(claim_block(window=30)).run(
        episodes(1, [0] * 20 + [1] * 5), episodes(2, [0] * 99, "v2"), episodes(3, [1] * 15)
    )
    assert [(each.measured_value, each.n) for each in lab.claim().versions] == [(0, 30), (20 / 30, 30)]


def test_losing_the_bad_episodes_does_not_help(lab):
    script = episodes(1, [1] * 40 + [0] * 10 + [1])
    script.receipts = [each for each in script.receipts if each["body"].get("scores") != {"success": 0}]
    lab.configure(claim_block()).run(script)
    lab.wait(hours=25)
    lab.run()
    assert (lab.claim().state, lab.claim().n, lab.claim().n_missing) == ("unsupported", 41, 10)
    assert lab.table("measurements").select("n", "n_missing").rows() == [(41, 10)]


def test_recovery_takes_a_full_window_or_a_new_profile_and_starts_afresh(adopted):
    adopted.run(episodes(2, [0] * 26), episodes(3, [1] * 49), snapshot=True)
    assert (adopted.claim().state, "full window of 50" in adopted.claim().warning) == ("falsified", True)
    adopted.run(episodes(4, [1]), snapshot=True)
    assert adopted.claim().state == "live"
    adopted.run(episodes(5, [0] * 26))
    assert e_values(adopted) == [REFUTED, REFUTED]
    adopted.run(episodes(6, [1] * 20, "v2"), snapshot=True)
    assert adopted.claim().state == "live"


def test_a_healthy_new_profile_is_carried_within_one_run(adopted):
    adopted.run(episodes(2, [1] * 20, "v2"), snapshot=True)
    assert (adopted.agent().state, adopted.claim().state, adopted.claim().n) == ("live", "live", 20)


def test_where_picks_episodes_by_their_own_tags_and_their_sessions(lab):
    script = (
        Script()
        .open(tags=["nightly"])
        .scores([1] * 20, tags={"lang": "de"})
        .scores([0] * 20, tags={"lang": "en"})
    )
    lab.configure(
        claim_block(where={"lang": "de", "nightly": True}), claim_block(id="none", where={"lang": "fr"})
    )
    lab.run(script.close())
    assert [(claim.state, claim.n) for claim in lab.agent().claims] == [("live", 20), ("unsupported", None)]
    assert lab.claim("none").asserts == 'success ≥ 0.9 where {"lang":"fr"}'


def test_a_claim_may_demand_more_assurance_than_the_agents_own_word(lab):
    lab.configure(claim_block(min_assurance="countersigned")).run(episodes(1, [1] * 50))
    assert (lab.claim().state, "at assurance countersigned" in lab.claim().reason) == ("unsupported", True)


@pytest.mark.parametrize("first", [("session_open", "outcome"), ("session_open", "outcome", "session_close")])
def test_outcomes_that_come_before_their_turns_lose_no_falsification(lab, first):
    def walks(name, day, cell):
        script = Script(name, day=day).open()
        for number in range(1, 31):
            script.turn(f"e{number}", lands_on=cell)
            script.scores([1])
        return script.close()

    lab.configure(claim_block(metric="forecast_accuracy")).run(walks("right", 1, 1))
    wrong = walks("wrong", 2, 0)
    lab.run(
        write_lines(lab.inbox / "early.jsonl", [each for each in wrong.receipts if each["kind"] in first])
    )
    lab.run(wrong)
    assert (lab.claim().state, e_values(lab)[-1]) == ("falsified", REFUTED)


@pytest.mark.parametrize("edit", [{"rule": "fixture"}, {"window": 20}])
def test_no_edit_shortens_the_way_back(lab, edit):
    lab.configure(claim_block()).run(episodes(1, [1] * 20), episodes(2, [0] * 26 + [1] * 60))
    lab.configure(claim_block(**edit)).run(episodes(3, [1] * 30), snapshot=True)
    assert lab.claim().state == "falsified"


def test_expired_episodes_do_not_fill_the_window_for_an_adoption(lab):
    lab.run(episodes(1, [1] * 200))
    lab.wait(days=31)
    lab.configure(claim_block()).run()
    assert "horizon" in lab.claim().reason
    lab.run(episodes(2, [0]))
    assert (lab.claim().state, lab.claim().n) == ("unsupported", 1)


def test_a_new_eval_stales_a_claim_whose_where_passes_over_it(lab):
    lab.configure(claim_block(where=["de"])).run(episodes(1, [1] * 20, tags=["de"]))
    lab.run(episodes(2, [1] * 20, tags=["en"], verifier="v2"))
    assert lab.claim().state == "stale"


def test_a_session_name_that_is_used_again_is_loud(adopted):
    adopted.run(Script("day1", day=2).open().scores([0] * 50).close().write(adopted.inbox, "again.jsonl"))
    assert (adopted.claim().measured_value, adopted.claim().cause) == (None, "coverage")
