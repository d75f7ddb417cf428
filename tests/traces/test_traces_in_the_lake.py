import gzip
import itertools
import json
import random
import tomllib
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest

import glassmind_platform as glass
from glassmind_platform.traces.waiting import WaitingRoom
from support.cli import glassmind
from support.lake import Lab
from support.recording import KEY
from support.traces import (
    attributes,
    delegating,
    logs,
    protobuf,
    request,
    trace,
    trace_id,
    traced_claim,
    traces,
)

DATA = Path(__file__).parents[1] / "data/traces"


class Desk(Lab):
    numbers = itertools.count()

    def file(self, content):
        path = self.home / f"export-{next(self.numbers)}"
        content = request(content) if isinstance(content, list) else content
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return path

    def give(self, *contents, **options):
        return self.run(*map(self.file, contents), **options)

    def measured(self, metric):
        rows = self.table("measurements").filter(metric=metric).drop_nulls("value")
        return (rows["value"] * rows["n"]).sum() / rows["n"].sum(), rows["n"].sum()

    def goal(self, claim_id="goal"):
        claim = self.claim(claim_id, "helpdesk")
        return claim.state, claim.measured_value, claim.n


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path).configure(traced_claim())


RAISED = {"exception.type": "Timeout", "exception.message": f"no answer to {KEY}"}


@pytest.mark.parametrize("pack", [request, lambda spans: protobuf(request(spans))], ids=["json", "protobuf"])
def test_the_error_of_a_tool_or_a_crash_is_kept_without_its_secret(desk, pack):
    called, (root,) = trace(0, tool_fails=True), trace(1, crash=True)
    called[1]["events"] = [{"name": "exception", "attributes": attributes(RAISED)}]
    root["status"]["message"] = "out of retries"
    desk.give(pack([*called, root]))
    bodies = [json.loads(each)["body"] for each in desk.table("receipts")["canonical"]]
    errors = {each.get("sealed_afterstate", each).get("error") for each in bodies}
    assert errors == {None, "Timeout: no answer to [REDACTED]", "out of retries"}


def test_a_trace_counts_once_however_its_spans_are_split_sent_again_or_overlapped(desk):
    spans = traces(range(30), score=1) + traces(range(30, 40), score=0, tool_fails=True)
    random.Random(1).shuffle(spans)
    for part in (spans[:50], spans[30:90], spans[90:], spans):
        desk.give(part)
    assert desk.table("episodes").select("agent").rows() == [("helpdesk",)] * 40
    assert (desk.measured("success"), desk.measured("tool_error_rate")) == ((0.75, 40), (0.25, 40))
    assert (desk.measured("total_tokens"), desk.measured("steps")) == ((120, 40), (2, 40))
    # Also where the spans are long gone from the waiting room, and only some of them come again.
    desk.wait(days=2)
    desk.run()
    before = desk.versions()
    assert desk.give([span for span in spans if span["name"] != "execute_tool"]).taken == 0
    assert desk.versions() == before


def test_an_export_that_grows_gives_only_its_new_traces(desk):
    for count in (200, 228):
        (desk.inbox / "export.json").write_text(json.dumps(request(traces(range(count), score=1))))
        desk.run()
    assert desk.measured("success") == (1, 228)


def test_a_trace_whose_root_never_comes_waits_and_then_counts_as_missing(desk):
    desk.configure(traced_claim(metric="ended_without_error"))
    intake = desk.give(traces(range(20)) + [span for n in range(20, 25) for span in trace(n)[:2]])
    assert (intake.unfinished_traces, desk.goal()) == (5, ("live", 1, 20))
    desk.wait(minutes=3)
    desk.run()
    claim = desk.claim("goal", "helpdesk")
    assert (claim.state, claim.cause, claim.n_missing) == ("stale", "coverage", 5)
    desk.give(traces(range(20, 25), crash=True))
    assert desk.goal()[1:] == (0.8, 25)


def framed(*documents):
    return b"".join(len(each := protobuf(document)).to_bytes(4) + each for document in documents)


@pytest.mark.parametrize(
    "files",
    [
        pytest.param(lambda *both: map(protobuf, both), id="requests"),
        pytest.param(lambda *both: [gzip.compress(framed(*both))], id="the Collector's file, zipped"),
    ],
)
def test_protobuf_files_are_read_as_their_json_is(desk, files):
    documents = request(traces(range(4))), logs({0: 1, 1: 0.5})
    desk.give(*files(*documents))
    assert (desk.measured("success"), desk.measured("latency_ms")) == ((0.75, 2), (2000, 4))
    assert desk.give(*documents).taken == 0


def test_a_protobuf_file_that_is_cut_off_and_a_file_without_an_agent_are_refused(desk):
    bare = [span | {"attributes": []} for span in trace(9)]
    intake = desk.give(protobuf(request(trace(1)))[:-9], bare)
    assert [("cut off" in each.reason, "GenAI" in each.reason) for each in intake.refusals] == [
        (True, False),
        (False, True),
    ]


@pytest.mark.parametrize(
    "runs",
    [
        pytest.param(["otel-evaluation-logs-console"], id="the console exporter"),
        pytest.param(["otel-evaluation-logs-otlp"], id="one folder"),
        pytest.param(
            [f"otel-evaluation-logs-otlp/{each}.json" for each in ("logs", "traces")], id="logs first"
        ),
    ],
)
def test_each_evaluation_log_scores_the_trace_that_it_names(desk, runs):
    for name in runs:
        desk.run(DATA / name)
    rows = desk.table("measurements").filter(metric="correctness").sort("agent")
    assert rows.select("agent", "value", "n").rows() == [("helpdesk", 0.75, 4), ("triage", 0.5, 2)]
    assert set(desk.table("sessions")["agent"]) == {"helpdesk", "triage"}


def test_feedback_that_comes_hours_late_adopts_and_falsifies_and_counts_once(desk):
    desk.give(traces(range(100)))
    desk.give(traces(range(1000, 1010)))
    assert desk.goal()[0] == "unsupported"
    good = logs(dict.fromkeys(range(0, 60, 2), 1))
    desk.give(good)
    assert desk.goal() == ("live", 1, 30)
    for number in range(3):
        # Heard three times, these 15 would refute the claim.
        assert desk.give(good, logs(dict.fromkeys(range(1, 30, 2), 0))).taken == (0 if number else 15)
    assert desk.goal() == ("live", pytest.approx(30 / 45), 45)
    desk.give(logs(dict.fromkeys(range(60, 100), 0), by_response=True))
    assert desk.goal()[0] == "falsified"
    assert desk.table("episodes").height == 110
    bundle = desk.home / "bundle.json"
    assert glassmind("bundle", "goal", "--out", bundle, home=desk.home).code == 0
    assert [
        glassmind("verify", *each, home=desk.home).code
        for each in ([], ["--bundle", bundle, "--key", desk.workspace().key.key_id])
    ] == [0, 0]


def test_a_score_that_comes_first_sleeps_until_its_trace_does_come(desk):
    desk.give(trace(9), logs({0: 1, 1: 0}), logs({2: 1}, by_response=True))
    with closing(WaitingRoom(desk.home / ".glassmind/waiting.sqlite")) as room:
        assert (room.scores([]), len(room.scores([trace_id(1)]))) == ([], 1)
    desk.give(trace(8))
    desk.give(traces(range(3)))
    assert desk.measured("success") == (pytest.approx(2 / 3), 3)


def test_a_corrected_score_replaces_the_first_and_an_older_copy_does_not_undo_that(desk):
    desk.give(traces(range(100)), first := logs(dict.fromkeys(range(100), 1)))
    desk.give(logs({0: 0}, hours_later=6))
    desk.give(first)
    assert desk.goal() == ("live", 0.99, 100)
    desk.give(logs(dict.fromkeys(range(100), 0), hours_later=7))
    assert (desk.goal(), desk.claim("goal", "helpdesk").cause) == (("stale", 0, 100), "shortfall")


def test_feedback_on_a_version_that_has_stopped_does_not_fell_its_successor(desk):
    desk.give(traces(range(30), score=1) + traces(range(30, 90)))
    desk.give(traces(range(100, 130), score=1, prompt="Be kind."), snapshot=True)
    desk.give(logs(dict.fromkeys(range(30, 90), 0)))
    assert desk.goal() == ("live", 1, 30)


def test_unscored_traces_are_left_out_of_a_claim_and_crashes_are_not(desk):
    desk.give(traces(range(38), score=1) + traces(range(40, 400)) + traces([38, 39], crash=True))
    assert desk.goal() == ("live", 0.95, 40)
    assert desk.measured("ended_without_error") == (398 / 400, 400)
    desk.give(traces(range(400, 440), crash=True))
    assert desk.goal()[0] == "falsified"


def test_a_changed_prompt_makes_the_claim_stale_and_is_not_stored(desk):
    secret = "sk-ant-api03-" + "Zq7x" * 12
    desk.give(traces(range(30), score=1, result=f"the key is {secret}"))
    desk.give(traces(range(30, 60), score=1, prompt="Be very verbose."))
    assert desk.claim("goal", "helpdesk").cause == "profile"
    assert "the key is [REDACTED]" in desk.table("receipts")["canonical"].str.join("").item()
    kept = b"".join(path.read_bytes() for path in desk.home.glob(".glassmind/waiting*"))
    kept += desk.table("receipts")["canonical"].str.join("").item().encode()
    assert [text for text in (secret, "verbose", "ticket 7") if text.encode() in kept] == []


def test_a_change_in_a_sub_agent_makes_the_claim_stale_though_it_comes_over_several_runs(desk):
    def give(numbers, **settings):
        desk.give([span for number in numbers for span in delegating(number, score=1, **settings)])
        return desk.claim("goal", "helpdesk").cause

    assert [give(range(30)), give(range(30, 39), model="tiny"), give([39], model="tiny")] == [
        None,
        None,
        "profile",
    ]
    desk.give(traces(range(40, 70), score=1), snapshot=True)
    assert desk.goal() == ("live", 1, 31)


def test_named_attributes_become_tags_and_a_conversation_is_one_unit(desk):
    desk.configure('[traces]\ntags = ["app.language"]', traced_claim(where={'"app.language"': "de"}))

    def turns(numbers, score, language="de"):
        root = lambda number: {"app.language": language, "gen_ai.conversation.id": f"c{number // 20}"}  # noqa: E731
        return [span for number in numbers for span in trace(number, score=score, root=root(number))]

    desk.give(turns(range(0, 800, 10), 1) + turns([1, 2], 0, "en"))
    assert desk.goal() == ("live", 1, 40)
    # Sixty failures in a row, which are three conversations, one of them in two runs.
    desk.give(turns(range(800, 830), 0))
    desk.give(turns(range(830, 860), 0))
    assert desk.goal() == ("live", pytest.approx(40 / 43), 43)


def test_draft_proposes_claims_on_unscored_traces_and_a_broken_tool_fells_its_own(desk):
    desk.configure()
    desk.give(traces(range(60)) + traces(range(60, 120), tool="refund"))
    assert glassmind("draft", "--write", home=desk.home).code == 0
    blocks = {
        each["metric"]: each for each in tomllib.loads((desk.home / "glassmind.toml").read_text())["claim"]
    }
    assert {name: blocks[name]["at_most"] for name in ("latency_ms", "steps", "total_tokens")} == {
        "latency_ms": 3000,
        "steps": 3,
        "total_tokens": 180,
    }
    assert "at_least" in blocks["ended_without_error"]
    desk.run()
    assert [claim.state for claim in desk.agent("helpdesk").claims] == ["live"] * 8
    desk.give(traces(range(120, 160), tool="refund", tool_fails=True))
    fallen = {claim.metric for claim in desk.agent("helpdesk").claims if claim.state != "live"}
    assert fallen == {"tool_error_rate", "tool_error_rate.refund"}


def test_a_pattern_that_matches_trace_ids_merges_no_traces(desk):
    desk.configure('[redaction]\npatterns = ["[0-9a-f]{32}"]')
    desk.give(traces(range(3)))
    desk.give(traces(range(4)), logs({1: 1}))
    assert (desk.table("episodes").height, desk.measured("success")) == (4, (1, 1))


def test_the_traces_that_the_first_release_took_in_are_not_counted_again(desk):
    """The receipts are those that it made of this file."""
    desk.run(DATA / "first-release/receipts.jsonl")
    assert desk.run(DATA / "first-release/traces.json").taken == 0
    desk.give(logs({2: 0}))
    assert desk.measured("success") == (pytest.approx(2 / 3), 3)
    assert set(desk.table("episodes").filter(pl.col("status") == "scored")["episode"]) == {
        trace_id(number) for number in range(3)
    }


def test_corrections_make_even_a_small_window_stale(desk):
    desk.give(traces(range(30)), logs(dict.fromkeys(range(30), 1)))
    desk.give(logs(dict.fromkeys(range(15), 0), hours_later=7))
    assert (desk.goal(), desk.claim("goal", "helpdesk").cause) == (("stale", 0.5, 30), "shortfall")


def test_a_claim_goes_stale_when_traces_go_on_without_its_metric(desk):
    on_search = traced_claim(id="search", metric="tool_error_rate.search", at_most=0.1, window=50)
    desk.configure(traced_claim(window=50), on_search)
    desk.give(traces(range(50), score=1))
    desk.give(traces(range(50, 99), tool="refund"))
    assert desk.goal("search")[0] == "live"
    desk.give(traces([99], tool="refund"))
    assert (desk.claim("search", "helpdesk").cause, desk.goal()[0]) == ("coverage", "live")
    desk.wait(hours=49)
    desk.give(traces([100]))
    assert (desk.goal("search")[0], desk.claim("goal", "helpdesk").cause) == ("live", "coverage")
    desk.give(logs(dict.fromkeys(range(50, 100), 1)))
    assert desk.goal()[0] == "live"


def test_an_outage_shows_though_people_try_again_in_the_same_conversation(desk):
    desk.give(traces(range(100), score=1))
    tries = (trace(n, crash=True, root={"session.id": f"c{n // 20}"}) for n in range(100, 260))
    desk.give([span for each in tries for span in each])
    assert desk.claim("goal", "helpdesk").cause == "shortfall"


def test_a_crash_is_no_failure_of_a_tool(desk):
    desk.configure(traced_claim(metric="tool_error_rate", at_most=0.05))
    desk.give(traces(range(60)))
    after_a_call = [span for n in range(90, 120) for span in (*trace(n)[:2], *trace(n, crash=True))]
    desk.give(traces(range(60, 90), crash=True) + after_a_call)
    assert desk.goal() == ("live", 0, 90)


def served(number, route="/chat", *, is_bare=False, status=2):
    """Under a web server's span, which is all there is of a bare one."""
    chat, tool, agent = trace(number)
    own = {"spanId": "f" * 16, "name": "POST", "attributes": attributes({"url.path": f"{route}/{number}"})}
    server = agent | own | {"status": {"code": status * is_bare}}
    return [server] if is_bare else [chat, tool, agent | {"parentSpanId": "f" * 16}, server]


def test_a_crash_before_the_first_genai_span_counts_and_a_failed_health_check_does_not(desk):
    desk.configure(traced_claim(metric="ended_without_error"))
    good = [span for number in range(1, 40) for span in served(number)]
    others = served(50, "/healthz", is_bare=True) + served(51, is_bare=True, status=0)
    assert desk.give(served(0, is_bare=True), good + others).refusals == []
    assert desk.measured("ended_without_error") == (39 / 40, 40)
    assert desk.give([span for n in range(60, 100) for span in served(n, is_bare=True)]).refusals == []
    assert (desk.goal()[0], desk.table("sessions")["profile"].n_unique()) == ("falsified", 1)
    assert "GenAI" in desk.give(served(101, "/healthz", is_bare=True)).refusals[0].reason


def test_a_fallback_model_now_and_then_is_no_version_and_a_route_is_judged_apart(desk):
    def give(numbers, every, score=1, **options):
        other = {"model": "large", "score": score}
        spans = (trace(n, **({"score": 1} if n % every else other)) for n in numbers)
        desk.give([span for each in spans for span in each], **options)
        return desk.goal()[0]

    assert [give(range(1, 40), 40), give([40], 40), give(range(41, 100), 40)] == ["live"] * 3
    assert desk.table("episodes")["tags"].str.contains('"other_model":"large"').sum() == 2
    assert give(range(100, 500), 20) == "stale"
    assert [give([501], 20, snapshot=True), give([520], 20), give(range(521, 530), 20)] == ["live"] * 3
    assert give(range(530, 670), 2, score=0) == "falsified"
    assert desk.claim("goal", "helpdesk").felled_by.profile["models"] == ["large"]
    lines = glassmind("why", "goal", home=desk.home).out
    assert 'version {"models": ["large"]} measures' in lines


def test_a_renamed_tool_leaves_no_doubt_once_the_new_version_is_signed(desk):
    desk.configure(traced_claim(), traced_claim(id="old", metric="tool_error_rate.search", at_most=0.1))
    desk.give(traces(range(30), score=1))
    desk.give(traces(range(30, 60), score=1, tool="find", tools=["find", "refund"]), snapshot=True)
    questions = (None, "find", "search", ("find", "search"))
    answers = [glass.can("helpdesk", "traces", tool=each, home=desk.home).answer for each in questions]
    assert (desk.goal("old")[0], answers) == ("stale", ["yes", "yes", "unknown", "unknown"])


def test_a_torn_last_line_costs_only_that_line_and_is_reported(desk):
    lines = b"".join(json.dumps(request(trace(number))).encode() + b"\n" for number in range(4))
    (refusal,) = desk.give(lines[:-3]).refusals
    assert (refusal.line, desk.table("episodes").height) == (4, 3)
    desk.give(lines)
    assert desk.table("episodes").height == 4


@pytest.mark.parametrize("only_digests", [False, True])
def test_a_card_number_is_never_stored_and_with_only_digests_no_text_of_a_tool_is(desk, only_digests):
    desk.configure(f"[traces]\nonly_digests = {str(only_digests).lower()}")
    results = ["4111111111111111", '{"note": "Ann is 078-05-1120", "n": 4111111111111111}', 378282246310005]
    desk.give([span for number, result in enumerate(results) for span in trace(number, result=result)])
    desk.give([trace(9, crash=True)[0] | {"status": {"code": 2, "message": "Ann is 078-05-1120"}}])
    stored = desk.table("receipts")["canonical"].str.join("").item()
    found = [
        text for text in ("4111111111111111", "078-05-1120", "378282246310005", "Ann is") if text in stored
    ]
    assert found == ["Ann is"] * (not only_digests)
