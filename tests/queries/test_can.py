import pytest

import glassmind_platform as glass
from support.cli import glassmind
from support.lake import Lab, claim_block
from support.receipts import Script


def tickets(script, count, **failing):
    """Of four languages. Norwegian is one in twenty, and was never any good."""
    for number in range(count):
        language = "no" if number % 20 == 0 else ("de", "en", "fr")[number % 3]
        tags = {"language": language, "tier": 1, "tool": ["search"], "has_photo": False}
        script.scores([int(language != "no" and not failing.get(language))], tags=tags)
    return script.close()


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    agents = {"sound": 0.9, "sliced": 0.5, "fallen": 0.9, "changed": 0.9}
    claims = [claim_block(agent=name, at_least=threshold) for name, threshold in agents.items()]
    claims += [
        claim_block(id="english", agent=name, where={"language": "en"}) for name in ("fallen", "narrow")
    ]
    claims += [
        claim_block(id="german", agent="fallen", where={"language": "de"}, at_least=0.1),
        claim_block(agent="scanner", where={"has_scan": True}),
        claim_block(agent="shaky"),
    ]
    lab = Lab(tmp_path_factory.mktemp("can")).configure(*claims)
    shaky = Script("shaky", agent="shaky").open().scores([1, 1, 0] * 3 + [1], tags={"language": "la"})
    lab.run(
        *(tickets(Script(name, agent=name).open(), 200) for name in (*agents, "narrow")),
        Script("scanner", agent="scanner").open().scores([1] * 20, tags={"has_scan": True}).close(),
        shaky.scores([1] * 90).close(),
    )
    lab.run(
        *(
            tickets(Script(f"{name}-2", agent=name, day=1).open(), 200, de=True)
            for name in ("sliced", "fallen")
        ),
        tickets(Script("changed-2", agent="changed", day=1).open("v2"), 20),
        snapshot=False,
    )
    return lab


@pytest.mark.parametrize(
    ("agent", "question", "answer"),
    [
        pytest.param("sound", {}, "yes", id="a live claim"),
        pytest.param("sound", {"tags": {"language": "de", "tier": "1"}}, "yes", id="tags that it met"),
        pytest.param("sound", {"tags": {"mood": "calm"}}, "yes", id="a tag that no episode bears"),
        pytest.param("sound", {"tags": {"language": "la"}}, "unknown", id="a value that it never met"),
        pytest.param("sound", {"tags": {"language": "no"}}, "no", id="a slice that was never any good"),
        pytest.param("sound", {"tool": "search"}, "yes", id="a tool that it used"),
        pytest.param("sound", {"tool": "refund"}, "unknown", id="a tool that it never used"),
        pytest.param("sound", {"tool": ("search",)}, "yes", id="tools in a tuple"),
        pytest.param("sound", {"tool": {"search", "refund"}}, "unknown", id="two, of which it used one"),
        pytest.param("sound", {"tags": {"has_photo": True}}, "unknown", id="a has_ that is no score"),
        pytest.param("sound", {"suite": "maze"}, "unknown", id="another suite"),
        pytest.param("nobody", {}, "unknown", id="another agent"),
        pytest.param("sliced", {"tags": {"language": "de"}}, "no", id="a weak slice"),
        pytest.param("sliced", {"tags": {"language": "en"}}, "yes", id="beside a weak slice"),
        pytest.param("sliced", {}, "unknown", id="perhaps in a weak slice"),
        pytest.param("fallen", {"tags": {"language": "fr"}}, "no", id="a falsified claim"),
        pytest.param("fallen", {"tags": {"language": "en"}}, "yes", id="a live claim on just this part"),
        pytest.param("fallen", {"tags": {"language": "de"}}, "no", id="a live one that asks for less"),
        pytest.param("shaky", {}, "yes", id="a whole with a doubtful part"),
        pytest.param("shaky", {"tags": {"language": "la"}}, "unknown", id="that part, at 7 of 10"),
        pytest.param("scanner", {}, "unknown", id="a tag that is named like a score's"),
        pytest.param("scanner", {"tags": {"has_scan": True}}, "yes", id="a task with that tag"),
        pytest.param("narrow", {}, "unknown", id="a claim on only a part"),
        pytest.param("narrow", {"tags": {"language": "de"}}, "unknown", id="a claim on another part"),
        pytest.param("changed", {}, "unknown", id="a stale claim"),
    ],
)
def test_yes_needs_a_live_claim_that_covers_the_case_and_no_weak_slice(lab, agent, question, answer):
    ability = glass.can(agent, **{"suite": "corridor"} | question, home=lab.home)
    assert (ability.answer, bool(ability)) == (answer, answer == "yes")


def test_the_sentence_asserts_only_the_tags_that_were_checked(lab):
    yes, no = (
        glass.can("sliced", "corridor", tags={"language": each, "mood": "calm"}, home=lab.home).sentence
        for each in ("en", "de")
    )
    assert yes.startswith('I can do "corridor" tasks where language = "en": ')
    assert yes.endswith("My evidence says nothing of mood.")
    assert no.startswith('I am known to fail at "corridor" tasks where language = "de", and should')


def test_a_task_that_has_several_values_of_a_tag_needs_them_all(lab):
    assert glass.can("narrow", "corridor", tags={"language": ["en", "de"]}, home=lab.home).answer == "unknown"
    assert glass.can("fallen", "corridor", tags={"language": ["en", "de"]}, home=lab.home).answer == "no"
    both = ["--tool", "refund", "--tool", "search"], ["--tag", "language=la", "--tag", "language=en"]
    assert [glassmind("can", "sound", *each, home=lab.home).code for each in both] == [5, 5]


def test_the_command_gives_the_failure_mode_and_exits_as_the_claims_are(lab):
    ran = glassmind("can", "sliced", "--tag", "language=de", "--json", home=lab.home)
    (mode,) = ran.json["failure_modes"]
    assert (ran.code, mode["kind"], mode["where"], mode["measured_value"]) == (
        3,
        "weak_slice",
        {"language": "de"},
        0,
    )
    assert 'language = "de"' in ran.json["sentence"]
    assert [
        glassmind("can", *each, home=lab.home).code for each in (["sound"], ["changed"], ["narrow"], [])
    ] == [0, 4, 5, 2]


def test_an_agent_is_not_live_while_a_claim_is_falsified_and_the_call_sees_each_change(tmp_path):
    lab = Lab(tmp_path).configure(claim_block(), claim_block(id="part", suite="maze", where={"level": 1}))
    lab.run(Script("a").open().scores([1] * 20).close())
    assert glass.can("walker", "corridor", home=tmp_path).answer == "yes"
    maze = Script("c", day=2).open(suite="maze").scores([1] * 20, tags={"level": 1}).close()
    lab.run(Script("b", day=1).open().scores([0] * 40).close(), maze)
    assert glass.can("walker", "corridor", home=tmp_path).answer == "no"
    assert (lab.agent().state, lab.agent().checkpoint_state) == ("falsified", "live")
    assert lab.claim("part").text == 'success is at least 0.9 on maze where {"level":1}'


def test_an_agent_that_abstains_keeps_its_coverage_and_one_that_gives_up_does_not(tmp_path):
    lab = Lab(tmp_path).configure(*(claim_block(agent=name) for name in ("abstain", "stop")))
    for name in ("abstain", "stop"):
        with glass.Recorder(name, suite="corridor", profile="v1", inbox=lab.inbox) as recorder:
            for number in range(30):
                with recorder.episode() as episode:
                    episode.outcome({"success": 1}) if number % 3 else getattr(episode, name)()
    lab.run()
    claims = [lab.claim(agent=name) for name in ("abstain", "stop")]
    assert [(each.state, each.n, each.n_missing) for each in claims] == [
        ("live", 20, 0),
        ("unsupported", 20, 10),
    ]
    row = lab.table("measurements").filter(agent="abstain", metric="success")
    assert row.select("n", "n_missing", "n_skipped").row(0) == (20, 0, 10)
