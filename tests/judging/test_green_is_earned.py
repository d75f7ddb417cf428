"""Broken agents are not live and healthy ones are not red, under default settings and through the command.

Most cases share one workspace, an agent each: it is adopted, gets its news, and is offered a snapshot.
"""

import json
import random
import zlib
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import pytest

from glassmind_platform import Recorder
from support.cli import glassmind
from support.lake import Lab, claim_block
from support.receipts import Script, write_lines

pytestmark = pytest.mark.usefixtures("no_run_history")

NOW = datetime.now(UTC)


def spread(rate, count):
    """Failures at even distances."""
    return [
        int(int((number + 1) * (1 - rate) + 1e-9) == int(number * (1 - rate) + 1e-9))
        for number in range(count)
    ]


def stream(values, *, day=2, profile="v1", metric="success", tags=None, names=None):
    def write(folder, agent):
        script = Script(f"{profile}-{day}", agent=agent, day=day).open(profile)
        for number, value in enumerate(values):
            body = {"scores": {metric: value}} | ({"tags": tags(number)} if tags else {})
            script.add("outcome", body, names(number) if names else f"e{number}")
        script.close().write(folder, f"{agent}-{profile}-{day}.jsonl")

    return write


def table(values, *, run=2, model="m1", first=0, kinds=1):
    def write(folder, agent):
        rows = [
            f"q{first + number},{agent},corridor,{model},2025-03-0{run}T00:00:00Z,k{number % kinds},{value}"
            for number, value in enumerate(values)
        ]
        text = "\n".join(["id,agent,suite,revision,at,kind,success", *rows])
        (folder / f"{agent}-{run}-{model}-{first}.csv").write_text(text)

    return write


def recorded(count, *, raises=lambda _: False, hangs=lambda _: False, stays_open=False):
    def write(folder, agent):
        recorder = Recorder(agent, suite="corridor", profile={"policy": "v1"}, inbox=folder)
        for number in range(count):
            episode = recorder.episode()
            if hangs(number):
                continue
            try:
                with episode:
                    episode.forecast(0, "step").act(lambda _, number=number: 1 / (not raises(number)))
                    episode.outcome({"success": 1}, tags={"has_success": True})
            except ZeroDivisionError:
                pass
        KEPT_OPEN.append(recorder) if stays_open else recorder.close()

    return write


KEPT_OPEN = []


def traces(values, *, day=2):
    """None is a trace that raised, and so was never evaluated."""

    def span(agent, number, value):
        score = [
            {"key": "gen_ai.evaluation.name", "value": {"stringValue": "success"}},
            {"key": "gen_ai.evaluation.score.value", "value": {"doubleValue": value}},
        ]
        return {
            "traceId": f"{zlib.crc32(agent.encode()):08x}{day:08x}{number + 1:016x}",
            "spanId": f"{number + 1:016x}",
            "name": "invoke_agent",
            "startTimeUnixNano": str((1_740_000_000 + day * 86_400 + number) * 10**9),
            "attributes": [{"key": "gen_ai.operation.name", "value": {"stringValue": "invoke_agent"}}],
            "status": {"code": 2 if value is None else 0},
            "events": [] if value is None else [{"name": "gen_ai.evaluation.result", "attributes": score}],
        }

    def write(folder, agent):
        resource = {"attributes": [{"key": "service.name", "value": {"stringValue": agent}}]}
        scopes = [{"spans": [span(agent, *each) for each in enumerate(values)]}]
        (folder / f"{agent}-{day}.json").write_text(
            json.dumps({"resourceSpans": [{"resource": resource, "scopeSpans": scopes}]})
        )

    return write


@dataclass
class Case:
    news: list
    state: str
    """After the news. A snapshot changes nothing, unless `after_snapshot` says so."""
    keys: dict = field(default_factory=dict)
    claim: dict = field(default_factory=dict)
    adopted_on: object = None
    after_snapshot: str | None = None


def kind(number):
    return {"kind": f"k{number % 20}"}


def cost(values, day=2):
    return stream(values, day=day, metric="cost")


def side_by_side(old, new):
    """Two versions whose episodes alternate in time."""
    return [stream(old, day=2), stream(new, day=2 + 1e-9, profile="v2")]


GOOD = spread(0.98, 200)
ON_RECORDER, ON_TABLE = {"adopted_on": recorded(200)}, {"adopted_on": table(GOOD, run=1, kinds=20)}
ON_TRACES = {"adopted_on": traces(GOOD, day=1)}
TRACED = {"suite": "traces"}
LATENCY = {
    "claim": {"metric": "cost", "statistic": "p95", "at_most": 2.0},
    "adopted_on": cost([1.0] * 200, 1),
}
IN_BURSTS = ([1] * 95 + [0] * 5) * 20
REPEATS = [value for value in random.Random(5).choices([1, 0], [95, 5], k=400) for _ in range(5)]
CASES = {
    "every episode raises": Case(
        [recorded(1000, raises=lambda _: True)], "falsified", {"measured_value": 0}, **ON_RECORDER
    ),
    "a tool raises on each call": Case(
        [recorded(200, raises=lambda n: n % 4 == 0)], "falsified", **ON_RECORDER
    ),
    "crashes behind a where": Case(
        [recorded(200, raises=lambda n: n % 2)],
        "falsified",
        claim={"where": {"has_success": True}},
        **ON_RECORDER,
    ),
    "crashes that are declared missing": Case(
        [recorded(200, raises=lambda n: n % 2)],
        "stale",
        {"cause": "coverage", "measured_value": 1},
        {"errors": "missing"},
        **ON_RECORDER,
    ),
    "traces that raise behind a where": Case(
        [traces([1, None] * 100)], "falsified", claim=TRACED | {"where": {"has_success": True}}, **ON_TRACES
    ),
    "traces that all raise": Case([traces([None] * 100)], "falsified", claim=TRACED, **ON_TRACES),
    "every other episode hangs": Case(
        [recorded(400, hangs=lambda n: n % 2, stays_open=True)], "stale", {"cause": "coverage"}, **ON_RECORDER
    ),
    "the first half hangs": Case(
        [recorded(400, hangs=lambda n: n < 200, stays_open=True)],
        "stale",
        {"cause": "coverage"},
        **ON_RECORDER,
    ),
    "a few episodes are under way": Case(
        [recorded(400, hangs=lambda n: n >= 395, stays_open=True)], "live", **ON_RECORDER
    ),
    "failures stamped eight hours early": Case(
        [stream([0] * 100, day=1 - 1 / 3)], "stale", {"cause": "clock"}
    ),
    "an older log of a bug": Case(
        [table([0] * 200, run=1)], "stale", {"cause": "clock"}, adopted_on=table(GOOD, run=3)
    ),
    "an older log that is fine": Case([stream(GOOD, day=0)], "live"),
    "a true rate of 0.84": Case([stream(spread(0.84, 1500))], "stale", {"cause": "shortfall"}),
    "a true rate of 0.84 for long": Case([stream(spread(0.84, 3000))], "falsified"),
    "a new version that fails eight hours early": Case(
        [stream([0] * 100, day=1 - 1 / 3, profile="v2")], "stale", {"cause": "clock"}
    ),
    "values beyond the range": Case(
        [cost(([1] * 9 + [600]) * 20)],
        "stale",
        {"cause": "shortfall", "measured_value": pytest.approx(60.9)},
        {"metric": "cost", "at_most": 2, "range": [0, 10]},
        cost([1] * 200, 1),
    ),
    "a cost that grows tenfold": Case(
        [cost([0.02] * 100)],
        "falsified",
        {"measured_value": 0.02, "tolerance": 0.0015},
        {"metric": "cost", "at_most": 0.003},
        cost([0.002] * 200, 1),
    ),
    "a steady miss that is small beside the range": Case(
        [cost([20] * 200)],
        "stale",
        {"cause": "shortfall"},
        {"metric": "cost", "at_least": 50, "tolerance": 10, "range": [0, 1000]},
        cost([60] * 200, 1),
    ),
    "one failure of a claim of 100%": Case(
        [stream([1, 0, 1])], "falsified", claim={"at_least": 1}, adopted_on=stream([1] * 50, day=1)
    ),
    "a bad shard and a good one": Case(
        [table(spread(0.5, 100)), table([1] * 100, first=100)],
        "falsified",
        {"measured_value": 0.75, "n": 200},
        **ON_TABLE,
    ),
    "shards that pass together": Case(
        [table(spread(0.8, 100)), table([1] * 100, first=100)],
        "live",
        {"measured_value": 0.9, "n": 200},
        **ON_TABLE,
    ),
    "only the failures run again": Case(
        [table([0] * 60 + [1] * 140), table([1] * 60, run=3)], "falsified", **ON_TABLE
    ),
    "a failing part of a run": Case([table(spread(0.5, 40))], "stale", {"cause": "partial"}, **ON_TABLE),
    "a new model at 0 of 180": Case(
        [table([0] * 180, model="m2")], "falsified", {"measured_value": 0}, **ON_TABLE
    ),
    "a healthy canary beside a broken version": Case(side_by_side([0] * 300, [1] * 300), "falsified"),
    "a broken canary beside a healthy version": Case(side_by_side([1] * 1000, [0] * 180), "falsified"),
    "a healthy canary": Case(side_by_side(GOOD, GOOD), "stale", {"cause": "profile"}, after_snapshot="live"),
    "one kind in twenty breaks": Case(
        [stream([(number % 20 != 7 and 1) or 0 for number in range(400)], tags=kind)],
        "live",
        {"weak_slices": [{"where": {"kind": "k7"}, "measured_value": 0, "n": 20}]},
        adopted_on=stream([1] * 400, day=1, tags=kind),
    ),
    "one kind in twenty breaks in a benchmark": Case(
        [table([int(number % 20 != 7) for number in range(200)], kinds=20)],
        "live",
        {"weak_slices": [{"where": {"kind": "k7"}, "measured_value": 0, "n": 10}]},
        **ON_TABLE,
    ),
    "failures in bursts": Case([stream(IN_BURSTS, tags=kind)], "live", {"weak_slices": []}),
    "outcomes that come five times": Case([stream(REPEATS)], "live"),
    "episodes that are repeated by name": Case(
        [
            stream(
                [v for v in spread(0.95, 100) for _ in range(20)],
                names=lambda n: f"t{n // 20}" + f"#{n % 20 + 1}" * bool(n % 20),
            )
        ],
        "live",
        {"n": 200, "measured_value": pytest.approx((95 + 98) / 200)},
    ),
    "four neighbours in 400": Case([stream([0] * 4 + [1] * 396)], "live"),
    "a small export of traces at 0%": Case(
        [traces([0] * 40)], "falsified", {"rule": "sequential"}, TRACED, **ON_TRACES
    ),
    "a noisy export of traces": Case([traces(spread(0.84, 200))], "live", claim=TRACED, **ON_TRACES),
    "a fall at the end of a healthy window": Case(
        [stream([1] * 1000 + [0] * 80)],
        "falsified",
        {"measured_value": 0},
        adopted_on=stream([1] * 20, day=1),
    ),
    "a slow tail": Case([cost(([1.0] * 4 + [9.0]) * 60)], "falsified", **LATENCY),
    "one slow episode in fifty": Case(
        [cost(([1.0] * 49 + [900.0]) * 6)], "live", {"measured_value": 0.98}, **LATENCY
    ),
}


def agent_of(name):
    return "".join(letter if letter.isalnum() else "-" for letter in name)


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("earned"))
    lab.configure(
        *(claim_block(id=agent_of(name), agent=agent_of(name), **case.claim) for name, case in CASES.items())
    )
    for name, case in CASES.items():
        (case.adopted_on or stream(GOOD, day=1))(lab.inbox, agent_of(name))
    adopted = glassmind("run", "--json", home=lab.home)
    assert {name: claim["reason"] for name, claim in adopted.claims.items() if claim["state"] != "live"} == {}
    for name, case in CASES.items():
        for write in case.news:
            write(lab.inbox, agent_of(name))
    return lab, adopted, *(glassmind("run", "--json", *more, home=lab.home) for more in ([], ["--snapshot"]))


shared = pytest.mark.xdist_group("green is earned")


@shared
@pytest.mark.parametrize("name", CASES)
def test_a_claim_stands_as_its_newest_evidence_says(story, name):
    case, (*_, judged, offered) = CASES[name], story
    claim = judged.claims[agent_of(name)]
    assert (claim["state"], {key: claim[key] for key in case.keys}) == (case.state, case.keys), claim[
        "reason"
    ]
    assert (claim["cause"] is not None, claim["felled_by"] is not None) == (
        case.state == "stale",
        case.state == "falsified",
    )
    assert offered.claims[agent_of(name)]["state"] == (case.after_snapshot or case.state)
    told = [alert["kind"] for alert in judged.json["alerts"] if alert["claim"] == agent_of(name)]
    assert [each for each in told if each != "thin_evidence" or case.state != "live"] == [case.state] * (
        case.state != "live"
    )


@shared
def test_the_figure_beside_falsified_is_that_of_the_fall(story):
    fallen = [claim for claim in story[2].claims.values() if claim["state"] == "falsified"]
    for claim in fallen:
        figure = (claim["felled_by"]["measured_value"], claim["felled_by"]["n"])
        (alert,) = (each for each in story[2].json["alerts"] if each["claim"] == claim["id"])
        assert figure == (claim["measured_value"], claim["n"]) == (alert["value"], alert["n"])
        sign = 1 if claim["direction"] == "at_least" else -1
        assert sign * (claim["threshold"] - figure[0]) > claim["tolerance"]
    assert (len(fallen) > 10, story[2].code) == (True, 3)


@shared
def test_versions_are_shown_apart_and_the_refuted_one_is_named(story):
    claim = story[3].claims[agent_of("a healthy canary beside a broken version")]
    figures = {each["profile"]["policy"]: (each["measured_value"], each["n"]) for each in claim["versions"]}
    assert figures == {"v1": (0, 200), "v2": (1, 200)}
    assert (claim["felled_by"]["profile"], '"v1"' in claim["reason"]) == ({"policy": "v1"}, True)


@shared
def test_a_backdated_failure_names_both_times(story):
    reason = story[2].claims[agent_of("failures stamped eight hours early")]["reason"]
    assert ("2025-03-02 02:00" in reason, "2025-03-02 10:00" in reason, "--history" in reason) == (True,) * 3


@shared
def test_a_weak_slice_alerts_and_enters_the_next_checkpoint(story):
    lab, _, judged, _ = story
    agent = agent_of("one kind in twenty breaks")
    (alert,) = (each for each in judged.json["alerts"] if each["agent"] == agent)
    modes = lab.table("selfmodel_failure_modes").filter(agent=agent)
    assert (alert["kind"], 'kind = "k7"' in alert["headline"], modes["kind"].to_list()) == (
        "failure_mode",
        True,
        ["weak_slice"],
    )


@shared
def test_a_fall_moves_the_hash_without_a_governance_section(story):
    before, after = (
        {each["agent"]: each["governance_policy_hash"] for each in ran.json["agents"]} for ran in story[1:3]
    )
    moved = {agent for agent in before if before[agent] != after[agent]}
    assert moved == {agent_of(name) for name, case in CASES.items() if case.state == "falsified"}


@shared
def test_measurements_keep_the_harnesss_own_figure_and_everything_verifies(story):
    lab = story[0]
    crashed = lab.table("measurements").filter(agent=agent_of("a tool raises on each call"), metric="success")
    assert sorted(crashed.select("value", "n", "n_missing").rows()) == [(1, 150, 50), (1, 200, 0)]
    assert glassmind("verify", home=lab.home).code == 0


@pytest.fixture
def adopted(lab):
    stream(GOOD, day=1)(lab.inbox, "walker")
    lab.configure(claim_block()).run()
    return lab


def run(lab, *arguments):
    return glassmind("run", "--json", *arguments, home=lab.home)


def test_a_signed_canary_alternates_without_a_change(adopted):
    for write in side_by_side(GOOD, GOOD):
        write(adopted.inbox, "walker")
    adopted.run(snapshot=True)
    root = adopted.agent().selfmodel_root
    for day in (3, 4, 5, 6):
        stream(spread(0.98, 50), day=day, profile=f"v{1 + day % 2}")(adopted.inbox, "walker")
    ran = run(adopted, "--snapshot")
    assert (ran.code, ran.json["alerts"], ran.json["agents"][0]["selfmodel_root"]) == (0, [], root)
    assert len(adopted.events("selfmodel_marked_stale")) == 1


def test_a_fallen_claim_is_not_washed_by_a_new_id_and_its_deletion_alerts(adopted):
    stream([0] * 30 + [1] * 195)(adopted.inbox, "walker")
    adopted.run()
    renamed = run(adopted.configure(claim_block(id="fresh"), claim_block(id="twin", min_n=30)), "--snapshot")
    assert (renamed.code, [claim["state"] for claim in renamed.claims.values()]) == (3, ["falsified"] * 2)
    deleted = run(adopted.configure(claim_block(id="twin", min_n=30)))
    assert [(each["kind"], each["claim"]) for each in deleted.json["alerts"]] == [("withdrawn", "fresh")]
    assert glassmind("verify", home=adopted.home).code == 0


def test_a_lowered_threshold_alerts_is_signed_at_once_and_keeps_the_fall(adopted):
    stream(spread(0.7, 200))(adopted.inbox, "walker")
    adopted.run()
    ran = run(adopted.configure(claim_block(at_least=0.6)), "--snapshot")
    assert (ran.code, "weakened" in [each["kind"] for each in ran.json["alerts"]]) == (0, True)
    modes = adopted.table("selfmodel_failure_modes").filter(selfmodel_root=adopted.agent().selfmodel_root)
    assert modes["kind"].to_list() == ["falsified_claim"]


def test_a_live_claim_that_is_renamed_stays_live_and_quiet(adopted):
    ran = run(adopted.configure(claim_block(id="fresh")))
    assert (ran.code, ran.json["alerts"]) == (0, [])


@pytest.mark.parametrize(("options", "code"), [([], 3), (["--history"], 0)])
def test_a_command_that_finds_a_fall_exits_3_whatever_follows_and_again(lab, tmp_path, options, code):
    for number, values in enumerate((GOOD, [0] * 200, [1] * 200), start=1):
        table(values, run=number)(tmp_path, "walker")
    files = sorted(tmp_path.glob("*.csv"))
    first, again = (run(lab.configure(claim_block()), *files, "--snapshot", *options) for _ in range(2))
    assert (first.code, again.code, first.claims["goal"]["state"]) == (code, code, "live")


def test_history_fills_in_the_past_and_hides_no_newer_failure(adopted, tmp_path):
    stream([0] * 300, day=0)(tmp_path, "walker")
    assert run(adopted, tmp_path / "walker-v1-0.jsonl", "--history").code == 0
    stream([0] * 50, day=2)(tmp_path, "walker")
    assert run(adopted, tmp_path / "walker-v1-2.jsonl", "--history").code == 3


@pytest.mark.parametrize("place", ["named", "inbox"])
def test_a_command_that_exited_6_exits_6_again(lab, place):
    table(GOOD, run=1)(lab.inbox, "walker")
    lab.configure(claim_block()).run()
    folder = lab.inbox if place == "inbox" else lab.home
    table([1] * 10)(folder, "walker")
    named = [*folder.glob("walker-2*")] * (place == "named")
    first, again = (run(lab, *named) for _ in range(2))
    assert (first.code, again.code, "min_n is 20" in again.err) == (6, 6, True)


def test_a_killed_process_lowers_coverage_without_a_days_wait_and_late_outcomes_restore_it(lab):
    script = Script("served", day=(NOW - datetime(2025, 3, 1, 10, tzinfo=UTC)) / timedelta(days=1)).open()
    for number in range(1, 101):
        script.turn(f"e{number}")
        script.scores([1])
    for number in range(101, 104):
        script.add("episode_open", {}, f"e{number}")
    lab.configure(claim_block(min_coverage=0.99)).run(
        write_lines(lab.inbox / "a.jsonl", script.receipts[:-3])
    )
    lab.run(script)
    lab.wait(minutes=20)
    lab.run()
    assert (lab.claim().cause, lab.claim().n_missing) == ("coverage", 3)
    lab.run(script.scores([1] * 3))
    assert (lab.claim().state, lab.claim().n) == ("live", 103)
