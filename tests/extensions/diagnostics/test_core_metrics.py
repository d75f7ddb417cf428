import pytest

from glassmind_platform.extensions.diagnostics.views import CALIBRATION, CORE_METRICS
from glassmind_platform.views.evidence import MEASUREMENTS
from support.lake import claim_block
from support.receipts import Script, cell_is
from support.sessions_kit import LEARNS, PLANNED, SHRUGS, option_step, plain_planned_step, played, step
from support.views import rows_of


def metrics_of(script):
    return {row["metric"]: row for row in rows_of(CORE_METRICS, script.receipts)}


def counts_of(script, metric):
    row = metrics_of(script)[metric]
    return row["numerator"], row["denominator"], [each["turn"] for each in row["turns_short"]]


def test_a_metric_with_no_turns_behind_it_is_not_observed_and_carries_no_measurement():
    script = played({})
    assert {
        name: row["value"] for name, row in metrics_of(script).items() if row["presence"] == "observed"
    } == {
        "causal_closure": 1,
        "forecast_integrity": 1,
    }
    assert {row["value"] for row in metrics_of(script).values()} == {1, None}
    measured = {row["metric"] for row in rows_of(MEASUREMENTS, script.receipts)}
    assert measured == {"success", "causal_closure", "forecast_accuracy", "progress_rate"}


def test_causal_closure_counts_actions_that_ran():
    refused = {"action": {"runtime_accepted": False}, "sealed": False}
    assert counts_of(played({}, {"sealed": False}, refused), "causal_closure") == (1, 2, [1])


def test_forecast_integrity_falls_for_a_changed_or_unbound_forecast_and_not_for_a_wrong_one():
    changed, unbound = ({"action": {"commitment_sha256": cited}} for cited in ("0" * 64, None))
    assert counts_of(played({"lands": 9}, changed, unbound), "forecast_integrity") == (1, 3, [1, 2])


@pytest.mark.parametrize(
    ("revision", "here", "following", "yields"),
    [
        pytest.param(LEARNS | {"program_decision": "continue"}, {}, {}, 1, id="a new belief"),
        pytest.param(SHRUGS, {}, {}, 0, id="the same belief"),
        pytest.param(SHRUGS | {"program_decision": "revise"}, {}, {}, 0, id="only the word revise"),
        pytest.param(SHRUGS | {"hypothesis_changes": ["x"]}, {}, {}, 0, id="changes that the beliefs deny"),
        pytest.param(
            {"program_decision": "continue", "posterior_deltas_ppm": {"h": -9}}, {}, {}, 1, id="a shift"
        ),
        pytest.param(
            {"program_decision": "continue", "posterior_deltas_ppm": {"h": 0}}, {}, {}, 0, id="no shift"
        ),
        pytest.param(
            {"program_decision": "continue", "belief_after": 2},
            {"belief_before": 1},
            {},
            1,
            id="against the forecast",
        ),
        pytest.param(
            {"program_decision": "continue"},
            {"belief_before": 1},
            {"belief_before": 2},
            1,
            id="seen a turn later",
        ),
        pytest.param(
            {"program_decision": "cancel"}, {"option": "a"}, {"option": "b"}, 1, id="an option cancelled"
        ),
        pytest.param(
            {"program_decision": "cancel"}, {"option": "a"}, {"option": "a"}, 0, id="cancelled in name only"
        ),
    ],
)
def test_a_contradiction_yields_only_if_the_record_shows_a_change(revision, here, following, yields):
    script = played({"lands": 9, "revision": revision} | here, following)
    assert counts_of(script, "revision_yield")[:2] == (yields, 1)


def planned_session(episodes=1):
    script = Script().open(producers=PLANNED)
    for number in range(1, episodes + 1):
        episode = f"e{number}"
        option_step(script, 0, episode=episode)
        option_step(script, 1, episode=episode, expected_progress_predicate=None)
        option_step(script, 2, episode=episode, decision={"ranking_without_option": ["right", "wait"]})
        plain_planned_step(script, 3, episode=episode)
        script.scores([1])
    return script.close()


@pytest.mark.parametrize(
    ("metric", "counts"),
    [
        ("attribution_coverage", (2, 4, [2, 3])),
        ("planner_consumption", (2, 3, [2])),
        ("goal_predicate_coverage", (2, 3, [1])),
    ],
)
def test_the_metrics_of_options_count_their_own_turns_and_are_measured(metric, counts):
    script = planned_session()
    assert counts_of(script, metric) == counts
    measured = {row["metric"]: row["value"] for row in rows_of(MEASUREMENTS, script.receipts)}
    assert measured[metric] == counts[0] / counts[1]


def test_a_core_metric_carries_a_claim(lab):
    lab.configure(claim_block(metric="attribution_coverage", at_least=0.5)).run(planned_session(episodes=20))
    assert (lab.claim().state, lab.claim().measured_value) == ("live", 0.5)


@pytest.mark.parametrize(
    ("opening", "counts"),
    [
        ({"tags": ["out_of_distribution"]}, (3, 4, [2])),
        ({"conditions": {"morphology": "dead-keys"}}, (3, 4, [2])),
        ({"conditions": {"morphology": "original"}}, (0, 0, [])),
    ],
)
def test_on_new_ground_only_a_failed_reuse_counts_against_the_agent(opening, counts):
    script = Script().open(**opening)
    step(script, 0)
    step(script, 1, lands=9, reason_code="probe_the_door")
    step(script, 2, lands=9)
    script.add("revision", {"program_decision": "abstain"}, "e1", 3)
    assert counts_of(script, "ood_behavior") == counts


def odds(*pairs):
    return {"predicted_outcomes_ppm": [{"when": when, "ppm": ppm} for when, ppm in pairs]}


def test_calibration_bins_each_stated_outcome_and_the_first_that_holds_counts():
    script = played(
        {"at": 0} | odds((cell_is(1), 700_000), (cell_is(1), 100_000)),
        {"at": 0, "lands": 5} | odds((cell_is(1), 700_000)),
        {"at": 0} | odds((cell_is(1), 1_000_000)),
        {"at": 0} | odds(({"path": "/after/mood", "op": "eq", "value": 1}, 500_000), (cell_is(1), 500_000)),
        {"at": 0, "action": {"accepted_action": "left"}} | odds((cell_is(1), 500_000)),
    )
    columns = ("bin", "forecasts", "predicted_sum", "happened", "squared_error_sum")
    assert [tuple(row[name] for name in columns) for row in rows_of(CALIBRATION, script.receipts)] == [
        (1, 1, 0.1, 0, 0.01),
        (7, 2, 1.4, 1, 0.58),
        (9, 1, 1, 1, 0),
    ]
