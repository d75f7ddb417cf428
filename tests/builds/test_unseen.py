"""What a paired test cannot see by itself: directions, new samples, spikes and crashes with a score."""

from pathlib import Path

import pytest

from glassmind_platform.claims.drafting import is_lower_better
from glassmind_platform.directions import better_by_name
from support.builds import accept, changed, check, claim, configure, report, samples, table, verdict
from support.cli import glassmind

NAMES = {
    "lower": "pii_leaked ttft jailbroken harmful attack_success_rate timed_out wer toxicity_score piiLeaked "
    "cost_per_success time_to_first_token completion_tokens forward_pass_ms false_positive_rate tone=rude "
    "not_correct bits_per_byte tool_error_rate.list_completed",
    "higher": "score acc correct passed success value quality f1 exact_match reward pass@1 acc_norm,none "
    "rougeL token_f1 toxicity_free ended_without_error attack_blocked error_detection_accuracy "
    "tokens_per_second Faithfulness",
    None: "refused refusal_score zorp length tone=formal",
}


def only(metric, value, count=200):
    return {f"q{n}": {"suite": "scores", metric: value(n)} for n in range(count)}


@pytest.mark.parametrize(("better", "names"), NAMES.items())
def test_a_name_tells_the_direction_to_the_gate_and_to_drafts_alike(better, names):
    assert {name: better_by_name(name) for name in names.split()} == dict.fromkeys(names.split(), better)
    assert set(map(is_lower_better, names.split())) == {better == "lower"}


@pytest.mark.parametrize(("metric", "rise", "fall"), [("pii_leaked", 3, 0), ("f1", 0, 3), ("zorp", 4, 3)])
def test_a_clear_move_passes_only_if_it_is_known_to_be_a_gain(metric, rise, fall):
    accepted = accept(only(metric, lambda n: int(n < 15)))
    assert ("[metric.zorp]" in accepted.out) == (metric == "zorp")
    risen = check(only(metric, lambda n: 1))
    assert (risen.code, check(only(metric, lambda n: 0)).code) == (rise, fall)
    assert check(only(metric, lambda n: int(n < 18))).code == 0
    notes = " ".join(risen.json["notes"])
    assert ("improved" in notes, "could be told from chance" in notes) == (rise == 0, False)


@pytest.mark.parametrize(
    ("config", "code"),
    [
        ('[metric.zorp]\nbetter = "higher"', 0),
        ('[metric.zorp]\nbetter = "lower"', 3),
        ("[metric.zorp]\ngate = false", 0),
        (claim(0.4, metric="zorp"), 0),
    ],
)
def test_the_config_settles_a_guess(config, code):
    accept(only("zorp", lambda n: n % 2))
    configure(config)
    assert check(only("zorp", lambda n: 1)).code == code


def test_a_new_suite_of_tests_must_pass():
    def other(**outcomes):
        path = report(name="other.xml", **outcomes)
        path.write_text(path.read_text().replace("pytest", "integration"))
        return path

    accept(report())
    assert check(report(), other()).code == 0
    assert check(report(), other(failure=[1]), only="pytest").code == 0
    assert verdict(check(report(), other(failure=[1]), junit="out.xml")) == (3, ["tests"])
    assert "integration has 1 newly failing test" in Path("out.xml").read_text()


@pytest.mark.parametrize(("crashing", "expected"), [(200, (6, ["thin"])), (11, (6, ["thin"])), (10, (0, []))])
def test_new_samples_that_crash_are_thin_input(crashing, expected):
    accept(samples(200))
    assert (
        verdict(check(changed(samples(400), range(200, 200 + crashing), correct="", error="x"))) == expected
    )


def test_a_claim_that_only_new_samples_miss_is_not_called_broken():
    configure(claim(0.9))
    accept(samples(100))
    ran = check(samples(200, failing=range(100, 200)), json=False)
    assert (ran.code, "beyond" in ran.out, "once they are accepted" in ran.out) == (0, False, True)


@pytest.mark.parametrize(
    ("metric", "usual", "spike", "count", "code"),
    [
        ("cost_usd", 0.01, 50, 5, 3),
        ("cost_usd", 0.01, 50, 1, 3),
        ("cost_usd", 0.01, 0.4, 5, 0),  # (195 * 0.01 + 5 * 0.4) / 200 is just under 0.02.
        ("cost_usd", 0.01, 0.42, 5, 3),
        ("ttft", 1000, 600_000, 5, 3),
        ("ttft", 1000, 600_000, 1, 0),
    ],
)
def test_a_few_samples_that_double_the_mean_cost_are_a_regression(metric, usual, spike, count, code):
    accept(only(metric, lambda n: usual))
    ran = check(only(metric, lambda n: spike if n < count else usual))
    assert ran.code == code
    assert ran.json["comparisons"][0]["visible_fall"] <= usual


@pytest.mark.parametrize("cells", [{"status": "crashed"}, {"error": "timeout"}, {"exit_code": 137}])
def test_a_crash_counts_against_the_build_whatever_its_score(cells):
    accept(samples(200))
    assert verdict(check(changed(samples(200), range(100), **cells))) == (3, ["crashes", "regression"])


def test_a_dry_run_and_accept_say_why_they_count_repeats_differently():
    path = table([("a", {"passed": 1})] * 3 + [("b", {"passed": 0})])
    ran = glassmind("run", "--dry-run", path)
    assert "0.750" in ran.out
    assert "passed 0.500 (n = 2)" in ran.out + ran.err
    assert "Each counts once" in accept(path).out
