"""The paired test against SciPy and against counting, and the gate's rates over seeded builds."""

import importlib.util
import itertools
import random
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from glassmind_platform.builds.alarms import alarm_level, level_for_slices
from glassmind_platform.builds.shuffling import Chances, chances_of


def column(values):
    return np.array(values, dtype=float)[:, None]


@pytest.mark.parametrize(("worse", "better"), [(9, 0), (0, 9), (1, 1), (30, 14), (300, 0), (5200, 4900)])
def test_passes_and_failures_get_the_exact_sign_test(worse, better):
    before, after = [1] * worse + [0] * better + [1] * 50, [0] * worse + [1] * better + [1] * 50
    chances = chances_of(column(before), column(after))
    moved = worse + better
    expected = [stats.binomtest(worse, moved, alternative=side).pvalue for side in ("greater", "two-sided")]
    assert [chances.worse, chances.two_sided] == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.parametrize(("runs_before", "runs_after"), [(1, 1), (3, 1), (2, 2)])
def test_graded_scores_get_the_share_of_all_shuffles_that_are_as_bad(runs_before, runs_after):
    chance = random.Random(runs_before)
    rows = [[chance.randint(0, 10) for _ in range(runs_before + runs_after)] for _ in range(6)]
    rows[0] = [4, 7, *[None] * (len(rows[0]) - 2)][::-1] if runs_before == 3 else rows[0]
    seen = sum(sum(row[runs_before:]) for row in rows)
    draws = [
        list(itertools.combinations([each for each in row if each is not None], runs_after)) for row in rows
    ]
    totals = [sum(map(sum, drawn)) for drawn in itertools.product(*draws)]
    table = np.array(rows, dtype=float) / 10
    chances = chances_of(table[:, :runs_before], table[:, runs_before:])
    assert chances.worse == pytest.approx(sum(total <= seen for total in totals) / len(totals))
    assert chances.better == pytest.approx(sum(total >= seen for total in totals) / len(totals))


@pytest.mark.parametrize("size", [300, 20_000])
def test_many_fine_scores_agree_with_the_paired_t_test(size):
    chance = np.random.default_rng(size)
    before = chance.random(size)
    noise = chance.normal(0, 0.1, size)
    after = before + noise - noise.mean() - 0.25 / size**0.5
    expected = stats.ttest_rel(after, before, alternative="less").pvalue
    assert chances_of(column(before), column(after)).worse == pytest.approx(expected, rel=0.3)


def test_many_small_gains_do_not_outvote_large_falls():
    before, after = [0.5] * 100 + [1] * 20, [0.51] * 100 + [0] * 20
    assert chances_of(column(before), column(after)).worse < 0.001


@pytest.mark.parametrize(
    ("others", "is_alarm"),
    [
        pytest.param([], True, id="alone"),
        pytest.param([Chances(0.5, 0.5, 1e-9)] * 2, False, id="among three, each gets a third"),
        pytest.param([Chances(0.5, 0.5, 0.25)] * 50, True, id="those that could never alarm take no share"),
        pytest.param([Chances(0.99, 0.02, 1e-9)] * 50, True, id="nor do those that improved"),
        pytest.param([Chances(0.003, 1, 0.003)] * 50, True, id="many that fell support each other"),
    ],
)
def test_the_budget_is_shared_among_the_tests_that_could_use_it(others, is_alarm):
    assert (alarm_level([Chances(0.003, 1, 0.003), *others]) >= 0.003) is is_alarm


@pytest.mark.parametrize(("slices", "moved"), [(2, 9), (3, 9), (3, 10), (4, 12), (3, 20)])
def test_slices_of_coin_tosses_stay_within_their_half_of_the_budget(slices, moved):
    tosses = stats.binom(moved, 0.5)
    outcomes = [(tosses.pmf(n), Chances(tosses.cdf(n), 1, 0.5**moved)) for n in range(moved + 1)]
    false_alarms = 0
    for build in itertools.product(outcomes, repeat=slices):
        weights, tests = zip(*build, strict=True)
        false_alarms += np.prod(weights) * (level_for_slices(tests) > 0)
    assert 0 < false_alarms <= 0.005


@pytest.mark.parametrize(
    ("case", "builds", "lowest", "highest"),
    [
        ("no change, 10% flaky", 100, 0, 0.01),
        ("3-point fall, deterministic", 10, 1, 1),
        ("10-point fall, 10% flaky", 40, 0.95, 1),
    ],
)
def test_seeded_builds_fail_as_often_as_they_should(case, builds, lowest, highest, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    spec = importlib.util.spec_from_file_location(
        "simulation", Path(__file__).parents[2] / "benchmarks/builds.py"
    )
    spec.loader.exec_module(simulation := importlib.util.module_from_spec(spec))
    assert lowest <= simulation.share_that_fails(case, builds) <= highest
