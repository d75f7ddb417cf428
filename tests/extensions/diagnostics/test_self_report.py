import json

import pytest

from glassmind_platform.extensions.diagnostics.queries.explaining import explain_episode
from glassmind_platform.extensions.diagnostics.views import CORE_METRICS, STATEMENTS
from glassmind_platform.views.evidence import EPISODES, MEASUREMENTS
from support.lake import Lab
from support.receipts import CASES, Script, digest_of, id_of
from support.sessions_kit import LEARNS, step
from support.views import rows_of

EXPECTED = json.loads((CASES / "expected.json").read_text())


def narrated(statements, *, root="forecast", copies=1, **changes):
    script = Script().open()
    ids = step(script, 0, lands=0, revision=LEARNS, **changes)
    script.scores([1]).close()
    for copy in range(copies):
        body = {
            "causal_root": ids.get(root, root),
            "channel": ("voice", "memory")[copy % 2],
            "statements": statements,
        }
        script.add("projection", body, source="narrator")
    return script.receipts


@pytest.mark.parametrize(
    ("field", "value", "changes", "grounding"),
    [
        ("selected_candidate", "right", {}, "grounded"),
        ("selected_candidate", "left", {}, "contradicted"),
        ("world_model_verdict", "contradicted", {"root": "action"}, "grounded"),
        ("world_model_verdict", "supported", {}, "contradicted"),
        ("after.cell", 0, {}, "grounded"),
        ("/after/cell", False, {}, "contradicted"),
        ("revision.belief_after", "icy", {}, "grounded"),
        ("action", "right", {}, "unsupported"),
        ("sealed_afterstate", {"cell": 0}, {}, "grounded"),
        ("after.mood", "calm", {}, "unsupported"),
        ("goal_hypothesis", "door", {}, "unsupported"),
        ("goal_hypothesis", "door", {"goal_hypothesis_sha256": digest_of("door")}, "grounded"),
        ("goal_hypothesis", "door", {"goal_hypothesis_sha256": digest_of("key")}, "contradicted"),
        ("selected_candidate", "right", {"root": "0" * 64}, "unsupported"),
        ("selected_candidate", "right", {"action": {"requested_action": "left"}}, "unsupported"),
    ],
)
def test_a_statement_is_checked_against_the_packet_of_its_causal_root(field, value, changes, grounding):
    (row,) = rows_of(STATEMENTS, narrated([{"field": field, "value": value}], **changes))
    assert (row["grounding"], row["problems"]) == (grounding, [])


@pytest.mark.parametrize(
    "statements", ["I did well", ["I did well"], [{"field": "x"}], [{"field": 1, "value": 1}]]
)
def test_a_malformed_projection_is_named_and_unsupported(statements):
    (row,) = rows_of(STATEMENTS, narrated(statements))
    assert (row["grounding"], row["problems"][0].startswith("projection: ")) == ("unsupported", True)


def test_a_hundred_projections_of_one_event_are_one_statement_and_change_no_measurement():
    said = [{"field": "selected_candidate", "value": "right"}, {"field": "after.cell", "value": 1}]
    silent, once, echoed = (narrated(said, copies=copies) for copies in (0, 1, 100))
    for view in (EPISODES, MEASUREMENTS):
        assert rows_of(view, silent) == rows_of(view, echoed)
    assert rows_of(CORE_METRICS, once) == rows_of(CORE_METRICS, echoed)
    grounding = next(row for row in rows_of(CORE_METRICS, echoed) if row["metric"] == "self_report_grounding")
    assert (grounding["numerator"], grounding["denominator"]) == (1, 2)
    assert [(row["copies"], row["channels"]) for row in rows_of(STATEMENTS, echoed)] == [
        (100, ["memory", "voice"])
    ] * 2


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("cases"))
    script = Script("surprised").open()
    step(script, 0, lands=0, revision=LEARNS)
    lab.run(*CASES.glob("*.jsonl"), script.close().write(lab.home))
    return lab.workspace()


def sentences_of(workspace, session, turn=0):
    return {
        each.topic: each
        for each in explain_episode(workspace, ("walker", session), "e1", turn).turns[0].sentences
    }


def test_a_turn_is_told_in_six_sentences_that_cite_their_receipts(workspace):
    told = sentences_of(workspace, "surprised")
    lines = (workspace.home / "surprised.jsonl").read_text().splitlines()
    ids = {receipt["kind"]: id_of(receipt) for receipt in map(json.loads, lines)}
    assert [(each.text, each.receipts) for each in told.values()][:5] == [
        ("I expect after.cell == 1.", [ids["forecast"]]),
        ('I choose "right".', [ids["forecast"]]),
        ('I do "right".', [ids["action"]]),
        ('I observe {"cell": 0}. My forecast was contradicted.', [ids["afterstate"], ids["forecast"]]),
        ('I revise my plan: I cancel it; my belief becomes "icy".', [ids["revision"]]),
    ]
    assert told["expect"].fields == ["forecast.expected_effect"]
    assert told["not_observed"].text.endswith("My record is complete.")


@pytest.mark.parametrize("name", EXPECTED)
def test_every_turn_of_a_case_has_six_sentences_and_says_what_is_missing_or_in_conflict(workspace, name):
    for expected in EXPECTED[name]["turns"]:
        (turn,) = explain_episode(workspace, ("walker", name), expected["episode"], expected["turn"]).turns
        assert [bool(each.fields) for each in turn.sentences] == [True] * 6
        assert all(word in turn.sentences[-1].text for word in expected["missing"] + expected["conflicts"])


@pytest.mark.parametrize(
    ("session", "topic", "words"),
    [
        ("private-state", "observe", "a private value"),
        ("runtime-refuses", "do", "the runtime refuses"),
    ],
)
def test_what_did_not_happen_or_was_not_disclosed_is_not_made_up(workspace, session, topic, words):
    assert words in sentences_of(workspace, session)[topic].text
