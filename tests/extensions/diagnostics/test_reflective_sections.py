"""The sections on pathologies, metrics, attribution, consensus and the ladder."""

from xml.etree import ElementTree

import pytest

from glassmind_platform.report.publishing import publish
from support.cli import glassmind
from support.lake import Lab
from support.receipts import Script, cell_is
from support.sessions_kit import LEARNS, PLANNED, head, option_step, played, step

SECTIONS = ("pathologies", "metrics", "attribution", "consensus", "ladder")
MARKUP = "</svg><script>alert(1)</script><img src=x>\"'{{ 7*7 }}"
SPLIT = [head(), head("self", goal="stay safe indoors")]


def reflecting(*stacks, name="s1", **script):
    written = Script(name, **script).open()
    for turn, stack in enumerate(stacks):
        step(written, turn)
        written.add("reflection", {"r_t_stack": stack}, "e1", turn)
    return written.scores([1]).close()


def rows(page, selector):
    return [" ".join(text.split()) for text in page.locator(f"{selector} tbody tr").all_inner_texts()]


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    planned = Script("planned", day=1).open(producers=PLANNED, modes={"execution_owner": "gate"})
    option_step(planned, 0, lands=9, revision=LEARNS)
    option_step(planned, 1, attestation=None, move="left", decision={"option_candidate": "left"})
    planned.add("revision", {"program_decision": "stop"}, "e1", 2)
    for turn, stack in enumerate([SPLIT, [head(), head("self")]]):
        planned.add("reflection", {"r_t_stack": stack}, "e1", turn)
    lab = Lab(tmp_path_factory.mktemp("reflective"))
    lab.run(
        planned.scores([1]).close(),
        played(*[{"expects": 99}] * 5, name="stubborn"),
        played({}, name="unwatched", conditions={"observer": "off", "seed": 2}),
        played({"sealed": False}, name="running", score=None, close=False),
    )
    return publish(lab.workspace()).report


def test_a_pathology_shows_with_its_turns_unless_its_session_is_still_being_written(visit, story):
    page = visit(story, "diagnostics")
    (row,) = rows(page, "#pathologies")
    assert row.startswith("Keeps acting on a refuted belief known as tachycardia stubborn in 1 episode")
    assert "Episode e1, turns 0-4" in row
    assert "still being written: 1 session" in page.inner_text("#pathologies")


def test_a_metric_with_nothing_to_count_is_not_shown_as_zero(visit, story):
    page = visit(story, "diagnostics")
    coverage = page.locator("#metrics tr", has_text="attribution_coverage").locator("td").all_inner_texts()
    assert coverage == ["50% 1 of 2\nOne that falls short: episode e1, turn 1", *["none to count"] * 2]
    assert "Not observed in these sessions: self_report_grounding" in page.inner_text("#metrics")


def test_attribution_tells_a_broken_link_from_one_that_was_not_observed(visit, story):
    page = visit(story, "diagnostics")
    assert page.inner_text("#attribution h3") == "1 of 2 turns can be traced to a plan"
    assert rows(page, "#attribution")[3:5] == [
        "4. Its planner chose the plan's action 1 yes 1 no",
        "5. Its critic approved that same plan 1 yes 1 not observed",
    ]
    assert "execution_owner: gate" in page.inner_text("#attribution")


def test_the_panel_shows_public_slots_and_gives_a_reason_for_private_ones(visit, story):
    page = visit(story, "diagnostics")
    assert page.locator("#consensus [role=img]").get_attribute("aria-label") == "consensus: 0.90"
    assert rows(page, "#consensus")[::5] == [
        "Its goal agree reach the far door",
        "Its goal differ None: two views overlap by 0, and 0.2 is needed.",
    ]
    assert "stay safe indoors" not in page.content()


def test_the_ladder_stands_beside_controls_that_were_not_tried_or_cannot_tell(visit, story):
    page = visit(story, "diagnostics")
    assert page.inner_text("#ladder h3") == "The agent stands on rung C1"
    assert page.locator("#ladder td[data-heading=Answer]").all_inner_texts() == [
        "cannot tell",
        *["not tried"] * 5,
    ]
    assert "seed: not stated against 2" in rows(page, "#ladder")[0]


def test_an_agent_that_uses_none_of_it_gets_one_quiet_line(lab, report_of):
    lab.run(played({}, {}))
    page = report_of(lab, "diagnostics")
    assert [name for name in SECTIONS if page.locator(f"#{name}").count()] == ["pathologies"]
    assert page.locator("#pathologies p").all_inner_texts() == [
        "No stall, loop or similar pattern shows in the turns of 1 finished session."
    ]


@pytest.mark.parametrize(
    ("scripts", "says"),
    [
        pytest.param([], "not observed", id="an empty lake"),
        pytest.param([reflecting([head()])], "one view only", id="a single head"),
        pytest.param([reflecting("calm")], "not observed, 1 malformed", id="nothing readable"),
        pytest.param([reflecting(SPLIT, [head()], [])], "0.80, 1 malformed", id="a mix"),
        pytest.param([reflecting(SPLIT, *[[head(), head("self")]] * 60)], "0.99", id="nearly perfect"),
        pytest.param(
            [reflecting(SPLIT), reflecting([head(), head("self")], name="s2", agent="other")],
            "0.80",
            id="the lowest agent",
        ),
    ],
)
def test_the_consensus_badge_never_makes_absence_a_score(lab, scripts, says):
    if scripts:
        lab.run(*scripts)
    badge = lab.home / "consensus.svg"
    assert glassmind("report", "--consensus-badge", badge, "--json", home=lab.home).json[
        "consensus_badge"
    ] == str(badge)
    assert ElementTree.parse(badge).getroot().get("aria-label") == f"consensus: {says}"


def test_hostile_text_stays_short_text_and_fits_a_phone(lab, visit):
    said, blocked = MARKUP + "\x00" + "W" * 5000, [{"candidate": MARKUP, "learned_in": {MARKUP: 1}}]
    for name, conditions in (("a", {MARKUP: 2}), ("b", {"observer": "off", MARKUP: MARKUP})):
        script = Script(name + MARKUP, agent=MARKUP)
        script.open(producers=PLANNED, conditions=conditions, modes={"execution_owner": said})
        option_step(script, 0, episode=MARKUP, decision={"blocked": blocked})
        script.add("reflection", {"r_t_stack": [head(goal=said), head({MARKUP: []}, goal=said)]}, MARKUP, 0)
        script.close().write(lab.inbox, f"{name}.jsonl")
    lab.run(reflecting(SPLIT))

    page = visit(publish(lab.workspace()).report, "diagnostics", width=375)

    page.eval_on_selector_all("details", "all => all.forEach(each => each.open = true)")
    assert page.locator("body script, img").count() == 0
    assert [name for name in SECTIONS if MARKUP not in page.inner_text(f"#{name}")] == []
    assert "W" * 400 not in page.content()
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_only_the_newest_sick_sessions_are_listed_and_the_rest_are_counted(lab, report_of):
    scripts = [Script(f"s{day}", day=day).open() for day in range(12)]
    for script in scripts:
        step(script, 0)
    lab.run(*(script.close() for script in scripts))
    page = report_of(lab, "diagnostics")
    assert [row.split(" in 1 ")[0].split()[-1] for row in rows(page, "#pathologies")] == [
        f"s{day}" for day in range(11, 1, -1)
    ]
    assert "it recurs, so it is a known failure" in page.inner_text("#pathologies")
    assert "Left out: 2 older sessions" in page.inner_text("#pathologies")


def test_calibration_pools_the_sessions(lab, report_of):
    odds = [{"when": cell_is(1), "ppm": 800_000}]
    firm, icy = Script("firm").open(), Script("icy", day=5).open("v2")
    for turn in range(4):
        firm.turn(turn=turn, predicted_outcomes_ppm=odds)
        icy.turn(turn=turn, lands_on=1 if turn == 0 else 7, predicted_outcomes_ppm=odds)
    lab.run(firm.scores([1]).close(), icy.scores([0]).close())
    page = report_of(lab, "diagnostics")
    # 80% was said 8 times and came true 5 times: (5 * 0.2 ** 2 + 3 * 0.8 ** 2) / 8 = 0.265.
    assert rows(page, "#calibration") == ["80% 62% 8"]
    assert page.locator("#calibration dd b").all_inner_texts() == ["17.5 points", "0.265"]
    assert page.locator("#calibration use.point").count() == 1
