"""Lakes that are empty, hostile, edited or large."""

import json
from xml.etree import ElementTree

import pytest

from glassmind_platform.report.export import MOST_PAGES
from glassmind_platform.report.publishing import publish
from support.browser import widths_of_all_pages
from support.lake import claim_block
from support.receipts import Script

MARKUP = "</title></svg><script>alert(1)</script><img src=x>\"'{{ 7*7 }}|[a](b)"


def run_of(name, values, *, day=0, profile="v1", metric="success", **script):
    return Script(name, day=day, **script).open(profile).scores(values, metric).close()


@pytest.fixture
def claim_page(report_of):
    return lambda lab: report_of(lab, "claim", agent="walker", id="goal").locator(":target")


def chart_text(page):
    return page.locator("[role=img] text:visible").all_text_contents()


def test_an_empty_lake_does_not_look_healthy(lab, visit):
    page = visit(publish(lab.workspace(), badge=lab.home / "badge.svg", card=lab.home / "card.md").report)
    assert page.inner_text("h1") == "Nothing is claimed, so nothing is checked"
    assert page.text_content("#health h1") == "No evidence has been observed at all"
    assert page.locator(".tone-live").count() == 0
    assert "claims: none declared" in (lab.home / "badge.svg").read_text()
    assert "**Nothing is claimed, so nothing is checked.**" in (lab.home / "card.md").read_text()


def test_without_claims_the_page_shows_what_was_measured_last(lab, report_of):
    lab.run(run_of("a", [None] * 20, day=3), run_of("b", [1] * 20))
    page = report_of(lab, "agent", name="walker")
    assert page.inner_text(".unclaimed td[data-heading=Value]") == "not observed"
    assert "The evidence holds scores only." in page.text_content("#health")


def test_hostile_text_stays_text_everywhere(lab, visit):
    agent, metric, formula = f"agent{MARKUP}", "$\\frac{$ <b>&\uffff成功", "$x^$<i>"
    text = f"{MARKUP}\u202e\x1b{'W' * 5000}"
    lab.configure(claim_block(agent=agent, suite=MARKUP, metric=metric, text=text, rule="fixture"))
    good = Script(f"a{MARKUP}", agent=agent).open(formula, suite=MARKUP).scores([1] * 20, metric).close()
    bad = Script(f"b{MARKUP}", agent=agent, source=MARKUP).open(MARKUP, suite=MARKUP)
    bad.turn(MARKUP, lands_on=MARKUP)
    bad.add("forecast", {"observation": {}, "selected_candidate": MARKUP}, MARKUP, 1)
    bad.add("outcome", {"scores": {metric: 0}, "tags": {MARKUP: MARKUP}}, MARKUP)
    lab.run(good.write(lab.home, "1.jsonl"), bad.scores([0] * 20, metric).close().write(lab.home, "2.jsonl"))

    published = publish(lab.workspace(), badge=lab.home / "badge.svg", card=lab.home / "card.md")

    page = visit(published.report, "claim", width=375, agent=agent, id="goal")
    assert page.locator("body script, img, i").count() == 0
    assert page.inner_text(":target h1").startswith(f"{MARKUP}\\u202e\\x1bWWW")
    assert page.inner_text(":target h1").endswith("W…")
    assert all(MARKUP in text for text in page.locator(".page main").all_text_contents())
    assert json.dumps(MARKUP) in page.text_content(".page-episode .turn.first")
    page.wait_for_function("() => document.title.includes('<script>alert(1)</script>')")
    assert formula in page.inner_text(":target .versions")
    assert metric in page.inner_text(":target .claimed")
    assert widths_of_all_pages(page) == {375}
    assert ElementTree.parse(published.badge).getroot().get("aria-label") == "claims: 1 falsified"
    assert "\\<script\\>alert(1)\\</script\\>" in published.card.read_text()
    assert "[a](b)" not in published.card.read_text()


def test_results_without_dates_are_told_apart_by_their_profile(lab, claim_page):
    lab.configure(claim_block(rule="fixture"))
    runs = [
        run_of(f"s{step}", [1] * (21 - step) + [0] * step, day=None, profile=f"step{step}")
        for step in range(5)
    ]
    lab.run(*runs)
    page = claim_page(lab)
    assert {f"#{step + 1} policy step{step}" for step in range(5)} <= set(chart_text(page))
    # 18 of 21 is the last within the limit of 0.85.
    assert 'policy "step3" → "step4"' in page.locator(".verdict").inner_text()


def test_a_run_that_measured_nothing_is_not_drawn_at_zero(lab, claim_page):
    lab.configure(claim_block(rule="fixture", errors="missing"))
    lab.run(run_of("a", [1] * 20), run_of("b", [None] * 20, day=1))
    page = claim_page(lab)
    chart = page.get_by_role("img")
    assert (chart.locator(".mark").count(), chart.locator(".unmeasured").count()) == (1, 1)
    assert (page.locator(".verdict .pill").inner_text(), lab.claim().cause) == ("stale", "coverage")
    assert page.locator(".checks td[data-heading=Value]").all_text_contents() == ["not observed", "1.000"]


def test_a_claim_declared_late_shows_earlier_runs_as_not_judged(lab, claim_page):
    lab.run(run_of("a", [0] * 20), run_of("trial", [0] * 3, day=1), run_of("b", [1] * 20, day=2))
    lab.configure(claim_block(rule="fixture")).run()
    findings = claim_page(lab).locator(".checks td[data-heading=Finding]").all_text_contents()
    assert findings == ["meets the claim, adopted, checkpoint 1", "not judged: before the claim"]


def test_an_edit_does_not_pass_for_the_claim_that_fell(lab, claim_page):
    lab.configure(claim_block(rule="fixture"))
    lab.run(run_of("a", [1] * 20), run_of("b", [1, 0] * 10, day=1))
    lab.configure(claim_block(rule="fixture", at_least=0.4))
    card = claim_page(lab).inner_text()
    assert "success was 0.500, below the limit of 0.85" in card
    assert "It was edited since it was adopted" in card
    assert "earlier checks were judged against others" in card


def test_a_claim_past_its_horizon_is_stale_before_any_run_says_so(lab, report_of):
    lab.configure(claim_block()).run(run_of("a", [1] * 20))
    lab.wait(days=31)
    assert report_of(lab).inner_text("h1") == "The claim needs checking again"


@pytest.mark.parametrize(
    ("settings", "good", "bad"),
    [
        pytest.param({"at_most": 200, "range": [0, 1000]}, 150, 400, id="a ceiling"),
        pytest.param({"at_least": 1, "tolerance": 0}, 1, 0.5, id="no tolerance"),
        pytest.param({"at_least": 0, "range": [-10, 10]}, 0, -1.7e308, id="a wild value"),
    ],
)
def test_any_scale_can_be_drawn(lab, claim_page, settings, good, bad):
    lab.configure(claim_block(rule="fixture", **settings))
    lab.run(run_of("a", [good] * 20), run_of("b", [bad] * 20, day=1))
    chart = claim_page(lab).get_by_role("img")
    met, fell = (chart.locator(f"use.{mark}").bounding_box()["y"] for mark in ("met", "falsified"))
    assert (fell > met) == (bad < good)


def test_one_agents_report_says_nothing_of_another(lab, report_of):
    lab.configure(claim_block(), claim_block(id="typo", suite="coridor"), claim_block(agent="stranger"))
    other = Script("elsewhere", agent="stranger").open()
    other.turn(lands_on=5)
    lab.run(run_of("a", [1] * 20), other.scores([1] * 20))
    assert "stranger" in report_of(lab).content()
    assert (
        "stranger"
        not in publish(lab.workspace(), agent="walker", card=lab.home / "card.md").report.read_text()
    )
    assert "stranger" not in (lab.home / "card.md").read_text()


def test_a_value_just_past_the_limit_is_not_rounded_back_to_it(lab, claim_page):
    lab.configure(claim_block(rule="fixture"))
    lab.run(run_of("a", [1] * 20), run_of("b", [0.8499] * 20, day=1))
    assert "success was 0.8499, below the limit of 0.85" in claim_page(lab).inner_text()


def test_long_lists_are_cut_after_the_worst_and_say_so(lab, report_of, monkeypatch):
    for name in ("pages.overview.MOST_URGENT", "lineage.MOST_CHECKPOINTS"):
        monkeypatch.setattr(f"glassmind_platform.report.{name}", 2)
    monkeypatch.setattr("glassmind_platform.report.pages.overview.MOST_IN_A_FILE", 4)
    monkeypatch.setitem(MOST_PAGES, "claim", 2)
    easy = [claim_block(id=f"easy-{number}", rule="fixture", at_least=0.1) for number in range(6)]
    lab.configure(*easy, claim_block(id="hard", rule="fixture"))
    for day, values in enumerate(([1, 1], [1, 1], [1, 0])):
        lab.run(run_of(f"s{day}", values * 10, day=day, profile=f"v{day}"), snapshot=True)
    page = report_of(lab)
    assert page.inner_text("h1") == "1 of 7 claims no longer holds"
    assert page.locator(".page-claim .trail > :last-child").all_text_contents() == ["hard", "easy-0"]
    assert [page.locator(f"#all-claims tbody {each}").count() for each in ("tr", "a[href]")] == [4, 2]
    assert "Left out: 3 more claims." in page.inner_text("#all-claims")
    assert "leaves out the pages of 5 claims" in page.inner_text("#left-out")
    assert "Left out: 1 older checkpoint." in page.text_content(".checkpoints")
