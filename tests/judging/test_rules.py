import random
from datetime import UTC, datetime

import msgspec
import polars as pl
import pytest

from glassmind_platform.claims import fixture
from glassmind_platform.claims.measuring import Measurement, Unit, summarize, wilson_interval
from glassmind_platform.claims.sequential import Watch, follow
from glassmind_platform.claims.units import units_for
from glassmind_platform.config.claims import ClaimBlock
from glassmind_platform.review.many_units import units_for_many
from glassmind_platform.turns.episodes import EPISODE_COLUMNS


def claim(**settings):
    return ClaimBlock(id="c", agent="a", suite="s", metric="m", **settings).to_claim()


def followed(terms, values):
    return follow(terms, Watch(), [Unit(str(number), value, 1) for number, value in enumerate(values)])


# By hand, from the formula in the docs. A block of failures at m = 0.85 multiplies the four accounts by
# 6.1, 3.55, 2.133 and 1.453, and each stakes 0.5 + 0.5/101 on the first.
@pytest.mark.parametrize(
    ("at_least", "values", "e_value"),
    [(0.90, [0] * 9, 1), (0.90, [0] * 10, 2.1660), (0.90, [0] * 20, 7.6356), (0.50, [1, 0] * 5, 0.9813)],
)
def test_the_sequential_rule_gives_the_known_answers(at_least, values, e_value):
    assert followed(claim(at_least=at_least), values).watch.e_value == pytest.approx(e_value, abs=5e-5)


@pytest.mark.parametrize(
    ("settings", "values", "index"),
    [
        pytest.param({"at_least": 0.9}, [0] * 40, 25, id="in the third block: 19.5 after 25, 22.9 after 26"),
        pytest.param({"at_least": 0.9}, [0, None, None] + [0] * 40, 27, id="missing values are skipped"),
        pytest.param({"at_least": 0.9, "alpha": 0.5}, [0] * 40, 8, id="sooner with a larger alpha"),
        pytest.param({"at_most": 0.1}, [1] * 40, 25, id="mirrored"),
        pytest.param({"at_least": 80, "range": [-100, 100]}, [-100] * 40, 25, id="scaled"),
        pytest.param({"at_least": 0.9}, [-50] * 40, 25, id="the bet clips a value below the range"),
        pytest.param({"at_least": 1}, [1, 1, 0.999], 2, id="at m = 1 any lower value"),
        pytest.param({"at_most": 0}, [0, 1], 1, id="zero is a threshold"),
        pytest.param({"at_least": 0.9}, [1] * 500, None, id="never while it holds"),
    ],
)
def test_the_sequential_rule_falsifies(settings, values, index):
    refuted = followed(claim(**settings), values).refuted
    assert (refuted and int(refuted.episode)) == index


def test_false_alarms_stay_within_alpha_at_the_very_edge_of_the_tolerance():
    chance, edge = random.Random(1), claim(at_least=0.5)
    lives = ([float(chance.random() < 0.45) for _ in range(400)] for _ in range(300))
    assert sum(followed(edge, life).refuted is not None for life in lives) <= 0.05 * 300


@pytest.mark.parametrize(
    ("run", "is_thin", "broken"),
    [
        pytest.param(Measurement(0.34, 500, 0), False, False, id="inside the tolerance"),
        pytest.param(Measurement(0.33, 500, 0), False, False, id="exactly on its edge"),
        pytest.param(Measurement(0.329999, 500, 0), False, True, id="one part per million below"),
        pytest.param(Measurement(0.20, 400, 100), True, False, id="thin, and 0.36 at best"),
        pytest.param(Measurement(0.10, 400, 100), True, True, id="thin, and 0.28 at best"),
        pytest.param(Measurement(None, 0, 500), True, False, id="nothing measured"),
    ],
)
def test_a_run_breaks_a_fixture_claim_only_below_its_tolerance(run, is_thin, broken):
    assert fixture.breaks(claim(at_least=0.38), run, is_thin=is_thin) is broken


def test_wilsons_interval_equals_the_published_example():
    # Newcombe 1998, "Two-sided confidence intervals for the single proportion": 81 of 263.
    assert wilson_interval(81 / 263, 263) == pytest.approx((0.2553, 0.3662), abs=5e-5)


@pytest.mark.parametrize(
    ("n", "t"),
    [(2, 12.706), (3, 4.303), (4, 3.182), (5, 2.776), (6, 2.571), (7, 2.447), (11, 2.228), (101, 1.984)],
)
def test_a_metric_without_bounds_gets_students_interval(n, t):
    # One unit lies n above the others, so the standard error is 1. The t are from NIST's table.
    measured = summarize([9 + n] + [9] * (n - 1), [1] * n, 0)
    assert (measured.low, measured.high) == pytest.approx((10 - t, 10 + t), abs=6e-4)


def test_huge_scores_have_a_finite_mean():
    assert summarize([1.7e308, 1.7e308], [1, 1], 0) == Measurement(1.7e308, 2, 0)


@pytest.mark.parametrize("seed", range(40))
def test_a_large_session_has_the_units_that_the_rule_gives_one_by_one(seed):
    pick = random.Random(seed).choice
    choices = {
        "status": ["scored", "scored", "errored", "skipped", "no_outcome", "inconsistent"],
        "units": [1, 1, 5],
        "tags": [None, '{"de":true}', '{"en":true}', '{"conversation":"c","level":1}'],
        "assurance": ["imported", "enforced"],
        "ended_by": ["outcome", "abstention"],
        "ended_at": [None, *(datetime(2026, 1, day, tzinfo=UTC) for day in (1, 2))],
    }
    rows = [
        {
            "episode": f"q{number // 2} #2" if number % 2 and seed % 2 else f"q{number / 2:g}",
            "scores": [
                {"metric": metric, "value": pick([None, 0, 1, 2])}
                for metric in ("ended_without_error", "m", "other")
                if pick([True, False])
            ],
            **{name: pick(values) for name, values in choices.items()},
        }
        for number in range(1000)
    ]
    episodes = pl.DataFrame(rows, EPISODE_COLUMNS)
    terms = claim(
        at_least=0.5, where=pick([{}, {"de": True}, {"level": 1}]), min_assurance=pick([None, "enforced"])
    )
    terms = pick([terms, terms, msgspec.structs.replace(terms, judging_rules=msgspec.UNSET)])
    session = pick([None, '{"level":1}']), pick([True, False]), pick([True, False])
    expected = [(unit.episode, unit) for unit in units_for(terms, episodes.to_dicts(), *session)]
    assert expected
    assert list(units_for_many(terms, episodes, *session).items()) == expected
