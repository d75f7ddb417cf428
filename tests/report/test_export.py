"""One story, as a reader meets it in an exported file: a claim is earned, falls, and is earned back."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from glassmind_platform.report.publishing import publish
from support.browser import widths_of_all_pages
from support.lake import Lab, claim_block
from support.receipts import Script, cell_is

GOAL = {"agent": "walker", "id": "goal"}
ODDS = [{"when": cell_is(1), "ppm": 800_000}]


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("story")).configure(
        claim_block(text="Reaches the goal", rule="fixture"),
        claim_block(id="tidy", text="Stays tidy", suite="kitchen"),
    )
    firm, icy = Script("firm").open(), Script("icy", day=5).open("v2")
    for turn in range(4):
        firm.turn(turn=turn, predicted_outcomes_ppm=ODDS)
        icy.turn(turn=turn, lands_on=1 if turn == 0 else 7, predicted_outcomes_ppm=ODDS)
    lab.run(firm.scores([1] * 20).close(), icy.scores([1, 0] * 10).close())
    lab.run(Script("mended", day=20).open("v3").scores([1] * 19 + [0]).close(), snapshot=True)
    lossy = Script("lossy", source="robot-arm", day=21).open(suite="yard")
    lossy.add("forecast", {"observation": {}, "selected_candidate": "right"}, "e1", 0)
    (lab.inbox / "torn.jsonl").write_text('{"v": 1, "kind": "outcome"}\n')
    lab.run(lossy.scores([None, None]))
    return publish(lab.workspace()).report


def rows(page, selector):
    return [" ".join(text.split()) for text in page.locator(f"{selector} tbody tr").all_inner_texts()]


def test_the_page_leads_with_the_worst_news(visit, story):
    page = visit(story)
    assert page.inner_text("h1") == "1 of 2 claims is not yet backed by evidence"
    assert page.locator(".urgent h3").all_inner_texts() == ["Stays tidy"]
    assert page.locator("#all-claims tbody a").all_inner_texts() == ["Stays tidy", "Reaches the goal"]


def test_a_claim_without_evidence_has_no_figure_and_no_chart(visit, story):
    card = visit(story, "claim", agent="walker", id="tidy").locator(":target")
    assert card.locator("dd b").all_inner_texts() == ["not observed", "≥\xa00.9"]
    assert card.get_by_role("img").count() == 0


def test_a_chart_shows_each_check_against_the_claim(visit, story):
    chart = visit(story, "claim", **GOAL).get_by_role("img")

    def centres(selector, axis):
        size = {"x": "width", "y": "height"}[axis]
        boxes = chart.locator(selector).evaluate_all(
            "all => all.map(each => each.getBoundingClientRect().toJSON())"
        )
        return [box[axis] + box[size] / 2 for box in boxes]

    (threshold,), (limit,) = centres(".threshold", "y"), centres(".limit", "y")
    heights = [*centres("use.met", "y"), *centres("use.falsified", "y")]
    values = [0.9 - 0.05 * (y - threshold) / (limit - threshold) for y in heights]
    assert values == pytest.approx([1, 0.95, 0.5], abs=0.005)
    (first, last), (fall,) = centres("use.met", "x"), centres("use.falsified", "x")
    assert (fall - first) / (last - first) == pytest.approx(5 / 20, abs=0.005)
    assert [chart.locator(each).count() for each in (".checkpoint", ".adopted", ".interval")] == [2, 2, 3]
    assert chart.locator(".version:visible").all_text_contents() == [f"#{n} policy v{n}" for n in (1, 2, 3)]
    assert chart.get_attribute("aria-label").endswith("Latest: 0.950, meets the claim.")


def test_the_file_leads_from_the_overview_to_a_sample_and_back_without_a_script(visit, story):
    page = visit(story).context.browser.new_page(java_script_enabled=False)
    page.goto(story.as_uri())
    page.click("#all-claims >> text=Reaches the goal")
    page.click(":target .checks summary")
    assert rows(page, ":target .checks")[1] == (
        "icy #2 2025-03-06 10:00 UTC 0.500 0.299 to 0.701 20 falsified the claim"
    )
    page.locator(":target .versions tr", has_text="policy v2").get_by_role("link").click()
    assert page.locator("h1:visible").all_inner_texts() == ["10 samples got worse, and 0 better"]
    page.click(":target .samples tbody a")
    assert page.locator("h1:visible").all_inner_texts() == ["Episode e2"]
    page.click(":target .brand")
    assert page.locator("h1:visible").all_inner_texts() == ["1 of 2 claims is not yet backed by evidence"]
    page.close()


def test_the_keyboard_skips_the_header_and_searches_from_any_page(visit, story):
    page = visit(story)
    page.keyboard.press("Tab")
    assert page.inner_text(":focus") == "Skip to the content"
    assert page.locator(":focus").evaluate("each => getComputedStyle(each).outlineStyle") == "solid"
    page.keyboard.press("Enter")
    page.wait_for_selector("main:focus")
    page.click("nav >> text=Health")
    page.keyboard.press("/")
    page.wait_for_selector("input:focus")
    page.keyboard.type("CORRIDOR goal")
    assert page.locator("#all-claims tbody a:visible").all_inner_texts() == ["Reaches the goal"]
    page.keyboard.press("Enter")
    assert page.inner_text(".page-claim:visible h1") == "Reaches the goal"


def test_the_claims_are_filtered_by_their_state(visit, story):
    page = visit(story)
    page.click(".tally >> text=Live")
    assert page.locator("#all-claims tbody a:visible").all_inner_texts() == ["Reaches the goal"]
    page.get_by_role("radio", name="Unsupported").check()
    assert page.locator("#all-claims tbody a:visible").all_inner_texts() == ["Stays tidy"]
    page.fill("[type=search]", "goal")
    assert page.inner_text("output") == "No claim matches"


def test_an_old_file_says_that_it_is_old(visit, story):
    page = visit(story).context.browser.new_page()
    page.clock.set_fixed_time(datetime.now(UTC) + timedelta(days=3, hours=1))
    page.goto(story.as_uri())
    assert page.inner_text(".aged:visible").startswith("This file was exported 3 days ago.")
    page.close()


def test_wrong_forecasts_stand_beside_a_complete_record(visit, story):
    assert rows(visit(story, "diagnostics"), "#record") == [
        "lossy 1 turn 1 partial 1 not evaluated",
        "icy 4 turns 4 complete 1 supported 3 contradicted",
        "firm 4 turns 4 complete 4 supported",
        "All 3 sessions 9 turns 8 complete 1 partial 5 supported 3 contradicted 1 not evaluated",
    ]


def test_the_first_wrong_forecast_shows_expected_beside_observed(visit, story):
    first = rows(visit(story, "diagnostics"), "#contradictions")[0]
    assert first == 'Episode e1, turn 1 "right" after.cell == 1 after.cell is 7 complete'


def test_what_is_missing_is_named_with_who_owed_it(visit, story):
    page = visit(story, "health")
    assert rows(page, "#health") == [
        "kitchen walker never",
        "It ended in an error walker 2 1",
        "success on yard walker 2 2",
        "action what it did robot-arm 1 1",
        "afterstate what happened next robot-arm 1 1",
        "lossy walker Still running, or its end was lost",
    ]
    assert "A file only counts these: 1." in page.inner_text("#health-refused")


def test_a_checkpoint_shows_how_it_differs_from_its_parent(visit, story):
    child, fall, _ = visit(story, "agent", name="walker").locator(".lineage > li").all()
    assert child.locator(".differences li > :last-child").all_inner_texts() == [
        'Profile policy: "v1" → "v3"',
        "Adopted anew goal: success at least 0.9, measured 0.950",
        "Known failure goal: this claim was falsified",
    ]
    assert "The claim goal fell on 2025-03-06 10:00 UTC." in fall.inner_text()


def test_every_link_and_shape_points_at_one_thing_in_the_page(visit, story):
    page = visit(story)
    ids = page.eval_on_selector_all("[id]", "all => all.map(each => '#' + each.id)")
    targets = page.eval_on_selector_all("body [href]", "all => all.map(each => each.getAttribute('href'))")
    assert len(ids) == len(set(ids))
    assert set(targets) <= set(ids)


def test_the_policy_forbids_everything_but_the_pages_own_style_and_script(visit, story):
    policy = visit(story).get_attribute("meta[http-equiv=Content-Security-Policy]", "content")
    assert policy.startswith("default-src 'none'; style-src 'sha256-")
    assert "unsafe" not in policy


def luminance(colour):
    channels = [int(each) / 255 for each in re.findall(r"\d+", colour)[:3]]
    linear = [each / 12.92 if each <= 0.04045 else ((each + 0.055) / 1.055) ** 2.4 for each in channels]
    return sum(weight * each for weight, each in zip((0.2126, 0.7152, 0.0722), linear, strict=True))


INK_AND_PAPER = """all => all
  .filter(each => [...each.childNodes].some(node => node.nodeType == Node.TEXT_NODE && node.data.trim()))
  .map(each => {
    let behind = each;
    while (getComputedStyle(behind).backgroundColor == "rgba(0, 0, 0, 0)") behind = behind.parentElement;
    const ink = getComputedStyle(each)[each instanceof SVGElement ? "fill" : "color"];
    return [ink, getComputedStyle(behind).backgroundColor];
  })"""


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_has_the_contrast_that_wcag_asks_for(visit, story, scheme):
    page = visit(story, scheme=scheme)
    pairs = page.eval_on_selector_all("body :not(title)", INK_AND_PAPER)
    levels = {(luminance(ink), luminance(paper)) for ink, paper in pairs}
    ((ink, paper),) = page.eval_on_selector_all("#overview h1", INK_AND_PAPER)
    assert (luminance(ink) > luminance(paper)) == (scheme == "dark")
    assert min((max(pair) + 0.05) / (min(pair) + 0.05) for pair in levels) >= 4.5


@pytest.mark.parametrize("width", [320, 375, 600, 850])
def test_a_small_screen_never_scrolls_sideways(visit, story, width):
    page = visit(story, width=width)
    assert widths_of_all_pages(page) == {width}
