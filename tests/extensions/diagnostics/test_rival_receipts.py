"""Two receipts where a turn has room for one, and records that only look like a change."""

import pytest

from glassmind_platform.extensions.diagnostics.views import CONSENSUS, CORE_METRICS
from glassmind_platform.views.evidence import ADAPTATIONS, DECISION_GRAPH, MEASUREMENTS
from support.receipts import Script
from support.sessions_kit import PLANNED, head, option_step, played, step
from support.views import rows_of


@pytest.mark.parametrize(
    ("kind", "source", "rival", "link"),
    [
        ("attestation", "critic", {"accepted": False, "option_id": "o1"}, "critic_accepted"),
        ("decision", "planner", {"ranking": ["wait"]}, "planner_selected"),
    ],
)
def test_of_two_rival_receipts_neither_is_believed_whatever_their_ids(kind, source, rival, link):
    script = Script().open(producers=PLANNED)
    for turn in range(8):
        option_step(script, turn)
        script.add(kind, rival, "e1", turn, source)
    rows = rows_of(DECISION_GRAPH, script.close().receipts)
    assert {(row[link], row["complete_attribution"], *row["problems"]) for row in rows} == {
        ("not_observed", False, f"{kind}: the turn has 2 that differ")
    }


def test_a_receipt_that_is_sent_again_with_the_same_body_is_no_rival():
    script = Script().open(producers=PLANNED)
    option_step(script, 0)
    script.add("decision", script.receipts[2]["body"], "e1", 0, "planner")
    (row,) = rows_of(DECISION_GRAPH, script.close().receipts)
    assert (row["complete_attribution"], row["problems"]) == (True, [])


def test_of_two_reflections_the_later_is_scored_whatever_their_ids():
    script = Script().open()
    for turn in range(8):
        step(script, turn)
        for goal in ("reach the far door", "stay safe"):
            script.add("reflection", {"r_t_stack": [head(), head("self", goal=goal)]}, "e1", turn)
    assert [row["score"] for row in rows_of(CONSENSUS, script.close().receipts)] == [0.8] * 8


def test_a_forecast_that_was_edited_has_no_integrity_though_no_action_cites_it():
    script = Script().open()
    script.add("forecast", {"observation": {}, "selected_candidate": "right"}, "e1", 0)
    script.add("revision", {"program_decision": "abstain"}, "e1", 0)
    script.receipts[1]["body"]["selected_candidate"] = "left"
    rows = {row["metric"]: row for row in rows_of(CORE_METRICS, script.close().receipts)}
    assert (rows["forecast_integrity"]["numerator"], rows["forecast_integrity"]["denominator"]) == (0, 1)


@pytest.mark.parametrize(
    ("deltas", "changed"),
    [
        ([{"hypothesis": "dry", "ppm": 0}], False),
        ({"floor": {"dry": 0}}, False),
        ("none", False),
        ([{"hypothesis": "dry", "ppm": -5}], True),
    ],
)
def test_a_posterior_has_moved_only_if_some_delta_is_a_number_other_than_zero(deltas, changed):
    revision = {"program_decision": "continue", "posterior_deltas_ppm": deltas}
    (row,) = rows_of(ADAPTATIONS, played({"lands": 9, "revision": revision}).receipts)
    assert row["belief_changed"] is changed


@pytest.mark.parametrize("source", ["agent", "narrator"])
def test_projections_and_dreams_about_turns_that_never_came_change_no_measurement(source):
    def measured(retellings):
        script = Script(day=None).open(producers=PLANNED)
        root = option_step(script, 0, lands=9, revision={"program_decision": "cancel"})["forecast"]
        for number in range(retellings):
            place = f"e{1 + number % 2}", 1 + number, source
            script.add("projection", {"causal_root": root, "statements": []}, *place)
            script.add("dream", {"epistemic_status": "imagined_only", "causal_evidence": False}, *place)
        return rows_of(MEASUREMENTS, script.scores([1]).close().receipts)

    assert sorted(measured(6), key=str) == sorted(measured(0), key=str)
