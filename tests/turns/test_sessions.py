import pytest

from glassmind_platform.views.evidence import EPISODES, MEASUREMENTS, SESSIONS
from support.receipts import CORE_PRODUCERS, Script
from support.views import rows_of

WHOLE = Script().open().scores([1, 0, 1, 1]).close().receipts


def measured(receipts):
    return {
        row["metric"]: (row["value"], row["n"], row["n_missing"]) for row in rows_of(MEASUREMENTS, receipts)
    }


@pytest.mark.parametrize(
    ("receipts", "state", "lost"),
    [
        pytest.param(WHOLE, "whole", 0, id="whole"),
        pytest.param(WHOLE[2:], "unopened", 2, id="the first two cut"),
        pytest.param(WHOLE[:-2], "unclosed", 0, id="the last two cut"),
        pytest.param(WHOLE[:2] + WHOLE[3:], "gapped", 1, id="one cut from the middle"),
        pytest.param(
            Script().open(producers=CORE_PRODUCERS | {"admission": "gate"}).close().receipts,
            "unclosed",
            0,
            id="a named producer has not spoken",
        ),
    ],
)
def test_a_cut_chain_never_shows_as_whole(receipts, state, lost):
    (session,) = rows_of(SESSIONS, receipts)
    assert (session["state"], session["lost_receipts"]) == (state, lost)


def test_errors_leave_the_denominator_and_skips_are_counted_apart():
    script = Script().open().scores([1] * 6 + [0] + [None] * 3).scores([0, 0], status="skipped").close()
    (row,) = rows_of(MEASUREMENTS, script.receipts)
    assert (row["value"], row["n"], row["n_missing"], row["n_skipped"], row["coverage"]) == (
        6 / 7,
        7,
        3,
        2,
        0.7,
    )


def test_an_outcome_that_sums_up_units_weighs_as_many():
    assert measured(Script().open().scores([0.5], n=90).scores([1], n=10).receipts) == {
        "success": (0.55, 100, 0)
    }


def test_a_metric_that_nothing_measured_has_no_value():
    assert measured(Script().open().scores([None, None]).receipts) == {"success": (None, 0, 2)}


def test_built_in_metrics_are_means_over_episodes_and_not_over_turns():
    script = Script().open()
    for turn, cell in enumerate([1, 1, 1, 0]):
        script.turn("long", turn, lands_on=cell)
    script.turn("short", 0, lands_on=0)
    values = measured(script.close().receipts)
    assert values["forecast_accuracy"] == ((3 / 4 + 0) / 2, 2, 0)
    assert values["causal_closure"] == (1, 2, 0)
    assert values["progress_rate"] == (None, 0, 2)


def spoiled_by_a_conflict(script):
    script.turn("e1", 0, selected_candidate="left")
    return script.scores([1]).close().receipts


def spoiled_by_a_second_outcome(script):
    script.scores([0]).add("outcome", {"scores": {"success": 1}}, "e1")
    return script.close().receipts


def spoiled_by_an_edit(script):
    opening, outcome, closing = script.scores([0]).close().receipts
    return [opening, outcome | {"body": {"scores": {"success": 1}}}, closing]


@pytest.mark.parametrize("spoil", [spoiled_by_a_conflict, spoiled_by_a_second_outcome, spoiled_by_an_edit])
def test_an_episode_in_conflict_is_missing(spoil):
    receipts = spoil(Script().open())
    assert [row["status"] for row in rows_of(EPISODES, receipts)] == ["inconsistent"]
    assert measured(receipts)["success"] == (None, 0, 1)


def test_constant_data_has_an_interval_of_finite_width():
    (row,) = rows_of(MEASUREMENTS, Script().open().scores([1] * 50).receipts)
    # Wilson's lower bound at n of n is n / (n + z²).
    assert (row["low"], row["high"]) == (pytest.approx(50 / (50 + 1.96**2), abs=1e-4), 1)
