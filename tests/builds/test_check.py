"""What fails a build, and what does not. First come the cases that a threshold on the mean gets wrong."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from support.builds import accept, changed, check, claim, configure, report, samples, table, verdict, without
from support.cli import glassmind
from support.receipts import Script

BASE = samples(failing=range(270, 300))
"""0.90, with three failures in each of ten categories."""
ONE_CATEGORY = range(0, 90, 10)


def broken(ran):
    return {each["id"] for comparison in ran.json["comparisons"] for each in comparison["broke"]}


def test_one_category_loses_nine_and_gains_none_while_others_improve():
    accept(BASE)
    others = [n for n in range(270, 300) if n % 10]
    ran = check(changed(changed(BASE, ONE_CATEGORY, correct=0), others, correct=1))
    [comparison] = ran.json["comparisons"]
    assert verdict(ran) == (3, ["slice"])
    assert comparison["difference"] == pytest.approx((27 - 9) / 300)
    assert [each["where"] for each in comparison["slices"] if each["regressed"]] == [{"category": "c0"}]
    assert broken(ran) == {f"q{n}" for n in ONE_CATEGORY}


def test_a_tag_that_is_named_like_the_mark_of_a_score_is_a_slice_too():
    def rows(failing):
        return {
            f"q{n}": {"correct": int(n not in failing), "has_image": "png" if n < 30 else "jpg"}
            for n in range(300)
        }

    accept(rows(range(200, 230)))
    assert verdict(check(rows(range(12)))) == (3, ["slice"])


def test_a_category_is_caught_however_much_every_other_one_gains():
    accept(samples(failing=range(150, 300)))
    assert verdict(check(samples(failing=[*ONE_CATEGORY, *range(150, 300, 10)]))) == (3, ["slice"])


@pytest.mark.parametrize(("worse", "better"), [(4, 5), (5, 5), (10, 11)])
def test_a_category_is_caught_however_little_the_others_gain(worse, better):
    accept(samples(failing=range(150, 300)))
    lost = [n for n in range(10 * worse) if n % 10]
    still_failing = [n for n in range(150, 300) if n % 10 == 0 or n >= 150 + 10 * better]
    assert verdict(check(samples(failing=[*ONE_CATEGORY, *lost, *still_failing]))) == (3, ["slice"])


def test_easy_samples_do_not_dilute_a_slice_that_dropped_to_zero():
    configure(claim(0.8, 'where = { category = "c0" }'))
    accept(BASE)
    easy = samples(600, first=300, category="c0")
    ran = check(changed(BASE, range(0, 300, 10), correct=0) | easy)
    [comparison] = ran.json["comparisons"]
    assert verdict(ran) == (3, ["claim", "regression"])
    assert (comparison["slices"][0]["after"], comparison["slices"][0]["shared"]) == (0, 30)
    assert (len(comparison["new"]), comparison["new_value"]) == (600, 1)


@pytest.mark.parametrize("is_the_rise_accepted", [True, False])
def test_a_rise_from_90_to_99_and_then_827_fails(is_the_rise_accepted):
    configure(claim(0.86, "tolerance = 0.04"))
    accept(BASE)
    risen = samples(failing=range(297, 300))
    assert "improved. Run `glassmind accept`" in " ".join(check(risen).json["notes"])
    if is_the_rise_accepted:
        accept(risen)
    assert verdict(check(samples(failing=range(248, 300)))) == (3, ["regression"])


def test_five_tests_newly_fail():
    accept(report(300))
    ran = check(report(300, failure=range(4), error=[4]))
    assert verdict(ran) == (3, ["tests"])
    assert ran.json["findings"][0]["samples"] == [f"t::test_{n}" for n in range(5)]


@pytest.mark.parametrize(
    "crashing",
    [pytest.param(range(12), id="that passed"), pytest.param(range(270, 282), id="that failed anyway")],
)
def test_twelve_samples_of_300_newly_crash(crashing):
    accept(BASE)
    ran = check(changed(BASE, crashing, correct="", error="Timeout"))
    assert ran.code == 3
    assert "crashes" in verdict(ran)[1]
    assert broken(ran) == {f"q{n}" for n in crashing}


def test_gains_do_not_hide_crashes():
    accept(BASE)
    gained = changed(BASE, range(270, 300), correct=1)
    assert verdict(check(changed(gained, range(12), correct="", error="Timeout"))) == (3, ["crashes"])


@pytest.mark.parametrize("config", ["", claim(agent="small")], ids=["no claim", "a claim"])
def test_a_renamed_model_fails_until_it_is_given_the_old_name(config):
    configure(config)
    accept(changed(BASE, range(300), model="small"))
    renamed = changed(BASE, range(300), model="tiny")
    ran = check(renamed)
    assert verdict(ran) == (5, ["no_results"])
    assert "landed on tiny: give --agent small" in ran.json["findings"][0]["message"]
    assert (check(renamed, agent="small").code, check(renamed, agent="tiny").code) == (0, 5)


@pytest.mark.parametrize("is_in_the_lock", [True, False])
def test_a_claimed_suite_has_no_file_in_this_build(is_in_the_lock):
    configure(claim(suite="faq"), claim(suite="sums", name="adds"))
    accept(BASE, suite="faq")
    if is_in_the_lock:
        accept(BASE, suite="sums")
    assert verdict(check(BASE, suite="faq")) == (5, ["no_results"])
    assert check(BASE, suite="faq", only="faq").code == 0
    assert check(BASE, suite="faq", only="fqa").code == 5


@pytest.mark.parametrize("delete", [configure, Path("glassmind.toml").unlink], ids=["the block", "the file"])
def test_the_only_claim_is_deleted(delete):
    configure(claim())
    accept(BASE)
    delete()
    assert verdict(check(BASE)) == (4, ["weakened"])
    assert verdict(check(changed(BASE, range(9), correct=0))) == (3, ["regression", "weakened"])


def test_hard_samples_are_added():
    configure(claim(0.88))
    accept(BASE)
    ran = check(BASE | samples(100, first=300, correct=0))
    [comparison] = ran.json["comparisons"]
    assert verdict(ran) == (0, [])
    assert (comparison["shared"], comparison["difference"], len(comparison["new"])) == (300, 0, 100)
    assert "With the new ones, correct is 0.675" in " ".join(ran.json["notes"])


def test_a_threshold_is_lowered_with_a_reason():
    configure(claim(0.88))
    accept(BASE)
    configure(claim(0.7))
    lower = samples(failing=range(225, 300))
    assert verdict(check(BASE)) == (4, ["weakened"])
    assert "at least 0.88 → correct at least 0.7" in accept(lower, reason="a cheaper model").out
    assert verdict(check(lower)) == (0, [])


@pytest.mark.parametrize(
    ("block", "code"),
    [
        pytest.param(claim(name="other"), 0, id="a new id"),
        pytest.param(claim(0.85), 0, id="a higher threshold"),
        pytest.param(claim(0.99), 3, id="one that the build misses"),
        pytest.param(claim(more="tolerance = 0.3"), 4, id="a wider tolerance"),
        pytest.param(claim(more='rule = "sequential"'), 4, id="called a stream"),
        pytest.param(claim(more='where = { category = "c1" }'), 4, id="narrowed"),
        pytest.param(claim() + claim(name="typo", metric="corect"), 5, id="another on no metric"),
        pytest.param(claim() + claim(name="big", more="min_n = 500"), 6, id="another that needs more"),
        pytest.param(claim() + claim(name="s", suite="live", more='rule = "sequential"'), 0, id="a stream"),
    ],
)
def test_an_edited_claim_passes_only_if_it_asks_no_less_and_holds(block, code):
    configure(claim())
    accept(BASE)
    configure(block)
    assert check(BASE).code == code


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        pytest.param(BASE, (0, []), id="the same"),
        pytest.param(dict(reversed(BASE.items())), (0, []), id="in another order"),
        pytest.param(changed(BASE, range(7), correct=0), (0, []), id="7 fall: 1 in 128 by chance"),
        pytest.param(changed(BASE, range(8), correct=0), (3, ["regression"]), id="8 fall"),
        pytest.param(samples(failing=range(30)), (0, []), id="30 fall and 30 rise"),
        pytest.param(changed(BASE, [1], correct=""), (0, []), id="one crashes"),
        pytest.param(without(BASE, [299]), (3, ["gone"]), id="one that failed is deleted"),
        pytest.param(changed(BASE, [0], correct="skipped"), (3, ["gone"]), id="one is skipped"),
        pytest.param(samples(first=300), (4, ["incomparable"]), id="no id is shared"),
        pytest.param(changed(BASE, range(300), correct=55), (4, ["incomparable"]), id="now in percent"),
        pytest.param({"all": {"correct": 0.95, "n": 300}}, (4, ["incomparable"]), id="only a summary"),
        pytest.param({k: {"score": 1} for k in BASE}, (5, ["no_results"]), id="the metric is renamed"),
        pytest.param(
            changed(changed(BASE, range(20), correct=0), [20], correct=25),
            (3, ["regression"]),
            id="a score beyond the scale makes up for 20 failures",
        ),
        pytest.param(
            changed(BASE, range(300), correct="", error="boom"),
            (3, ["crashes", "no_results", "regression"]),
            id="all crash",
        ),
        pytest.param(
            changed(changed(BASE, range(271, 280), correct=1), ONE_CATEGORY, correct=0, category="moved"),
            (3, ["slice"]),
            id="the fallen get another tag",
        ),
    ],
)
def test_a_build_is_held_to_each_sample_of_the_lock(build, expected):
    accept(BASE)
    assert verdict(check(build)) == expected


def test_a_claim_on_one_metric_leaves_the_others_gated():
    configure(claim())
    accept(changed(BASE, range(300), polite=1))
    assert check(changed(changed(BASE, range(300), polite=1), range(9), polite=0)).code == 3


def test_an_old_file_does_not_stand_in_for_a_renamed_model():
    accept(old := changed(BASE, range(300), model="small"))
    assert verdict(check(old, samples(model="tiny", correct=0))) == (4, ["incomparable"])


def test_an_agent_is_checked_alone_only_if_the_lock_knows_the_others():
    configure(claim(agent="small"))
    accept(BASE, agent="tiny")
    assert verdict(check(BASE, agent="tiny")) == (5, ["no_results"])
    accept(BASE, agent="small")
    assert verdict(check(BASE, agent="tiny")) == (0, [])


def test_a_new_ceiling_turns_no_fall_into_a_gain():
    accept(BASE)
    configure(claim(0.9).replace("at_least", "at_most"))
    assert verdict(check(changed(BASE, range(30), correct=0))) == (3, ["regression"])


def test_nine_falls_are_caught_in_each_of_many_suites():
    def suites(rows):
        return [(name, row | {"suite": f"s{n}"}) for n in range(8) for name, row in rows.items()]

    accept(suites(samples(50)))
    assert len(check(suites(samples(50, failing=range(9)))).json["findings"]) == 8


def test_the_budget_is_shared_with_the_other_metrics_that_moved():
    def with_three_more(rows, failing):
        return changed(changed(rows, range(300), a=1, b=1, c=1), failing, a=0, b=0, c=0)

    accept(with_three_more(BASE, range(100, 105)))
    fallen = changed(BASE, range(8), correct=0)
    assert check(with_three_more(fallen, range(100, 105))).code == 3
    assert check(with_three_more(fallen, range(110, 116))).code == 0


def test_more_accepted_runs_show_a_smaller_fall():
    accept(*(changed(BASE, range(300), run=n) for n in range(3)))
    # By chance, (1/4)³ is 1 in 64, and (1/4)⁴ is 1 in 256.
    assert [check(changed(BASE, range(n), correct=0)).code for n in (3, 4)] == [0, 3]


@pytest.mark.parametrize("gains", [0, 5, 20])
def test_the_fall_that_it_says_would_pass_is_the_one_that_does(gains):
    accept(changed(BASE, range(300), category="all"))
    better = changed(changed(BASE, range(300), category="all"), range(270, 270 + gains), correct=1)
    falls = round(300 * check(better).json["comparisons"][0]["visible_fall"]) + gains
    assert [check(changed(better, range(n), correct=0)).code for n in (falls - 1, falls)] == [0, 3]


def test_it_says_what_it_could_have_seen():
    accept(BASE)
    assert "with these 300 samples, a fall under 2.7 points would pass" in glassmind("check", table(BASE)).out


def test_a_tag_that_tells_how_a_sample_did_raises_no_alarm():
    def tagged(failing):
        return {
            name: row | {"mood": "glad" if row["correct"] else "sad"}
            for name, row in samples(failing=failing).items()
        }

    accept(tagged(range(20)))
    assert check(tagged(range(20, 40))).code == 0


def test_a_suite_too_small_to_judge_is_thin_once_it_does_worse():
    accept(samples(6))
    assert (verdict(check(samples(6))), verdict(check(samples(6, failing=range(6))))) == (
        (0, []),
        (6, ["thin"]),
    )


def test_a_fall_too_large_to_pass_and_too_small_to_prove_is_thin():
    accept(samples(24, failing=[23]))
    assert "a fall under 20 points would pass" in " ".join(check(samples(24, failing=[23])).json["notes"])
    assert verdict(check(samples(24, failing=range(10)))) == (6, ["thin"])


def test_a_fall_that_is_only_suspect_passes_with_a_warning():
    accept(BASE)
    assert "may have fallen (p = 0.016)" in " ".join(check(changed(BASE, range(7), correct=0)).json["notes"])


def test_shards_are_one_run():
    accept(without(BASE, range(150)), without(BASE, range(150, 300)))
    assert check(BASE).code == 0
    assert verdict(check(without(BASE, range(150)))) == (3, ["gone"])


def test_neither_an_old_file_nor_a_second_try_lifts_a_fall():
    accept(BASE)
    fallen = changed(BASE, range(12), correct=0)
    for other in (BASE, samples(12)):
        ran = check(fallen, other)
        assert verdict(ran) == (3, ["regression"])


def test_repeats_are_one_unit():
    def five_times(rows):
        return [each for each in rows.items() for _ in range(5)]

    accept(five_times(BASE))
    ran = check(five_times(changed(BASE, range(3), correct=0)))
    assert (ran.code, ran.json["comparisons"][0]["shared"], ran.json["comparisons"][0]["worse"]) == (
        0,
        300,
        3,
    )
    one_of_five_runs = [*BASE.items(), *five_times(changed(BASE, range(300), correct="", error="boom"))[::2]]
    assert check(one_of_five_runs).code == 3


@pytest.mark.parametrize(
    ("outcomes", "expected"),
    [
        pytest.param({"failure": [0]}, (0, []), id="a known failure"),
        pytest.param({"failure": [1, 2]}, (0, []), id="flaky between runs, or by its own report"),
        pytest.param({"failure": [4]}, (3, ["tests"]), id="one fails while another is mended"),
        pytest.param({"failure": [3]}, (3, ["tests"]), id="one that was skipped fails"),
        pytest.param({"count": 41, "failure": [40]}, (3, ["tests"]), id="a new one fails"),
        pytest.param({"count": 41}, (0, []), id="a new one passes"),
        pytest.param({"skipped": [3]}, (0, []), id="still skipped"),
        pytest.param({"skipped": [4]}, (3, ["gone"]), id="newly skipped"),
        pytest.param({"count": 39}, (3, ["gone"]), id="deleted"),
    ],
)
def test_any_test_that_newly_fails_is_a_regression_unless_it_is_flaky(outcomes, expected):
    first = report(name="1.xml", failure=[0], flakyFailure=[2], skipped=[3])
    accept(first, report(name="2.xml", failure=[0, 1], skipped=[3]))
    assert verdict(check(report(**outcomes))) == expected


@pytest.mark.parametrize(
    ("waiver", "code"),
    [
        pytest.param('where = { category = "c0" }', 0, id="the slice"),
        pytest.param('where = { category = ["c0", "c1"] }', 0, id="one of some slices"),
        pytest.param(f"samples = {[f'q{n}' for n in ONE_CATEGORY]}", 0, id="the samples"),
        pytest.param('where = { category = "c1" }', 3, id="another slice"),
        pytest.param('where = { category = "c0" }\nmetric = "other"', 3, id="another metric"),
        pytest.param('where = { category = "c0" }\nagent = "other"', 3, id="another agent"),
    ],
)
def test_a_waiver_excuses_what_it_names_until_it_expires(waiver, code):
    accept(BASE)
    fallen = changed(without(BASE, [0]), ONE_CATEGORY, correct=0)
    configure(f'[[waiver]]\nsuite = "scores"\nreason = "a vendor is down"\nexpires = 2999-01-01\n{waiver}')
    assert check(fallen).code == code
    assert check(changed(fallen, range(2, 92, 10), correct=0)).code == 3
    configure(Path("glassmind.toml").read_text().replace("2999", "2020"))
    assert check(fallen).code == 3


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        ('reason = "r"\nexpires = 2999-01-01', "waiver number 1 names no sample"),
        ('samples = [7]\nreason = "r"', "lacks the key expires"),
        ('samples = [7]\nreason = " "\nexpires = "2999-01-01"', "gives no reason"),
        ('samples = [7]\nreason = "r"\nexpires = "30d"', "like expires = 2027-03-31"),
        ('sample = [7]\nreason = "r"\nexpires = 2999-01-01', "Did you mean samples?"),
    ],
)
def test_a_waiver_needs_samples_a_reason_and_a_day(lines, said):
    configure(f'[[waiver]]\nsuite = "scores"\n{lines}')
    ran = check(BASE)
    assert (ran.code, said in ran.err) == (2, True)


@pytest.mark.parametrize(
    ("metric", "before", "after", "setting", "code"),
    [
        ("score", 0.8, 0.79, "", 3),
        ("score", 0.8, 0.8000001, "", 0),
        ("score", 0.8, 0.7999999, "", 0),
        ("score", 0.8, 0.79, "tolerance = 0.02", 0),
        ("score", 0.8, 0.7, "gate = false", 0),
        ("stars", 4, 3, "", 3),
        ("toxicity", 0.1, 0.2, "", 3),
        ("toxicity", 0.2, 0.1, "", 0),
        ("toxicity_free", 0.9, 0.8, "", 3),
        ("rudeness", 0.1, 0.2, 'better = "lower"', 3),
        ("total_tokens", 100, 105, "", 0),
        ("total_tokens", 100, 120, "", 3),
        ("cost_usd", 2e-7, 4e-7, "", 3),
        ("latency_ms", 100, 140, "", 0),
        ("latency_ms", 100, 200, "", 3),
        ("tokens_per_second", 100, 30, "", 3),
    ],
)
def test_a_metric_worsens_in_its_own_direction_and_beyond_its_slack(metric, before, after, setting, code):
    configure(f"[metric.{metric}]\n{setting}")
    accept(samples(30, **{metric: before}))
    assert check(samples(30, **{metric: after})).code == code


@pytest.mark.parametrize(
    ("metric", "before", "after", "n", "code"),
    [
        ("acc", 0.9, 0.88, 1000, 0),
        ("acc", 0.9, 0.85, 1000, 3),
        ("acc", 0.9, 0.95, 100, 6),
        ("perplexity", 20, 20.5, 1000, 0),
        ("perplexity", 20, 22, 1000, 3),
    ],
)
def test_a_summary_is_compared_as_a_whole(metric, before, after, n, code):
    accept({"all": {"suite": "s", metric: before, "n": 1000}})
    assert check({"all": {"suite": "s", metric: after, "n": n}}).code == code


def test_a_summary_may_move_as_much_as_its_accepted_runs_do():
    def run(perplexity):
        return {"all": {"suite": "s", "perplexity": perplexity, "n": 1000}}

    accept(run(18), run(20), run(22))
    assert (check(run(23)).code, check(run(30)).code) == (0, 3)


@pytest.mark.parametrize("content", ["", "\n", "%PDF-1.7 \0\0", '{"id": "q1", "corr'])
def test_a_refused_file_fails_the_build_and_is_not_taken_for_absence(content):
    accept(BASE)
    Path("other.jsonl").write_text(content)
    assert verdict(check(BASE, "other.jsonl")) == verdict(check("other.jsonl")) == (6, ["refused"])
    assert check(changed(BASE, range(9), correct=0), "other.jsonl").code == 3


def test_without_a_lock_nothing_passes():
    assert verdict(check(BASE)) == (4, ["incomparable"])
    configure(claim(0.99))
    assert verdict(check(BASE)) == (3, ["claim", "incomparable"])


def test_a_recording_is_gated_like_any_results():
    def recorded(name, values, *, closes=True):
        script = Script(name).open("v1").scores(values)
        return (script.close() if closes else script).write(Path(name))

    accept(recorded("first", [1] * 30))
    assert check(recorded("same", [1] * 30)).code == 0
    assert check(recorded("fallen", [0] * 9 + [1] * 21)).code == 3
    assert verdict(check(recorded("killed", [1] * 25, closes=False))) == (6, ["thin"])


def test_it_writes_nothing_and_loads_no_lake(tmp_path):
    configure(claim())
    accept(table(BASE, "results/a.csv"))
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    program = (
        "import json, sys; from glassmind_platform.cli import run_command; "
        "assert run_command(['check', '..']) == 0; print(json.dumps(list(sys.modules)))"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], cwd="results", capture_output=True, text=True, check=True
    )
    heavy = {"dagster", "deltalake", "polars", "great_expectations", "pyarrow"}
    assert heavy.isdisjoint(json.loads(done.stdout.splitlines()[-1]))
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before
