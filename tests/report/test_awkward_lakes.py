"""Lakes that are empty, hostile, edited or large."""

from xml.etree import ElementTree

import pytest

from glassmind_platform.report.publishing import publish
from support.lake import claim_block
from support.receipts import Script

MARKUP = "</title></svg><script>alert(1)</script><img src=x>\"'{{ 7*7 }}|[a](b)"


def run_of(name, values, *, day=0, profile="v1", metric="success", **script):
    return Script(name, day=day, **script).open(profile).scores(values, metric).close()


def chart_text(page):
    return page.locator("#claim-1 [role=img] text").all_text_contents()


def test_an_empty_lake_does_not_look_healthy(lab, report_of):
    page = report_of(lab, badge=lab.home / "badge.svg", card=lab.home / "card.md")
    assert page.inner_text("h1") == "Nothing is claimed, so nothing is checked"
    assert "No evidence has been observed at all." in page.inner_text("#gaps")
    assert page.locator(".tone-live").count() == 0
    assert "claims: none declared" in (lab.home / "badge.svg").read_text()
    assert "**Nothing is claimed, so nothing is checked.**" in (lab.home / "card.md").read_text()


def test_without_claims_the_page_shows_what_was_measured_last(lab, report_of):
    lab.run(run_of("a", [None] * 20, day=3), run_of("b", [1] * 20))
    page = report_of(lab)
    assert page.inner_text("#measurements td[data-heading=Value]") == "not observed"
    assert "The evidence holds scores only." in page.inner_text("#gaps")


def test_hostile_text_stays_text_everywhere(lab, visit):
    agent, metric, formula = f"agent{MARKUP}", "$\\frac{$ <b>&\uffff成功", "$x^$<i>"
    text = f"{MARKUP}\u202e\x1b{'W' * 5000}"
    lab.configure(claim_block(agent=agent, suite=MARKUP, metric=metric, text=text, rule="fixture"))
    good = Script(f"a{MARKUP}", agent=agent).open(formula, suite=MARKUP).scores([1] * 20, metric).close()
    bad = Script(f"b{MARKUP}", agent=agent, source=MARKUP).open(MARKUP, suite=MARKUP)
    bad.turn(MARKUP, lands_on=MARKUP)
    bad.add("forecast", {"observation": {}, "selected_candidate": MARKUP}, MARKUP, 1)
    lab.run(good.write(lab.home, "1.jsonl"), bad.scores([0] * 20, metric).close().write(lab.home, "2.jsonl"))

    published = publish(lab.workspace(), badge=lab.home / "badge.svg", card=lab.home / "card.md")

    page = visit(published.report, width=375)
    page.eval_on_selector_all("details", "all => all.forEach(each => each.open = true)")
    assert page.locator("script, img, i").count() == 0
    assert page.inner_text(".claim h3").startswith(f"{MARKUP}\\u202e\\x1bWWW")
    assert page.inner_text(".claim h3").endswith("W…")
    assert all(MARKUP in page.inner_text(each) for each in (".lead", "#record", "#contradictions", "#gaps"))
    assert MARKUP in page.title()
    assert {formula, metric.replace("\uffff", "\ufffd")} <= set(chart_text(page))
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    assert ElementTree.parse(published.badge).getroot().get("aria-label") == "claims: 1 falsified"
    assert "\\<script\\>alert(1)\\</script\\>" in published.card.read_text()
    assert "[a](b)" not in published.card.read_text()


def test_results_without_dates_are_told_apart_by_their_profile(lab, report_of):
    lab.configure(claim_block(rule="fixture"))
    runs = [
        run_of(f"s{step}", [1] * (21 - step) + [0] * step, day=None, profile=f"step{step}")
        for step in range(5)
    ]
    lab.run(*runs)
    page = report_of(lab)
    assert {"step0", "step2", "step4", "policy, oldest to newest"} <= set(chart_text(page))
    assert 'policy "step0" → "step4"' in page.inner_text("#claim-1")


def test_a_run_that_measured_nothing_is_not_drawn_at_zero(lab, report_of):
    lab.configure(claim_block(rule="fixture", errors="missing"))
    lab.run(run_of("a", [1] * 20), run_of("b", [None] * 20, day=1))
    page = report_of(lab)
    chart = page.locator("#claim-1 [role=img]")
    assert (chart.locator(".mark use").count(), chart.locator(".unmeasured").count()) == (1, 1)
    assert (page.inner_text("h1"), lab.claim().cause) == ("The claim needs checking again", "coverage")
    assert page.locator("#claim-1 td[data-heading=Value]").all_text_contents() == ["not observed", "1.000"]


def test_a_claim_declared_late_shows_earlier_runs_as_not_judged(lab, report_of):
    lab.run(run_of("a", [0] * 20), run_of("trial", [0] * 3, day=1), run_of("b", [1] * 20, day=2))
    lab.configure(claim_block(rule="fixture")).run()
    findings = report_of(lab).locator("#claim-1 td[data-heading=Finding]").all_text_contents()
    assert findings == ["meets the claim, adopted", "not judged: before the claim"]


def test_an_edit_does_not_pass_for_the_claim_that_fell(lab, report_of):
    lab.configure(claim_block(rule="fixture"))
    lab.run(run_of("a", [1] * 20), run_of("b", [1, 0] * 10, day=1))
    lab.configure(claim_block(rule="fixture", at_least=0.4))
    card = report_of(lab).inner_text("#claim-1")
    assert "a run measured 0.500, below the limit of 0.85" in card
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
def test_any_scale_can_be_drawn(lab, report_of, settings, good, bad):
    lab.configure(claim_block(rule="fixture", **settings))
    lab.run(run_of("a", [good] * 20), run_of("b", [bad] * 20, day=1))
    chart = report_of(lab).locator("#claim-1 [role=img]")
    met, fell = (chart.locator(f".{mark} use").bounding_box()["y"] for mark in ("met", "falsified"))
    assert (fell > met) == (bad < good)


def test_one_agents_report_says_nothing_of_another(lab, report_of):
    lab.configure(claim_block(), claim_block(id="typo", suite="coridor"), claim_block(agent="stranger"))
    other = Script("elsewhere", agent="stranger").open()
    other.turn(lands_on=5)
    lab.run(run_of("a", [1] * 20), other.scores([1] * 20))
    assert "stranger" in report_of(lab).content()
    assert "stranger" not in report_of(lab, agent="walker", card=lab.home / "card.md").content()
    assert "stranger" not in (lab.home / "card.md").read_text()


def test_a_value_just_past_the_limit_is_not_rounded_back_to_it(lab, report_of):
    lab.configure(claim_block(rule="fixture"))
    lab.run(run_of("a", [1] * 20), run_of("b", [0.8499] * 20, day=1))
    assert "a run measured 0.8499, below the limit of 0.85" in report_of(lab).inner_text("#claim-1")


def test_long_lists_are_cut_after_the_worst_and_say_so(lab, report_of, monkeypatch):
    for name in ("claims.MOST_CHARTED", "claims.MOST_LISTED", "lineage.MOST_CHECKPOINTS"):
        monkeypatch.setattr(f"glassmind_platform.report.sections.{name}", 2)
    easy = [claim_block(id=f"easy-{number}", rule="fixture", at_least=0.1) for number in range(6)]
    lab.configure(*easy, claim_block(id="hard", rule="fixture"))
    for day, values in enumerate(([1, 1], [1, 1], [1, 0])):
        lab.run(run_of(f"s{day}", values * 10, day=day, profile=f"v{day}"), snapshot=True)
    page = report_of(lab)
    assert page.inner_text("h1") == "1 of 7 claims no longer holds"
    assert page.locator(".claim .kicker > :last-child").all_inner_texts() == ["hard", "easy-0"]
    assert "Left out: 3 more claims." in page.inner_text("#claims")
    assert "Left out: 1 older checkpoint." in page.inner_text("#lineage")
