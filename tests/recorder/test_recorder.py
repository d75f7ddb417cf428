"""What the recorder writes. Every line is checked by ingest's parser and by the `rfc8785` library."""

import asyncio
import json
import random
from datetime import UTC, datetime

import numpy as np
import pytest

from glassmind_platform.errors import UsageError
from glassmind_platform.recorder.recorder import Recorder, RecordingError, after
from support.receipts import CASES, cell_is, digest_of, id_of
from support.recording import bodies, is_whole, kinds, read, recorder_in


@pytest.fixture
def recorder(tmp_path):
    with recorder_in(tmp_path) as recorder:
        yield recorder


@pytest.fixture
def episode(recorder):
    return recorder.episode("e1")


def step(action):
    return {"cell": 1}


def fail(action):
    raise PermissionError("no")


def without_ids(receipt):
    body = {field: value for field, value in receipt["body"].items() if not field.endswith("_sha256")}
    return receipt | {"at": None, "prev": None, "body": body}


def test_a_plain_turn_is_a_linked_forecast_action_and_afterstate(tmp_path):
    start = datetime.now(UTC)
    with recorder_in(tmp_path) as recorder, recorder.episode("e1") as episode:
        episode.forecast({"cell": 0}, "right", expect=after.cell == 1).act(step)
        episode.outcome({"success": True})
    opening, begun, forecast, action, afterstate, outcome, closing = receipts = read(tmp_path)
    assert is_whole(receipts)
    assert opening["body"] == {
        "profile": {"policy": "v1"},
        "suite": {"name": "corridor"},
        "producers": {"forecast": "agent", "action": "agent", "afterstate": "agent"},
    }
    assert (begun["kind"], begun["episode"], begun["body"]) == ("episode_open", "e1", {})
    assert forecast["body"] == {
        "observation": {"cell": 0},
        "selected_candidate": "right",
        "expected_effect": cell_is(1),
    }
    assert action["body"] == {"commitment_sha256": id_of(forecast), "requested_action": "right"}
    assert afterstate["body"] == {"action_sha256": id_of(action), "sealed_afterstate": {"cell": 1}}
    assert outcome["body"] == {"scores": {"success": 1}, "status": "scored"}
    assert closing["body"] == {}
    assert [(each["episode"], each["turn"]) for each in receipts[2:5]] == [("e1", 0)] * 3
    assert start <= datetime.fromisoformat(forecast["at"]) <= datetime.now(UTC)


def test_forecast_and_action_are_in_the_file_before_the_action_runs(episode, tmp_path):
    written = episode.forecast(0, 1).act(lambda _: kinds(tmp_path))
    assert written == ["session_open", "episode_open", "forecast", "action"]


def test_the_action_its_result_and_the_random_state_are_untouched(episode):
    action, result, state = object(), iter([1]), random.getstate()
    assert episode.forecast(None, action).act(lambda given: given is action and result) is result
    assert list(result) == [1]
    assert random.getstate() == state


def test_an_exception_passes_through_and_makes_the_episode_errored(tmp_path):
    with (
        pytest.raises(PermissionError, match="no"),
        recorder_in(tmp_path) as recorder,
        recorder.episode(tags={"level": 1}) as episode,
    ):
        episode.forecast(0, 1).act(fail, afterstate=lambda result: result[0])
    *_, afterstate, outcome, closing = (receipt["body"] for receipt in read(tmp_path))
    assert afterstate["sealed_afterstate"] == {"error": {"type": "PermissionError", "message": "no"}}
    assert outcome == {
        "scores": {},
        "status": "errored",
        "tags": {"level": 1},
        "error": "PermissionError: no",
    }
    assert closing == {"partial": True}


def test_an_async_action_is_recorded_when_it_ends_or_is_cancelled(episode, tmp_path):
    async def agent():
        assert await episode.forecast(0, 0).act_async(lambda delay: asyncio.sleep(delay, "woke")) == "woke"
        task = asyncio.create_task(episode.forecast(0, 3600).act_async(asyncio.sleep))
        await asyncio.sleep(0)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(agent())
    states = [body["sealed_afterstate"] for body in bodies(tmp_path, "afterstate")]
    assert states == ["woke", {"error": {"type": "CancelledError", "message": ""}}]


def test_a_coroutine_is_never_taken_for_an_afterstate(episode, tmp_path, caplog):
    assert asyncio.run(episode.forecast(0, 0).act(lambda delay: asyncio.sleep(delay, "woke"))) == "woke"
    assert "afterstate" not in kinds(tmp_path)
    assert "act_async" in caplog.text


def test_every_forecast_field_has_its_name_in_the_format(episode, tmp_path):
    predicates = ("expect", "falsifier", "progress", "regress", "success")
    episode.forecast(
        None,
        0,
        **{name: after.cell == number for number, name in enumerate(predicates)},
        **{name: name for name in ("state", "belief", "goal", "mechanism", "reason", "option")},
        outcomes=[(after.cell == 1, 0.25), {"when": cell_is(2), "ppm": 7}],
    )
    assert bodies(tmp_path, "forecast") == [
        {
            "observation": None,
            "selected_candidate": 0,
            "expected_effect": cell_is(0),
            "falsifier": cell_is(1),
            "expected_progress_predicate": cell_is(2),
            "regress_predicate": cell_is(3),
            "success_predicate": cell_is(4),
            "semantic_state": "state",
            "belief_before": "belief",
            "goal_hypothesis": "goal",
            "mechanism_hypothesis": "mechanism",
            "reason_code": "reason",
            "option_id": "option",
            "predicted_outcomes_ppm": [{"when": cell_is(1), "ppm": 250_000}, {"when": cell_is(2), "ppm": 7}],
        }
    ]


def test_six_sixths_are_a_million_parts(episode, tmp_path):
    episode.forecast(0, 0, outcomes=[(after.face == face, 1 / 6) for face in range(6)])
    parts = [each["ppm"] for each in bodies(tmp_path, "forecast")[0]["predicted_outcomes_ppm"]]
    assert sorted(parts) == [166_666] * 2 + [166_667] * 4


def endless_predicate():
    predicate = {}
    predicate["not"] = predicate
    return predicate


@pytest.mark.parametrize(
    "field",
    [
        pytest.param({"outcomes": [(cell_is(1), 0.7), (cell_is(2), 0.7)]}, id="more than certain"),
        pytest.param({"outcomes": [(cell_is(1), float("nan"))]}, id="NaN for a probability"),
        pytest.param({"expect": {"any": [cell_is(1)] * 1000}}, id="too many nodes"),
        pytest.param({"expect": {"any": [cell_is(1)] * 1000, "why": ""}}, id="too many, and malformed"),
        pytest.param({"expect": endless_predicate()}, id="too deep"),
    ],
)
def test_a_field_that_ingest_would_refuse_does_not_cost_the_receipt(episode, tmp_path, caplog, field):
    episode.forecast(0, 1, **field)
    assert bodies(tmp_path, "forecast") == [{"observation": 0, "selected_candidate": 1}]
    assert "left out" in caplog.text


@pytest.mark.parametrize("slip", [True, after.done, "the door opens"], ids=repr)
def test_what_is_no_predicate_is_kept_and_warned_about(episode, tmp_path, caplog, slip):
    episode.forecast(0, 1, expect=slip)
    assert bodies(tmp_path, "forecast")[0]["expected_effect"] in (True, "/after/done", "the door opens")
    assert "parse failure" in caplog.text


def test_a_second_action_never_cites_the_spent_forecast(episode, tmp_path, caplog):
    turn = episode.forecast(0, "right")
    assert turn.act(step) == turn.act(step) == episode.without_forecast("left").act(step)
    actions = [receipt for receipt in read(tmp_path) if receipt["kind"] == "action"]
    cited = [(action["turn"], "commitment_sha256" in action["body"]) for action in actions]
    assert cited == [(0, True), (1, False), (2, False)]
    assert "good for one action" in caplog.text


def test_an_action_changed_after_its_forecast_is_recorded_as_it_ran(episode, tmp_path):
    action = ["left"]
    turn = episode.forecast(0, action)
    action[0] = "right"
    turn.act(list.pop, accepted=lambda popped: [popped, "slowly"])
    assert bodies(tmp_path, "forecast")[0]["selected_candidate"] == ["left"]
    (body,) = bodies(tmp_path, "action")
    assert (body["requested_action"], body["accepted_action"]) == (["right"], ["right", "slowly"])


def refused_by_result(episode):
    episode.forecast({"cell": 0}, "right", expect=after.cell == 1).act(step, refused=bool)


def refused_by_exception(episode):
    with pytest.raises(PermissionError):
        episode.forecast({"cell": 0}, "right", expect=after.cell == 1).act(fail, refused=OSError)


@pytest.mark.parametrize(
    ("case", "play", "producers"),
    [
        ("runtime-refuses", refused_by_result, None),
        ("runtime-refuses", refused_by_exception, None),
        ("abstains", lambda episode: episode.abstain(), {"revision": "agent"}),
    ],
)
def test_the_recorder_writes_the_published_cases(tmp_path, case, play, producers):
    with recorder_in(tmp_path, session=case, producers=producers) as recorder:
        play(recorder.episode("e1"))
    opening, *rest = map(json.loads, (CASES / f"{case}.jsonl").read_text().splitlines())
    # The format leaves `episode_open` to the writer, and the cases do without it.
    begun = opening | {"kind": "episode_open", "episode": "e1", "body": {}}
    published = [opening, *(each | {"seq": each["seq"] + 1} for each in (begun, *rest))]
    assert list(map(without_ids, read(tmp_path))) == list(map(without_ids, published))


def test_each_producer_has_a_closed_stream_and_its_receipts_are_linked(tmp_path):
    producers = {"decision": "planner", "attestation": "critic", "projection": "narrator", "action": "body"}
    with recorder_in(tmp_path, producers=producers) as recorder:
        episode = recorder.episode()
        turn = episode.forecast(0, "right", option="o1")
        turn.dream([["right"]], proposal="right")
        turn.decide(["right", "left"], option_candidate="right")
        turn.attest(True)
        turn.act(step, delta=list, verdicts=lambda _: {"goal": "progress"}, call_id="c1")
        turn.revise("continue", belief_after={"p": 0.5})
        turn.reflect([{"lens": "task"}], reply="Done")
        turn.project("voice", [{"field": "selected_candidate", "value": "right"}])
    receipts = read(tmp_path)
    assert is_whole(receipts)
    assert {each["source"] for each in receipts} == {"agent", *producers.values()}
    assert {each["kind"]: each["source"] for each in receipts}.items() >= producers.items()
    ids = {each["kind"]: id_of(each) for each in receipts}
    body = {each["kind"]: each["body"] for each in receipts}
    assert body["attestation"] == {"commitment_sha256": ids["forecast"], "accepted": True, "option_id": "o1"}
    assert body["decision"] == {"ranking": ["right", "left"], "option_candidate": "right", "option_id": "o1"}
    assert body["action"]["critic_attestation_sha256"] == ids["attestation"]
    assert (body["action"]["option_id"], body["action"]["sdk_call_id"]) == ("o1", "c1")
    assert body["afterstate"]["semantic_delta"] == ["cell"]
    assert body["afterstate"]["verdicts"] == {"goal": "progress"}
    assert body["revision"]["afterstate_sha256"] == ids["afterstate"]
    assert body["reflection"] == {"r_t_stack": [{"lens": "task"}], "reply": "Done"}
    assert body["projection"]["causal_root"] == ids["forecast"]
    assert (body["dream"]["epistemic_status"], body["dream"]["causal_evidence"]) == ("imagined_only", False)


def test_scores_are_numbers_or_missing(episode, tmp_path, caplog):
    scores = {"a": np.bool(False), "b": np.float32(0.5), "c": float("nan"), "d": float("inf"), "e": "A"}
    episode.outcome(scores | {"leaked_password": 1, "big": 2**64}, status="skipped", tags=["hard"])
    episode.outcome({"a": 1})
    expected = {"a": 0, "b": 0.5, "c": None, "d": None, "e": None, "leaked_password": 1, "big": 2.0**64}
    assert bodies(tmp_path, "outcome") == [{"scores": expected, "status": "skipped", "tags": ["hard"]}]
    assert "'e' is no number" in caplog.text
    assert "one outcome" in caplog.text


def test_no_two_episodes_share_a_name(recorder):
    names = [recorder.episode(name).name for name in (None, "a", "a", "a#2", "#1", 7, None)]
    assert names == ["#1", "a", "a#2", "a#2#1", "#1#1", "7", "#2"]


def test_private_values_are_written_as_digests_only(tmp_path):
    with recorder_in(tmp_path, private=["observation", "action"]) as recorder:
        recorder.episode().forecast({"cell": 0}, "right").act(step, accepted=lambda _: "left")
    assert bodies(tmp_path, "forecast") == [
        {"observation_sha256": digest_of({"cell": 0}), "selected_candidate_sha256": digest_of("right")}
    ]
    (action,) = bodies(tmp_path, "action")
    assert action["requested_action_sha256"] == digest_of("right")
    assert action["accepted_action_sha256"] == digest_of("left")
    assert bodies(tmp_path, "afterstate")[0]["sealed_afterstate"] == {"cell": 1}


def test_a_crash_keeps_no_message_where_values_are_private(tmp_path):
    with pytest.raises(KeyError), recorder_in(tmp_path, private=["observation"]):
        raise KeyError("the patient's name")
    assert [each["error"] for each in bodies(tmp_path, "outcome")] == ["KeyError"]


def test_a_session_says_how_it_was_run(tmp_path):
    about = {"verifier": {"v": 1}, "tags": ["ci"], "conditions": {"seed": 0}, "modes": {"planner": "off"}}
    Recorder("a", suite={"name": "s", "split": "test"}, profile=None, inbox=tmp_path, **about).close()
    (opening,) = bodies(tmp_path, "session_open")
    assert opening.items() >= (about | {"suite": {"name": "s", "split": "test"}, "profile": None}).items()


@pytest.mark.parametrize(
    "slip",
    [
        pytest.param(lambda turn: turn.act(step, afterstate=fail), id="a reader raises"),
        pytest.param(lambda turn: turn.revise("shrug"), id="no such decision"),
    ],
)
def test_a_receipt_that_cannot_be_made_leaves_a_gap_or_raises_if_strict(tmp_path, caplog, slip):
    with recorder_in(tmp_path) as recorder:
        slip(recorder.episode().forecast(0, 1))
    receipts = read(tmp_path)
    assert (recorder.lost, receipts[-1]["seq"]) == (1, len(receipts))
    assert "lost a receipt" in caplog.text
    with recorder_in(tmp_path, strict=True) as strict, pytest.raises(RecordingError):
        slip(strict.episode().forecast(0, 1))


def test_a_closed_recorder_still_runs_the_action(recorder, episode, tmp_path):
    recorder.close()
    assert episode.forecast(0, 1).act(step) == {"cell": 1}
    assert (kinds(tmp_path), recorder.lost) == (["session_open", "episode_open", "session_close"], 3)


@pytest.mark.parametrize(
    "setting",
    [
        {"session": ""},
        {"suite": {"title": "s"}},
        {"private": ["observations"]},
        {"producers": {"admission": "gate"}},
        {"producers": {"revision": "import:junit"}},
        {"inbox": "s3://bucket/inbox"},
    ],
    ids=str,
)
def test_a_wrong_setting_is_refused_before_anything_is_written(tmp_path, setting):
    with pytest.raises(UsageError):
        recorder_in(tmp_path, **setting)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("config", "folder", "warning"),
    [
        pytest.param("", "inbox", "", id="the default"),
        pytest.param('storage.inbox = "spool/in"', "spool/in", "", id="relative to the workspace"),
        pytest.param('storage.inbox = "s3://bucket/in"', "inbox", "The inbox is remote", id="remote"),
        pytest.param(None, "src/inbox", "No glassmind.toml was found", id="no workspace"),
    ],
)
def test_the_workspace_names_the_inbox(tmp_path, monkeypatch, caplog, config, folder, warning):
    if config is not None:
        (tmp_path / "glassmind.toml").write_text(config)
    (tmp_path / "src").mkdir()
    monkeypatch.chdir(tmp_path / "src")
    recorder_in(None).close()
    assert kinds(tmp_path / folder) == ["session_open", "session_close"]
    assert "".join(caplog.messages).partition(",")[0] == warning


@pytest.mark.parametrize(
    "config", ["[redaction", 'redaction.pattern = ["x"]', 'redaction.patterns = ["("]', "storage.inbox = 1"]
)
def test_a_bad_config_is_refused_by_name(tmp_path, monkeypatch, config):
    (tmp_path / "glassmind.toml").write_text(config)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match=r"glassmind\.toml"):
        recorder_in(None)


def test_a_config_that_powershell_saved_still_gives_its_redaction_rules(tmp_path, monkeypatch):
    (tmp_path / "glassmind.toml").write_text("[redaction]\r\nkeys = ['policy']\r\n", encoding="utf-16")
    monkeypatch.chdir(tmp_path)
    recorder_in(tmp_path).close()
    assert bodies(tmp_path, "session_open")[0]["profile"] == {"policy": "[REDACTED]"}


@pytest.mark.parametrize("name", ["../../up", ".", "a\0b", "é" * 5000, "\ud83d"], ids=lambda n: ascii(n[:9]))
def test_a_name_never_leaves_the_inbox(tmp_path, name):
    inbox = tmp_path / "a" / "b" / "inbox"
    Recorder(name, suite=name, profile={}, session=name, inbox=inbox).close()
    assert [path.parent for path in tmp_path.rglob("*") if path.is_file()] == [inbox]
    assert kinds(inbox) == ["session_open", "session_close"]
