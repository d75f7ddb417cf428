"""One story, as a reader meets it in a browser: a claim is earned, falls, and is earned back."""

import re

import pytest

from glassmind_platform.report.publishing import publish
from support.lake import Lab, claim_block
from support.receipts import Script, cell_is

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
    assert page.locator(".claim h3").all_inner_texts() == ["Stays tidy", "Reaches the goal"]


def test_a_claim_without_evidence_has_no_figure_and_no_chart(visit, story):
    card = visit(story).locator("#claim-1")
    assert card.locator("dd b").all_inner_texts() == ["≥ 0.9", "not observed"]
    assert card.get_by_role("img").count() == 0


def test_a_chart_shows_each_check_against_the_claim(visit, story):
    chart = visit(story).locator("#claim-2").get_by_role("img")

    def centres(selector, axis):
        size = {"x": "width", "y": "height"}[axis]
        boxes = chart.locator(selector).evaluate_all(
            "all => all.map(each => each.getBoundingClientRect().toJSON())"
        )
        return [box[axis] + box[size] / 2 for box in boxes]

    (threshold,), (limit,) = centres(".threshold", "y"), centres(".limit", "y")
    heights = [*centres(".met use", "y"), *centres(".falsified use", "y")]
    values = [0.9 - 0.05 * (y - threshold) / (limit - threshold) for y in heights]
    assert values == pytest.approx([1, 0.95, 0.5], abs=0.005)
    (first, last), (fall,) = centres(".met use", "x"), centres(".falsified use", "x")
    assert (fall - first) / (last - first) == pytest.approx(5 / 20, abs=0.005)
    assert [chart.locator(each).count() for each in (".change", ".adopted use", ".interval use")] == [2, 2, 6]
    assert chart.get_attribute("aria-label").endswith("Latest: 0.950, meets the claim.")


def test_a_chart_has_its_figures_in_a_table_that_opens_without_a_script(visit, story):
    page = visit(story)
    page.click("#claim-2 summary")
    assert page.locator("script").count() == 0
    assert rows(page, "#claim-2")[1] == (
        'icy 2025-03-06 0.500 0.299 to 0.701 20 falsified the claim policy "v1" → "v2"'
    )


def test_wrong_forecasts_stand_beside_a_complete_record(visit, story):
    assert rows(visit(story), "#record") == [
        "lossy 1 turn 1 partial 1 not evaluated",
        "icy 4 turns 4 complete 1 supported 3 contradicted",
        "firm 4 turns 4 complete 4 supported",
        "All 3 sessions 9 turns 8 complete 1 partial 5 supported 3 contradicted 1 not evaluated",
    ]


def test_the_first_wrong_forecast_shows_expected_beside_observed(visit, story):
    first = rows(visit(story), "#contradictions")[0]
    assert first == 'Episode e1, turn 1 "right" after.cell == 1 after.cell is 7 complete'


def test_what_is_missing_is_named_with_who_owed_it(visit, story):
    page = visit(story)
    assert rows(page, "#gaps") == [
        "kitchen walker",
        "action what it did robot-arm 1 1",
        "afterstate what happened next robot-arm 1 1",
        "Ended in an error errored walker 2 1",
        "lossy walker Still running, or its end was lost",
    ]
    assert "1 input (lines or whole files) could not be read" in page.inner_text("#gaps")


def test_a_checkpoint_shows_how_it_differs_from_its_parent(visit, story):
    child, parent = visit(story).locator(".lineage > li").all()
    assert child.locator(".differences li > :last-child").all_inner_texts() == [
        'Profile policy: "v1" → "v3"',
        "Adopted anew goal: success at least 0.9, measured 0.950",
        "Known failure goal: this claim was falsified",
    ]
    assert "when the claim goal fell" in parent.inner_text()


def test_every_link_and_shape_points_at_one_thing_in_the_page(visit, story):
    page = visit(story)
    ids = page.eval_on_selector_all("[id]", "all => all.map(each => '#' + each.id)")
    targets = page.eval_on_selector_all("body [href]", "all => all.map(each => each.getAttribute('href'))")
    assert len(ids) == len(set(ids))
    assert set(targets) <= set(ids)


def test_the_policy_forbids_everything_but_the_pages_own_style(visit, story):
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
    pairs = visit(story, scheme=scheme).eval_on_selector_all("body *", INK_AND_PAPER)
    levels = {(luminance(ink), luminance(paper)) for ink, paper in pairs}
    assert {ink > paper for ink, paper in levels} == {scheme == "dark"}
    assert min((max(pair) + 0.05) / (min(pair) + 0.05) for pair in levels) >= 4.5


@pytest.mark.parametrize("width", [320, 375, 600, 850])
def test_a_small_screen_never_scrolls_sideways(visit, story, width):
    page = visit(story, width=width)
    page.eval_on_selector_all("details", "all => all.forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_on_a_phone_the_text_of_a_chart_is_legible_whole_and_apart(visit, story):
    page = visit(story, width=375)
    for chart in page.get_by_role("img").all():
        frame = chart.evaluate("each => each.getBoundingClientRect().toJSON()")
        boxes = chart.locator("text").evaluate_all(
            "all => all.map(each => each.getBoundingClientRect().toJSON())"
        )
        assert min(box["height"] for box in boxes) >= 11
        assert all(frame["left"] <= box["left"] and box["right"] <= frame["right"] for box in boxes)
        assert all(frame["top"] <= box["top"] and box["bottom"] <= frame["bottom"] for box in boxes)
        assert not any(overlap(one, other) for one in boxes for other in boxes if one is not other)


def overlap(one, other):
    """Lines of text may share their leading."""
    across = min(one["right"], other["right"]) - max(one["left"], other["left"])
    return across > 0 and min(one["bottom"], other["bottom"]) - max(one["top"], other["top"]) > 3
